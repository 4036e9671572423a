"""Reads that span files, records and pages give numpy's values, in few requests."""

import zlib

import numpy as np
import pytest
import zarr

import zchunkstore as zcs
from tests.arrays.builders import field, source_file, stored
from zchunkstore.core.source import Source
from zchunkstore.formats import ChunkTable, chunked, codec, contiguous, element_codec
from zchunkstore_conformance.server import RangeServer

VALUES = field((12, 50))


def in_three_files(folder):
    """Each file holds four rows, a compressed chunk each, side by side."""
    chunks = [zlib.compress(row.tobytes()) for row in VALUES]
    paths = [folder / f"{number}.bin" for number in range(3)]
    for number, path in enumerate(paths):
        path.write_bytes(b"".join(chunks[4 * number : 4 * number + 4]))
    sizes = np.reshape([len(chunk) for chunk in chunks], (3, 4))
    table = ChunkTable.build(
        (12, 1),
        [Source(path.as_uri()) for path in paths],
        source=np.arange(12) // 4,
        offset=(sizes.cumsum(axis=1) - sizes).ravel(),
        size=sizes.ravel(),
    )
    codecs = [element_codec(VALUES.dtype), codec("numcodecs.zlib")]
    return paths, stored(folder, chunked(VALUES.shape, "f4", (1, 50), codecs, table))


def test_a_batch_makes_one_request_of_each_file(tmp_path):
    paths, array = in_three_files(tmp_path)
    np.testing.assert_array_equal(array[:], VALUES)
    found = [(request.uri, request.offset, request.size) for request in array.explain().requests]
    assert found == [(path.as_uri(), 0, path.stat().st_size) for path in paths]


def test_a_damaged_chunk_in_a_batch_is_named_with_its_file(tmp_path):
    paths, array = in_three_files(tmp_path)
    paths[1].write_bytes(paths[1].read_bytes()[:-4] + bytes(4))
    with pytest.raises(zcs.ZChunkStoreError, match=r"chunk 7\.0 of .* in .*1\.bin is unreadable"):
        array[:]


@pytest.mark.parametrize("padding", [4, 20_000, 100_000])
def test_long_records_with_others_between_them(tmp_path, padding):
    values = field((40, 100, 130), ">f4")
    records = [record.tobytes() + b"\xff" * padding for record in values]
    file = source_file(tmp_path, b"".join(records))
    array = stored(tmp_path, contiguous(file, 0, values.shape, ">f4", stride=len(records[0])))
    for key in (..., np.s_[::3, 5:], np.s_[[30, 2, 3]], np.s_[:, 7, 9], np.s_[:, :, [4, 99]]):
        np.testing.assert_array_equal(array[key], values[key])


def test_a_large_absent_chunk_among_present_ones(tmp_path):
    values = field((3, 40_000))
    file = source_file(tmp_path, values.tobytes())
    table = ChunkTable.build((3, 1), [file.ref], number=[0, 2], offset=[0, 320_000], size=160_000)
    codecs = [element_codec(values.dtype)]
    array = stored(tmp_path, chunked(values.shape, "f4", (1, 40_000), codecs, table))
    values[1] = array.fill_value
    np.testing.assert_array_equal(array[:], values)


def test_scattered_points_fetch_the_pages_of_a_packed_table_together(tmp_path):
    values = field((300, 300), "<i2")
    file = source_file(tmp_path, values.tobytes())
    table = ChunkTable.build(values.shape, [file.ref], offset=np.arange(values.size) * 2, size=2)
    stored(tmp_path, chunked(values.shape, "i2", (1, 1), [element_codec(values.dtype)], table))
    diagonal = np.arange(0, 300, 3)
    with RangeServer(tmp_path) as server:
        array = zcs.open(f"{server.url}/out")["v"]
        array[0, 0]
        server.log.clear()
        np.testing.assert_array_equal(array[diagonal, diagonal], values[diagonal, diagonal])
        assert server.requests <= len(diagonal) + 2


@pytest.mark.parametrize("chunk_shape", [(1, 3), (4, 5), (4, 200)])
def test_masks_over_many_small_chunks(tmp_path, chunk_shape):
    values, (height, width) = field((600, 600)), chunk_shape
    tiles = values.reshape(-1, height, 600 // width, width).transpose(0, 2, 1, 3)
    size, grid = 4 * height * width, tiles.shape[:2]
    file = source_file(tmp_path, tiles.tobytes())
    table = ChunkTable.build(grid, [file.ref], offset=np.arange(0, values.nbytes, size), size=size)
    codecs = [element_codec(values.dtype)]
    array = stored(tmp_path, chunked(values.shape, "f4", chunk_shape, codecs, table))
    rows, columns = np.random.default_rng(0).random((2, 600)) < 0.6
    for key in (rows, np.s_[3::7, columns], np.ix_(rows, columns), np.s_[1::3, 2::11]):
        np.testing.assert_array_equal(array[key], values[key])


def test_scattered_points_do_not_each_fetch_the_index_of_a_remote_shard(tmp_path):
    values = field((256, 256))
    zarr.create_array(
        tmp_path / "a", data=values, chunks=(4, 4), shards=(128, 128), compressors=None
    )
    key = tuple(np.random.default_rng(0).integers(0, 256, (2, 100)))
    with RangeServer(tmp_path) as server:
        array = zcs.open(f"{server.url}/a")
        array[0, 0]
        server.log.clear()
        np.testing.assert_array_equal(array[key], values[key])
        assert server.requests <= 4 * 3
