"""Small datasets to combine, and the steps that combine them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conformance.generators.kit import steps
from conformance.generators.kit.files import Files, dataset, group_json, little_endian
from zchunkstore_conformance.resources import Json

DAYS = "days since 2000-01-01"


@dataclass(frozen=True)
class Array:
    dims: str
    values: Any
    attributes: Json = field(default_factory=dict)
    chunks: Sequence[int] | None = None
    encode: Callable[[NDArray[Any]], bytes] = little_endian
    metadata: Json = field(default_factory=dict)


def member(name: str, **arrays: Array) -> Files:
    """The dataset `name`. The chunks of its array `v` are in `name-v.bin`. `__` stands for `/`."""
    files: Files = {f"{name}/zarr.json": group_json()}
    for key, array in arrays.items():
        path = key.replace("__", "/")
        types = {n: v.dtype.name for n, v in array.attributes.items() if isinstance(v, np.generic)}
        own = dataset(
            np.asarray(array.values), array.chunks, array.encode, attributes=array.attributes,
            dimension_names=array.dims.split(), **array.metadata,
        )  # fmt: skip
        guard = {"must_understand": True} | ({"attribute_types": types} if types else {})
        source = {"uri": "../" * (2 + path.count("/")) + f"{name}-{key}.bin"}
        files[f"{name}/{path.rpartition('/')[0]}/zarr.json".replace("//", "/")] = group_json()
        files[f"{name}/{path}/zarr.json"] = own["d/v/zarr.json"] | {"zchunkstore": guard}
        files[f"{name}/{path}/.zchunkstore"] = own["d/v/.zchunkstore"] | {"sources": [source]}
        files[f"{name}-{key}.bin"] = own["data.bin"]
    return files


def times(values: Any, units: str = DAYS, **attributes: Any) -> Array:
    return Array("t", np.asarray(values, "float64"), {"units": units, **attributes})


def urls(names: str) -> list[str]:
    return [f"${{file}}/{name}" for name in names.split()]


def combine(names: str = "one two", dimensions: str = "t") -> Json:
    return steps.ask("combine", {}, members=urls(names), dimensions=dimensions.split())


def update(add: str = "", remove: str = "", replace: bool = False) -> Json:
    return steps.ask("update", {}, add=urls(add), remove=urls(remove), replace=replace)
