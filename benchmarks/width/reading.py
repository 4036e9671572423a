"""Opening and reading 25 MB, or a hundredth or ten times that, in chunks that do not divide it."""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import netCDF4
import numcodecs
import numpy as np
import tensorstore
import xarray
import zarr

import zchunkstore as zcs
from benchmarks import peers
from benchmarks.data import equal_to, measurements, served, write_hdf5
from benchmarks.harness import Job
from benchmarks.ordinary_zarr import with_pipeline
from benchmarks.width import command, python, scaled

SAVE_WITH_H5PY = "import h5py, numpy, sys; numpy.save(sys.argv[2], h5py.File(sys.argv[1])['v'][:])"


def jobs(folder: Path, scale: float) -> Iterator[Job]:
    values = measurements((scaled(200, scale), 123, 257))
    yield from _compressed(folder, values)
    yield from _uncompressed(folder, values)
    yield from _ordinary(folder, values)


def _write_netcdf(path: Path, values: np.ndarray) -> Path:
    with netCDF4.Dataset(path, "w") as file:
        for name, length in zip("tyx", values.shape, strict=True):
            file.createDimension(name, None if name == "t" else length)
        options = {"zlib": True, "complevel": 1, "chunksizes": (7, 50, 60), "fill_value": False}
        file.createVariable("v", "f4", tuple("tyx"), **options)[:] = values
    return path


def _h5py(path: Path, key: Any) -> Callable[[], Any]:
    def read() -> Any:
        with h5py.File(path) as file:
            return file["v"][key]

    return read


def _xarray(path: Path, engine: str, key: Any, **options: Any) -> Callable[[], Any]:
    def read() -> Any:
        with xarray.open_dataset(path, engine=engine, **options) as dataset:
            return dataset["v"][key].values

    return read


def _through_zarr(dataset: Path) -> Any:
    return zarr.open_array(zcs.FileChunkStore(dataset), path="v", mode="r")


def _compressed(folder: Path, values: np.ndarray) -> Iterator[Job]:
    path, dataset = _write_netcdf(folder / "a.nc", values), folder / "a.zarr"
    zcs.index(path, dataset)
    references = peers.kerchunk_references(path, path.as_uri())
    selections = {"All": np.s_[:], "One value": np.s_[1, 70, 90], "A series": np.s_[:, 70, 90]}
    for label, key in selections.items():
        name, check = f"{label} of shuffled gzip netCDF4", equal_to(values[key])
        ours = {"open": lambda key=key: zcs.open(dataset)["v"][key]}
        yield Job(name, ours, {"h5py": _h5py(path, key)}, check)
        ours = {"xarray": _xarray(dataset, "zchunkstore", key)}
        yield Job(name, ours, {"xarray on netCDF4": _xarray(path, "netcdf4", key)}, check)
        ours = {"zarr": lambda key=key: _through_zarr(dataset)[key]}
        other = {"kerchunk": lambda key=key: peers.kerchunk_array(references, "file")[key]}
        yield Job(name, ours, other, check)
    yield from _whole_elsewhere(path, dataset, values)
    rows, columns = np.random.default_rng(1).integers(0, values.shape[1:], (60, 2)).T
    stations = (slice(None), *(xarray.Variable("station", along) for along in (rows, columns)))
    ours = {
        "open": lambda: zcs.open(dataset)["v"][:, rows, columns],
        "xarray": _xarray(dataset, "zchunkstore", stations),
    }
    other = {"h5py, reading it all": lambda: _h5py(path, ...)()[:, rows, columns]}
    yield Job("The series of 60 stations", ours, other, equal_to(values[:, rows, columns]))
    with served(folder) as url:
        zcs.index(f"{url}/a.nc", remote := folder / "remote.zarr")
        key = np.s_[: len(values) // 4 + 1]
        ours = {"open": lambda: zcs.open(remote)["v"][key]}
        other = {"h5py": peers.h5py_reader(f"{url}/a.nc", key)}
        yield Job("A quarter of it, over HTTP at 20 ms", ours, other, equal_to(values[key]))


def _whole_elsewhere(path: Path, dataset: Path, values: np.ndarray) -> Iterator[Job]:
    name, check, saved = "All of shuffled gzip netCDF4", equal_to(values), path.with_suffix(".npy")
    ours = {"Dask": _xarray(dataset, "zchunkstore", ..., chunks={"t": 70})}
    yield Job(
        name, ours, {"Dask on netCDF4": _xarray(path, "netcdf4", ..., chunks={"t": 70})}, check
    )

    def check_saved(_: str) -> None:
        check(np.load(saved))
        saved.unlink()

    ours = {"command": lambda: command("read", dataset, "v", "-o", saved, "--overwrite")}
    other = {"an h5py script": lambda: python("-c", SAVE_WITH_H5PY, path, saved)}
    yield Job(name, ours, other, check_saved)
    with _gateway(dataset) as url:
        spec = {"driver": "zarr3", "kvstore": f"{url}v/"}
        yield Job(name, {"serve": lambda: _tensorstore(spec, ...)}, {}, check)


@contextmanager
def _gateway(dataset: Path) -> Iterator[str]:
    words = [sys.executable, "-m", "zchunkstore", "serve", str(dataset), "--port", "0"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.kill()


def _tensorstore(spec: dict[str, Any], key: Any) -> Any:
    return tensorstore.open(spec, read=True).result()[key].read().result()


def _uncompressed(folder: Path, values: np.ndarray) -> Iterator[Job]:
    path, dataset = write_hdf5(folder / "b.h5", values.astype(">f4")), folder / "b.zarr"
    zcs.index(path, dataset)
    for label, key in {"All": np.s_[:], "Every third column": np.s_[:, :, ::3]}.items():
        ours = {"open": lambda key=key: zcs.open(dataset)["v"][key]}
        name = f"{label} of contiguous big-endian HDF5"
        yield Job(name, ours, {"h5py": _h5py(path, key)}, equal_to(values[key]))


def _ordinary(folder: Path, values: np.ndarray) -> Iterator[Job]:
    path = folder / "c.zarr"
    options = {"chunks": (9, 70, 100), "compressors": numcodecs.Blosc(), "zarr_format": 2}
    zarr.create_array(path, data=values, **options)
    spec = {"driver": "zarr", "kvstore": path.as_uri()}
    for label, key in {"All": np.s_[:], "A series": np.s_[:, 70, 90]}.items():
        name, check = f"{label} of ordinary Blosc Zarr v2", equal_to(values[key])
        ours = {"open": lambda key=key: zcs.open(path)[key]}
        yield Job(name, ours, {"tensorstore": lambda key=key: _tensorstore(spec, key)}, check)
        pipeline = "zchunkstore.integrations.zarr_pipeline.Pipeline"
        ours = {"zarr pipeline": lambda key=key, ours=pipeline: with_pipeline(path, ours)[key]}
        other = {"zarr-python": lambda key=key: zarr.open_array(path, mode="r")[key]}
        yield Job(name, ours, other, check)
