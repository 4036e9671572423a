"""One dataset as an array: its layout, filters and fill value."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from h5py import h5d, h5t

from zchunkstore.core.documents import Json
from zchunkstore.core.errors import UnreferenceableError
from zchunkstore.core.grid import grid_shape
from zchunkstore.core.keys import Shape
from zchunkstore.core.table import ChunkTable
from zchunkstore.dataset.virtual import VirtualArray
from zchunkstore.formats.building import chunked, contiguous
from zchunkstore.formats.hdf5.chunks import Chunking, list_chunks
from zchunkstore.formats.hdf5.elements import Element, describe_element, type_attributes
from zchunkstore.formats.hdf5.files import File, Identifier
from zchunkstore.formats.hdf5.inlining import IrregularError, inlined, text
from zchunkstore.formats.hdf5.tree import Tree
from zchunkstore.formats.hdf_filters import Filter, filter_codecs, split_by_mask
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.scattered import scattered
from zchunkstore.formats.windows import unwritten

_VIRTUAL_DEPTH = 8


class Describer:
    def __init__(self, tree: Tree, options: ScanOptions) -> None:
        self.tree, self.chunk_bytes = tree, options.chunk_bytes

    def describe(self, file: File, dataset: Identifier, depth: int = 0) -> VirtualArray:
        """The array, without dimension names. What cannot be referenced is copied if small."""
        kind, settings = dataset.get_type(), dataset.get_create_plist()
        try:
            array = self._referenced(file, dataset, describe_element(kind), settings, depth)
        except UnreferenceableError as error:
            if _reaches_outside(settings) and not isinstance(error, IrregularError):
                raise  # HDF5 gives fill values for files that it does not find
            if settings.get_nfilters():
                _load_plugins()
            array = inlined(dataset, str(error), partial(self.tree.path_of, file))
        if attrs := type_attributes(kind):
            array = replace(array, metadata=replace(array.metadata, attributes=attrs))
        return array

    def _referenced(
        self, file: File, dataset: Identifier, element: Element, settings: Identifier, depth: int
    ) -> VirtualArray:
        layout, shape = settings.get_layout(), dataset.shape
        if layout == h5d.COMPACT or shape is None:
            raise UnreferenceableError("it is stored in its header")
        shape += element.dtype.shape
        fill = _fill_value(settings, element)
        if layout == h5d.CHUNKED:
            return _chunked(file, dataset, shape, element, settings, fill)
        if layout == h5d.CONTIGUOUS and not settings.get_external_count():
            if not dataset.get_storage_size():
                return unwritten(shape, element.dtype.base, fill, self.chunk_bytes)
            array = contiguous(
                file.source,
                dataset.get_offset(),
                shape,
                element.dtype.base,
                chunk_bytes=self._chunk_bytes(element),
                fill_value=fill,
            )
        else:
            from zchunkstore.formats.hdf5 import elsewhere

            if layout == h5d.VIRTUAL:
                empty = unwritten(shape, element.dtype.base, fill, self.chunk_bytes)
                if depth > _VIRTUAL_DEPTH:
                    raise UnreferenceableError("its sources are virtual in turn, without end")
                describe = partial(self.describe, depth=depth + 1)
                return elsewhere.virtual(self.tree, file, settings, empty, describe)
            runs = elsewhere.external_runs(
                file, settings, math.prod(shape) * element.dtype.base.itemsize
            )
            array = scattered(runs, shape, element.dtype.base, None, self._chunk_bytes(element))
        if len(element.codecs) > 1:
            array = replace(array, metadata=replace(array.metadata, codecs=element.codecs))
        return array

    def _chunk_bytes(self, element: Element) -> int:
        return max(self.chunk_bytes, element.dtype.itemsize)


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


def _chunked(
    file: File, dataset: Identifier, shape: Shape, element: Element, settings: Identifier, fill: Any
) -> VirtualArray:
    steps, dtype = settings.get_chunk(), element.dtype
    chunk_size = math.prod(steps) * dtype.itemsize
    found = (settings.get_filter(at) for at in range(settings.get_nfilters()))
    filters = [Filter(number, values, text(name)) for number, _, values, name in found]

    def codecs_for(applied: Sequence[Filter]) -> list[Json]:
        return element.codecs + filter_codecs(applied)

    codecs = codecs_for(filters)
    largest = dataset.get_space().get_simple_extent_dims(True)
    chunking = Chunking(shape[: len(steps)], largest, steps, chunk_size, bool(filters))
    number, offset, size, mask = list_chunks(file, dataset, chunking)
    steps += dtype.shape
    table = ChunkTable.build(
        grid_shape(shape, steps), [file.source.ref], number=number, offset=offset, size=size
    )
    table, parts = split_by_mask(table, mask, filters, (shape, steps), codecs_for)
    return chunked(shape, dtype.base, steps, codecs, table, parts=parts, fill_value=fill)
