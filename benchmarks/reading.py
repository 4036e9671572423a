"""Reading HDF5 that is already open, on disk and over HTTP, with every integrity check on."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import hdf5plugin
import numpy as np
import xarray
import zarr

import zchunkstore as zcs
from benchmarks import peers
from benchmarks.data import equal_to, measurements, served, write_hdf5
from benchmarks.harness import Job

GZIP = {"compression": "gzip", "compression_opts": 4}
SHUFFLED = GZIP | {"shuffle": True}


class Case:
    """One file, indexed by us and by every peer."""

    def __init__(self, path: Path, values: np.ndarray, url: str | None = None) -> None:
        self.values, self.url = values, url or path.as_uri()
        target = path.with_suffix(".remote.zarr" if url else ".zarr")
        zcs.index(self.url, target, seek_points=values.nbytes < 2**26)
        self.array = zcs.open(target)["v"]
        self.variable = xarray.open_dataset(target, engine="zchunkstore", cache=False)["v"].variable
        self.on_our_store = zarr.open_array(zcs.FileChunkStore(target), path="v", mode="r")
        self.virtual = peers.virtual_arrays(path, self.url)

    def job(
        self, name: str, key: Any, target: float, *, xarray_too: bool = True, raised: bool = True
    ) -> Job:
        ours = {"open": lambda: self.array[key], "xarray": lambda: self.variable[key].values}
        others = {"h5py": peers.h5py_reader(self.url, key)} | peers.zarr_readers(
            self.virtual, key, raised
        )
        return Job(
            name,
            ours if xarray_too else {"open": ours["open"]},
            others,
            equal_to(self.values[key]),
            target,
        )

    def zarr_job(self, name: str, key: Any) -> Job:
        others = {peer: lambda array=array: array[key] for peer, array in self.virtual.items()}
        return Job(
            f"Plain zarr: {name}",
            {"zarr": lambda: self.on_our_store[key]},
            others,
            equal_to(self.values[key]),
            1,
        )


def jobs(folder: Path) -> Iterator[Job]:
    values = measurements((48, 640, 832))
    small = write_hdf5(folder / "small.h5", values, chunks=(1, 64, 64), **SHUFFLED)
    case = Case(small, values)
    yield case.job("100 MB whole, 16 KB gzip chunks", ..., 2)
    yield case.job("One pixel through 48 small chunks", np.s_[:, 300, 400], 1.5, xarray_too=False)
    yield case.zarr_job("520 chunks of 16 KB", np.s_[:4])
    with served(folder) as url:
        case = Case(small, values, f"{url}/small.h5")
        yield case.job("HTTP at 20 ms: 1,560 neighbouring chunks", np.s_[:12], 3)
        yield case.job("HTTP at 20 ms: 48 scattered chunks", np.s_[:, 300, 400], 2, raised=False)
        yield case.job("The same, with the peers' concurrency raised", np.s_[:, 300, 400], 2)
        yield case.zarr_job("HTTP at 20 ms, 130 chunks", 5)

    case = Case(write_hdf5(folder / "large.h5", values, chunks=(1, 640, 832), **SHUFFLED), values)
    yield case.job("100 MB whole, 2 MB gzip chunks", ..., 2)
    yield case.zarr_job("48 chunks of 2 MB", ...)

    values = measurements((75, 700, 950), "i2")
    case = Case(write_hdf5(folder / "ragged.h5", values, chunks=(7, 90, 110), **GZIP), values)
    yield case.job("100 MB of int16 whole, ragged 139 KB chunks, no shuffle", ..., 2)

    values = measurements((100, 500, 500), "u2")
    hdf5plugin.register()  # Over the filters that netCDF4 brings, which h5py cannot write with.
    blosc = hdf5plugin.Blosc(cname="lz4", shuffle=hdf5plugin.Blosc.SHUFFLE)
    case = Case(write_hdf5(folder / "blosc.h5", values, chunks=values.shape, **blosc), values)
    yield case.job("One frame of a 50 MB Blosc chunk", 61, 20)
    for name, options in (("gzip", GZIP), ("shuffled gzip", SHUFFLED)):
        case = Case(
            write_hdf5(folder / f"{len(name)}.h5", values, chunks=values.shape, **options), values
        )
        yield case.job(f"One frame of a 50 MB {name} chunk, with seek points", 61, 10)
