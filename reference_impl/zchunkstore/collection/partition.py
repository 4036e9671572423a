"""One committed state of a partition: the document `.zmetadata`."""

import hashlib
import math
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

from zchunkstore.collection.errors import InvalidCollectionError
from zchunkstore.collection.folder import Folder
from zchunkstore.collection.schema import EXTENSION, VERSION, extension_of
from zchunkstore.core.documents import Json, dump_json, parse_json
from zchunkstore.core.errors import InvalidNameError, LimitExceededError
from zchunkstore.core.grid import grid_shape
from zchunkstore.dataset.metadata import parse_shapes
from zchunkstore.dataset.virtual import safe_name

RECORD = ".zmetadata"
IMMUTABLE = ".immutable"
MAX_CHUNKS = 2**20
_CHECKSUM_TYPES = {int, type(None)}

Fingerprint = Mapping[str, str]
"""A digest of each variable of a partition."""


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


@lru_cache(maxsize=1024)
def _grid(shape: tuple[int, ...], chunks: tuple[int, ...]) -> tuple[int, ...]:
    grid = grid_shape(*parse_shapes(list(shape), list(chunks)))
    if math.prod(grid) > MAX_CHUNKS:
        raise LimitExceededError(f"an array of a partition may have {MAX_CHUNKS} chunks at most")
    return grid


@dataclass(frozen=True)
class StoredArray:
    zarray: Json
    zattrs: Json
    checksums: Sequence[int | None] | None
    """The CRC-32 of each chunk, or None for one that is absent. zcollection records none."""

    def __post_init__(self) -> None:
        if self.zarray.get("dimension_separator") not in (None, ".", "/"):
            raise ValueError("a dimension_separator is a dot or a slash")
        names = self.zattrs["_ARRAY_DIMENSIONS"]
        if list(map(type, names)) != [str] * len(self.zarray["shape"]):
            raise ValueError("_ARRAY_DIMENSIONS must have a name for each dimension")

    @property
    def grid(self) -> tuple[int, ...]:
        return _grid(tuple(self.zarray["shape"]), tuple(self.zarray["chunks"]))

    def key(self, coordinates: Sequence[int]) -> str:
        separator: str = self.zarray.get("dimension_separator") or "."
        return separator.join(map(str, coordinates)) or "0"

    def keys(self) -> list[str]:
        return [self.key(coordinates) for coordinates in product(*map(range, self.grid))]


class Segment(NamedTuple):
    """Rows of an indexed file."""

    granule: str
    start: int
    stop: int


@dataclass(frozen=True)
class Partition:
    path: str
    rows: int
    """0 while it is being created or dropped, when it counts as absent."""
    arrays: Mapping[str, StoredArray] = field(default_factory=dict)
    segments: Sequence[Segment] = ()
    virtual: Sequence[str] = ()
    """The variables that have no array, because they are in the segments."""
    span: Sequence[str] | None = None
    """The least and the greatest stored number of the axis."""
    computed_from: Mapping[str, Mapping[str, Fingerprint]] = field(default_factory=dict)
    """In a view, for each variable: the partitions of the base that it was computed from."""
    foreign: str | None = None
    """If zcollection wrote it: the digest of its `.zmetadata`."""
    interrupted: bool = field(default=False, compare=False)
    """A writer has begun to replace it, so that some chunks may be only in `.retired`."""

    def checksums(self) -> dict[str, int]:
        """By each chunk's path in the partition."""
        return {
            f"{name}/{key}": checksum
            for name, array in self.arrays.items()
            for key, checksum in zip(array.keys(), array.checksums or (), strict=False)
            if checksum is not None
        }

    def without(self, names: Container[str]) -> "Partition":
        virtual = tuple(name for name in self.virtual if name not in names)
        return replace(
            self,
            arrays={name: array for name, array in self.arrays.items() if name not in names},
            segments=self.segments if virtual else (),
            virtual=virtual,
            computed_from={n: item for n, item in self.computed_from.items() if n not in names},
        )

    def zarr_documents(self) -> dict[str, Json]:
        documents: dict[str, Json] = {".zgroup": {"zarr_format": 2}, ".zattrs": {}}
        for name, array in self.arrays.items():
            documents |= {f"{name}/.zarray": array.zarray, f"{name}/.zattrs": array.zattrs}
        return documents

    def record(self) -> bytes:
        checksums = {name: array.checksums for name, array in self.arrays.items()}
        extension: Json = {"version": VERSION, "rows": self.rows, "checksums": checksums}
        optional = ("segments", "virtual", "span", "computed_from", "interrupted")
        extension |= {name: getattr(self, name) for name in optional if getattr(self, name)}
        # zcollection would return a mix of two states, or lose variables. This makes it refuse.
        form: Any = 1
        if self.interrupted or self.segments:
            state = "is being rewritten" if self.interrupted else "is virtual"
            form = f"this partition {state}, and only zchunkstore can read it"
        return dump_json(
            {
                EXTENSION: extension,
                "zarr_consolidated_format": form,
                "metadata": self.zarr_documents(),
            }
        )


def parse_partition(folder: Folder, path: str, data: bytes, dimension: str) -> Partition:
    with folder.parsing(path, RECORD):
        document = parse_json(data)
        listed, extension = document["metadata"], extension_of(document)
        arrays = {}
        for name in (key.removesuffix("/.zarray") for key in listed if key.endswith("/.zarray")):
            checksums = extension["checksums"][name] if extension else None
            array = StoredArray(listed[f"{name}/.zarray"], listed[f"{name}/.zattrs"], checksums)
            if (math.prod(array.grid) != len(checksums or ()) and extension) or not (
                set(map(type, checksums or ())) <= _CHECKSUM_TYPES
            ):
                raise ValueError(f"{name} must have a checksum for each chunk")
            arrays[_checked(name)] = array
        if not extension:
            return Partition(path, count_rows(arrays, dimension), arrays, foreign=digest(data))
        if (rows := int(extension["rows"])) < 0 or rows != extension["rows"]:
            raise ValueError("its rows must be a whole number, 0 or more")
        segments = [Segment(*segment) for segment in extension.get("segments", ())]
        lengths = [stop - start for granule, start, stop in segments if _checked(granule)]
        if segments and (sum(lengths) != rows or min(lengths) < 1):
            raise ValueError("its segments do not add up to its rows")
        return Partition(
            path,
            rows,
            arrays,
            tuple(segments),
            tuple(map(str, extension["virtual"])) if segments else (),
            extension.get("span"),
            extension.get("computed_from", {}),
            interrupted=bool(extension.get("interrupted")),
        )


def _checked(name: str) -> str:
    if name != safe_name(name):
        raise InvalidNameError(f"{name!r} cannot name a folder")
    return name


def count_rows(arrays: Mapping[str, StoredArray], dimension: str) -> int:
    """The length along `dimension`. `.immutable` has no such dimension, and counts as one row."""
    for array in arrays.values():
        if dimension in (dimensions := array.zattrs["_ARRAY_DIMENSIONS"]):
            return int(array.zarray["shape"][dimensions.index(dimension)])
    return int(bool(arrays))


def read_partition(folder: Folder, path: str, dimension: str) -> Partition | None:
    """The committed state, even if it has no rows. None if there is no such partition."""
    # Our writers create `.zmetadata` first and delete it last, but may do so between two looks.
    for _ in range(3):
        if (data := folder.get(path, RECORD)) is not None:
            return parse_partition(folder, path, data, dimension)
        if all(name.startswith(".") for name in folder.names_if_listable(path)):
            return None
    raise InvalidCollectionError(
        f"{folder.show(path)} has arrays but no {RECORD}. Restore it, or drop the partition",
        "COL-008",
    )
