"""Indexing a file, and comparing it with what its own library reads."""

import numpy as np
import zarr

import zchunkstore as zcs


def indexed(path, **options):
    target = path.with_name(f"{path.name}.zarr")
    zcs.index(path, target, **options)
    return target


def assert_same(found, expected):
    expected = np.asarray(expected)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype.newbyteorder("="))
    np.testing.assert_array_equal(found, expected)


def assert_reads(target, name, expected):
    """All of it and a window of it through `open`, and all of it through zarr."""
    array = zcs.open(target)[name]
    assert_same(array[...], expected)
    window = tuple(slice(length // 3, length - length // 4) for length in expected.shape)
    assert_same(array[window], expected[window])
    through_zarr = zarr.open_group(zcs.FileChunkStore(target), mode="r")[name]
    np.testing.assert_array_equal(through_zarr[...], expected)
