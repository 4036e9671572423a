import json
import pickle

import numpy as np
import pytest
import xarray as xr
from xarray.testing import assert_equal, assert_identical

from tests.collection.samples import HOUR, START, daily, files_in, joined, swath, watching
from zchunkstore import ZChunkStoreError
from zchunkstore.cli.main import main
from zchunkstore.collection import (
    Date,
    GroupedSequence,
    SchemaMismatchError,
    Sequence,
    create_collection,
    open_collection,
)


def code_of(function, *arguments, **options):
    with pytest.raises(ZChunkStoreError) as caught:
        function(*arguments, **options)
    return caught.value.code


@pytest.mark.parametrize("place", ["disk", "memory", "local"])
def test_unsorted_rows_come_back_sorted(tmp_path, place):
    location = {"disk": tmp_path / "é c", "memory": f"memory://{tmp_path.name}/c"}.get(
        place, f"local://{tmp_path}/c"
    )
    written = daily(location).insert(swath(np.random.default_rng(0).permutation(60)))
    days = ["year=2022/month=01/day=30", "year=2022/month=01/day=31", "year=2022/month=02/day=01"]
    collection = open_collection(location)
    assert written == collection.partitions() == days
    assert_identical(collection.query(), swath(range(60)))
    assert collection.drop_partitions("day == 31") == days[1:2]
    assert_identical(collection.query(), swath([*range(24), *range(48, 60)]))
    assert collection.check() == []


def test_creation_takes_only_the_schema(tmp_path):
    empty = daily(tmp_path / "c").query()
    assert empty.sizes == {"time": 0, "pixel": 3}
    assert empty.wave.dtype == "i4"
    assert code_of(daily, tmp_path / "c") == "target-exists"
    assert code_of(open_collection, tmp_path) == "node-not-found"
    assert code_of(open_collection(tmp_path / "c", "r").insert, swath([1])) == "read-only"


@pytest.mark.parametrize(
    ("resolution", "paths"),
    [
        ("Y", ["year=1969", "year=2024"]),
        ("h", ["year=1969/month=12/day=31/hour=23", "year=2024/month=02/day=29/hour=00"]),
    ],
)
def test_dates(tmp_path, resolution, paths):
    times = np.array(["2024-02-29T00:00", "1969-12-31T23:59:59"], "M8[s]")
    dataset = xr.Dataset({"time": ("line", times)})
    collection = create_collection(tmp_path / "c", dataset, "time", Date("time", resolution))
    assert collection.insert(dataset) == paths
    assert_identical(collection.query(), dataset.isel(line=[1, 0]))


def test_sequences_are_in_numeric_order(tmp_path):
    columns = {"cycle": [10, 2, 2, -1, 2], "pass": [1, 11, 9, 5, 10], "n": [4, 3, 1, 0, 2]}
    dataset = xr.Dataset({name: ("n", values) for name, values in columns.items()})
    plain = create_collection(tmp_path / "a", dataset, "n", Sequence(("cycle", "pass")))
    plain.insert(dataset)
    assert_identical(plain.query(), dataset.sortby("n"))
    assert plain.partitions("pass > 9") == ["cycle=2/pass=10", "cycle=2/pass=11"]
    create_collection(tmp_path / "b", dataset, "n", GroupedSequence(["cycle", "pass"], 10, 1))
    assert open_collection(tmp_path / "b").insert(dataset) == [
        "cycle=-1/pass=1", "cycle=2/pass=1", "cycle=2/pass=11", "cycle=10/pass=1",
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({}, [0, 1, 3, 5, 6, 7, 9]),
        ({"merge": "replace"}, []),
        ({"merge": "time_series"}, [0, 1, 9]),
        ({"merge": "time_series", "tolerance": "2h"}, [0, 1, 5, 6, 7, 9]),
        ({"merge": "time_series", "tolerance": 4 * HOUR}, [0, 1, 9]),
    ],
)
def test_merges_touch_one_partition(tmp_path, options, kept):
    collection = daily(tmp_path, swath([*range(10), 30]))
    with watching("put", "delete", "get") as seen:
        collection.insert(swath([8, 2, 4], 1), **options)
    assert not [uri for uri in seen if "day=31" in uri]
    assert_identical(collection.query(), joined(swath([*kept, 30]), swath([2, 4, 8], 1)))


MISMATCHES = {
    "extra": lambda d: d.assign(more=d.height),
    "missing": lambda d: d.drop_vars("height"),
    "kind": lambda d: d.assign(cycle=d.cycle + 0.5),
    "overflow": lambda d: d.assign(cycle=d.cycle.astype(int) + 2**20),
    "length": lambda d: d.isel(pixel=[0, 1]),
    "dimensions": lambda d: d.assign(wave=d.wave.isel(pixel=0, drop=True)),
    "immutable": lambda d: d.assign_coords(pixel=[1, 2, 3]),
    "units": lambda d: d.assign(height=d.height.assign_attrs(units="cm")),
    "no time": lambda d: d.assign_coords(time=[START, np.datetime64("NaT", "ns")]),
}


@pytest.mark.parametrize("change", MISMATCHES)
def test_a_mismatch_writes_nothing(tmp_path, change):
    collection = daily(tmp_path, swath([0]))
    with watching("put", "delete", "lock") as seen, pytest.raises(SchemaMismatchError):
        collection.insert(MISMATCHES[change](swath([1, 50])))
    assert seen == []


def test_equivalent_forms_are_accepted(tmp_path):
    given = swath([1, 30]).transpose().drop_vars("pixel")
    given = given.assign(cycle=given.cycle.astype(">u8")).assign_coords(
        time=given.time.astype("M8[s]")
    )
    collection = daily(tmp_path, swath([0]), given.chunk(time=1))
    collection.insert(swath([2]).drop_vars("height"), fill_missing=True)
    expected = swath([0, 1, 2, 30])
    expected["height"][2] = np.nan
    assert_identical(collection.query(), expected)


def test_types_and_attributes_survive(tmp_path):
    values = {
        "text": np.array(["é", "", "longer"]), "flag": [True, False, True],
        "span": np.array([1, "NaT", 3], "m8[ms]"), "complex": [1j, 2, np.nan],
        "large": np.array([2**64 - 1, 0, 1], "u8"), "bytes": np.array([b"a", b"bc", b""]),
    }  # fmt: skip
    attrs = {"gain": np.float32(0.1), "range": np.array([1, 2], "i2"), "none": np.nan}
    dataset = swath([0, 1, 30]).assign({name: ("time", v, attrs) for name, v in values.items()})
    dataset = dataset.assign(scalar=1.5, label="x", turned=dataset.wave.T).set_coords("cycle")
    create_collection(tmp_path, dataset, "time", Date("time", "D"), chunks={"pixel": 2})
    for row in (2, 1, 0):
        open_collection(tmp_path).insert(dataset.isel(time=[row]))
    found = open_collection(tmp_path).query()
    assert_identical(found, dataset)
    assert found.flag.attrs["gain"].dtype == "f4"


def test_packed_values_go_in_raw_or_decoded(tmp_path):
    attrs = {"scale_factor": 0.25, "add_offset": 10.0, "_FillValue": np.int16(-9)}
    raw = swath([0, 1, 2]).assign(packed=("time", np.array([4, -9, -3], "i2"), attrs))
    collection = create_collection(tmp_path, raw, "time", Date("time", "D"))
    collection.insert(raw)
    np.testing.assert_array_equal(collection.query().packed, [11, np.nan, 9.25])
    collection.insert(collection.query().load())
    assert_identical(collection.query(decode=False), raw)
    for values in ([1e9, 0, 0], np.array([1, 2, 3], "i2")):
        assert code_of(collection.insert, raw.assign(packed=("time", values))) == "schema-mismatch"


def test_queries_read_only_what_they_need(tmp_path):
    whole = swath(range(100))
    collection = daily(tmp_path, whole)
    with watching("get", "names") as seen:
        found = collection.query("month == 2", variables="height")
        assert not [uri for uri in seen if "height" in uri or "month=01" in uri]
        assert found.height[30] == 78
    assert [uri.split("day=")[1] for uri in seen if "height" in uri] == ["02/height/0"]
    assert_identical(found, whole[["height"]].isel(time=slice(48, None)))
    with watching("get") as seen:
        collection.query(axis_range=("2022-01-31T05", "2022-01-31T07")).load()
    assert all("day=31" in uri for uri in seen if "day=" in uri)


@pytest.mark.parametrize(
    "span",
    [
        ("2022-01-30T20", "2022-02-01T03"), (None, "2022-01"), ("2022-02-01", None),
        (START + 5 * HOUR, START + 24 * HOUR), ("2023", None), ("2022-02", "2022-01"),
    ],
)  # fmt: skip
def test_axis_ranges_agree_with_xarray(tmp_path, span):
    whole = swath(range(0, 80, 3))
    by_cycle = create_collection(tmp_path / "s", whole, "time", Sequence("cycle"))
    by_cycle.insert(whole)
    for collection in (daily(tmp_path / "d", whole), by_cycle):
        assert_identical(collection.query(axis_range=span), whole.sel(time=slice(*span)))
    assert_identical(by_cycle.query(axis_range=("0001", "9999")), whole)


def test_lazy_indexing(tmp_path):
    whole = swath(range(70))
    collection = daily(tmp_path, whole, chunks={"time": 5, "pixel": 2})
    points = {
        name: xr.DataArray(at, dims="z") for name, at in (("time", [50, 1]), ("pixel", [0, 2]))
    }
    for selection in (
        {"time": slice(3, 66, 7)}, {"time": slice(None, None, -5), "pixel": 1}, {"time": -1},
        {"time": [40, 2, 2, 23, 24], "pixel": [2, 0]}, {"time": slice(0, 0)}, points,
    ):  # fmt: skip
        lazy = pickle.loads(pickle.dumps(collection.query(axis_range=(START + HOUR, None))))
        assert_identical(lazy.isel(selection), whole.isel(time=slice(1, None)).isel(selection))


def test_update_and_map_with_overlap(tmp_path):
    whole = swath(range(0, 120, 6))
    collection = daily(tmp_path, whole, retention=0)
    assert list(collection.map(lambda part: part.sizes["time"], "month == 1").values()) == [4, 4]
    seen = collection.map(lambda part, partition_info: partition_info, "day == 1", depth=1)
    assert seen == {"year=2022/month=02/day=01": ("time", slice(4, 8))}

    def smooth(part):
        return part.assign(height=(part.height**2).rolling(time=3, center=True).mean())

    collection.update(smooth, depth=1)
    xr.testing.assert_allclose(collection.query(), smooth(whole))
    for result in ({"time": START}, {"new": 1}, {"cycle": 0.5}, {"height": [1.0]}):
        assert code_of(collection.update, lambda _, r=result: r) == "schema-mismatch"
    backwards = code_of(collection.update, lambda part: {"height": part.height[::-1]})
    assert backwards == "schema-mismatch"


def test_adding_and_dropping_variables(tmp_path):
    collection = daily(tmp_path, swath([0, 30]), retention=0)
    collection.add_variable("flag", "i1", dims=("time", "pixel"), fill_value=-1)
    collection.update(lambda part: {"flag": part.wave > 1}, "day == 30")
    collection.insert(swath([1]))
    np.testing.assert_array_equal(collection.query().flag, [[0, 1, 1], *[[np.nan] * 3] * 2])
    collection.drop_variable("flag")
    assert_identical(collection.query(), swath([0, 1, 30]))
    assert not [name for name in files_in(tmp_path) if "flag" in name]
    assert code_of(collection.drop_variable, "time") == "schema-mismatch"
    assert code_of(collection.add_variable, "../x") == "invalid-name"
    assert code_of(collection.add_variable, "x", compressor={"id": "pickle"}) == "unknown-codec"
    assert code_of(collection.add_variable, "x", "u1", fill_value=-1) == "invalid-argument"


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        (".zmetadata", '"_ARRAY_DIMENSIONS":["time"]', ""),
        (".zmetadata", '"_ARRAY_DIMENSIONS":["time"]', '"_ARRAY_DIMENSIONS":[[]]'),
        (".zmetadata", '"rows":2', '"rows":-1'),
        (".zmetadata", '"checksums":{"height":', '"checksums":{"height":[1.5],"other":'),
        (".zcollection", '"fill_value":null', '"fill_value":"x"'),
    ],
)
def test_a_damaged_document_is_named(tmp_path, file, old, new):
    collection = daily(tmp_path, swath([0, 1]))
    path = tmp_path / ("year=2022/month=01/day=30" if file == ".zmetadata" else "") / file
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ZChunkStoreError, match=file) as raised:
        collection.query().load()
    assert raised.value.code == "invalid-collection"


def test_damage_is_reported_and_can_be_replaced(tmp_path):
    collection = daily(tmp_path, swath([0, 30]), compressor=None)
    (tmp_path / "year=2022/month=01/day=30/height/0").write_bytes(bytes([1] * 8))
    (tmp_path / "year=2022/month=01/day=31/wave/0.0").unlink()
    assert code_of(collection.query("day == 30").load) == "corrupt-chunk"
    assert code_of(collection.query("day == 31").load) == "corrupt-chunk"
    assert [problem.code for problem in collection.check(repair=True)] == ["corrupt-chunk"] * 2
    collection.insert(swath([0, 30]), "replace")
    assert_identical(collection.query(), swath([0, 30]))
    (tmp_path / "year=2022/month=01/day=31/.zmetadata").unlink()
    assert code_of(collection.query) == "invalid-collection"


@pytest.mark.parametrize("mode", [[], ["--virtual"]])
def test_command(tmp_path, capsys, mode):
    swath(range(30)).to_netcdf(file := str(tmp_path / "a.nc"))
    home = str(tmp_path / "c")
    assert main(["collection", "create", home, file, "--axis", "time", "--date", "D"]) == 0
    assert main(["collection", "insert", home, file, *mode]) == 0
    assert_equal(open_collection(home).query(), swath(range(30)))
    capsys.readouterr()
    assert main(["collection", "list", home, "--filter", "day == 31", "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == [
        {"path": "year=2022/month=01/day=31", "rows": 6, "kind": "virtual" if mode else "stored"}
    ]
    assert main(["collection", "check", home]) == 0
    (tmp_path / "c/.immutable/pixel/0").unlink()
    assert main(["collection", "check", home]) == 1
    assert "pixel/0 is missing" in capsys.readouterr().out
