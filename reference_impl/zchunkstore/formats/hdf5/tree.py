"""The groups and datasets of a file, at every path that leads to them."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from h5py import h5, h5l, h5o, h5p

from zchunkstore.core.errors import LimitExceededError, ZChunkStoreWarning
from zchunkstore.core.limits import MAX_NESTING
from zchunkstore.core.uris import display
from zchunkstore.dataset.virtual import safe_name
from zchunkstore.formats.hdf5.attributes import SCALES, read_attributes
from zchunkstore.formats.hdf5.files import File, Files, Identifier
from zchunkstore.formats.hdf5.inlining import text, without_references
from zchunkstore.formats.hdf5.objects import Object
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.source_file import SourceFile

MAX_ALIASES = 100_000
"""Links between groups can multiply the paths to an object without end."""

_NOT_A_COORDINATE = "_nc4_non_coord_"
_BOOKKEEPING = {SCALES, "_Netcdf4Dimid", "_Netcdf4Coordinates", "_NCProperties", "_nc3_strict"}
_LIBRARY_CLASSES = {
    "DIMENSION_SCALE", "IMAGE", "PALETTE", "TABLE", "GROUP", "ARRAY", "CARRAY", "EARRAY", "VLARRAY",
}  # fmt: skip


@dataclass(eq=False)
class Node:
    object: Object
    name: str
    path: str
    attributes: dict[str, Any]
    groups: list["Node"] = field(default_factory=list)
    datasets: list["Node"] = field(default_factory=list)

    @property
    def file(self) -> File:
        return self.object.file

    @property
    def address(self) -> int:
        return self.object.address

    @property
    def is_scale(self) -> bool:
        kind = self.attributes.get("CLASS")
        return isinstance(kind, str) and kind == "DIMENSION_SCALE"

    @property
    def is_only_a_dimension(self) -> bool:
        return self.is_scale and str(self.attributes.get("NAME")).startswith(
            "This is a netCDF dimension but not a netCDF variable"
        )

    def groups_below(self) -> Iterator["Node"]:
        """This group and those in it at any depth, parents first."""
        yield self
        for group in self.groups:
            yield from group.groups_below()


class Tree(Files):
    def __init__(self, source: SourceFile, options: ScanOptions) -> None:
        super().__init__(source)
        self.options = options
        self.nodes: dict[tuple[File, int], Node] = {}
        """Each object, at the first path that was found to it."""
        self._aliases = 0

    def walk(self) -> Node:
        root = self._node(Object.opened(self.main, self.main.root), "", "")
        self._fill(root, [])
        return root

    def _node(self, member: Object, name: str, path: str) -> Node:
        known = self.nodes.get((member.file, member.address))
        self._aliases += known is not None
        if self._aliases > MAX_ALIASES:
            raise LimitExceededError(
                f"its links give more than {MAX_ALIASES} further paths to the same objects. "
                "Exclude the groups that hold them"
            )
        attributes = known.attributes if known else read_attributes(member)
        node = Node(member, name, path, attributes)
        self.nodes.setdefault((member.file, member.address), node)
        return node

    def _fill(self, group: Node, above: list[tuple[File, int]]) -> None:
        if len(above) > MAX_NESTING:
            raise LimitExceededError(f"groups may nest {MAX_NESTING} deep at most")
        above = [*above, (group.file, group.address)]
        for link, kind, at in _links(group.object.id):
            name = text(link).removeprefix(_NOT_A_COORDINATE)
            path = f"{group.path}/{safe_name(name)}".lstrip("/")
            if kind == h5l.TYPE_HARD:
                member = Object(group.file, at, partial(h5o.open, group.object.id, link))
            elif self.options.excludes(path):
                continue
            elif found := self.follow(group.file, group.object.id, link):
                member = Object.opened(*found)
            else:
                warnings.warn(
                    f"{display(group.file.source.uri)}: the link {path} leads nowhere, "
                    "and is left out",
                    ZChunkStoreWarning,
                    stacklevel=2,
                )
                continue
            if member.is_dataset:
                group.datasets.append(self._node(member, name, path))
            elif (
                member.is_group
                and (member.file, member.address) not in above
                and not self.options.excludes(path)
            ):
                group.groups.append(self._node(member, name, path))
        for inner in group.groups:
            self._fill(inner, above)

    def path_of(self, file: File, reference: Any) -> str:
        node = self.nodes.get((file, file.target(reference)))
        return "" if node is None else f"/{node.path}"

    def public_attributes(self, node: Node) -> dict[str, Any]:
        """The attributes but for the libraries' bookkeeping, with references as paths."""
        hidden = _BOOKKEEPING | ({"NAME"} if node.is_scale else set())
        if isinstance(kind := node.attributes.get("CLASS"), str) and kind in _LIBRARY_CLASSES:
            hidden.add("CLASS")
        return {
            name: without_references(value, lambda found: self.path_of(node.file, found))
            for name, value in node.attributes.items()
            if name not in hidden
        }


def _links(group: Identifier) -> list[tuple[bytes, int, int]]:
    """Name, kind and address, in the order of creation where the file keeps that."""
    links: list[tuple[bytes, int, int]] = []
    tracked = group.get_create_plist().get_link_creation_order() & h5p.CRT_ORDER_TRACKED
    group.links.iterate(
        lambda name, info: links.append((name, info.type, info.u)),
        info=True,
        idx_type=h5.INDEX_CRT_ORDER if tracked else h5.INDEX_NAME,
    )
    return links
