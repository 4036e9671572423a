"""A folder of DICOM files: the slices of each series become one volume."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from zchunkstore.core.errors import UnreferenceableError, located
from zchunkstore.core.keys import join_path
from zchunkstore.dataset.keyed import walk
from zchunkstore.dataset.virtual import VirtualDataset
from zchunkstore.formats.building import inline
from zchunkstore.formats.dicom.image import Image, read_image
from zchunkstore.formats.dicom.tags import attributes, with_scaling
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.row_blocks import Block, from_blocks
from zchunkstore.formats.signatures import is_dicom_file
from zchunkstore.formats.source_file import SourceFile
from zchunkstore.sources.threads import run_all

_SAME_PLANE = 1e-3
"""Positions in millimetres, and direction cosines, that differ by less are the same."""


def scan_folder(folder: SourceFile, options: ScanOptions, identifying: bool) -> VirtualDataset:
    dataset, stacks = VirtualDataset(), _stacks(_images(folder, options))
    if not stacks:
        raise UnreferenceableError("the folder holds no DICOM images")
    seen: Counter[str] = Counter()
    for stack in stacks:
        name = f"series_{stack[0].tags.get('SeriesNumber') or 0}"
        seen[name] += 1
        group = "" if len(stacks) == 1 else name if seen[name] == 1 else f"{name}_{seen[name]}"
        if stack[0].frames > 1:
            array = stack[0].array(options, attributes(stack[0].tags, identifying))
            dataset.add_array(join_path(group, "PixelData"), array)
        else:
            _add_volume(dataset, group, stack, identifying)
    return dataset


def _images(folder: SourceFile, options: ScanOptions) -> list[Image]:
    def read(name: str) -> Image | None:
        file = folder.find(name)
        # A slice that is cut short must not just go missing from its volume.
        if file is None or not (is_dicom_file(file) or name.lower().endswith(".dcm")):
            return None
        with located(name):
            return read_image(file)

    names = [
        name
        for name in walk(folder.fetcher, folder.uri)
        if "/." not in f"/{name}" and not options.excludes(name)
    ]
    medium = folder.fetcher.medium(folder.ref)
    return list(filter(None, run_all(read, names, medium.in_flight if medium.remote else 1)))


def _vector(image: Image, keyword: str, length: int) -> Any:
    """NaN where the tag is absent."""
    values = np.array(image.tags.get(keyword) or (), float).ravel()
    return values if len(values) == length else np.full(length, np.nan)


def _stacks(images: list[Image]) -> list[list[Image]]:
    """Single frames of one series, shape, type and orientation. Any other file is alone."""
    alike: dict[Any, list[tuple[Any, list[Image]]]] = defaultdict(list)
    for image in images:
        series = image.tags.get("SeriesInstanceUID") if image.frames == 1 else id(image)
        known = alike[series, image.frame_shape, image.dtype.name]
        axes = np.nan_to_num(_vector(image, "ImageOrientationPatient", 6))
        stack = next((s for other, s in known if abs(other - axes).max() < _SAME_PLANE), None)
        if stack is None:
            known.append((axes, stack := []))
        stack.append(image)
    return [stack for known in alike.values() for _, stack in known]


def _in_order(stack: list[Image]) -> tuple[list[Image], Any, str]:
    """The slices, their distances along the normal, and the name of their dimension."""
    stack = sorted(stack, key=lambda image: int(image.tags.get("InstanceNumber") or 0))
    normal = np.cross(*_vector(stack[0], "ImageOrientationPatient", 6).reshape(2, 3))
    distances = np.array([_vector(image, "ImagePositionPatient", 3) for image in stack]) @ normal
    if np.isnan(distances).any():
        return stack, None, "image"
    order = distances.argsort(kind="stable")
    planes = np.empty(len(stack), int)
    planes[order] = np.append(0, np.diff(distances[order]) > _SAME_PLANE).cumsum()
    # Where positions repeat, as in a time series, one whole volume follows another.
    visits: Counter[int] = Counter()
    repeats = []
    for plane in planes.tolist():
        repeats.append(visits[plane])
        visits[plane] += 1
    order = np.lexsort((planes, np.array(repeats)))
    return [stack[at] for at in order], distances[order], "image" if max(repeats) else "z"


def _add_volume(dataset: VirtualDataset, group: str, stack: list[Image], identifying: bool) -> None:
    stack, distances, dim = _in_order(stack)
    first, each = stack[0], [attributes(image.tags, identifying) for image in stack]
    shared = {
        name: value
        for name, value in each[0].items()
        if all(other.get(name) == value for other in each)
    }
    varying = sorted({name for found in each for name in found} - shared.keys())
    coordinates = {name: values for name in varying if (values := _column(name, each)) is not None}
    if distances is not None:
        coordinates["z"] = distances
    for name, values in coordinates.items():
        dims = [dim, f"{name}_component"][: values.ndim]
        units = {"units": "mm"} if name == "z" else {}
        dataset.add_array(join_path(group, name), inline(values, dims=dims, attrs=units))
    if not {"RescaleSlope", "RescaleIntercept", "DoseGridScaling"} & set(varying):
        shared = with_scaling(shared)
    if names := [name for name, values in coordinates.items() if values.ndim == 1 and name != dim]:
        shared["coordinates"] = " ".join(names)
    blocks = []
    for row, image in enumerate(stack):
        block = Block(row, (1, *image.frame_shape), image.file.ref, *image.chunks[0])
        blocks.append(block if image.codec == first.codec else block._replace(codecs=[image.codec]))
    volume = from_blocks(
        (len(stack), *first.frame_shape), first.dtype, [first.codec], blocks,
        dims=[dim, *first.frame_dims], attrs=shared,
    )  # fmt: skip
    dataset.add_array(join_path(group, "PixelData"), volume)


def _column(name: str, each: list[dict[str, Any]]) -> Any:
    """A tag's value in every slice. None if the values do not form an array."""
    values = [found.get(name, np.nan) for found in each]
    if len({np.shape(value) for value in values}) > 1:
        return None
    column = np.array(values)
    return column.astype(object) if column.dtype.kind == "U" else column
