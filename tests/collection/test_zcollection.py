"""Both directions against the released zcollection."""

import shutil

import numpy as np
import pytest
import xarray as xr
from xarray.testing import assert_equal, assert_identical

from tests.collection import peer
from tests.collection.samples import (
    Killed,
    daily,
    joined,
    killed_after,
    swath,
    validate_documents,
    watching,
)
from zchunkstore import ZChunkStoreError
from zchunkstore.collection import (
    GroupedSequence,
    ViewStaleError,
    create_collection,
    create_view,
    open_collection,
    open_view,
)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not peer.PYTHON, reason="ZCOLLECTION_PYTHON is not set"),
]


@pytest.fixture(scope="module")
def zcollection():
    with peer.zcollection() as call:
        yield call


@pytest.fixture
def they_read(zcollection, tmp_path):
    def check(path, expected, filters=None):
        attrs = zcollection("load", path=path, file=tmp_path / "out.npz", filters=filters)
        found = np.load(tmp_path / "out.npz")
        assert set(found) == set(expected.variables)
        assert attrs["attrs"] == expected.attrs
        for name in found:
            np.testing.assert_array_equal(found[name], expected[name].values)
            assert attrs[name] == expected[name].attrs

    return check


def packed(hours):
    attrs = {"scale_factor": 0.5, "_FillValue": -9}
    return swath(hours).assign(packed=("time", np.resize(np.int16([0, -9, 3]), len(hours)), attrs))


def test_they_read_ours(tmp_path, they_read, zcollection):
    raw = packed([0, 1, 2, 30, 50, 250]).assign(text=("time", list("abcdeé")), depth=2.5)
    by = GroupedSequence("cycle", 2)
    collection = create_collection(tmp_path / "c", raw, "time", by, chunks={"time": 3})
    collection.insert(raw.isel(time=[5, 1]))
    collection.insert(raw)
    collection.add_variable("more")
    collection.update(lambda part: {"more": 1}, "cycle == 0")
    collection.drop_variable("height")
    expected = xr.decode_cf(raw).drop_vars("height").assign(more=("time", [1] * 4 + [np.nan] * 2))
    they_read(tmp_path / "c", expected)
    collection.drop_partitions("cycle == 10")
    they_read(tmp_path / "c", expected.isel(time=[4]), "cycle > 0")
    zcollection("add_variable", path=tmp_path / "c", name="theirs")
    assert collection.partitioning == by
    assert_equal(collection.query().drop_vars("theirs"), expected.isel(time=slice(5)))


def test_they_see_no_mix_after_a_kill(tmp_path, they_read, zcollection):
    collection = daily(tmp_path / "c", swath([0, 1]))
    with killed_after(3), pytest.raises(Killed):
        collection.insert(swath([30]))
    they_read(tmp_path / "c", swath([0, 1]))

    def die_at_the_last_chunk(uri):
        if uri.endswith("/time/0"):
            raise Killed

    with watching("put", before=die_at_the_last_chunk), pytest.raises(Killed):
        collection.insert(swath([1, 2], 1))
    with pytest.raises(peer.PeerError, match="is being rewritten"):
        they_read(tmp_path / "c", None)
    assert collection.check(repair=True) == []
    they_read(tmp_path / "c", swath([0, 1]))
    swath([50]).to_netcdf(tmp_path / "a.nc")
    collection.insert_files(tmp_path / "a.nc")
    with pytest.raises(peer.PeerError, match="is virtual"):
        they_read(tmp_path / "c", None)


@pytest.mark.parametrize(
    "options",
    [
        {"date": "D", "compressor": {"id": "blosc", "cname": "zstd"}, "chunks": {"time": 2}},
        {"sequence": ["cycle"]},
    ],
)
def test_we_read_and_change_theirs(tmp_path, they_read, zcollection, options):
    raw, home = packed([0, 1, 2, 50, 250]), tmp_path / "c"
    zcollection("create", path=home, file=peer.save(raw, tmp_path / "in.npz"), **options)
    collection, expected = open_collection(home), xr.decode_cf(raw)
    before = collection.query()
    assert_identical(collection.query(), expected)
    assert_identical(
        collection.query(axis_range=("2022-01-30T01", "2022-02-01")),
        expected.isel(time=slice(1, 4)),
    )
    assert collection.check() == []
    more = xr.decode_cf(packed([1, 3, 30]))
    collection.insert(more)
    assert_identical(before, expected)
    expected = joined(expected.drop_isel(time=1), more)
    collection.update(lambda part: {"height": part.height.shift(time=1)}, depth=1)
    expected["height"] = expected.height.shift(time=1)
    assert_identical(collection.query(), expected)
    they_read(home, expected)


def test_they_change_ours(tmp_path, zcollection):
    collection = daily(tmp_path / "c", swath([0, 30]))
    zcollection(
        "insert", path=tmp_path / "c", file=peer.save(swath([31, 50], 1), tmp_path / "in.npz")
    )
    expected = joined(swath([0]), swath([31, 50], 1))
    assert_identical(collection.query(), expected)
    zcollection("update", path=tmp_path / "c", name="height")
    with pytest.raises(ZChunkStoreError, match="--adopt"):
        collection.query().load()
    assert collection.check(adopt=True) == []
    np.testing.assert_array_equal(collection.query().height, expected.height + 1)


def test_their_views(tmp_path, zcollection):
    old, new = tmp_path / "old", tmp_path / "new"
    zcollection(
        "create", path=old / "c", file=peer.save(swath([0, 1, 30]), tmp_path / "in.npz"), date="D"
    )
    zcollection("create_view", path=old / "v", base=old / "c")
    zcollection("create_view", path=old / "filtered", base=old / "c", filters="day == 30")
    with pytest.raises(ZChunkStoreError, match="pickle"):
        open_view(old / "filtered")
    assert validate_documents(old) == {".zcollection", ".zmetadata", ".view"}
    shutil.move(old, new)
    view, ours = open_view(new / "v"), create_view(new / "ours", new / "c")
    ours.add_variable("x")
    assert view.is_synced() and ours.is_synced()
    np.testing.assert_array_equal(view.query().twice, [0, 2, 60])
    zcollection("update", path=new / "c", name="wave")
    assert len(ours.stale()) == 2
    open_collection(new / "c").insert(swath([31]))
    with pytest.raises(ViewStaleError):
        view.query()
    assert view.sync(lambda part: {"twice": part.height * 2}) == ["year=2022/month=01/day=31"]
    np.testing.assert_array_equal(view.query().twice, [0, 2, 60, 62])
