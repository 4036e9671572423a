"""The public interface for scanners, ours and other packages'."""

from zchunkstore.arrays.codecs import ArrayCodec, BytesCodec, ChunkSpec, register_codec
from zchunkstore.core.errors import MalformedSourceError, UnreferenceableError, needs_extra
from zchunkstore.core.manifest import Manifest, Part
from zchunkstore.core.source import Source
from zchunkstore.core.table import ChunkTable
from zchunkstore.dataset.datatypes import element_codec
from zchunkstore.dataset.metadata import ArrayMetadata
from zchunkstore.dataset.virtual import VirtualArray, VirtualDataset, safe_name
from zchunkstore.formats.building import INLINE_LIMIT, chunked, codec, contiguous, inline
from zchunkstore.formats.interface import Format, ScanOptions
from zchunkstore.formats.source_file import SourceFile

__all__ = [
    "INLINE_LIMIT",
    "ArrayCodec",
    "ArrayMetadata",
    "BytesCodec",
    "ChunkSpec",
    "ChunkTable",
    "Format",
    "MalformedSourceError",
    "Manifest",
    "Part",
    "ScanOptions",
    "Source",
    "SourceFile",
    "UnreferenceableError",
    "VirtualArray",
    "VirtualDataset",
    "chunked",
    "codec",
    "contiguous",
    "element_codec",
    "inline",
    "needs_extra",
    "register_codec",
    "safe_name",
]
