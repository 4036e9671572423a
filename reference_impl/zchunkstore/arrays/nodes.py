"""`open`, and the groups and arrays that it returns."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import IO, Any

from zchunkstore.arrays.explain import Explanation
from zchunkstore.arrays.reader import Reader
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import InvalidArgumentError, NodeNotFoundError
from zchunkstore.core.keys import join_path, node_path
from zchunkstore.core.ranges import Values
from zchunkstore.dataset.attributes import plain
from zchunkstore.dataset.hierarchy import Hierarchy
from zchunkstore.dataset.metadata import ArrayMetadata, GroupMetadata
from zchunkstore.sources.fetcher import Access
from zchunkstore.sources.locations import Location

_MEMBERS_SHOWN = 40


def open(
    location: Location,
    *,
    storage_options: Mapping[str, Any] | None = None,
    allow: Sequence[str] | None = None,
    strict: bool = False,
    source: Location | IO[bytes] | None = None,
    mirrors: Mapping[str, str] | None = None,
) -> "Group | Array":
    """Open a dataset of manifests, or an ordinary Zarr v2 or v3 store, at a path or URL.

    `storage_options` go to the file system. `allow` lists further URL prefixes that a remote
    dataset may read. `strict` refuses a chunk layout that is not declared. `source` is the file
    for manifests that name none. `mirrors` maps URL prefixes of sources to other prefixes.
    """
    return open_node(
        Hierarchy(location, Access(storage_options, allow, source, mirrors), strict=strict), ""
    )


def open_node(hierarchy: Hierarchy, path: str) -> "Group | Array":
    metadata = hierarchy.node(path)
    if metadata is None:
        raise NodeNotFoundError(f"{hierarchy.name(path)} is neither an array nor a group")
    return (
        Array(hierarchy, path)
        if isinstance(metadata, ArrayMetadata)
        else Group(hierarchy, path, metadata)
    )


class Array:
    """Indexing gives raw values, as numpy would: no scaling and no masking."""

    def __init__(self, hierarchy: Hierarchy, path: str) -> None:
        self.hierarchy, self.path = hierarchy, path
        self.metadata = metadata = hierarchy.array(path)
        self.shape, self.dtype, self.chunks = metadata.shape, metadata.dtype, metadata.chunk_shape
        self.fill_value, self.dimension_names = metadata.fill_value, metadata.dimension_names
        self.ndim, self.size = len(self.shape), math.prod(self.shape)
        self.nbytes = self.size * self.dtype.itemsize

    def __reduce__(self) -> tuple[Any, ...]:
        return Array, (self.hierarchy.narrowed(self.path), self.path)

    @cached_property
    def attrs(self) -> Json:
        return dict(plain(self.metadata.attributes))

    @cached_property
    def reader(self) -> Reader:
        hierarchy = self.hierarchy
        return Reader(
            hierarchy.fetcher,
            hierarchy.name(self.path),
            self.metadata,
            hierarchy.manifest(self.path),
        )

    def __getitem__(self, selection: Any) -> Any:
        return self.reader.read(selection)

    @property
    def oindex(self) -> "_Orthogonal":
        """Indexing in which each integer or boolean array picks along its own axis."""
        return _Orthogonal(self)

    def explain(self, selection: Any = ...) -> Explanation:
        """The requests and bytes that reading `selection` would take. Only indexes are fetched."""
        return self.reader.explain(selection)

    def arrays(self) -> Iterator[tuple[str, "Array"]]:
        yield "", self

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Values:
        if copy is False:
            raise InvalidArgumentError("reading an array always makes a copy")
        values: Values = self[...]
        return values if dtype is None else values.astype(dtype, copy=False)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def summary(self) -> str:
        names = self.dimension_names or [None] * self.ndim
        lengths = [
            f"{name}: {length}" if name else str(length)
            for name, length in zip(names, self.shape, strict=True)
        ]
        return f"({', '.join(lengths)}) {self.dtype}, chunks {self.chunks}"

    def __repr__(self) -> str:
        return f"<zchunkstore.Array {self.hierarchy.name(self.path)} {self.summary()}>"

    def _repr_html_(self) -> str:
        return _html(repr(self), self.attrs)


@dataclass(frozen=True)
class _Orthogonal:
    array: Array

    def __getitem__(self, selection: Any) -> Any:
        return self.array.reader.read(selection, orthogonal=True)


class Group(Mapping[str, "Group | Array"]):
    """Groups and arrays by name, or by path: `root["g/v"]`."""

    def __init__(self, hierarchy: Hierarchy, path: str, metadata: GroupMetadata) -> None:
        self.hierarchy, self.path, self.metadata = hierarchy, path, metadata
        self._members: dict[str, Group | Array] = {}

    @cached_property
    def attrs(self) -> Json:
        return dict(plain(self.metadata.attributes))

    def __getitem__(self, path: str) -> "Group | Array":
        if path not in self._members:
            self._members[path] = open_node(self.hierarchy, join_path(self.path, node_path(path)))
        return self._members[path]

    def __contains__(self, path: object) -> bool:
        return (
            isinstance(path, str)
            and self.hierarchy.node(join_path(self.path, node_path(path))) is not None
        )

    def get(self, path: str, default: Any = None) -> Any:
        if path not in self:
            return default
        return self[path]

    def __iter__(self) -> Iterator[str]:
        return iter(self.hierarchy.children(self.path))

    def __len__(self) -> int:
        return len(self.hierarchy.children(self.path))

    def arrays(self) -> Iterator[tuple[str, Array]]:
        """The path from this group, and the array, of every array below it at any depth."""
        for path, metadata in self.hierarchy.walk(self.path):
            if isinstance(metadata, ArrayMetadata):
                yield path[len(self.path) :].lstrip("/"), Array(self.hierarchy, path)

    def __repr__(self) -> str:
        lines = [f"<zchunkstore.Group {self.hierarchy.name(self.path)}>"]
        for count, (name, member) in enumerate(self.items()):
            if count == _MEMBERS_SHOWN:
                return "\n".join([*lines, f"  and {len(self) - count} more"])
            lines.append(
                f"  {name} {member.summary()}" if isinstance(member, Array) else f"  {name}/"
            )
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return _html(repr(self), self.attrs)


def _html(text: str, attributes: Json) -> str:
    from html import escape

    rows = "".join(
        f"<tr><th>{escape(name)}</th><td>{escape(str(value)[:500])}</td></tr>"
        for name, value in attributes.items()
    )
    details = (
        f"<details><summary>{len(attributes)} attributes</summary><table>{rows}</table></details>"
    )
    return f"<pre>{escape(text)}</pre>{details if attributes else ''}"
