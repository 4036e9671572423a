"""A shard is a small array with a chunk table of its own, and is read as one."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from zchunkstore.arrays.codecs.base import ArrayCodec, ChunkSpec
from zchunkstore.arrays.layer import Layer
from zchunkstore.arrays.pipeline import Pipeline
from zchunkstore.arrays.plan import plan
from zchunkstore.arrays.selection import Box, box_shape
from zchunkstore.arrays.tasks import run_tasks
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import CorruptChunkError
from zchunkstore.core.keys import Shape
from zchunkstore.core.ranges import Buffer, Range, Values
from zchunkstore.core.source import Source
from zchunkstore.core.table import ChunkTable
from zchunkstore.dataset.metadata import named, parse_shapes
from zchunkstore.sources.backend import Medium
from zchunkstore.sources.stored import InMemory, Stored
from zchunkstore.sources.supplier import Supplier

_ABSENT = 2**64 - 1


class Shard(ArrayCodec):
    def __init__(self, configuration: Json, spec: ChunkSpec) -> None:
        super().__init__(configuration, spec)
        _, inner = parse_shapes(list(spec.shape), configuration["chunk_shape"])
        if any(length % step for length, step in zip(spec.shape, inner, strict=True)):
            raise ValueError("its inner chunks must divide the shard")
        self.grid = tuple(length // step for length, step in zip(spec.shape, inner, strict=True))
        self.inner = Pipeline(
            [named(codec) for codec in configuration["codecs"]], replace(spec, shape=inner)
        )
        index = ChunkSpec((*self.grid, 2), np.dtype(np.uint64), 0)
        self.index = Pipeline([named(codec) for codec in configuration["index_codecs"]], index)
        if self.index.stored_size is None:
            raise ValueError("its index must have a fixed size")
        self.index_size = self.index.stored_size
        self.index_first = {"start": True, "end": False}[configuration.get("index_location", "end")]

    def grain(self) -> Shape:
        return self.inner.spec.shape

    def table(self, stored: Stored) -> ChunkTable:
        """The inner chunks that are present, at offsets from the shard's start."""
        at = 0 if self.index_first else stored.size - self.index_size
        entries = self.index.decode(stored.read([(at, self.index_size)], index=True)[0])
        offset, size = entries.reshape(math.prod(self.grid), 2).T
        present = np.flatnonzero((offset != _ABSENT) | (size != _ABSENT))
        offset, size = offset[present], size[present]
        if (np.maximum(np.maximum(offset, size), offset + size) > stored.size).any():
            raise CorruptChunkError("its index points outside the shard")
        return ChunkTable.build(self.grid, [Source("")], number=present, offset=offset, size=size)

    def decode(self, data: Buffer) -> Values:
        return self.decode_part(InMemory(data), [range(length) for length in self.spec.shape])

    def decode_part(self, stored: Stored, box: Box) -> Values:
        out = np.empty(box_shape(box), self.spec.dtype)
        self.decode_into(stored, box, out)
        return out

    def decode_into(self, stored: Stored, box: Box, out: Values) -> None:
        layer = Layer("the shard", self.inner, self.table(stored), self.spec.fill_value)
        run_tasks(plan(_InShard(stored), layer, box, out))


class _InShard(Supplier):
    def __init__(self, shard: Stored) -> None:
        self.shard = shard

    def medium(self, source: Source) -> Medium:
        return self.shard.medium

    def read_file(self, source: Source, ranges: Sequence[Range], *, index: bool) -> list[Buffer]:
        return self.shard.read(ranges, index=index)
