"""The values of a scientific data set: plain, linked, compressed or chunked."""

from collections import defaultdict
from typing import Any

import numpy as np

from zchunkstore.core.documents import Json
from zchunkstore.core.errors import MalformedSourceError, UnreferenceableError
from zchunkstore.core.grid import grid_shape
from zchunkstore.core.keys import Shape
from zchunkstore.core.manifest import Part
from zchunkstore.core.table import ChunkTable
from zchunkstore.dataset.datatypes import DType, element_codec
from zchunkstore.dataset.virtual import VirtualArray
from zchunkstore.formats.building import chunked, codec
from zchunkstore.formats.hdf4.elements import CHUNKED, COMPRESSED, Cursor, Elements
from zchunkstore.formats.hdf4.vsets import Vdata
from zchunkstore.formats.scattered import Run, scattered
from zchunkstore.formats.windows import unwritten

VALUES = 702

_COMPRESSED_BYTES = 40
_CODECS = {0: [], 1: [codec("zchunkstore.hdf4_rle")], 4: [codec("numcodecs.zlib", level=6)]}
_OTHER_CODERS = {2: "n-bit", 3: "skipping Huffman", 5: "szip", 7: "JPEG"}

Stream = tuple[list[Run], int]
"""The stored bytes of a chunk, and the number of the coder that made them."""


def stored_records(elements: Elements, ref: int, record_size: int) -> int | None:
    """How far an unlimited dimension has been written. None if the element does not tell."""
    special = elements.special(VALUES, ref)
    if (special and special.kind in (COMPRESSED, CHUNKED)) or not record_size:
        return None
    return sum(run.size for run in elements.runs(VALUES, ref)) // record_size


def stored_array(
    elements: Elements, ref: int, shape: Shape, dtype: DType, fill: Any, chunk_bytes: int
) -> VirtualArray:
    special = elements.special(VALUES, ref)
    if special and special.kind == CHUNKED:
        return _chunked(elements, special.header, shape, dtype)
    runs, coder = _stream(elements, VALUES, ref)
    if not runs or 0 in shape:
        return unwritten(shape, dtype, fill, chunk_bytes)
    if not coder:
        return scattered(runs, shape, dtype, fill, chunk_bytes)
    return _assembled(shape, shape, dtype, fill, {(0,) * len(shape): (runs, coder)})


def _stream(elements: Elements, tag: int, ref: int) -> Stream:
    special = elements.special(tag, ref)
    if special is None or special.kind != COMPRESSED:
        return elements.runs(tag, ref), 0
    _, plain_size, inner, _, coder = special.header.fields("HiHHH")
    if plain_size <= 0:
        return [], 0
    if coder not in _CODECS:
        raise UnreferenceableError(f"its {_OTHER_CODERS.get(coder, coder)} coding has no codec")
    return elements.runs(_COMPRESSED_BYTES, inner), coder


def _chunked(elements: Elements, header: Cursor, shape: Shape, dtype: DType) -> VirtualArray:
    table, rank = header.fields("23xH4xI")
    steps = header.fields(f"{3 * rank}i")[2::3]
    if rank != len(shape) or min(steps, default=1) < 1:
        raise MalformedSourceError("it is damaged: a data set's chunks do not fit it")
    fill = np.frombuffer(header.take(header.number("I")), dtype, 1)[0]
    cells, tags, refs = Vdata(elements, table).columns()
    listed = zip(cells.reshape(len(refs), rank).tolist(), tags.tolist(), refs.tolist(), strict=True)
    streams = {tuple(cell): _stream(elements, tag, ref) for cell, tag, ref in listed}
    return _assembled(shape, steps, dtype, fill, streams)


def _assembled(
    shape: Shape, steps: Shape, dtype: DType, fill: Any, streams: dict[Shape, Stream]
) -> VirtualArray:
    """The commonest coder is the array's. Other chunks, and those in pieces, become parts."""
    by_coder: dict[int, dict[Shape, Run]] = defaultdict(dict)
    parts = []
    for cell, (runs, coder) in streams.items():
        if len(runs) == 1:
            by_coder[coder][cell] = runs[0]
        elif runs:
            origin = tuple(at * step for at, step in zip(cell, steps, strict=True))
            extent = tuple(min(s, n - o) for s, n, o in zip(steps, shape, origin, strict=True))
            span, pieces = _span(runs)
            one = _table((1,) * len(shape), {(0,) * len(shape): span})
            parts.append(Part(origin, extent, steps, one, codecs=[*_codecs(dtype, coder), pieces]))
    grid = grid_shape(shape, steps)
    usual = max(by_coder, key=lambda coder: len(by_coder[coder]), default=0)
    table = _table(grid, by_coder.pop(usual, {}))
    parts += [
        Part((0,) * len(shape), shape, steps, _table(grid, runs), codecs=_codecs(dtype, coder))
        for coder, runs in by_coder.items()
    ]
    return chunked(shape, dtype, steps, _codecs(dtype, usual), table, parts=parts, fill_value=fill)


def _codecs(dtype: DType, coder: int) -> list[Json]:
    return [element_codec(dtype), *_CODECS[coder]]


def _span(runs: list[Run]) -> tuple[Run, Json]:
    """One run that covers all of these, and the codec that picks them out of it."""
    start, end = min(run.offset for run in runs), max(run.offset + run.size for run in runs)
    pieces = [[run.offset - start, run.size] for run in runs]
    return Run(runs[0].file, start, end - start), codec("zchunkstore.pieces", pieces=pieces)


def _table(grid: Shape, runs: dict[Shape, Run]) -> ChunkTable:
    files = list(dict.fromkeys(run.file for run in runs.values()))
    return ChunkTable.build(
        grid,
        [file.ref for file in files],
        coordinates=list(runs),
        source=[files.index(run.file) for run in runs.values()],
        offset=[run.offset for run in runs.values()],
        size=[run.size for run in runs.values()],
    )
