"""What every peer can refer to: one regular grid of chunks, each one range of one file."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from zchunkstore.arrays.reader import Reader
from zchunkstore.combine.assembling import assemble
from zchunkstore.combine.encodings import Encoding
from zchunkstore.combine.layers import can_be_cut, cut, layers_of
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import SourceRequiredError
from zchunkstore.dataset.datatypes import is_variable_length
from zchunkstore.dataset.metadata import DEFAULT_LAYOUT, Metadata
from zchunkstore.dataset.virtual import VirtualArray, VirtualDataset
from zchunkstore.formats.building import inline
from zchunkstore.interchange.errors import NotExportableError
from zchunkstore.keyspace.documents import shown_v3
from zchunkstore.sources.fetcher import Fetcher

_MOST_CUT_CHUNKS = 2_000_000
_REASONS_SHOWN = 20

Objection = Callable[[VirtualArray], str | None]


@dataclass(frozen=True)
class Export:
    """`objection` says why the target cannot take a regular array, if it cannot."""

    name: str
    fetcher: Fetcher
    copy_below: int
    objection: Objection

    def prepare(self, dataset: VirtualDataset) -> VirtualDataset:
        arrays, refused = {}, []
        for path, array in dataset.arrays.items():
            array = _recut(array)
            why = _irregularity(array) or self.objection(array)
            if why and self._may_copy(array):
                array = self._copy(path, array)
                why = self.objection(array)
            refused += [f"\n  {path}: {why}"] if why else []
            arrays[path] = array
        if refused:
            more = f"\n  and {len(refused) - _REASONS_SHOWN} more" * (len(refused) > _REASONS_SHOWN)
            raise NotExportableError(
                f"{self.name} would not give the same values. Leave these arrays out with "
                "--exclude, copy small ones with --copy-below BYTES, or copy all with --to zarr:"
                f"{''.join(refused[:_REASONS_SHOWN])}{more}"
            )
        return replace(dataset, arrays=arrays)

    def _may_copy(self, array: VirtualArray) -> bool:
        metadata = array.metadata
        size = math.prod(metadata.shape) * metadata.dtype.itemsize
        is_inline = not array.manifest.sources() and not array.manifest.parts
        return size < self.copy_below or (is_inline and is_variable_length(metadata.dtype))

    def _copy(self, path: str, array: VirtualArray) -> VirtualArray:
        old = array.metadata
        values = Reader(self.fetcher, path, old, array.manifest).read(...)
        return inline(
            values, fill_value=old.fill_value, dims=old.dimension_names, attrs=old.attributes
        )


def _is_strided(array: VirtualArray) -> bool:
    return any((chunks.load().column("count") > 1).any() for chunks in array.manifest.tables())


def _recut(array: VirtualArray) -> VirtualArray:
    """Uncompressed chunks that are strided, or of several lengths, as shorter ones that are not."""
    old, is_strided = array.metadata, _is_strided(array)
    if not old.shape or not (is_strided or array.manifest.parts):
        return array
    layers = [layer for layer in layers_of(old, array.manifest) if len(layer.table)]
    if not layers or not all(map(can_be_cut, layers)):
        return array
    lengths = [n for one in layers for n in (one.origin[0], one.shape[0], one.chunk_shape[0])]
    step = 1 if is_strided else math.gcd(*lengths)
    if sum(len(one.table) * (one.chunk_shape[0] // step) for one in layers) > _MOST_CUT_CHUNKS:
        return array
    encoding = Encoding(old.dtype, old.fill_value, old.attributes)
    return assemble(
        [cut(layer, step) for layer in layers], old.shape, old.dimension_names, encoding
    )


def _irregularity(array: VirtualArray) -> str | None:
    parts = array.manifest.parts
    if any(part.conversion for part in parts):
        return "its files differ in packing, fill value or time units"
    if any(part.data_type or part.codecs for part in parts):
        return "its chunks differ in type or codecs"
    if parts:
        return "its chunks do not lie on one regular grid"
    if _is_strided(array):
        return "its values are interleaved with others"
    sources = array.manifest.sources()
    if any(not source.uri for source in sources):
        raise SourceRequiredError("the manifests name no source. Pass --source (source=)")
    if any(source.stream for source in sources):
        return "it lies inside a compressed stream"
    return None


def zarr_json(node: Metadata, codecs: list[Json]) -> Json:
    """A document without the guard, with `_FillValue` as xarray spells it in Zarr v3."""
    changes = {"layout": DEFAULT_LAYOUT} if codecs else {}
    return shown_v3(replace(node, guard={}, **changes), codecs)  # type: ignore[arg-type]
