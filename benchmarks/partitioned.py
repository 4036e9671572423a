"""Collections beside zcollection: 365 daily partitions, 100 MB, the same compression.

zcollection runs in the Python that `ZCOLLECTION_PYTHON` names, on a cluster of two threads that
has already started. Its arrays stay in its process, so it pays nothing to hand them over.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from benchmarks.harness import Job
from tests.collection import peer
from zchunkstore.collection import Date, create_collection, open_collection

COMPRESSOR = {"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 1, "blocksize": 0}


def _year() -> xr.Dataset:
    steps, random = np.arange(365 * 8640), np.random.default_rng(0)
    times = np.datetime64("2022-01-01", "ns") + steps * np.timedelta64(10, "s")
    columns = {
        name: ("time", (np.sin(steps / period) + random.normal(0, 0.1, len(steps))).round(3))
        for name, period in (("height", 500), ("wind", 900), ("wave", 70))
    }
    return xr.Dataset(columns, {"time": times})


def _total(dataset: xr.Dataset) -> list[Any]:
    sums = {name: float(dataset[name].values[::997].sum()) for name in dataset}
    return [dataset.sizes["time"], sums]


def _timed(function: Callable[[Path], object], path: Path) -> tuple[float, Path]:
    start = time.perf_counter()
    function(path)
    return time.perf_counter() - start, path


def _require_equal(expected: object, found: object) -> None:
    assert found == expected


def jobs(folder: Path) -> Iterator[Job]:
    year, ours, theirs = _year(), folder / "ours", folder / "theirs"

    def insert(path: Path) -> None:
        create_collection(path, year, "time", Date("time", "D"), compressor=COMPRESSOR).insert(year)

    def query(path: Path, filters: str | None) -> list[Any]:
        return _total(open_collection(path).query(filters).load())

    with peer.zcollection() if peer.PYTHON else nullcontext() as call:

        def they_insert(path: Path) -> None:
            call("create", path=path, file=file, date="D", compressor=COMPRESSOR)

        if call:
            call("prepare", file=(file := peer.save(year, folder / "year.npz")))
        # Once each, because zcollection takes so long.
        yield Job(
            "insert 365 partitions, 100 MB",
            {"collection": partial(_timed, insert, ours)},
            {"zcollection": partial(_timed, they_insert, theirs)} if call else {},
            lambda result: xr.testing.assert_equal(open_collection(result[1]).query(), year),
            target=3,
            measure=lambda result: 1000 * result[0],
        )
        for write, path in [(insert, ours), *[(they_insert, theirs)] * bool(call)]:
            if not path.exists():
                write(path)
        march = year.sel(time="2022-03")
        for name, filters, rows in (("the year", None, year), ("one month", "month == 3", march)):
            contenders, peers = {"collection": partial(query, ours, filters)}, {}
            if call:
                contenders["zcollection's files"] = partial(query, theirs, filters)
                load = partial(call, "total", path=theirs, filters=filters)
                peers = {"zcollection": load, "zcollection, delayed": partial(load, delayed=True)}
            yield Job(f"query {name}", contenders, peers, partial(_require_equal, _total(rows)))
