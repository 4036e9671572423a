import asyncio
import pickle
import zlib

import numpy as np
import pytest
import zarr
from zarr.abc.store import OffsetByteRequest, RangeByteRequest, SuffixByteRequest

import zchunkstore as zcs
from tests.arrays.builders import field, source_file, stored
from zchunkstore.formats import ChunkTable, Part, chunked, codec, contiguous, inline
from zchunkstore_conformance.server import RangeServer

LETTERS = b"abcdefghijkl"


@pytest.fixture
def store(tmp_path):
    file = source_file(tmp_path, LETTERS)
    table = ChunkTable.build((3,), [file.ref], number=[0, 2], offset=[4, 0], size=4)
    stored(tmp_path, chunked((12,), "u1", (4,), [codec("bytes")], table, fill_value=45))
    return zcs.FileChunkStore(tmp_path / "out")


def collect(keys):
    async def gather():
        return sorted([key async for key in keys])

    return asyncio.run(gather())


def through_zarr(folder):
    return zarr.open_group(zcs.FileChunkStore(folder / "out"), mode="r")["v"]


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        (None, b"efgh"),
        (RangeByteRequest(1, 3), b"fg"),
        (RangeByteRequest(2, 99), b"gh"),
        (RangeByteRequest(9, 99), b""),
        (OffsetByteRequest(3), b"h"),
        (SuffixByteRequest(99), b"efgh"),
        (SuffixByteRequest(0), b""),
    ],
)
def test_ranges_stay_inside_the_chunk(store, wanted, expected):
    assert asyncio.run(store.get("v/c/0", byte_range=wanted)).to_bytes() == expected


def test_listing_sizes_and_absent_chunks(store):
    assert collect(store.list()) == ["v/c/0", "v/c/2", "v/zarr.json", "zarr.json"]
    assert collect(store.list_dir("")) == ["v", "zarr.json"]
    assert collect(store.list_dir("v/c/")) == ["0", "2"]
    assert asyncio.run(store.getsize("v/c/2")) == 4
    assert asyncio.run(store.get("v/c/1")) is None
    assert not asyncio.run(store.exists("v/.zchunkstore"))


def test_a_pickled_store_reads_the_same(store):
    copy = pickle.loads(pickle.dumps(store))
    assert copy == store
    assert zarr.open_array(copy, path="v", mode="r")[:].tobytes() == b"efgh----abcd"


def test_writing_is_refused(store):
    with pytest.raises(ValueError, match="read-only"):
        zarr.open_group(store, mode="r")["v"][0] = 1


@pytest.mark.parametrize("path", ["out", "out/v"])
def test_plain_zarr_refuses_the_folder(store, tmp_path, path):
    with pytest.raises((ValueError, TypeError), match="zchunkstore"):
        zarr.open(tmp_path / path, mode="r")


def test_a_missing_source_is_an_error_and_not_fill(store, tmp_path):
    (tmp_path / "raw").unlink()
    with pytest.raises(zcs.ZChunkStoreError, match="raw"):
        zarr.open_array(store, path="v", mode="r")[:]


def test_parts_are_shown_as_a_regular_array(tmp_path):
    packed = field((5, 4), ">i2")
    packed[0, 0] = -1
    data = zlib.compress(packed.tobytes())
    table = ChunkTable.build(
        (1, 1), [source_file(tmp_path, data).ref], offset=[0], size=[len(data)]
    )
    codecs = [codec("bytes", endian="big"), codec("numcodecs.zlib")]
    conversion = {"missing": [-1], "scale": 0.5, "offset": 3}
    part = Part((2, 0), (5, 3), (5, 4), table, None, "int16", codecs, None, conversion)
    base = [codec("bytes", endian="little")]
    stored(
        tmp_path,
        chunked(
            (7, 3), "f4", (3, 2), base, ChunkTable.build((3, 2)), parts=[part], fill_value=np.nan
        ),
    )
    expected = np.full((7, 3), np.nan, "f4")
    expected[2:] = np.where(packed == -1, np.nan, packed * 0.5 + 3)[:, :3]
    np.testing.assert_array_equal(through_zarr(tmp_path)[:], expected)


@pytest.mark.filterwarnings("ignore:The data type")
def test_records_with_padding_and_mixed_byte_order(tmp_path):
    dtype = np.dtype([("a", ">i2"), ("b", "<f8"), ("c", "S3"), ("d", ">u4", (2,))], align=True)
    values = np.array([(n, n / 2, b"xy", (n, 9)) for n in range(5)], dtype)
    array = stored(tmp_path, contiguous(source_file(tmp_path, values.tobytes()), 0, (5,), dtype))
    shown = through_zarr(tmp_path)[:]
    for name in "abcd":
        np.testing.assert_array_equal(array[:][name], values[name])
    np.testing.assert_array_equal(shown["a"], values["a"])
    np.testing.assert_array_equal(shown["d[0]"], values["d"][:, 0])


@pytest.mark.filterwarnings("ignore:The data type")
@pytest.mark.parametrize(
    "values",
    [
        np.array(["é", "", "abc"], object),
        np.array(["é", "xy"], ">U2"),
        np.array([b"a", b"bcd"]),
        np.array(["2020-01-01", "NaT"], "M8[s]"),
        np.array(2.5),
        np.zeros((0, 3), bool),
    ],
)
def test_inline_values_of_every_kind(tmp_path, values):
    assert stored(tmp_path, inline(values))[...].tolist() == values.tolist()
    assert np.asarray(through_zarr(tmp_path)[...]).tolist() == values.tolist()


def test_concurrent_calls_on_a_remote_dataset_share_a_request(store, tmp_path):
    with RangeServer(tmp_path) as server:
        remote = zcs.FileChunkStore(f"{server.url}/out")
        asyncio.run(remote.get("v/c/0"))
        server.log.clear()
        wanted = [("v/c/0", None), ("v/c/2", None), ("v/c/0", RangeByteRequest(1, 2))]
        values = asyncio.run(remote.get_partial_values(None, wanted))
        assert [value.to_bytes() for value in values] == [b"efgh", b"abcd", b"f"]
        assert server.requests == 1
