"""A partial read gives numpy's values, and costs only the bytes that it needs."""

import bz2
import gzip
import tracemalloc
import zlib

import deflate
import numcodecs
import numpy as np
import pytest
import zarr
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st
from isal import isal_zlib

import zchunkstore as zcs
from tests.arrays.builders import (
    disk_requests,
    field,
    one_chunk,
    shuffled,
    source_file,
    stored,
    zstd_frames,
)
from zchunkstore.formats import BytesCodec, codec, contiguous, register_codec
from zchunkstore.sources.seekpoint_builder import build_seek_points
from zchunkstore.sources.seekpoints import inflate_ranges
from zchunkstore.sources.stored import InMemory

VALUES = field((33, 250, 301))
RAW = VALUES.tobytes()
SHUFFLE = codec("numcodecs.shuffle", elementsize=4)
KEYS = [17, -1, np.s_[:, 3, 4], np.s_[5:9, :, 7], np.s_[::16, ::100], ([30, 2], 5), ...]


def blosc(**settings):
    return lambda: bytes(numcodecs.Blosc(blocksize=2**16, **settings).encode(VALUES))


ENCODINGS = {
    "raw": (lambda: RAW, [], 0.04),
    "shuffle": (lambda: shuffled(VALUES), [SHUFFLE], 0.04),
    "blosc-lz4": (blosc(), [codec("blosc")], 0.1),
    "blosc-zstd-bits": (blosc(cname="zstd", shuffle=2, clevel=1), [codec("blosc")], 0.1),
    "blosc-copied": (blosc(clevel=0), [codec("blosc")], 0.04),
    "zstd-seekable": (lambda: zstd_frames(RAW, 100_000, True), [codec("zstd")], 0.06),
    "zstd-frames": (lambda: zstd_frames(RAW, 100_000, False), [codec("zstd")], 1.01),
    "zstd": (lambda: zstandard.compress(RAW), [codec("zstd")], 1.01),
    "gzip": (lambda: gzip.compress(RAW, 1), [codec("gzip")], 0.25),
    "zlib-shuffle": (
        lambda: zlib.compress(shuffled(VALUES), 1),
        [SHUFFLE, codec("numcodecs.zlib")],
        0.7,
    ),
    "crc32c": (lambda: bytes(numcodecs.CRC32C().encode(RAW)), [codec("crc32c")], 1),
}


@pytest.mark.parametrize("name", ENCODINGS)
def test_values_and_cost(tmp_path, monkeypatch, name):
    encode, codecs, share = ENCODINGS[name]
    data = encode()
    array = one_chunk(tmp_path, VALUES, data, *codecs)
    for key in KEYS:
        np.testing.assert_array_equal(array[key], VALUES[key])
    explained = array.explain(17)
    assert explained.nbytes <= share * len(data)
    seen = disk_requests(monkeypatch)
    array[17]
    assert sorted(seen) == sorted((request.offset, request.size) for request in explained.requests)


def test_a_shard_costs_its_index_and_inner_chunks(tmp_path):
    zarr.create_array(tmp_path, data=VALUES, chunks=(1, 250, 301), shards=VALUES.shape)
    array = zcs.open(tmp_path)
    np.testing.assert_array_equal(array[4], VALUES[4])
    index, chunk = array.explain(4).requests
    assert (index.size, index.index, chunk.index) == (33 * 16 + 4, True, False)
    assert chunk.size < VALUES[4].nbytes


def test_a_flipped_bit_in_a_span_is_an_error(tmp_path):
    array = one_chunk(tmp_path, VALUES, zlib.compress(RAW, 1), codec("numcodecs.zlib"))
    request = array.explain(17).requests[-1]
    damaged = bytearray((tmp_path / "raw").read_bytes())
    damaged[request.offset + request.size // 2] ^= 1
    (tmp_path / "raw").write_bytes(damaged)
    with pytest.raises(zcs.ZChunkStoreError, match="raw is unreadable") as caught:
        array[17]
    assert caught.value.code == "corrupt-chunk"
    np.testing.assert_array_equal(array[0], VALUES[0])


def mixed_blocks(data):
    """Stored, fixed, dynamic and empty blocks, ending at every bit offset."""
    packer = zlib.compressobj(1, wbits=15, memLevel=3)
    flushes = [zlib.Z_BLOCK, zlib.Z_PARTIAL_FLUSH, zlib.Z_SYNC_FLUSH]
    steps = enumerate(range(0, len(data), 70_001))
    return (
        b"".join(
            packer.compress(data[at : at + 70_001]) + packer.flush(flushes[n % 3])
            for n, at in steps
        )
        + packer.flush()
    )


@pytest.mark.parametrize(
    ("format", "compress"),
    [
        ("zlib", mixed_blocks),
        ("zlib", lambda data: zlib.compress(data, 0)),
        ("zlib", lambda data: isal_zlib.compress(data, 1)),
        ("deflate", lambda data: deflate.deflate_compress(data, 1)),
        (
            "gzip",
            lambda data: b"".join(gzip.compress(part, 1) for part in (data[:999], b"", data[999:])),
        ),
    ],
)
def test_seek_points_of_every_encoder(format, compress):
    plain = RAW[: 3 * 2**20] + np.random.default_rng(1).bytes(2**20) + bytes(2**20) + RAW[: 2**20]
    data = bytes(compress(plain))
    points, size = build_seek_points(InMemory(data), format)
    assert size == len(plain)
    assert 1000 < len(points) < 0.05 * len(data)
    ranges = [(0, size), *((at, 70_000) for at in range(900, size - 70_000, 500_000))]
    pieces = inflate_ranges(InMemory(data), InMemory(points), ranges, size)
    assert [bytes(piece) for piece in pieces] == [plain[at : at + n] for at, n in ranges]


@settings(max_examples=60)
@given(st.binary(max_size=300), st.integers(0, 9), st.integers(1, 40))
def test_seek_points_of_short_streams(plain, level, repeats):
    data = InMemory(zlib.compress(plain * repeats, level))
    points, size = build_seek_points(data, "zlib")
    assert bytes(inflate_ranges(data, InMemory(points), [(0, size)], size)[0]) == plain * repeats


@pytest.mark.parametrize(
    ("format", "compress"), [("gzip", lambda data: gzip.compress(data, 1)), ("bz2", bz2.compress)]
)
def test_chunks_inside_a_compressed_file(tmp_path, format, compress):
    values = VALUES if format == "gzip" else VALUES[:, :9, :9]
    file = source_file(tmp_path, compress(b"header" + values.tobytes())).inflated(format)
    array = stored(tmp_path, contiguous(file, 6, values.shape, values.dtype, chunk_bytes=2**20))
    for key in KEYS:
        np.testing.assert_array_equal(array[key], values[key])
    if format == "gzip":
        assert array.explain(17).nbytes < (tmp_path / "raw").stat().st_size / 4


def test_a_large_bzip2_stream_is_fetched_once_for_a_read(tmp_path, monkeypatch):
    values = np.arange(6, dtype="u4").repeat(2**20).reshape(6, -1) * 0x01010101
    data = bz2.compress(values.tobytes(), 1)
    file = source_file(tmp_path, data).inflated("bz2")
    array = stored(tmp_path, contiguous(file, 0, values.shape, "u4", chunk_bytes=2**22))
    assert array.explain().nbytes == len(data)
    seen = disk_requests(monkeypatch)
    np.testing.assert_array_equal(array[:], values)
    assert seen == [(0, len(data))]


BOMBS = {
    "numcodecs.zlib": lambda data: zlib.compress(data, 1),
    "gzip": lambda data: gzip.compress(data, 1),
    "zstd": zstandard.compress,
    "blosc": lambda data: numcodecs.Blosc().encode(data),
    "numcodecs.lz4": lambda data: numcodecs.LZ4().encode(data),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_chunk_that_inflates_too_far_is_refused_in_little_memory(tmp_path, name):
    array = one_chunk(tmp_path, np.zeros(100, "u1"), bytes(BOMBS[name](bytes(2**25))), codec(name))
    tracemalloc.start()
    with pytest.raises(zcs.ZChunkStoreError, match="past its declared size"):
        array[:]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**23


def test_a_codec_without_decode_part_decodes_the_whole_chunk(tmp_path):
    class Reversed(BytesCodec):
        def decode(self, data, limit):
            return bytes(data)[::-1]

    register_codec("example.reversed", Reversed)
    array = one_chunk(tmp_path, VALUES, RAW[::-1], codec("example.reversed"))
    np.testing.assert_array_equal(array[3, 4], VALUES[3, 4])
    assert array.explain((3, 4)).nbytes == len(RAW)


def test_a_codec_with_decode_part_is_asked_for_ranges(tmp_path):
    class Inverted(BytesCodec):
        def decode(self, data, limit):
            return (~np.frombuffer(data, "u1")).data

        def decode_part(self, stored, ranges, size):
            return [self.decode(piece, size) for piece in stored.read(ranges)]

    register_codec("example.inverted", Inverted)
    array = one_chunk(tmp_path, VALUES, (~VALUES.view("u1")).tobytes(), codec("example.inverted"))
    np.testing.assert_array_equal(array[3, 4], VALUES[3, 4])
    assert array.explain((3, 4)).nbytes == VALUES[3, 4].nbytes
