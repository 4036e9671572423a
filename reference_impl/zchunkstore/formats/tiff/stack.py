"""A stack of pages as one array."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from zchunkstore.arrays.codecs import ChunkSpec
from zchunkstore.arrays.pipeline import Pipeline
from zchunkstore.core.documents import Json, dump_json
from zchunkstore.core.errors import CorruptChunkError, UnreferenceableError
from zchunkstore.core.grid import grid_shape
from zchunkstore.core.keys import Shape
from zchunkstore.core.manifest import Part
from zchunkstore.core.ranges import Integers
from zchunkstore.core.table import ChunkTable
from zchunkstore.dataset.virtual import VirtualArray
from zchunkstore.formats.building import chunked, codec
from zchunkstore.formats.raster.tiling import split_edges
from zchunkstore.formats.source_file import SourceFile
from zchunkstore.formats.tiff.encoding import settings, standard_codecs
from zchunkstore.formats.tiff.opening import check_tags, truncated

_ROWS = 2
"""Of a page's five axes: separate samples, depth, rows, columns and interleaved samples."""


@dataclass(frozen=True)
class Plane:
    """A page, and its place in the stack."""

    position: int
    file: SourceFile
    page: Any


def page_axes(shape: Shape, page_shape: Shape) -> dict[int, int] | None:
    """For each page axis longer than 1, its axis in `shape`. None if they do not line up."""
    inner = [axis for axis, length in enumerate(page_shape) if length > 1]
    outer = [axis for axis, length in enumerate(shape) if length > 1]
    pairs = dict(zip(inner[::-1], outer[::-1], strict=False))
    fits = len(pairs) == len(inner) and all(page_shape[i] == shape[o] for i, o in pairs.items())
    return pairs if fits else None


def stacked(planes: Sequence[Plane], shape: Shape, chunk_bytes: int) -> VirtualArray:
    """The pages in C order of `shape`. Those stored unlike the first become parts."""
    first = planes[0].page.keyframe
    layers = [_Layer(alike, shape, chunk_bytes) for alike in _by_encoding(planes)]
    chunks, parts = layers[0].tables()
    for layer in layers[1:]:
        whole, edges = layer.tables()
        parts += [Part((0,) * len(shape), shape, layer.step, whole, codecs=layer.codecs), *edges]
    return chunked(shape, first.dtype, layers[0].step, layers[0].codecs, chunks, parts=parts)


def _by_encoding(planes: Sequence[Plane]) -> list[list[Plane]]:
    first = planes[0].page.keyframe
    kinds: dict[tuple[int, Any], bytes] = {}
    groups = defaultdict(list)
    for plane in planes:
        key = plane.page.keyframe
        if (identity := (id(key), plane.page.jpegtables)) not in kinds:
            check_tags(plane.file, key)
            if (key.shaped, key.dtype) != (first.shaped, first.dtype):
                raise UnreferenceableError("its pages differ in size or type")
            kinds[identity] = dump_json([settings(plane.page), _segment(key), key.is_contiguous])
        groups[kinds[identity]].append(plane)
    return list(groups.values())


def _segment(page: Any) -> Shape:
    if page.is_tiled:
        return (1, page.tiledepth, page.tilelength, page.tilewidth, page.shaped[-1])
    return (1, 1, page.rowsperstrip or page.imagelength, page.imagewidth, page.shaped[-1])


class _Layer:
    """Pages that are all stored in one way."""

    def __init__(self, planes: list[Plane], shape: Shape, chunk_bytes: int) -> None:
        self.planes, self.shape = planes, shape
        self.key = key = planes[0].page.keyframe
        self.settings = settings(planes[0].page)
        self.standard = standard_codecs(self.settings, key.dtype)
        self.raw = self.standard is not None and self.settings["compression"] == "none"
        self.segment = _segment(key)
        self.row_bytes = self.segment[3] * self.segment[4] * key.dtype.itemsize
        self.offsets, self.sizes = self._segments()
        if self.raw and not key.is_tiled and self._is_unbroken():
            self._recut(chunk_bytes)
        self.axes = page_axes(shape, key.shaped) or {}
        self.step = self._chunk_shape()
        self.codecs = self._codecs()

    def _segments(self) -> tuple[Integers, Integers]:
        """Offsets and sizes, a row for each page."""
        count = math.prod(grid_shape(self.key.shaped, self.segment))
        pages = [plane.page for plane in self.planes]
        if self.raw and not self.key.is_tiled and len(self.key.dataoffsets) == 1:
            # One uncompressed strip is the whole page, whatever the other tags say.
            starts = np.array([page.dataoffsets[0] for page in pages], np.int64)[:, None]
            sizes = self._strip_sizes()
            return starts + (starts > 0) * (sizes.cumsum() - sizes), (starts > 0) * sizes
        if any(min(len(page.dataoffsets), len(page.databytecounts)) < count for page in pages):
            raise truncated(f"a page lists fewer than its {count} strips or tiles")
        offsets = np.array([page.dataoffsets[:count] for page in pages], np.int64)
        sizes = np.array([page.databytecounts[:count] for page in pages], np.int64) * (offsets > 0)
        if self.raw:
            tile = math.prod(self.segment) * self.key.dtype.itemsize
            sizes = np.minimum(sizes, tile if self.key.is_tiled else self._strip_sizes())
        return offsets, sizes

    def _strip_sizes(self) -> Integers:
        separate, depth, length, _, _ = self.key.shaped
        self.planes[0].file.require(0, separate * depth * -(-length // self.segment[_ROWS]))
        rows = np.minimum(length - np.arange(0, length, self.segment[_ROWS]), self.segment[_ROWS])
        sizes: Integers = np.tile(rows * self.row_bytes, separate * depth)
        return sizes

    def _is_unbroken(self) -> bool:
        return bool(
            (self.sizes == self._strip_sizes()).all()
            and (np.diff(self.offsets) == self.sizes[:, :-1]).all()
        )

    def _recut(self, chunk_bytes: int) -> None:
        """Uncompressed strips that follow each other become chunks of a useful size."""
        length = self.key.imagelength
        pieces = -(-length // max(chunk_bytes // self.row_bytes, 1))
        self.segment = (1, 1, -(-length // pieces), *self.segment[3:])
        sizes = self._strip_sizes()
        self.offsets = self.offsets[:, :1] + sizes.cumsum() - sizes
        self.sizes = np.broadcast_to(sizes, self.offsets.shape)

    def _chunk_shape(self) -> Shape:
        step = [1] * len(self.shape)
        for inner, outer in self.axes.items():
            step[outer] = self.segment[inner]
        # A tile may overhang an axis of length 1, which `page_axes` leaves open.
        for inner, length in enumerate(self.segment):
            if length > 1 and inner not in self.axes:
                before = max((o for i, o in self.axes.items() if i < inner), default=-1)
                after = min((o for i, o in self.axes.items() if i > inner), default=len(step))
                free = [at for at in range(before + 1, after) if self.shape[at] == 1]
                if not free:
                    raise UnreferenceableError("its tiles overhang an axis that it does not have")
                self.axes[inner] = free[-1] if after < len(step) else free[0]
                step[self.axes[inner]] = length
        return tuple(step)

    def _codecs(self) -> list[Json]:
        if not self.key.is_tiled:
            return self.standard or [codec("zchunkstore.tiff", **self.settings)]
        tile = self.segment[2:4]
        edge = [(n - 1) % step + 1 for n, step in zip(self.key.shaped[2:4], tile, strict=True)]
        if self.standard and (tuple(edge) == tile or self._pads_its_edges(self.standard)):
            return self.standard
        return [codec("zchunkstore.tiff", **self.settings, edge=edge)]

    def _pads_its_edges(self, codecs: list[Json]) -> bool:
        """TIFF says that edge tiles are whole, but some writers crop them."""
        spec, sizes = ChunkSpec(self.segment, self.key.dtype, 0), self.sizes.ravel()
        present = np.flatnonzero(sizes)
        if self.raw or not len(present):
            return bool((sizes[present] == spec.nbytes).all())
        plane, last = divmod(int(present[-1]), self.sizes.shape[1])
        data = self.planes[plane].file.read(
            int(self.offsets[plane, last]), int(self.sizes[plane, last])
        )
        try:
            Pipeline(codecs, spec).decode(data)
        except CorruptChunkError:
            return False
        return True

    def tables(self) -> tuple[ChunkTable, list[Part]]:
        files = {plane.file.ref: None for plane in self.planes}
        numbers = {ref: at for at, ref in enumerate(files)}
        rows, columns = np.nonzero(self.sizes)
        table = ChunkTable.build(
            grid_shape(self.shape, self.step),
            list(files),
            number=np.array([p.position for p in self.planes])[rows] * self.sizes.shape[1]
            + columns,
            source=np.array([numbers[plane.file.ref] for plane in self.planes])[rows],
            offset=self.offsets[rows, columns],
            size=self.sizes[rows, columns],
        )
        if self.key.is_tiled or _ROWS not in self.axes:
            return table, []
        # Some writers compress a whole last strip, which Zarr's own codecs would refuse.
        padded = codec("zchunkstore.tiff", **self.settings, padded_rows=self.segment[_ROWS])
        whole, edges = split_edges(table, self.shape, self.step, [self.axes[_ROWS]])
        return whole, [replace(e, codecs=self.codecs if self.raw else [padded]) for e in edges]
