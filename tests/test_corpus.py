"""Every file of the public corpus, against the digests that its own library gave."""

import hashlib
import json
import math
import warnings
from pathlib import Path

import numpy as np
import pytest
import zarr

import zchunkstore as zcs

CORPUS = Path(__file__).resolve().parents[2] / "shared" / "corpus"
LISTED = CORPUS / "expected.json"
EXPECTED = json.loads(LISTED.read_text()) if LISTED.exists() else {}
SLICED = ("grib", "vrt", "fst")
"""Formats whose entries are messages, bands or records: slices of our arrays."""
SMALL = 16 * 2**10
"""An expected array with more bytes than this is bulk data, and may not be inlined."""

pytestmark = [pytest.mark.corpus, pytest.mark.skipif(not EXPECTED, reason="there is no corpus")]


def digest(values):
    values = np.array(values, values.dtype.newbyteorder("<"), order="C")
    if values.dtype.kind in "fc":
        values[np.isnan(values)] = np.nan
    return hashlib.sha256(values.tobytes()).hexdigest()


def fingerprints(values, kind, shapes):
    """The shape, type and digest of the array, and of the slices that an entry could be."""
    values = np.asarray(values)
    if kind == "grib" and values.dtype.kind == "f":
        values = values.astype(np.float32)
    for shape in shapes:
        trailing = values.shape[max(values.ndim - len(shape), 0) :]
        if values.shape == shape or (kind in SLICED and trailing == shape and values.size):
            for piece in values.reshape(-1 if values.size else 1, *shape):
                yield shape, values.dtype.name, digest(piece)


def is_inlined(array):
    tables = [chunks.load() for chunks in array.hierarchy.manifest(array.path).tables()]
    return any(t.sources[at].data is not None for t in tables for at in t.used_sources())


@pytest.mark.parametrize("name", EXPECTED)
def test_file(name, tmp_path):
    kind, target = name.partition("/")[0], tmp_path / "dataset.zarr"
    wanted = {
        (tuple(entry["shape"]), entry["dtype"], entry["sha256"]): entry["name"]
        for entry in EXPECTED[name]["arrays"]
    }
    shapes = {shape for shape, _, _ in wanted}
    with warnings.catch_warnings(action="ignore", category=zcs.ZChunkStoreWarning):
        zcs.index(CORPUS / name, target)
    store = zcs.FileChunkStore(target)
    found, referenced = set(), set()
    for path, array in zcs.open(target).arrays():
        values = np.asarray(array[...], array.dtype)
        through_zarr = np.asarray(zarr.open_array(store, path=path, mode="r")[...])
        if array.dtype.kind in "biufc":
            assert through_zarr.shape == values.shape, path
            assert digest(through_zarr) == digest(values), f"zarr and open disagree on {path}"
            prints = set(fingerprints(values, kind, shapes))
            found |= prints
            referenced |= set() if is_inlined(array) else prints
        elif array.dtype.names is None:
            assert through_zarr.tolist() == values.tolist(), path
    assert not [label for entry, label in wanted.items() if entry not in found], "wrong or missing"
    bulk = [e for e in wanted if math.prod(e[0]) * np.dtype(e[1]).itemsize > SMALL]
    assert not [wanted[entry] for entry in bulk if entry not in referenced], "inlined"
