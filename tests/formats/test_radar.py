import numpy as np
import pytest
import xarray
import xradar
from packaging.version import Version
from xradar.io.backends.iris import IrisRawFile
from xradar.io.backends.nexrad_level2 import NEXRADLevel2File

from tests.formats import samples_other
from tests.formats.checking_other import Indexed, assert_same

pytestmark = pytest.mark.filterwarnings("ignore:.*multiple fill values")


needs_recent_xradar = pytest.mark.skipif(
    Version(xradar.__version__) < Version("0.13"),
    reason="older xradar assumes 120 radials a NEXRAD record, and shifts a Sigmet moment by a ray",
)


def assert_as_xradar(path, engine, sweep, names):
    """Decoded moments and coordinates. xradar sorts the rays by angle."""
    ours = Indexed(path, path.parent).xarray(f"sweep_{sweep}")
    theirs = xarray.open_dataset(str(path), engine=engine, group=f"sweep_{sweep}")
    ours = ours.sortby("elevation" if ours.attrs["sweep_mode"] == "rhi" else "azimuth")
    shared = ("azimuth", "elevation", "range", "latitude", "longitude", "altitude")
    for own, other in (*names.items(), *zip(shared, shared, strict=True)):
        np.testing.assert_allclose(ours[own], theirs[other], rtol=1e-6, atol=1e-4, err_msg=own)
    assert abs(ours.time.values - theirs.time.values).max() <= np.timedelta64(1, "ms")
    assert ours.sweep_fixed_angle == pytest.approx(theirs.sweep_fixed_angle.item(), abs=0.05)


@pytest.mark.parametrize(("kind", "sweep"), [("vol", 0), ("vol", 1), ("ele", 1)])
def test_rainbow(kind, sweep, tmp_path):
    assert_as_xradar(samples_other.rainbow(tmp_path, kind), "rainbow", sweep, {"dBZ": "DBZH"})


@pytest.mark.parametrize("version", [3, 10])
def test_furuno(version, tmp_path):
    names = {name: name for name in ("DBZH", "PHIDP", "QUAL")}
    assert_as_xradar(samples_other.furuno(tmp_path, version), "furuno", 0, names)


@needs_recent_xradar
@pytest.mark.parametrize(("compressed", "legacy"), [(True, False), (False, False), (False, True)])
def test_nexrad_moments(compressed, legacy, tmp_path):
    path = samples_other.nexrad(tmp_path, compressed, legacy)
    indexed, names = Indexed(path, tmp_path), ["REF", "VEL", "SW"] if legacy else ["REF", "PHI"]
    with NEXRADLevel2File(str(path)) as file:
        assert len(file.msg_31_data_header) == 2
        for sweep in (0, 1):
            file.get_sweep(sweep)
            for name in file.data[sweep]["sweep_data"]:
                file.get_data(sweep, name)
                expected = np.array(file.data[sweep]["sweep_data"][name]["data"])
                assert_same(indexed[f"sweep_{sweep}/{name}"], expected)
            assert set(file.data[sweep]["sweep_data"]) >= set(names[:2])
    assert indexed.root.attrs["volume_complete"] == 1


@needs_recent_xradar
def test_nexrad_decodes_as_xradar(tmp_path):
    assert_as_xradar(samples_other.nexrad(tmp_path), "nexradlevel2", 1, {"REF": "DBZH"})


@needs_recent_xradar
def test_sigmet(tmp_path):
    path = samples_other.sigmet(tmp_path)
    indexed = Indexed(path, tmp_path)
    with IrisRawFile(str(path), rawdata=True) as raw, IrisRawFile(str(path)) as decoded:
        for sweep in (0, 1):
            ours = indexed.xarray(f"sweep_{sweep}")
            theirs = decoded.data[sweep + 1]["sweep_data"]
            for name, dtype in (("DB_DBZ", "u1"), ("DB_ZDR2", "u2")):
                expected = raw.data[sweep + 1]["sweep_data"][name].view(dtype)[:, :80]
                assert expected.shape == (35, 80)
                assert_same(indexed[f"sweep_{sweep}/{name}"], expected)
                np.testing.assert_allclose(ours[name], np.ma.filled(theirs[name], np.nan))
            for name in ("azimuth", "elevation"):
                np.testing.assert_allclose(ours[name], theirs[name])
        assert (ours.longitude, ours.latitude, ours.altitude) == decoded.site_coords
