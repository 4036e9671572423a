"""Arrays and groups as xarray's lazy variables and datasets, with nothing decoded."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import unquote

import numpy as np

from zchunkstore.arrays.nodes import Array, Group
from zchunkstore.arrays.reader import Reader
from zchunkstore.core.errors import needs_extra
from zchunkstore.core.ranges import Values
from zchunkstore.dataset.attributes import decode_xarray_fill
from zchunkstore.dataset.metadata import ArrayMetadata
from zchunkstore.dataset.virtual import safe_name

with needs_extra("xarray"):
    import xarray
    from xarray.backends import BackendArray
    from xarray.core import indexing

if TYPE_CHECKING:
    # Only the newest xarray makes it generic.
    Variable = xarray.Variable[Any, Any, Any]  # type: ignore[type-arg, unused-ignore]

BARE_ARRAY = "data"
"""The name of the variable where a dataset is one array."""


class Readable(Protocol):
    """What a lazy variable reads from. It is pickled for Dask."""

    @property
    def metadata(self) -> ArrayMetadata: ...

    def read(self, key: Any, *, orthogonal: bool) -> Any: ...


class _Deferred:
    """Loads an array's manifest only when its values are asked for."""

    def __init__(self, array: Array) -> None:
        self.array, self.metadata = array, array.metadata

    def __reduce__(self) -> tuple[Any, ...]:
        return _Deferred, (self.array,)

    def read(self, key: Any, *, orthogonal: bool) -> Any:
        return self.array.reader.read(key, orthogonal=orthogonal)


class _LazyValues(BackendArray):
    def __init__(self, source: Readable) -> None:
        self.source = source
        self.shape, self.dtype = source.metadata.shape, source.metadata.dtype
        self.item_type = source.metadata.attributes.get("_nc_vlen")

    def __deepcopy__(self, memo: Any) -> "_LazyValues":
        return self

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, indexing.VectorizedIndexer):
            return self._read(key.tuple)
        if not any(isinstance(item, slice) for item in key.tuple):
            return self._read(key.tuple, orthogonal=False)
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.OUTER, self._read
        )

    def _read(self, key: tuple[Any, ...], orthogonal: bool = True) -> Values:
        values = np.asarray(self.source.read(key, orthogonal=orthogonal), self.dtype)
        if self.item_type and self.dtype.kind == "O":
            item = np.dtype(self.item_type).newbyteorder("<")
            for at in np.ndindex(values.shape):
                values[at] = np.frombuffer(values[at], item)
        return values


def raw_variable(source: "Array | Reader | Readable") -> "Variable":
    """A lazy variable with the stored values, and attributes ready for CF decoding."""
    metadata = source.metadata
    dims, attrs = dimension_names(metadata), raw_attributes(metadata)
    encoding: dict[str, Any] = {
        "preferred_chunks": dict(zip(dims, metadata.chunk_shape, strict=True)),
        "dtype": metadata.dtype,
    }
    if enum := metadata.attributes.get("_nc_enum"):
        members = {"enum": enum["members"], "enum_name": enum["name"]}
        encoding["dtype"] = np.dtype(metadata.dtype, metadata=members)
    if "least_significant_digit" in attrs and metadata.guard is not None:
        encoding["least_significant_digit"] = attrs.pop("least_significant_digit")
    lazy = _LazyValues(_Deferred(source) if isinstance(source, Array) else source)
    data: Any = indexing.LazilyIndexedArray(lazy)
    if isinstance(source, Array) and _holds_inline_text(source):
        # xarray reads netCDF's strings at once too, and gives them a fixed width.
        data, encoding["dtype"] = np.asarray(source[...], object), str
    return xarray.Variable(dims, data, attrs, encoding, fastpath=True)


def _holds_inline_text(array: Array) -> bool:
    return (
        array.dtype.kind == "T"
        and array.metadata.guard is not None
        and not array.hierarchy.manifest(array.path).sources()
    )


def raw_variables(node: Group | Array, drop: Collection[str] = ()) -> dict[str, "Variable"]:
    """The arrays directly in a group, by the names that they had in their file."""
    members = {BARE_ARRAY: node} if isinstance(node, Array) else node
    named = ((original_name(name), member) for name, member in members.items())
    return {
        name: raw_variable(member)
        for name, member in named
        if isinstance(member, Array) and name not in drop
    }


def raw_dataset(node: Group | Array, drop: Collection[str] = ()) -> xarray.Dataset:
    """A group as `xarray.decode_cf` takes it. It has no indexes, so nothing is read."""
    return assemble(raw_variables(node, drop), group_attributes(node))


def assemble(
    variables: Mapping[Any, "Variable"],
    attrs: Mapping[Any, Any],
    coordinates: Collection[Any] = (),
) -> xarray.Dataset:
    coords = {n: v for n, v in variables.items() if n in coordinates or v.dims == (n,)}
    data = {name: variable for name, variable in variables.items() if name not in coords}
    return xarray.Dataset(data, xarray.Coordinates(coords, indexes={}), attrs)


def original_name(name: str) -> str:
    """Undo the escapes that made a name safe for Zarr, but for a slash, which xarray refuses."""
    plain = unquote(name)
    return plain if plain != name and "/" not in plain and safe_name(plain) == name else name


def dimension_names(metadata: ArrayMetadata) -> tuple[str, ...]:
    """Unnamed dimensions are called after their length, so that no two of a name disagree."""
    given = metadata.dimension_names or metadata.attributes.get("_ARRAY_DIMENSIONS")
    if given is None and (nczarr := (metadata.document or {}).get("_NCZARR_ARRAY")):
        given = [path.rpartition("/")[2] for path in nczarr["dimrefs"]]
    if given is None or len(given) != len(metadata.shape):
        given = [None] * len(metadata.shape)
    names = []
    for at, (name, length) in enumerate(zip(given, metadata.shape, strict=True)):
        repeats = metadata.shape[:at].count(length)
        names.append(name or f"dim_{length}" + (f"_{repeats}" if repeats else ""))
    return tuple(names)


def group_attributes(node: Group | Array) -> dict[str, Any]:
    if isinstance(node, Array):
        return {}
    return {n: value for n, value in node.metadata.attributes.items() if not _is_internal(n)}


def _is_internal(name: str) -> bool:
    return name == "_ARRAY_DIMENSIONS" or name.lower().startswith("_nc")


def raw_attributes(metadata: ArrayMetadata) -> dict[str, Any]:
    attrs = {name: value for name, value in metadata.attributes.items() if not _is_internal(name)}
    document = metadata.document
    if document is None or metadata.guard is not None:
        return attrs
    # In stores that xarray wrote, v2's fill value is the mask and v3's `_FillValue` is encoded.
    if metadata.zarr_format == 2 and document.get("fill_value") is not None:
        attrs["_FillValue"] = metadata.fill_value
    elif "_FillValue" in attrs:
        attrs["_FillValue"] = decode_xarray_fill(attrs["_FillValue"], metadata.dtype)
    return attrs
