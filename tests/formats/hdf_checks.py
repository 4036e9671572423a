"""Comparing an indexed HDF5 file with h5py's reading of it."""

import h5py
import numpy as np
import zarr

import zchunkstore as zcs
from tests.formats import checks


def indexed(path, **options):
    return zcs.open(checks.indexed(path, overwrite=True, **options))


def is_referenced(array):
    return bool(array.hierarchy.manifest(array.path).sources())


def assert_same(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape
    for name in expected.dtype.names or ():
        assert_same(found[name], expected[name])
    if expected.dtype.names is None:
        checks.assert_same(found, expected)


def assert_like_h5py(path, *names, referenced=True, through_zarr=True, **options):
    root = indexed(path, **options)
    with h5py.File(path) as file:
        for name in names or ["v"]:
            expected = file[name][...]
            assert_same(root[name][...], expected)
            assert referenced in (None, is_referenced(root[name]))
            if through_zarr:
                store = zcs.FileChunkStore(root.hierarchy.uri)
                assert_same(zarr.open_array(store, path=name, mode="r")[...], expected)
    return root
