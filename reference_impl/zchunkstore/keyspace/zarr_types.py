"""bfloat16 and the float8 types as zarr's data types, which zarr itself lacks."""

from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from zarr.core.dtype import DataTypeValidationError, ZDType, data_type_registry
from zarr.core.dtype.common import HasItemSize

from zchunkstore.dataset.datatypes import DType, parse_data_type, parse_scalar, scalar_json


@dataclass(frozen=True, kw_only=True)
class _NarrowFloat(ZDType[Any, Any], HasItemSize):
    native: ClassVar[DType]

    def __reduce__(self) -> tuple[Any, ...]:
        return _revive, (self._zarr_v3_name,)

    @classmethod
    def _if_matched(cls, matches: bool) -> Self:
        if not matches:
            raise DataTypeValidationError(f"the data type is not {cls._zarr_v3_name}")
        return cls()

    @classmethod
    def from_native_dtype(cls, dtype: Any) -> Self:
        return cls._if_matched(cls._check_native_dtype(dtype))

    @classmethod
    def _from_json_v2(cls, data: Any) -> Self:
        return cls._if_matched(False)

    @classmethod
    def _from_json_v3(cls, data: Any) -> Self:
        return cls._if_matched(data == cls._zarr_v3_name)

    @property
    def item_size(self) -> int:
        return self.native.itemsize

    def to_native_dtype(self) -> Any:
        return self.native

    def to_json(self, zarr_format: Any) -> Any:
        if zarr_format != 3:
            raise ValueError(f"Zarr v2 has no data type {self._zarr_v3_name}")
        return self._zarr_v3_name

    def _check_scalar(self, data: object) -> bool:
        return isinstance(data, int | float | np.number | self.native.type)

    def cast_scalar(self, data: object) -> Any:
        return self.native.type(data)

    def default_scalar(self) -> Any:
        return np.zeros((), self.native)[()]

    def from_json_scalar(self, data: Any, *, zarr_format: Any) -> Any:
        return parse_scalar(data, self.native)

    def to_json_scalar(self, data: object, *, zarr_format: Any) -> Any:
        return scalar_json(data, self.native)


@cache
def register_type_with_zarr(name: str) -> Any:
    """Make zarr know a type of ml_dtypes, unless another package has done so."""
    if name not in data_type_registry.contents:
        native = parse_data_type(name)
        members = {"_zarr_v3_name": name, "dtype_cls": type(native), "native": native}
        data_type_registry.register(name, type(name, (_NarrowFloat,), members))
    return data_type_registry.get(name)


def _revive(name: str) -> Any:
    return register_type_with_zarr(name)()
