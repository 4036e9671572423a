"""A whole read needs less than 128 MB beside its result."""

import tracemalloc
import zlib

import numcodecs
import numpy as np
import pytest

from tests.arrays.builders import field, one_chunk, source_file, stored
from zchunkstore.formats import ChunkTable, chunked, codec, element_codec

PLANE = field((500, 1000))
SHAPE = (80, *PLANE.shape)


def repeated(folder, planes):
    data = zlib.compress(PLANE.tobytes() * planes, 0)
    count = SHAPE[0] // planes
    table = ChunkTable.build(
        (count, 1, 1), [source_file(folder, data).ref], offset=[0] * count, size=len(data)
    )
    codecs = [element_codec(PLANE.dtype), codec("numcodecs.zlib")]
    array = chunked(SHAPE, "f4", (planes, *PLANE.shape), codecs, table)
    return stored(folder, array, seek_points=planes < SHAPE[0])


def single(folder, encode, *codecs):
    values = np.broadcast_to(PLANE, SHAPE)
    return one_chunk(folder, values, bytes(encode(values.copy())), *codecs)


@pytest.mark.parametrize(
    "make",
    [
        lambda folder: repeated(folder, 1),
        lambda folder: repeated(folder, 20),
        lambda folder: single(folder, np.ndarray.tobytes),
        lambda folder: single(folder, numcodecs.Blosc().encode, codec("blosc")),
        lambda folder: repeated(folder, 80),
    ],
    ids=[
        "2 MB chunks",
        "40 MB chunks",
        "one uncompressed chunk",
        "one Blosc chunk",
        "one zlib chunk",
    ],
)
def test_peak(tmp_path, make):
    array = make(tmp_path)
    tracemalloc.start()
    values = array[...]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (values == PLANE).all()
    assert peak < values.nbytes + 128e6


def test_scattered_points_cost_their_own_chunks(tmp_path):
    diagonal = np.arange(300) * 200_000
    values = np.arange(300, dtype="u2")
    file = source_file(tmp_path, values.tobytes())
    table = ChunkTable.build(
        (2**26, 2**26), [file.ref], coordinates=np.c_[diagonal, diagonal], offset=values * 2, size=2
    )
    array = stored(
        tmp_path, chunked((2**26, 2**26), "u2", (1, 1), [element_codec(values.dtype)], table)
    )
    np.testing.assert_array_equal(array[diagonal, diagonal], values)


def test_the_series_of_many_stations_do_not_hold_the_box_around_them(tmp_path):
    array = repeated(tmp_path, 1)
    rows, columns = np.arange(1000) % 500, np.arange(1000)
    tracemalloc.start()
    values = array[:, rows, columns]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (values == PLANE[rows, columns]).all()
    assert peak < array.nbytes / 2


def test_a_few_points_of_a_large_uncompressed_chunk_cost_little(tmp_path):
    values = field((50, 300, 400))
    array = one_chunk(tmp_path, values, values.tobytes())
    key = tuple(np.random.default_rng(0).integers(0, length, 30) for length in values.shape)
    np.testing.assert_array_equal(array[key], values[key])
    assert array.explain(key).nbytes < values.nbytes / 100
