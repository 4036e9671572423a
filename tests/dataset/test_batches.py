import h5py
import numpy as np
import zarr
from hypothesis import given
from hypothesis import strategies as st

import zchunkstore as zcs
from zchunkstore.dataset.batches import batches


@given(
    st.lists(st.tuples(st.integers(0, 3000), st.integers(0, 40)), min_size=1, max_size=30),
    st.tuples(st.integers(1, 900), st.integers(1, 900)),
)
def test_each_chunk_is_in_one_small_box(cells, chunk_shape):
    lows = np.array(cells) * chunk_shape
    found = list(batches(lows, lows + chunk_shape, chunk_shape, 8))
    assert sorted(row for batch in found for row in batch.rows) == list(range(len(cells)))
    for box, rows in found:
        low, high = np.array([(span.start, span.stop) for span in box]).T
        assert (low <= lows[rows]).all() and (lows[rows] + chunk_shape <= high).all()
        assert np.prod(high - low) * 8 <= max(4 * 2**20, np.prod(chunk_shape) * 8)


def test_a_sparse_array_is_copied_and_verified_in_batches(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        array = file.create_dataset("v", (10**7, 11), "i4", chunks=(3, 4), compression="gzip")
        for start in (4, 1020, 10**7 - 7):
            array[start : start + 7, 2:] = np.arange(63).reshape(7, 9) + start
        last = array.id.get_chunk_info(array.id.get_num_chunks() - 1)
        expected = [array[:1100], array[-20:]]
    zcs.index(tmp_path / "a.h5", tmp_path / "a.zarr")
    zcs.convert(tmp_path / "a.zarr", tmp_path / "copy", to="zarr")
    copy = zarr.open_array(tmp_path / "copy/v")
    np.testing.assert_equal([copy[:1100], copy[-20:]], expected)
    with open(tmp_path / "a.h5", "r+b") as file:
        file.seek(last.byte_offset)
        file.write(bytes(last.size))
    zcs.index(tmp_path / "a.h5", tmp_path / "a.zarr", overwrite=True)
    problems = zcs.verify(tmp_path / "a.zarr", decode=True).problems
    assert [problem.code for problem in problems] == ["corrupt-chunk"]
