"""One dataset as an array: its layout, filters and fill value."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from h5py import h5d, h5t

from zchunkstore.arrays.reader import Reader
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import UnreferenceableError
from zchunkstore.core.grid import grid_shape
from zchunkstore.core.keys import Shape
from zchunkstore.core.table import ChunkTable
from zchunkstore.dataset.datatypes import element_codec
from zchunkstore.dataset.virtual import VirtualArray
from zchunkstore.formats.building import INLINE_LIMIT, chunked, contiguous
from zchunkstore.formats.hdf5.chunks import Chunking, list_chunks
from zchunkstore.formats.hdf5.elements import Element, describe_element, type_attributes
from zchunkstore.formats.hdf5.files import Identifier
from zchunkstore.formats.hdf5.inlining import IrregularError, inlined, text, too_large
from zchunkstore.formats.hdf5.objects import Object
from zchunkstore.formats.hdf5.structures import UNDEFINED
from zchunkstore.formats.hdf5.tree import Tree
from zchunkstore.formats.hdf_filters import Filter, filter_codecs, split_by_mask
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.scattered import scattered
from zchunkstore.formats.windows import unwritten

_VIRTUAL_DEPTH = 8
_KINDS_REMEMBERED = 512
_POINTER = np.dtype("V16")


@dataclass(frozen=True)
class _Kind:
    """What many datasets have in common, in a file and in an archive of files."""

    element: Element
    attributes: dict[str, Any]
    fill_value: Any
    filters: list[Filter]


_kinds: dict[Any, _Kind] = {}


def _filters(settings: Identifier) -> list[Filter]:
    found = (settings.get_filter(at) for at in range(settings.get_nfilters()))
    return [Filter(number, values, text(name)) for number, _, values, name in found]


def _kind(dataset: Object) -> _Kind:
    """h5py is asked once for each kind, because its calls cost more than all the rest."""
    likeness = dataset.likeness
    if (known := _kinds.get(likeness)) is not None:
        return known
    stored, settings = dataset.id.get_type(), dataset.id.get_create_plist()
    element = describe_element(stored)
    fill = _fill_value(settings, element)
    kind = _Kind(element, type_attributes(stored), fill, _filters(settings))
    if len(_kinds) >= _KINDS_REMEMBERED:
        _kinds.clear()
    if likeness is not None:
        _kinds[likeness] = kind
    return kind


class Describer:
    def __init__(self, tree: Tree, options: ScanOptions) -> None:
        self.tree, self.chunk_bytes = tree, options.chunk_bytes

    def describe(self, dataset: Object, depth: int = 0) -> VirtualArray:
        """The array, without dimension names. What cannot be referenced is copied if small."""
        try:
            kind = _kind(dataset)
            array, attrs = self._referenced(dataset, kind, depth), kind.attributes
        except UnreferenceableError as error:
            settings = dataset.id.get_create_plist()
            if _reaches_outside(settings) and not isinstance(error, IrregularError):
                raise  # HDF5 gives fill values for files that it does not find
            if settings.get_nfilters():
                _load_plugins()
            self._check_heap(dataset, settings, str(error))
            array = inlined(dataset.id, str(error), partial(self.tree.path_of, dataset.file))
            attrs = type_attributes(dataset.id.get_type())
        if attrs:
            array = replace(array, metadata=replace(array.metadata, attributes=attrs))
        return array

    def _check_heap(self, dataset: Object, settings: Identifier, why: str) -> None:
        """Before HDF5 reads values of any length, see that they are small and their heap sound."""
        count, heaps = math.prod(dataset.space[0] or ()), dataset.file.heaps
        if not (heaps and dataset.varies_in_length and count <= INLINE_LIMIT // 4):
            return
        kind = _Kind(Element(_POINTER, [element_codec(_POINTER)]), {}, None, _filters(settings))
        if (pointers := dataset.compact_data) is None:
            try:
                array = self._referenced(dataset, kind, 0)
            except UnreferenceableError:
                return
            reader = Reader(
                dataset.file.source.fetcher, "a dataset", array.metadata, array.manifest
            )
            pointers = np.asarray(reader.read()).tobytes()
        if np.frombuffer(pointers, "<u4")[::4].sum() > INLINE_LIMIT:
            raise too_large(why)
        heaps.objects(pointers, 0)

    def _referenced(self, dataset: Object, kind: _Kind, depth: int) -> VirtualArray:
        (shape, _), layout, dtype = dataset.space, dataset.layout, kind.element.dtype
        if shape is None:
            raise UnreferenceableError("it has no shape")
        if layout and layout.steps and layout.size == dtype.itemsize:
            return _chunked(dataset, kind, shape, layout.steps)
        if layout and not layout.steps and layout.size == math.prod(shape) * dtype.itemsize:
            offset = layout.address + dataset.file.user_block
            return self._contiguous(dataset, kind, shape, offset * (layout.address != UNDEFINED))
        return self._as_h5py_says(dataset, kind, shape, depth)

    def _as_h5py_says(self, dataset: Object, kind: _Kind, shape: Shape, depth: int) -> VirtualArray:
        settings, dtype = dataset.id.get_create_plist(), kind.element.dtype
        if settings.get_layout() == h5d.COMPACT:
            raise UnreferenceableError("it is stored in its header")
        if settings.get_layout() == h5d.CHUNKED:
            return _chunked(dataset, kind, shape, settings.get_chunk())
        if not _reaches_outside(settings):
            offset = dataset.id.get_offset() if dataset.id.get_storage_size() else 0
            return self._contiguous(dataset, kind, shape, offset)
        from zchunkstore.formats.hdf5 import elsewhere

        shape += dtype.shape
        if settings.get_layout() != h5d.VIRTUAL:
            size = math.prod(shape) * dtype.base.itemsize
            runs = elsewhere.external_runs(dataset.file, settings, size)
            if len(kind.element.codecs) > 1 and len(runs) > 1:
                raise UnreferenceableError("its values need converting, and lie in several files")
            return _converted(scattered(runs, shape, dtype.base, None, self._room(kind)), kind)
        if depth > _VIRTUAL_DEPTH:
            raise UnreferenceableError("its sources are virtual in turn, without end")
        empty = unwritten(shape, dtype.base, kind.fill_value, self.chunk_bytes)

        def describe(*found: Any) -> VirtualArray:
            return self.describe(Object.opened(*found), depth + 1)

        return elsewhere.virtual(self.tree, dataset.file, settings, empty, describe)

    def _contiguous(self, dataset: Object, kind: _Kind, shape: Shape, offset: int) -> VirtualArray:
        """An `offset` of 0 stands for data that was never written."""
        dtype, fill = kind.element.dtype, kind.fill_value
        shape += dtype.shape
        if not offset:
            return unwritten(shape, dtype.base, fill, self.chunk_bytes)
        source, room = dataset.file.source, self._room(kind)
        array = contiguous(source, offset, shape, dtype.base, chunk_bytes=room, fill_value=fill)
        return _converted(array, kind)

    def _room(self, kind: _Kind) -> int:
        """An element that is an array stays in one chunk."""
        return max(self.chunk_bytes, kind.element.dtype.itemsize)


def _converted(array: VirtualArray, kind: _Kind) -> VirtualArray:
    if len(kind.element.codecs) == 1:
        return array
    return replace(array, metadata=replace(array.metadata, codecs=kind.element.codecs))


def _reaches_outside(settings: Identifier) -> bool:
    return bool(settings.get_external_count() or settings.get_layout() == h5d.VIRTUAL)


def _load_plugins() -> None:
    with suppress(ImportError):
        import hdf5plugin  # noqa: F401


def _fill_value(settings: Identifier, element: Element) -> Any:
    """What HDF5 gives for data that was never written. None stands for zeros."""
    if (
        settings.fill_value_defined() != h5d.FILL_VALUE_USER_DEFINED
        or settings.get_fill_time() == h5d.FILL_TIME_NEVER
    ):
        return None
    dtype = element.dtype
    if dtype.subdtype:
        raise UnreferenceableError("its fill value is an array")
    # h5py asks for a fill value of text as a string of any length.
    fill = np.zeros(1, h5t.string_dtype() if dtype.kind == "S" else dtype)
    settings.get_fill_value(fill)
    return fill[0]


def _chunked(dataset: Object, kind: _Kind, shape: Shape, steps: Shape) -> VirtualArray:
    dtype, filters = kind.element.dtype, kind.filters

    def codecs_for(applied: Sequence[Filter]) -> list[Json]:
        return kind.element.codecs + filter_codecs(applied)

    codecs = codecs_for(filters)
    chunking = Chunking(shape, dataset.space[1], steps, math.prod(steps) * dtype.itemsize)
    number, offset, size, mask = list_chunks(dataset, chunking)
    shape, steps = shape + dtype.shape, steps + dtype.shape
    table = ChunkTable.build(
        grid_shape(shape, steps), [dataset.file.source.ref], number=number, offset=offset, size=size
    )
    table, parts = split_by_mask(table, mask, filters, (shape, steps), codecs_for)
    return chunked(shape, dtype.base, steps, codecs, table, parts=parts, fill_value=kind.fill_value)
