"""What holds for all the raster formats."""

import gzip
import re
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import zchunkstore as zcs
from tests.formats.checks import indexed
from tests.formats.samples_raster import SAMPLES
from zchunkstore.formats import ChunkSpec
from zchunkstore.formats.scanning import scan
from zchunkstore_conformance.server import RangeServer


@pytest.fixture(scope="module", params=SAMPLES)
def sample(request, tmp_path_factory):
    path = SAMPLES[request.param](tmp_path_factory.mktemp(request.param))
    return path, indexed(path)


def values(target):
    return {name: array[...] for name, array in zcs.open(target).arrays()}


def test_remote_file_reads_as_the_local_one(sample, tmp_path):
    path, local = sample
    with RangeServer(path.parent) as server:
        zcs.index(f"{server.url}/{path.name}", tmp_path / "remote.zarr")
        np.testing.assert_equal(values(tmp_path / "remote.zarr"), values(local))


def test_gzipped_file_reads_as_the_plain_one(sample):
    path, plain = sample
    zipped = path.with_name(f"{path.name}.gz")
    zipped.write_bytes(gzip.compress(path.read_bytes()))
    np.testing.assert_equal(values(indexed(zipped)), values(plain))


def test_xarray_opens_it_as_a_tree(sample):
    tree = xr.open_datatree(zcs.FileChunkStore(sample[1]), engine="zarr", decode_cf=False)
    for name, expected in values(sample[1]).items():
        np.testing.assert_array_equal(tree[name].values, expected)


def test_a_truncated_file_is_refused(sample):
    path, _ = sample
    data = path.read_bytes()
    # FITS pads each unit, so only these cuts are sure to lose something.
    fits_cuts = [100, 2900, 5800, 8650, len(data) - 2870]
    cuts = fits_cuts if path.suffix == ".fits" else np.linspace(30, len(data) - 3, 14, dtype=int)
    for length in cuts:
        cut = path.with_name(f"cut{path.suffix}")
        cut.write_bytes(data[:length])
        with pytest.raises(zcs.ZChunkStoreError, match="truncated") as caught:
            scan(cut)
        assert caught.value.code == "malformed-source"
        assert cut.name in str(caught.value)


def test_the_examples_on_writing_a_scanner_run(tmp_path, monkeypatch):
    page = Path(__file__).parents[2] / "docs" / "writing-a-scanner.md"
    names = {}
    for block in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL):
        exec(block, names)
    monkeypatch.setattr("zchunkstore.formats.scanning.formats", lambda: {"demo": names["FORMAT"]})
    expected = np.arange(6, dtype=">f4").reshape(2, 3)
    (tmp_path / "a").write_bytes(b"DEMO\0\0\0\2\0\0\0\3" + expected.tobytes())
    np.testing.assert_array_equal(values(indexed(tmp_path / "a"))["data"], expected)
    bits = names["Bits"]({"order": "big"}, ChunkSpec((3,), np.dtype("u1"), 0))
    assert bits.decode(b"\xa0").tolist() == [1, 0, 1]
