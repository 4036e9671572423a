"""Where each file goes along each dimension that is joined."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from zchunkstore.combine.errors import GridMismatchError, OverlapError
from zchunkstore.combine.listing import natural
from zchunkstore.combine.members import Description, Member, Role, Variable
from zchunkstore.combine.names import NamePattern
from zchunkstore.combine.times import show
from zchunkstore.combine.units import check_meaning
from zchunkstore.core.errors import InvalidArgumentError
from zchunkstore.core.keys import join_path
from zchunkstore.core.ranges import Values
from zchunkstore.formats.building import inline


@dataclass(eq=False)
class Axis:
    """A dimension of one group, which the groups below may share."""

    name: str
    spans: dict[Member, tuple[int, int]] = field(default_factory=dict)
    """The start and length of each file that has a place on it."""
    stacked: set[Member] = field(default_factory=set)
    """The files in which it is no dimension yet."""
    coordinate: str | None = None

    @cached_property
    def _edges(self) -> dict[int, int]:
        ends = {end for start, length in self.spans.values() for end in (start, start + length)}
        return {edge: at for at, edge in enumerate(sorted(ends | {0}))}

    @cached_property
    def length(self) -> int:
        return max(self._edges)

    @property
    def cell_count(self) -> int:
        return len(self._edges) - 1

    def cells(self, member: Member) -> range:
        """The axis is cut wherever a file starts or ends. Files overlap if they share a cell."""
        if member not in self.spans:
            return range(-1, 0)
        start, length = self.spans[member]
        return range(self._edges[start], self._edges[start + length])


def cells(axes: Sequence[Axis], member: Member) -> Iterator[tuple[int, ...]]:
    return product(*[axis.cells(member) for axis in axes])


def extent(axes: Sequence[Axis], member: Member) -> str:
    """A file and its coordinates, for messages."""
    ranges = []
    for axis in axes:
        if (variable := member.variables.get(axis.coordinate or "")) is not None:
            ranges.append(f"{axis.name} {_Block(variable, member)}")
    return f"{member} ({', '.join(ranges)})" if ranges else str(member)


class Layout:
    def __init__(
        self, members: Sequence[Member], dims: Sequence[str], pattern: NamePattern | None
    ) -> None:
        """Coordinates from file names are added to the members."""
        self.dims = dims
        self._axes = {dim: _axes_of(dim, members, pattern, len(dims) > 1) for dim in dims}
        self.main = [next(iter(self._axes[dim].values())) for dim in dims]
        self.members = sorted(
            members, key=lambda m: [axis.spans.get(m, (axis.length,))[0] for axis in self.main]
        )

    def axis(self, dim: str, group: str) -> Axis:
        axes = self._axes[dim]
        return next((axes[g] for g in _upwards(group) if g in axes), next(iter(axes.values())))


def _upwards(group: str) -> Iterator[str]:
    yield group
    while group:
        group = group.rpartition("/")[0]
        yield group


def _axes_of(
    dim: str, members: Sequence[Member], pattern: NamePattern | None, tiled: bool
) -> dict[str, Axis]:
    """The axes with this name, by group. The first is the one that orders the files."""
    keys = None
    if pattern and dim in pattern.kinds:
        keys = _label(dim, members, pattern)
    lengths, coordinates = _survey(dim, members)
    axes: dict[str, Axis] = {}
    for group in sorted(coordinates, key=lambda group: (len(list(_upwards(group))), group)):
        axes[group] = _by_coordinate(dim, group, coordinates[group], lengths.get(group, {}))
    if not axes and not keys and tiled:
        raise InvalidArgumentError(
            f"{members[0]} has no coordinate {dim} that says where it lies. "
            "Take one from the file names with --name-pattern (name_pattern=)"
        )
    if axes:
        main = next(iter(axes.values()))
        keys = {member: span[0] for member, span in main.spans.items()}
    for group in sorted(lengths.keys() - axes.keys()):
        above = next((axes[g] for g in _upwards(group) if g in axes), None)
        if not above or any(above.spans.get(m, (0, -1))[1] != n for m, n in lengths[group].items()):
            axes[group] = _in_order(dim, lengths[group], keys)
    if not axes:
        axes[""] = _in_order(dim, dict.fromkeys(members, 1), None)
        axes[""].stacked = set(members)
    return axes


def _survey(
    dim: str, members: Sequence[Member]
) -> tuple[dict[str, dict[Member, int]], dict[str, dict[Member, Variable]]]:
    """By group and file: the dimension's length, and its coordinate."""
    lengths: dict[str, dict[Member, int]] = {}
    coordinates: dict[str, dict[Member, Variable]] = {}
    for member in members:
        for path, variable in member.variables.items():
            group, _, name = path.rpartition("/")
            dims, shape = variable.description.dims, variable.description.metadata.shape
            if name == dim and dims in ((), (dim,)) and variable.values is not None:
                coordinates.setdefault(group, {})[member] = variable
            elif name == dim and dim not in dims:
                raise InvalidArgumentError(
                    f"{path} in {member} is not a dimension. It lies along {', '.join(dims)}"
                )
            if dim in dims:
                length = shape[dims.index(dim)]
                known = lengths.setdefault(group, {}).setdefault(member, length)
                if known != length or dims.count(dim) > 1:
                    raise GridMismatchError(
                        f"{path} in {member} has {dim} twice, or at another length than the arrays "
                        "beside it. Leave it out with --exclude"
                    )
    return lengths, coordinates


def _label(dim: str, members: Sequence[Member], pattern: NamePattern) -> dict[Member, Any] | None:
    """Make the labels a coordinate. For files of several steps they can only be keys to sort by."""
    lengths, coordinates = _survey(dim, members)
    for found in coordinates.values():
        raise InvalidArgumentError(
            f"{next(iter(found))} has its own {dim}. Write * for {{{dim}}} in the pattern, "
            f"or to go by the names, pass --exclude {dim}"
        )
    values, attributes = pattern.coordinate(dim, [member.labels[dim] for member in members])
    if any(length != 1 for found in lengths.values() for length in found.values()):
        return dict(zip(members, map(_sortable, values.tolist()), strict=True))
    dims = [dim] if lengths else []
    shape = (1,) * len(dims)
    metadata = inline(values[:1].reshape(shape), dims=dims, attrs=attributes).metadata
    description = Description(metadata, Role.INDEX)
    for at, member in enumerate(members):
        member.variables[dim] = Variable(description, values=values[at : at + 1].reshape(shape))
    return None


def _sortable(label: Any) -> Any:
    text = label.decode(errors="replace") if isinstance(label, bytes) else label
    return (tuple(natural(text)), text) if isinstance(text, str) else label


def _in_order(dim: str, lengths: Mapping[Member, int], keys: Mapping[Member, Any] | None) -> Axis:
    """With no coordinate: by key, where files with one key share a place; else as given."""
    if keys is None or not keys.keys() >= lengths.keys():
        keys = {member: at for at, member in enumerate(lengths)}
    axis, end, last = Axis(dim), 0, None
    for member in sorted(lengths, key=keys.__getitem__):
        if last is None or keys[member] != keys[last]:
            axis.spans[member] = end, lengths[member]
            end, last = end + lengths[member], member
        elif lengths[member] == lengths[last]:
            axis.spans[member] = axis.spans[last]
        else:
            raise GridMismatchError(
                f"{dim} has length {lengths[last]} in {last} but {lengths[member]} in {member}"
            )
    return axis


class _Block:
    """The coordinate values of a file, and of any others that have the very same."""

    def __init__(self, variable: Variable, member: Member) -> None:
        self.description, self.member, self.start = variable.description, member, 0
        self.values: Values = self.description.decoding.exact(np.ravel(np.asarray(variable.values)))

    def __str__(self) -> str:
        ends = self.values[[0, -1][: len(self.values)]]
        return " to ".join(show(value, self.description) for value in ends) or "empty"

    @cached_property
    def direction(self) -> int | None:
        """1 or -1; 0 if there is one value; None if they are labels in no order."""
        if self.values.dtype.kind not in "biufmM":
            return None
        if len(self.values) < 2:
            return 0
        rises, falls = (self.values[1:] > self.values[:-1]), (self.values[1:] < self.values[:-1])
        rising, falling = int(rises.any()), int(falls.any())
        return None if rising and falling else rising - falling

    @cached_property
    def ends(self) -> tuple[Any, Any]:
        if self.direction is None:
            return self.values.min().item(), self.values.max().item()
        first, last = self.values[0].item(), self.values[-1].item()
        return (last, first) if self.direction < 0 else (first, last)


def _by_coordinate(
    dim: str, group: str, variables: Mapping[Member, Variable], lengths: Mapping[Member, int]
) -> Axis:
    path = join_path(group, dim)
    for member in lengths.keys() - variables.keys():
        raise GridMismatchError(
            f"{next(iter(variables))} has the coordinate {path} but {member} lacks it"
        )
    check_meaning(path, {variable.description: m for m, variable in variables.items()})
    blocks = {variable: _Block(variable, member) for member, variable in variables.items()}
    filled = [block for block in blocks.values() if len(block.values)]
    for block in filled:
        _check_values(path, block, filled[0])
    if any(block.direction is None for block in filled) and not filled[0].description.is_time:
        _place_labels(path, filled)
    else:
        _place_ranges(path, filled)
    spans = {m: (blocks[v].start, len(blocks[v].values)) for m, v in variables.items()}
    return Axis(dim, spans, variables.keys() - lengths.keys(), path)


def _check_values(path: str, block: _Block, first: _Block) -> None:
    kinds = {found.values.dtype.kind for found in (block, first)}
    if kinds & set("cV") or (len(kinds) > 1 and not (kinds <= set("biuf") or kinds <= set("TU"))):
        raise GridMismatchError(
            f"{path} is {first.values.dtype} in {first.member} and {block.values.dtype} in "
            f"{block.member}, which cannot be put in order"
        )
    if (block.values != block.values).any():
        raise GridMismatchError(f"{path} has missing values in {block.member}, so it has no place")


def _overlap(path: str, one: _Block, other: _Block) -> OverlapError:
    return OverlapError(f"{path} overlaps: {one} in {one.member}, {other} in {other.member}")


def _place_ranges(path: str, blocks: list[_Block]) -> None:
    """Files may share values, as tiles and other variables do, but only as one unbroken run."""
    ways = {block.direction: block for block in blocks}
    if 1 in ways and -1 in ways:
        raise GridMismatchError(
            f"{path} is flipped: it rises in {ways[1].member} ({ways[1]}) "
            f"but falls in {ways[-1].member} ({ways[-1]})"
        )
    falling = -1 in ways
    furthest: _Block | None = None
    for block in sorted(blocks, key=lambda block: block.ends[falling], reverse=falling):
        if furthest is None:
            furthest = block
            continue
        end = furthest.start + len(furthest.values)
        if block.ends[1] < furthest.ends[0] or block.ends[0] > furthest.ends[1]:
            block.start = end
        else:
            at = int(np.argmax(furthest.values == block.values[0]))
            shared = furthest.values[at : at + len(block.values)]
            if not np.array_equal(shared, block.values[: len(shared)]):
                raise _overlap(path, furthest, block)
            block.start = furthest.start + at
        if block.start + len(block.values) > end:
            furthest = block


def _place_labels(path: str, blocks: list[_Block]) -> None:
    owners: dict[Any, _Block] = {}
    end = 0
    for block in sorted(blocks, key=lambda block: _sortable(block.values[:1].tolist()[0])):
        labels = block.values.tolist()
        other = next((owners[label] for label in labels if label in owners), None)
        if other is None:
            owners |= dict.fromkeys(labels, block)
            block.start, end = end, end + len(labels)
        elif other.values.tolist() == labels:
            block.start = other.start
        else:
            raise _overlap(path, other, block)
