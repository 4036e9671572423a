import json
import pickle

import ml_dtypes
import numpy as np
import pytest
import zarr
from safetensors import deserialize
from safetensors.numpy import save_file

import zchunkstore as zcs
from tests.formats.checking_other import Indexed, assert_same
from tests.formats.samples_other import values

NARROW = {
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
}


def write(path, kind, shape, data):
    entry = {"dtype": kind, "shape": shape, "data_offsets": [0, len(data)]}
    header = json.dumps({"w": entry}).encode()
    path.write_bytes(len(header).to_bytes(8, "little") + header + data)
    return path


def test_numpy_types_and_metadata(tmp_path):
    tensors = {
        kind: values((5, 3), kind)
        for kind in ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", "c8"]
    }
    tensors |= {"scalar": np.array(1.5), "empty": np.zeros((0, 2), "f4")}
    save_file(tensors, tmp_path / "a.safetensors", {"format": "np"})
    indexed = Indexed(tmp_path / "a.safetensors", tmp_path)
    assert indexed.root.attrs == {"format": "np"}
    for name, expected in tensors.items():
        assert_same(indexed[name], expected)


@pytest.mark.parametrize("kind", NARROW)
def test_narrow_floats(kind, tmp_path):
    expected = values((7, 3), "f4").astype(getattr(ml_dtypes, NARROW[kind]))
    path = write(tmp_path / "a.safetensors", kind, [7, 3], expected.tobytes())
    assert deserialize(path.read_bytes())[0][1]["data"] == expected.tobytes()
    indexed = Indexed(path, tmp_path, chunk_bytes=12)
    assert_same(indexed["w"], expected)
    assert_same(indexed.xarray()["w"].values, expected)
    shown = zarr.open_array(zcs.FileChunkStore(indexed.target), path="w", mode="r")
    assert_same(pickle.loads(pickle.dumps(shown))[2:], expected[2:])


def test_types_narrower_than_a_byte_stay_packed(tmp_path):
    indexed = Indexed(write(tmp_path / "a.safetensors", "F4", [2, 3], b"abc"), tmp_path)
    assert indexed["w"].tobytes() == b"abc"
    assert indexed.root["w"].attrs == {"packed_dtype": "F4", "packed_shape": [2, 3]}


def test_shards(tmp_path):
    (model := tmp_path / "model").mkdir()
    tensors = {"a": values(3, "f4"), "b": values((2, 2), "i8")}
    save_file({"a": tensors["a"], "b": np.zeros(1)}, model / "1.safetensors")
    save_file({"b": tensors["b"]}, model / "2.safetensors")
    index = model / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}))
    for indexed in (Indexed(index, tmp_path), Indexed(model, tmp_path)):
        assert indexed.paths == ["a", "b"]
        for name, expected in tensors.items():
            assert_same(indexed[name], expected)
    (model / "2.safetensors").unlink()
    with pytest.raises(zcs.ZChunkStoreError, match=r"2\.safetensors is missing"):
        Indexed(index, tmp_path)


def test_a_size_that_does_not_fit_the_shape(tmp_path):
    with pytest.raises(zcs.ZChunkStoreError, match="does not fit its shape"):
        Indexed(write(tmp_path / "a.safetensors", "F32", [1], bytes(8)), tmp_path)
