"""A zarr codec pipeline that reads with our engine. To use it:

    zarr.config.set({"codec_pipeline.path": "zchunkstore.integrations.zarr_pipeline.Pipeline"})

Writes, array and mask selections, and codecs that we lack go through zarr's own pipeline.
"""

import asyncio
from collections.abc import Coroutine, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from zarr.abc.store import RangeByteRequest, Store
from zarr.core.buffer import default_buffer_prototype
from zarr.core.codec_pipeline import BatchedCodecPipeline
from zarr.registry import register_pipeline
from zarr.storage import LocalStore, StorePath

from zchunkstore.arrays import pipeline
from zchunkstore.arrays.codecs import ChunkSpec
from zchunkstore.arrays.layer import Layer
from zchunkstore.arrays.plan import plan
from zchunkstore.arrays.selection import shifted
from zchunkstore.arrays.tasks import run_tasks
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import SourceChangedError, ZChunkStoreError
from zchunkstore.core.keys import Shape
from zchunkstore.core.ranges import Buffer, Integers, Range, Values
from zchunkstore.core.source import Source
from zchunkstore.core.table import WHOLE_FILE, ChunkTable
from zchunkstore.core.uris import child
from zchunkstore.dataset.attributes import plain
from zchunkstore.dataset.datatypes import native
from zchunkstore.dataset.metadata_v2 import parse_v2_array
from zchunkstore.sources.backend import NETWORK, Medium
from zchunkstore.sources.fetcher import Fetcher
from zchunkstore.sources.locations import to_uri
from zchunkstore.sources.supplier import OneRead, Supplier
from zchunkstore.sources.threads import submit
from zchunkstore.store import FileChunkStore


class Pipeline(BatchedCodecPipeline):
    async def read(
        self, batch_info: Iterable[Any], out: Any, drop_axes: tuple[int, ...] = ()
    ) -> Any:
        batch = list(batch_info)
        found = None if drop_axes else _box(batch, out.as_ndarray_like())
        if found is not None:
            getter, spec = batch[0][:2]
            if isinstance(getter.store, FileChunkStore):
                reader, corner = getter.store.keys.reader_at(getter.path)
                box = [
                    shifted(axis, at * step)
                    for axis, at, step in zip(found[0], corner, spec.shape, strict=True)
                ]
                await asyncio.wrap_future(
                    submit(
                        lambda out: reader.read_into([box], [out], OneRead(reader.fetcher)),
                        found[1],
                    )
                )
                return ()
            if decoder := self._decoder(spec):
                await _read_files(batch, decoder, *found)
                return ()
        return await super().read(batch, out, drop_axes)

    def _decoder(self, spec: Any) -> pipeline.Pipeline | None:
        dtype = spec.dtype.to_native_dtype()
        try:
            fill = 0 if spec.fill_value is None else spec.fill_value
            return pipeline.Pipeline(self._codecs(spec), ChunkSpec(spec.shape, native(dtype), fill))
        except ZChunkStoreError:
            return None

    def _codecs(self, spec: Any) -> Sequence[Json]:
        v2: Any = self.array_bytes_codec
        if not hasattr(v2, "compressor"):
            return plain([codec.to_dict() for codec in self])  # type: ignore[no-any-return]
        document = {
            "zarr_format": 2,
            "shape": list(spec.shape),
            "chunks": list(spec.shape),
            "dtype": spec.dtype.to_native_dtype().str,
            "order": spec.order,
            "filters": [step.get_config() for step in v2.filters or ()],
            "compressor": v2.compressor and v2.compressor.get_config(),
        }
        return parse_v2_array(document, {}).codecs


register_pipeline(Pipeline)


def _box(batch: list[Any], out: Any) -> tuple[list[range], Values] | None:
    """The selection, counted from the first chunk's corner, and `out` with every dimension.

    None if this is not a basic selection of numbers on a regular grid.
    """
    getter, spec, selection = batch[0][:3]
    if not (
        isinstance(getter, StorePath)
        and isinstance(out, np.ndarray)
        and out.dtype.kind in "biufc"
        and out.dtype == spec.dtype.to_native_dtype()
        and getattr(spec.config, "read_missing_chunks", True)
        and all(isinstance(item, slice | int) for item in selection)
        and all(item[1].shape == spec.shape for item in batch)
    ):
        return None
    lengths = iter(out.shape)
    box = [
        range(item.start, item.start + item.step * next(lengths), item.step)
        if isinstance(item, slice)
        else range(item, item + 1)
        for item in selection
    ]
    return box, np.expand_dims(
        out, [at for at, item in enumerate(selection) if isinstance(item, int)]
    )


async def _read_files(
    batch: list[Any], decoder: pipeline.Pipeline, box: list[range], out: Values
) -> None:
    store, keys = batch[0][0].store, [item[0].path for item in batch]
    supplier: Supplier
    if type(store) is LocalStore:
        root = to_uri(store.root, folder=True)
        supplier, keys = Fetcher(root), [child(root, key) for key in keys]
    else:
        supplier = _FromStore(store, asyncio.get_running_loop())
    grid = tuple(axis[-1] // step + 1 for axis, step in zip(box, decoder.spec.shape, strict=True))
    layer = Layer("the selection", decoder, _InOrder(grid, keys), decoder.spec.fill_value)
    await asyncio.wrap_future(submit(run_tasks, plan(supplier, layer, box, out)))


@dataclass(frozen=True)
class _InOrder:
    """zarr lists the chunks of a selection in the order in which the planner asks for them."""

    grid: Shape
    keys: list[str]

    def select(self, numbers: Integers) -> ChunkTable:
        table = self.load()
        table.columns[0] = numbers
        return table

    def load(self) -> ChunkTable:
        rows = np.arange(len(self.keys))
        return ChunkTable.build(
            self.grid,
            [Source(key) for key in self.keys],
            source=rows,
            offset=rows * 0,
            size=WHOLE_FILE,
        )


class _FromStore(Supplier):
    """Any zarr store, from the engine's threads. Its URIs are the store's keys."""

    def __init__(self, store: Store, loop: asyncio.AbstractEventLoop) -> None:
        self.store, self.loop = store, loop

    def _wait(self, work: Coroutine[Any, Any, Any]) -> Any:
        return asyncio.run_coroutine_threadsafe(work, self.loop).result()

    def medium(self, source: Source) -> Medium:
        return NETWORK

    def identify(self, uri: str) -> Source | None:
        try:
            return Source(uri, self._wait(self.store.getsize(uri)))
        except FileNotFoundError:
            return None

    def get(self, uri: str, limit: int) -> bytes | None:
        value = self._wait(self.store.get(uri, default_buffer_prototype()))
        return None if value is None else bytes(value.to_bytes())

    def read_file(self, source: Source, ranges: Sequence[Range], *, index: bool) -> list[Buffer]:
        requests = [
            (source.uri, RangeByteRequest(offset, offset + size)) for offset, size in ranges
        ]
        values = self._wait(self.store.get_partial_values(default_buffer_prototype(), requests))
        if [value and len(value) for value in values] != [size for _, size in ranges]:
            raise SourceChangedError(f"{source.uri} changed while it was read. Read it again")
        return [value.to_bytes() for value in values]
