"""Kills, failed writes, and several readers and writers at once, on disk and on S3."""

import itertools
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
import xarray as xr
from xarray.testing import assert_identical

from tests.collection.samples import Killed, daily, joined, killed_after, swath, watching
from tests.s3_server import s3  # noqa: F401
from zchunkstore.collection import create_view, open_collection
from zchunkstore.core.errors import ConflictError, DatasetChangedError, WriteFailedError


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.s3)])
def place(request, tmp_path):
    """A function from a name to a location and the options to open it with."""
    if request.param == "disk":
        return lambda name: (tmp_path / str(name), {})
    bucket = request.getfixturevalue("s3")
    return lambda name: (f"{bucket.url}/{name}", {"storage_options": bucket.options})


def start(place, name, hours=(0, 1, 30), **more):
    location, options = place(name)
    return daily(location, *[swath(hours)] * bool(hours), **options, **more)


OPERATIONS = {
    "merge": lambda c: c.insert(swath([1, 2], 1)),
    "new partition": lambda c: c.insert(swath([50], 1)),
    "fewer chunks": lambda c: c.insert(swath([5], 1), "replace"),
    "update": lambda c: c.update(lambda part: {"height": 9, "cycle": 9}, "day == 30"),
    "add": lambda c: "more" in c.variables or c.add_variable("more"),
    "drop": lambda c: "wave" not in c.variables or c.drop_variable("wave"),
    "drop partition": lambda c: c.drop_partitions("day == 30"),
    "first insert": lambda c: c.insert(swath([0])),
}


@pytest.mark.parametrize("operation", OPERATIONS)
def test_a_kill_at_any_write_leaves_the_old_rows_or_the_new(place, operation):
    act, hours = OPERATIONS[operation], () if operation == "first insert" else (0, 1)
    chunks = {"time": 1} if operation == "fewer chunks" else {}
    whole = start(place, "whole", hours, retention=0, chunks=chunks)
    old = whole.query().load()
    with watching("put", "delete") as writes:
        act(whole)
    new = whole.query().load()
    for count in range(len(writes)):
        collection = start(place, count, hours, retention=0, chunks=chunks)
        with killed_after(count), pytest.raises(Killed):
            act(collection)
        found = collection.query().load()
        if found.sizes["time"] or hours:
            assert found.identical(old) or found.identical(new), writes[count]
        if count % 2:
            assert collection.check(repair=True) == []
            assert_identical(collection.query(), found)
        act(collection)
        assert_identical(collection.query(), new)


def test_a_kill_while_undoing_a_kill(place):
    for count in itertools.count():
        collection = start(place, count, (0, 1), retention=0)

        def die_before_the_commit(uri, records=itertools.count()):  # noqa: B008
            if uri.endswith(".zmetadata") and next(records):
                raise Killed

        with watching("put", before=die_before_the_commit), pytest.raises(Killed):
            collection.insert(swath([1, 2], 1))
        finished = False
        with killed_after(count), suppress(Killed):
            finished = collection.check(repair=True) == []
        assert_identical(collection.query(), swath([0, 1]))
        if finished:
            break


@pytest.mark.parametrize("hour", [1, 50])
def test_one_failed_write_is_undone_at_once(place, hour):
    collection = start(place, "c")
    for count in itertools.count():

        def fail_once(uri, count=count, numbers=itertools.count()):  # noqa: B008
            if next(numbers) == count:
                raise WriteFailedError("the disk is full")

        with watching("put", before=fail_once), suppress(WriteFailedError):
            collection.insert(swath([hour], 1))
            break
        assert collection.check() == []
        assert_identical(collection.query(), swath([0, 1, 30]))
    assert count > 4


def test_a_kill_at_any_write_of_a_view(place):
    collection = start(place, "c", (0, 1))
    for count in itertools.count():
        location, options = place(count)
        view = create_view(location, collection, **options)
        view.add_variable("x")
        view.update(lambda part: {"x": 1})
        with killed_after(count), suppress(Killed):
            view.update(lambda part: {"x": 2})
            break
        assert view.query().x.values.tolist() == [1, 1]
    assert view.query().x.values.tolist() == [2, 2]


def test_a_lazy_query_keeps_its_rows(place):
    collection = start(place, "c")
    kept, lost = collection.query(), collection.query()
    kept.height.load()
    for version in (1, 2):
        collection.insert(swath([0, 1, 2], version))
    assert_identical(kept, swath([0, 1, 30]))
    collection.retention = 0
    collection.check(repair=True)
    with pytest.raises(DatasetChangedError):
        lost.load()


def test_a_reader_between_any_two_writes_sees_no_mix(place):
    collection, seen = start(place, "c", (0, 1)), []
    with watching("put", "delete", before=lambda uri: seen.append(collection.query())):
        collection.insert(swath([1, 2, 3], 1))
    assert len(seen) > 8
    for lazy in seen:
        assert_identical(lazy, swath([0, 1]))


def test_readers_and_writers_at_once(place):
    collection, done = start(place, "c", (0,)), threading.Event()
    location, options = place("c")

    def write(writer):
        for turn in range(3):
            hours = [1 + 4 * turn + writer, 24 * (writer + 1) + turn]
            open_collection(location, **options).insert(swath(hours))

    def read():
        while not done.is_set():
            found = collection.query().load()
            assert_identical(found, swath(found.height.values))

    with ThreadPoolExecutor(5) as pool:
        reader = pool.submit(read)
        try:
            list(pool.map(write, range(4)))
        finally:
            done.set()
        reader.result()
    later = [24 * day + turn for day in range(1, 5) for turn in range(3)]
    assert_identical(collection.query(), swath([*range(13), *later]))


def test_an_update_that_was_overtaken_is_a_conflict(place):
    collection = start(place, "c", (0,))

    def overtaken(part):
        collection.insert(swath([0], 1))
        return {"height": part.height + 100}

    with pytest.raises(ConflictError):
        collection.update(overtaken)
    assert_identical(collection.query(), swath([0], 1))


def test_an_insert_with_an_old_schema_is_a_conflict(tmp_path):
    collection, first = daily(tmp_path, swath([0])), iter([True])

    def add_meanwhile(uri):
        if next(first, False):
            collection.add_variable("more")
            collection.update(lambda part: {"more": 5})

    with watching("lock", before=add_meanwhile), pytest.raises(ConflictError):
        collection.insert(swath([1]))
    assert collection.query().more.values.tolist() == [5]


@pytest.mark.slow
def test_a_cluster_of_processes(place, tmp_path):
    distributed = pytest.importorskip("distributed")
    location, options = place("c")
    cluster = distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, distributed.Client(cluster) as client:
        collection = daily(location, swath(range(0, 96, 2)), client=client, **options)
        rivals = [client.submit(collection.insert, swath([hour], 1)) for hour in range(1, 12, 2)]
        client.gather(rivals)
        expected = joined(swath(range(0, 96, 2)), swath(range(1, 12, 2), 1))
        if not options:
            swath([100]).to_netcdf(tmp_path / "a.nc")
            collection.insert_files(tmp_path / "a.nc")
            expected = joined(expected, swath([100]))
        assert os.getpid() not in collection.map(lambda part: os.getpid()).values()
        collection.update(lambda part: {"height": part.height.shift(time=1)}, depth=1)
        expected["height"] = expected.height.shift(time=1)
        view = create_view(place("v")[0], collection, client=client, **options)
        view.add_variable("x")
        view.update(lambda part: {"x": part.cycle})
        found = view.query()
        assert found.wave.chunks[0][:2] == (18, 12)
        xr.testing.assert_equal(
            found.compute(), expected.assign(x=expected.cycle.astype(np.float64))
        )
