"""Reading ordinary Zarr stores that are already open."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tensorstore
import zarr

import zchunkstore as zcs
from benchmarks import peers
from benchmarks.data import equal_to, measurements
from benchmarks.harness import Job


def with_pipeline(path: Path, pipeline: str) -> Any:
    with zarr.config.set({"codec_pipeline.path": pipeline}):
        return zarr.open_array(path, mode="r")


def compared(name: str, path: Path, values: np.ndarray, key: Any, target: float) -> Iterator[Job]:
    array, check = zcs.open(path), equal_to(values[key])
    piped = with_pipeline(path, "zchunkstore.integrations.zarr_pipeline.Pipeline")
    ours = {"open": lambda: array[key], "zarr pipeline": lambda: piped[key]}
    zarrs = with_pipeline(path, "zarrs.ZarrsCodecPipeline")
    spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(path)}}
    store = tensorstore.open(spec, read=True).result()
    python = peers.zarr_readers({"zarr-python": zarr.open_array(path, mode="r")}, key)
    compiled = {"zarrs": lambda: zarrs[key], "tensorstore": lambda: store[key].read().result()}
    yield Job(f"{name}, beside zarr-python", ours, python, check, 1)
    yield Job(f"{name}, beside compiled readers", {"open": ours["open"]}, compiled, check, target)


def jobs(folder: Path) -> Iterator[Job]:
    values = measurements((48, 640, 832))
    blosc = zarr.codecs.BloscCodec(cname="lz4", shuffle="shuffle")
    layouts = {
        "64 KB zstd chunks": {"chunks": (1, 128, 128)},
        "2 MB gzip chunks": {
            "chunks": (1, 640, 832),
            "compressors": zarr.codecs.GzipCodec(level=1),
        },
        "Blosc in shards": {"chunks": (1, 64, 64), "shards": (12, 640, 832), "compressors": blosc},
    }
    for name, layout in layouts.items():
        zarr.create_array(folder / name, data=values, **layout)
        yield from compared(f"100 MB whole, {name}", folder / name, values, ..., 2)
    zarr.create_array(folder / "blosc", data=values, chunks=(24, 640, 832), compressors=blosc)
    yield from compared("One frame of a 50 MB Blosc chunk", folder / "blosc", values, 30, 20)
    zarr.create_array(folder / "raw", data=values, chunks=(24, 640, 832), compressors=None)
    yield from compared(
        "One pixel of uncompressed chunks", folder / "raw", values, np.s_[:, 5, 5], 2
    )
