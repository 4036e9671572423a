"""Indexing and reading netCDF3, netCDF4, DMR++ and HDF4."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import scipy.io
import xarray
from kerchunk.hdf4 import HDF4ToZarr
from kerchunk.netCDF3 import NetCDF3ToZarr
from pyhdf.SD import SD, SDC
from virtualizarr import parsers

import zchunkstore as zcs
from benchmarks.harness import Job
from benchmarks.peers import kerchunk_references, virtualizarr_references, written
from tests.formats.samples_hdf import chunk_hdf4, write_dmrpp, write_netcdf

Contenders = dict[str, Callable[[], Any]]


def jobs(folder: Path) -> Iterator[Job]:
    classic = write_netcdf(folder / "classic.nc", "NETCDF3_64BIT_OFFSET", (2000, 40, 90))
    four = write_netcdf(folder / "four.nc", "NETCDF4", (2000, 40, 90))
    small = write_netcdf(folder / "small.nc", "NETCDF4", (24, 40, 90))
    for label, path in (("netCDF3", classic), ("netCDF4", four), ("a small netCDF4 file", small)):
        rain = _netcdf_values(path)
        yield _indexing(label, path, rain, _netcdf_peers(path, path is classic))
        if path is not small:
            readers: Contenders = {"netCDF4": lambda path=path: _netcdf_values(path)}
            if path is classic:
                readers["scipy"] = lambda: _scipy_values(classic)
            yield _reading(label, path, rain, readers)
    document = write_dmrpp(four, str(four))
    peers = {"VirtualiZarr": _virtualizarr(parsers.DMRPPParser(), document)}
    yield _indexing("DMR++", document, rain := _netcdf_values(four), peers)
    granule = _write_hdf4(folder / "granule.hdf", rain)
    peers = {"kerchunk": written(granule, lambda: HDF4ToZarr(str(granule)).translate())}
    yield _indexing("HDF4", granule, rain, peers)
    yield _reading("HDF4", granule, rain, {"pyhdf": lambda: SD(str(granule)).select("rain")[:]})


def _netcdf_values(path: Path) -> Any:
    with netCDF4.Dataset(path) as file:
        file.set_auto_maskandscale(False)
        return file["rain"][...]


def _scipy_values(path: Path) -> Any:
    with scipy.io.netcdf_file(path) as file:
        return file.variables["rain"][:].astype("f4")


def _write_hdf4(path: Path, values: Any) -> Path:
    file = SD(str(path), SDC.WRITE | SDC.CREATE)
    data_set = file.create("rain", SDC.FLOAT32, values.shape)
    chunk_hdf4(data_set, [4, *values.shape[1:]], deflate=True)
    data_set[:] = values
    data_set.endaccess()
    file.end()
    return path


def _virtualizarr(parser: Any, path: Path) -> Callable[[], Any]:
    return written(path, lambda: virtualizarr_references(parser, path))


def _netcdf_peers(path: Path, classic: bool) -> Contenders:
    def kerchunk() -> Any:
        if classic:
            return NetCDF3ToZarr(str(path), inline_threshold=0).translate()
        return kerchunk_references(path, path.as_uri())

    parser = parsers.NetCDF3Parser() if classic else parsers.HDFParser()
    return {"kerchunk": written(path, kerchunk), "VirtualiZarr": _virtualizarr(parser, path)}


def _indexing(label: str, path: Path, expected: Any, peers: Contenders) -> Job:
    def index() -> Path:
        target = Path(tempfile.mkdtemp(dir=path.parent)) / "dataset.zarr"
        zcs.index(path, target)
        return target

    def check(result: Any) -> None:
        if isinstance(result, Path):
            np.testing.assert_array_equal(zcs.open(result)["rain"][...], expected)
        else:
            assert any("rain/0" in key for key in result.get("refs", result))

    return Job(f"Index {label}", {"index": index}, peers, check)


def _reading(label: str, path: Path, expected: Any, peers: Contenders) -> Job:
    zcs.index(path, target := path.with_suffix(".zarr"))
    ours: Contenders = {
        "open": lambda: zcs.open(target)["rain"][...],
        "xarray": lambda: xarray.open_dataset(target, engine="zchunkstore")["rain"].values,
    }
    return Job(
        f"Read {expected.nbytes / 1e6:.0f} MB of {label}",
        ours,
        peers,
        lambda values: np.testing.assert_array_equal(values, expected),
        target=1.0,
    )
