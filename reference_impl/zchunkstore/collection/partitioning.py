"""Which partition a row belongs to, and what that partition's folder is called."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from zchunkstore.collection.errors import SchemaMismatchError
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import InvalidArgumentError, UnsupportedFeatureError
from zchunkstore.core.ranges import Integers, Values

Key = tuple[int, ...]
"""The number at each level of folders."""

_LEVELS = {"Y": "year", "M": "month", "D": "day", "h": "hour", "m": "minute", "s": "second"}
_FIRST = (1970, 1, 1, 0, 0, 0)


class Partitioning(ABC):
    variables: tuple[str, ...]
    """The variables whose values decide."""
    levels: tuple[str, ...]
    """The names of the keys, which filters use."""
    kinds: str
    """The kinds of numpy type that the variables may have."""
    digits = 1

    @abstractmethod
    def document(self) -> Json:
        """The member `partitioning` of `.zcollection`."""

    @abstractmethod
    def _columns(self, values: Mapping[str, Values]) -> list[Values]:
        """Columns that are equal in exactly the rows of one partition."""

    def _key(self, row: list[Any]) -> Key:
        return tuple(map(int, row))

    def split(self, values: Mapping[str, Values]) -> Iterator[tuple[Key, Integers]]:
        """Each partition in order, with the increasing numbers of its rows."""
        columns = self._columns(values)
        if not len(columns[0]):
            return
        order = np.lexsort(columns[::-1])
        columns = [column[order] for column in columns]
        changes = np.any([column[1:] != column[:-1] for column in columns], axis=0)
        for low, high in pairwise([0, *(np.flatnonzero(changes) + 1).tolist(), len(order)]):
            yield self._key([column[low] for column in columns]), order[low:high]

    def folder(self, level: int, number: int) -> str:
        return f"{self.levels[level]}={number:0{self.digits}d}"

    def path(self, key: Key) -> str:
        return "/".join(self.folder(level, number) for level, number in enumerate(key))

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.levels)


class Date(Partitioning):
    """A partition for each year ("Y"), month ("M"), day ("D"), hour ("h"), minute or second."""

    kinds = "M"
    digits = 2

    def __init__(self, variable: str | Iterable[str], resolution: str) -> None:
        self.variables = _names(variable)
        if len(self.variables) != 1:
            raise InvalidArgumentError("a partitioning by date takes one variable")
        if resolution not in _LEVELS:
            raise InvalidArgumentError(
                f"{resolution!r} is not a resolution. Use one of {', '.join(_LEVELS)}"
            )
        self.resolution = resolution
        self.levels = tuple(_LEVELS.values())[: list(_LEVELS).index(resolution) + 1]

    def document(self) -> Json:
        return {"id": "Date", "variables": list(self.variables), "resolution": self.resolution}

    def _columns(self, values: Mapping[str, Values]) -> list[Values]:
        times = values[self.variables[0]]
        if np.isnat(times).any():
            raise SchemaMismatchError(f"{self.variables[0]} holds NaT, which has no partition")
        return [times.astype(f"M8[{self.resolution}]")]

    def _key(self, row: list[Any]) -> Key:
        return self.key_of(row[0])

    def key_of(self, time: np.datetime64) -> Key:
        floors = [np.asarray(time).astype(f"M8[{unit}]") for unit in _LEVELS][: len(self.levels)]
        steps = [floors[0], *(fine - coarse for coarse, fine in pairwise(floors))]
        return tuple(int(step.view(np.int64)) + at for step, at in zip(steps, _FIRST, strict=False))

    def __repr__(self) -> str:
        return f"Date({self.variables[0]!r}, {self.resolution!r})"


class Sequence(Partitioning):
    """A partition for each combination of values of some integer variables."""

    kinds = "iu"

    def __init__(self, variables: str | Iterable[str], *more: str) -> None:
        self.variables = self.levels = _names(variables) + more
        if not self.levels or len(set(self.levels)) != len(self.levels):
            raise InvalidArgumentError("a sequence takes one or more variables, each once")

    def document(self) -> Json:
        return {"id": "Sequence", "variables": list(self.variables)}

    def _columns(self, values: Mapping[str, Values]) -> list[Values]:
        return [values[name] for name in self.variables]

    def __repr__(self) -> str:
        return f"Sequence({self.variables!r})"


class GroupedSequence(Sequence):
    """A sequence in which `size` values of the last variable, counted from `start`, share a
    partition. Its key is the first of them."""

    def __init__(self, variables: str | Iterable[str], size: int, start: int = 0) -> None:
        super().__init__(variables)
        if not all(isinstance(number, int | np.integer) for number in (size, start)) or size < 1:
            raise InvalidArgumentError("size must be a positive integer, and start an integer")
        self.size, self.start = int(size), int(start)

    def _columns(self, values: Mapping[str, Values]) -> list[Values]:
        *others, last = super()._columns(values)
        return [*others, (last.astype(np.int64) - self.start) // self.size * self.size + self.start]

    def __repr__(self) -> str:
        return f"GroupedSequence({self.variables!r}, size={self.size}, start={self.start})"


def _names(names: str | Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def parse_partitioning(document: Json, grouping: Json | None) -> Partitioning:
    if document["id"] == "Date":
        return Date(document["variables"], document["resolution"])
    if document["id"] != "Sequence":
        raise UnsupportedFeatureError(f"the partitioning {document['id']!r} is not known")
    if grouping is None:
        return Sequence(document["variables"])
    return GroupedSequence(document["variables"], grouping["size"], grouping["start"])
