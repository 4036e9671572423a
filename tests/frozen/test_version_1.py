"""A dataset of each kind as release 1.0 stored it. The files in v1/ are never written again."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import zchunkstore as zcs
from tests.frozen.values import GRID, TEXT, VOLUME, month

FROZEN = Path(__file__).parent / "v1"


def months(*numbers):
    return xr.concat([month(number) for number in numbers], "time")


@pytest.mark.parametrize("name", ["json", "packed", "prototype"])
def test_manifests(name):
    root = zcs.open(FROZEN / f"{name}.zarr")
    assert not zcs.validate(FROZEN / f"{name}.zarr")
    np.testing.assert_array_equal(root["grid"][:], GRID)
    np.testing.assert_array_equal(root["volume"][7], VOLUME[7])
    assert root["grid"].attrs["scale"] == np.float32(0.1)


def test_inline_chunks_and_seek_points():
    root = zcs.open(FROZEN / "json.zarr")
    assert root["text"][:].tolist() == TEXT
    assert any(request.index for request in root["volume"].explain(7).requests)


def test_a_compressed_stream():
    ((_, array),) = zcs.open(FROZEN / "stream.zarr").arrays()
    np.testing.assert_array_equal(array[:], VOLUME)


def test_a_combined_dataset_opens_and_takes_another_file(tmp_path):
    folder = shutil.copytree(FROZEN, tmp_path / "v1")
    xr.testing.assert_equal(
        xr.open_dataset(folder / "combined.zarr", engine="zchunkstore"), months(0, 2)
    )
    zcs.update(folder / "combined.zarr", folder / "month1.nc")
    xr.testing.assert_equal(
        xr.open_dataset(folder / "combined.zarr", engine="zchunkstore"), months(0, 1, 2)
    )


def test_a_collection_and_its_view():
    xr.testing.assert_equal(
        zcs.open_collection(FROZEN / "collection", mode="r").query(), months(0, 1)
    )
    xr.testing.assert_equal(
        zcs.open_view(FROZEN / "view", mode="r").query().double, months(0, 1).level * 2
    )
