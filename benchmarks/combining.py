"""Indexing an archive of small netCDF4 files, opening the result, and adding to it."""

import shutil
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr

import zchunkstore as zcs
from benchmarks.harness import Job
from zchunkstore.indexing import update

FILES, MANY = 100, 10_000
FIELD = np.random.default_rng(0).normal(280, 5, (1, 36, 72)).astype("f4")
MARK = np.float64(123456.789)

MEASURED = """
import resource, sys, time, zchunkstore
start = time.perf_counter()
zchunkstore.index(sys.argv[1], sys.argv[2], concat_dim="time", overwrite=True)
both = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
peaks = [resource.getrusage(who).ru_maxrss for who in both]
print(time.perf_counter() - start, sum(peaks) / 1024)
"""


def archive(folder: Path, count: int) -> list[str]:
    """A day a file. They are copies of one file with the time patched, which is quick."""
    folder.mkdir()
    with netCDF4.Dataset(folder / "model", "w") as file:
        for name, values in {"time": [MARK], "lat": np.arange(36), "lon": np.arange(72)}.items():
            file.createDimension(name, None if name == "time" else len(values))
            file.createVariable(name, "f8", (name,))[:] = values
        file["time"].units = "days since 2000-01-01"
        file.createVariable("t", "f4", ("time", "lat", "lon"), zlib=True)[:] = FIELD
    before, after = (folder / "model").read_bytes().split(MARK.tobytes())
    paths = [folder / f"{day:05}.nc" for day in range(count)]
    for day, path in enumerate(paths):
        path.write_bytes(before + np.float64(day).tobytes() + after)
    return list(map(str, paths))


def opened(target: Path) -> xr.Dataset:
    return xr.open_dataset(target, engine="zchunkstore")


def checker(count: int) -> Callable[[Any], None]:
    def check(result: Any) -> None:
        dataset = result() if callable(result) else result
        days = np.datetime64("2000-01-01") + np.arange(count)
        np.testing.assert_array_equal(dataset.time, days)
        np.testing.assert_array_equal(dataset.t[[0, count // 2, -1]], FIELD.repeat(3, axis=0))

    return check


def through_kerchunk(references: Any) -> xr.Dataset:
    return xr.open_dataset(references, engine="kerchunk")


def by_kerchunk(paths: list[str]) -> Callable[[], xr.Dataset]:
    from kerchunk.combine import MultiZarrToZarr
    from kerchunk.hdf import SingleHdf5ToZarr

    singles = [SingleHdf5ToZarr(path).translate() for path in paths]
    joined = MultiZarrToZarr(singles, concat_dims=["time"], identical_dims=["lat", "lon"])
    references = joined.translate()
    return lambda: through_kerchunk(references)


def by_virtualizarr(paths: list[str]) -> Callable[[], xr.Dataset]:
    from obspec_utils.registry import ObjectStoreRegistry
    from obstore.store import LocalStore
    from virtualizarr import open_virtual_mfdataset
    from virtualizarr.parsers import HDFParser

    virtual = open_virtual_mfdataset(
        [f"file://{path}" for path in paths], ObjectStoreRegistry({"file://": LocalStore()}),
        HDFParser(), combine="nested", concat_dim="time", coords="minimal", compat="override",
    )  # fmt: skip
    references = virtual.vz.to_kerchunk(format="dict")
    return lambda: through_kerchunk(references)


def jobs(folder: Path) -> Iterator[Job]:
    warnings.simplefilter("ignore")
    paths, target = archive(folder / "few", FILES), folder / "few.zarr"

    def ours() -> Callable[[], xr.Dataset]:
        shutil.rmtree(target, ignore_errors=True)
        zcs.index(paths, target, concat_dim="time")
        return lambda: opened(target)

    peers = {"kerchunk": lambda: by_kerchunk(paths), "VirtualiZarr": lambda: by_virtualizarr(paths)}
    yield Job(f"combine {FILES} netCDF4 files", {"index": ours}, peers, checker(FILES), target=5)
    yield from _large(folder)


def _large(folder: Path) -> Iterator[Job]:
    """No peer runs here: at their pace on 100 files, each would take minutes."""
    target = folder / "many.zarr"

    @cache
    def indexed() -> dict[str, float]:
        archive(folder / "many", MANY)
        command = [sys.executable, "-c", MEASURED, str(folder / "many/*.nc"), str(target)]
        figures = subprocess.run(command, check=True, capture_output=True).stdout.split()
        return dict(zip(("s", "MB"), map(float, figures), strict=True))

    def check_target(_: Any) -> None:
        checker(MANY)(opened(target))

    def open_it() -> xr.Dataset:
        indexed()
        return opened(target)

    def replace_one() -> float:
        indexed()
        last = folder / f"many/{MANY - 1:05}.nc"
        last.touch()
        start = time.perf_counter()
        update(target, last, replace=True)
        return time.perf_counter() - start

    for what, unit in (("time", "s"), ("memory", "MB")):
        yield Job(
            f"combine {MANY:,} files: {what}", {"index": indexed}, {}, check_target,
            measure=lambda figures, unit=unit: figures[unit], unit=unit,
        )  # fmt: skip
    yield Job(f"open {MANY:,} combined files", {"xarray": open_it}, {}, checker(MANY))
    yield Job(
        f"update one file of {MANY:,}",
        {"update": replace_one},
        {},
        check_target,
        measure=float,
        unit="s",
    )
