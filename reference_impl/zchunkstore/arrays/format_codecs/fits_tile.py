"""Tiles of a tile-compressed FITS image: one, or a slab of them that each have their own scale."""

import base64
import math
import struct
import threading
from collections.abc import Iterator
from functools import cache
from itertools import accumulate, repeat
from typing import Any

import numpy as np

from zchunkstore.arrays.codecs.base import ArrayCodec, ChunkSpec
from zchunkstore.arrays.placement import Placement
from zchunkstore.arrays.selection import Box, box_shape, take
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import CorruptChunkError, LimitExceededError, needs_extra
from zchunkstore.core.grid import grid_shape
from zchunkstore.core.keys import Shape
from zchunkstore.core.limits import MAX_DECODED_BYTES
from zchunkstore.core.ranges import Buffer, Integers, Values
from zchunkstore.sources.deflate import inflate
from zchunkstore.sources.stored import InMemory, Stored

ALGORITHMS = ("RICE_1", "GZIP_1", "GZIP_2", "PLIO_1", "HCOMPRESS_1", "NOCOMPRESS")
DITHERS = ("NO_DITHER", "SUBTRACTIVE_DITHER_1", "SUBTRACTIVE_DITHER_2")
TILE = np.dtype(
    [
        ("offset", "<i8"),
        ("size", "<i8"),
        ("scale", "<f8"),
        ("zero", "<f8"),
        ("blank", "<f8"),
        ("storage", "u1"),
    ]
)
"""An entry of `tiles`. `scale` and `blank` are NaN where there is none."""
COMPRESSED, GZIPPED, UNCOMPRESSED = range(3)
_RANDOMS = 10_000
_PIXELS_AT_ONCE = 2**16
_EXACT_ZERO = -2147483646
_HCOMPRESS = threading.Lock()
"""CFITSIO's decoder keeps its place in globals, and astropy runs it without the GIL."""


class Tiles(ArrayCodec):
    def __init__(self, configuration: Json, spec: ChunkSpec) -> None:
        super().__init__(configuration, spec)
        self.algorithm = configuration["algorithm"]
        self.dither = DITHERS.index(configuration.get("dither", DITHERS[0]))
        if self.algorithm not in ALGORITHMS or spec.dtype.kind not in "iuf":
            raise ValueError("its algorithm or data type is not known")
        step = configuration.get("tile_shape") or list(map(int, spec.shape))
        self.step: Shape = (*[1] * (len(spec.shape) - len(step)), *step)
        if any(type(length) is not int or length < 1 for length in self.step):
            raise ValueError("a tile's lengths are whole numbers from 1 up")
        self.grid = grid_shape(spec.shape, self.step)
        self.tiles = None
        if "tiles" in configuration:
            self.tiles = np.frombuffer(base64.b64decode(configuration["tiles"]), TILE)
            if len(self.tiles) != math.prod(self.grid):
                raise ValueError("it must list every tile of the chunk")

    def decode(self, data: Buffer) -> Values:
        if self.tiles is None:
            values = self._unpacked(data, math.prod(self.spec.shape), self.algorithm, False)
            return values.astype(self.spec.dtype, copy=False)
        return self.decode_part(InMemory(data), [range(length) for length in self.spec.shape])

    def decode_part(self, stored: Stored, box: Box) -> Values:
        if self.tiles is None:
            return super().decode_part(stored, box)
        out = np.empty(box_shape(box), self.spec.dtype)
        placement = Placement(box, self.step, self.grid, out)
        tiles = self.tiles[placement.numbers]
        offsets, sizes = tiles["offset"], tiles["size"]
        if ((offsets < 0) | (sizes < 0) | (sizes > stored.size - offsets)).any():
            raise CorruptChunkError("a tile lies outside it")
        pieces = stored.read_merged(tiles[["offset", "size"]].tolist())
        for shape, cells in self._batches(placement.numbers, tiles):
            data = [pieces[cell] for cell in cells.tolist()]
            values = self._stack(data, placement.numbers[cells], tiles[cells], math.prod(shape))
            for group, inner in placement.alike(cells):
                placement.paste(cells[group], take(values.reshape(-1, *shape)[group], inner))
        return out

    def _batches(self, numbers: Integers, tiles: Values) -> Iterator[tuple[Shape, Integers]]:
        """Tiles that have one shape and are stored in one way, as places in `tiles`."""
        corners = np.transpose(np.unravel_index(numbers, self.grid)) * self.step
        shapes = np.minimum(self.step, self.spec.shape - corners)
        kinds = np.column_stack([shapes, tiles["storage"], np.isnan(tiles["scale"])])
        order = np.lexsort(kinds.T)
        changes = np.flatnonzero(np.diff(kinds[order], axis=0).any(axis=1)) + 1
        most = max(_PIXELS_AT_ONCE // math.prod(self.step), 1)
        for alike in np.split(order, changes):
            for at in range(0, len(alike), most):
                yield tuple(shapes[alike[0]].tolist()), alike[at : at + most]

    def _stack(self, data: list[Buffer], numbers: Integers, tiles: Values, size: int) -> Values:
        """A row of values for each tile."""
        if (storage := tiles["storage"][0]) != COMPRESSED:
            algorithm = "GZIP_1" if storage == GZIPPED else "NOCOMPRESS"
            return np.array([self._unpacked(tile, size, algorithm, False) for tile in data])
        quantized = not math.isnan(tiles["scale"][0])
        stored = np.array([self._unpacked(tile, size, self.algorithm, quantized) for tile in data])
        values = self._restored(stored, numbers, tiles) if quantized else stored
        blanks = tiles["blank"][:, None]
        if np.isnan(blanks).all():
            return values
        missing = np.nan if self.spec.dtype.kind == "f" else self.configuration.get("blank", blanks)
        return np.where(stored == np.trunc(blanks), missing, values)

    def _restored(self, stored: Values, numbers: Integers, tiles: Values) -> Values:
        values: Values = stored.astype(np.float64)
        if self.dither:
            seeds = (self.configuration["seed"] + number for number in numbers.tolist())
            values -= np.array([_dither(seed, stored.shape[1]) for seed in seeds])
            values += 0.5
        values *= tiles["scale"][:, None]
        values += tiles["zero"][:, None]
        if self.dither == 2:
            values[stored == _EXACT_ZERO] = 0
        return values

    def _unpacked(self, data: Buffer, size: int, algorithm: str, quantized: bool) -> Values:
        if 4 * size > MAX_DECODED_BYTES:
            raise LimitExceededError("a compressed tile may hold 2 GiB at most")
        if algorithm == "RICE_1":
            return self._rice(data, size)
        if algorithm in ("PLIO_1", "HCOMPRESS_1"):
            return (self._plio if algorithm == "PLIO_1" else self._hcompress)(data, size)
        if algorithm != "NOCOMPRESS":
            # A gzip member ends in its plain size, and knowing that is the fast way to inflate it.
            data = inflate(
                data, "gzip", min(int.from_bytes(data[-4:], "little") or 8 * size, 8 * size)
            )
        width, rest = divmod(len(data), size)
        if rest or width not in (1, 2, 4, 8):
            raise CorruptChunkError(f"it has {len(data)} bytes for {size} pixels")
        if algorithm == "GZIP_2":
            data = np.frombuffer(data, np.uint8).reshape(width, size).T.tobytes()
        floats = self.spec.dtype.kind == "f" and not quantized and width > 2
        return np.frombuffer(data, "u1" if width == 1 else f">{'f' if floats else 'i'}{width}")

    def _rice(self, data: Buffer, size: int) -> Values:
        kind = {1: "u1", 2: "i2", 4: "i4"}[self.configuration.get("bytepix", 4)]
        block = self.configuration.get("blocksize", 32)
        if len(data) <= int(kind[1]) or block < 1:
            raise CorruptChunkError("its Rice code is cut short")
        values: Values = _imagecodecs().rcomp_decode(data, (size,), kind, nblock=block)
        return values

    def _plio(self, data: Buffer, size: int) -> Values:
        words = np.frombuffer(data, ">i2").astype(np.int16)
        length = words[2] if words[2] > 0 else (int(words[4]) << 15) + int(words[3])
        if not 0 <= length <= len(words):
            raise CorruptChunkError("its line list is cut short")
        values: Values = _astropy().PLIO1(tilesize=size).decode(words)
        return values[:size]

    def _hcompress(self, data: Buffer, size: int) -> Values:
        rows, columns = struct.unpack_from(">2xII", data)
        if rows * columns != size:
            raise CorruptChunkError(f"it has {rows * columns} pixels, not {size}")
        smooth = self.configuration.get("smooth", 0)
        decoder = _astropy().HCompress1(scale=0, smooth=smooth, bytepix=8, nx=rows, ny=columns)
        with _HCOMPRESS:
            values: Values = decoder.decode(np.frombuffer(data, np.uint8))
        return values[:size]


@cache
def _imagecodecs() -> Any:
    with needs_extra("fits"):
        import imagecodecs
    return imagecodecs


@cache
def _astropy() -> Any:
    """Loaded only for the rare algorithms, as it takes a good part of a second."""
    with needs_extra("fits"):
        from astropy.io.fits.hdu.compressed import _codecs
    return _codecs


@cache
def _randoms() -> Values:
    """The standard's sequence, from Park and Miller's generator. It is rounded to float32."""
    modulus = 2**31 - 1
    seeds = accumulate(repeat(16807, _RANDOMS), lambda seed, factor: seed * factor % modulus)
    return np.array([seed / modulus for seed in seeds], np.float32).astype(np.float64)


@cache
def _starts() -> list[int]:
    """Where in the sequence each seed starts."""
    starts: list[int] = (_randoms().astype(np.float32) * np.float32(500)).astype(int).tolist()
    return starts


def _dither(seed: int, size: int) -> Values:
    randoms, runs = _randoms(), []
    while size > 0:
        first = _starts()[(seed - 1) % _RANDOMS]
        runs.append(randoms[first : first + size])
        seed, size = seed + 1, size - len(runs[-1])
    return runs[0] if len(runs) == 1 else np.concatenate(runs)


CODEC = Tiles
