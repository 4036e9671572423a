"""Some partitions, each in the state that it had when it was looked up, and their values."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from zchunkstore.collection.chunks import read_stored, with_checksums
from zchunkstore.collection.errors import InvalidCollectionError, ViewStaleError
from zchunkstore.collection.folder import Folder
from zchunkstore.collection.granules import read_virtual
from zchunkstore.collection.partition import IMMUTABLE, Fingerprint, Partition, digest
from zchunkstore.collection.schema import Schema, Variable
from zchunkstore.core.documents import dump_json
from zchunkstore.core.ranges import Integers, Values


@dataclass(frozen=True, eq=False)
class Piece:
    """What a query takes from one partition."""

    base: Partition
    rows: Integers | None = None
    """Increasing. None stands for all."""
    overlay: Partition | None = None
    """The view's partition."""
    stale: frozenset[str] = frozenset()
    """The view's variables that were not computed from this state of the base."""
    fingerprint: Fingerprint = field(default_factory=dict)
    """The base's, in a view."""

    def __len__(self) -> int:
        return self.base.rows if self.rows is None else len(self.rows)


@dataclass(frozen=True, eq=False)
class Snapshot:
    folder: Folder
    schema: Schema
    """In a view, with the view's variables."""
    pieces: Sequence[Piece] = ()
    immutable: Partition | None = None
    view: Folder | None = None

    def read(self, piece: Piece, variable: Variable, corner: Sequence[int], out: Values) -> None:
        """Put the box of a partition's variable that starts at `corner` into `out`."""
        name, folder, state = variable.name, self.folder, piece.base
        if name in piece.stale:
            self.require_fresh([piece], [name])
        if self.view and piece.overlay and name in piece.overlay.arrays:
            folder, state = self.view, piece.overlay
        if name in state.arrays:
            shape, expected = state.arrays[name].zarray["shape"], self.shape(variable, piece)
            if tuple(shape) != expected:
                raise InvalidCollectionError(
                    f"{folder.show(state.path, name)} has the shape {tuple(shape)}, where "
                    f"{expected} belongs. Insert the partition again with merge='replace'",
                    "COL-009",
                )
            read_stored(folder, state, variable, corner, out)
        elif name in state.virtual:
            along = variable.dimensions.index(self.schema.dimension)
            read_virtual(folder, state, variable, along, corner, out)
        elif name in self.schema.structural or (state.path == IMMUTABLE and not variable.optional):
            raise InvalidCollectionError(f"{folder.show(state.path)} lacks {name}", "COL-009")
        else:
            out[...] = variable.missing

    def shape(self, variable: Variable, piece: Piece) -> tuple[int, ...]:
        return self.schema.shape(variable, piece.base.rows)

    def whole(self, piece: Piece, name: str) -> Values:
        """All stored values of a variable in a partition."""
        variable = self.schema.variables[name]
        out = np.empty(self.shape(variable, piece), variable.dtype)
        self.read(piece, variable, [0] * out.ndim, out)
        return out

    def require_fresh(self, pieces: Iterable[Piece], names: Iterable[str]) -> None:
        for piece in pieces:
            if stale := piece.stale.intersection(names):
                raise ViewStaleError(
                    f"{self.folder.show(piece.base.path)} has changed since the view computed "
                    f"{min(stale)} from it. Call the view's sync or update"
                )

    def with_sizes(self) -> "Snapshot":
        """With the lengths of dimensions that the schema leaves out taken from the arrays."""
        states = [*filter(None, [self.immutable]), *(piece.base for piece in self.pieces[:1])]
        sizes = {name: 0 for item in self.schema.variables.values() for name in item.dimensions}
        sizes |= array_sizes(states)
        return replace(self, schema=replace(self.schema, sizes=sizes | dict(self.schema.sizes)))


def array_sizes(states: Iterable[Partition]) -> Mapping[str, int]:
    return {
        dimension: int(length)
        for state in states
        for array in state.arrays.values()
        for dimension, length in zip(
            array.zattrs["_ARRAY_DIMENSIONS"], array.zarray["shape"], strict=False
        )
    }


def fingerprint(folder: Folder, state: Partition, names: Iterable[str]) -> Fingerprint:
    """It depends on content alone, so it survives a copy. zcollection's partitions must be read."""
    state = with_checksums(folder, state)
    contents: dict[str, object] = dict.fromkeys(state.virtual, state.segments)
    contents |= {n: [item.zarray["shape"], item.checksums] for n, item in state.arrays.items()}
    return {name: digest(dump_json(contents.get(name))) for name in names}
