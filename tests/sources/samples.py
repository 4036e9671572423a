"""One small HDF5 file and its dataset, and the three ways to read it."""

import os
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import xarray
import zarr

import zchunkstore as zcs

VALUES = np.random.default_rng(0).integers(1, 2**31, (8, 1500), dtype="int32")


def write_source(path, values=VALUES):
    with h5py.File(path, "w") as file:
        file.create_dataset("v", data=values, chunks=(2, values.shape[1]))


@dataclass
class Sample:
    folder: Path

    @property
    def source(self):
        return self.folder / "a.h5"

    @property
    def dataset(self):
        return self.folder / "a.zarr"

    def index(self, source=None, **options):
        zcs.index(source or self.source, self.dataset, overwrite=True, **options)
        return self

    def rewrite(self, keep_time=False):
        """Change one value in place."""
        status, data = self.source.stat(), self.source.read_bytes()
        with self.source.open("r+b") as file:
            file.seek(data.index(VALUES[5].tobytes()) + 400)
            file.write(bytes(4))
        mtime = status.st_mtime_ns + (0 if keep_time else 5 * 10**9)
        os.utime(self.source, ns=(mtime, mtime))

    def stored_text(self):
        return b"".join(f.read_bytes() for f in self.dataset.rglob("*") if f.is_file())


def by_open(location, **options):
    return zcs.open(location, **options)["v"][...]


def by_store(location, **options):
    return zarr.open_group(zcs.FileChunkStore(location, **options), mode="r")["v"][...]


def by_xarray(location, **options):
    return xarray.open_dataset(location, engine="zchunkstore", **options)["v"].values


READERS = (by_open, by_store, by_xarray)


def assert_right(values):
    np.testing.assert_array_equal(values, VALUES)
