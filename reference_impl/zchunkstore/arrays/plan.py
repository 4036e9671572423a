"""From a box to tasks, each of which fetches some bytes, decodes them and pastes the values."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from zchunkstore.arrays.codecs.elements import Elements
from zchunkstore.arrays.explain import Recorded
from zchunkstore.arrays.pipeline import Pipeline
from zchunkstore.arrays.placement import Placement
from zchunkstore.arrays.selection import Box, take
from zchunkstore.core.errors import CorruptChunkError, ZChunkStoreError
from zchunkstore.core.keys import MANIFEST_KEYS
from zchunkstore.core.limits import MAX_DECODED_BYTES, MAX_INTEGER
from zchunkstore.core.ranges import Buffer, Integers, Values, coalesce
from zchunkstore.core.source import Source
from zchunkstore.core.table import Chunks, ChunkTable
from zchunkstore.core.uris import display
from zchunkstore.sources.backend import Medium
from zchunkstore.sources.fetcher import Fetcher
from zchunkstore.sources.stored import Referenced, open_reference
from zchunkstore.sources.threads import CORES, run_all

PARTIAL_ABOVE = 64 * 2**10
"""A larger chunk is read in part if half of it at most is wanted."""
_ALONE_ABOVE = 8 * 2**20
"""A larger chunk is a task of its own, which pastes it piece by piece."""
_BATCH = 2**20
"""About this much is decoded at once: enough to hide Python's overhead, yet still in cache."""
_CHEAPER_TO_FILL = 64 * 2**10
"""Filling this many bytes costs about as much as finding one chunk's place."""
_MEMORY = 96 * 2**20
"""What the tasks in flight may hold between them."""
_SHARED_ABOVE = 256 * 2**10
"""A read that decodes more than this is worth a second thread."""

# glibc hands freed memory back to the system until it has once freed a block this large. Every
# batch would then pay for fresh pages, which costs more than unshuffling it. This touches none.
np.empty(24 * 2**20, np.uint8)


@dataclass(frozen=True)
class Layer:
    """Chunks on one grid that are all stored in one way."""

    name: str
    pipeline: Pipeline
    chunks: Chunks
    fill_value: Any
    """What absent chunks hold. None leaves the output as it is."""
    convert: Callable[[Values], Values] | None = None


@dataclass(frozen=True)
class Task:
    run: Callable[[], None]
    medium: Medium
    memory: int


class _Request(NamedTuple):
    offset: int
    size: int
    rows: list[int]


def run_tasks(tasks: Sequence[Task]) -> None:
    def run(task: Task) -> None:
        with suppress(Recorded):
            task.run()

    largest = max((task.memory for task in tasks), default=0)
    # Threads that mostly run Python only take the GIL from each other.
    worth_threads = largest > _SHARED_ABOVE // 2
    wanted = [task.medium.in_flight for task in tasks if worth_threads or task.medium.remote]
    run_all(run, tasks, min(max(wanted, default=1), _MEMORY // max(largest, 1)))


def plan(fetcher: Fetcher, layer: Layer, box: Box, out: Values) -> list[Task]:
    """The tasks that put a box of `layer` into `out`. Absent chunks are filled in at once."""
    placement = Placement(box, layer.pipeline.spec.shape, layer.chunks.grid, out)
    table = layer.chunks.select(placement.numbers)
    absent = len(placement.numbers) - len(table)
    if absent * _CHEAPER_TO_FILL > out.nbytes:
        _fill(out, layer.fill_value)
    elif absent:
        for cell in np.flatnonzero(~np.isin(placement.numbers, table.columns[0])).tolist():
            _fill(placement.destination(cell), layer.fill_value)
    return list(_Read(fetcher, layer, placement, table).tasks()) if len(table) else []


def _fill(out: Values, value: Any) -> None:
    # `explain` passes an output that takes no memory, and may have very many elements.
    if value is not None and (out.size < 2 or any(out.strides)):
        out[...] = value


class _Read:
    """One box of one layer. Rows are those of the table of chunks that are present."""

    def __init__(
        self, fetcher: Fetcher, layer: Layer, placement: Placement, table: ChunkTable
    ) -> None:
        self.fetcher, self.layer, self.placement, self.table = fetcher, layer, placement, table
        self.pipeline = layer.pipeline
        self.plain_size = max(self.pipeline.spec.nbytes, 1)
        share = max(len(table) * self.plain_size // CORES, _SHARED_ABOVE)
        self.per_batch = -(-min(share, _BATCH) // self.plain_size)
        numbers, self.source, self.offset, self.size, _, self.count = table.columns
        self.cells = placement.numbers.searchsorted(numbers)

    def _source(self, row: Any) -> Source:
        return self.table.sources[int(self.source[row])]

    def tasks(self) -> Iterator[Task]:
        rows = np.arange(len(self.table))
        alone = self.count > 1
        if self.plain_size > PARTIAL_ABOVE or self.size.max() > _ALONE_ABOVE:
            sparse = self.placement.counts(self.cells) * 2 <= math.prod(self.pipeline.spec.shape)
            alone |= (self.size > _ALONE_ABOVE) | (self.plain_size > _ALONE_ABOVE)
            if elements := self.pipeline.uncompressed:
                in_runs = sparse & (self.count == 1) & (self.size == self.pipeline.stored_size)
                yield from self._run_tasks(elements, rows[in_runs], alone)
                rows = rows[~in_runs | alone]
                # On disk, such chunks are read straight into the result.
                remote = self.fetcher.medium(self._source(0)).remote
                alone |= (
                    self.plain_size > _SHARED_ABOVE and not remote and self.layer.convert is None
                )
            alone |= sparse
        else:
            sparse = alone
        for row in rows[alone[rows]].tolist():
            medium = self.fetcher.medium(self._source(row))
            memory = self.pipeline.working_memory(int(self.size[row]), sparse=bool(sparse[row]))
            yield Task(partial(self._read_part, row, bool(sparse[row])), medium, memory)
        rows = rows[~alone[rows]]
        if len(rows):
            yield from self._file_tasks(rows) if self.size[0] < 0 else self._range_tasks(rows)

    def _by_source(self, rows: Integers) -> Iterator[tuple[Source, Integers]]:
        if len(rows) == 1:
            yield self._source(rows[0]), rows
            return
        rows = rows[np.lexsort((self.offset[rows], self.source[rows]))]
        sources = self.source[rows]
        changes = (np.flatnonzero(sources[1:] != sources[:-1]) + 1).tolist()
        for low, high in pairwise([0, *changes, len(rows)]):
            yield self._source(rows[low]), rows[low:high]

    def _range_tasks(self, rows: Integers) -> Iterator[Task]:
        """Whole chunks. Neighbours share a request, and on disk a task makes several requests."""
        for source, ordered in self._by_source(rows):
            medium = self.fetcher.medium(source)
            step = len(ordered) if medium.remote or source.stream else self.per_batch
            for at in range(0, len(ordered), step):
                requests = self._requests(ordered[at : at + step], medium)
                for group in _groups(requests, 0 if medium.remote else 4 * _BATCH):
                    held = sum(request.size for request in group)
                    decoded = min(sum(len(request.rows) for request in group), self.per_batch)
                    run = partial(self._read_ranges, source, group)
                    yield Task(run, medium, held + 3 * decoded * self.plain_size)

    def _requests(self, rows: Integers, medium: Medium) -> list[_Request]:
        if len(rows) == 1:
            return [_Request(int(self.offset[rows[0]]), int(self.size[rows[0]]), rows.tolist())]
        starts = self.offset[rows]
        first, lows, highs = coalesce(
            starts, starts + self.size[rows], medium.gap, medium.largest_request
        )
        listed = rows.tolist()
        shares = [listed[low:high] for low, high in pairwise([*first.tolist(), len(rows)])]
        return list(map(_Request, lows.tolist(), (highs - lows).tolist(), shares))

    def _read_ranges(self, source: Source, requests: list[_Request]) -> None:
        rows = np.array([row for request in requests for row in request.rows])
        chunks = answers = self.fetcher.read(source, [request[:2] for request in requests])
        if len(answers) != len(rows):
            places = zip(self.offset[rows].tolist(), self.size[rows].tolist(), strict=True)
            views = [memoryview(answer) for answer in answers]
            chunks = [
                view[offset - request.offset : offset - request.offset + size]
                for view, request in zip(views, requests, strict=True)
                for offset, size in islice(places, len(request.rows))
            ]
        batches = [slice(at, at + self.per_batch) for at in range(0, len(rows), self.per_batch)]
        run_all(lambda batch: self._paste_whole(rows[batch], chunks[batch]), batches, CORES)

    def _file_tasks(self, rows: Integers) -> Iterator[Task]:
        medium = self.fetcher.medium(self._source(rows[0]))
        step = 1 if medium.remote else self.per_batch
        for at in range(0, len(rows), step):
            yield Task(
                partial(self._read_files, rows[at : at + step]), medium, 4 * step * self.plain_size
            )

    def _read_files(self, rows: Integers) -> None:
        limit = min(self.pipeline.stored_limit + _BATCH, MAX_DECODED_BYTES)
        files = [
            self.fetcher.get(self.table.sources[at].uri, limit) for at in self.source[rows].tolist()
        ]
        present = np.array([data is not None for data in files])
        for cell in self.cells[rows[~present]].tolist():
            _fill(self.placement.destination(cell), self.layer.fill_value)
        if present.any():
            self._paste_whole(rows[present], [data for data in files if data is not None])

    def _paste_whole(self, rows: Integers, chunks: Sequence[Buffer]) -> None:
        cells = self.cells[rows]
        groups = [
            (group, self.placement.inner(cells[group][0])) for group in self.placement.alike(cells)
        ]
        try:
            stack = self.pipeline.decode_many(chunks, groups[0][1] if len(groups) == 1 else None)
        except Exception:
            for row, chunk in zip(rows.tolist(), chunks, strict=True):
                with self._blaming(row):
                    self.pipeline.decode(chunk)
            raise
        for group, box in groups:
            self._paste(cells[group], stack if len(groups) == 1 else take(stack, box)[group])

    def _paste(self, cells: Integers, stack: Values) -> None:
        self.placement.paste(cells, self.layer.convert(stack) if self.layer.convert else stack)

    def _run_tasks(self, elements: Elements, rows: Integers, alone: Values) -> Iterator[Task]:
        """The same few runs of many uncompressed chunks, such as a pixel's series, read as one.

        Rows that it does not take are marked in `alone`, and those that it takes are unmarked.
        """
        for source, ordered in self._by_source(rows) if len(rows) else ():
            medium = self.fetcher.medium(source)
            for group in self.placement.alike(self.cells[ordered]):
                alike = ordered[group]
                box = self.pipeline.in_stored_order(self.placement.inner(self.cells[alike[0]]))
                runs = elements.runs(box, medium.gap)
                step = medium.largest_request // (runs.count * runs.length)
                apart = (np.diff(self.offset[alike]) >= self.size[alike[0]]).all()
                alone[alike] = not (step and apart)
                for at in range(0, len(alike), step) if step and apart else ():
                    run = partial(self._read_runs, elements, source, box, alike[at : at + step])
                    yield Task(run, medium, 4 * medium.largest_request)

    def _read_runs(self, elements: Elements, source: Source, box: Box, rows: Integers) -> None:
        file = Referenced(self.fetcher, source, 0, MAX_INTEGER)
        runs = elements.runs(box, file.medium.gap)
        data = file.gather(
            np.add.outer(self.offset[rows], elements.run_starts(box, runs)).ravel(), runs.length
        )
        self._paste(
            self.cells[rows], self.pipeline.in_array_order(elements.from_runs(data, box, runs))
        )

    def _read_part(self, row: int, sparse: bool) -> None:
        cell = int(self.cells[row])
        out, convert = self.placement.destination(cell), self.layer.convert
        stored = open_reference(
            self.fetcher, self._source(row), *self.table.columns[2:, row].tolist()
        )
        if stored is None:
            _fill(out, self.layer.fill_value)
            return
        values = np.empty(out.shape, self.pipeline.spec.dtype) if convert else out
        with self._blaming(row):
            self.pipeline.decode_into(stored, self.placement.inner(cell), values, sparse=sparse)
        if convert:
            out[...] = convert(values)

    @contextmanager
    def _blaming(self, row: int) -> Iterator[None]:
        """Whatever a codec raises becomes an error that names the chunk and its file."""
        try:
            yield
        except Exception as error:
            if isinstance(error, ZChunkStoreError) and not isinstance(error, CorruptChunkError):
                raise
            key = MANIFEST_KEYS.key(self.table.coordinates()[row].tolist())
            uri = self._source(row).uri
            where = f" in {display(uri)}" if uri else ""
            advice = ". Check the file, and index it again" if uri else ""
            raise CorruptChunkError(
                f"chunk {key} of {self.layer.name}{where} is unreadable: {error}{advice}"
            ) from error


def _groups(requests: list[_Request], largest: int) -> Iterator[list[_Request]]:
    """Runs of requests that end as soon as they hold `largest` bytes."""
    first = held = 0
    for stop, request in enumerate(requests, 1):
        if (held := held + request.size) >= largest or stop == len(requests):
            yield requests[first:stop]
            first, held = stop, 0
