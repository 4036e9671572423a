"""Long uncompressed stretches go straight into the result, under the same checks as any other."""

import json
import os

import h5py
import numpy as np
import pytest

import zchunkstore as zcs
from tests.arrays.builders import field
from zchunkstore.core.errors import SourceChangedError, SourceMissingError
from zchunkstore.sources.local import LocalBackend

VALUES = field((12, 300, 301), "<i4")
KEYS = [..., 3, np.s_[2:9], np.s_[::2], np.s_[::-1], np.s_[:, 1:], np.s_[..., ::2], [7, 1, 1]]


@pytest.fixture
def source(sample):
    with h5py.File(sample.source, "w") as file:
        file["v"] = VALUES
    return sample.source


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["<i4", ">i4", "?", "<c8", "<M8[s]", "S5", "<u2,<f8"])
def test_values(tmp_path, dtype, order):
    values = VALUES.astype(dtype, order)
    np.save(tmp_path / "a.npy", values)
    zcs.index(tmp_path / "a.npy", tmp_path / "a.zarr")
    array = zcs.open(tmp_path / "a.zarr")["data"]
    for key in KEYS:
        np.testing.assert_array_equal(array[key], values[key])


def test_nothing_is_read_aside(sample, source, monkeypatch):
    array = zcs.open(sample.index().dataset)["v"]
    monkeypatch.delattr(LocalBackend, "read")
    np.testing.assert_array_equal(array[...], VALUES)


@pytest.mark.parametrize("checksums", [True, False])
def test_a_rewritten_cut_or_deleted_source(sample, source, checksums):
    def opened():
        return zcs.open(sample.dataset)["v"]

    sample.index(checksums=checksums)
    with h5py.File(source, "r+") as file:
        file["v"][5, 5, 5] += 1
    os.utime(source, (5, 5))
    with pytest.raises(SourceChangedError):
        opened()[5]
    os.truncate(source, source.stat().st_size - 1)
    with pytest.raises(SourceChangedError):
        opened()[0]
    source.unlink()
    with pytest.raises(SourceMissingError):
        opened()[0]


def test_a_touched_source_is_checked_and_read(sample, source):
    array = zcs.open(sample.index().dataset)["v"]
    os.utime(source, (5, 5))
    np.testing.assert_array_equal(array[...], VALUES)


def test_a_short_source_of_unknown_size(sample, source):
    manifest = sample.index().dataset / "v/.zchunkstore"
    document = json.loads(manifest.read_text())
    document["sources"] = [{"uri": document["sources"][0]["uri"]}]
    manifest.write_text(json.dumps(document))
    os.truncate(source, source.stat().st_size - 1)
    array = zcs.open(sample.dataset)["v"]
    np.testing.assert_array_equal(array[0], VALUES[0])
    with pytest.raises(zcs.ZChunkStoreError, match=r"a\.h5"):
        array[-1]
