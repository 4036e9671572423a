"""From a peer's metadata and references to an array of ours."""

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
from zchunkstore.interchange.references import References


def imported_array(metadata: ArrayMetadata, found: References, importer: Importer) -> VirtualArray:
    """A codec that we could not decode is refused now."""
    Pipeline(metadata.codecs, ChunkSpec(metadata.chunk_shape, metadata.dtype, metadata.fill_value))
    positions = {place: at for at, place in enumerate(dict.fromkeys(found.places))}
    listed = np.fromiter(map(positions.__getitem__, found.places), np.int64, len(found.places))
    needed_whole = set(listed[found.whole].tolist())
    sources = [
        Source("", data=place)
        if isinstance(place, bytes)
        else importer.source(place, whole=at in needed_whole)
        for place, at in positions.items()
    ]
    lengths = np.array([len(s.data or b"") or s.size or 0 for s in sources], np.int64)[listed]
    offsets = np.where(found.whole, 0, found.offsets)
    sizes = np.where(found.whole, lengths, found.sizes)
    room = np.where(lengths, lengths, MAX_INTEGER) - offsets
    for row in np.flatnonzero((offsets < 0) | (sizes < 0) | (sizes > room)):
        file = display(sources[listed[row]].uri)
        raise InvalidReferencesError(
            f"{sizes[row]} bytes at {offsets[row]} lie outside {file}. "
            "The file may have changed since the references were made"
        )
    table = ChunkTable.build(
        metadata.grid, sources, number=found.numbers, source=listed, offset=offsets, size=sizes
    )
    return VirtualArray(as_v3(metadata), Manifest(table))
