"""Arrays that are stored as blocks of rows, where the blocks need not be alike."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import DTypeLike

from zchunkstore.core.documents import Json
from zchunkstore.core.grid import grid_shape
from zchunkstore.core.keys import Shape
from zchunkstore.core.manifest import Part
from zchunkstore.core.source import Source
from zchunkstore.core.table import ChunkTable
from zchunkstore.dataset.virtual import VirtualArray
from zchunkstore.formats.building import Attributes, Names, chunked


class Block(NamedTuple):
    """One chunk, which starts at `row`."""

    row: int
    shape: Shape
    source: Source
    offset: int
    size: int
    stride: int = 0
    pieces: int = 1
    codecs: Sequence[Json] | None = None
    """If they are not the array's."""


def from_blocks(
    shape: Shape,
    dtype: DTypeLike,
    codecs: Sequence[Json],
    blocks: Sequence[Block],
    *,
    fill_value: Any = None,
    dims: Names = None,
    attrs: Attributes = None,
) -> VirtualArray:
    """The blocks that hold most rows set the grid. Each run of other blocks is a part."""
    rows: Counter[int] = Counter()
    for block in blocks:
        rows[block.shape[0]] += block.shape[0]
    step = rows.most_common(1)[0][0] if rows else max(shape[0], 1)
    chunk_shape = (step, *shape[1:])
    regular: list[Block] = []
    runs: list[list[Block]] = []
    for block in blocks:
        if block.shape == chunk_shape and not block.row % step and block.codecs is None:
            regular.append(block)
        elif runs and _continues(runs[-1][-1], block):
            runs[-1].append(block)
        else:
            runs.append([block])
    grid = grid_shape(shape, tuple(max(length, 1) for length in chunk_shape))
    return chunked(
        shape, dtype, chunk_shape, codecs, _table(grid, regular, 0),
        parts=[_part(run) for run in runs], fill_value=fill_value, dims=dims, attrs=attrs,
    )  # fmt: skip


def _continues(last: Block, block: Block) -> bool:
    return (last.row + last.shape[0], last.shape, last.codecs) == (
        block.row,
        block.shape,
        block.codecs,
    )


def _part(run: list[Block]) -> Part:
    first = run[0]
    rows, *others = first.shape
    table = _table((len(run), *[1] * len(others)), run, first.row)
    origin, shape = (first.row, *[0] * len(others)), (len(run) * rows, *others)
    return Part(origin, shape, first.shape, table, codecs=first.codecs)


def _table(grid: Shape, blocks: list[Block], first_row: int) -> ChunkTable:
    sources: dict[Source, int] = {}
    positions = [sources.setdefault(block.source, len(sources)) for block in blocks]
    return ChunkTable.build(
        grid,
        list(sources),
        number=[(block.row - first_row) // block.shape[0] for block in blocks],
        source=positions,
        offset=[block.offset for block in blocks],
        size=[block.size for block in blocks],
        stride=[block.stride for block in blocks],
        count=[block.pieces for block in blocks],
    )
