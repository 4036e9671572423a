"""A way in from, and out to, kerchunk, VirtualiZarr, Icechunk and plain Zarr."""

from zchunkstore.interchange.converting import convert, from_virtualizarr
from zchunkstore.interchange.virtualizarr import VirtualiZarrParser

__all__ = ["VirtualiZarrParser", "convert", "from_virtualizarr"]
