"""GRIB against ecCodes."""

import itertools

import eccodes
import numpy as np
import pytest
import xarray as xr

import zchunkstore as zcs
from tests.formats.checks import assert_reads, assert_same, indexed
from tests.formats.samples_raster import grib_message, noise
from zchunkstore_conformance.server import RangeServer

POINTS = 16 * 31
HOUR = np.timedelta64(1, "h")


def decoded(message, key="values", dtype="f4"):
    handle = eccodes.codes_new_from_message(message)
    eccodes.codes_set(handle, "missingValue", 1e30)
    values = eccodes.codes_get_array(handle, key)
    eccodes.codes_release(handle)
    return np.where(values == 1e30, np.nan, values).astype(dtype)


@pytest.fixture
def write(tmp_path):
    def write(*messages, **options):
        (tmp_path / "a.grib").write_bytes(b"".join(messages))
        return indexed(tmp_path / "a.grib", overwrite=True, **options)

    return write


def opened(target, group=None):
    return xr.open_zarr(zcs.FileChunkStore(target), group=group, chunks=None)


def only_variable(target):
    (variable,) = opened(target).data_vars.values()
    return variable


@pytest.mark.parametrize("bitmap", [0, 1])
@pytest.mark.parametrize(
    ("edition", "packing"),
    [
        *itertools.product([1, 2], ["grid_simple", "grid_second_order"]),
        *(
            (2, f"grid_{name}")
            for name in ("complex", "complex_spatial_differencing", "jpeg", "png", "ccsds", "ieee")
        ),
    ],
)
def test_packings(write, edition, packing, bitmap):
    values = 280 + noise((POINTS,), "f8") / 10
    values = values.round(-1) if packing == "grid_png" else values  # Its encoder has little room.
    values[: 40 * bitmap : 3] = 9999
    message = grib_message(
        f"regular_ll_sfc_grib{edition}", values, bitmapPresent=bitmap, packingType=packing
    )
    target = write(message)
    variable = only_variable(target)
    assert np.isnan(variable.values).sum() == 14 * bitmap
    assert_reads(target, variable.name, decoded(message).reshape(variable.shape))


@pytest.mark.parametrize("edition", [1, 2])
def test_simple_packing_of_every_width_to_the_last_bit(write, edition):
    grid = {"Ni": 7, "Nj": 3, "ijDirectionIncrementGiven": 0}
    messages = [
        grib_message(
            f"regular_ll_sfc_grib{edition}", noise((21,), "f8", bits) + 500 * (bits % 2), **grid,
            step=bits, decimalScaleFactor=bits % 7 - 2, bitsPerValue=bits,
        )
        for bits in range(1, 33)
    ]  # fmt: skip
    found = only_variable(write(*messages, format_options={"dtype": "float64"})).values
    assert_same(found.reshape(32, 21), [decoded(message, dtype="f8") for message in messages])


def test_9999_is_a_value_and_float64_keeps_every_bit(write):
    values = np.arange(POINTS) * 1111.0
    message = grib_message(values=values, bitsPerValue=24)
    variable = only_variable(write(message, format_options={"dtype": "float64"}))
    assert_same(variable.values.ravel(), values)


@pytest.mark.parametrize(
    ("sample", "keys"),
    [
        ("regular_ll_sfc_grib1", {}),
        (
            "regular_ll_sfc_grib2",
            {"longitudeOfFirstGridPointInDegrees": 350, "longitudeOfLastGridPointInDegrees": 20},
        ),
        (
            "regular_ll_sfc_grib2",
            {
                "iScansNegatively": 1,
                "longitudeOfFirstGridPointInDegrees": 30,
                "longitudeOfLastGridPointInDegrees": 0,
            },
        ),
        ("regular_ll_sfc_grib2", {"jPointsAreConsecutive": 1}),
        ("regular_gg_ml_grib1", {}),
        ("regular_gg_sfc_grib2", {}),
        ("reduced_gg_pl_32_grib1", {}),
        ("reduced_gg_pl_32_grib2", {}),
        ("reduced_gg_ml_grib1", {}),
        ("rotated_ll_sfc_grib2", {"latitudeOfSouthernPoleInDegrees": -40}),
        ("polar_stereographic_sfc_grib1", {"jScansPositively": 1}),
        ("polar_stereographic_sfc_grib2", {"jScansPositively": 1}),
    ],
)
def test_every_point_is_where_eccodes_puts_it(write, sample, keys):
    message = grib_message(sample, **keys)
    field = only_variable(write(message)).squeeze()
    assert_same(field.values.ravel(), decoded(message))
    for name in ("latitude", "longitude"):
        found = field[name].broadcast_like(field).transpose(*field.dims).values.ravel()
        np.testing.assert_allclose(found, decoded(message, f"{name}s", "f8"), atol=1e-6)


def test_alternating_rows_keep_their_order_and_get_their_own_coordinates(write):
    message = grib_message(alternativeRowScanning=1)
    field = only_variable(write(message))
    assert_same(field.values.ravel(), decoded(message))
    np.testing.assert_array_equal(field.longitude[:2], [range(0, 31, 2), range(30, -1, -2)])


@pytest.mark.parametrize("edition", [1, 2])
def test_spectral_fields(write, edition):
    message = grib_message(f"sh_ml_grib{edition}")
    assert_same(only_variable(write(message)).values.ravel(), decoded(message))


@pytest.mark.parametrize("edition", [1, 2])
def test_messages_in_any_order_form_a_cube(write, edition):
    ensemble = {"productDefinitionTemplateNumber": 1} if edition == 2 else {"totalNumber": 0}
    cells = list(itertools.product((0, 1), (20200229, 20200301), (0, 300), (500, 1000)))
    messages = {
        cell: grib_message(
            f"regular_ll_pl_grib{edition}", seed=seed, shortName="t", **ensemble,
            **dict(zip(("number", "dataDate", "step", "level"), cell, strict=True)), dataTime=630,
        )
        for seed, cell in enumerate(cells[1:])
    }  # fmt: skip
    cube = opened(write(*reversed(messages.values()))).t
    assert cube.dims == ("number", "time", "step", "isobaricInhPa", "latitude", "longitude")
    assert cube.attrs["units"] == "K"
    assert np.isnan(cube[0, 0, 0, 0]).all()
    for (number, date, step, level), message in messages.items():
        time = np.datetime64(f"2020-{date // 100 % 100:02}-{date % 100:02}T06:30")
        field = cube.sel(number=number, time=time, step=step * HOUR, isobaricInhPa=level)
        assert_same(field.values.ravel(), decoded(message))
        assert field.valid_time == time + step * HOUR


def test_groups_where_grids_or_level_types_differ(write):
    messages = {
        "grid_0/isobaricInhPa/t": grib_message("regular_ll_pl_grib2"),
        "grid_0/heightAboveGround/t2m": grib_message(shortName="2t", seed=1),
        "grid_0/heightAboveGround/u10": grib_message(shortName="10u", seed=2),
        "grid_1/t": grib_message("reduced_gg_pl_32_grib1"),
    }
    tree = xr.open_datatree(zcs.FileChunkStore(write(*messages.values())), engine="zarr")
    for path, message in messages.items():
        assert_same(tree[path].values.ravel(), decoded(message))
    wind = tree["grid_0/heightAboveGround/u10"]
    assert wind[wind.dims[2]].item() == 10


@pytest.mark.parametrize("edition", [1, 2])
def test_a_level_type_without_values_is_a_scalar_coordinate(write, edition):
    field = only_variable(write(grib_message(f"regular_ll_sfc_grib{edition}")))
    assert field.dims == ("time", "step", "latitude", "longitude")
    assert (field.surface.dims, field.surface.item()) == ((), 0)


def test_fields_that_differ_in_little_are_all_kept(write):
    rain = {"productDefinitionTemplateNumber": 8, "shortName": "tp"}
    bucket, total = (grib_message(**rain, stepRange=f"{n}-9", seed=n) for n in (6, 0))
    dataset = opened(write(bucket, total))
    for name, message, hours in (("tp", total, 9), ("tp_1", bucket, 3)):
        assert_same(dataset[name].values.ravel(), decoded(message))
        assert (dataset.step == 9 * HOUR) and dataset[f"{name}_duration"] == hours * HOUR
    percentiles = [
        grib_message(productDefinitionTemplateNumber=6, percentileValue=n, step=n) for n in (10, 90)
    ]
    found = opened(write(*percentiles)).data_vars.values()
    assert [variable.attrs["GRIB_percentileValue"] for variable in found] == [10, 90]


def test_layers_fractions_and_minutes(write):
    layer = {
        "typeOfFirstFixedSurface": 106,
        "typeOfSecondFixedSurface": 106,
        "indicatorOfUnitOfTimeRange": 0,
        "forecastTime": 15,
    }
    layer |= {f"scaleFactorOf{which}FixedSurface": 2 for which in ("First", "Second")}
    messages = [
        grib_message(**layer, scaledValueOfFirstFixedSurface=0, scaledValueOfSecondFixedSurface=n)
        for n in (10, 200)
    ]
    variable = only_variable(write(*messages))
    assert variable.depthBelowLandLayer_end.values.tolist() == [0.1, 2]
    assert variable.step == np.timedelta64(15, "m")


def sections(message):
    found, at = {}, 16
    while message[at:] != b"7777":
        size = int.from_bytes(message[at : at + 4])
        found[message[at + 4]], at = message[at : at + size], at + size
    return found


def test_several_fields_in_one_message(write):
    values = noise((3, POINTS), "f8")
    values[:2, 5:50] = 9999
    messages = [grib_message(values=values[n], bitmapPresent=int(n < 2), step=n) for n in range(3)]
    first, second, third = map(sections, messages)
    second[6] = b"\0\0\0\x06\x06\xfe"
    body = b"".join(
        [*first.values(), *(s[n] for s in (second, third) for n in range(4, 8)), b"7777"]
    )
    joined = messages[0][:8] + (16 + len(body)).to_bytes(8) + body
    messages.append(grib_message(step=3))
    variable = only_variable(write(joined, messages[3]))
    assert_same(variable.values.reshape(4, -1), [decoded(message) for message in messages])


def test_bulletin_headers_padding_and_trailing_bytes(write):
    messages = [grib_message(step=n, seed=n) for n in range(2)]
    target = write(
        b"HTRA50 KWBC 010000\r\r\n", messages[0], bytes(70_000), messages[1], b"\r\r\n\x03"
    )
    assert_same(only_variable(target).values.reshape(2, -1), [decoded(m) for m in messages])


def large_message(edition, height, width, **keys):
    grid = {"Ni": width, "Nj": height, "ijDirectionIncrementGiven": 0}
    return grib_message(
        f"regular_ll_sfc_grib{edition}", noise((height, width), "f8"), **grid, **keys
    )


def test_edition_1_past_its_length_field(write):
    message = large_message(1, 2100, 2100, bitsPerValue=32)
    assert len(message) > 2**24
    assert_same(only_variable(write(message)).values.ravel(), decoded(message))


@pytest.mark.parametrize("stale", [False, True])
def test_an_idx_file_saves_reading_and_is_only_a_hint(tmp_path, stale):
    messages = [large_message(2, 400, 400, step=n) for n in range(6)]
    (tmp_path / "a.grib2").write_bytes(b"".join(messages))
    offsets = [0, 12345, 2 * len(messages[0]), 10**9] if stale else np.arange(6) * len(messages[0])
    lines = (f"{n}:{offset}:d=2007032312:TMP:surface:anl:\n" for n, offset in enumerate(offsets, 1))
    (tmp_path / "a.grib2.idx").write_text("".join(lines))
    with RangeServer(tmp_path) as server:
        zcs.index(f"{server.url}/a.grib2", tmp_path / "a.zarr")
        assert stale or server.bytes_sent < len(messages[0])
        found = only_variable(tmp_path / "a.zarr").values
    assert_same(found.reshape(6, -1), [decoded(message) for message in messages])
