"""The one read path: every interface gets its values from here."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from zchunkstore.arrays.codecs import ChunkSpec
from zchunkstore.arrays.explain import Explanation, Recorder
from zchunkstore.arrays.parts import Parts
from zchunkstore.arrays.pipeline import Pipeline
from zchunkstore.arrays.plan import Layer, plan, run_tasks
from zchunkstore.arrays.selection import Box, Selection, box_shape, select
from zchunkstore.core.errors import LimitExceededError, located
from zchunkstore.core.manifest import Manifest
from zchunkstore.core.ranges import Values
from zchunkstore.dataset.metadata import ArrayMetadata
from zchunkstore.sources.fetcher import Fetcher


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

    def _select(self, key: Any, orthogonal: bool) -> Selection:
        return select(key, self.metadata.shape, self.metadata.chunk_shape, orthogonal=orthogonal)

    def read(self, key: Any = ..., *, orthogonal: bool = False) -> Any:
        selection = self._select(key, orthogonal)
        try:
            outs = [self.base.pipeline.empty(box) for box in selection.boxes]
        except (MemoryError, ValueError):
            raise LimitExceededError(
                f"this much of {self.name} does not fit in memory. Select less"
            ) from None
        self.read_into(selection.boxes, outs, self.fetcher)
        return selection.arrange(outs)

    def explain(self, key: Any = ...) -> Explanation:
        boxes, recorder = self._select(key, False).boxes, Recorder(self.fetcher)
        outs = [np.broadcast_to(np.empty((), self.metadata.dtype), box_shape(box)) for box in boxes]
        for out in outs:
            out.flags.writeable = True
        self.read_into(boxes, outs, recorder)
        return Explanation(
            sorted(recorder.requests, key=lambda request: (not request.index, request))
        )

    def read_into(self, boxes: Sequence[Box], outs: Sequence[Values], fetcher: Fetcher) -> None:
        by_depth: dict[int, list[tuple[Layer, Box, Values]]] = defaultdict(list)
        for box, out in zip(boxes, outs, strict=True):
            if out.size:
                by_depth[0].append((self.base, box, out))
                for depth, *share in self.parts.touched(box, out) if self.parts else ():
                    by_depth[depth].append(tuple(share))  # type: ignore[arg-type]
        for depth in sorted(by_depth):
            run_tasks([task for share in by_depth[depth] for task in plan(fetcher, *share)])
