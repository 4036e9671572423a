"""Cases for writers that index a file. Each file is written by its format's own library."""

import io
import tempfile
from collections.abc import Callable
from typing import Any

import h5py
import numpy as np
from scipy.io import netcdf_file

from conformance.generators.kit import steps
from conformance.generators.kit.files import sparse
from conformance.generators.kit.suite import Added, Suite
from conformance.generators.writer import has_file, inspect

INDEX = steps.ask("index", {}, source="${file}/source")
_FAR = 2**31


def hdf5(fill: Callable[[h5py.File], object], **options: Any) -> tuple[bytes, Any]:
    """A file, and what h5py reads from its array `v`."""
    buffer = io.BytesIO()
    with h5py.File(buffer, "w", **options) as file:
        fill(file)
    with h5py.File(buffer) as file:
        return buffer.getvalue(), file["v"][...]


def netcdf3(values: Any, records: bool) -> tuple[bytes, Any]:
    buffer = io.BytesIO()
    with netcdf_file(buffer, "w") as file:
        file.createDimension("t", None if records else len(values))
        file.createDimension("x", values.shape[1])
        for name, numbers in (("u", ~values), ("v", values)):
            file.createVariable(name, values.dtype, ("t", "x"))[:] = numbers
        file.flush()
        return buffer.getvalue(), values


def generate(suite: Suite) -> None:
    values = suite.values("index", (5, 7), "int16")

    def add(name: str, text: str, made: tuple[bytes, Any], **more: Any) -> Added:
        read_back = inspect({"values": steps.values(made[1]), **more}, path="v", decode=True)
        return suite.case(
            f"index-{name}", text, "WRT-010 WRT-001", {"source": made[0]}, INDEX, read_back,
            optional=True,
        )  # fmt: skip

    def stored(data: Any = values, **options: Any) -> Callable[[h5py.File], object]:
        return lambda file: file.create_dataset("v", data=data, track_times=False, **options)

    def partly_written(file: h5py.File) -> None:
        options = {"chunks": (2, 3), "fillvalue": -7, "track_times": False}
        file.create_dataset("v", (5, 7), "int16", **options)[2:4, 3:6] = values[2:4, 3:6]

    compact = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    compact.set_layout(h5py.h5d.COMPACT)
    large = suite.values("index-large", (40, 60), "int32")
    add(
        "hdf5-contiguous",
        "Contiguous HDF5 data is not copied.",
        hdf5(stored(large)),
        inline_bytes=0,
    )
    add("hdf5-edge-chunks", "HDF5 chunks that reach past both edges.", hdf5(stored(chunks=(2, 3))))
    add("hdf5-deflate-shuffle", "HDF5 chunks that are shuffled and deflated.",
        hdf5(stored(chunks=(3, 4), compression="gzip", shuffle=True)))  # fmt: skip
    add("hdf5-big-endian", "Big-endian floats in HDF5.", hdf5(stored(values.astype(">f4"))))
    add("hdf5-unwritten", "Most HDF5 chunks were never written.", hdf5(partly_written))
    add("hdf5-compact", "HDF5 data inside the object header.", hdf5(stored(dcpl=compact)))
    add("hdf5-scalar", "An HDF5 scalar.", hdf5(stored(np.float64(2.5))))
    add(
        "hdf5-user-block",
        "HDF5 after a user block.",
        hdf5(stored(chunks=(2, 3)), userblock_size=512),
    )
    add("netcdf3-records", "Two interleaved netCDF3 record variables, with padding.",
        netcdf3(values, records=True))  # fmt: skip
    _complex_fill(suite)
    _changing_source(suite, values)
    whole = add("netcdf3-fixed", "netCDF3 variables of fixed size.", netcdf3(values, records=False))
    for name, text, files, code in (
        ("missing", "There is no such file.", {}, "source-missing"),
        ("unknown-format", "The file is random bytes.",
         {"source": b"\0\1" + suite.random("noise").bytes(300)}, "unknown-format"),
        ("truncated", "The netCDF3 file ends inside its last variable.",
         {"source": whole.files["source"][:-20]}, "malformed-source"),
    ):  # fmt: skip
        suite.case(
            f"index-{name}", text, "WRT-011", files, steps.fails(INDEX, code),
            has_file("zarr.json", None), twin=whole, optional=True,
        )  # fmt: skip


def _complex_fill(suite: Suite) -> None:
    def fill(file: h5py.File) -> None:
        array = file.create_dataset("v", data=np.complex64([1 + 2j]), track_times=False)
        array.attrs["_FillValue"] = np.complex64(complex(-9, np.nan))

    written = {"metadata": {"attributes": {"_FillValue": [-9, "NaN"]}}}
    suite.case(
        "index-complex-fill", "An HDF5 array has a complex _FillValue.", "TYP-004",
        {"source": hdf5(fill)[0]}, INDEX, inspect(written, path="v"), optional=True,
    )  # fmt: skip


def _changing_source(suite: Suite, values: Any) -> None:
    """The file is more than a server sends at once, so no writer can do with one request."""
    with tempfile.TemporaryFile() as stored:
        with h5py.File(stored, "w", userblock_size=_FAR) as file:
            file.create_dataset("v", data=values, track_times=False)
        stored.seek(_FAR)
        tail = stored.read()
    files = {"source": sparse(_FAR + len(tail), {_FAR: tail})}
    index = steps.ask("index", {}, source="${http}/source")
    twin = suite.case(
        "index-over-http", "HDF5 on a web server, after a user block of 2 GiB.", "INT-007 WRT-010",
        files, index, inspect({"values": steps.values(values)}, path="v", decode=True),
        optional=True,
    )  # fmt: skip
    suite.case(
        "index-while-changing", "Each answer has another ETag.", "INT-007", files,
        steps.fails(index, "source-changed"), has_file("zarr.json", None),
        serve={"faults": [{"kind": "new-etag", "file": "source"}]}, twin=twin, optional=True,
    )  # fmt: skip
