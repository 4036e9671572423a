"""What a collection holds: the document `.zcollection`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from zchunkstore.collection.errors import SchemaMismatchError
from zchunkstore.collection.folder import Folder
from zchunkstore.collection.partitioning import Partitioning, parse_partitioning
from zchunkstore.core.documents import Json, parse_json
from zchunkstore.core.errors import (
    ConflictError,
    InvalidArgumentError,
    InvalidNameError,
    NodeNotFoundError,
    UnsupportedFeatureError,
)
from zchunkstore.dataset.attributes import decode_attributes, encode_attributes
from zchunkstore.dataset.datatypes import DType, native, parse_scalar, scalar_json
from zchunkstore.dataset.virtual import safe_name

CONFIG = ".zcollection"
GROUPING = ".grouping"
"""A file of its own, because zcollection drops unknown members when it rewrites `.zcollection`."""
EXTENSION = "zchunkstore"
VERSION = 1


@dataclass(frozen=True, eq=False)
class Variable:
    """As it is stored: CF attributes such as `scale_factor` are still to be applied."""

    name: str
    dimensions: tuple[str, ...]
    dtype: DType
    """`object` stands for strings of any length."""
    attributes: Mapping[str, Any] = field(default_factory=dict)
    fill_value: Any = None
    compressor: Json | None = None
    filters: tuple[Json, ...] = ()
    coordinate: bool = False
    optional: bool = False
    """An insert may leave it out."""

    @property
    def missing(self) -> Any:
        """What stands where nothing was written."""
        if self.fill_value is not None:
            return self.fill_value
        blank = {"f": np.nan, "c": np.nan, "M": "NaT", "m": "NaT"} | dict.fromkeys("OSU", "")
        return np.array(blank.get(self.dtype.kind, 0), self.dtype)[()]

    @cached_property
    def storage(self) -> Json:
        """The members that `.zcollection` and `.zarray` share."""
        fill = self.fill_value
        if fill is not None and self.dtype.kind != "O":
            fill = scalar_json(fill, self.dtype)
        return {
            "dtype": self.dtype.str,
            "fill_value": fill,
            "compressor": self.compressor,
            "filters": list(self.filters),
        }


@dataclass(frozen=True, eq=False)
class Schema:
    axis: str
    partitioning: Partitioning
    variables: Mapping[str, Variable]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    sizes: Mapping[str, int] = field(default_factory=dict)
    """The length of each dimension but the axis's. zcollection does not record them."""
    chunks: Mapping[str, int] = field(default_factory=dict)
    stored: bytes = b""
    """The document that this was read from, to tell whether it has changed."""

    @cached_property
    def dimension(self) -> str:
        return self.variables[self.axis].dimensions[0]

    @cached_property
    def partitioned(self) -> dict[str, Variable]:
        return {n: item for n, item in self.variables.items() if self.dimension in item.dimensions}

    @cached_property
    def immutable(self) -> dict[str, Variable]:
        return {n: item for n, item in self.variables.items() if n not in self.partitioned}

    @property
    def structural(self) -> list[str]:
        """The variables that decide where a row is."""
        return list(dict.fromkeys([self.axis, *self.partitioning.variables]))

    def shape(self, variable: Variable, rows: int) -> tuple[int, ...]:
        return tuple(rows if d == self.dimension else self.sizes[d] for d in variable.dimensions)

    def select(self, names: str | Iterable[str] | None) -> list[str]:
        """These variables, the axis, and the coordinates that go with them."""
        if names is None:
            return list(self.variables)
        wanted = {names} if isinstance(names, str) else set(names)
        if unknown := wanted - self.variables.keys():
            raise NodeNotFoundError(
                f"there is no variable {min(unknown)!r}. There are: {', '.join(self.variables)}"
            )
        used = {dimension for name in wanted for dimension in self.variables[name].dimensions}
        return [
            name
            for name, item in self.variables.items()
            if name in wanted
            or name == self.axis
            or ((item.coordinate or name in used) and used.issuperset(item.dimensions))
        ]

    def with_variables(self, variables: Iterable[Variable]) -> "Schema":
        return replace(self, variables={**self.variables, **{v.name: v for v in variables}})

    def validate(self) -> None:
        for name in self.variables:
            if name != safe_name(name) or name.startswith("."):
                raise InvalidNameError(f"{name!r} cannot name a folder. Rename the variable")
        for name in self.structural:
            if name not in self.variables:
                raise InvalidArgumentError(
                    f"there is no variable {name!r}. There are: {', '.join(self.variables)}"
                )
        for name in self.structural:
            variable = self.variables[name]
            if len(variable.dimensions) != 1 or variable.dimensions[0] != self.dimension:
                raise InvalidArgumentError(f"{name} must have one dimension, that of the axis")
            kinds = self.partitioning.kinds if name in self.partitioning.variables else "iufMm"
            if variable.dtype.kind not in kinds:
                needed = {"M": "datetime64", "iu": "integers"}.get(kinds, "numbers or datetime64")
                raise InvalidArgumentError(f"{name} must hold {needed}, not {variable.dtype}")

    def require_partitioned(self, variable: Variable) -> None:
        """Fail unless `variable` can be added to this schema."""
        if self.dimension not in variable.dimensions:
            raise SchemaMismatchError(f"{variable.name} lacks the dimension {self.dimension}")
        known = {name for item in self.variables.values() for name in item.dimensions}
        if unknown := set(variable.dimensions) - known:
            raise SchemaMismatchError(f"the collection has no dimension {min(unknown)!r}")
        self.with_variables([variable]).validate()

    def document(self) -> Json:
        dataset, extension = describe_variables(self.variables.values())
        attributes, types = encode_attributes(self.attributes)
        dataset |= {"attrs": list(attributes.items()), "chunks": list(self.chunks.items())}
        return {
            "axis": self.axis,
            "dataset": dataset,
            "partitioning": self.partitioning.document(),
            EXTENSION: extension | {"attribute_types": types, "sizes": dict(self.sizes)},
        }


def describe_variables(variables: Iterable[Variable]) -> tuple[Json, Json]:
    """zcollection's description of a dataset, and what we add to it."""
    entries, extras = [], {}
    dimensions: dict[str, None] = {}
    for item in variables:
        attributes, types = encode_attributes(item.attributes)
        dimensions |= dict.fromkeys(item.dimensions)
        entry = {"name": item.name, "dimensions": item.dimensions}
        entries.append(entry | {"attrs": list(attributes.items())} | item.storage)
        notes = {"attribute_types": types, "coordinate": item.coordinate, "optional": item.optional}
        extras[item.name] = {name: value for name, value in notes.items() if value}
    dataset = {"attrs": [], "dimensions": list(dimensions), "variables": entries}
    return dataset, {"version": VERSION, "variables": extras}


def extension_of(document: Json) -> Json:
    extension: Json = document.get(EXTENSION, {})
    if EXTENSION in document and (extension["version"] != VERSION or extension["version"] is True):
        raise UnsupportedFeatureError(
            f"it has version {extension['version']!r}, and only {VERSION} is known", "COL-003"
        )
    return extension


def parse_variables(dataset: Json, extension: Json) -> dict[str, Variable]:
    variables = {}
    for entry in dataset["variables"]:
        name, fill = entry["name"], entry["fill_value"]
        if not isinstance(entry["dtype"], str):
            raise UnsupportedFeatureError(f"{name} holds records, which collections do not support")
        dtype, extra = (
            native(np.dtype(entry["dtype"])),
            extension.get("variables", {}).get(name, {}),
        )
        variables[name] = Variable(
            name,
            tuple(entry["dimensions"]),
            dtype,
            decode_attributes(dict(entry["attrs"]), extra.get("attribute_types", {})),
            fill if fill is None or dtype.kind == "O" else parse_scalar(fill, dtype),
            entry["compressor"],
            tuple(entry["filters"] or ()),
            bool(extra.get("coordinate")),
            bool(extra.get("optional")),
        )
    return variables


def read_schema(folder: Folder) -> Schema:
    data = folder.get(CONFIG)
    if data is None:
        raise NodeNotFoundError(f"{folder.show()} is not a collection: it has no {CONFIG}")
    with folder.parsing(CONFIG):
        document = parse_json(data)
        dataset, extension = document["dataset"], extension_of(document)
        grouping = None if document["partitioning"]["id"] == "Date" else folder.get_json(GROUPING)
        schema = Schema(
            document["axis"],
            parse_partitioning(document["partitioning"], grouping),
            parse_variables(dataset, extension),
            decode_attributes(dict(dataset["attrs"]), extension.get("attribute_types", {})),
            {name: int(size) for name, size in extension.get("sizes", {}).items()},
            dict(dataset.get("chunks", ())),
            data,
        )
        schema.validate()
    return schema


def require_unchanged(folder: Folder, schema: Schema, document: str = CONFIG) -> None:
    """A writer with an old schema would discard a variable that was added meanwhile."""
    if folder.get(document) != schema.stored:
        raise ConflictError(
            f"another writer changed the variables of {folder.show()} meanwhile. Run this again"
        )
