"""Looking after datasets: validate, the older dialects, verify, relocate and relayout."""

import json
from collections.abc import Callable, Iterator
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any

import h5py
import jsonschema
import numpy as np
import zarr

import zchunkstore as zcs
from benchmarks.harness import Job
from benchmarks.validating import TABLE
from benchmarks.width import command, scaled

PLANE = (7, 11)
GROUP = {"zarr_format": 2}


def write_dialects(folder: Path, steps: int) -> dict[str, tuple[Path, Path]]:
    """By name, a dataset of one-value chunks, and the file that has its manifest."""
    values = np.arange(steps * 77, dtype="<i4").reshape(steps, *PLANE)
    values.tofile(source := folder / "values.bin")
    cells = {".".join(map(str, cell)): 4 * at for at, cell in enumerate(np.ndindex(values.shape))}
    plain = {key: {"offset": offset, "size": 4} for key, offset in cells.items()}
    array = GROUP | {
        "shape": values.shape, "chunks": [1, 1, 1], "dtype": "<i4", "order": "C", "fill_value": -1,
        "compressor": None, "filters": None, "dimension_separator": ".",
    }  # fmt: skip
    rooted = {f"v/{key}": entry for key, entry in plain.items()}
    turned = {key: {"size": 4, "offset": offset} for key, offset in cells.items()}
    manifests = {
        "versioned, indented, in another order": {
            "chunks": turned, "sources": [{"uri": source.as_uri()}], "zchunkstore": 1,
        },
        "the prototype": rooted | {"source": {"uri": str(source), "array_name": "/v"}},
    }  # fmt: skip
    found = {}
    for at, (name, manifest) in enumerate(manifests.items()):
        (node := folder / f"{at}.zarr/v").mkdir(parents=True)
        (node.parent / ".zgroup").write_text(json.dumps(GROUP))
        (node / ".zarray").write_text(json.dumps(array))
        (node / ".zchunkstore").write_text(json.dumps(manifest, indent=4))
        found[name] = node.parent, node / ".zchunkstore"
    documents = {
        "NASA's single document": ("nasa.json", {"v/.zchunkstore": plain}),
        "a sidecar": ("values.bin.zchunkstore", rooted),
    }
    for name, (file, members) in documents.items():
        (folder / file).write_text(json.dumps({".zgroup": GROUP, "v/.zarray": array} | members))
        found[name] = folder / file, folder / file
    return found


def by_jsonschema(file: Path) -> list[Any]:
    """Only the table's entries are checked, so that the peer is at its fastest."""
    document = json.loads(file.read_bytes())
    table = document.get("chunks") or document.get("v/.zchunkstore")
    table = table or {key: entry for key, entry in document.items() if key[-1].isdigit()}
    return list(jsonschema.Draft202012Validator(TABLE).iter_errors(table))


def require(expected: object, found: object) -> None:
    assert found == expected


def jobs(folder: Path, scale: float) -> Iterator[Job]:
    yield from _dialects(folder, scale)
    yield from _sources(folder, scaled(200, scale))
    yield from _relayout(folder / "plain.zarr", scaled(100, scale))


def _dialects(folder: Path, scale: float) -> Iterator[Job]:
    steps = scaled(390, scale)

    def one_value(dataset: Path) -> Any:
        root: Any = zcs.open(dataset)
        return root["v"][-1, 3, 5]

    for name, (dataset, file) in write_dialects(folder, steps).items():
        ours = {"Python": partial(zcs.validate, dataset)}
        peers = {"jsonschema": partial(by_jsonschema, file)} if scale <= 1 else {}
        yield Job(f"validate 30,000 entries: {name}", ours, peers, partial(require, []))
    expected = partial(require, (steps - 1) * 77 + 3 * 11 + 5)
    yield Job(
        "open that sidecar and read a value", {"open": partial(one_value, dataset)}, {}, expected
    )


def _sources(folder: Path, files: int) -> Iterator[Job]:
    """Each file has 3 variables of 12 chunks, and 80 kB."""
    (here := folder / "here").mkdir()
    there, dataset, random = folder / "there", folder / "files.zarr", np.random.default_rng(1)
    for at in range(files):
        with h5py.File(here / f"run{at}.h5", "w") as file:
            for name in "abc":
                values = random.integers(0, 5000, (3, 50, 70), dtype="i4")
                file.create_dataset(name, data=values, chunks=(1, 32, 48), compression="gzip")
    zcs.index(here / "*.h5", dataset, name_pattern="run{run}.h5")

    def passed(result: Any) -> None:
        assert result if not isinstance(result, str) else result.startswith("ok")

    def by_h5py() -> bool:
        for path in here.iterdir():
            with h5py.File(path) as file:
                assert all(file[name][:].size for name in file)
        return True

    ours: dict[str, Callable[[], Any]] = {
        "Python": partial(zcs.verify, dataset),
        "command line": partial(command, "verify", dataset),
    }
    yield Job("verify 200 files", ours, {}, passed)
    ours = {"Python": partial(zcs.verify, dataset, decode=True)}
    yield Job("verify 200 files and decode every chunk", ours, {"h5py": by_h5py}, passed)
    moves = cycle([(here, there), (there, here)])

    def move() -> None:
        old, new = next(moves)
        old.rename(new)
        zcs.relocate(dataset, {old: new})

    def check(_: None) -> None:
        root: Any = zcs.open(dataset)
        np.testing.assert_array_equal(root["c"][-1], values)

    yield Job("relocate 200 files", {"Python": move}, {}, check)


def _relayout(store: Path, steps: int) -> Iterator[Job]:
    values = np.arange(steps * 20 * 9, dtype="i4").reshape(steps, 20, 9)
    zarr.create_array(store, data=values[:1], chunks=(1, 4, 3), zarr_format=2).resize(values.shape)
    for first in list(store.glob("0.*")):
        for step in range(1, steps):
            (store / f"{step}{first.name[1:]}").write_bytes(first.read_bytes())
    layouts: Any = cycle(["nested", "flat"])
    ours = {"Python": lambda: zcs.relayout(store, next(layouts))}

    def check(_: Any) -> None:
        np.testing.assert_array_equal(zarr.open_array(store)[-1], values[0])

    yield Job("relayout 1,500 chunks", ours, {}, check)
