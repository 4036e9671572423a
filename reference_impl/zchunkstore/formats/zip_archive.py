"""Where the members of a zip file lie, so that no reader needs its directory again."""

import struct
import zipfile
from dataclasses import replace
from functools import cached_property

from zchunkstore.core.errors import MalformedSourceError, UnreferenceableError
from zchunkstore.core.source import Source, Stream
from zchunkstore.formats.source_file import SourceFile

_LOCAL_HEADER = struct.Struct("<4s22xHH")
_STREAMS = {zipfile.ZIP_DEFLATED: "deflate", zipfile.ZIP_BZIP2: "bz2"}
_ENCRYPTED, _HAS_DESCRIPTOR = 1, 8


class ZipArchive:
    def __init__(self, file: SourceFile) -> None:
        self.file = file
        with file.open() as handle, zipfile.ZipFile(handle) as archive:
            self._entries = sorted(archive.infolist(), key=lambda entry: entry.header_offset)
        self.members = {
            entry.filename: entry
            for entry in self._entries
            if not entry.is_dir() and not entry.filename.startswith("__MACOSX/")
        }
        """By name. Of two with one name the later counts, as it does for zipfile."""

    @cached_property
    def _data_offsets(self) -> dict[int, int]:
        """By the offset of the local header, which is read only if its size is in doubt."""
        offsets, doubtful = {}, []
        ends = [*(entry.header_offset for entry in self._entries[1:]), None]
        for entry, end in zip(self._entries, ends, strict=False):
            header = _LOCAL_HEADER.size + len(entry.orig_filename) + len(entry.extra)
            start = entry.header_offset + header
            if start + entry.compress_size == end and not entry.flag_bits & _HAS_DESCRIPTOR:
                offsets[entry.header_offset] = start
            else:
                doubtful.append(entry.header_offset)
        headers = self.file.read_many([(offset, _LOCAL_HEADER.size) for offset in doubtful])
        for offset, data in zip(doubtful, headers, strict=True):
            magic, name_size, extra_size = _LOCAL_HEADER.unpack(data)
            if magic != b"PK\x03\x04":
                raise MalformedSourceError(f"it is damaged: no zip member starts at byte {offset}")
            offsets[offset] = offset + _LOCAL_HEADER.size + name_size + extra_size
        return offsets

    def _stream(self, name: str) -> tuple[str | None, int, int]:
        entry = self.members[name]
        if entry.flag_bits & _ENCRYPTED or entry.compress_type not in (0, *_STREAMS):
            raise UnreferenceableError(
                f"the member {name} is encrypted, or compressed with neither deflate nor bzip2. "
                "Unpack the zip file"
            )
        offset = self._data_offsets[entry.header_offset]
        return _STREAMS.get(entry.compress_type), offset, entry.compress_size

    def open(self, name: str) -> tuple[SourceFile, int, int]:
        """A file that holds the member's plain bytes, with their offset and size in it."""
        format, offset, size = self._stream(name)
        if format is None:
            self.file.require(offset, size)
            return self.file, offset, size
        plain = self.file.inflated(format, offset, size)
        if plain.size != self.members[name].file_size:
            raise MalformedSourceError(f"it is damaged: the member {name} has the wrong size")
        return plain, 0, plain.size

    def locate(self, name: str) -> tuple[Source, int, int]:
        """Like `open`, for a member that is only ever read whole: nothing is inflated now."""
        format, offset, size = self._stream(name)
        if format is None or self.file.ref.stream:
            file, offset, size = self.open(name)
            return file.ref, offset, size
        self.file.require(offset, size)
        stream = Stream(format, offset, size, self.members[name].file_size)
        return replace(self.file.ref, stream=stream), 0, stream.plain_size
