import shutil

import netCDF4
import numpy as np
import pytest
import xarray as xr
from xarray.testing import assert_equal, assert_identical

from tests.collection.samples import daily, files_in, joined, swath, validate_documents, watching
from zchunkstore import ZChunkStoreError
from zchunkstore.collection import (
    Date,
    GroupedSequence,
    SchemaMismatchError,
    create_collection,
    create_view,
    open_collection,
)


def granule(file, dataset, **options):
    file.parent.mkdir(exist_ok=True)
    dataset.to_netcdf(file, **options)
    return file


def chunk_files(folder):
    names = [name for name in files_in(folder) if name.startswith("year=")]
    return [name for name in names if "/." not in name]


def test_granules_are_split_merged_and_not_copied(tmp_path):
    packing = {"dtype": "i2", "scale_factor": 0.125, "_FillValue": -1, "zlib": True}
    files = [
        granule(tmp_path / "a.nc", swath(range(30)), encoding={"height": packing}),
        granule(tmp_path / "b.nc", swath([50, 28, 40, 29], 1), format="NETCDF3_CLASSIC"),
        granule(tmp_path / "c.nc", swath([3, 4], 2).transpose()),
    ]
    collection = daily(tmp_path / "c")
    collection.insert_files(files[:2])
    collection.insert_files(files[2])
    expected = joined(swath([0, 1, 2, *range(5, 28)]), swath([28, 29, 40, 50], 1), swath([3, 4], 2))
    assert_identical(collection.query(), expected)
    part = {"time": slice(2, 31, 3), "pixel": [2, 1]}
    assert_identical(collection.query().isel(part), expected.isel(part))
    assert chunk_files(tmp_path / "c") == []
    assert collection.check(repair=True) == []


@pytest.mark.parametrize("merge", ["upsert", "time_series"])
def test_rows_outside_a_partitions_span_are_added_without_opening_its_files(tmp_path, merge):
    collection = daily(tmp_path / "c")
    collection.insert_files(granule(tmp_path / "a.nc", swath([9, 5, 7])))
    (first,) = (tmp_path / "c/.granules").iterdir()
    with watching("get") as seen:
        collection.insert_files(granule(tmp_path / "b.nc", swath([12, 10], 1)), merge)
        collection.insert_files(granule(tmp_path / "c.nc", swath([4], 2)), merge)
    assert not any(first.name in uri for uri in seen)
    expected = joined(swath([5, 7, 9]), swath([10, 12], 1), swath([4], 2))
    assert_identical(collection.query(), expected)
    assert_identical(collection.query(axis_range=(None, expected.time[0].values)), swath([4], 2))


def test_they_mix_with_stored_rows_updates_and_views(tmp_path):
    collection = daily(tmp_path / "old/c", swath([0, 1]))
    collection.insert_files(granule(tmp_path / "old/a.nc", swath([1, 2, 30, 31, 50], 1)))
    collection.insert(swath([31], 2))
    collection.update(lambda part: {"cycle": part.cycle + 0}, "month == 2")
    view = create_view(tmp_path / "v", collection)
    view.add_variable("twice")
    view.update(lambda part: {"twice": part.height * 2})
    expected = joined(swath([0]), swath([1, 2, 30, 50], 1), swath([31], 2))
    assert_equal(view.query(), expected.assign(twice=expected.height * 2))
    assert [name for name in chunk_files(tmp_path / "old/c") if "month=02" in name] == [
        "year=2022/month=02/day=01/cycle/0"
    ]
    collection.insert_files(granule(tmp_path / "old/b.nc", swath([50], 3)))
    assert view.stale() == ["year=2022/month=02/day=01"]
    shutil.copytree(tmp_path / "old", tmp_path / "new")
    shutil.rmtree(tmp_path / "old")
    assert open_collection(tmp_path / "new/c").query().height[-1] == 50 + 3 / 8


def test_a_dropped_variable_does_not_come_back(tmp_path):
    collection = daily(tmp_path / "c")
    collection.insert_files(granule(tmp_path / "a.nc", swath([0, 1])))
    collection.drop_variable("height")
    collection.add_variable("height")
    assert collection.query().height.isnull().all()


@pytest.mark.parametrize("decode", [True, False])
def test_netcdf_conventions(tmp_path, decode):
    files = []
    for day in (0, 1):
        dataset = swath(np.arange(3) + 24 * day).assign(
            name=("time", ["a", "bcd", "é"]), ok=("time", [True, False, True]), depth=5.0
        )
        dataset["bounds"] = dataset.time + xr.DataArray(np.array([0, 1], "m8[h]"), dims="side")
        dataset["height"][1] = np.nan
        dataset.time.attrs["bounds"] = "bounds"
        encoding = {
            "time": {"units": f"hours since 2022-01-0{day + 1}"},
            "height": {"dtype": "i2", "scale_factor": 0.5 / (day + 1), "_FillValue": -1},
        }
        files.append(granule(tmp_path / f"{day}.nc", dataset, encoding=encoding, group="data"))
    schema = xr.load_dataset(files[0], group="data", mask_and_scale=decode)
    collection = create_collection(tmp_path / "c", schema, "time", Date("time", "M"))
    collection.insert_files(files, group="data")
    assert_equal(collection.query(), joined(*(xr.load_dataset(f, group="data") for f in files)))


def test_one_bad_file_stops_all_and_a_changed_one_is_an_error(tmp_path):
    good = granule(tmp_path / "good.nc", swath([0]))
    bad = granule(tmp_path / "bad.nc", swath([30]).assign(more=1))
    collection = daily(tmp_path / "c")
    with watching("put") as seen, pytest.raises(SchemaMismatchError, match=r"bad\.nc"):
        collection.insert_files([good, bad])
    assert seen == [] and list(files_in(tmp_path / "c")) == [".zcollection"]
    collection.insert_files([good, bad], exclude="more")
    granule(good, swath([0], 1))
    with pytest.raises(ZChunkStoreError, match=r"good\.nc"):
        collection.query().load()
    assert {problem.code for problem in collection.check()} == {"source-changed"}


@pytest.mark.parametrize("copy", [False, True])
def test_keys_that_xarray_masks_and_the_schemas_of_all_documents(tmp_path, copy):
    file = granule(tmp_path / "a.nc", swath([0, 30, 50]), encoding={"cycle": {"_FillValue": -1}})
    opened = xr.load_dataset(file)
    collection = create_collection(tmp_path / "c", opened, "time", GroupedSequence("cycle", 2))
    assert collection.insert_files(file, copy=copy) == ["cycle=0", "cycle=2"]
    collection.insert(opened.isel(time=[2]))
    create_view(tmp_path / "v", collection, "cycle == 0").add_variable("x")
    assert_identical(collection.query(), opened)
    assert validate_documents(tmp_path) == {".zcollection", ".grouping", ".zmetadata", ".view"}


def test_a_letter_and_a_bound_for_each_row(tmp_path):
    dataset = swath([0, 1, 25]).assign(
        flag=("time", np.array([b"a", b"b", b"c"]), {"_Encoding": "utf-8"}),
        end=("time", [1, 2, 26]),
    )
    file = granule(tmp_path / "a.nc", dataset.drop_vars("flag"))
    with netCDF4.Dataset(file, "a") as opened:
        opened["time"].setncatts({"bounds": "end", "units": "hours since 2022-01-30"})
        opened.createVariable("flag", "S1", ("time",))[:] = dataset.flag.values
        opened["flag"].setncatts(dataset.flag.attrs)
    expected = xr.load_dataset(file)
    assert (expected.end.dtype.kind, expected.flag.values.tolist()) == ("M", ["a", "b", "c"])
    collection = create_collection(
        tmp_path / "c", expected, axis="time", partitioning=Date("time", "D")
    )
    collection.insert_files(file)
    assert_equal(collection.query(), expected)
