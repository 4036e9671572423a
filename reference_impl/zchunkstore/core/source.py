"""What a manifest records about a file that holds chunks."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from zchunkstore.core.uris import display

Attachment = bytes | str
"""Binary data stored beside a manifest: its bytes, or once it is stored, its absolute URI."""

STREAM_FORMATS = ("gzip", "zlib", "deflate", "bz2")


@dataclass(frozen=True)
class Checksums:
    """The CRC-32 of each block of a file, as little-endian 32-bit integers."""

    block_size: int
    values: Attachment


@dataclass(frozen=True)
class Stream:
    """A compressed stretch of a file. Offsets into such a source count inflated bytes."""

    format: str
    offset: int
    size: int
    plain_size: int


@dataclass(frozen=True, repr=False)
class Source:
    uri: str
    """Empty for inline data, and where the caller must supply the file."""
    size: int | None = None
    stamp: Mapping[str, str] = field(default_factory=dict, hash=False)
    """Cheap signs of change: `mtime`, `ctime`, `etag`, `version`."""
    checksums: Checksums | None = field(default=None, hash=False)
    stream: Stream | None = None
    seek_points: Mapping[int, Attachment] = field(default_factory=dict, hash=False)
    """For each deflate stream that has them, by the stream's offset in the file."""
    data: bytes | None = None
    """The bytes of an inline chunk, which lives in no file."""

    def __repr__(self) -> str:
        """Without the password or signature that the URI may hold."""
        return f"Source({display(self.uri)!r}, size={self.size}, stream={self.stream})"
