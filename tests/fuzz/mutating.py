"""Damaging valid input, and doing with it all that a user would."""

import copy
import os
import warnings
from contextlib import contextmanager, suppress

from hypothesis import Phase, settings
from hypothesis import strategies as st

import zchunkstore as zcs

SCALE = int(os.environ.get("ZCHUNKSTORE_FUZZ_EXAMPLES", 5))
"""Examples for each sample. `nox -s fuzz` raises it."""


def budget(times=1):
    return settings(max_examples=SCALE * times, phases=[Phase.explicit, Phase.generate])


_WORDS = [
    value.to_bytes(width, order)
    for width in (1, 2, 4, 8)
    for value in (0, 1, 2 ** (8 * width - 1) - 1, 2 ** (8 * width - 1), 2 ** (8 * width) - 1)
    for order in ("little", "big")
] + [b"-1", b"0", b"99999999999", b"1e999", b"nan", b" ", b"\n", b'"', b"../"]
_VALUES = [
    None, True, False, 0, 1, -1, 2, 3, 7, 0.5, 1e300, 2**31, 2**53 - 1, 2**64, "", "x", ".", "/",
    "0", "NaN", "\0", "\ud800", "<f8", "|O", "|V0", "string", "float16", [], [0], [1, 1], [-1],
    [[]], [None], ["x"], [2**40, 2**40], {}, {"x": 1}, {"name": "bytes"}, {"name": []},
    {"id": "zlib"}, {"offset": 0, "size": 1},
]  # fmt: skip

randoms = st.randoms(use_true_random=True)
"""Seeded by Hypothesis. Uniform choices reach further into a file than its own, which favour 0."""


def damaged_bytes(data, random):
    data = bytearray(data)
    for _ in range(random.choice((1, 1, 2, 4))):
        # Headers lie near either end.
        reach = min(len(data), random.choice((64, 512, 4096, len(data))))
        at = random.randrange(reach) if reach else 0
        at = len(data) - at if random.random() < 0.2 else at
        kind = random.randrange(10)
        if kind < 4:
            word = random.choice(_WORDS)
            data[at : at + len(word)] = word
        elif kind < 8 and at < len(data):
            data[at] ^= 1 << random.randrange(8)
        elif kind == 8:
            del data[at : at + random.choice((1, 4, len(data)))]
        else:
            data[at:at] = random.randbytes(random.choice((1, 4)))
    return bytes(data)


def _places(node):
    keys = list(node) if isinstance(node, dict) else range(len(node))
    for key in keys:
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _places(node[key])


def damaged_json(document, random):
    holder = [copy.deepcopy(document)]
    for _ in range(random.choice((1, 1, 2))):
        places = list(_places(holder))
        node, key = random.choice(places)
        kind = random.randrange(8)
        if kind == 0 and node is not holder:
            del node[key]
        elif kind == 1 and isinstance(node, dict):
            node[random.choice([v for v in _VALUES if isinstance(v, str)])] = node.pop(key)
        elif kind == 2:
            other, other_key = random.choice(places)
            node[key] = copy.deepcopy(other[other_key])
        else:
            node[key] = copy.deepcopy(random.choice(_VALUES))
    return holder[0]


@contextmanager
def result_or_our_error():
    with warnings.catch_warnings(), suppress(zcs.ZChunkStoreError):
        warnings.simplefilter("ignore")
        yield


def read_corners(location):
    """The first and the last elements of each array, since a damaged shape can be any size."""
    with result_or_our_error():
        root = zcs.open(location)
        arrays = [root] if isinstance(root, zcs.Array) else [array for _, array in root.arrays()]
        for array in arrays[:20]:
            side = 8 if len(array.shape) < 5 else 1
            for corner in (slice(side), slice(-side, None)):
                with result_or_our_error():
                    dict(array.attrs)
                    array[(corner,) * len(array.shape)]
