import hypothesis.extra.numpy as npst
import numcodecs
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

import zchunkstore as zcs
from tests.arrays.builders import disk_requests, field, one_chunk
from zchunkstore.formats import codec

SETTING = {"codec_pipeline.path": "zchunkstore.integrations.zarr_pipeline.Pipeline"}


@pytest.fixture(autouse=True)
def _pipeline():
    import zchunkstore.integrations.zarr_pipeline  # noqa: F401

    with zarr.config.set(SETTING):
        yield


@settings(max_examples=60)
@given(st.sampled_from([2, 3]), st.booleans(), st.sampled_from(["<i4", ">f8"]), st.data())
def test_same_values_as_numpy(tmp_path_factory, version, in_memory, dtype, data):
    values = field((11, 9, 7), dtype)
    values[:4] = 0
    options = {"shards": (8, 4, 6)} if version == 3 else {"order": "F"}
    store = {} if in_memory else tmp_path_factory.mktemp("pipeline")
    array = zarr.create_array(
        store, name="g/v", data=values, chunks=(4, 2, 3), zarr_format=version, **options
    )
    steps = st.tuples(
        *(
            st.integers(0, n - 1) | st.slices(n).filter(lambda s: (s.step or 1) > 0)
            for n in values.shape
        )
    )
    for key in (data.draw(steps), ..., data.draw(npst.arrays(bool, values.shape))):
        np.testing.assert_array_equal(array[key], values[key])


@pytest.mark.parametrize("through_manifest", [True, False])
def test_zarr_reads_only_the_blocks_needed(tmp_path, monkeypatch, through_manifest):
    values, blosc = field((64, 128, 128)), numcodecs.Blosc(blocksize=2**16)
    if through_manifest:
        one_chunk(tmp_path, values, bytes(blosc.encode(values)), codec("numcodecs.blosc"))
        array = zarr.open_array(zcs.FileChunkStore(tmp_path / "out"), path="v", mode="r")
    else:
        array = zarr.create_array(
            tmp_path, data=values, chunks=values.shape, compressors=blosc, zarr_format=2
        )
    seen = disk_requests(monkeypatch)
    np.testing.assert_array_equal(array[40, 3:], values[40, 3:])
    assert 0 < sum(size for _, size in seen) < values.nbytes / 16
