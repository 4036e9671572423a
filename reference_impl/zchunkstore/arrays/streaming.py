"""Giant compressed chunks, decoded from front to back in little memory."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from zchunkstore.arrays.codecs.base import ChunkSpec
from zchunkstore.arrays.codecs.elements import Elements
from zchunkstore.arrays.explain import Recorded, call_recording
from zchunkstore.arrays.selection import Box
from zchunkstore.core.errors import CorruptChunkError
from zchunkstore.core.ranges import Buffer, Range, Values
from zchunkstore.sources.backend import Medium
from zchunkstore.sources.stored import Stored

_REQUEST = 16 * 2**20
_PIECE = 2**20


def requested(stored: Stored) -> Iterator[Buffer]:
    """All the stored bytes, a request at a time."""
    reads = (
        partial(stored.read, [(at, min(_REQUEST, stored.size - at))])
        for at in range(0, stored.size, _REQUEST)
    )
    try:
        for read in reads:
            yield read()[0]
    except Recorded:
        for read in reads:
            call_recording(read)
        raise


def paste_stream(
    blocks: Iterator[Buffer], elements: Elements, box: Box, out: Values, *, shuffled: bool
) -> None:
    """Put a box of the elements that `blocks` add up to into `out`."""
    plain = _Passing(blocks, elements.encoded_size())
    if shuffled:
        # Shuffled elements are an array of bytes, with one more dimension in front.
        width, shape = elements.dtype.itemsize, elements.spec.shape
        planes = np.moveaxis(out[..., None].view(np.uint8), -1, 0)
        box, out = [range(width), *box], planes if elements.dtype == out.dtype else planes[::-1]
        elements = Elements({}, ChunkSpec((width, *shape), np.dtype(np.uint8), 0))
    for paste in elements.pieces(plain, box, out, _PIECE):
        paste()
    plain.finish()


class _Passing(Stored):
    """Bytes that can be read only in order."""

    # With no gap too wide, each piece is one run.
    medium = Medium(gap=2**53, largest_request=_PIECE, in_flight=1, remote=False)

    def __init__(self, blocks: Iterator[Buffer], size: int) -> None:
        self.blocks, self.size = blocks, size
        self._block, self._start = memoryview(b""), 0

    def _read(self, ranges: Sequence[Range], index: bool) -> list[Buffer]:
        ((offset, size),) = ranges
        assert offset >= self._start
        pieces = []
        while True:
            at = offset - self._start
            pieces.append(self._block[max(at, 0) : at + size])
            if at + size <= len(self._block):
                return [b"".join(pieces)]
            if not pieces[-1]:
                pieces.pop()  # An empty view would keep its block alive.
            if not self._advance():
                raise CorruptChunkError(f"it gives {self._start} bytes where {self.size} belong")

    def _advance(self) -> bool:
        self._start += len(self._block)
        block = next(self.blocks, None)
        self._block = memoryview(block or b"")
        if self._start + len(self._block) > self.size:
            raise CorruptChunkError("it inflates past its declared size")
        return block is not None

    def finish(self) -> None:
        """The stream's checksum is at its end."""
        self.read([(self.size, 0)])
        while self._advance():
            pass
