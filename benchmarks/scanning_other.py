"""NumPy, Zarr, safetensors, NIfTI, MATLAB, DICOM, Parquet and CSV beside their own libraries.

Of these the virtual peers index only Zarr and MATLAB 7.3. A read includes opening.
"""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import zarr

import zchunkstore as zcs
from benchmarks.harness import Job
from benchmarks.peers import virtualizarr_references, written
from zchunkstore.arrays.format_codecs.csv import recent_blocks
from zchunkstore.arrays.format_codecs.sigmet import coded_rays
from zchunkstore.formats.grib import grids, products
from zchunkstore.sources.seekpoints import shared_span
from zchunkstore.sources.streams import inflate_shared

_numbers = itertools.count()


def jobs(folder: Path) -> Iterator[Job]:
    noise = np.random.default_rng(0).normal(0, 3, (32, 256, 256))
    values = (1000 + 200 * np.sin(np.arange(256) / 9) + noise).astype("i2")
    for make in (_zarr, _numpy, _safetensors, _nifti, _matlab, _dicom, _parquet, _csv, _radar):
        yield from make(folder, values)


def forget() -> None:
    """What was kept from the last call would make the next look faster than a first one."""
    for cached in (products.describe, products.long_names, grids.grid_of):
        cached.cache_clear()
    inflate_shared.cache_clear()
    shared_span.cache_clear()
    coded_rays.cache_clear()
    recent_blocks.clear()


def has_chunks(references: dict[str, Any]) -> bool:
    return any(
        isinstance(entry, list | tuple) for entry in references.get("refs", references).values()
    )


def _index(source: Path) -> Path:
    zcs.index(source, target := source.with_name(f"indexed-{next(_numbers)}.zarr"))
    return target


def _reading(
    name: str, source: Path, path: str, expected: Any, peers: dict[str, Any], key: Any = ...
) -> Job:
    target = _index(source)

    def check(found: Any) -> None:
        assert np.array_equal(found, expected[key])

    def read() -> Any:
        forget()
        return zcs.open(target)[path][key]

    return Job(f"read {name}", {"open": read}, peers, check, 1.0)


def _indexing(name: str, source: Path, expected: Any, peers: dict[str, Callable[[], Any]]) -> Job:
    """Each contender writes its index of the array `v`. A peer returns its references."""

    def check(result: Any) -> None:
        if isinstance(result, Path):
            assert np.array_equal(zcs.open(result)["v"][...], expected)
        else:
            assert any(key.startswith("v/0") for key in result.get("refs", result))

    ours = {"index": lambda: _index(source)}
    return Job(
        f"index {name}", ours, {n: written(source, peer) for n, peer in peers.items()}, check
    )


def _zarr(folder: Path, values: Any) -> Iterator[Job]:
    from kerchunk.zarr import single_zarr
    from virtualizarr.parsers import ZarrParser

    source = folder / "source.zarr"
    attributes = {"_ARRAY_DIMENSIONS": ["t", "y", "x"]}
    zarr.create_array(
        source, name="v", data=values, chunks=(1, 32, 64), zarr_format=2, attributes=attributes
    )
    peers = {
        "kerchunk": lambda: single_zarr(str(source), inline_threshold=0),
        "VirtualiZarr": lambda: virtualizarr_references(ZarrParser(), source),
    }
    yield _indexing("Zarr of 1,024 chunks", source, values, peers)
    peers = {"zarr": lambda: zarr.open_array(source, path="v", mode="r")[...]}
    yield _reading("Zarr of 1,024 chunks", source, "v", values, peers)


def _numpy(folder: Path, values: Any) -> Iterator[Job]:
    np.save(plain := folder / "a.npy", large := np.tile(values, (16, 1, 1)))
    yield _reading("npy", plain, "data", large, {"numpy": lambda: np.load(plain)})
    np.savez_compressed(packed := folder / "a.npz", v=values)
    yield _reading("deflated npz", packed, "v", values, {"numpy": lambda: np.load(packed)["v"]})


def _safetensors(folder: Path, values: Any) -> Iterator[Job]:
    from safetensors.numpy import load_file, save_file

    save_file({"v": (large := np.tile(values, (16, 1, 1)))}, path := folder / "a.safetensors")
    yield _reading("safetensors", path, "v", large, {"safetensors": lambda: load_file(path)["v"]})


def _nifti(folder: Path, values: Any) -> Iterator[Job]:
    import nibabel

    series = np.tile(values, (4, 1, 1)).reshape(64, 32, 64, 64).T
    nibabel.save(nibabel.Nifti1Image(series, np.eye(4)), path := folder / "a.nii.gz")
    for name, key in ((".nii.gz", ...), ("one volume of a .nii.gz", (..., 40))):
        peers = {"nibabel": lambda key=key: nibabel.load(path).dataobj[key]}
        yield _reading(name, path, "data", series, peers, key)


def _matlab(folder: Path, values: Any) -> Iterator[Job]:
    import h5py
    from kerchunk.hdf import SingleHdf5ToZarr
    from scipy.io import loadmat, savemat

    savemat(path := folder / "a.mat", {"v": values}, do_compression=True)
    yield _reading("MATLAB 7", path, "v", values, {"scipy": lambda: loadmat(path)["v"]})
    with h5py.File(newer := folder / "b.mat", "w", userblock_size=512) as file:
        file.create_dataset("v", data=values, chunks=(1, 32, 32), compression=1)
    with newer.open("r+b") as handle:
        handle.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    peers = {"kerchunk": lambda: SingleHdf5ToZarr(str(newer), inline_threshold=0).translate()}
    yield _indexing("MATLAB 7.3 of 2,048 chunks", newer, values, peers)


def _dicom(folder: Path, values: Any) -> Iterator[Job]:
    import pydicom

    from tests.formats.samples_other import dicom_dataset

    (series := folder / "series").mkdir()
    for number, pixels in enumerate(values):
        dataset = dicom_dataset(pixels, bits=12, InstanceNumber=number)
        dataset.save_as(series / f"{number:02}.dcm", enforce_file_format=True)

    def stacked() -> Any:
        return np.stack([pydicom.dcmread(path).pixel_array for path in sorted(series.iterdir())])

    yield _reading("a DICOM series", series, "PixelData", values, {"pydicom": stacked})


def _parquet(folder: Path, values: Any) -> Iterator[Job]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pa.table({"n": values.ravel(), "x": (column := values.ravel() / 8)})
    pq.write_table(table, path := folder / "a.parquet", row_group_size=250_000)
    peers = {"pyarrow": lambda: pq.read_table(path, columns=["x"])["x"].to_numpy()}
    yield _reading("a Parquet column", path, "x", column, peers)


def _csv(folder: Path, values: Any) -> Iterator[Job]:
    import pyarrow.csv

    column = values.ravel()[:500_000] / 8
    table = pyarrow.table({"n": np.arange(len(column)), "x": column, "y": column[::-1]})
    pyarrow.csv.write_csv(table, path := folder / "a.csv")
    only = pyarrow.csv.ConvertOptions(include_columns=["x"])
    peers = {"pyarrow": lambda: pyarrow.csv.read_csv(path, convert_options=only)["x"].to_numpy()}
    yield _reading("a CSV column", path, "x", column, peers)


def _radar(folder: Path, values: Any) -> Iterator[Job]:
    from xradar.io.backends.furuno import FurunoFile
    from xradar.io.backends.iris import IrisRawFile
    from xradar.io.backends.nexrad_level2 import NEXRADLevel2File
    from xradar.io.backends.rainbow import RainbowFile

    from tests.formats import samples_other

    def rainbow(path: str) -> Any:
        file = RainbowFile(path, loaddata=False)
        file.get_blob(3, 1)
        return file.slices[1]["slicedata"]["rawdata"]["data"]

    def nexrad(path: str) -> Any:
        file = NEXRADLevel2File(path)
        file.get_sweep(1)
        file.get_data(1, "REF")
        return np.array(file.data[1]["sweep_data"]["REF"]["data"])

    def sigmet(path: str) -> Any:
        file = IrisRawFile(path, loaddata=False, rawdata=True)
        file.get_moment(2, "DB_ZDR2")
        return file.data[2]["sweep_data"]["DB_ZDR2"].view("u2")

    def furuno(path: str) -> Any:
        return np.array(FurunoFile(path).data["DBZH"])

    for read, moment in (
        (rainbow, "sweep_1/dBZ"),
        (nexrad, "sweep_1/REF"),
        (sigmet, "sweep_1/DB_ZDR2"),
        (furuno, "sweep_0/DBZH"),
    ):
        path = samples_other.SAMPLES[read.__name__](folder)
        peers = {"xradar": lambda read=read, path=path: read(str(path))}
        yield _reading(f"a small {read.__name__} moment", path, moment, read(str(path)), peers)
