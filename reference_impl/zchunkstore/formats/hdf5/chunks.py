"""Where a dataset's chunks are: from its index, or from h5py if that is not as it is known here."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from h5py import h5s

from zchunkstore.core.errors import MalformedSourceError
from zchunkstore.core.grid import grid_shape
from zchunkstore.core.keys import Shape
from zchunkstore.core.ranges import Integers
from zchunkstore.formats.hdf5 import indexes, structures
from zchunkstore.formats.hdf5.files import File, Identifier
from zchunkstore.formats.hdf5.indexes import Entries
from zchunkstore.formats.hdf5.objects import Object
from zchunkstore.formats.hdf5.structures import Blocks, Layout


@dataclass(frozen=True)
class Chunking:
    shape: Shape
    largest: Shape
    """The shape that the dataset may grow to."""
    steps: Shape
    chunk_size: int


def list_chunks(dataset: Object, chunking: Chunking) -> list[Integers]:
    """The number, offset, size and filter mask of each chunk, by increasing number."""
    grid = grid_shape(chunking.shape, chunking.steps)
    layout, entries = dataset.layout, None
    if layout and dataset.file.blocks:
        with suppress(*structures.SURPRISES):
            entries = from_index(dataset.file.blocks, layout, chunking)
    cells, offset, size, mask = entries or from_h5py(dataset.file, dataset.id, chunking)
    number, inside = np.zeros(len(offset), np.int64), np.ones(len(offset), bool)
    for cell, count, length, step in zip(cells, grid, chunking.shape, chunking.steps, strict=True):
        number = number * count + cell
        inside &= cell.view(np.uint64) < count
        if layout and layout.edges_unfiltered:
            mask = np.where(cell >= length // step, -1, mask)
    columns = [number, offset, size, mask]
    if not inside.all():
        columns = [column[inside] for column in columns]
    if (columns[0][1:] < columns[0][:-1]).any():
        order = np.argsort(columns[0], kind="stable")
        columns = [column[order] for column in columns]
    return columns


def from_index(blocks: Blocks, layout: Layout, chunking: Chunking) -> Entries:
    at, size = layout.address, chunking.chunk_size
    grid = tuple(-(-n // step) for n, step in zip(chunking.largest, chunking.steps, strict=True))
    if at == structures.UNDEFINED:
        nothing = np.zeros(0, np.int64)
        found = Entries([nothing] * len(grid), nothing, nothing, nothing)
    elif layout.index == structures.SINGLE:
        origin, *columns = np.array([0, at, *(layout.only_chunk or (size, 0))], np.int64)[:, None]
        found = Entries([origin] * len(grid), *columns)
    elif layout.index == structures.BTREE_V1:
        found = indexes.btree_v1(blocks, at, chunking.steps)
    elif layout.index == structures.IMPLICIT:
        found = indexes.implicit(blocks, at, grid, size)
    elif layout.index == structures.FIXED_ARRAY:
        found = indexes.fixed_array(blocks, at, grid, size)
    elif layout.index == structures.EXTENSIBLE_ARRAY:
        unlimited = chunking.largest.index(h5s.UNLIMITED)
        found = indexes.extensible_array(blocks, at, grid, unlimited, size)
    else:
        found = indexes.btree_v2(blocks, at, len(grid), size)
    return found._replace(address=found.address + blocks.base) if blocks.base else found


def from_h5py(file: File, dataset: Identifier, chunking: Chunking) -> Entries:
    found: list[tuple[int, ...]] = []
    dataset.chunk_iter(lambda chunk: found.append((*chunk[0], *chunk[1:])))
    *starts, mask, offset, size = np.array(found, np.int64).reshape(-1, len(chunking.steps) + 3).T
    if file.user_block and found:
        offset = offset + _missing_base(file, dataset, found[0])
    cells = [start // step for start, step in zip(starts, chunking.steps, strict=True)]
    return Entries(cells, offset, size, mask)


def _missing_base(file: File, dataset: Identifier, chunk: tuple[int, ...]) -> int:
    """Older releases of HDF5 count from the end of the user block, newer ones from its start."""
    *start, _, offset, size = chunk
    data = dataset.read_direct_chunk(tuple(start))[1]
    for base in (0, file.user_block):
        if file.source.read(offset + base, size) == data:
            return base
    raise MalformedSourceError("a chunk is not where HDF5 says it is")
