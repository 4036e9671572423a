"""Dimension names for formats that have none, or whose names xarray would refuse."""

from collections import defaultdict
from dataclasses import replace

from zchunkstore.dataset.virtual import VirtualArray, VirtualDataset


def with_dimension_names(dataset: VirtualDataset) -> VirtualDataset:
    """The dataset with every dimension named, and no name of two lengths in one group.

    Axis 0 is `dim_0` if a group's arrays agree on its length, and otherwise `NAME_dim_0`.
    """
    groups: dict[str, dict[str, VirtualArray]] = defaultdict(dict)
    for path, array in dataset.arrays.items():
        groups[path.rpartition("/")[0]][path] = array
    named = {path: array for group in groups.values() for path, array in _named(group).items()}
    return replace(dataset, arrays=named)


def _axes(array: VirtualArray) -> list[tuple[str | None, int]]:
    shape = array.metadata.shape
    return list(zip(array.metadata.dimension_names or [None] * len(shape), shape, strict=True))


def _named(arrays: dict[str, VirtualArray]) -> dict[str, VirtualArray]:
    unnamed_lengths: dict[int, set[int]] = defaultdict(set)
    lengths: dict[str, int] = {}
    for path, array in arrays.items():
        for axis, (name, length) in enumerate(_axes(array)):
            if not name:
                unnamed_lengths[axis].add(length)
            elif name == path.rpartition("/")[2]:
                lengths[name] = length  # A coordinate keeps its name.
    named = {}
    for path, array in arrays.items():
        names = []
        for axis, (name, length) in enumerate(_axes(array)):
            if not name:
                shared = len(unnamed_lengths[axis]) == 1
                name = f"dim_{axis}" if shared else f"{path.rpartition('/')[2]}_dim_{axis}"
            while lengths.setdefault(name, length) != length:
                name = f"{name}_{length}"
            names.append(name)
        named[path] = VirtualArray(replace(array.metadata, dimension_names=names), array.manifest)
    return named
