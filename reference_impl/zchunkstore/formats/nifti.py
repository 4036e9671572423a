"""NIfTI 1 and 2, and Analyze 7.5: one file, or a header and an image."""

import math
import re
from typing import Any

import numpy as np

from zchunkstore.core.errors import MalformedSourceError, SourceMissingError, needs_extra
from zchunkstore.dataset.virtual import VirtualDataset
from zchunkstore.formats.building import contiguous
from zchunkstore.formats.interface import DEFAULT_CHUNK_BYTES, ScanOptions
from zchunkstore.formats.source_file import SourceFile

with needs_extra("nifti"):
    from nibabel.nifti1 import Nifti1Header
    from nibabel.nifti2 import Nifti2Header
    from nibabel.spm2analyze import Spm2AnalyzeHeader

_DIMENSIONS = "xyztuvw"
_SMALLEST_CHUNK = 2**20
_FIELDS = (
    "descrip", "intent_code", "intent_name", "intent_p1", "intent_p2", "intent_p3", "qform_code",
    "sform_code", "scl_slope", "scl_inter", "cal_min", "cal_max", "toffset", "slice_duration",
)  # fmt: skip


def scan(file: SourceFile, options: ScanOptions) -> VirtualDataset:
    if (header := _header(file)) is None:
        image, header = file, _header(_partner(file, "hdr"))
    else:
        image = file if _is_single(header) else _partner(file, "img")
    if header is None:
        raise MalformedSourceError("its header is neither NIfTI's nor Analyze's, or is truncated")
    shape, dtype = header.get_data_shape(), header.get_data_dtype()
    if not 1 <= header["dim"][0] <= len(_DIMENSIONS) or min(shape) < 0:
        raise MalformedSourceError(f"it is damaged: {header['dim'].tolist()} is not a shape")
    dataset = VirtualDataset()
    if not dtype.itemsize or (dtype.kind in "fc" and dtype.char in "gG"):
        dataset.skip("data", f"Zarr has no data type for NIfTI's type {header['datatype']}")
        return dataset
    chunk_bytes = options.chunk_bytes
    if image.ref.stream and len(shape) > 3 and chunk_bytes == DEFAULT_CHUNK_BYTES:
        # A chunk a volume, so that zarr and Dask too inflate no more than they are asked for.
        chunk_bytes = min(max(math.prod(shape[:3]) * dtype.itemsize, _SMALLEST_CHUNK), chunk_bytes)
    offset = max(header.get_data_offset(), header.sizeof_hdr + 4 if _is_single(header) else 0)
    array = contiguous(
        image, offset, shape, dtype, order="F", chunk_bytes=chunk_bytes,
        dims=list(_DIMENSIONS[: len(shape)]), attrs=_attributes(header),
    )  # fmt: skip
    dataset.add_array("data", array)
    return dataset


def _header(file: SourceFile) -> Any:
    kinds: list[Any] = [Nifti2Header, Nifti1Header, Spm2AnalyzeHeader]
    for kind in kinds:
        if kind.may_contain_header(file.head):
            header = kind(file.head[: kind.sizeof_hdr], check=False)
            # The repairs that nibabel makes on loading, such as of a voxel size of 0.
            header.check_fix(logger=_Silent(), error_level=100)
            return header
    return None


class _Silent:
    def log(self, *_: object) -> None:
        """nibabel would print each repair."""


def _is_single(header: Any) -> bool:
    return isinstance(header, Nifti1Header) and header["magic"].item().startswith(b"n+")


def _partner(file: SourceFile, suffix: str) -> SourceFile:
    """The other file of a pair. Either may be gzipped."""
    stem = re.sub(r"(?i)\.(hdr|img)(\.gz)?$", "", file.name)
    for name in (f"{stem}.{suffix}", f"{stem}.{suffix}.gz", f"{stem}.{suffix.upper()}"):
        if found := file.find(name):
            return found.inflated("gzip") if name.endswith(".gz") else found
    raise SourceMissingError(f"it is one of a pair, and {stem}.{suffix} is not beside it")


def _attributes(header: Any) -> dict[str, Any]:
    attributes = {"affine": header.get_best_affine(), "voxel_size": np.array(header.get_zooms())}
    if isinstance(header, Nifti1Header):
        units = int(header["xyzt_units"])
        attributes["space_units"] = {1: "m", 2: "mm", 3: "um"}.get(units & 7, "unknown")
        time_units = {8: "s", 16: "ms", 24: "us", 32: "Hz", 40: "ppm", 48: "rad/s"}
        attributes["time_units"] = time_units.get(units & 56, "unknown")
    attributes |= {name: header[name][()] for name in _FIELDS if name in header.keys()}  # noqa: SIM118
    slope, intercept = header.get_slope_inter()
    if slope is not None and (slope, intercept or 0) != (1, 0):
        attributes |= {"scale_factor": np.float64(slope), "add_offset": np.float64(intercept or 0)}
    return attributes
