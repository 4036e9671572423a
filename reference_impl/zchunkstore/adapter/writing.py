"""Operations that write a dataset."""

import base64

from zchunkstore.core.documents import Json
from zchunkstore.core.errors import InvalidMetadataError
from zchunkstore.core.manifest import Manifest
from zchunkstore.core.source import Source
from zchunkstore.core.table import ChunkTable
from zchunkstore.dataset.metadata import ArrayMetadata, parse_v3
from zchunkstore.dataset.virtual import VirtualArray, VirtualDataset

PROFILES = ("writer",)


def _reference(chunk: Json) -> tuple[Source, int, int]:
    if "data" in chunk:
        data = base64.b64decode(chunk["data"])
        return Source("", data=data), 0, len(data)
    return Source(chunk["source"]), chunk["offset"], chunk["size"]


def _array(given: Json) -> VirtualArray:
    metadata, chunks = parse_v3(given["metadata"]), given["chunks"]
    if not isinstance(metadata, ArrayMetadata):
        raise InvalidMetadataError("an array was given a group's metadata")
    references = [_reference(chunk) for chunk in chunks]
    sources = list(dict.fromkeys(source for source, _, _ in references))
    table = ChunkTable.build(
        metadata.grid,
        sources,
        coordinates=[chunk["coordinates"] for chunk in chunks],
        source=[sources.index(source) for source, _, _ in references],
        offset=[offset for _, offset, _ in references],
        size=[size for _, _, size in references],
        stride=[chunk.get("stride", 0) for chunk in chunks],
        count=[chunk.get("count", 1) for chunk in chunks],
    )
    return VirtualArray(metadata, Manifest(table))


def write(request: Json) -> Json:
    from zchunkstore.dataset.writing import write_dataset

    dataset = VirtualDataset()
    for path, attributes in request.get("groups", {}).items():
        dataset.add_group(path, attributes)
    for path, given in request["arrays"].items():
        dataset.add_array(path, _array(given))
    overwrite = request.get("overwrite", False)
    write_dataset(dataset, request["dataset"], overwrite=overwrite, form="json")
    return {}


def index(request: Json) -> Json:
    from zchunkstore import indexing

    overwrite = request.get("overwrite", False)
    indexing.index(request["source"], request["dataset"], overwrite=overwrite, manifest_form="json")
    return {}


OPERATIONS = {"write": write, "index": index}
