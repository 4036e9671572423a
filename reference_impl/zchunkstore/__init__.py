"""Read HDF5, netCDF, GRIB, TIFF and other files as Zarr, where they lie."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from zchunkstore.core.errors import ZChunkStoreError, ZChunkStoreWarning

if TYPE_CHECKING:
    from zchunkstore.arrays.nodes import Array, Group, open
    from zchunkstore.indexing import index
    from zchunkstore.store import FileChunkStore

__version__ = "1.0.0"
__all__ = [
    "Array",
    "FileChunkStore",
    "Group",
    "ZChunkStoreError",
    "ZChunkStoreWarning",
    "index",
    "open",
]

# Each name loads its layer on first use, so that importing the package costs next to nothing.
_HOMES = {
    "arrays.nodes": ("Array", "Group", "open"),
    "indexing": ("index",),
    "store": ("FileChunkStore",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            globals()[name] = getattr(import_module(f"{__name__}.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
