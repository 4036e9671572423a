"""From a peer's metadata and references to an array of ours."""

from collections.abc import Iterable

import numpy as np

from zchunkstore.arrays.codecs import ChunkSpec
from zchunkstore.arrays.pipeline import Pipeline
from zchunkstore.core.limits import MAX_INTEGER
from zchunkstore.core.manifest import Manifest
from zchunkstore.core.source import Source
from zchunkstore.core.table import ChunkTable
from zchunkstore.core.uris import display
from zchunkstore.dataset.metadata import ArrayMetadata
from zchunkstore.dataset.virtual import VirtualArray
from zchunkstore.formats.zarr_store import as_v3
from zchunkstore.interchange.errors import InvalidReferencesError
from zchunkstore.interchange.locations import Importer

Reference = bytes | tuple[str] | tuple[str, int, int]
"""The chunk itself, a whole file, or a location, an offset and a size."""


def imported_array(
    metadata: ArrayMetadata, references: Iterable[tuple[int, Reference]], importer: Importer
) -> VirtualArray:
    """`references` go by chunk number. A codec that we could not decode is refused now."""
    Pipeline(metadata.codecs, ChunkSpec(metadata.chunk_shape, metadata.dtype, metadata.fill_value))
    sources: list[Source] = []
    positions: dict[int, int] = {}
    rows = []
    for number, reference in references:
        if isinstance(reference, bytes):
            source, offset, size = Source("", data=reference), 0, len(reference)
        else:
            source = importer.source(reference[0], whole=len(reference) == 1)
            offset, size = reference[1:] or (0, source.size or 0)
            if min(offset, size) < 0 or offset + size > (source.size or MAX_INTEGER):
                raise InvalidReferencesError(
                    f"{size} bytes at {offset} lie outside {display(source.uri)}. "
                    "The file may have changed since the references were made"
                )
        position = positions.setdefault(id(source), len(sources))
        if position == len(sources):
            sources.append(source)
        rows.append((number, position, offset, size))
    numbers, listed, offsets, sizes = np.array(rows, np.int64).reshape(-1, 4).T
    table = ChunkTable.build(
        metadata.grid, sources, number=numbers, source=listed, offset=offsets, size=sizes
    )
    return VirtualArray(as_v3(metadata), Manifest(table))
