"""The one type, fill value and packing of a combined variable."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from zchunkstore.combine.decoding import INT64, PACKING, Decoding, as_float
from zchunkstore.combine.errors import TypeMismatchError
from zchunkstore.combine.members import Description, Member
from zchunkstore.combine.times import NOT_A_TIME, rescaled, spelling
from zchunkstore.dataset.datatypes import DType, default_fill

_FAMILIES = ("biuf", "fc", "TU")


@dataclass(frozen=True)
class Encoding:
    dtype: DType
    fill_value: Any
    attributes: Mapping[str, Any]
    decodings: Mapping[Description, Decoding] = field(default_factory=dict)
    """How to turn each file's values into these. Empty if all are kept as they are stored."""


def common_encoding(path: str, described: Mapping[Description, Member], gaps: bool) -> Encoding:
    """With `gaps`, no file covers some of the array, and the fill value must read as missing."""
    first = next(iter(described))
    attributes = dict(first.metadata.attributes)
    decodings = {description: description.decoding for description in described}
    if first.is_time and len({spelling(description) for description in described}) > 1:
        attributes["units"], decodings = rescaled(path, described)
    elif len(set(decodings.values())) == 1 and (kept := _as_stored(first, gaps)):
        return kept
    dtype = _promoted(path, described, decodings)
    if dtype.kind in "biufc":
        attributes = {name: value for name, value in attributes.items() if name not in PACKING}
    if str(attributes.get("dtype")) == "bool":
        del attributes["dtype"]
    masked = gaps or any(decoding.missing for decoding in decodings.values())
    if masked and dtype.kind in "biu" and not (first.is_time and dtype == INT64):
        dtype = as_float(dtype)
    fill = default_fill(dtype)
    if dtype.kind in "fc" or (masked and dtype == INT64):
        fill = dtype.type(NOT_A_TIME if dtype == INT64 else np.nan)
        attributes |= {"_FillValue": fill} if dtype.kind != "c" else {}
    elif dtype.kind in "mM":
        fill = np.array("NaT", dtype)[()]
    return Encoding(dtype, fill, attributes, decodings)


def _as_stored(first: Description, gaps: bool) -> Encoding | None:
    metadata, decoding = first.metadata, first.decoding
    dtype, attributes = metadata.dtype, dict(metadata.attributes)
    if not gaps:
        fill = metadata.fill_value
    elif decoding.missing and dtype.kind in "iuf":
        fill = np.array(decoding.missing[0], decoding.stored).view(dtype)[()]
    elif dtype.kind in "fcmM":
        fill = np.array("NaT" if dtype.kind in "mM" else np.nan, dtype)[()]
    elif dtype.kind not in "biu":
        fill = default_fill(dtype)
    elif dtype.itemsize == 8 and decoding.stored == dtype:
        # No float holds every such integer, so the outermost one marks the gaps.
        fill = attributes["_FillValue"] = dtype.type(NOT_A_TIME if dtype == INT64 else 2**64 - 1)
    else:
        return None
    return Encoding(dtype, fill, attributes)


def _promoted(
    path: str, described: Mapping[Description, Member], decodings: Mapping[Description, Decoding]
) -> DType:
    first, *others = described
    for other in others:
        one, two = decodings[first], decodings[other]
        kinds = {one.decoded.kind, two.decoded.kind}
        related = len(kinds) == 1 or any(kinds <= set(family) for family in _FAMILIES)
        if not related or (kinds & set("VmM") and one.raw != two.raw):
            raise TypeMismatchError(
                f"{path} is {one.raw} in {described[first]} but {two.raw} in {described[other]}, "
                "and no type holds both"
            )
        if kinds - set("biuf") and (one.missing != two.missing or one.packed or two.packed):
            raise TypeMismatchError(
                f"{path} marks missing values or is packed in one way in {described[first]} and "
                f"in another in {described[other]}. Only real numbers can be converted"
            )
    return np.result_type(*{decoding.decoded for decoding in decodings.values()})
