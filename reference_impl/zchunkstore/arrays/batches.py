"""Whole chunks, read many at a time: neighbours share a request, and small ones a decoding."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby, pairwise
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from zchunkstore.arrays.layer import Layer
from zchunkstore.arrays.placement import Placement
from zchunkstore.arrays.selection import take
from zchunkstore.arrays.tasks import SHARED_ABOVE, Task
from zchunkstore.core.ranges import Buffer, Integers, Values, coalesce
from zchunkstore.core.table import WHOLE_FILE, ChunkTable
from zchunkstore.sources.backend import Medium
from zchunkstore.sources.stored import InMemory
from zchunkstore.sources.supplier import Supplier
from zchunkstore.sources.threads import CORES, run_all

_BATCH = 2**20
"""About this much is decoded at once: enough to hide Python's overhead, yet still in cache."""
_STACKED_UP_TO = 160 * 2**10
"""Joining larger chunks costs more than the calls that it saves."""
_WORTH_GROUPING = 64
"""Fewer chunks are pasted sooner one by one than they are sorted by what is taken from them."""
_GROUP_COST = 1000
"""Pasting a group of chunks takes as long as finding the places of this many elements."""
_LISTED_AT_ONCE = 2**15

# glibc hands freed memory back to the system until it has once freed a block this large. Every
# batch would then pay for fresh pages, which costs more than unshuffling it. This touches none.
np.empty(24 * 2**20, np.uint8)


class _Request(NamedTuple):
    source: int
    offset: int
    size: int
    first: int
    stop: int
    """With `first`, which of the sorted rows lie in it."""


class Batches:
    """`cells` has each row's cell of the placement."""

    def __init__(
        self,
        supplier: Supplier,
        layer: Layer,
        placement: Placement,
        table: ChunkTable,
        cells: Integers,
    ) -> None:
        self.supplier, self.layer, self.placement, self.cells = supplier, layer, placement, cells
        self.pipeline, self.sources = layer.pipeline, table.sources
        self.number, self.source, self.offset, self.size = table.columns[:4]
        self.plain_size = max(self.pipeline.nbytes, 1)
        share = max(len(table) * self.plain_size // CORES, 2 * SHARED_ABOVE)
        self.per_batch = -(-min(share, _BATCH) // self.plain_size)

    def tasks(self, rows: Integers) -> Iterator[Task]:
        if self.size[0] == WHOLE_FILE:
            yield from self._file_tasks(rows)
            return
        rows = rows[np.lexsort((self.offset[rows], self.source[rows]))]
        by_medium: dict[Medium, list[int]] = {}
        for at in dict.fromkeys(self.source[rows].tolist()):
            by_medium.setdefault(self.supplier.medium(self.sources[at]), []).append(at)
        for medium, sources in by_medium.items():
            share = rows if len(by_medium) == 1 else rows[np.isin(self.source[rows], sources)]
            yield from self._range_tasks(share, medium)

    def _range_tasks(self, rows: Integers, medium: Medium) -> Iterator[Task]:
        """On a network, a task is one request. On disk it is a batch, from any number of files."""
        requests = self._requests(rows, medium)
        begin = held = 0
        for end, request in enumerate(requests, 1):
            held += request.size
            full = medium.remote or held >= 4 * _BATCH or end == len(requests)
            if not full and not request.stop % self.per_batch:
                # A second task on one stream could inflate it again.
                same_source = requests[end].source == request.source
                full = not (same_source and self.sources[request.source].stream)
            if full:
                decoded = min(request.stop - requests[begin].first, self.per_batch)
                read = partial(self._read_ranges, rows, requests[begin:end])
                yield Task(read, medium, held + 3 * decoded * self.plain_size)
                begin, held = end, 0

    def _requests(self, rows: Integers, medium: Medium) -> list[_Request]:
        sources, starts = self.source[rows], self.offset[rows]
        apart = np.ones(len(rows), bool)
        apart[1:] = sources[1:] != sources[:-1]
        if not medium.remote:
            apart[:: self.per_batch] = True
        first, lows, highs = coalesce(
            starts, starts + self.size[rows], medium.gap, medium.largest_request, apart
        )
        bounds = [*first.tolist(), len(rows)]
        columns = sources[first].tolist(), lows.tolist(), (highs - lows).tolist()
        return list(map(_Request, *columns, bounds, bounds[1:]))

    def _read_ranges(self, rows: Integers, requests: list[_Request]) -> None:
        first = requests[0].first
        rows = rows[first : requests[-1].stop]
        chunks = answers = self.supplier.read_each(
            [
                (self.sources[at], [request[1:3] for request in group])
                for at, group in groupby(requests, itemgetter(0))
            ]
        )
        if len(answers) != len(rows):
            views = [memoryview(answer) for answer in answers]
            places = list(zip(self.offset[rows].tolist(), self.size[rows].tolist(), strict=True))
            chunks = [
                view[offset - low : offset - low + size]
                for view, (_, low, _, begin, stop) in zip(views, requests, strict=True)
                for offset, size in places[begin - first : stop - first]
            ]
        if len(rows) <= self.per_batch:
            return self._paste(rows, chunks)
        cuts = pairwise([*range(0, len(rows), self.per_batch), len(rows)])
        batches = [slice(*cut) for cut in cuts]
        run_all(lambda batch: self._paste(rows[batch], chunks[batch]), batches, CORES)

    def _file_tasks(self, rows: Integers) -> Iterator[Task]:
        medium = self.supplier.medium(self.sources[int(self.source[rows[0]])])
        step = 1 if medium.remote else self.per_batch
        for at in range(0, len(rows), step):
            read = partial(self._read_files, rows[at : at + step])
            yield Task(read, medium, 4 * step * self.plain_size)

    def _read_files(self, rows: Integers) -> None:
        limit = self.pipeline.file_limit
        files = [
            self.supplier.get(self.sources[at].uri, limit) for at in self.source[rows].tolist()
        ]
        present = np.array([data is not None for data in files])
        for hole, _ in () if present.all() else self.placement.shares(self.cells[rows[~present]]):
            self.layer.fill(hole)
        if present.any():
            self._paste(rows[present], [data for data in files if data is not None])

    def _paste(self, rows: Integers, chunks: Sequence[Buffer]) -> None:
        if self.plain_size > _STACKED_UP_TO:
            return self._paste_each(rows, chunks)
        try:
            self._paste_stack(self.cells[rows], chunks)
        except Exception:
            self._paste_each(rows, chunks)  # To find the chunk that is at fault.
            raise

    def _paste_each(self, rows: Integers, chunks: Sequence[Buffer]) -> None:
        shares = self.placement.shares(self.cells[rows])
        for row, (out, box), chunk in zip(rows.tolist(), shares, chunks, strict=True):
            try:
                self.layer.decode_into(InMemory(chunk), box, out, sparse=False)
            except Exception as error:
                source = self.sources[int(self.source[row])]
                self.layer.blame(error, int(self.number[row]), source)

    def _paste_stack(self, cells: Integers, chunks: Sequence[Buffer]) -> None:
        placement, converted = self.placement, self.layer.converted
        if placement.is_uniform:
            stack = self.pipeline.decode_many(chunks, placement.inner(0))
            placement.paste(cells, converted(stack))
            return
        stack = self.pipeline.decode_many(chunks)
        if len(cells) < _WORTH_GROUPING:
            for (out, box), values in zip(placement.shares(cells), stack, strict=True):
                out[...] = converted(values if values.shape == out.shape else take(values, box))
            return
        groups, count = placement.groups(cells), int(placement.counts(cells).sum())
        if len(groups) * _GROUP_COST > count:
            self._paste_elements(cells, stack, count)
            return
        for group in groups:
            box = placement.inner(cells.item(group[0]))
            placement.paste(cells[group], converted(take(stack[group], box)))

    def _paste_elements(self, cells: Integers, stack: Values, count: int) -> None:
        """For small chunks that each give other positions, as with a mask."""
        step = max(len(cells) * _LISTED_AT_ONCE // count, 1)
        for at in range(0, len(cells), step):
            outer, inner = self.placement.elements(cells[at : at + step])
            self.placement.out[outer] = self.layer.converted(stack[at : at + step][inner])
