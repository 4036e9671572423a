import struct

import h5py
import numpy as np
import pytest
import scipy.sparse
from scipy.io import loadmat, savemat

import zchunkstore as zcs
from tests.formats.checking_other import Indexed, assert_same
from tests.formats.samples_other import values


@pytest.mark.parametrize("compressed", [False, True])
def test_numbers(compressed, tmp_path):
    variables = {
        "cube": values((3, 4, 7), "f8"),
        "tiny": np.uint8(3),
        "empty": np.zeros((0, 3)),
        "flags": values((2, 3), "u1") > 50,
        "z": values((4, 7), "f8") + 1j * values((4, 7), "f8", 1),
        "z_single": values((3, 3), "c8") * np.complex64(1 - 2j),
    }
    savemat(path := tmp_path / "a.mat", variables, do_compression=compressed)
    indexed, expected = Indexed(path, tmp_path, chunk_bytes=200), loadmat(path)
    for name in variables:
        assert_same(indexed[name], expected[name])
    assert indexed.root["flags"].attrs["MATLAB_class"] == "logical"


def test_structs_cells_text_and_sparse_matrices(tmp_path):
    matrix, sparse = values((2, 3), "i4"), scipy.sparse.csc_array(np.diag([1.5, 0, 2]))
    variables = {
        "s": {"inner": {"m": matrix}, "name": "αβ"},
        "records": np.array([(1.0,), (2.0,)], [("x", "O")]),
        "cell": np.array([matrix, "text"], object),
        "labels": np.array([["a", "bc"], ["", "d"]], object),
        "lines": np.array(["one", "two"]),
        "sparse": sparse,
    }
    savemat(tmp_path / "a.mat", variables, do_compression=True)
    indexed = Indexed(tmp_path / "a.mat", tmp_path)
    assert_same(indexed["s/inner/m"], matrix)
    assert_same(indexed["cell/0"], matrix)
    assert indexed["records/1/x"] == 2
    assert (indexed["s/name"], indexed["cell/1"]) == ("αβ", "text")
    assert indexed["labels"].tolist() == [["a", "bc"], ["", "d"]]
    assert indexed["lines"].tolist() == ["one", "two"]
    for name, expected in (("data", sparse.data), ("ir", sparse.indices), ("jc", sparse.indptr)):
        np.testing.assert_array_equal(indexed[f"sparse/{name}"], expected)


def test_big_endian_planes_of_different_types(tmp_path):
    """MATLAB stores each plane in the smallest type that holds it."""

    def element(kind, data):
        return struct.pack(">II", kind, len(data)) + data + bytes(-len(data) % 8)

    parts = (
        element(6, struct.pack(">II", 0x806, 0)),
        element(5, struct.pack(">ii", 1, 3)),
        element(1, b"z"),
        element(2, bytes([1, 2, 3])),
        element(9, struct.pack(">3d", 0.5, -1, 2)),
    )
    path = tmp_path / "a.mat"
    path.write_bytes(b"MATLAB 5.0".ljust(124) + b"\1\0MI" + element(14, b"".join(parts)))
    assert_same(Indexed(path, tmp_path, chunk_bytes=2)["z"], loadmat(path)["z"])


def test_version_7_3(tmp_path):
    with h5py.File(path := tmp_path / "a.mat", "w", userblock_size=512) as file:
        file.create_dataset("s/m", data=values((4, 5), "f8"), compression="gzip")
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert_same(Indexed(path, tmp_path)["s/m"], values((4, 5), "f8"))


def test_deep_nesting_is_refused(tmp_path):
    nested = {"x": 1}
    for _ in range(40):
        nested = {"s": nested}
    savemat(tmp_path / "a.mat", nested)
    with pytest.raises(zcs.ZChunkStoreError, match="32 deep"):
        Indexed(tmp_path / "a.mat", tmp_path)


def test_small_fields_in_one_large_stream(tmp_path):
    random = np.random.default_rng(0)
    fields = {f"f{at}": random.random((50, 60)) for at in range(90)}
    savemat(path := tmp_path / "a.mat", {"s": fields}, do_compression=True)
    zcs.index(path, tmp_path / "a.zarr")
    root = zcs.open(tmp_path / "a.zarr")
    for name, field in fields.items():
        assert_same(root[f"s/{name}"][...], field)
