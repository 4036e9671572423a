"""Indexing, storing and opening an array of 240,000 chunks."""

import itertools
import json
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from kerchunk.df import refs_to_dataframe

import zchunkstore as zcs
from benchmarks import peers
from benchmarks.data import equal_to, measurements, write_hdf5
from benchmarks.harness import Job
from zchunkstore.dataset.writing import write_dataset
from zchunkstore.formats import ChunkTable, Source, VirtualDataset, chunked, codec

POINT = (431, 77, 99)


def size(path: Path) -> float:
    return sum(file.stat().st_size for file in [path, *path.rglob("*")] if file.is_file())


def jobs(folder: Path) -> Iterator[Job]:
    values = measurements((600, 160, 160), "i2")
    path = write_hdf5(
        folder / "many.h5", values, chunks=(1, 8, 8), compression="gzip", shuffle=True
    )
    url, numbers = path.as_uri(), itertools.count()
    references = peers.kerchunk_references(path, url)

    def writing(suffix: str, write: Callable[[Path], object]) -> Callable[[], Path]:
        def contender() -> Path:
            write(target := folder / f"{next(numbers)}.{suffix}")
            return target

        return contender

    def value(target: Path) -> np.ndarray:
        if target.suffix == ".zarr":
            return zcs.open(target)["v"][POINT]
        if target.suffix == ".icechunk":
            return peers.icechunk_array(url, target)[POINT]
        return peers.kerchunk_array(str(target), "file")[POINT]

    ours = {"index": writing("zarr", lambda target: zcs.index(path, target))}
    icechunk = writing(
        "icechunk", lambda target: peers.write_icechunk(peers.virtualizarr_store(url), url, target)
    )
    kerchunk = writing(
        "json", lambda target: target.write_text(json.dumps(peers.kerchunk_references(path, url)))
    )
    parquet = writing("parquet", lambda target: refs_to_dataframe(references, str(target)))
    right = equal_to(values[POINT])
    others = {"VirtualiZarr and Icechunk": icechunk, "kerchunk": kerchunk}
    yield Job(
        "Index 240,000 HDF5 chunks, written out",
        ours,
        others,
        lambda target: right(value(target)),
        10,
    )

    stored = {"kerchunk Parquet": parquet(), "Icechunk": icechunk()}
    dataset = ours["index"]()
    yield Job(
        "Size of that manifest",
        {"index": lambda: dataset},
        {name: lambda target=target: target for name, target in stored.items()},
        lambda target: right(value(target)),
        measure=lambda target: size(target) / 240_000,
        unit="B a chunk",
    )
    readers = {name: lambda target=target: value(target) for name, target in stored.items()}
    yield Job("Open it and read one value", {"open": lambda: value(dataset)}, readers, right)
    for power in (4, 8):
        yield from _one_value(folder, power)


def _one_value(folder: Path, power: int) -> Iterator[Job]:
    """Chunks of one byte that go round and round a small file."""
    count, target = 10**power, folder / f"power-{power}.zarr"
    (file := folder / "bytes").write_bytes(bytes(range(251)))
    table = ChunkTable.build(
        (count,), [Source(file.as_uri())], offset=np.arange(count) % 251, size=1
    )
    dataset = VirtualDataset()
    dataset.add_array("v", chunked((count,), "u1", (1,), [codec("bytes")], table))
    write_dataset(dataset, target)
    del table, dataset

    def read() -> int:
        return zcs.open(target)["v"][count // 2]

    def traced() -> tuple[int, int]:
        tracemalloc.start()
        result = read(), tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return result

    name, right = f"Open 10^{power} chunks and read one value", equal_to(count // 2 % 251)
    yield Job(name, {"open": read}, {}, right)
    yield Job(
        f"{name}: peak memory",
        {"open": traced},
        {},
        lambda result: right(result[0]),
        measure=lambda result: result[1] / 1000,
        unit="kB",
    )
