"""From a box to tasks, each of which fetches some bytes, decodes them and pastes the values."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from zchunkstore.arrays.batches import Batches
from zchunkstore.arrays.codecs.elements import Elements
from zchunkstore.arrays.layer import Layer
from zchunkstore.arrays.pipeline import PARTIAL_ABOVE, SMALL_CHUNK
from zchunkstore.arrays.placement import Placement
from zchunkstore.arrays.runs import Runs
from zchunkstore.arrays.selection import Box, shifted
from zchunkstore.arrays.tasks import Task
from zchunkstore.core.limits import MAX_INTEGER
from zchunkstore.core.ranges import Integers, Values
from zchunkstore.core.source import Source
from zchunkstore.core.table import ChunkTable
from zchunkstore.sources.stored import Referenced
from zchunkstore.sources.supplier import Supplier

_CHEAPER_TO_FILL = 64 * 2**10
"""Filling this many bytes costs about as much as finding one chunk's place."""


def plan(supplier: Supplier, layer: Layer, box: Box, out: Values) -> list[Task]:
    """The tasks that put a box of `layer` into `out`. Absent chunks are filled in at once."""
    number, inner = 0, []
    for axis, step, count in zip(box, layer.pipeline.spec.shape, layer.chunks.grid, strict=True):
        index = int(axis[0]) // step
        if axis[-1] // step != index:
            return _plan_several(supplier, layer, box, out)
        number = number * count + index
        inner.append(shifted(axis, -index * step))
    table = layer.chunks.select(np.array([number]))
    for row in table.columns.T.tolist():
        return [layer.chunk_task(supplier, table.sources[row[1]], row, inner, out)]
    layer.fill(out)
    return []


def _plan_several(supplier: Supplier, layer: Layer, box: Box, out: Values) -> list[Task]:
    placement = Placement(box, layer.pipeline.spec.shape, layer.chunks.grid, out)
    table = layer.chunks.select(placement.numbers)
    absent = len(placement.numbers) - len(table)
    if absent * _CHEAPER_TO_FILL > out.nbytes:
        layer.fill(out)
    elif absent:
        cells = np.flatnonzero(~np.isin(placement.numbers, table.columns[0]))
        for hole, _ in placement.shares(cells):
            layer.fill(hole)
    return list(_Sorting(supplier, layer, placement, table).tasks()) if len(table) else []


class _Sorting:
    """Decides how each chunk that is present is read: alone, by its runs, or in a batch."""

    def __init__(
        self, supplier: Supplier, layer: Layer, placement: Placement, table: ChunkTable
    ) -> None:
        self.supplier, self.layer, self.placement, self.table = supplier, layer, placement, table
        self.pipeline = layer.pipeline
        numbers, self.source, self.offset, self.size, _, self.count = table.columns
        self.cells = placement.numbers.searchsorted(numbers)

    def tasks(self) -> Iterator[Task]:
        rows, pipeline = np.arange(len(self.table)), self.pipeline
        alone = (self.count > 1) | (self.size > SMALL_CHUNK) | (pipeline.nbytes > SMALL_CHUNK)
        if pipeline.nbytes > PARTIAL_ABOVE and pipeline.divisible:
            sparse = self._worth_reading_in_part()
            if elements := pipeline.uncompressed:
                in_runs = sparse & (self.count == 1) & (self.size == pipeline.stored_size)
                yield from self._by_runs(elements, rows[in_runs])
                rows = rows[~in_runs]
            alone |= sparse
        if alone.any():
            yield from self._alone(rows[alone[rows]])
        if len(rows := rows[~alone[rows]]):
            batches = Batches(self.supplier, self.layer, self.placement, self.table, self.cells)
            yield from batches.tasks(rows)

    def _worth_reading_in_part(self) -> Values:
        sparse = 2 * self.placement.counts(self.cells) <= self.pipeline.size
        used, which = np.unique(self.source[sparse], return_inverse=True)
        sources = [self.table.sources[at] for at in used.tolist()]
        able = [self.pipeline.reads_in_part(each, self.supplier.medium(each)) for each in sources]
        sparse[sparse] = np.array(able, bool)[which]
        return sparse

    def _alone(self, rows: Integers) -> Iterator[Task]:
        columns = self.table.columns[:, rows].T.tolist()
        for row, (out, box) in zip(columns, self.placement.shares(self.cells[rows]), strict=True):
            yield self.layer.chunk_task(self.supplier, self.table.sources[row[1]], row, box, out)

    def _by_runs(self, elements: Elements, rows: Integers) -> Iterator[Task]:
        """The same few runs of many uncompressed chunks, such as a pixel's series, read as one."""
        rows = rows[np.lexsort((self.offset[rows], self.source[rows]))]
        changes = (np.flatnonzero(np.diff(self.source[rows])) + 1).tolist()
        single = []
        for low, high in pairwise([0, *changes, len(rows)]):
            if high - low < 2:
                single += rows[low:high].tolist()
                continue
            source = self.table.sources[int(self.source[rows[low]])]
            medium = self.supplier.medium(source)
            for group, box in self.placement.alike(self.cells[rows[low:high]]):
                alike = rows[low:high][group]
                runs = elements.runs(self.pipeline.in_stored_order(box), medium.gap)
                step = medium.largest_request // runs.nbytes
                if not step or (np.diff(self.offset[alike]) < self.size[alike[0]]).any():
                    single += alike.tolist()
                    continue
                for at in range(0, len(alike), step):
                    read = partial(self._read_runs, source, runs, alike[at : at + step])
                    yield Task(read, medium, 2 * runs.nbytes * min(step, len(alike)))
        yield from self._alone(np.array(single, np.int64))

    def _read_runs(self, source: Source, runs: Runs, rows: Integers) -> None:
        starts = np.add.outer(self.offset[rows], runs.starts()).ravel()
        data = Referenced(self.supplier, source, 0, MAX_INTEGER).gather(starts, runs.length)
        stack = self.pipeline.in_array_order(runs.values(data))
        self.placement.paste(self.cells[rows], self.layer.converted(stack))
