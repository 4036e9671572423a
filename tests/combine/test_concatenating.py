import numpy as np
import pytest
import xarray as xr
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

import zchunkstore as zcs
from tests.combine.archives import LAT, LON, check, concatenated, each, has_parts, opened, write

f4, f8 = np.float32, np.float64
GZIP = {"zlib": True, "chunksizes": (2, 3, 4)}
NC3 = {"format": "NETCDF3_CLASSIC"}


def archive(folder, lengths, options):
    starts = np.cumsum([0, *lengths])
    return [
        write(folder / f"f{at}.nc", **{"time": np.arange(starts[at], starts[at + 1])} | own)
        for at, own in enumerate(options)
    ]


def packed(scale, offset, fill=-1, **attrs):
    return {
        "dtype": "i2",
        "fill": fill,
        "attrs": {"scale_factor": scale, "add_offset": offset} | attrs,
    }


PLAIN = {
    "uniform": ([4, 4, 4], [GZIP] * 3),
    "short last file": ([4, 4, 3], [GZIP] * 3),
    "other compression levels": ([2, 2], [GZIP | {"complevel": 1}, GZIP | {"complevel": 9}]),
    "contiguous months": ([31, 28, 31], [{"unlimited": False}] * 3),
    "netCDF3 records": ([6, 4, 2], [NC3] * 3),
    "one packing": ([2, 2], [packed(0.5, 3.0)] * 2),
    "an empty file": ([2, 0, 2], [GZIP] * 3),
    "a series in a padded chunk": ([2, 2], [{"extra": {"s": (("time",), [1.0, 2.0])}}] * 2),
}
IRREGULAR = {
    "padded chunks": ([31, 28, 31], [{"zlib": True, "chunksizes": (10, 2, 3)}] * 3),
    "chunk shapes": ([4, 4], [GZIP, {"zlib": True, "chunksizes": (1, 2, 2)}]),
    "codecs": ([2, 2, 2], [GZIP, {}, GZIP | {"fletcher32": True, "shuffle": False}]),
    "byte order": ([2, 2], [{}, {"endian": "big"}]),
    "formats": ([2, 3], [GZIP, NC3]),
    "integer types": ([2, 2], [{"dtype": "i2"}, {"dtype": "u4"}]),
    "float types": ([2, 2, 2], [{"dtype": "f4"}, {"dtype": "f8"}, {"dtype": "i8"}]),
    "fill values": ([2, 2], [{"dtype": "i2", "fill": 7}, {"dtype": "i2", "fill": 9}]),
    "one file masks": ([2, 2], [{"dtype": "i4"}, {"dtype": "i4", "fill": 9}]),
    "packing": ([2, 2], [packed(0.01, 273.15), packed(0.017, 250.1)]),
    "float32 packing": ([2, 2], [packed(f4(0.01), f4(273.15)), packed(f4(0.017), f4(250.1))]),
    "both precisions": ([2, 2, 2], [packed(f4(0.01), f4(273.15)), packed(0.3, 1.1), {}]),
    "unsigned": (
        [2, 2],
        [{"dtype": "i1", "fill": -2, "attrs": {"_Unsigned": "true"}}, {"dtype": "i1"}],
    ),
    "dimension order": ([2, 2], [GZIP, {"dims": ("lon", "time", "lat"), "chunksizes": (3, 1, 2)}]),
}


@pytest.mark.parametrize("case", [*PLAIN, *IRREGULAR])
def test_equals_what_xarray_makes_of_the_files(tmp_path, case):
    paths = archive(tmp_path, *(PLAIN | IRREGULAR)[case])
    zcs.index(paths[::-1], tmp_path / "all", concat_dim="time")
    check(tmp_path / "all", concatenated(paths))
    assert has_parts(tmp_path / "all") == (case in IRREGULAR)


LENGTHS = st.integers(1, 7)
STORAGES = st.one_of(
    st.sampled_from([NC3, {"unlimited": False}, {}]),
    st.fixed_dictionaries(
        {
            "chunksizes": st.tuples(LENGTHS, st.integers(1, 3), st.integers(1, 4)),
            "zlib": st.booleans(),
        }
    ),
)


@settings(max_examples=25)
@given(
    st.lists(LENGTHS, min_size=2, max_size=4),
    st.lists(STORAGES, min_size=1, max_size=2),
    st.sampled_from([20, 100, 10**6]),
)
def test_any_lengths_and_chunks(tmp_path_factory, lengths, storages, chunk_bytes):
    folder = tmp_path_factory.mktemp("chunks")
    paths = archive(folder, lengths, (storages * 4)[: len(lengths)])
    zcs.index(paths, folder / "all", concat_dim="time", chunk_bytes=chunk_bytes)
    np.testing.assert_array_equal(zcs.open(folder / "all")["t"][...], concatenated(paths).t)


OPERANDS = st.sampled_from([None, f4(0.1), f8(0.1), f4(-273.15), f8(1e-3)])
PACKINGS = st.fixed_dictionaries(
    {
        "dtype": st.sampled_from(["i1", "u1", "i2", "u2", "i4", "f4", "f8"]),
        "fill": st.sampled_from([None, 5, 100]),
        "attrs": st.fixed_dictionaries(
            {
                "scale_factor": OPERANDS,
                "add_offset": OPERANDS,
                "missing_value": st.sampled_from([None, 17]),
            }
        ).map(lambda found: {name: value for name, value in found.items() if value is not None}),
    }
)


@settings(max_examples=30)
@given(st.lists(PACKINGS, min_size=2, max_size=3))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_any_packing_decodes_to_the_same_bits(tmp_path_factory, options):
    folder = tmp_path_factory.mktemp("packing")
    paths = archive(folder, [3] * len(options), options)
    zcs.index(paths, folder / "all", concat_dim="time")
    check(folder / "all", concatenated(paths), through_zarr=False)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"units": "days since 2000-01-01"}, {"units": "days since 2000-02-01"}),
        ({"time_type": "i4"}, {"units": "hours since 2000-03-01 06:00", "time_type": "i2"}),
        ({"time": [0.1, 1 / 3]}, {"units": "seconds since 2001-01-01T00:00:00.25Z"}),
        ({"time_type": "f4", "time": [0.1, 0.7]}, {"units": "minutes since 2010-1-1 0:0:0 -06:00"}),
        ({"calendar": "noleap"}, {"units": "days since 2004-03-01", "calendar": "365_day"}),
        ({"calendar": "360_day"}, {"units": "hours since 2000-02-30", "calendar": "360_day"}),
        (
            {
                "units": "days since 0001-01-01",
                "time": [730000 + 1 / 24, 730001],
                "calendar": "noleap",
            },
            {"units": "hours since 2010-01-01", "calendar": "noleap"},
        ),
        ({"calendar": "proleptic_gregorian"}, {"time": [5, 6]}),
        ({"time_type": "i8"}, {"time": [5.5, 6.25]}),
    ],
)
def test_time_units_may_differ(tmp_path, one, other):
    paths = archive(tmp_path, [2, 2], [own | {"bounds": True} for own in (one, other)])
    zcs.index(paths[::-1], tmp_path / "all", concat_dim="time")
    check(tmp_path / "all", concatenated(paths))


@pytest.mark.parametrize("dtype", ["i4", "f8"])
def test_large_time_variables_are_converted_where_they_lie(tmp_path, dtype):
    units = ["hours since 2000-01-01", "minutes since 2003-05-06 07:08:09"]
    options = [{"dtype": dtype, "fill": 3, "attrs": {"units": text}} for text in units]
    paths = archive(tmp_path, [100, 100], options)
    zcs.index(paths, tmp_path / "all", concat_dim="time")
    check(tmp_path / "all", concatenated(paths))
    assert has_parts(tmp_path / "all")


@pytest.mark.parametrize("own", [{}, {"dtype": "i2"}, {"dtype": "i8"}, packed(0.5, 1.0)])
def test_a_variable_that_a_file_lacks_is_missing_there(tmp_path, own):
    paths = archive(tmp_path, [2, 2, 2], [own, {"name": "u"}, own])
    zcs.index(paths, tmp_path / "all", concat_dim="time")
    first, middle, last = each(paths)
    view = opened(tmp_path / "all")
    np.testing.assert_array_equal(view.t, np.concatenate([first.t, middle.u * np.nan, last.t]))
    np.testing.assert_array_equal(view.u[2:4], middle.u)
    assert view.u[:2].isnull().all()


def test_unwritten_chunks_keep_their_own_file_s_fill(tmp_path):
    for at, fill in enumerate([7, 9]):
        group = zarr.open_group(tmp_path / f"{at}.zarr")
        array = group.create_array(
            "v", shape=(4,), chunks=(2,), dtype="i2", fill_value=fill, dimension_names=["n"]
        )
        array[:2] = at
    zcs.index(tmp_path / "*.zarr", tmp_path / "all", concat_dim="n")
    assert zcs.open(tmp_path / "all")["v"][:].tolist() == [0, 0, 7, 7, 1, 1, 9, 9]


def test_what_lacks_the_dimension_gains_it_only_if_it_differs(tmp_path):
    grid, sums = ("lat", "lon"), np.add.outer(LAT, LON)
    options = [
        {"extra": {"same": (grid, sums), "mask": (grid, sums + n), "version": ((), n)}}
        for n in (1, 2)
    ]
    paths = archive(tmp_path, [2, 3], options)
    zcs.index(paths, tmp_path / "all", concat_dim="time")
    check(tmp_path / "all", concatenated(paths, data_vars="different"))


def test_attributes_are_the_earliest_file_s_and_opening_needs_no_source(tmp_path):
    options = [
        {"attrs": {"note": note, "units": units}, "bounds": True}
        for note, units in ("aK", ("b", "kelvin"))
    ]
    paths = archive(tmp_path, [2, 2], options)
    expected = concatenated(paths)
    zcs.index(paths[::-1], tmp_path / "all", concat_dim="time")
    xr.testing.assert_identical(opened(tmp_path / "all"), expected)
    for path in paths:
        path.unlink()
    with xr.open_dataset(tmp_path / "all", engine="zchunkstore") as view:
        xr.testing.assert_identical(view.drop_vars("t"), expected.drop_vars("t"))


def test_zarr_stores_go_with_netcdf_files(tmp_path):
    paths = archive(tmp_path, [2, 3, 2], [packed(0.5, 1.0), packed(0.25, 2.0), {}])
    expected = concatenated(paths)
    for version, dataset in zip((2, 3), each(paths[:2]), strict=True):
        dataset.to_zarr(tmp_path / f"{version}.zarr", zarr_format=version, consolidated=False)
    zcs.index([paths[2], tmp_path / "*.zarr"], tmp_path / "all", concat_dim="time")
    check(tmp_path / "all", expected)


@pytest.mark.parametrize("format", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_strings_of_any_length(tmp_path, format):
    paths = [tmp_path / "a.nc", tmp_path / "b.nc"]
    for path, names, at in zip(paths, (["x", "yy"], ["longer", "é"]), (0, 2), strict=True):
        xr.Dataset({"name": ("n", names)}, {"n": [at, at + 1]}).to_netcdf(path, format=format)
    zcs.index(paths, tmp_path / "all", concat_dim="n")
    assert opened(tmp_path / "all").name.values.tolist() == ["x", "yy", "longer", "é"]
