"""safetensors: one file, the shards that an index file lists, or a model's folder."""

import math

from zchunkstore.core.documents import parse_json
from zchunkstore.core.errors import MalformedSourceError, SourceMissingError, located
from zchunkstore.core.keys import join_path, node_path
from zchunkstore.dataset.datatypes import parse_data_type
from zchunkstore.dataset.virtual import VirtualDataset, safe_path
from zchunkstore.formats.building import contiguous
from zchunkstore.formats.dimension_names import with_dimension_names
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.source_file import SourceFile

_SUFFIX, _INDEX_SUFFIX = ".safetensors", ".safetensors.index.json"
_LARGEST_HEADER = 100_000_000
_TYPES = {
    "BOOL": "bool",
    "BF16": "bfloat16",
    "C64": "complex64",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2": "float8_e5m2",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
    "F8_E8M0": "float8_e8m0fnu",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}
_PACKED_BITS = {"F4": 4, "F6_E2M3": 6, "F6_E3M2": 6}
"""Types narrower than a byte. Their arrays hold the packed bytes."""


def scan(file: SourceFile, options: ScanOptions) -> VirtualDataset:
    dataset = VirtualDataset()
    if file.is_folder:
        _add_folder(dataset, file, options)
    elif file.head[4:8] == bytes(4):
        _add_tensors(dataset, "", file, options)
    else:
        _add_shards(dataset, "", file, options)
    return with_dimension_names(dataset)


def _beside(file: SourceFile, name: str) -> SourceFile:
    if found := file.find(node_path(name)):
        return found
    raise SourceMissingError(f"the shard {name} is missing. Put it beside the index file")


def _add_folder(dataset: VirtualDataset, folder: SourceFile, options: ScanOptions) -> None:
    """One checkpoint is the root. Several are a group each."""
    names = [name for name in folder.names() or () if not name.startswith(".")]
    indexes = [name for name in names if name.endswith(_INDEX_SUFFIX)]
    shards = {shard for name in indexes for shard in _weight_map(_beside(folder, name)).values()}
    singles = [name for name in names if name.endswith(_SUFFIX) and name not in shards]
    for name in indexes + singles:
        group = name.rpartition(_SUFFIX)[0] if len(indexes + singles) > 1 else ""
        with located(name):
            add = _add_shards if name in indexes else _add_tensors
            add(dataset, group, _beside(folder, name), options)


def _weight_map(index: SourceFile) -> dict[str, str]:
    if index.size > _LARGEST_HEADER:
        raise MalformedSourceError("it is neither a safetensors file nor the index of one")
    return dict(parse_json(index.read(0, index.size))["weight_map"])


def _add_shards(
    dataset: VirtualDataset, group: str, index: SourceFile, options: ScanOptions
) -> None:
    homes = _weight_map(index)
    for name in dict.fromkeys(homes.values()):
        with located(name):
            _add_tensors(dataset, group, _beside(index, name), options, homes, name)
    for tensor, home in homes.items():
        path = safe_path(join_path(group, tensor))
        if path not in dataset.arrays and path not in dataset.skipped:
            raise MalformedSourceError(f"the index lists {tensor} in {home}, which lacks it")


def _add_tensors(
    dataset: VirtualDataset,
    group: str,
    file: SourceFile,
    options: ScanOptions,
    homes: dict[str, str] | None = None,
    shard: str = "",
) -> None:
    size = int.from_bytes(file.read(0, 8), "little")
    if size > _LARGEST_HEADER:
        raise MalformedSourceError(f"its header claims more than {_LARGEST_HEADER} bytes")
    header = parse_json(file.read(8, size))
    dataset.add_group(group, header.pop("__metadata__", None))
    for name, tensor in header.items():
        # A tensor that two shards hold is taken from the one that the index names.
        if homes and homes.get(name, shard) != shard:
            continue
        path, kind, shape = join_path(group, name), tensor["dtype"], tensor["shape"]
        if kind not in _TYPES and kind not in _PACKED_BITS:
            dataset.skip(path, f"its type {kind} is not known")
            continue
        start, end = tensor["data_offsets"]
        dtype = parse_data_type(_TYPES.get(kind, "uint8")).newbyteorder("<")
        bits = _PACKED_BITS.get(kind, 8 * dtype.itemsize)
        if min([start, *shape]) < 0 or math.prod(shape) * bits != 8 * (end - start):
            raise MalformedSourceError(f"it is damaged: the size of {name} does not fit its shape")
        attrs = {}
        if kind in _PACKED_BITS:
            attrs, shape = {"packed_dtype": kind, "packed_shape": shape}, [end - start]
        array = contiguous(
            file, 8 + size + start, shape, dtype, chunk_bytes=options.chunk_bytes, attrs=attrs
        )
        dataset.add_array(path, array)
