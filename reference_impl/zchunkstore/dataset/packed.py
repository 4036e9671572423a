"""The packed form of a chunk table: a tree of small, checksummed pages of columns."""

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

import deflate
import numpy as np

from zchunkstore.core.documents import Json, integer, members
from zchunkstore.core.errors import CorruptChunkError, InvalidManifestError, located
from zchunkstore.core.keys import Shape
from zchunkstore.core.limits import MAX_INTEGER
from zchunkstore.core.ranges import Buffer, Integers
from zchunkstore.core.source import Source
from zchunkstore.core.table import COLUMNS, ChunkTable
from zchunkstore.core.uris import display, resolve
from zchunkstore.sources.deflate import inflate
from zchunkstore.sources.fetcher import Fetcher
from zchunkstore.sources.stored import open_attachment
from zchunkstore.sources.threads import CORES, run_all

PAGE_ROWS = 4096
MAX_DEPTH = 4
_PAGE_HEADER = struct.Struct("<I6B")
"""The number of rows, and how many bytes wide each column is."""
_LARGEST_PAGE = 2**18
_CACHED_PAGES = 256

Pointer = tuple[int, int, int]
"""A page's offset, size and CRC-32."""


class _Page(NamedTuple):
    """A decoded page, which covers the chunk numbers from `first` up to `limit`."""

    columns: Integers
    first: int
    limit: int


def encode_page(columns: Integers) -> bytes:
    """Numbers become steps, and offsets become gaps after the row before: both mostly zero."""
    values = columns.copy()
    values[0, 1:] -= columns[0, :-1] + 1
    values[2, 1:] -= columns[2, :-1] + columns[3, :-1]
    values[2] = values[2] << 1 ^ values[2] >> 63
    values[5] -= 1
    widths = [(largest.bit_length() + 7) // 8 for largest in values.max(axis=1).tolist()]
    planes = values.astype("<i8", copy=False).view(np.uint8).reshape(len(COLUMNS), -1, 8)
    plain = b"".join(
        plane[:, :width].T.tobytes() for plane, width in zip(planes, widths, strict=True)
    )
    return _PAGE_HEADER.pack(values.shape[1], *widths) + bytes(
        deflate.deflate_compress(plain, 3) if plain else b""
    )


def decode_page(page: Buffer) -> Integers:
    rows, *widths = _PAGE_HEADER.unpack_from(page)
    if not 0 < rows <= PAGE_ROWS or max(widths) > 7:
        raise InvalidManifestError("a page of the packed table has an impossible header")
    size = rows * sum(widths)
    try:
        plain = inflate(page[_PAGE_HEADER.size :], "deflate", size) if size else b""
        stored = np.frombuffer(plain, np.uint8).reshape(sum(widths), rows)
    except (CorruptChunkError, ValueError) as error:
        raise InvalidManifestError(
            "a page of the packed table does not inflate to its size"
        ) from error
    planes = np.zeros((len(COLUMNS), rows, 8), np.uint8)
    places = [(column, byte) for column, width in enumerate(widths) for byte in range(width)]
    for (column, byte), plane in zip(places, stored, strict=True):
        planes[column, :, byte] = plane
    values = planes.view("<i8")[..., 0].astype(np.int64, copy=False)
    values[0, 1:] += 1
    values[2] = values[2] >> 1 ^ -(values[2] & 1)
    values[2, 1:] += values[3, :-1]
    values[0].cumsum(out=values[0])
    values[2].cumsum(out=values[2])
    values[5] += 1
    # As unsigned numbers, so that a negative one or a sum that wrapped is out of range too.
    if values.view(np.uint64).max() > MAX_INTEGER:
        raise InvalidManifestError("a page of the packed table holds a number out of range")
    return values


def pack(table: ChunkTable) -> tuple[bytes, Json]:
    """The page file of a table with at least one chunk, and its `packed` member, less the URI."""
    pages: list[bytes] = []
    columns, depth, position = table.columns, 0, 0
    while True:
        groups = [columns[:, at : at + PAGE_ROWS] for at in range(0, columns.shape[1], PAGE_ROWS)]
        level = run_all(encode_page, groups, CORES)
        pages += level
        # A row of an upper page points to a page: its first number, CRC-32, offset and size.
        pointers = []
        for group, page in zip(groups, level, strict=True):
            pointers.append((int(group[0, 0]), deflate.crc32(page), position, len(page), 0, 1))
            position += len(page)
        if len(pointers) == 1:
            _, checksum, offset, size, _, _ = pointers[0]
            return b"".join(pages), {
                "depth": depth,
                "offset": offset,
                "size": size,
                "crc32": checksum,
            }
        columns, depth = np.array(pointers, np.int64).T.copy(), depth + 1


class PackedChunks:
    """Reads only the pages that lead to the chunks asked for."""

    def __init__(
        self, fetcher: Fetcher, base: str, packed: Json, grid: Shape, sources: Sequence[Source]
    ) -> None:
        members(packed, "packed", {"uri", "depth", "offset", "size", "crc32"})
        self.depth, offset, size, checksum = (
            integer(packed[name], f"packed.{name}") for name in ("depth", "offset", "size", "crc32")
        )
        if self.depth > MAX_DEPTH or not isinstance(packed["uri"], str) or not packed["uri"]:
            raise InvalidManifestError(f"packed needs a uri, and a depth of {MAX_DEPTH} at most")
        self.fetcher, self.grid, self.sources = fetcher, grid, sources
        self.uri = resolve(base, packed["uri"])
        self.root: Pointer = (offset, size, checksum)
        self._cache: dict[tuple[Pointer, int], Integers] = {}
        self._recent = _Page(np.empty((len(COLUMNS), 0), np.int64), 0, 0)

    def select(self, numbers: Integers) -> ChunkTable:
        recent = self._recent
        if len(numbers) and recent.first <= numbers[0] and numbers[-1] < recent.limit:
            return self._table([recent], numbers)
        return self._table(self._leaves(numbers), numbers)

    def load(self) -> ChunkTable:
        return self._table(self._leaves(None), None)

    def _table(self, leaves: list[_Page], numbers: Integers | None) -> ChunkTable:
        tables = [ChunkTable(self.grid, self.sources, leaf.columns) for leaf in leaves]
        if numbers is not None:
            shares = (numbers[slice(*numbers.searchsorted(leaf[1:]))] for leaf in leaves)
            tables = [table.select(share) for table, share in zip(tables, shares, strict=True)]
        if len(tables) == 1:
            return tables[0]
        columns = [self._recent.columns[:, :0], *(table.columns for table in tables)]
        return ChunkTable(self.grid, self.sources, np.concatenate(columns, axis=1))

    def _leaves(self, numbers: Integers | None) -> list[_Page]:
        with located(lambda: display(self.uri)):
            (root,) = self._pages([self.root], self.depth)
            level = [_checked(root, int(root[0, 0]), math.prod(self.grid))]
            for height in reversed(range(self.depth)):
                children = [child for page in level for child in _children(page, numbers)]
                pages = self._pages([pointer for pointer, _, _ in children], height)
                level = [
                    _checked(page, first, limit)
                    for page, (_, first, limit) in zip(pages, children, strict=True)
                ]
        self._recent = level[-1] if level else self._recent
        return level

    def _pages(self, pointers: list[Pointer], height: int) -> list[Integers]:
        pages = {pointer: self._cache.get((pointer, height)) for pointer in pointers}
        absent = [pointer for pointer, page in pages.items() if page is None]
        if any(not _PAGE_HEADER.size <= size <= _LARGEST_PAGE for _, size, _ in absent):
            raise InvalidManifestError("a page of the packed table has an impossible size")
        if absent:
            stored = open_attachment(self.fetcher, self.uri)
            found = stored.read_merged([pointer[:2] for pointer in absent], index=True)
            for pointer, data in zip(absent, found, strict=True):
                if deflate.crc32(data) != pointer[2]:
                    raise InvalidManifestError(
                        "a page of the packed table fails its checksum. Index again"
                    )
                page = decode_page(data)
                if not height:
                    self._check_references(page)
                if len(self._cache) >= _CACHED_PAGES:
                    self._cache.clear()
                pages[pointer] = self._cache[pointer, height] = page
        return [known for pointer in pointers if (known := pages[pointer]) is not None]

    def _check_references(self, leaf: Integers) -> None:
        _, source, offset, size, stride, count = leaf
        reach = offset + size
        if (strided := count > 1).any():
            reach = reach + stride * (count - 1.0)
        if (
            source.max() >= len(self.sources)
            or reach.max() > MAX_INTEGER
            or (strided & (stride < size)).any()
        ):
            raise InvalidManifestError("the packed table holds a reference that is not valid")


def _children(page: _Page, numbers: Integers | None) -> list[tuple[Pointer, int, int]]:
    """The pages below that cover any of `numbers`, and what each covers."""
    firsts, checksums, offsets, sizes = page.columns[:4]
    edges = np.append(firsts, page.limit)
    rows = (
        np.arange(len(firsts))
        if numbers is None
        else np.diff(numbers.searchsorted(edges)).nonzero()[0]
    )
    pointers = zip(
        offsets[rows].tolist(), sizes[rows].tolist(), checksums[rows].tolist(), strict=True
    )
    return list(zip(pointers, edges[rows].tolist(), edges[rows + 1].tolist(), strict=True))


def _checked(page: Integers, first: int, limit: int) -> _Page:
    if page[0, 0] != first or page[0, -1] >= limit:
        raise InvalidManifestError("a page of the packed table holds other chunks than it should")
    return _Page(page, first, limit)
