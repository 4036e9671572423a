"""What must hold for every one of the formats in samples_other."""

import gzip

import numpy as np
import pytest

import zchunkstore as zcs
from tests.formats.checking_other import Indexed, assert_same
from tests.formats.samples_other import SAMPLES
from zchunkstore_conformance.server import RangeServer

HAS_STREAMS = ("npz", "zarr_zip", "nexrad")
pytestmark = pytest.mark.filterwarnings("ignore:.*multiple fill values")


@pytest.mark.parametrize("name", SAMPLES)
def test_found_by_content_over_http_and_opened_by_xarray(name, tmp_path):
    path = SAMPLES[name](tmp_path)
    local = Indexed(path, tmp_path)
    path.with_name("unnamed").write_bytes(path.read_bytes())
    with RangeServer(tmp_path) as server:
        remote = Indexed(f"{server.url}/unnamed", tmp_path)
        assert remote.paths == local.paths != []
        for array in local.paths:
            assert_same(np.asarray(remote.root[array][...]), local.root[array][...])
    for group in {array.rpartition("/")[0] for array in local.paths}:
        names = {a.rpartition("/")[2] for a in local.paths if a.rpartition("/")[0] == group}
        assert set(local.xarray(group or None).load().variables) == names


@pytest.mark.parametrize("name", [name for name in SAMPLES if name not in HAS_STREAMS])
def test_gzipped(name, tmp_path):
    path = SAMPLES[name](tmp_path)
    packed = path.with_name(f"{path.name}.gz")
    packed.write_bytes(gzip.compress(path.read_bytes()))
    plain, gzipped = Indexed(path, tmp_path), Indexed(packed, tmp_path)
    for array in plain.paths:
        assert_same(np.asarray(gzipped.root[array][...]), plain.root[array][...])


@pytest.mark.parametrize("kept", [0.1, 0.5, 0.97])
@pytest.mark.parametrize("name", [name for name in SAMPLES if name != "csv"])
def test_truncated(name, kept, tmp_path):
    path = SAMPLES[name](tmp_path)
    data = path.read_bytes()
    path.write_bytes(data[: int(len(data) * kept)])
    with pytest.raises(zcs.ZChunkStoreError, match=r"truncated|known formats") as raised:
        zcs.index(path, tmp_path / "out.zarr")
    assert path.name in str(raised.value)


@pytest.mark.parametrize(
    "format",
    ["numpy", "zarr", *(name for name in SAMPLES if name not in ("npy", "npz", "zarr_zip"))],
)
def test_mislabelled(format, tmp_path):
    (tmp_path / "noise").write_bytes(np.random.default_rng(0).bytes(20_000))
    with pytest.raises(zcs.ZChunkStoreError, match="noise"):
        zcs.index(tmp_path / "noise", tmp_path / "out.zarr", format=format)
