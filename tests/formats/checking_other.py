"""Indexing a file, and reading it back in every way."""

import tempfile

import numpy as np
import xarray
import zarr

import zchunkstore as zcs


class Indexed:
    """`indexed[path]` is an array's values, once `open` and zarr have agreed on them."""

    def __init__(self, source, folder, **options):
        self.target = f"{tempfile.mkdtemp(dir=folder)}/indexed.zarr"
        zcs.index(source, self.target, **options)
        self.root = zcs.open(self.target)
        self.paths = sorted(path for path, _ in self.root.arrays())

    def __getitem__(self, path):
        array = self.root[path]
        values = np.asarray(array[...], array.dtype)
        shown = zarr.open_array(zcs.FileChunkStore(self.target), path=path, mode="r")[...]
        assert_same(np.asarray(shown, values.dtype), values)
        return values

    def xarray(self, group=None, **options):
        return xarray.open_dataset(self.target, engine="zchunkstore", group=group, **options)


def assert_same(found, expected):
    expected = np.asarray(expected)
    assert found.shape == expected.shape
    if expected.dtype.kind in "OT":
        assert found.tolist() == expected.tolist()
    else:
        assert found.dtype == expected.dtype.newbyteorder("=")
        assert found.tobytes() == expected.astype(found.dtype).tobytes()
