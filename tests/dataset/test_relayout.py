"""Changing layouts, judged by zarr's own reading of the store."""

import itertools
import shutil

import fsspec
import pytest
import zarr
from numpy.testing import assert_array_equal

import zchunkstore as zcs
from tests.dataset.samples import VALUES, edit, holed, ordinary
from zchunkstore.relaying import _Store, relayout
from zchunkstore.sources.fetcher import Fetcher

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


def assert_reads_right(path):
    for consolidated in (True, False):
        root = zarr.open_group(path, mode="r", use_consolidated=consolidated)
        assert_array_equal(root["g/v"][...], holed())
        assert_array_equal(root["w"][...], VALUES[0])


def listing(path):
    return sorted(str(file.relative_to(path)) for file in path.rglob("*"))


def interrupted(monkeypatch, path, to, steps):
    """Whether the run was stopped, just before its write number `steps`."""
    counter = itertools.count()

    def stopping(write):
        def counted(*arguments):
            if next(counter) == steps:
                raise KeyboardInterrupt
            return write(*arguments)

        return counted

    with monkeypatch.context() as patch:
        for owner, name in [(Fetcher, "put"), (Fetcher, "delete"), (_Store, "_copy")]:
            patch.setattr(owner, name, stopping(getattr(owner, name)))
        try:
            relayout(path, to)
        except KeyboardInterrupt:
            return True
    return False


@pytest.mark.parametrize(("zarr_format", "old", "to"), [(2, ".", "nested"), (3, "/", "flat")])
def test_stopping_at_any_write_is_safe(tmp_path, monkeypatch, zarr_format, old, to):
    start = ordinary(tmp_path / "start", zarr_format, old)
    goal = ordinary(tmp_path / "goal", zarr_format, "./".replace(old, ""))
    back = "flat" if to == "nested" else "nested"
    for steps in itertools.count():
        path = shutil.copytree(start, tmp_path / str(steps))
        stopped = interrupted(monkeypatch, path, to, steps)
        assert_reads_right(path)
        for folder, layout, like in [
            (shutil.copytree(path, f"{path}b"), back, start),
            (path, to, goal),
        ]:
            relayout(folder, layout)
            assert_reads_right(folder)
            assert listing(tmp_path / folder) == listing(like)
        if not stopped:
            break
    assert steps >= 10


def test_one_array_updates_the_copies_above_it(tmp_path):
    path = ordinary(tmp_path / "s.zarr", 2)
    assert relayout(path / "g" / "v", "nested") == {"": "nested"}
    assert (path / "g/v/1/1").is_file()
    assert_reads_right(path)


def test_declaring_mends_an_undeclared_nested_store(tmp_path):
    path = ordinary(tmp_path / "s.zarr", 2, "/")
    edit(path / "g/v/.zarray", lambda array: array.pop("dimension_separator"))
    edit(path / ".zmetadata", lambda all: all["metadata"]["g/v/.zarray"].pop("dimension_separator"))
    relayout(path)
    assert_reads_right(path)


def test_chunks_against_the_declared_layout_are_not_deleted(tmp_path):
    path = ordinary(tmp_path / "s.zarr", 2, "/", consolidate=False)
    edit(path / "g/v/.zarray", lambda array: array.update(dimension_separator="."))
    before = listing(path)
    with pytest.raises(zcs.ZChunkStoreError, match="correct its metadata"):
        relayout(path, "nested")
    assert listing(path) == before
    assert [problem.rule for problem in zcs.validate(path)] == ["LAY-002"]


def test_storage_without_links(tmp_path):
    memory = fsspec.filesystem("memory")
    memory.put(str(ordinary(tmp_path / "s.zarr", 2)), "/relayout.zarr", recursive=True)
    relayout("memory://relayout.zarr", "nested")
    memory.get("/relayout.zarr", str(tmp_path / "back"), recursive=True)
    memory.rm("/relayout.zarr", recursive=True)
    assert (tmp_path / "back/g/v/1/1").is_file()
    assert_reads_right(tmp_path / "back")
