"""Where a dataset's chunks are."""

from typing import NamedTuple

import numpy as np

from zchunkstore.core.grid import grid_shape
from zchunkstore.core.keys import Shape
from zchunkstore.core.ranges import Integers
from zchunkstore.formats.hdf5.files import File, Identifier


class Listing(NamedTuple):
    number: Integers
    offset: Integers
    size: Integers
    mask: Integers


def list_chunks(
    file: File, dataset: Identifier, shape: Shape, steps: Shape, filtered: bool
) -> Listing:
    found = []
    dataset.chunk_iter(lambda c: found.append((*c[0], c[1], c[2], c[3])))
    rows = np.array(found, np.int64).reshape(-1, len(shape) + 3).T
    rows = rows[:, (shape > rows[:-3].T).all(axis=1)]
    if not rows.size:
        return Listing(*[rows[0]] * 4)
    number = np.ravel_multi_index(
        tuple(rows[:-3] // np.array(steps)[:, None]), grid_shape(shape, steps)
    )
    rows = rows[:, np.argsort(number)]
    return Listing(np.sort(number), rows[-2], rows[-1], rows[-3])
