"""Indexing each format, and reading all of its arrays. A job's name gives its usual size.

Indexing is beside a virtual peer where there is one, and reading beside the format's library.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xarray
import zarr

import zchunkstore as zcs
from benchmarks.harness import Contender, Job
from benchmarks.peers import kerchunk_references, virtualizarr_references, written
from benchmarks.scanning_inputs import INPUTS, Arrays, Input
from benchmarks.scanning_other import forget, has_chunks
from benchmarks.width import command, scaled

_THROUGH_EVERY_INTERFACE = ("h5", "ome.tif")


def jobs(folder: Path, scale: float) -> Iterator[Job]:
    for each in INPUTS:
        path = Path(tempfile.mkdtemp(dir=folder), f"a.{each.suffix}")
        each.write(path, scaled(each.usual, scale))
        yield from _jobs(each, path, each.read(path))


def _jobs(each: Input, path: Path, expected: Arrays) -> Iterator[Job]:
    def new_target() -> Path:
        forget()
        return Path(tempfile.mkdtemp(dir=path.parent), "indexed.zarr")

    def index() -> Path:
        zcs.index(path, target := new_target())
        return target

    def index_command() -> Path:
        command("index", path, "-o", target := new_target())
        return target

    def arrays(root: Any) -> Arrays:
        forget()
        return {name: np.asarray(root[name][...]) for name in expected}

    def check(found: Arrays) -> None:
        for name, values in expected.items():
            np.testing.assert_array_equal(found[name].ravel(), values.ravel())

    def check_index(result: Any) -> None:
        if isinstance(result, Path):
            check(arrays(zcs.open(result)))
        else:
            assert has_chunks(result)

    target = index()
    indexers: dict[str, Contender] = {"index": index}
    readers: dict[str, Contender] = {"open": lambda: arrays(zcs.open(target))}
    if each.suffix in _THROUGH_EVERY_INTERFACE:
        indexers["command line"] = index_command
        readers["zarr"] = lambda: arrays(zarr.open_group(zcs.FileChunkStore(target), mode="r"))
        readers["xarray"] = lambda: arrays(xarray.open_dataset(target, engine="zchunkstore"))
    yield Job(f"Index {each.name}", indexers, _virtual_peer(each.suffix, path), check_index)
    yield Job(f"Read {each.name}", readers, {each.library: lambda: each.read(path)}, check, 1.0)


def _virtual_peer(suffix: str, path: Path) -> dict[str, Contender]:
    from gribberish.virtualizarr import GribberishParser
    from kerchunk import hdf4, netCDF3
    from kerchunk.zarr import single_zarr
    from virtualizarr.parsers import DMRPPParser

    grib = GribberishParser(collapse_groups=True)
    peers: dict[str, tuple[str, Contender]] = {
        "h5": ("kerchunk", lambda: kerchunk_references(path, path.as_uri())),
        "nc": ("kerchunk", lambda: netCDF3.NetCDF3ToZarr(str(path), None, 0).translate()),
        "hdf": ("kerchunk", lambda: hdf4.HDF4ToZarr(str(path)).translate()),
        "zarr": ("kerchunk", lambda: single_zarr(str(path), inline_threshold=0)),
        "h5.dmrpp": ("VirtualiZarr", lambda: virtualizarr_references(DMRPPParser(), path)),
        "grib2": ("VirtualiZarr", lambda: virtualizarr_references(grib, path)),
    }
    if suffix not in peers:
        return {}
    name, references = peers[suffix]
    return {name: written(path, references)}
