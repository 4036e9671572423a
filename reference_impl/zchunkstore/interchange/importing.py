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
from zchunkstore.sources.backend import NETWORK
from zchunkstore.sources.threads import run_all


def imported_array(metadata: ArrayMetadata, found: References, importer: Importer) -> VirtualArray:
    """A codec that we could not decode is refused now."""
    Pipeline(metadata.codecs, ChunkSpec(metadata.chunk_shape, metadata.dtype, metadata.fill_value))
    positions = {place: at for at, place in enumerate(dict.fromkeys(found.places))}
    listed = np.fromiter(map(positions.__getitem__, found.places), np.int64, len(found.places))
    needed_whole = set(listed[found.whole].tolist())

    def source(place: str | bytes) -> Source:
        if isinstance(place, bytes):
            return Source("", data=place)
        return importer.source(place, whole=positions[place] in needed_whole)

    # Only a remote file that is needed whole, or summed, is contacted.
    asked = [place for place, at in positions.items() if importer.checksums or at in needed_whole]
    run_all(source, [place for place in asked if _is_remote(place)], NETWORK.in_flight)
    sources = list(map(source, positions))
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


def _is_remote(place: str | bytes) -> bool:
    return isinstance(place, str) and "://" in place and not place.startswith("file:")
