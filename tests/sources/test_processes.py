"""Threads, event loops, forks, descriptor limits, and writers that die."""

import asyncio
import itertools
import json
import os
import pickle
import resource
import shutil
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
import xarray
import zarr

import zchunkstore as zcs
from tests.forking import in_child
from tests.sources.samples import READERS, VALUES, assert_right
from zchunkstore.core.errors import InvalidNameError
from zchunkstore.relocation import relocate

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture(params=["disk", "http"])
def arrays(request, sample, server):
    sample.index()
    location = sample.dataset if request.param == "disk" else f"{server.url}/a.zarr"
    return [
        zcs.open(location)["v"],
        zarr.open_group(zcs.FileChunkStore(location), mode="r")["v"],
        xarray.open_dataset(location, engine="zchunkstore", cache=False)["v"],
    ]


def test_used_arrays_work_in_threads_a_loop_a_copy_and_a_child(arrays):
    def read(these=arrays):
        for array in these:
            assert_right(np.asarray(array[...]))

    async def in_loop():
        read()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(read, [arrays] * 6))
    asyncio.run(in_loop())
    read(pickle.loads(pickle.dumps(arrays)))
    assert in_child(read) == 0
    read()


def test_an_open_source_pickles(sample):
    manifest = sample.index().dataset / "v/.zchunkstore"
    document = json.loads(manifest.read_text())
    del document["sources"][0]["uri"]
    manifest.write_text(json.dumps(document))
    with sample.source.open("rb") as file:
        array = zcs.open(sample.dataset, source=file)["v"]
        assert_right(array[...])
        copy = pickle.loads(pickle.dumps(array))
    assert_right(copy[...])


@pytest.mark.slow
@pytest.mark.parametrize(("where", "count"), [("disk", 10_000), ("http", 600)])
def test_many_sources_need_few_descriptors(sample, server, where, count):
    zarr.create_array(sample.dataset, shape=(count,), chunks=(1,), dtype="<i4", compressors=None)
    for number in range(count):
        (sample.folder / str(number)).write_bytes(number.to_bytes(4, "little"))
    manifest = {
        "zchunkstore": 1,
        "sources": [{"uri": f"../{number}"} for number in range(count)],
        "chunks": {str(n): {"source": n, "offset": 0, "size": 4} for n in range(count)},
    }
    (sample.dataset / ".zchunkstore").write_text(json.dumps(manifest))

    def read():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        array = zcs.open(sample.dataset if where == "disk" else f"{server.url}/a.zarr")
        np.testing.assert_array_equal(array[...], np.arange(count))

    assert in_child(read) == 0


class Killed(BaseException):
    """Stands for SIGKILL: once it is raised, no later write takes place either."""


def states_after_each_write(monkeypatch, dataset, write):
    """Run `write` from the same start, letting it make 0, 1, 2... changes, until it ends."""
    start = shutil.copytree(dataset, dataset.with_name("start"))
    for allowed in itertools.count():
        shutil.rmtree(dataset)
        shutil.copytree(start, dataset)
        calls = itertools.count()

        def mortal(real, calls=calls, allowed=allowed):
            def call(*arguments, **options):
                if next(calls) >= allowed:
                    raise Killed
                return real(*arguments, **options)

            return call

        with monkeypatch.context() as patch:
            for name in ("replace", "rename", "unlink", "rmdir"):
                patch.setattr(os, name, mortal(getattr(os, name)))
            try:
                write()
                ended = True
            except Killed:
                ended = False
        yield
        if ended:
            return


def contents(dataset):
    return {path: array[...].tolist() for path, array in zcs.open(dataset).arrays()}


def without_revisions(dataset):
    """As a simpler writer would leave it."""
    for path in dataset.rglob("zarr.json"):
        document = json.loads(path.read_text())
        document.pop("consolidated_metadata", None)
        path.write_text(json.dumps(document | {"zchunkstore": {"must_understand": True}}))


@pytest.mark.parametrize("foreign", [False, True])
def test_a_killed_index_leaves_the_old_dataset_or_the_new(sample, monkeypatch, foreign):
    old = {"v": [1, 2, 3], "gone": [4], "turns": [5]}
    new = {"v": [0.5, 1.5], "added": [6], "turns/group": [7]}
    for name, arrays in (("old", old), ("new", new)):
        with h5py.File(sample.folder / name, "w") as file:
            file.update(arrays)
    sample.index(sample.folder / "old", manifest_form="packed")
    if foreign:
        without_revisions(sample.dataset)

    def write():
        sample.index(sample.folder / "new", manifest_form="packed")

    seen = []
    for _ in states_after_each_write(monkeypatch, sample.dataset, write):
        seen.append([old, new].index(contents(sample.dataset)))
        write()
        assert contents(sample.dataset) == new
    assert seen == sorted(seen) and set(seen) == {0, 1}


def test_a_killed_relocate_leaves_a_dataset_that_reads(sample, monkeypatch):
    copy = shutil.copy(sample.index().source, sample.folder / "b.h5")
    states = states_after_each_write(
        monkeypatch, sample.dataset, lambda: relocate(sample.dataset, {sample.source: copy})
    )
    assert [contents(sample.dataset) == {"v": VALUES.tolist()} for _ in states].count(False) == 0
    sample.source.unlink()
    assert_right(READERS[0](sample.dataset))


def test_overwriting_deletes_nothing_outside(sample):
    root = json.loads((sample.index().dataset / "zarr.json").read_text())
    root["consolidated_metadata"]["metadata"]["../a.h5"] = {"node_type": "group"}
    (sample.dataset / "zarr.json").write_text(json.dumps(root))
    with pytest.raises(InvalidNameError):
        sample.index()
    assert sample.source.exists()
