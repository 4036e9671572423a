"""Any selection of any stored array equals numpy's."""

import hypothesis.extra.numpy as npst
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

import zchunkstore as zcs
from zchunkstore.arrays import batches, indexing, pipeline, plan, points, reader
from zchunkstore.arrays.codecs import elements
from zchunkstore.dataset.virtual import VirtualDataset
from zchunkstore.dataset.writing import write_dataset
from zchunkstore.formats import SourceFile, contiguous
from zchunkstore.sources.fetcher import Fetcher

pytestmark = pytest.mark.filterwarnings("ignore:Numcodecs codecs")

SHAPES = npst.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=9)
DTYPES = st.sampled_from(["u1", "<i2", ">i4", "<f4", ">f8", "<c8"])
SHUFFLE = {"name": "numcodecs.shuffle", "configuration": {"elementsize": 1}}
COMPRESSORS = st.sampled_from(
    [
        [],
        [zarr.codecs.GzipCodec()],
        [zarr.codecs.ZstdCodec()],
        [zarr.codecs.BloscCodec(blocksize=128)],
        [zarr.codecs.Crc32cCodec()],
        [SHUFFLE],
    ]
)
# Lowered, these make small arrays take the paths of large ones.
THRESHOLDS = [
    ([plan, pipeline], "PARTIAL_ABOVE", 0),
    ([pipeline], "_PARTIAL_ON_DISK_ABOVE", 0),
    ([batches], "_STACKED_UP_TO", 0),
    ([batches], "_WORTH_GROUPING", 0),
    ([batches], "_BATCH", 64),
    ([elements], "_LONG_RUN", 0),
    ([elements], "_GRAIN", 8),
    ([points, reader], "LARGEST_BOX", 4),
    ([points], "_BOX_COST", 0),
    ([indexing], "_INDEX_WEIGHT", 0),
]


def counting(shape, dtype):
    return (np.arange(np.prod(shape, dtype=int)) % 251 + 1).astype(dtype).reshape(shape)


@st.composite
def selections(draw, shape):
    kind = draw(st.sampled_from(["basic", "basic", "points", "mixed", "mask"]))
    if kind == "basic" or not shape or 0 in shape:
        return draw(npst.basic_indices(shape, allow_newaxis=True))
    if kind == "points":
        return draw(npst.integer_array_indices(shape))
    if kind == "mask":
        return draw(npst.arrays(bool, shape[: draw(st.integers(1, len(shape)))]))
    count = draw(st.integers(0, 5))
    return tuple(
        draw(
            st.slices(n)
            | (at := st.integers(-n, n - 1))
            | st.lists(at, min_size=count, max_size=count)
        )
        for n in shape
    )


def check(array, values, data):
    with pytest.MonkeyPatch.context() as patch:
        for modules, name, low in THRESHOLDS:
            for module in modules if data.draw(st.booleans()) else ():
                patch.setattr(module, name, low)
        for _ in range(4):
            key = data.draw(selections(values.shape))
            result, expected = array[key], values[key]
            assert type(result) is type(expected)
            assert result.shape == expected.shape
            np.testing.assert_array_equal(result, expected)


@settings(max_examples=150)
@given(SHAPES, DTYPES, COMPRESSORS, st.booleans(), st.booleans(), st.data())
def test_ordinary_zarr(tmp_path_factory, shape, dtype, compressors, sharded, transposed, data):
    values = counting(shape, dtype)
    chunks = tuple(data.draw(st.integers(1, 6)) for _ in shape)
    if SHUFFLE in compressors:
        compressors = [SHUFFLE | {"configuration": {"elementsize": values.itemsize}}]
    order = data.draw(st.permutations(range(len(shape))))
    path = tmp_path_factory.mktemp("zarr")
    stored = zarr.create_array(
        path,
        shape=shape,
        dtype=dtype,
        chunks=chunks,
        shards=tuple(2 * step for step in chunks) if sharded and shape else None,
        filters=[zarr.codecs.TransposeCodec(order=order)] if transposed else None,
        compressors=compressors,
        fill_value=7,
    )
    if shape:
        values[: shape[0] // 3] = 7
    stored[...] = values
    check(zcs.open(path), values, data)


@settings(max_examples=200)
@given(SHAPES, DTYPES, st.sampled_from("CF"), st.integers(0, 3), st.integers(1, 400), st.data())
def test_contiguous_files(tmp_path_factory, shape, dtype, order, padding, chunk_bytes, data):
    values = counting(shape, dtype)
    stored = np.atleast_1d(values.T if order == "F" else values)
    folder = tmp_path_factory.mktemp("raw")
    records = [stored[at : at + 1].tobytes() + b"\xff" * padding for at in range(len(stored))]
    (folder / "raw").write_bytes(b"head" + b"".join(records))
    uri = (folder / "raw").as_uri()
    stride = len(records[0]) if records and padding else None
    dataset = VirtualDataset()
    file = SourceFile.at(Fetcher(uri), uri)
    dataset.add_array(
        "v", contiguous(file, 4, shape, dtype, order=order, stride=stride, chunk_bytes=chunk_bytes)
    )
    write_dataset(dataset, folder / "out", form=data.draw(st.sampled_from(["json", "packed"])))
    check(zcs.open(folder / "out")["v"], values, data)
    if values.size < 200:
        through_zarr = zarr.open_group(zcs.FileChunkStore(folder / "out"), mode="r")["v"]
        np.testing.assert_array_equal(through_zarr[...], values)


@pytest.mark.parametrize("key", [5, -6, [0, 5], (0, 0, 0), 1.5, "a", [True], slice(None, None, 0)])
def test_a_bad_selection_is_an_index_error(tmp_path, key):
    zarr.create_array(tmp_path, data=np.zeros((5, 2)))
    with pytest.raises(IndexError) as caught:
        zcs.open(tmp_path)[key]
    assert caught.value.code == "invalid-selection"


def test_orthogonal_indexing(tmp_path):
    values = counting((6, 7, 8), "i4")
    zarr.create_array(tmp_path, data=values, chunks=(2, 3, 4))
    result = zcs.open(tmp_path).oindex[[5, 0, 5], 3, np.arange(8) % 3 == 0]
    np.testing.assert_array_equal(result, values[[5, 0, 5], 3][:, ::3])
