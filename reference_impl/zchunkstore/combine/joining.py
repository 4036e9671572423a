"""From scanned files to one dataset."""

from collections.abc import Sequence
from dataclasses import replace

from zchunkstore.combine.axes import Layout, cells, extent
from zchunkstore.combine.errors import GridMismatchError, OverlapError, VariableConflictError
from zchunkstore.combine.members import Member, bounds_of, time_attributes
from zchunkstore.combine.names import NamePattern
from zchunkstore.combine.recipe import Recipe
from zchunkstore.combine.times import harmonised
from zchunkstore.combine.variables import Join
from zchunkstore.core.errors import InvalidNameError
from zchunkstore.dataset.virtual import VirtualDataset


def lay_out(members: Sequence[Member], recipe: Recipe) -> Layout:
    """The layout holds copies of the members, whose times are in common units."""
    pattern = NamePattern(recipe.name_pattern) if recipe.name_pattern else None
    return Layout(harmonised(members), recipe.dims, pattern)


def combine(members: Sequence[Member], recipe: Recipe) -> VirtualDataset:
    layout = lay_out(members, recipe)
    _check_places(layout)
    dataset = VirtualDataset(groups={})
    holders: dict[str, list[Member]] = {}
    for member in layout.members:
        for path in member.variables:
            holders.setdefault(path, []).append(member)
    for member in layout.members:
        _add_groups(dataset, member)
        for path in holders.keys() & member.groups.keys():
            raise InvalidNameError(
                f"{path} is an array in {holders[path][0]} but a group in {member}"
            )
    for path, found in holders.items():
        dataset.arrays[path] = Join(path, found, layout).array()
    _check_dimensions(dataset, holders)
    _leave_units_to_coordinates(dataset)
    return dataset


def _check_places(layout: Layout) -> None:
    """Files with the same variables in the same place are never both wanted, even if equal."""
    owners: dict[tuple[frozenset[str], tuple[int, ...]], Member] = {}
    sets: dict[frozenset[str], frozenset[str]] = {}
    for member in layout.members:
        names = frozenset(member.variables)
        names = sets.setdefault(names, names)
        for cell in cells(layout.main, member):
            other = owners.setdefault((names, cell), member)
            if other is member:
                continue
            if max(cell, default=-1) < 0:
                raise VariableConflictError(
                    f"{other} and {member} hold the same variables. "
                    "Say which dimension to join them along with --concat-dim (concat_dim=)"
                )
            raise OverlapError(
                f"{extent(layout.main, other)} and {extent(layout.main, member)} overlap"
            )


def _add_groups(dataset: VirtualDataset, member: Member) -> None:
    """Attributes are the first file's, but each file's coordinates stay coordinates."""
    for path, attributes in member.groups.items():
        known = dataset.groups.setdefault(path, attributes)
        listed, more = known.get("coordinates", ""), attributes.get("coordinates")
        if isinstance(listed, str) and isinstance(more, str) and more != listed:
            names = dict.fromkeys(f"{listed} {more}".split())
            dataset.groups[path] = {**known, "coordinates": " ".join(names)}


def _check_dimensions(dataset: VirtualDataset, holders: dict[str, list[Member]]) -> None:
    """Variables from different files must agree on the dimensions that they share."""
    seen: dict[tuple[str, str], tuple[int, str]] = {}
    for path, array in dataset.arrays.items():
        for dim, length in zip(
            array.metadata.dimension_names or (), array.metadata.shape, strict=False
        ):
            if dim is None or dim.startswith(("dim_", "phony_dim_")):
                continue
            known, other = seen.setdefault((path.rpartition("/")[0], dim), (length, path))
            if known != length and holders[other][0] is not holders[path][0]:
                raise GridMismatchError(
                    f"{dim} has length {known} for {other} in {holders[other][0]} "
                    f"but {length} for {path} in {holders[path][0]}"
                )


def _leave_units_to_coordinates(dataset: VirtualDataset) -> None:
    """Bounds were given their coordinate's time units while scanning. CF has them inherit."""
    for path, coordinate in list(dataset.arrays.items()):
        inherited = time_attributes(coordinate.metadata.attributes)
        for name in dataset.arrays.keys() & bounds_of(path, coordinate.metadata.attributes):
            bounds = dataset.arrays[name]
            own = bounds.metadata.attributes
            if " since " in str(inherited.get("units")) and time_attributes(own) == inherited:
                rest = {key: value for key, value in own.items() if key not in inherited}
                dataset.arrays[name] = replace(
                    bounds, metadata=replace(bounds.metadata, attributes=rest)
                )
