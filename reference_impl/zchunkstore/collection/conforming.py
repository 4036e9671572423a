"""From xarray to what a collection stores, and back. Schema mismatches are found here."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from xarray.coding.times import decode_cf_datetime
from xarray.conventions import decode_cf_variable

from zchunkstore.collection.errors import SchemaMismatchError
from zchunkstore.collection.schema import Schema, Variable
from zchunkstore.core.documents import Json
from zchunkstore.core.errors import InvalidArgumentError, UnsupportedFeatureError
from zchunkstore.core.ranges import Values
from zchunkstore.dataset.datatypes import DType, native

if TYPE_CHECKING:
    Labelled = xr.Variable[Any, Any, Any]  # type: ignore[type-arg, unused-ignore]
else:
    Labelled = xr.Variable  # It is generic in recent releases only.

DEFAULT_COMPRESSOR = {"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 1, "blocksize": 0}

_PACKING = ("scale_factor", "add_offset", "_Unsigned")
_MASKING = ("_FillValue", "missing_value")
_UNMASKED = (("f", "i"), ("f", "u"))
"""Integers that have a fill value are read as floats, and so come back as floats."""
_FAMILIES = {"u": "i", "U": "O", "T": "O"}


def describe(name: str, source: Labelled, compressor: Any) -> Variable:
    """The variable that stores `source` as it is in memory, so that nothing is rounded."""
    dtype = _storable(name, source)
    attributes, encoding = dict(source.attrs), source.encoding
    fill = attributes.pop("_FillValue", None)
    unpacked = np.dtype(encoding.get("dtype", dtype)) == dtype and not encoding.keys() & _PACKING
    if fill is None and unpacked and dtype.kind in "iuf":
        fill = encoding.get("_FillValue")
    filters = [item for item in encoding.get("filters") or () if hasattr(item, "get_config")]
    if compressor == "auto":
        compressor = encoding.get("compressor", DEFAULT_COMPRESSOR)
    return Variable(
        name,
        tuple(map(str, source.dims)),
        dtype,
        attributes,
        None if fill is None or dtype.kind == "O" else np.asarray(fill).astype(dtype).flat[0],
        _configuration(compressor),
        ({"id": "vlen-utf8"},) if dtype.kind == "O" else tuple(f.get_config() for f in filters),
    )


def _configuration(codec: Any) -> Json | None:
    if codec is None or (isinstance(codec, dict) and "id" in codec):
        return codec
    if not hasattr(codec, "get_config"):
        raise InvalidArgumentError(f"{codec!r} is no numcodecs codec or its configuration")
    return dict(codec.get_config())


def _storable(name: str, source: Labelled) -> DType:
    dtype = _numpy_type(source)
    if dtype.kind == "O" and not _all_strings(source.values):
        raise UnsupportedFeatureError(
            f"{name} holds objects that are not strings. Convert it to numbers or datetime64"
        )
    if dtype.kind == "V":
        raise UnsupportedFeatureError(f"{name} holds records. Make each field a variable")
    return np.dtype(object) if dtype.kind in "OUT" else native(dtype)


def _numpy_type(source: Labelled) -> DType:
    return source.dtype if isinstance(source.dtype, np.dtype) else np.asarray(source).dtype


def _all_strings(values: Values) -> bool:
    return all(isinstance(item, str) for item in values.flat)


def stored_attributes(variable: Variable) -> Json:
    fill = {} if variable.fill_value is None else {"_FillValue": variable.fill_value}
    return {**variable.attributes, **(fill if variable.dtype.kind in "iuf" else {})}


def _coding(attributes: Mapping[str, Any]) -> dict[str, str]:
    """The attributes that change what the stored numbers mean, in a form that compares."""
    names = [*_PACKING, *_MASKING]
    if " since " in str(attributes.get("units")):
        names += ["units", "calendar"]
    texts = {name: str(np.ravel(attributes[name]).tolist()) for name in names if name in attributes}
    return {name: text for name, text in texts.items() if text != "[nan]"}


def decoded(name: str, stored: Labelled) -> Labelled:
    """With CF masking, packing and time units applied, lazily."""
    if stored.dtype.kind not in "iuf" or not (
        _coding(stored.attrs) or "_FillValue" in stored.attrs
    ):
        return stored
    return decode_cf_variable(name, stored, decode_timedelta=False)


def conform(
    source: Labelled, variable: Variable, sizes: Mapping[str, int], *, computed: bool = False
) -> Labelled:
    """`source` as `variable` stores it. It stays lazy unless it has to be converted.

    `computed` values are results of arithmetic, which may be rounded to a narrower float.
    """
    name = variable.name
    if sorted(map(str, source.dims)) != sorted(variable.dimensions):
        raise SchemaMismatchError(
            f"{name} has the dimensions {source.dims}, but the collection has {variable.dimensions}"
        )
    for dimension, size in source.sizes.items():
        if sizes.get(str(dimension), size) != size:
            raise SchemaMismatchError(
                f"{name} has {size} along {dimension}, where {sizes[str(dimension)]} belong"
            )
    if source.dims != variable.dimensions:
        source = source.transpose(*variable.dimensions)
    units = [str(item.get("units", "")) for item in (source.attrs, variable.attributes)]
    if all(units) and units[0] != units[1] and not computed and " since " not in units[0]:
        raise SchemaMismatchError(f"{name} is in {units[0]!r}, but the collection has {units[1]!r}")
    ours = _coding(stored_attributes(variable))
    if is_stored_like(source, variable):
        return source
    only_masked = ours.keys() <= set(_MASKING)
    if _coding(source.attrs):
        source = decoded(name, source)
    elif not (only_masked or computed) and source.dtype.kind in "iu":
        raise SchemaMismatchError(
            f"{name} is packed in the collection, and these integers do not say whether they "
            "are. Give them the same attributes, or give decoded values"
        )
    if only_masked and source.dtype == variable.dtype and source.dtype.kind != "O":
        return source
    values = np.asarray(source.values)
    were_integers = bool(ours) or stored_integers(source) is not None
    if not only_masked or (were_integers and (values.dtype.kind, variable.dtype.kind) in _UNMASKED):
        values = _packed(values, variable)
    return xr.Variable(variable.dimensions, cast(values, variable, computed))


def stored_integers(source: Labelled) -> DType | None:
    """The type in the file of integers that xarray made floats only to mask them."""
    dtype = np.dtype(source.encoding.get("dtype", float))
    masked = dtype.kind in "iu" and source.dtype.kind == "f"
    return dtype if masked and not source.encoding.keys() & _PACKING else None


def is_stored_like(source: Labelled, variable: Variable) -> bool:
    same_type = source.dtype == variable.dtype and source.dtype.kind != "O"
    return bool(same_type) and _coding(source.attrs) == _coding(stored_attributes(variable))


def _packed(values: Values, variable: Variable) -> Values:
    """The reverse of `decoded`."""
    attributes = stored_attributes(variable)
    if values.dtype.kind == "M" and "units" in _coding(attributes):
        zero, one = decode_cf_datetime([0, 1], attributes["units"], attributes.get("calendar"))
        values = _counted(values - zero, one - zero)
    if values.dtype.kind not in "iuf":
        return values
    if attributes.keys() & {"scale_factor", "add_offset"}:
        offset, scale = attributes.get("add_offset", 0), attributes.get("scale_factor", 1)
        values = (values.astype(float) - offset) / scale
        values = values if variable.dtype.kind == "f" else values.round()
    if variable.dtype.kind == "f":
        return values.astype(variable.dtype)
    absent = values != values
    markers = [np.ravel(attributes[name])[0] for name in _MASKING if name in attributes]
    stored = variable.dtype
    if str(attributes.get("_Unsigned")) == "true":
        stored = np.dtype(f"u{stored.itemsize}")
    with np.errstate(invalid="ignore"):
        packed = values.astype(stored)
    if not ((packed == values) | (absent if markers else False)).all():
        raise SchemaMismatchError(f"{variable.name} has values that its {stored} cannot hold")
    packed = packed.view(variable.dtype)
    if markers:
        packed[absent] = markers[0]
    return packed


def _counted(spans: Values, step: np.timedelta64) -> Values:
    exact = not np.isnat(spans).any() and not (spans % step).any()
    return np.asarray(spans // step if exact else spans / step)


def cast(values: Values, variable: Variable, computed: bool = False) -> Values:
    given, wanted = (_FAMILIES.get(item.kind, item.kind) for item in (values.dtype, variable.dtype))
    if values.dtype.kind == "O" and not _all_strings(values):
        given = "other objects"
    rounds = computed and wanted in "fc" and given in ("b", "i", "f", wanted)
    if given != wanted and not rounds and not (computed and (given, wanted) == ("b", "i")):
        raise SchemaMismatchError(
            f"{variable.name} holds {values.dtype}, but the collection has "
            f"{'strings' if wanted == 'O' else variable.dtype}"
        )
    if values.dtype == variable.dtype or wanted == "O" or rounds:
        return values.astype(variable.dtype, copy=False)
    with np.errstate(all="ignore"):
        try:
            result = values.astype(variable.dtype)
            kept = result if wanted == "i" else result.astype(values.dtype)
            if ((kept == values) | (values != values)).all():
                return result
        except OverflowError:
            pass
    raise SchemaMismatchError(
        f"{variable.name} has {values.dtype} values that the collection's {variable.dtype} would "
        "change. Convert them first"
    )


def conform_all(
    sources: Mapping[Any, Labelled], schema: Schema, fill_missing: bool
) -> dict[str, Labelled]:
    """The variables of something to insert."""
    if unknown := sources.keys() - schema.variables.keys():
        raise SchemaMismatchError(
            f"the collection has no variable {min(map(str, unknown))!r}. "
            "Leave it out, or call add_variable first"
        )
    for name, variable in schema.partitioned.items():
        may_lack = (variable.optional or fill_missing) and name not in schema.structural
        if name not in sources and not may_lack:
            advice = ". To fill it with missing values, pass fill_missing=True"
            raise SchemaMismatchError(
                f"the variable {name!r} is missing{advice * (name not in schema.structural)}"
            )
    return {
        name: conform(source, schema.variables[name], schema.sizes)
        for name, source in sources.items()
    }
