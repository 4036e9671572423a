"""Stacking, tiling, merging, groups, and what is refused."""

from itertools import product

import numpy as np
import pytest
import xarray as xr
import zarr

import zchunkstore as zcs
from tests.combine.archives import LAT, LON, check, concatenated, each, has_parts, opened, write

WHOLE = xr.Dataset(
    {
        "t": (("time", "y", "x"), np.arange(120.0).reshape(4, 5, 6)),
        "height": (("y", "x"), np.arange(30).reshape(5, 6)),
    },
    {
        "time": np.arange("2000-01", "2000-05", dtype="M8[M]").astype("M8[ns]"),
        "y": np.arange(5.0)[::-1],
        "x": np.arange(6.0),
    },
)


def saved(folder, datasets, names=None):
    paths = [folder / name for name in names or (f"{at}.nc" for at in range(len(datasets)))]
    for path, dataset in zip(paths, datasets, strict=True):
        dataset.to_netcdf(path)
    return paths


def test_stacks_by_a_scalar_coordinate(tmp_path):
    steps = [WHOLE.isel(time=2), WHOLE.isel(time=0), WHOLE.isel(time=3), WHOLE.isel(time=1)]
    paths = saved(tmp_path, steps)
    zcs.index(paths, tmp_path / "all", concat_dim="time")
    check(tmp_path / "all", concatenated(paths, data_vars="all").sortby("time"))
    assert not has_parts(tmp_path / "all")


def test_a_scalar_coordinate_goes_with_a_dimension(tmp_path):
    whole = WHOLE[["t"]].transpose("y", "time", "x")
    paths = saved(tmp_path, [whole.isel(time=0), whole.isel(time=slice(1, 4))])
    zcs.index(paths, tmp_path / "all", concat_dim="time")
    check(tmp_path / "all", whole)


def test_stacks_by_file_name(tmp_path):
    places = list(product(["r10", "r2"], [1, 0]))
    datasets = [WHOLE[["t"]].isel(time=at, drop=True) + len(run) for run, at in places]
    paths = saved(tmp_path, datasets, [f"v1_{run}_20000{at + 1}.nc" for run, at in places])
    zcs.index(paths, tmp_path / "all", name_pattern="*_{run}_{time:%Y%m}.nc")
    runs = xr.DataArray([2, 3], {"run": ["r2", "r10"]})
    expected = (WHOLE[["t"]].isel(time=[0, 1]) + runs).transpose("run", ...)
    check(tmp_path / "all", expected)


def test_names_order_a_dimension_that_has_no_coordinate(tmp_path):
    pieces = [xr.Dataset({"v": ("n", values)}) for values in ([3, 4, 5], [1, 2])]
    paths = saved(tmp_path, pieces, ["p10.nc", "p9.nc"])
    zcs.index(paths, tmp_path / "named", name_pattern="p{n}.nc")
    zcs.index(paths, tmp_path / "given", concat_dim="n")
    assert opened(tmp_path / "named").v.values.tolist() == [1, 2, 3, 4, 5]
    assert opened(tmp_path / "given").v.values.tolist() == [3, 4, 5, 1, 2]


def test_stacks_and_concatenates_npy_files(tmp_path):
    arrays = np.arange(72).reshape(3, 4, 6)
    for number, array in zip((1, 2, 10), arrays, strict=True):
        np.save(tmp_path / f"{number}.npy", np.asfortranarray(array) if number == 2 else array)
    for dim, expected in (("frame", arrays), ("dim_1", np.hstack(arrays))):
        zcs.index(tmp_path / "*.npy", tmp_path / dim, concat_dim=dim)
        ((_, array),) = zcs.open(tmp_path / dim).arrays()
        np.testing.assert_array_equal(array[...], expected)


def test_stacks_sharded_stores(tmp_path):
    arrays = np.arange(48).reshape(2, 4, 6)
    for at, array in enumerate(arrays):
        zarr.open_group(tmp_path / f"{at}.zarr").create_array(
            "v", data=array, chunks=(2, 2), shards=(4, 4)
        )
    zcs.index(tmp_path / "*.zarr", tmp_path / "all", concat_dim="run")
    np.testing.assert_array_equal(zcs.open(tmp_path / "all")["v"][...], arrays)
    store = zcs.FileChunkStore(tmp_path / "all")
    np.testing.assert_array_equal(zarr.open_group(store, mode="r")["v"][...], arrays)


def test_tiles(tmp_path):
    cuts = product(
        [slice(2, 4), slice(0, 2)], [slice(3, 5), slice(0, 3)], [slice(0, 4), slice(4, 6)]
    )
    paths = saved(tmp_path, [WHOLE.isel(time=time, y=y, x=x) for time, y, x in cuts])
    zcs.index(paths, tmp_path / "all", concat_dim=["time", "y", "x"])
    check(tmp_path / "all", WHOLE)
    zcs.index(paths[1:], tmp_path / "holed", concat_dim=["time", "y", "x"])
    expected = WHOLE.copy(deep=True)
    expected.t[2:, 3:, :4] = np.nan
    check(tmp_path / "holed", expected)


def test_merges_variables_whose_files_are_cut_differently(tmp_path):
    whole = WHOLE.assign(u=-WHOLE.t)
    paths = saved(
        tmp_path,
        [
            whole[["t"]].isel(time=slice(0, 3)),
            whole[["u"]].isel(time=slice(2, 4)),
            whole[["height"]],
            whole[["t"]].isel(time=slice(3, 4)),
            whole[["u"]].isel(time=slice(0, 2)),
        ],
    )
    zcs.index(paths, tmp_path / "all", concat_dim="time")
    check(tmp_path / "all", whole)


def test_merges_without_a_dimension(tmp_path):
    paths = saved(tmp_path, [WHOLE, WHOLE.rename(t="u")])
    zcs.index(paths, tmp_path / "all")
    check(tmp_path / "all", WHOLE.assign(u=WHOLE.t))


def test_groups_share_a_dimension_or_have_their_own(tmp_path):
    fast = xr.Dataset({"v": ("time", np.arange(6))}, {"time": np.arange(6.0)})
    nodes = {"a": WHOLE, "a/below": xr.Dataset({"w": ("time", np.arange(4))}), "fast": fast}
    for name, halves in (("late.nc", 1), ("early.nc", 0)):
        cut = {
            p: d.isel(time=np.split(np.arange(d.sizes["time"]), 2)[halves])
            for p, d in nodes.items()
        }
        xr.DataTree.from_dict(cut).to_netcdf(tmp_path / name)
    zcs.index([tmp_path / "late.nc", tmp_path / "early.nc"], tmp_path / "all", concat_dim="time")
    view = xr.open_datatree(tmp_path / "all", engine="zchunkstore")
    xr.testing.assert_equal(view, xr.DataTree.from_dict(nodes))


def test_a_grid_in_two_precisions_is_one_grid(tmp_path):
    lat = LAT + 0.1
    paths = [
        write(tmp_path / "a.nc", [0], lat=lat),
        write(tmp_path / "b.nc", [1], lat=lat.astype("f4")),
    ]
    zcs.index(paths, tmp_path / "all", concat_dim="time")
    np.testing.assert_array_equal(opened(tmp_path / "all").lat, lat)


def test_durations_in_other_units(tmp_path):
    steps = [np.array(hours, "m8[h]").astype("m8[ns]") for hours in ([0, 24], [30, 36])]
    paths = saved(tmp_path, [xr.Dataset({"v": ("step", [1, 2])}, {"step": step}) for step in steps])
    zcs.index(paths, tmp_path / "all", concat_dim="step")
    check(tmp_path / "all", xr.concat(each(paths), "step"))


def curvilinear(shift):
    return {
        "attrs": {"coordinates": "la"},
        "extra": {"la": (("lat", "lon"), np.add.outer(LAT, LON) + shift)},
    }


def projected(meridian):
    return {"extra": {"crs": ((), 0, {"grid_mapping_name": "x", "central_meridian": meridian})}}


REFUSED = {
    "flipped": ({}, {"lat": LAT[::-1]}, "grid-mismatch", "flipped"),
    "shifted": ({}, {"lon": LON + 0.5}, "grid-mismatch", "0.0 against 0.5"),
    "longer": ({}, {"lon": np.arange(5.0)}, "grid-mismatch", "lon: 5"),
    "curvilinear": (curvilinear(0), curvilinear(1), "grid-mismatch", "la is not the same"),
    "projection": (projected(0.0), projected(9.0), "grid-mismatch", "central_meridian"),
    "backwards": ({}, {"time": [9, 8]}, "grid-mismatch", "flipped"),
    "units": ({"attrs": {"units": "K"}}, {"attrs": {"units": "degC"}}, "units-mismatch", "degC"),
    "prefixes": ({"attrs": {"units": "mW"}}, {"attrs": {"units": "MW"}}, "units-mismatch", "MW"),
    "flags": (
        {"attrs": {"flag_meanings": "a b"}},
        {"attrs": {"flag_meanings": "b a"}},
        "units-mismatch",
        "b a",
    ),
    "months": ({}, {"units": "months since 2001-01-01"}, "units-mismatch", "months"),
    "beyond every date": (
        {"time": [0, 1 / 7], "units": "seconds since 1970-01-01"},
        {"time": [2, 9.969209968386869e36]},
        "units-mismatch",
        "no one unit",
    ),
    "no epoch": ({}, {"units": "days"}, "units-mismatch", "'days'"),
    "calendar": ({}, {"calendar": "noleap"}, "calendar-mismatch", "noleap"),
    "before the reform": (
        {"units": "days since 1500-01-01"},
        {"calendar": "proleptic_gregorian"},
        "calendar-mismatch",
        "proleptic",
    ),
    "one step shared": ({}, {"time": [1, 2]}, "overlapping-coordinates", "2000-01-02"),
    "interleaved": ({}, {"time": [0.5, 1.5]}, "overlapping-coordinates", "12:00"),
    "same in other units": (
        {},
        {"time": [24, 48], "units": "hours since 1999-12-31"},
        "overlapping-coordinates",
        "2000-01-01",
    ),
    "rounded": (
        {"dtype": "i8", "values": np.full((2, 3, 4), 2**53 + 1)},
        {},
        "type-mismatch",
        "rounded",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refuses_naming_both_files_and_the_difference(tmp_path, case):
    one, other, code, words = REFUSED[case]
    paths = [
        write(tmp_path / "one.nc", **{"time": [0, 1]} | one),
        write(tmp_path / "other.nc", **{"time": [2, 3]} | other),
    ]
    with pytest.raises(zcs.ZChunkStoreError) as caught:
        zcs.index(paths, tmp_path / "all", concat_dim="time")
    assert caught.value.code == code
    assert all(text in str(caught.value) for text in ("one.nc", "other.nc", words))
    assert not (tmp_path / "all").exists()


@pytest.mark.parametrize("dim", [None, "tiem"])
def test_a_forgotten_or_mistyped_dimension_is_pointed_out(tmp_path, dim):
    paths = [write(tmp_path / f"{day}.nc", [day]) for day in range(2)]
    with pytest.raises(zcs.ZChunkStoreError, match="--concat-dim"):
        zcs.index(paths, tmp_path / "all", concat_dim=dim)


def test_merged_files_must_agree(tmp_path):
    paths = saved(tmp_path, [WHOLE, WHOLE.rename(t="u") + 1])
    with pytest.raises(
        zcs.ZChunkStoreError, match=r"height is not the same in .*0\.nc and .*1\.nc"
    ):
        zcs.index(paths, tmp_path / "all")
