"""HDF5's heaps, which hold attributes that are many, and strings of any length."""

import struct
from functools import lru_cache

from numcodecs.jenkins import jenkins_lookup3

from zchunkstore.core.errors import MalformedSourceError
from zchunkstore.core.limits import MAX_DOCUMENT_BYTES
from zchunkstore.formats.hdf5.structures import UNDEFINED, Blocks, UnexpectedError

_FRACTAL_HEADER = struct.Struct("<7xHB100xHQQH2xQH")
_GLOBAL_OBJECT = struct.Struct("<H6xQ")
_CHECKSUMMED = 2
_LARGEST = 2**26


def fractal_heap(blocks: Blocks, header: int) -> tuple[bytes, int]:
    """A heap's whole address space, and how many bytes an offset into it takes."""
    fields = _FRACTAL_HEADER.unpack(blocks.checked(b"FRHP", [(header, _FRACTAL_HEADER.size)])[0])
    filters, flags, width, smallest, largest, bits, root, rows = fields
    offset_size = -(-bits // 8)
    prefix = 13 + offset_size
    sizes = [smallest << max(row - 1, 0) for row in range(max(rows, 1))]
    if filters or not flags & _CHECKSUMMED or width < 2 or rows > bits:
        raise UnexpectedError

    def block(address: int, size: int, *, direct: bool) -> bytes:
        if address == UNDEFINED:
            return b""
        if direct:
            return _direct_block(blocks, address, size, prefix)
        inner = sizes[: (size // (smallest * width)).bit_length()]
        table = blocks.checked(b"FHIB", [(address, prefix + 8 * len(inner) * width)])[0]
        children = list(struct.unpack_from(f"<{len(inner) * width}Q", table, prefix))
        while children and children[-1] == UNDEFINED:
            children.pop()
        lengths = [inner[at // width] for at in range(len(children))]
        if sum(lengths) > _LARGEST:
            raise UnexpectedError
        return b"".join(
            block(child, length, direct=length <= largest).ljust(length, b"\0")
            for child, length in zip(children, lengths, strict=True)
        )

    return block(root, sum(sizes) * width if rows else smallest, direct=not rows), offset_size


def _direct_block(blocks: Blocks, address: int, size: int, prefix: int) -> bytes:
    block = blocks.one(address, size)
    checksum = int.from_bytes(block[prefix : prefix + 4], "little")
    if jenkins_lookup3(block[:prefix] + bytes(4) + block[prefix + 4 :]) != checksum:
        raise UnexpectedError
    return block


class GlobalHeaps:
    def __init__(self, blocks: Blocks) -> None:
        self._collection = lru_cache(16)(lambda address: _read_collection(blocks, address))

    def objects(self, pointers: bytes, item_size: int) -> list[bytes]:
        """What each (length, collection, index) points to."""
        try:
            return [
                self._collection(address)[index][: length * item_size] if length else b""
                for length, address, index in struct.iter_unpack("<IQI", pointers)
            ]
        except (KeyError, UnexpectedError):
            # HDF5 must not be asked instead: on some damaged heaps it never returns.
            raise MalformedSourceError(
                "it is damaged: a heap of variable-length values does not add up. Get a whole copy"
            ) from None


def _read_collection(blocks: Blocks, address: int) -> dict[int, bytes]:
    start = blocks.one(address, 16)
    size = int.from_bytes(start[8:], "little")
    if start[:5] != b"GCOL\x01" or size > MAX_DOCUMENT_BYTES:
        raise UnexpectedError
    data, at, objects = blocks.one(address, size), 16, {}
    while at + 16 <= len(data):
        index, length = _GLOBAL_OBJECT.unpack_from(data, at)
        objects[index] = data[at + 16 : at + 16 + length]
        # The free space comes last, and its length counts its own header.
        at += 16 + length + -length % 8 if index else length
        if not index:
            break
    if not size - 16 < at <= size:
        raise UnexpectedError
    return objects
