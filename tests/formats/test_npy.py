import zipfile

import numpy as np
import pytest

import zchunkstore as zcs
from tests.formats.checking_other import Indexed, assert_same
from tests.formats.samples_other import values

ARRAYS = {
    "big_endian": values((7, 5), ">f8"),
    "fortran": np.asfortranarray(values((7, 5, 3), "i2")),
    "scalar": np.float32(1.5),
    "empty": np.zeros((0, 3)),
    "text": np.array(["a", "βγ"]),
    "days": values(4, "M8[D]"),
    "group/flags": values(9, "i1") > 50,
    "records": np.array([(1, 2.5), (3, 4.5)], [("n", ">i2"), ("x", ">f4")]),
}


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(save, tmp_path):
    save(tmp_path / "a.npz", **ARRAYS)
    indexed = Indexed(tmp_path / "a.npz", tmp_path, chunk_bytes=100)
    assert indexed.paths == sorted(ARRAYS)
    for name, expected in ARRAYS.items():
        assert_same(indexed[name], expected)
    assert indexed.root["fortran"].chunks == (7, 5, 1)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_header_versions(version, tmp_path):
    expected = np.array([(1,), (2,)], [("β" if version == (3, 0) else "b", "<i4")])
    with open(tmp_path / "a.npy", "wb") as file:
        np.lib.format.write_array(file, expected, version)
    assert_same(Indexed(tmp_path / "a.npy", tmp_path)["data"], expected)


def test_zip64_directory_after_another_member(tmp_path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 10)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("README", "first")
        with archive.open("v.npy", "w", force_zip64=True) as member:
            np.save(member, ARRAYS["fortran"])
    monkeypatch.undo()
    assert b"PK\x06\x06" in (tmp_path / "a.zip").read_bytes()
    assert_same(Indexed(tmp_path / "a.zip", tmp_path)["v"], ARRAYS["fortran"])


def test_folder(tmp_path):
    (folder := tmp_path / "in").mkdir()
    np.save(folder / "a.npy", ARRAYS["big_endian"])
    np.savez(folder / "b.npz", v=ARRAYS["fortran"])
    indexed = Indexed(folder, tmp_path)
    assert_same(indexed["a"], ARRAYS["big_endian"])
    assert_same(indexed["b/v"], ARRAYS["fortran"])


def test_dimensions_are_shared_only_where_lengths_agree(tmp_path):
    np.savez(tmp_path / "a.npz", a=np.ones((2, 3)), b=np.ones((2, 4)))
    sizes = Indexed(tmp_path / "a.npz", tmp_path).xarray().sizes
    assert sizes == {"dim_0": 2, "a_dim_1": 3, "b_dim_1": 4}


def test_objects_are_refused_and_can_be_excluded(tmp_path):
    np.savez(tmp_path / "a.npz", plain=np.arange(3), objects=np.array([{}], object))
    with pytest.raises(zcs.ZChunkStoreError, match=r"objects: .*pickled"):
        Indexed(tmp_path / "a.npz", tmp_path)
    assert Indexed(tmp_path / "a.npz", tmp_path, exclude=["objects"]).paths == ["plain"]
