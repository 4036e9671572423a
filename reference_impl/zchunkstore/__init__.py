"""Read HDF5, netCDF, GRIB, TIFF and other files as Zarr, where they lie."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from zchunkstore.core.errors import ZChunkStoreError, ZChunkStoreWarning

if TYPE_CHECKING:
    from zchunkstore.arrays.nodes import Array, Group, open
    from zchunkstore.collection import (
        Collection,
        Date,
        GroupedSequence,
        Sequence,
        View,
        create_collection,
        create_view,
        open_collection,
        open_view,
    )
    from zchunkstore.formats.seek_points import add_seek_points
    from zchunkstore.indexing import index, update
    from zchunkstore.interchange import VirtualiZarrParser, convert, from_virtualizarr
    from zchunkstore.relaying import relayout
    from zchunkstore.relocation import relocate
    from zchunkstore.store import FileChunkStore
    from zchunkstore.validation import validate
    from zchunkstore.verification import verify

__version__ = "1.1.0"
__all__ = [
    "Array", "Collection", "Date", "FileChunkStore", "Group", "GroupedSequence", "Sequence", "View",
    "VirtualiZarrParser", "ZChunkStoreError", "ZChunkStoreWarning", "add_seek_points", "convert",
    "create_collection", "create_view", "from_virtualizarr", "index", "open", "open_collection",
    "open_view", "relayout", "relocate", "update", "validate", "verify",
]  # fmt: skip

# Each name loads its layer on first use, so that importing the package costs next to nothing.
_HOMES = {
    "arrays.nodes": "Array Group open",
    "store": "FileChunkStore",
    "indexing": "index update",
    "formats.seek_points": "add_seek_points",
    "validation": "validate",
    "verification": "verify",
    "relocation": "relocate",
    "relaying": "relayout",
    "interchange": "convert from_virtualizarr VirtualiZarrParser",
    "collection": "Collection Date GroupedSequence Sequence View "
    "create_collection create_view open_collection open_view",
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names.split():
            globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
