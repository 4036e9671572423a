"""The one read path: every interface gets its values from here."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from zchunkstore.arrays.codecs import ChunkSpec
from zchunkstore.arrays.codecs.elements import Elements
from zchunkstore.arrays.explain import Explanation, Recorder
from zchunkstore.arrays.indexing import select
from zchunkstore.arrays.layer import Layer
from zchunkstore.arrays.parts import Parts, Share
from zchunkstore.arrays.pipeline import Pipeline
from zchunkstore.arrays.plan import plan
from zchunkstore.arrays.points import LARGEST_BOX
from zchunkstore.arrays.selection import Box, box_shape
from zchunkstore.arrays.tasks import run_tasks
from zchunkstore.core.errors import LimitExceededError, located
from zchunkstore.core.keys import Shape
from zchunkstore.core.manifest import Manifest
from zchunkstore.core.ranges import Values
from zchunkstore.dataset.batches import block_of
from zchunkstore.dataset.metadata import ArrayMetadata
from zchunkstore.dataset.packed import PackedChunks
from zchunkstore.sources.fetcher import Fetcher
from zchunkstore.sources.supplier import OneRead, Supplier

_BOXES_AT_ONCE = 1024


class Reader:
    """Reads an array, stored or just scanned. `name` is what errors call it."""

    def __init__(
        self, fetcher: Fetcher, name: str, metadata: ArrayMetadata, manifest: Manifest
    ) -> None:
        self.fetcher, self.name, self.metadata = fetcher, name, metadata
        with located(name):
            pipeline = Pipeline(
                metadata.codecs,
                ChunkSpec(metadata.chunk_shape, metadata.dtype, metadata.fill_value),
            )
        self.base = Layer(name, pipeline, manifest.chunks, metadata.fill_value)
        self.parts = Parts(name, metadata, manifest.parts) if manifest.parts else None

    def read(self, key: Any = ..., *, orthogonal: bool = False) -> Any:
        boxes, arrange = select(key, self.metadata.shape, self._grain, orthogonal=orthogonal)
        try:
            return arrange(self._blocks(boxes))
        except MemoryError:
            raise self._too_much() from None

    def _blocks(self, boxes: Sequence[Box]) -> Iterator[Values]:
        """The values of each box. Many small ones are read together, and few large ones."""
        first, held, supplier = 0, 0, OneRead(self.fetcher)
        for stop, box in enumerate(boxes, 1):
            held += math.prod(map(len, box))
            if held >= LARGEST_BOX or stop - first == _BOXES_AT_ONCE or stop == len(boxes):
                try:
                    outs = list(map(self.base.pipeline.empty, boxes[first:stop]))
                except ValueError:
                    raise self._too_much() from None
                self.read_into(boxes[first:stop], outs, supplier)
                yield from outs
                first, held = stop, 0

    def _too_much(self) -> LimitExceededError:
        return LimitExceededError(f"this much of {self.name} does not fit in memory. Select less")

    def _grain(self) -> Shape:
        """The least that is worth reading on its own. The first chunk speaks for the others."""
        first = self.base.chunks.select(np.zeros(1, np.int64))
        if self.parts or not len(first) or (source := first.sources[first.columns.item(1)]).stream:
            return self.metadata.chunk_shape
        pipeline, grain = self.base.pipeline, self.base.pipeline.grain()
        if not isinstance(pipeline.serializer, Elements) and self.fetcher.medium(source).remote:
            # Each box in a shard asks for its index again.
            return block_of(grain, self.metadata.chunk_shape, self.metadata.dtype.itemsize)
        return grain

    def explain(self, key: Any = ...) -> Explanation:
        boxes, recorder = (
            select(key, self.metadata.shape, self._grain).boxes,
            Recorder(self.fetcher),
        )
        outs = [np.broadcast_to(np.empty((), self.metadata.dtype), box_shape(box)) for box in boxes]
        for out in outs:
            out.flags.writeable = True
        self.read_into(boxes, outs, recorder)
        return Explanation(
            sorted(recorder.requests, key=lambda request: (not request.index, request))
        )

    def read_into(self, boxes: Sequence[Box], outs: Sequence[Values], supplier: Supplier) -> None:
        """The array's own chunks first, unless opaque parts hide them all, and then the parts."""
        by_depth: dict[int, list[Share]] = defaultdict(list)
        for box, out in zip(boxes, outs, strict=True):
            if not out.size:
                continue
            hidden = 0
            for depth, share in self.parts.touched(box, out) if self.parts else ():
                by_depth[depth].append(share)
                if depth == 1 and share[0].fill_value is not None:
                    hidden += share[2].size
            if hidden < out.size:
                by_depth[0].append((self.base, box, out))
        if len(by_depth[0]) > 1 and isinstance(self.base.chunks, PackedChunks):
            self._fetch_pages([box for _, box, _ in by_depth[0]])
        for depth in sorted(by_depth):
            run_tasks([task for share in by_depth[depth] for task in plan(supplier, *share)])

    def _fetch_pages(self, boxes: Sequence[Box]) -> None:
        """Together, since planning box by box would wait for each page in turn."""
        corners = (
            np.array([[axis[0] for axis in box] for box in boxes]) // self.metadata.chunk_shape
        )
        numbers = np.ravel_multi_index(tuple(corners.T), self.base.chunks.grid)
        self.base.chunks.select(np.unique(numbers))
