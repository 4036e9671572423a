import shutil

import numpy as np
import pytest
from xarray.testing import assert_equal, assert_identical

from tests.collection.samples import daily, files_in, swath
from zchunkstore import ZChunkStoreError
from zchunkstore.collection import ViewStaleError, create_view, open_view

DAYS = ["year=2022/month=01/day=30", "year=2022/month=01/day=31", "year=2022/month=02/day=01"]


def twice(part):
    return {"twice": part.height * 2}


@pytest.fixture
def pair(tmp_path):
    collection = daily(tmp_path / "old/c", swath([0, 1, 30, 50]))
    view = create_view(tmp_path / "old/v", collection)
    view.add_variable("twice")
    view.update(twice)
    return collection, view


def test_a_view_adds_and_changes_without_touching_its_base(tmp_path, pair):
    (collection, view), before = pair, files_in(tmp_path / "old/c")
    view.add_variable("height")
    view.update(lambda part: part.assign(height=-part.height), "month == 1")
    np.testing.assert_array_equal(view.query().height, [0, -1, -30, 50])
    np.testing.assert_array_equal(view.query().twice, [0, 2, 60, 100])
    with pytest.raises(ZChunkStoreError, match="add_variable"):
        view.update(lambda part: {"cycle": 1})
    view.drop_variable("height")
    view.drop_variable("twice")
    assert_identical(view.query(), collection.query())
    assert files_in(tmp_path / "old/c") == before


@pytest.mark.parametrize("moved", [[""], ["v"], ["c"]])
def test_moving(tmp_path, pair, moved):
    expected = pair[1].query().load()
    shutil.copytree(tmp_path / "old" / moved[0], tmp_path / "deep/new" / moved[0])
    shutil.rmtree(tmp_path / "old" / moved[0])
    if moved == ["c"]:
        with pytest.raises(ZChunkStoreError, match="base="):
            open_view(tmp_path / "old/v")
        view = open_view(tmp_path / "old/v", base=tmp_path / "deep/new/c")
    else:
        view = open_view(tmp_path / "deep/new/v")
    assert view.is_synced()
    assert_identical(view.query(), expected)


CHANGES = {
    "same axis, new values": (lambda c: c.insert(swath([30], 1)), DAYS[1]),
    "more rows": (lambda c: c.insert(swath([2])), DAYS[0]),
    "update": (lambda c: c.update(lambda part: {"height": 7}, "month == 2"), DAYS[2]),
    "new partition": (lambda c: c.insert(swath([80])), "year=2022/month=02/day=02"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_base_is_reported_and_synced(pair, change):
    (collection, view), (act, path) = pair, CHANGES[change]
    act(collection)
    assert view.stale() == [path] and not view.is_synced()
    with pytest.raises(ViewStaleError, match=path):
        view.query()
    assert_equal(view.query(variables="height"), collection.query(variables="height"))
    assert view.sync(twice) == [path] and view.is_synced()
    np.testing.assert_array_equal(view.query().twice, collection.query().height * 2)


def test_what_does_and_does_not_make_a_view_stale(pair):
    collection, view = pair
    collection.insert(swath([30]))
    collection.add_variable("more")
    assert view.is_synced()
    view.add_variable("near")
    view.update(lambda part: {"near": part.height.shift(time=1)}, "day == 31", depth=1)
    collection.drop_partitions("day == 30")
    assert view.stale() == DAYS[:2]
    view.update(twice)
    assert view.sync() == DAYS[:2] and view.is_synced()
    np.testing.assert_array_equal(view.query().near, [np.nan, np.nan])
    np.testing.assert_array_equal(view.query().twice, [60, 100])


def test_a_view_with_a_filter(tmp_path, pair):
    create_view(tmp_path / "january", tmp_path / "old/c", "month == 1").add_variable("x")
    pair[0].insert(swath([51]))
    view = open_view(tmp_path / "january")
    assert view.partitions() == DAYS[:2] and view.is_synced()
    assert view.query("day > 30").sizes["time"] == 1
