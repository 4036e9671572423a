import numpy as np
import pytest
import xarray as xr

import zchunkstore as zcs


@pytest.mark.parametrize("version", [2, 3])
def test_a_complex_fill_value_is_masked(tmp_path, version):
    written = xr.Dataset({"v": ("x", np.array([1 + 2j, np.nan]))})
    encoding = {"v": {"_FillValue": -9 + 0j}}
    written.to_zarr(tmp_path / "a", zarr_format=version, encoding=encoding, consolidated=False)
    zcs.index(tmp_path / "a", tmp_path / "b")
    assert zcs.open(tmp_path / "b")["v"][1] == -9
    xr.testing.assert_equal(xr.open_dataset(tmp_path / "b", engine="zchunkstore"), written)
    xr.testing.assert_equal(xr.open_zarr(zcs.FileChunkStore(tmp_path / "b")), written)
