"""Datasets, and ways to watch and to break writes."""

import json
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import jsonschema
import numpy as np
import xarray as xr

from zchunkstore.collection import Date, create_collection
from zchunkstore.sources.fetcher import Fetcher

START = np.datetime64("2022-01-30", "ns")
HOUR = np.timedelta64(1, "h")
_SCHEMAS = {
    ".zcollection": "collection",
    ".grouping": "grouping",
    ".zmetadata": "partition",
    ".view": "view",
}


def swath(hours, version=0):
    """A row for each hour after START. Every value tells its row and its version."""
    hours = np.asarray(hours, np.int64)
    return xr.Dataset(
        {
            "height": ("time", hours + version / 8, {"units": "m"}),
            "wave": (
                ("time", "pixel"),
                np.add.outer(hours * 100, [1, 2, 3]).astype("i4") + version,
            ),
            "cycle": ("time", (hours // 24).astype("i2")),
        },
        {"time": START + hours * HOUR, "pixel": [10, 20, 30]},
        {"mission": "test"},
    )


def daily(location, *inserts, **options):
    collection = create_collection(
        location, swath([0]), axis="time", partitioning=Date("time", "D"), **options
    )
    for dataset in inserts:
        collection.insert(dataset)
    return collection


def joined(*datasets):
    return xr.concat(datasets, "time", data_vars="minimal").sortby("time")


def files_in(folder):
    found = (file for file in folder.rglob("*") if file.is_file() and ".locks" not in file.parts)
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in found}


@contextmanager
def watching(*methods, before=lambda uri: None):
    """The URIs that these methods of any Fetcher are called with."""
    seen = []

    def wrap(original):
        def method(self, uri, *arguments):
            seen.append(uri)
            before(uri)
            return original(self, uri, *arguments)

        return method

    with mock.patch.multiple(Fetcher, **{name: wrap(getattr(Fetcher, name)) for name in methods}):
        yield seen


class Killed(BaseException):
    pass


@contextmanager
def killed_after(writes):
    """No write after that many goes through, as if the process had died."""

    def count(uri):
        if next(numbers) >= writes:
            raise Killed

    numbers = iter(range(10**9))
    with watching("put", "delete", before=count):
        yield


def validate_documents(folder):
    """Check every document below `folder` against its schema, and return their names."""
    found = [file for file in folder.rglob(".*") if file.name in _SCHEMAS]
    for file in found:
        schema = Path(__file__).parents[2] / f"schemas/v1/{_SCHEMAS[file.name]}.schema.json"
        jsonschema.validate(json.loads(file.read_text()), json.loads(schema.read_text()))
    return {file.name for file in found}
