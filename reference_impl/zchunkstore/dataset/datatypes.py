"""Zarr's data types and fill values, to and from numpy's. In memory all are in native order."""

import base64
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from zchunkstore.core.documents import Json
from zchunkstore.core.errors import InvalidMetadataError, UnsupportedFeatureError, needs_extra
from zchunkstore.core.ranges import Values

DType = np.dtype[Any]

STRING: DType = np.dtypes.StringDType()
BYTE_STRING: DType = np.dtype(object)

_CORE = {"bool", "float16", "float32", "float64", "complex64", "complex128"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_MACHINE_LEARNING = {"bfloat16"} | {
    f"float8_{kind}"
    for kind in ("e3m4", "e4m3", "e4m3fn", "e4m3fnuz", "e4m3b11fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")
}
_SIZED = {"null_terminated_bytes": "S", "raw_bytes": "V", "fixed_length_utf32": "U"}
_TIMES = {"numpy.datetime64": "M", "numpy.timedelta64": "m"}
_SUBARRAY = "zchunkstore.subarray"
_NOT_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}


def is_variable_length(dtype: DType) -> bool:
    return dtype.kind in "OT"


def is_machine_learning(dtype: DType) -> bool:
    return dtype.type.__module__.startswith("ml_dtypes")


def native(dtype: DType) -> DType:
    """The type in which values stored as `dtype` are returned: native order, no padding."""
    if dtype.names is not None:
        return np.dtype([(name, native(dtype[name])) for name in dtype.names])
    if dtype.subdtype is not None:
        return np.dtype((native(dtype.base), dtype.shape))
    if is_variable_length(dtype) or is_machine_learning(dtype):
        return dtype
    return np.dtype(dtype.newbyteorder("=").str)


def parse_data_type(value: Any) -> DType:
    name, settings = (
        (value, {}) if isinstance(value, str) else (value["name"], value.get("configuration", {}))
    )
    if name in _CORE:
        return np.dtype(str(name))
    if name in _MACHINE_LEARNING:
        with needs_extra("safetensors"):
            import ml_dtypes
        learned: DType = np.dtype(getattr(ml_dtypes, name))
        return learned
    if name in ("string", "bytes", "variable_length_bytes"):
        return STRING if name == "string" else BYTE_STRING
    if name in _SIZED:
        return np.dtype(
            f"{_SIZED[name]}{int(settings['length_bytes']) // (4 if 'utf32' in name else 1)}"
        )
    if name in _TIMES:
        return np.dtype(f"{_TIMES[name]}8[{int(settings['scale_factor'])}{settings['unit']}]")
    if name in ("struct", "structured"):
        pairs = [
            (f["name"], f["data_type"]) if isinstance(f, dict) else f for f in settings["fields"]
        ]
        record = np.dtype([(field, parse_data_type(kind)) for field, kind in pairs])
        if not record.hasobject:
            return record
    if name == _SUBARRAY:
        return np.dtype((parse_data_type(settings["data_type"]), tuple(settings["shape"])))
    raise UnsupportedFeatureError(f"the data type {name!r} is not supported")


def data_type_json(dtype: DType) -> Any:
    def configured(name: str, **settings: Any) -> Json:
        return {"name": name, "configuration": settings}

    if is_variable_length(dtype):
        return "string" if dtype.kind == "T" else "variable_length_bytes"
    if dtype.names is not None and not dtype.hasobject:
        return configured(
            "struct",
            fields=[{"name": n, "data_type": data_type_json(dtype[n])} for n in dtype.names],
        )
    if dtype.subdtype is not None:
        return configured(_SUBARRAY, data_type=data_type_json(dtype.base), shape=list(dtype.shape))
    if dtype.name in _CORE | _MACHINE_LEARNING:
        return dtype.name
    for name, kind in _SIZED.items():
        if dtype.kind == kind and not dtype.hasobject:
            return configured(name, length_bytes=dtype.itemsize)
    for name, kind in _TIMES.items():
        if dtype.kind == kind:
            unit, step = np.datetime_data(dtype)
            return configured(name, unit=unit, scale_factor=step)
    raise UnsupportedFeatureError(f"Zarr has no data type for {dtype}")


def leaves(dtype: DType, offset: int = 0) -> Iterator[tuple[DType, int]]:
    """The fields of a record at any depth, in order, with their offsets."""
    if dtype.fields is None:
        yield dtype, offset
    else:
        for name in dtype.names or ():
            yield from leaves(dtype[name], offset + dtype.fields[name][1])


def element_codec(stored: DType) -> Json:
    """The array-to-bytes codec for elements that lie in the file as `stored` says."""

    def endian(dtype: DType) -> str:
        return "big" if dtype.base.str[0] == ">" else "little"

    if is_variable_length(stored):
        return {"name": "vlen-utf8" if stored.kind == "T" else "vlen-bytes", "configuration": {}}
    if stored.names is None or stored == native(stored).newbyteorder("<"):
        return {"name": "bytes", "configuration": {"endian": endian(stored)}}
    fields = [{"offset": offset, "endian": endian(leaf)} for leaf, offset in leaves(stored)]
    return {
        "name": "zchunkstore.record",
        "configuration": {"size": stored.itemsize, "fields": fields},
    }


def encode_values(values: Values) -> bytes:
    """The bytes that `element_codec(values.dtype)` decodes to `values`."""
    if not is_variable_length(values.dtype):
        return values.tobytes()
    items = [item.encode() if isinstance(item, str) else bytes(item) for item in values.flat]
    return b"".join(
        [
            len(items).to_bytes(4, "little"),
            *(len(item).to_bytes(4, "little") + item for item in items),
        ]
    )


def default_fill(dtype: DType) -> Any:
    return b"" if dtype.kind == "O" else np.zeros((), dtype)[()]


def parse_scalar(value: Any, dtype: DType) -> Any:
    """A fill value in Zarr's JSON form, as a value of `dtype`."""
    try:
        return _parse_scalar(value, dtype)
    except (ValueError, TypeError, OverflowError, KeyError):
        raise InvalidMetadataError(f"{value!r} is not a value of type {dtype}") from None


def _parse_scalar(value: Any, dtype: DType) -> Any:
    if dtype.kind == "f" or is_machine_learning(dtype):
        if isinstance(value, str) and value.startswith("0x"):
            return np.array(int(value, 16), f"u{dtype.itemsize}").view(dtype)[()]
        with np.errstate(over="ignore"):
            return np.array(_NOT_FINITE[value] if isinstance(value, str) else float(value), dtype)[
                ()
            ]
    if dtype.kind == "c":
        parts = value if isinstance(value, list) else [value, 0]
        return dtype.type(
            complex(*(_parse_scalar(part, np.dtype(f"f{dtype.itemsize // 2}")) for part in parts))
        )
    if dtype.kind in "biumM":
        number = -(2**63) if value == "NaT" and dtype.kind in "mM" else value
        if isinstance(number, str) or number != int(number):
            raise ValueError(value)
        return np.array(int(number), dtype)[()]
    if dtype.kind in "TU":
        return "" if value == 0 else "".join([value])
    if isinstance(value, dict):
        record = np.zeros((), dtype)
        for name in dtype.names or ():
            record[name] = _parse_scalar(value[name], dtype[name])
        return record[()]
    data = (
        b"" if value == 0 else bytes(value) if isinstance(value, list) else base64.b64decode(value)
    )
    if dtype.kind in "OS":
        return data
    return np.frombuffer(data.ljust(dtype.itemsize, b"\0"), dtype, count=1)[0]


def scalar_json(value: Any, dtype: DType) -> Any:
    if dtype.subdtype is not None:
        return base64.b64encode(np.asarray(value, dtype.base).tobytes()).decode()
    if dtype.kind in "TU":
        return str(value)
    if dtype.kind in "OS":
        return base64.b64encode(bytes(value)).decode()
    scalar = np.asarray(value).astype(dtype)
    if dtype.kind == "f" or is_machine_learning(dtype):
        return number_json(float(scalar))
    if dtype.kind == "c":
        return [number_json(float(scalar.real)), number_json(float(scalar.imag))]
    if dtype.kind in "biumM":
        return (scalar.view(np.int64) if dtype.kind in "mM" else scalar).item()
    if dtype.names is not None:
        return {name: scalar_json(scalar[name][()], dtype[name]) for name in dtype.names}
    return base64.b64encode(scalar.tobytes()).decode()


def number_json(number: float) -> float | str:
    if math.isfinite(number):
        return number
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"
