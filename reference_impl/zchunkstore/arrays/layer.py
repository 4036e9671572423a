"""Chunks on one grid that are all stored in one way, and how one of them is read."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from zchunkstore.arrays.pipeline import SMALL_CHUNK, Pipeline
from zchunkstore.arrays.selection import Box
from zchunkstore.arrays.tasks import Task
from zchunkstore.core.errors import CorruptChunkError, ZChunkStoreError
from zchunkstore.core.keys import MANIFEST_KEYS
from zchunkstore.core.ranges import Values
from zchunkstore.core.source import Source
from zchunkstore.core.table import WHOLE_FILE, Chunks
from zchunkstore.core.uris import display
from zchunkstore.sources.stored import InMemory, Stored, open_reference
from zchunkstore.sources.supplier import Supplier


@dataclass(frozen=True)
class Layer:
    name: str
    pipeline: Pipeline
    chunks: Chunks
    fill_value: Any
    """What absent chunks hold. None leaves the output as it is."""
    convert: Callable[[Values], Values] | None = None

    def fill(self, out: Values) -> None:
        # `explain` passes an output that takes no memory, and may have very many elements.
        if self.fill_value is not None and (out.size < 2 or any(out.strides)):
            out[...] = self.fill_value

    def converted(self, values: Values) -> Values:
        return self.convert(values) if self.convert else values

    def chunk_task(
        self, supplier: Supplier, source: Source, row: Sequence[int], box: Box, out: Values
    ) -> Task:
        """Puts a box of the chunk in this row of a table into `out`."""
        number, _, offset, size, stride, count = row
        pipeline, medium = self.pipeline, supplier.medium(source)
        sparse = 2 * out.size <= pipeline.size and pipeline.reads_in_part(source, medium)

        def read() -> None:
            if size == WHOLE_FILE and not sparse and pipeline.nbytes <= SMALL_CHUNK:
                data = supplier.get(source.uri, pipeline.file_limit)
                stored: Stored | None = None if data is None else InMemory(data)
            else:
                stored = open_reference(supplier, source, offset, size, stride, count)
            if stored is None:
                return self.fill(out)
            try:
                self.decode_into(stored, box, out, sparse=sparse)
            except Exception as error:
                self.blame(error, number, source)

        return Task(read, medium, pipeline.working_memory(size, out.nbytes, sparse=sparse))

    def decode_into(self, stored: Stored, box: Box, out: Values, *, sparse: bool) -> None:
        values = np.empty(out.shape, self.pipeline.spec.dtype) if self.convert else out
        self.pipeline.decode_into(stored, box, values, sparse=sparse)
        if self.convert:
            out[...] = self.convert(values)

    def blame(self, error: Exception, number: int, source: Source) -> NoReturn:
        """Whatever a codec raised becomes an error that names the chunk and its file."""
        if isinstance(error, ZChunkStoreError) and not isinstance(error, CorruptChunkError):
            raise error
        key = MANIFEST_KEYS.key(tuple(map(int, np.unravel_index(number, self.chunks.grid))))
        where = f" in {display(source.uri)}" if source.uri else ""
        advice = ". Check the file, and index it again" if source.uri else ""
        raise CorruptChunkError(
            f"chunk {key} of {self.name}{where} is unreadable: {error}{advice}"
        ) from error
