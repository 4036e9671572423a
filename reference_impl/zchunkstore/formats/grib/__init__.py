"""GRIB, editions 1 and 2. A field is a chunk."""

from collections import defaultdict

import numpy as np

from zchunkstore.core.errors import InvalidArgumentError, MalformedSourceError
from zchunkstore.dataset.virtual import VirtualDataset
from zchunkstore.formats.grib.cubes import Cell, Cubes, Entry
from zchunkstore.formats.grib.grids import grid_identity, grid_of
from zchunkstore.formats.grib.headers import Place, split
from zchunkstore.formats.grib.messages import find_fields
from zchunkstore.formats.grib.products import Product, describe
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.source_file import SourceFile
from zchunkstore.sources.threads import CORES, run_all


def scan(file: SourceFile, options: ScanOptions) -> VirtualDataset:
    """A group for each grid if there are several, and in it one for each level type likewise."""
    dtype = str(options.format_options.get("dtype", "float32"))
    if dtype not in ("float32", "float64"):
        raise InvalidArgumentError("GRIB's dtype is float32 or float64")
    fields = [(field, *split(field.headers)) for field in find_fields(file)]
    if not fields:
        raise MalformedSourceError("it holds no GRIB message")
    blanks = list({blank: None for _, blank, _ in fields})
    products = dict(zip(blanks, run_all(describe, blanks, CORES), strict=True))
    identities = {blank: grid_identity(blank) for blank in blanks}
    examples = {identity: blank for blank, identity in reversed(identities.items())}
    grids: dict[bytes, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for field, blank, place in fields:
        product = products[blank]
        entry = Entry(_cell(product, place), product, field)
        grids[identities[blank]][product.level_type].append(entry)
    dataset = VirtualDataset()
    for number, (identity, level_types) in enumerate(grids.items()):
        grid = grid_of(examples[identity])
        for level_type, entries in level_types.items():
            group = f"grid_{number}/" * (len(grids) > 1) + f"{level_type}/" * (len(level_types) > 1)
            for name, array in Cubes(entries, grid, file.ref, np.dtype(dtype)).arrays.items():
                dataset.add_array(group + name, array)
    return dataset


def _cell(product: Product, place: Place) -> Cell:
    level = product.level if place.level is None else (place.level, place.level)
    return Cell(place.member or product.member, place.time, place.step + product.step, level)
