import nibabel
import numpy as np
import pytest

import zchunkstore as zcs
from tests.formats.checking_other import Indexed, assert_same
from tests.formats.samples_other import values
from zchunkstore_conformance.server import RangeServer

AFFINE = np.array([[0, 2, 0, -10], [3, 0, 0, 5], [0, 0, 4, 1], [0, 0, 0, 1.0]])


@pytest.mark.parametrize(
    ("kind", "name", "order"),
    [
        (nibabel.Nifti1Image, "a.nii", ">"),
        (nibabel.Nifti2Image, "a.nii.gz", "<"),
        (nibabel.Nifti1Pair, "a.img", "<"),
        (nibabel.Nifti1Pair, "a.img.gz", "<"),
        (nibabel.Nifti2Pair, "a.hdr.gz", ">"),
        (nibabel.Spm2AnalyzeImage, "a.hdr", "<"),
    ],
)
def test_values_affine_and_scaling(kind, name, order, tmp_path):
    image = kind(values((6, 5, 4, 3), "f8") / 7, AFFINE, kind.header_class(endianness=order))
    image.set_data_dtype("i2")
    nibabel.save(image, tmp_path / name)
    if kind is nibabel.Spm2AnalyzeImage:
        (tmp_path / "a.mat").unlink()
    expected, indexed = nibabel.load(tmp_path / name), Indexed(tmp_path / name, tmp_path)
    assert_same(indexed["data"], expected.dataobj.get_unscaled())
    np.testing.assert_allclose(indexed.root["data"].attrs["affine"], expected.affine)
    decoded = indexed.xarray()["data"]
    assert decoded.dims == ("x", "y", "z", "t")
    np.testing.assert_allclose(decoded, expected.get_fdata())


def test_colour(tmp_path):
    expected = values((3, 4, 2, 3), "u1").view([("R", "u1"), ("G", "u1"), ("B", "u1")])[..., 0]
    nibabel.save(nibabel.Nifti1Image(expected, AFFINE), tmp_path / "a.nii")
    assert_same(Indexed(tmp_path / "a.nii", tmp_path)["data"], expected)


def test_one_volume_of_a_gzipped_series_is_read_alone(tmp_path):
    series = values((64, 64, 16, 64), "i2")
    nibabel.save(nibabel.Nifti1Image(series, AFFINE), path := tmp_path / "a.nii.gz")
    with RangeServer(tmp_path) as server:
        array = Indexed(f"{server.url}/a.nii.gz", tmp_path).root["data"]
        server.log.clear()
        assert_same(array[..., 50], series[..., 50])
        assert server.bytes_sent < path.stat().st_size / 4


def test_a_header_without_its_image(tmp_path):
    nibabel.save(nibabel.Nifti1Pair(values((2, 2, 2), "u1"), AFFINE), tmp_path / "a.hdr")
    (tmp_path / "a.img").unlink()
    with pytest.raises(zcs.ZChunkStoreError, match=r"a\.img is not beside it"):
        Indexed(tmp_path / "a.hdr", tmp_path)
