"""Datasets whose values lie elsewhere: in raw files, or in other datasets."""

import itertools
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np
from h5py import h5d, h5s

from zchunkstore.core.errors import UnreferenceableError
from zchunkstore.core.keys import Shape
from zchunkstore.core.manifest import Manifest, Part
from zchunkstore.core.ranges import Integers
from zchunkstore.dataset.virtual import VirtualArray
from zchunkstore.formats.hdf5.files import File, Files, Identifier
from zchunkstore.formats.hdf5.inlining import IrregularError
from zchunkstore.formats.neighbours import find_file
from zchunkstore.formats.scattered import Run
from zchunkstore.formats.windows import as_parts, windows, with_axes

MAX_PARTS = 100_000

Describe = Callable[[File, Identifier], VirtualArray]


def external_runs(file: File, settings: Identifier, size: int) -> list[Run]:
    runs = []
    for at in range(settings.get_external_count()):
        name, offset, length = settings.get_external(at)
        if (length := min(length, size)) <= 0:
            continue
        if (found := find_file(file.source, os.fsdecode(name))) is None:
            raise UnreferenceableError(f"its data is in {os.fsdecode(name)}, which is missing")
        runs.append(Run(found, offset, length))
        size -= length
    if runs:
        # The end of the last file may never have been written, and then reads as zeros.
        last = runs[-1]
        runs[-1] = last._replace(size=max(min(last.size, last.file.size - last.offset), 0))
    return runs


def virtual(
    files: Files, file: File, settings: Identifier, empty: VirtualArray, describe: Describe
) -> VirtualArray:
    """`empty`, with a part for each box that is mapped into it."""

    @cache
    def described(name: str, path: str) -> VirtualArray:
        with files.briefly():
            found = files.follow_into(file, name, path.encode())
            if found is None or not isinstance(found[1], h5d.DatasetID):
                raise UnreferenceableError(f"its source {path} in {name} is missing")
            return describe(*found)

    # A missing source comes before any irregularity, for which HDF5 would be asked for the values.
    mappings = [
        (described(name, path), at, target)
        for at in range(settings.get_virtual_count())
        for name, path, target in _mappings(settings, at, empty.metadata.shape)
    ]
    parts: list[Part] = []
    try:
        for source, at, target in mappings:
            wanted = settings.get_virtual_srcspace(at)
            if not np.can_cast(source.metadata.dtype, empty.metadata.dtype, "safe"):
                raise IrregularError("it narrows the type of its source")
            parts += _mapped(source, _positions(wanted, source.metadata.shape), target)
            if len(parts) > MAX_PARTS:
                raise IrregularError(f"it is made of more than {MAX_PARTS} pieces")
    except IrregularError as error:
        if not file.source.local_path:
            raise UnreferenceableError(str(error)) from error
        raise
    return replace(empty, manifest=Manifest(empty.manifest.chunks, parts))


def _mappings(
    settings: Identifier, at: int, shape: Shape
) -> Iterator[tuple[str, str, list[Integers] | None]]:
    """A source's file and path, and where it goes. Names with %b have a source for each block."""
    names = settings.get_virtual_filename(at), settings.get_virtual_dsetname(at)
    space = settings.get_virtual_vspace(at)
    targets = [_positions(space, shape)]
    if any("%b" in name for name in names) and (whole := targets[0]) is not None:
        _, _, counts, lengths = space.get_regular_hyperslab()
        axis = counts.index(h5s.UNLIMITED)
        blocks = np.split(whole[axis], range(lengths[axis], len(whole[axis]), lengths[axis]))
        targets = [[*whole[:axis], block, *whole[axis + 1 :]] for block in blocks if len(block)]
    for block, target in enumerate(targets):
        name, path = ("%".join(p.replace("%b", str(block)) for p in n.split("%%")) for n in names)
        yield name, path, target


def _positions(space: Identifier, shape: Shape) -> list[Integers] | None:
    """What a selection takes along each axis. None if it is not every combination of those."""
    kind = space.get_select_type()
    if kind in (h5s.SEL_ALL, h5s.SEL_NONE):
        return [np.arange(length * (kind == h5s.SEL_ALL)) for length in shape]
    if kind != h5s.SEL_HYPERSLABS or not space.is_regular_hyperslab():
        return None
    axes = []
    for length, start, stride, count, block in zip(
        shape, *space.get_regular_hyperslab(), strict=False
    ):
        starts = np.arange(start, min(start + count * stride, length), stride)
        axis = (starts[:, None] + np.arange(min(block, length))).ravel()
        axes.append(axis[axis < length])
    return axes


def _mapped(
    source: VirtualArray, wanted: list[Integers] | None, target: list[Integers] | None
) -> Iterator[Part]:
    if wanted is None or target is None:
        raise IrregularError("it maps a selection that is not a regular one")
    if not all(map(len, wanted + target)):
        return
    axes = _paired_axes(list(map(len, wanted)), list(map(len, target)))
    parts = as_parts(source)
    dropped = [axis for axis in range(len(wanted)) if axis not in axes]
    if any(part.chunk_shape[axis] > 1 for part in parts for axis in dropped):
        raise IrregularError("it drops a dimension that its source's chunks span")
    pairs = [(None if a is None else wanted[a], t) for a, t in zip(axes, target, strict=True)]
    runs = [_runs(*pair) for pair in pairs]
    if math.prod(map(len, runs)) > MAX_PARTS:
        raise IrregularError(f"it is made of more than {MAX_PARTS} pieces")
    for box in itertools.product(*runs):
        start, extent = [int(axis[0]) for axis in wanted], [1] * len(wanted)
        for axis, (first, _, length) in zip(axes, box, strict=True):
            if axis is not None:
                start[axis], extent[axis] = first, length
        for window in windows(parts, tuple(start), tuple(extent), (0,) * len(start)):
            part = with_axes(window, axes)
            origin = tuple(at + run[1] for at, run in zip(part.origin, box, strict=True))
            yield replace(part, origin=origin)


def _paired_axes(source: list[int], target: list[int]) -> list[int | None]:
    """For each axis of the target, the source's axis that fills it. The rest have length 1."""
    longer = [length for length in source if length > 1]
    if longer != [length for length in target if length > 1]:
        # An unlimited mapping is as long as the longest source, so this one may be shorter.
        fitting = len(source) == len(target) and all(map(int.__le__, source, target))
        if not fitting or sum(map(int.__ne__, source, target)) > 1:
            raise IrregularError("it gives its source another shape")
        return list(range(len(source)))
    waiting, axes = list(range(len(source))), []
    for length in reversed(target):
        while length > 1 and source[waiting[-1]] == 1:
            waiting.pop()
        axes.append(waiting.pop() if waiting and source[waiting[-1]] == length else None)
    return axes[::-1]


def _runs(source: Integers | None, target: Integers) -> list[tuple[int, int, int]]:
    """The stretches that are unbroken on both sides: where each starts on each, and its length."""
    if source is None:
        return [(0, int(target[0]), 1)]
    breaks = (np.diff(source) != 1) | (np.diff(target[: len(source)]) != 1)
    edges = [0, *(np.flatnonzero(breaks) + 1).tolist(), len(source)]
    return [(int(source[a]), int(target[a]), b - a) for a, b in itertools.pairwise(edges)]
