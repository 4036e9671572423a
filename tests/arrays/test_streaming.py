"""A chunk that is decoded from front to back gives the values, and the errors, of a whole one."""

import gzip
import zlib

import numpy as np
import pytest
import zstandard

import zchunkstore as zcs
from tests.arrays.builders import field, one_chunk, shuffled, zstd_frames
from zchunkstore.arrays import pipeline, streaming
from zchunkstore.formats import codec

KEYS = [..., 17, np.s_[:, 3, 4], np.s_[5:9, :, 7], np.s_[::-16, ::100], ([30, 2], 5)]
ENCODERS = {
    "numcodecs.zlib": lambda data: zlib.compress(data, 1),
    "gzip": lambda data: b"".join(gzip.compress(part, 1) for part in (data[:999], data[999:])),
    "zstd": lambda data: zstd_frames(data, 700_000, False),
}


@pytest.fixture(autouse=True)
def every_chunk_is_giant(monkeypatch):
    monkeypatch.setattr(pipeline, "_STREAMED_ABOVE", 0)
    monkeypatch.setattr(pipeline, "SMALL_CHUNK", 0)
    monkeypatch.setattr(streaming, "_REQUEST", 100_001)
    monkeypatch.setattr(streaming, "_PIECE", 20_000)


@pytest.mark.parametrize("name", ENCODERS)
@pytest.mark.parametrize(("dtype", "shuffle"), [(">i2", False), (">f8", True), ("<f4", True)])
def test_values_and_requests(tmp_path, name, dtype, shuffle):
    values = field((33, 120, 131)).astype(dtype)
    data = ENCODERS[name](shuffled(values) if shuffle else values.tobytes())
    codecs = [codec("numcodecs.shuffle", elementsize=values.itemsize)] * shuffle + [codec(name)]
    array = one_chunk(tmp_path, values, data, *codecs, seek_points=False)
    for key in KEYS:
        np.testing.assert_array_equal(array[key], values[key])
    sizes = [request.size for request in array.explain().requests]
    assert (sum(sizes), max(sizes)) == (len(data), 100_001)


@pytest.mark.parametrize(
    ("name", "encode", "cause"),
    [
        ("numcodecs.zlib", lambda data: zlib.compress(data)[:-4] + bytes(4), "damaged"),
        ("numcodecs.zlib", lambda data: zlib.compress(data)[:-2], "cut short"),
        ("gzip", lambda data: gzip.compress(data)[:-8] + bytes(8), "damaged"),
        ("gzip", lambda data: gzip.compress(data + b"x"), "past its declared size"),
        ("zstd", lambda data: zstandard.compress(data[:-1]), "79999 bytes where 80000"),
    ],
)
def test_a_fault_after_the_selection_is_an_error(tmp_path, name, encode, cause):
    values = field((20, 1000))
    array = one_chunk(tmp_path, values, encode(values.tobytes()), codec(name), seek_points=False)
    with pytest.raises(zcs.ZChunkStoreError, match=cause):
        array[:15]
