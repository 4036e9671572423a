"""Collections: stored and virtual partitions, and views. `ZCOLLECTION_PYTHON` adds the peer."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import zchunkstore as zcs
from benchmarks.harness import Job
from benchmarks.width import scaled
from benchmarks.width.archives import check_days, field, write_archive, writer
from tests.collection import peer

ROWS = 3001
"""In each pass of a satellite, which is a partition."""
PASSES = zcs.Sequence(["cycle", "track"])
COMPRESSOR = {"id": "zstd", "level": 1}


def passes(first: int, end: int) -> xr.Dataset:
    row = np.arange(first * ROWS, end * ROWS)
    columns = {
        "cycle": (row // ROWS // 25).astype("i2"),
        "track": (row // ROWS % 25).astype("i2"),
        "height": (row % 977).astype("f4"),
        "range": row * 0.25,
        "flags": (row % 7).astype("u1"),
    }
    variables: dict[str, Any] = {name: ("time", values) for name, values in columns.items()}
    variables["echo"] = ("time", "gate"), np.add.outer(row % 50, np.arange(13)).astype("i2")
    return xr.Dataset(
        variables, {"time": np.datetime64("2023-01-01", "ns") + row * np.timedelta64(1, "s")}
    )


def total(dataset: xr.Dataset) -> list[Any]:
    """As tests/collection/zcollection_peer.py has it."""
    sums = {name: float(dataset[name].values[::997].sum()) for name in dataset}
    return [dataset.sizes["time"], sums]


def equals(expected: object) -> Callable[[Any], None]:
    return partial(np.testing.assert_equal, desired=expected)


def jobs(folder: Path, scale: float) -> Iterator[Job]:
    """The usual collection has 31 partitions, or 13 files."""
    number = scaled(30, scale) + 1
    rows, path = passes(0, number), folder / "ours"

    def insert(target: Path) -> None:
        zcs.create_collection(target, rows, "time", PASSES, compressor=COMPRESSOR).insert(rows)

    insert(path)
    # At ten times the size, zcollection would take minutes.
    with peer.zcollection() if peer.PYTHON and scale <= 1 else nullcontext() as call:
        out, file = partial(writer, folder / "out", ""), peer.save(rows, folder / "rows.npz")

        def they_insert(target: Path) -> None:
            call("create", path=target, file=file, sequence=PASSES.variables, compressor=COMPRESSOR)  # type: ignore[misc]

        yield Job(
            "insert 31 partitions of 7 variables",
            {"Python": out(insert)},
            {"zcollection": out(they_insert)} if call else {},
            lambda target: xr.testing.assert_equal(zcs.open_collection(target).query(), rows),
        )
        if call:
            they_insert(folder / "theirs")
        yield from _reading(path, rows, call and partial(call, "total", path=folder / "theirs"))
    yield from _changing(path, rows, number)
    yield from _views(folder / "view", path)
    yield from _virtual(folder, scaled(12, scale) + 1)


def _reading(path: Path, rows: xr.Dataset, they_load: Any) -> Iterator[Job]:
    def query(*filters: str, **options: Any) -> xr.Dataset:
        return zcs.open_collection(path).query(*filters, **options)

    def load(text: str) -> list[Any]:
        return total(query(text).load())

    for name, text, wanted in (
        ("everything", "cycle >= 0", rows),
        ("one track of every cycle", "track == 1", rows.isel(time=rows.track == 1)),
    ):
        ours: dict[str, Callable[[], Any]] = {"xarray": partial(load, text)}
        if wanted is rows:
            ours["Dask"] = lambda: total(query(dask=True).compute())
        peers = {"zcollection": partial(they_load, filters=text)} if they_load else {}
        yield Job(f"query {name}", ours, peers, equals(total(wanted)))
    collection = zcs.open_collection(path)
    ours = {"Python": lambda: sum(collection.map(lambda part: int(part.flags.sum())).values())}
    yield Job("map", ours, {}, equals(int(rows.flags.sum())))


def _changing(path: Path, rows: xr.Dataset, number: int) -> Iterator[Job]:
    collection, extra = zcs.open_collection(path), passes(number, number + 1)

    def append_and_drop() -> Any:
        collection.insert(extra)
        return collection.drop_partitions(f"cycle == {number // 25} and track == {number % 25}")

    name = f"cycle={number // 25}/track={number % 25}"
    yield Job("append a partition and drop it", {"Python": append_and_drop}, {}, equals([name]))
    shifts = count(1)

    def upsert() -> int:
        collection.insert(
            rows.isel(time=[5]).assign(height=("time", np.float32([shift := next(shifts)])))
        )
        return shift

    def update() -> int:
        shift = next(shifts)
        collection.update(lambda part: {"height": part.flags * 0.0 + shift}, variables="flags")
        return shift

    def check(shift: int) -> None:
        assert collection.query("cycle == 0").height[5] == shift

    yield Job("replace one row", {"Python": upsert}, {}, check)
    yield Job("update a variable", {"Python": update}, {}, check)


def _views(path: Path, base: Path) -> Iterator[Job]:
    view, factors = zcs.create_view(path, base), count(2)
    view.add_variable("scaled")
    ranges = zcs.open_collection(base).query().range.values

    def update() -> int:
        factor = next(factors)
        view.update(lambda part: {"scaled": part.range * factor}, variables="range", depth=1)
        return factor

    def query() -> Any:
        return zcs.open_view(path).query(variables="scaled").scaled.values

    name = "update a view, with neighbours"
    yield Job(name, {"Python": update}, {}, lambda factor: equals(ranges * factor)(query()))
    yield Job("query a view", {"xarray": query}, {}, equals(ranges * update()))


def _virtual(folder: Path, files: int) -> Iterator[Job]:
    paths, days = write_archive(folder / "files", files, own_ways=True)
    model, path = xr.load_dataset(paths[0]), folder / "virtual"

    def create(target: Path) -> zcs.Collection:
        return zcs.create_collection(target, model, "time", zcs.Date("time", "Y"))

    def insert(target: Path) -> None:
        create(target).insert_files(paths)

    def series() -> Any:
        return zcs.open_collection(path).query(variables="pr").pr[:, 11, 5].values

    def by_xarray() -> Any:
        return np.concatenate([xr.open_dataset(file).pr[:, 11, 5].values for file in paths])

    out = partial(writer, folder / "out", "")

    def check(target: Path) -> None:
        check_days(days, zcs.open_collection(target).query)

    yield Job("insert 13 files by reference", {"Python": out(insert)}, {}, check)
    insert(path)
    expected = equals(field("pr", np.arange(days))[:, 11, 5])
    peers = {"xarray, file by file": by_xarray}
    yield Job("query a pixel series of those", {"xarray": series}, peers, expected)
