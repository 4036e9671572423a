"""One moment of a Sigmet sweep, whose rays are run-length coded and take turns by moment."""

import math
from functools import lru_cache

import numpy as np

from zchunkstore.arrays.codecs.base import ArrayCodec, ChunkSpec
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import CorruptChunkError
from zchunkstore.core.ranges import Buffer, Values

RAY_HEADER_WORDS = 6
BIN_COUNT = 4
"""The word of a ray's header that holds its number of bins. A ray with none is missing."""
_INGEST_HEADER_WORDS = 38
_LITERAL, _END_OF_RAY = 0x8000, 1


class CodedRays:
    """The runs of literal words in a sweep's records, less the records' own headers."""

    def __init__(self, data: Buffer, moments: int, rays: int) -> None:
        self.words, self.moments = np.frombuffer(data, "<u2").astype(np.uint16, copy=False), moments
        words, at, end = self.words.data, moments * _INGEST_HEADER_WORDS, len(self.words)
        codes: list[int] = []
        waiting = moments * rays
        while waiting and at < end:
            code = words[at]
            codes.append(at)
            if code >= _LITERAL:
                at += code - _LITERAL
            elif code == _END_OF_RAY:
                waiting -= 1
            at += 1
        if at > end:
            raise CorruptChunkError("a ray runs past the end of its sweep")
        self.rays = (moments * rays - waiting) // moments
        """How many the sweep holds: one that was cut off has fewer than was planned."""
        self._starts = np.array(codes, np.int64)
        self._codes = self.words[self._starts].astype(np.int64)
        ends = self._codes == _END_OF_RAY
        self._ray = ends.cumsum() - ends
        lengths = np.where(ends, 0, self._codes % _LITERAL)
        before = lengths.cumsum() - lengths
        self._place = before - before[self._ray.searchsorted(self._ray)]

    def decode(self, moment: int, width: int) -> Values:
        """The first `width` words of each ray of one moment."""
        row, turn = np.divmod(self._ray, self.moments)
        runs = np.flatnonzero((turn == moment) & (row < self.rays) & (self._codes > _LITERAL))
        place = self._place[runs]
        lengths = np.clip(self._codes[runs] - _LITERAL, 0, np.maximum(width - place, 0))
        within = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
        rays = np.zeros(self.rays * width, "<u2")
        targets = np.repeat(row[runs] * width + place, lengths) + within
        rays[targets] = self.words[np.repeat(self._starts[runs] + 1, lengths) + within]
        return rays.reshape(self.rays, width)


coded_rays = lru_cache(2)(CodedRays)
"""A sweep's moments are in the same bytes. Keyed by content, so never stale."""


class SigmetMoment(ArrayCodec):
    def __init__(self, configuration: Json, spec: ChunkSpec) -> None:
        super().__init__(configuration, spec)
        self.moments, self.moment, self.rays = (
            int(configuration[name]) for name in ("moments", "moment", "rays")
        )
        if len(spec.shape) < 2 or math.prod(spec.shape[:-2]) != 1 or spec.dtype.kind not in "iuf":
            raise ValueError("it decodes numbers by ray and bin")
        if not 0 <= self.moment < self.moments or not 0 <= self.rays <= 2**15:
            raise ValueError("the moment or the number of rays is out of range")

    def decode(self, data: Buffer) -> Values:
        (rows, bins), dtype = self.spec.shape[-2:], self.spec.dtype.newbyteorder("<")
        coded = coded_rays(bytes(data), self.moments, self.rays)
        present = coded.decode(self.moment, RAY_HEADER_WORDS)[:, BIN_COUNT] != 0
        if present.sum() != rows:
            raise CorruptChunkError(f"it holds {present.sum()} rays, not {rows}")
        rays = coded.decode(self.moment, RAY_HEADER_WORDS + -(-bins * dtype.itemsize // 2))
        values: Values = rays[present, RAY_HEADER_WORDS:].view(dtype)[:, :bins]
        return values


CODEC = SigmetMoment
