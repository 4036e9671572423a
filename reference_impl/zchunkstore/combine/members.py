"""One file as combining sees it: its references, and the values that decide where it goes."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from zchunkstore.arrays.reader import Reader
from zchunkstore.combine.decoding import FLOAT64, Decoding, decoding_of, rounds
from zchunkstore.combine.recipe import Recipe
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import located
from zchunkstore.core.keys import join_path
from zchunkstore.core.manifest import Manifest
from zchunkstore.core.ranges import Values
from zchunkstore.core.source import Source
from zchunkstore.core.uris import display
from zchunkstore.dataset.datatypes import encode_values
from zchunkstore.dataset.metadata import ArrayMetadata
from zchunkstore.dataset.virtual import VirtualDataset
from zchunkstore.sources.fetcher import Access, Fetcher

_SMALL = 1024
"""Elements. A variable that is no dimension's coordinate is copied only up to this size."""
_BLOCK = 4 * 2**20


class Role(Enum):
    DATA = "data"
    INDEX = "index"
    """The coordinate of a dimension, or the bounds of one."""
    AUXILIARY = "auxiliary"
    """Any other coordinate, bounds or grid mapping."""


@dataclass(frozen=True, eq=False)
class Description:
    """Files that describe a variable alike share one of these, so it is studied once."""

    metadata: ArrayMetadata
    role: Role

    @cached_property
    def dims(self) -> tuple[str, ...]:
        names = self.metadata.dimension_names or [None] * len(self.metadata.shape)
        return tuple(name or f"dim_{at}" for at, name in enumerate(names))

    @cached_property
    def decoding(self) -> Decoding:
        return decoding_of(self.metadata.dtype, self.metadata.attributes)

    @cached_property
    def is_time(self) -> bool:
        """Whether it holds instants or durations, whose units can be converted."""
        found = self.metadata.attributes
        return self.metadata.dtype.kind in "iuf" and (
            " since " in str(found.get("units"))
            or str(found.get("dtype")).startswith("timedelta64")
            or str(found.get("standard_name")) == "forecast_period"
        )


@dataclass(eq=False, slots=True)
class Variable:
    description: Description
    manifest: Manifest | None = None
    values: Values | None = None
    """Raw values, for coordinates and other small things. They need no manifest."""
    digest: str | None = None
    """Of the decoded values, once they had to be compared with another file's."""


@dataclass(eq=False, slots=True)
class Member:
    file: Source
    fetcher: Fetcher
    groups: dict[str, Mapping[str, Any]]
    variables: dict[str, Variable]
    labels: dict[str, str] = field(default_factory=dict)
    """What the name pattern found in the file's name."""

    def __str__(self) -> str:
        return display(self.file.uri)

    def sources(self) -> list[Source]:
        manifests = [variable.manifest for variable in self.variables.values()]
        return list(dict.fromkeys(s for found in manifests if found for s in found.sources()))

    def blocks(self, path: str) -> Iterator[Values]:
        """A variable's raw values in C order, a few million at a time."""
        variable = self.variables[path]
        metadata = variable.description.metadata
        if variable.manifest is None:
            read = np.asarray(variable.values).__getitem__
        else:
            read = Reader(self.fetcher, f"{path} in {self}", metadata, variable.manifest).read
        shape = metadata.shape
        at = next((n for n in range(len(shape)) if math.prod(shape[n + 1 :]) <= _BLOCK), None)
        if at is None or 0 in shape:
            yield np.asarray(read(...), metadata.dtype)
            return
        step = _BLOCK // math.prod(shape[at + 1 :])
        for outer in np.ndindex(shape[:at]):
            for start in range(0, shape[at], step):
                yield read((*outer, slice(start, start + step)))

    def digest(self, path: str) -> str:
        """Equal for equal decoded values, however they are stored."""
        variable = self.variables[path]
        if variable.digest is None:
            found = hashlib.sha256()
            for block in self.blocks(path):
                found.update(_canonical(variable.description.decoding.exact(block)))
            variable.digest = found.hexdigest()[:32]
        return variable.digest


def _canonical(values: Values) -> bytes:
    if values.dtype.kind in "SU":
        return encode_values(values.astype(object))
    if values.dtype.kind not in "biuf" or (rounds(values.dtype, FLOAT64) and too_long(values)):
        return encode_values(values)
    floats = values.astype(FLOAT64) + 0.0
    return np.where(np.isnan(floats), np.nan, floats).tobytes()


def too_long(integers: Values) -> bool:
    """Whether float64 would change any of them."""
    with np.errstate(invalid="ignore"):
        return bool((integers.astype(FLOAT64).astype(integers.dtype) != integers).any())


def scan_member(uri: str, recipe: Recipe, access: Access) -> Member:
    fetcher = Fetcher(uri, access)
    file = fetcher.identify(uri) or Source(uri)
    dataset = recipe.scan(uri, access)
    described = _describe(dataset, recipe.dims)
    member = Member(file, fetcher, dataset.groups, {})
    joined = {dim for found in described.values() for dim in found.dims} & set(recipe.dims)
    is_stacked = len(joined) < len(recipe.dims)
    indexed = {found.dims for found in described.values() if found.role is Role.INDEX}
    for path, description in described.items():
        metadata, manifest = description.metadata, dataset.arrays[path].manifest
        member.variables[path] = variable = Variable(description, manifest)
        with located(f"{path} in {member}"):
            description.decoding  # noqa: B018 (so that a bad attribute is reported with its file)
            is_coordinate = _is_inlined(description, indexed)
            if is_coordinate or _is_lost_in_its_chunk(description, joined):
                values = Reader(fetcher, path, metadata, manifest).read(...)
                variable.values = np.asarray(values, metadata.dtype)
                variable.manifest = None if is_coordinate else manifest
            elif joined - set(description.dims) or (
                is_stacked and description.role is not Role.DATA
            ):
                member.digest(path)
    return member


def _is_inlined(description: Description, indexed: set[tuple[str, ...]]) -> bool:
    """What decides a file's place, and what xarray reads when it opens a dataset."""
    shape = description.metadata.shape
    if description.role is Role.INDEX or not shape:
        return True
    return description.is_time and (description.dims in indexed or math.prod(shape) <= _SMALL)


def _is_lost_in_its_chunk(description: Description, joined: set[str]) -> bool:
    """netCDF pads a few values on an unlimited dimension to 4 KiB, which would need parts."""
    metadata = description.metadata
    return (
        len(metadata.shape) == 1
        and description.dims[0] in joined
        and len(metadata.codecs) > 1
        and metadata.shape[0] < min(metadata.chunk_shape[0], _SMALL)
    )


def bounds_of(path: str, attributes: Mapping[str, Any]) -> list[str]:
    group = path.rpartition("/")[0]
    names = (attributes.get(kind) for kind in ("bounds", "climatology"))
    return [join_path(group, name) for name in names if isinstance(name, str)]


def _describe(dataset: VirtualDataset, dims: Sequence[str]) -> dict[str, Description]:
    arrays = {path: array.metadata for path, array in dataset.arrays.items()}
    holders = [*dataset.groups.values(), *(array.attributes for array in arrays.values())]
    referred = {
        name
        for attributes in holders
        for kind in ("coordinates", "grid_mapping")
        if isinstance(text := attributes.get(kind), str)
        for name in _names_in(text)
    }
    roles = {}
    for path, array in arrays.items():
        name, names = path.rpartition("/")[2], tuple(array.dimension_names or ())
        is_text = array.dtype == "S1" and len(names) == 2
        if names[: 1 if is_text else None] == (name,) or (name in dims and not array.shape):
            roles[path] = Role.INDEX
        elif name in referred or is_grid_mapping(array.attributes):
            roles[path] = Role.AUXILIARY
    for path, array in list(arrays.items()):
        for bounds in arrays.keys() & bounds_of(path, array.attributes):
            roles[bounds] = roles.get(path, Role.AUXILIARY)
            if " since " in str(array.attributes.get("units")):
                own = {**time_attributes(array.attributes), **arrays[bounds].attributes}
                arrays[bounds] = replace(arrays[bounds], attributes=own)
    return {path: Description(array, roles.get(path, Role.DATA)) for path, array in arrays.items()}


def time_attributes(attributes: Mapping[str, Any]) -> Json:
    """What bounds inherit from their coordinate."""
    return {name: attributes[name] for name in ("units", "calendar") if name in attributes}


def is_grid_mapping(attributes: Mapping[str, Any]) -> bool:
    return "grid_mapping_name" in attributes or "crs_wkt" in attributes


@lru_cache(maxsize=256)
def _names_in(text: str) -> list[str]:
    return [word.rstrip(":").rpartition("/")[2] for word in text.split()]
