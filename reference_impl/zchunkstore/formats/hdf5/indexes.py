"""HDF5's chunk indexes, read a level at a time as numpy records."""

import math
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from zchunkstore.core.keys import Shape
from zchunkstore.core.ranges import Integers, Values
from zchunkstore.formats.hdf5.structures import UNDEFINED, Blocks, UnexpectedError

_USUAL_ENTRIES = 64
_Run = tuple[int, bytes]
"""The entries of an array index from this position on."""


class Entries(NamedTuple):
    cells: Sequence[Integers]
    """For each dimension, each chunk's place on the grid."""
    address: Integers
    size: Integers
    mask: Integers


def btree_v1(blocks: Blocks, root: int, steps: Shape) -> Entries:
    entry = np.dtype(
        [("size", "<u4"), ("mask", "<u4"), ("start", "<i8", (len(steps) + 1,)), ("child", "<u8")]
    )
    addresses, level = [root], blocks.one(root, 8)[5]
    while True:
        nodes = blocks.read([(at, 24 + _USUAL_ENTRIES * entry.itemsize) for at in addresses])
        signature, bodies = b"TREE\x01" + bytes([level]), []
        for at, node in zip(addresses, nodes, strict=True):
            size = 24 + (node[6] | node[7] << 8) * entry.itemsize
            if size > len(node):
                node = blocks.read([(at, size)])[0]
            if node[:6] != signature or size > len(node):
                raise UnexpectedError
            bodies.append(node[24:size])
        entries = np.frombuffer(b"".join(bodies), entry)
        if not level:
            cells = [entries["start"][:, at] // step for at, step in enumerate(steps)]
            return Entries(cells, *(entries[n].astype(np.int64) for n in ("child", "size", "mask")))
        addresses, level = entries["child"].tolist(), level - 1


def btree_v2(blocks: Blocks, header: int, rank: int, chunk_size: int) -> Entries:
    records, width = btree_v2_records(blocks, header)
    rows = _rows(records, width)
    cells = [_integers(rows[:, at : at + 8]) for at in range(width - 8 * rank, width, 8)]
    return Entries(cells, *_columns(rows[:, : width - 8 * rank], chunk_size))


def btree_v2_records(blocks: Blocks, header: int) -> tuple[bytes, int]:
    """Every record, in no order, and the size of one."""
    fields = struct.unpack("<6xIHH2xQH8x", blocks.checked(b"BTHD", [(header, 34)])[0])
    node_size, width, depth, root, count = fields
    count_width, pointer_widths = _pointer_widths(node_size, width, depth)
    nodes, records = [(root, count)] if count else [], []
    for pointer in reversed(pointer_widths):
        ranges = [(at, 6 + n * width + (n + 1) * pointer) for at, n in nodes]
        found = blocks.checked(b"BTIN" if pointer else b"BTLF", ranges)
        ends = [(node, 6 + n * width) for node, (_, n) in zip(found, nodes, strict=True)]
        records += [node[6:end] for node, end in ends]
        if pointer:
            rows = _rows(b"".join(node[end:] for node, end in ends), pointer)
            below = _integers(rows[:, :8]), _integers(rows[:, 8 : 8 + count_width])
            nodes = list(zip(*(column.tolist() for column in below), strict=True))
    return b"".join(records), width


def _pointer_widths(node_size: int, record: int, depth: int) -> tuple[int, list[int]]:
    """The bytes of a node's record count, and of a pointer to a child at each height."""
    if depth > 64:
        raise UnexpectedError
    most = (node_size - 10) // record
    count_width, total_width, widths = -(-most.bit_length() // 8), 0, [0]
    for _ in range(depth):
        widths.append(8 + count_width + total_width)
        own = (node_size - 10 - widths[-1]) // (record + widths[-1])
        most = (own + 1) * most + own
        total_width = -(-most.bit_length() // 8)
    return count_width, widths


def implicit(blocks: Blocks, start: int, grid: Shape, chunk_size: int) -> Entries:
    count = math.prod(grid)
    blocks.source.require(start, count * chunk_size)
    places = np.arange(count)
    return Entries(
        np.unravel_index(places, grid),
        start + places * chunk_size,
        np.full(count, chunk_size),
        np.zeros(count, np.int64),
    )


def fixed_array(blocks: Blocks, header: int, grid: Shape, chunk_size: int) -> Entries:
    width, bits, count, at = struct.unpack("<6xBBQQ", blocks.checked(b"FAHD", [(header, 24)])[0])
    runs: list[_Run] = []
    if at != UNDEFINED and count <= 2**bits:
        runs = [(0, blocks.checked(b"FADB", [(at, 14 + count * width)])[0][14:])]
    elif at != UNDEFINED:
        block = blocks.checked(b"FADB", [(at, 14 + -(-count // 2 ** (bits + 3)))])[0]
        written = np.unpackbits(np.frombuffer(block, np.uint8, offset=14))
        runs = _pages(blocks, at + len(block) + 4, written, 0, count, 2**bits, width)
    places, columns = _array_entries(runs, width, chunk_size)
    return Entries(np.unravel_index(places, grid), *columns)


def _pages(
    blocks: Blocks, start: int, written: Values, first: int, count: int, length: int, width: int
) -> list[_Run]:
    """The written pages, of `length` entries each, of a block of `count` entries."""
    pages = np.flatnonzero(written).tolist()
    ranges = [
        (start + page * (length * width + 4), min(length, count - page * length) * width)
        for page in pages
    ]
    found = blocks.checked(b"", ranges)
    return [(first + page * length, data) for page, data in zip(pages, found, strict=True)]


def extensible_array(
    blocks: Blocks, header: int, grid: Shape, unlimited: int, chunk_size: int
) -> Entries:
    """`grid` is the largest that there can be. The unlimited dimension varies slowest."""
    array = _ExtensibleArray(blocks, header)
    places, columns = _array_entries(list(array.runs()), array.width, chunk_size)
    others = (*grid[:unlimited], *grid[unlimited + 1 :])
    slowest, rest = np.divmod(places, math.prod(others))
    cells = list(np.unravel_index(rest, others)) if others else []
    cells.insert(unlimited, slowest)
    return Entries(cells, *columns)


class _ExtensibleArray:
    def __init__(self, blocks: Blocks, header: int) -> None:
        fields = struct.unpack("<6x6B48xQ", blocks.checked(b"EAHD", [(header, 68)])[0])
        self.width, self.bits, self.own, self.shortest, self.pointers, page_bits, self.root = fields
        self.blocks, self.page = blocks, 2**page_bits
        self.prefix = 14 + -(-self.bits // 8)

    def runs(self) -> Iterator[_Run]:
        """Data blocks come in groups that grow. The root points to those of the first groups."""
        if self.root == UNDEFINED:
            return
        groups = 2 + self.bits - self.shortest.bit_length()
        direct = 2 * (self.pointers.bit_length() - 1)
        end = 14 + self.own * self.width
        size = end + 8 * (2 * (self.pointers - 1) + groups - direct)
        root = self.blocks.checked(b"EAIB", [(self.root, size)])[0]
        yield 0, root[14:end]
        waiting, first = iter(np.frombuffer(root, "<u8", offset=end).tolist()), self.own
        for group in range(groups):
            count, length = 2 ** (group // 2), 2 ** ((group + 1) // 2) * self.shortest
            if group < direct:
                yield from self._whole([next(waiting) for _ in range(count)], first, length)
            elif (address := next(waiting)) != UNDEFINED:
                yield from self._group(address, first, count, length)
            first += count * length

    def _group(self, address: int, first: int, count: int, length: int) -> Iterator[_Run]:
        pages = length // self.page if length > self.page else 0
        end = self.prefix + count * -(-pages // 8)
        block = self.blocks.checked(b"EASB", [(address, end + 8 * count)])[0]
        addresses = np.frombuffer(block, "<u8", offset=end).tolist()
        if not pages:
            yield from self._whole(addresses, first, length)
            return
        written = np.unpackbits(np.frombuffer(block[self.prefix : end], np.uint8))
        for at, start in enumerate(addresses):
            if start != UNDEFINED:
                own, place = written[at * pages : (at + 1) * pages], first + at * length
                yield from _pages(
                    self.blocks, start + self.prefix + 4, own, place, length, self.page, self.width
                )

    def _whole(self, addresses: list[int], first: int, length: int) -> Iterator[_Run]:
        present = [at for at, address in enumerate(addresses) if address != UNDEFINED]
        size = self.prefix + length * self.width
        found = self.blocks.checked(b"EADB", [(addresses[at], size) for at in present])
        for at, block in zip(present, found, strict=True):
            yield first + at * length, block[self.prefix :]


def _array_entries(
    runs: list[_Run], width: int, chunk_size: int
) -> tuple[Integers, list[Integers]]:
    counted = [np.arange(first, first + len(data) // width) for first, data in runs]
    places = np.concatenate([np.zeros(0, np.int64), *counted])
    columns = _columns(_rows(b"".join(data for _, data in runs), width), chunk_size)
    written = columns[0] != -1
    return places[written], [column[written] for column in columns]


def _columns(rows: Values, chunk_size: int) -> list[Integers]:
    """Address, size and mask. Entries of a dataset without filters have only the first."""
    address = _integers(rows[:, :8])
    if rows.shape[1] == 8:
        return [address, np.full(len(rows), chunk_size), np.zeros(len(rows), np.int64)]
    return [address, _integers(rows[:, 8:-4]), _integers(rows[:, -4:])]


def _rows(data: bytes, width: int) -> Values:
    return np.frombuffer(data, np.uint8).reshape(-1, width)


def _integers(rows: Values) -> Integers:
    """Little-endian integers of up to 8 bytes."""
    wide = np.zeros((len(rows), 8), np.uint8)
    wide[:, : rows.shape[1]] = rows
    return wide.view("<i8")[:, 0]
