import json
import zipfile

import numpy as np
import pytest
import xarray
import zarr

import zchunkstore as zcs
from tests.formats.checking_other import Indexed, assert_same
from tests.formats.samples_other import values
from zchunkstore_conformance.server import RangeServer

VALUES = values((7, 9), "i4")
KINDS = {
    "v2 flat": {"zarr_format": 2, "order": "F"},
    "v2 nested": {"zarr_format": 2, "chunk_key_encoding": {"name": "v2", "separator": "/"}},
    "v3": {},
    "v3 dotted": {"chunk_key_encoding": {"name": "default", "separator": "."}},
    "sharded": {"shards": (4, 6)},
}
pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


def write(path, kind, name="g/v"):
    """The first rows are never written, so their chunks are absent."""
    array = zarr.create_array(
        path, name=name, shape=(7, 9), dtype="i4", chunks=(2, 3), fill_value=-1, **KINDS[kind]
    )
    array[4:] = VALUES[4:]
    return array[...]


def zipped(folder, compression, prefix=""):
    with zipfile.ZipFile(folder.with_suffix(".zip"), "w", compression) as archive:
        for path in folder.rglob("*"):
            archive.write(path, prefix + path.relative_to(folder).as_posix())
    return folder.with_suffix(".zip")


@pytest.mark.parametrize("kind", KINDS)
def test_folders_and_zips(kind, tmp_path):
    expected = write(store := tmp_path / "in.zarr", kind)
    assert_same(Indexed(store, tmp_path)["g/v"], expected)
    assert_same(Indexed(zipped(store, zipfile.ZIP_STORED), tmp_path)["g/v"], expected)
    assert_same(Indexed(zipped(store, zipfile.ZIP_DEFLATED, "in/"), tmp_path)["g/v"], expected)


@pytest.mark.filterwarnings("ignore::zchunkstore.ZChunkStoreWarning")
def test_a_bare_array_that_does_not_declare_its_nesting(tmp_path):
    expected = write(store := tmp_path / "in.zarr", "v2 nested", None)
    document = json.loads((store / ".zarray").read_text())
    del document["dimension_separator"]
    (store / ".zarray").write_text(json.dumps(document))
    assert_same(Indexed(store, tmp_path)["data"], expected)
    assert_same(Indexed(zipped(store, zipfile.ZIP_STORED), tmp_path)["data"], expected)


def test_reading_a_zip_fetches_the_chunk_and_not_the_directory(tmp_path):
    write(store := tmp_path / "in.zarr", "v3")
    archive = zipped(store, zipfile.ZIP_STORED)
    with RangeServer(tmp_path) as server:
        array = Indexed(f"{server.url}/{archive.name}", tmp_path).root["g/v"]
        server.log.clear()
        assert array[4, 0] == VALUES[4, 0]
        assert server.bytes_sent == (store / "g/v/c/2/0").stat().st_size


def test_a_server_that_cannot_list(tmp_path):
    expected = write(store := tmp_path / "in.zarr", "v3")
    zarr.consolidate_metadata(store)
    with RangeServer(tmp_path, listing=False) as server:
        assert_same(Indexed(f"{server.url}/in.zarr", tmp_path)["g/v"], expected)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_stores_of_xarray_combine_and_decode_alike(zarr_format, tmp_path):
    data = np.where(VALUES > 80, np.nan, VALUES)
    whole = xarray.Dataset({"f": (("t", "x"), data), "i": (("t", "x"), data)}, {"t": range(7)})
    encoding = {"f": {"_FillValue": -9.0}, "i": {"_FillValue": -9, "dtype": "i2"}}
    stores = [tmp_path / "late.zarr", tmp_path / "early.zarr"]
    for store, rows in zip(stores, (slice(4, None), slice(4)), strict=True):
        whole.isel(t=rows).to_zarr(store, zarr_format=zarr_format, encoding=encoding)
    xarray.testing.assert_equal(Indexed(stores[1], tmp_path).xarray(), whole.isel(t=slice(4)))
    xarray.testing.assert_equal(Indexed(stores, tmp_path, concat_dim="t").xarray(), whole)


def test_levels_of_a_pyramid_get_dimensions_of_their_own(tmp_path):
    for name, length in (("0", 8), ("1", 4)):
        data = values((2, length), "u1")
        zarr.create_array(tmp_path / "in.zarr", name=name, data=data, dimension_names=["c", "x"])
    assert Indexed(tmp_path / "in.zarr", tmp_path).xarray().sizes == {"c": 2, "x": 8, "x_4": 4}


def test_a_truncated_chunk_is_an_error(tmp_path):
    zarr.create_array(store := tmp_path / "in.zarr", data=VALUES, compressors=None)
    (store / "c/0/0").write_bytes(b"short")
    with pytest.raises(zcs.ZChunkStoreError, match="truncated"):
        Indexed(store, tmp_path)


def test_an_array_of_an_unknown_type_is_named_and_can_be_excluded(tmp_path):
    write(store := tmp_path / "in.zarr", "v3")
    document = json.loads((store / "g/v/zarr.json").read_text()) | {"data_type": "int3"}
    (store / "odd").mkdir()
    (store / "odd/zarr.json").write_text(json.dumps(document))
    with pytest.raises(zcs.ZChunkStoreError, match=r"odd: .*int3"):
        Indexed(store, tmp_path)
    assert Indexed(store, tmp_path, exclude=["odd"]).paths == ["g/v"]
