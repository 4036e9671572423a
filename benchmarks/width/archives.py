"""Many files as one: combining, reading, updating, and converting to and from the peers' forms."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import netCDF4
import numpy as np
import xarray as xr
import zarr

import zchunkstore as zcs
from benchmarks.combining import through_kerchunk
from benchmarks.harness import Contender, Job
from benchmarks.width import command, scaled

NAMES = ("tas", "pr", "huss", "psl", "uas", "vas")
GRID = {"lat": 19, "lon": 37}
START = np.datetime64("1990-01-01")

Peers = Callable[[str, Contender], dict[str, Contender]]


def field(name: str, days: Any) -> Any:
    """Whole numbers, which packing does not round."""
    cells = np.arange(19 * 37).reshape(19, 37)
    return (np.add.outer(np.multiply(days, 7), cells) + NAMES.index(name)) % 1000


def write_file(path: Path, days: range, *, own_ways: bool) -> None:
    """With `own_ways`, the file has its own epoch and packing, and a padded last chunk."""
    epoch = days[0] * own_ways
    with netCDF4.Dataset(path, "w") as file:
        file.history = f"written for day {days[0]}"
        for name, length in {"time": len(days), "nv": 2, **GRID}.items():
            file.createDimension(name, length)
        for name, length in GRID.items():
            file.createVariable(name, "f4", (name,))[:] = np.arange(length)
        time = file.createVariable("time", "f8", ("time",))
        time.setncatts({"units": f"days since {START + epoch}", "bounds": "time_bnds"})
        time[:] = np.subtract(days, epoch)
        file.createVariable("time_bnds", "f8", ("time", "nv"))[:] = time[:][:, None] + [0, 1]
        for name in NAMES:
            variable = file.createVariable(
                name, "i2", ("time", *GRID), zlib=True, complevel=1, fill_value=-32767,
                chunksizes=(8 if own_ways else 1, 10, 37),
            )  # fmt: skip
            variable.setncatts({"units": "1", "add_offset": float(epoch % 97), "scale_factor": 0.5})
            variable[:] = field(name, days)


def write_archive(folder: Path, files: int, *, own_ways: bool) -> tuple[list[str], int]:
    """The files, and how many days they have."""
    folder.mkdir()
    edges = np.cumsum([0, *(28 + at % 4 * own_ways for at in range(files))]).tolist()
    paths = [folder / f"{at:05}.nc" for at in range(files)]
    for path, first, end in zip(paths, edges, edges[1:], strict=False):
        write_file(path, range(first, end), own_ways=own_ways)
    return list(map(str, paths)), edges[-1]


def check_days(days: int, result: Any) -> None:
    """`result` is where we wrote a dataset, or opens what was written in another form."""
    dataset = result() if callable(result) else xr.open_dataset(result, engine="zchunkstore")
    np.testing.assert_array_equal(dataset.time, START + np.arange(days))
    picks = [0, days // 2, days - 1]
    np.testing.assert_array_equal(dataset.psl[picks], field("psl", picks))


def writer(folder: Path, suffix: str, write: Callable[[Path], Any]) -> Callable[[], Any]:
    """Each call writes to a new place, and returns that, or what `write` does."""
    folder.mkdir(exist_ok=True)
    return lambda: write(target := folder / f"{uuid4()}{suffix}") or target


def by_kerchunk(paths: list[str]) -> Callable[[], xr.Dataset]:
    from kerchunk.combine import MultiZarrToZarr
    from kerchunk.hdf import SingleHdf5ToZarr

    singles = [SingleHdf5ToZarr(path, inline_threshold=0).translate() for path in paths]
    joined = MultiZarrToZarr(singles, concat_dims=["time"], identical_dims=list(GRID))
    return partial(through_kerchunk, joined.translate())


def registry() -> Any:
    from obspec_utils.registry import ObjectStoreRegistry
    from obstore.store import LocalStore

    return ObjectStoreRegistry({"file://": LocalStore()})


def virtual_dataset(references: Path) -> xr.Dataset:
    from virtualizarr import open_virtual_dataset, parsers

    is_json = references.suffix == ".json"
    parser = parsers.KerchunkJSONParser() if is_json else parsers.KerchunkParquetParser()
    return open_virtual_dataset(references.as_uri(), registry(), parser)


def through_icechunk(path: Path, sources: Path) -> xr.Dataset:
    import icechunk

    repository = icechunk.Repository.open(
        icechunk.local_filesystem_storage(str(path)),
        authorize_virtual_chunk_access={f"{sources.as_uri()}/": None},
    )
    return xr.open_zarr(repository.readonly_session("main").store, consolidated=False, chunks=None)


def to_icechunk(virtual: xr.Dataset, sources: Path, target: Path) -> None:
    import icechunk

    config, store = (
        icechunk.RepositoryConfig.default(),
        icechunk.local_filesystem_store(str(sources)),
    )
    config.set_virtual_chunk_container(
        icechunk.VirtualChunkContainer(f"{sources.as_uri()}/", store)
    )
    repository = icechunk.Repository.create(icechunk.local_filesystem_storage(str(target)), config)
    repository.save_config()
    session = repository.writable_session("main")
    virtual.vz.to_icechunk(session.store)
    session.commit("references")


def jobs(folder: Path, scale: float) -> Iterator[Job]:
    """The usual archive has 25 months, each with 6 variables of 56 chunks if they are alike."""
    files = scaled(24, scale) + 1
    yield from _alike(folder, files)
    yield from _unlike(folder, files)


def _alike(folder: Path, files: int) -> Iterator[Job]:
    paths, days = write_archive(folder / "alike", files, own_ways=False)
    out, check = partial(writer, folder / "out", ".zarr"), partial(check_days, days)
    ours = {
        "Python": out(lambda target: zcs.index(paths, target, concat_dim="time")),
        "command line": out(lambda to: command("index", *paths, "-o", to, "--concat-dim", "time")),
    }

    def peers(name: str, contender: Contender) -> dict[str, Contender]:
        """At ten times the size, they would take minutes."""
        return {name: contender} if files < 100 else {}

    theirs = peers("kerchunk", partial(by_kerchunk, paths))
    yield Job("combine 25 files that are alike", ours, theirs, check)
    zcs.index(paths[:-1], dataset := folder / "out/alike.zarr", concat_dim="time")

    def adding(add: Callable[[Path], Any]) -> Callable[[], Any]:
        return out(lambda target: add(shutil.copytree(dataset, target)))

    ours = {"Python": adding(lambda target: zcs.update(target, paths[-1]))}
    yield Job("copy the dataset and add a file", ours, {}, check)
    zcs.update(dataset, paths[-1])
    yield from _converting(folder, dataset, check, peers)


def _converting(
    folder: Path, dataset: Path, check: Callable[[Any], None], peers: Peers
) -> Iterator[Job]:
    out, sources = partial(writer, folder / "out"), folder / "alike"
    forms = {"JSON": folder / "references.json", "Parquet": folder / "references.parquet"}
    for references in forms.values():
        zcs.convert(dataset, references)
    virtual = virtual_dataset(forms["JSON"])

    def they_write(form: str, target: Path) -> None:
        virtual.vz.to_kerchunk(str(target), form)

    def they_read(references: Path) -> Callable[[], xr.Dataset]:
        found = virtual_dataset(references)
        return lambda: through_kerchunk(found.vz.to_kerchunk(format="dict"))

    for form, references in forms.items():
        yield Job(
            f"convert to kerchunk {form}",
            {"Python": out(references.suffix, partial(zcs.convert, dataset))},
            peers("VirtualiZarr", out(references.suffix, partial(they_write, form.lower()))),
            lambda path: check(partial(through_kerchunk, str(path))),
        )
        ours = {"Python": out(".zarr", partial(zcs.convert, references))}
        theirs = peers("VirtualiZarr", partial(they_read, references))
        yield Job(f"convert from kerchunk {form}", ours, theirs, check)
    ours = {"Python": out(".zarr", partial(zcs.from_virtualizarr, virtual))}
    yield Job("convert from VirtualiZarr", ours, {}, check)
    yield Job(
        "convert to Icechunk",
        {"Python": out(".icechunk", partial(zcs.convert, dataset))},
        peers("VirtualiZarr", out(".icechunk", partial(to_icechunk, virtual, sources))),
        lambda path: check(partial(through_icechunk, path, sources)),
    )


def _unlike(folder: Path, files: int) -> Iterator[Job]:
    paths, days = write_archive(folder / "unlike", files, own_ways=True)
    out, dataset = partial(writer, folder / "out", ".zarr"), folder / "unlike.zarr"
    ours = {"Python": out(lambda target: zcs.index(paths, target, concat_dim="time"))}
    name = "combine 25 files with their own lengths, packing and epochs"
    yield Job(name, ours, {}, partial(check_days, days))
    zcs.index(paths, dataset, concat_dim="time")

    def by_netcdf() -> Any:
        found = []
        for path in paths:
            with netCDF4.Dataset(path) as file:
                found.append(file["pr"][:, 11, 5])
        return np.concatenate(found)

    def series(root: Any) -> Any:
        return np.asarray(root["pr"][:, 11, 5])

    ours = {
        "open": lambda: series(zcs.open(dataset)),
        "zarr": lambda: series(zarr.open_group(zcs.FileChunkStore(dataset), mode="r")),
        "xarray": lambda: series(xr.open_dataset(dataset, engine="zchunkstore")),
    }
    check = partial(np.testing.assert_array_equal, field("pr", np.arange(days))[:, 11, 5])
    yield Job("open those and read a pixel series", ours, {"netCDF4": by_netcdf}, check)
