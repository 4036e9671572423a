"""The xarray engine, against xarray's own reading of the source."""

import pickle
import shutil

import netCDF4
import numpy as np
import pytest
import xarray as xr

import zchunkstore as zcs
from tests.formats.samples_hdf import write_netcdf
from tests.test_corpus import CORPUS

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")


def ours(target, **options):
    return xr.open_dataset(target, engine="zchunkstore", **options)


def assert_identical(found, expected):
    assert list(found.variables) == list(expected.variables)
    for name, variable in expected.variables.items():
        wanted = variable.dtype if variable.dtype.isnative else variable.dtype.newbyteorder()
        assert found[name].dtype == wanted, name
        for key, value in variable.attrs.items():
            assert np.asarray(found[name].attrs[key]).dtype == np.asarray(value).dtype, (name, key)
    xr.testing.assert_identical(found, expected)


@pytest.fixture(scope="module", params=["NETCDF4", "NETCDF3_CLASSIC"])
def pair(request, tmp_path_factory):
    source = write_netcdf(tmp_path_factory.mktemp("engine") / "a.nc", request.param)
    with netCDF4.Dataset(source, "a") as file:
        file.createVariable("letter", "S1", ("x",), fill_value=b"?")[:2] = [b"a", b"b"]
        file.createVariable("__odd name", "i1", ("y",)).setncattr("_Unsigned", "true")
        if request.param == "NETCDF4":
            file.createVariable("label", str, ("y",))[:] = np.array(["é", "", "abc"], object)
            file.createVariable("rough", "f4", ("y",), least_significant_digit=1)[:] = 1.234
            file.setncattr_string("authors", ["A", "B"])
            inner = file.createGroup("g").createGroup("h")
            inner.createVariable("v", "f8", ("time", "x"), fill_value=np.nan)[:5] = 3
            inner.note = "deep"
    zcs.index(source, source.with_suffix(".zarr"))
    return source, source.with_suffix(".zarr")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"decode_cf": False},
        {"mask_and_scale": False, "concat_characters": False},
        {"decode_times": xr.coders.CFDatetimeCoder(use_cftime=True), "decode_coords": "all"},
        {"drop_variables": "air", "decode_times": False},
        {"chunks": {"time": 2}},
    ],
    ids=lambda options: ",".join(options),
)
def test_decoding(pair, options):
    with xr.open_dataset(pair[0], **options) as expected:
        assert_identical(ours(pair[1], **options), expected)


def test_selections(pair):
    points = {"x": xr.DataArray([6, 0, 6], dims="p"), "y": xr.DataArray([1, 2, 0], dims="p")}
    keys = [{"time": -1, "x": slice(None, None, -2)}, {"x": [3, 1], "y": [2, 0]}, {"x": []}, points]
    with xr.open_dataset(pair[0]) as expected:
        for key in keys:
            assert_identical(ours(pair[1]).isel(key), expected.load().isel(key))
        assert_identical(ours(pair[1]).transpose().isel(x=2), expected.transpose().isel(x=2))


def test_groups(pair):
    with xr.open_datatree(pair[0], engine="netcdf4") as expected:
        xr.testing.assert_identical(xr.open_datatree(pair[1], engine="zchunkstore"), expected)
    if "g" in expected:
        assert_identical(ours(pair[1], group="/g/h"), xr.load_dataset(pair[0], group="g/h"))
        with xr.open_datatree(pair[0], group="g") as expected:
            found = xr.open_datatree(pair[1], engine="zchunkstore", group="g", chunks={})
            xr.testing.assert_identical(found, expected)
    with pytest.raises(zcs.ZChunkStoreError, match="absent"):
        ours(pair[1], group="absent")


@pytest.mark.parametrize("chunks", [None, {}])
def test_pickling_and_dask_chunks(pair, chunks):
    dataset = pickle.loads(pickle.dumps(ours(pair[1], chunks=chunks)))
    if chunks is not None:
        assert dataset["air"].data.chunksize == zcs.open(pair[1])["air"].chunks
    assert_identical(dataset, xr.load_dataset(pair[0]))


def test_opening_reads_only_coordinates(pair, monkeypatch):
    from zchunkstore.arrays.reader import Reader

    names, read = set(), Reader.read
    monkeypatch.setattr(Reader, "read", lambda s, *a, **k: names.add(s.name) or read(s, *a, **k))
    ours(pair[1])
    assert {name.rpartition("/")[2] for name in names} - {"label"} == {"time", "x"}


def test_open_zarr_on_the_store(tmp_path):
    zcs.index(source := write_netcdf(tmp_path / "a.nc"), tmp_path / "a.zarr")
    expected, store = xr.load_dataset(source), zcs.FileChunkStore(tmp_path / "a.zarr")
    found = xr.open_zarr(store)
    # Through zarr, `scale_factor` is a JSON number, so `air` is unpacked in 64 bits.
    xr.testing.assert_allclose(found["air"], expected["air"])
    xr.testing.assert_identical(found.drop_vars("air"), expected.drop_vars("air"))
    assert_identical(ours(store), expected)


def test_mirrors_reach_the_reader(tmp_path):
    for name in ("old", "new"):
        (tmp_path / name).mkdir()
    zcs.index(source := write_netcdf(tmp_path / "old" / "a.nc"), tmp_path / "a.zarr")
    expected = xr.load_dataset(shutil.move(source, tmp_path / "new"))
    mirrors = {(tmp_path / "old").as_uri(): (tmp_path / "new").as_uri()}
    assert_identical(ours(tmp_path / "a.zarr", mirrors=mirrors, strict=True), expected)
    with pytest.raises(zcs.ZChunkStoreError, match=r"a\.nc"):
        ours(tmp_path / "a.zarr").load()


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_ordinary_zarr(zarr_format, tmp_path):
    dataset = xr.load_dataset(write_netcdf(tmp_path / "a.nc")).drop_encoding()
    dataset["air"].encoding = {"dtype": "i2", "scale_factor": 0.1, "_FillValue": -1}
    dataset["rain"].encoding = {"_FillValue": 3.0, "chunks": (2, 2, 2)}
    dataset["wet"], dataset["wave"] = dataset["rain"] > 9, dataset["x"] * 1j
    dataset["name"] = "y", np.array(["a", "", "é"], object)
    dataset["wait"] = "y", np.array([1, 2, 3], "m8[s]")
    dataset.to_zarr(tmp_path / "a.zarr", zarr_format=zarr_format)
    found, expected = ours(tmp_path / "a.zarr"), xr.open_zarr(tmp_path / "a.zarr", chunks=None)
    assert_identical(found[sorted(found)], expected[sorted(found)])


@pytest.mark.corpus
@pytest.mark.parametrize("source", sorted(CORPUS.glob("netcdf*/*")), ids=lambda path: path.name)
def test_corpus(source, tmp_path):
    zcs.index(source, tmp_path / "a")
    assert_identical(ours(tmp_path / "a"), xr.load_dataset(source))
