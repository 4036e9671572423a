"""netCDF3 and netCDF4, against the netCDF library."""

import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr

import zchunkstore as zcs
from tests.formats.hdf_checks import assert_same, indexed
from tests.formats.samples_hdf import write_netcdf

CLASSIC = ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"]


def assert_like_netcdf(path, **options):
    def compare(group, expected):
        assert set(group) == {*expected.groups, *expected.variables}
        for name, variable in expected.variables.items():
            variable.set_auto_maskandscale(False)
            assert tuple(group[name].dimension_names) == variable.dimensions
            assert [n for n in group[name].attrs if n != "_nc_enum"] == variable.ncattrs()
            assert_same(group[name][...], variable[...])
        for name, member in expected.groups.items():
            compare(group[name], member)

    with netCDF4.Dataset(path) as file:
        compare(indexed(path, **options), file)


@pytest.mark.parametrize("form", [*CLASSIC, "NETCDF4", "NETCDF4_CLASSIC"])
@pytest.mark.parametrize("chunk_bytes", [20, 100, 2**20])
def test_forms(form, chunk_bytes, tmp_path):
    assert_like_netcdf(write_netcdf(tmp_path / "a.nc", form), chunk_bytes=chunk_bytes)


@pytest.mark.parametrize("records", [0, 5])
@pytest.mark.parametrize("dtype", ["i1", "u2", "i8"])
def test_a_lone_record_variable_is_not_padded(records, dtype, tmp_path):
    with netCDF4.Dataset(path := tmp_path / "a.nc", "w", format="NETCDF3_64BIT_DATA") as file:
        file.createDimension("t", None), file.createDimension("x", 3)
        file.createVariable("v", dtype, ("t", "x"))[:records] = np.arange(3 * records).reshape(
            -1, 3
        )
    assert_like_netcdf(path)


def test_records_that_were_never_counted(tmp_path):
    path = write_netcdf(tmp_path / "a.nc", "NETCDF3_CLASSIC")
    with netCDF4.Dataset(path) as file:
        expected = file["rain"][...].data
    path.write_bytes(b"CDF\x01\xff\xff\xff\xff" + path.read_bytes()[8:])
    assert_same(indexed(path)["rain"][...], expected)


@pytest.mark.parametrize("kept", [6, 100, -9])
def test_truncated_classic_file(kept, tmp_path):
    path = write_netcdf(tmp_path / "a.nc", "NETCDF3_CLASSIC")
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(zcs.ZChunkStoreError, match=r"a\.nc is truncated"):
        indexed(path)


def test_netcdf4_dimensions(tmp_path):
    with netCDF4.Dataset(path := tmp_path / "a.nc", "w") as file:
        for name, length in (("t", None), ("x", 3), ("y", 3), ("n", 2)):
            file.createDimension(name, length)
        file.createVariable("t", "i4", ("t",))[:2] = [1, 2]
        file.createVariable("short", "f4", ("t", "x"), chunksizes=(4, 2))[:1] = 1
        file.createVariable("masked", "i2", ("t",), fill_value=-1, fletcher32=True)[:3] = 4
        file.createVariable("never", "u1", ("t",))
        file.createVariable("y", "f8", ("x",))[:] = [4, 5, 6]  # named as another dimension
        file.createVariable("n", "i2", ("n", "y"))[:] = 9
        kind = file.createEnumType("u1", "sky", {"clear": 0, "cloud": 1})
        file.createVariable("weather", kind, ("x",), fill_value=0)[:] = [0, 1, 1]
        group = file.createGroup("g")
        group.createDimension("x", 4)
        group.createVariable("long", ">f8", ("t", "x"), endian="big")[:7] = 2
    assert_like_netcdf(path)
    weather = xr.open_dataset(f"{path}.zarr", engine="zchunkstore", decode_cf=False)["weather"]
    assert weather.encoding["dtype"].metadata["enum"] == {"clear": 0, "cloud": 1}


def test_phony_dimensions_and_scales_without_netcdf(tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        file["square"], file["g/row"], file["x"], file["on_x"] = np.eye(3), [1, 2], [5, 6], [7, 8]
        file.create_dataset("growing", data=np.ones(3), maxshape=(None,))
        file["x"].make_scale()
        file["on_x"].dims[0].attach_scale(file["x"])
    assert_like_netcdf(path)


def test_the_record_coordinate_of_netcdf3_is_at_hand_without_the_file(tmp_path):
    path = write_netcdf(tmp_path / "a.nc", "NETCDF3_CLASSIC")
    zcs.index(path, tmp_path / "a.zarr")
    path.unlink()
    time = zcs.open(tmp_path / "a.zarr")["time"]
    assert (time[...].tolist(), time.attrs["units"]) == ([0, 1, 2, 3, 4], "days since 2001-02-03")
