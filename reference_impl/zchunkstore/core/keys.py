"""Chunk keys and node names."""

import re
from dataclasses import dataclass

from zchunkstore.core.errors import InvalidNameError

Shape = tuple[int, ...]

INDEX = "(?:0|[1-9][0-9]{0,15}+)"
_INDEX = re.compile(INDEX)


@dataclass(frozen=True)
class KeyLayout:
    """How chunk coordinates are spelled: `1.2`, `1/2`, `c.1.2` or `c/1/2`."""

    separator: str = "."
    prefixed: bool = False

    def key(self, coordinates: Shape) -> str:
        names = ["c"] * self.prefixed + [str(index) for index in coordinates]
        return self.separator.join(names) or "0"

    def coordinates(self, key: str, grid: Shape) -> Shape | None:
        """The chunk that `key` names, or None if it names no chunk of the grid."""
        if not grid:
            return () if key == self.key(()) else None
        names = key.split(self.separator)
        if self.prefixed and names.pop(0) != "c":
            return None
        if len(names) != len(grid) or not all(map(_INDEX.fullmatch, names)):
            return None
        found = tuple(map(int, names))
        return (
            found if all(index < count for index, count in zip(found, grid, strict=True)) else None
        )


FLAT, NESTED = KeyLayout("."), KeyLayout("/")
MANIFEST_KEYS = FLAT
"""A versioned manifest spells its keys this way, whatever the array's layout."""


def node_path(path: str) -> str:
    """`path` without outer slashes. One that could lead out of the dataset is refused."""
    path = path.strip("/")
    if path and any(
        name in ("", ".", "..") or "\\" in name or "\0" in name for name in path.split("/")
    ):
        raise InvalidNameError(f"{path!r} is not a path inside a dataset", "MAN-029")
    return path


def join_path(parent: str, name: str) -> str:
    return f"{parent}/{name}" if parent and name else parent or name
