"""Ordinary stores as they are found, and the older dialects."""

import json
import pickle
import shutil
import sys
from pathlib import Path
from unittest.mock import Mock

import h5py
import numpy as np
import pytest
import zarr
from numpy.testing import assert_array_equal

import zchunkstore as zcs
from conformance.generators.kit.files import dataset
from tests.dataset.samples import VALUES, edit, holed, ordinary, write_files
from zchunkstore.dataset.prototype import write_prototype
from zchunkstore.dataset.virtual import load_dataset
from zchunkstore_conformance.server import RangeServer

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")
CORPUS = Path(__file__).parents[3] / "shared" / "corpus"
FORMATS = pytest.mark.parametrize("zarr_format", [2, 3])


@FORMATS
def test_stale_consolidated_metadata_does_not_hide_changes(tmp_path, zarr_format):
    path = ordinary(tmp_path / "s.zarr", zarr_format)
    root = zarr.open_group(path, use_consolidated=False)
    root.create_array("new", data=VALUES)
    root.create_array("g/v", data=VALUES * 2, chunks=(1, 6), overwrite=True)
    shutil.rmtree(path / "w")
    found = dict(zcs.open(path).arrays())
    assert found.keys() == {"g/v", "new"}
    assert_array_equal(found["g/v"][...], VALUES * 2)
    assert {problem.rule for problem in zcs.validate(path)} == {"MAN-031"}
    with RangeServer(tmp_path) as server:
        remote = zcs.open(f"{server.url}/s.zarr")
        assert_array_equal(remote["new"][...], VALUES)
        with pytest.raises(zcs.ZChunkStoreError, match="out of date"):
            remote["g/v"][...]


@FORMATS
def test_a_subgroup_is_listed_from_above_where_storage_cannot_list(tmp_path, zarr_format):
    ordinary(tmp_path / "s.zarr", zarr_format)
    with RangeServer(tmp_path) as server:
        ((name, array),) = zcs.open(f"{server.url}/s.zarr/g").arrays()
        assert name == "v"
        assert_array_equal(array[...], holed())


def test_nested_consolidated_metadata(tmp_path):
    def nest(root):
        nodes = root["consolidated_metadata"]["metadata"]
        nodes["g"]["consolidated_metadata"] = {
            "kind": "inline",
            "metadata": {"v": nodes.pop("g/v")},
        }

    edit(ordinary(tmp_path / "s.zarr", 3) / "zarr.json", nest)
    with RangeServer(tmp_path) as server:
        assert dict(zcs.open(f"{server.url}/s.zarr").arrays()).keys() == {"g/v", "w"}


def test_links_that_loop_are_left_out(tmp_path):
    path = ordinary(tmp_path / "s.zarr", 3, consolidate=False)
    (path / "g" / "up").symlink_to("..")
    (path / "g" / "same").symlink_to("../w")
    with pytest.warns(zcs.ZChunkStoreWarning, match="links to a group above"):
        assert dict(zcs.open(path).arrays()).keys() == {"g/v", "g/same", "w"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_documents_saved_by_windows(tmp_path, encoding):
    write_files(tmp_path, dataset(VALUES, (2, 3)))
    for name in ("d/zarr.json", "d/v/zarr.json", "d/v/.zchunkstore"):
        (tmp_path / name).write_bytes((tmp_path / name).read_text().encode(encoding))
    assert_array_equal(zcs.open(tmp_path / "d" / "zarr.json")["v"][...], VALUES)


def test_zarr_reads_an_undeclared_nested_array_through_the_store(tmp_path):
    path = ordinary(tmp_path / "s.zarr", 2, "/", consolidate=False)
    edit(path / "g/v/.zarray", lambda array: array.pop("dimension_separator"))
    with RangeServer(tmp_path) as server:
        for location in (path, f"{server.url}/s.zarr"):
            with pytest.warns(zcs.ZChunkStoreWarning, match="nested"):
                array = zarr.open_array(zcs.FileChunkStore(location), path="g/v", mode="r")
                assert_array_equal(array[...], holed())


@pytest.fixture
def indexed(tmp_path):
    with h5py.File(tmp_path / "a b.h5", "w") as file:
        file.create_dataset(
            "g/v", data=VALUES.astype(">i4"), chunks=(3, 4), compression="gzip", shuffle=True
        )
        file.create_dataset("sparse", (4,), "f4", chunks=(2,), fillvalue=7)[2:] = 1
        file["scalar"] = 2.5
    zcs.index(tmp_path / "a b.h5", tmp_path / "a.zarr")
    return load_dataset(zcs.open(tmp_path / "a.zarr").hierarchy)


def test_the_prototype_form_reads_back(tmp_path, indexed):
    target = tmp_path / "old.zarr"
    write_prototype(indexed, target)
    with pytest.raises(zcs.ZChunkStoreError, match="--overwrite"):
        write_prototype(indexed, target)
    write_prototype(indexed, target, overwrite=True)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a b.h5", "a.zarr", "old.zarr"]
    assert zcs.validate(target, strict=True) == []
    manifest = json.loads((target / "g/v/.zchunkstore").read_text())
    through_zarr = zarr.open_group(zcs.FileChunkStore(target), mode="r")
    with h5py.File(tmp_path / "a b.h5") as file:
        chunk = file["g/v"].id.get_chunk_info_by_coord((3, 4))
        assert manifest["g/v/1.1"] == {"offset": chunk.byte_offset, "size": chunk.size}
        for name in ("g/v", "sparse", "scalar"):
            assert_array_equal(pickle.loads(pickle.dumps(zcs.open(target)[name]))[...], file[name])
            assert_array_equal(through_zarr[name][...], file[name])


@pytest.mark.skipif(sys.platform != "linux", reason="others cannot exchange two folders")
def test_a_replaced_folder_is_never_absent(tmp_path, indexed, monkeypatch):
    write_prototype(indexed, target := tmp_path / "old.zarr")
    del indexed.arrays["scalar"]
    monkeypatch.delattr("os.rename")
    write_prototype(indexed, target, overwrite=True)
    assert sorted(dict(zcs.open(target).arrays())) == ["g/v", "sparse"]


def test_a_folder_is_replaced_where_two_cannot_be_exchanged(tmp_path, indexed, monkeypatch):
    write_prototype(indexed, target := tmp_path / "old.zarr")
    del indexed.arrays["scalar"]
    monkeypatch.setattr("zchunkstore.dataset.targets.ctypes", Mock(CDLL=lambda _: None))
    write_prototype(indexed, target, overwrite=True)
    assert sorted(dict(zcs.open(target).arrays())) == ["g/v", "sparse"]
    assert not list(tmp_path.glob(".draft-*"))


def test_the_prototype_form_refuses_what_it_cannot_hold(tmp_path):
    files = dataset(VALUES)
    files["d/v/.zchunkstore"]["chunks"]["0.0"] = {"offset": 0, "size": 24, "stride": 25, "count": 2}
    loaded = load_dataset(zcs.open(write_files(tmp_path, files) / "d").hierarchy)
    with pytest.raises(zcs.ZChunkStoreError, match=r"'v'.*interleaved"):
        write_prototype(loaded, tmp_path / "old.zarr")
    assert not (tmp_path / "old.zarr").exists()


@pytest.mark.corpus
@pytest.mark.skipif(not CORPUS.exists(), reason="needs the corpus")
def test_nasa_documents():
    paths = sorted(CORPUS.glob("manifests/*.zarr.json"))
    assert len(paths) == 3
    for path in paths:
        assert zcs.validate(path) == []
        document = json.loads(path.read_text())
        arrays = dict(zcs.open(path).arrays())
        assert {f"{name}/.zarray" for name in arrays} == {k for k in document if ".zarray" in k}
        for name, array in arrays.items():
            offsets = array.hierarchy.manifest(name).chunks.load().column("offset")
            listed = (document[f"{name}/.zchunkstore"] or {}).values()
            assert_array_equal(np.sort(offsets), sorted(entry["offset"] for entry in listed))
