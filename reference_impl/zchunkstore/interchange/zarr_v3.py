"""What the peers that decode with zarr-python can take."""

from zchunkstore.core.documents import Json
from zchunkstore.dataset.datatypes import element_codec, is_variable_length
from zchunkstore.dataset.virtual import VirtualArray
from zchunkstore.interchange.exporting import zarr_json
from zchunkstore.keyspace.zarr_codecs import name_for_zarr


def objection(array: VirtualArray) -> str | None:
    metadata = array.metadata
    for codec in metadata.codecs:
        if name_for_zarr(codec["name"]) is None:
            return f"zarr does not decode {codec['name']} as it was encoded"
    is_special = metadata.dtype.names is not None or is_variable_length(metadata.dtype)
    if is_special and element_codec(metadata.dtype) not in metadata.codecs:
        return "zarr reads records and strings only in its own layout"
    return None


def array_document(array: VirtualArray) -> Json:
    return zarr_json(array.metadata, list(array.metadata.codecs))
