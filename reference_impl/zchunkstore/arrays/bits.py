"""Unsigned numbers that are packed with no regard to bytes."""

import numpy as np

from zchunkstore.core.ranges import Buffer, Values

_WITHIN_FOUR_BYTES = 25


def unpack_bits(data: Buffer, bits: int, count: int) -> Values:
    """Numbers of up to 64 bits, highest bit first. Those past the end of `data` are 0."""
    groups, width = -(-count // 8), 4 if bits <= _WITHIN_FOUR_BYTES else 8
    if bits in (8, 16, 32) and len(data) >= count * bits // 8:
        return np.frombuffer(data, f">u{bits // 8}", count)
    padded = bytes(data[: groups * bits]).ljust(groups * bits + 16, b"\0")
    numbers = np.zeros((groups, 8), f"u{width}")
    # Eight numbers take a whole number of bytes, so each of the eight is a strided view.
    for at in range(8 if bits else 0):
        start, skipped = divmod(at * bits, 8)
        words: Values = np.ndarray(groups, f">u{width}", padded, start, (bits,)) << skipped
        if skipped + bits > 64:
            words |= np.ndarray(groups, np.uint8, padded, start + 8, (bits,)) >> 8 - skipped
        np.right_shift(words, 8 * width - bits, out=numbers[:, at])
    return numbers.ravel()[:count]
