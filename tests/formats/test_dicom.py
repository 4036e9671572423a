from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels import pack_bits

import zchunkstore as zcs
from tests.formats.checking_other import Indexed, assert_same
from tests.formats.samples_other import dicom_dataset, values

GREY, COLOUR = values((3, 16, 15), "u2") * 40, values((2, 16, 16, 3), "u1") * 2


def saved(dataset, path, syntax=None):
    if syntax:
        dataset.file_meta.TransferSyntaxUID = syntax
    pydicom.dcmwrite(path, dataset, enforce_file_format=True)
    return path


def assert_as_pydicom(path):
    assert_same(Indexed(path, path.parent)["PixelData"], pydicom.dcmread(path).pixel_array)


@pytest.mark.parametrize(
    "syntax",
    [uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian, uid.DeflatedExplicitVRLittleEndian],
)
@pytest.mark.parametrize("bits", [16, 12])
def test_native(syntax, bits, tmp_path):
    """With 12 bits stored, the sign is bit 11 and the bits above it mean nothing."""
    dataset = dicom_dataset(GREY.view("i2"), BitsStored=bits, HighBit=bits - 1)
    assert_as_pydicom(saved(dataset, tmp_path / "a.dcm", syntax))


@pytest.mark.parametrize(
    "tags",
    [
        {"PlanarConfiguration": 1},
        {"PhotometricInterpretation": "YBR_FULL"},
        {"PhotometricInterpretation": "YBR_FULL_422", "PixelData": COLOUR[..., :2].tobytes()},
    ],
)
def test_native_colour(tags, tmp_path):
    assert_as_pydicom(saved(dicom_dataset(COLOUR, "RGB", **tags), tmp_path / "a.dcm"))


def test_single_bits_in_frames_that_end_inside_a_byte(tmp_path):
    mask = values((3, 3, 5), "u1") % 2
    dataset = dicom_dataset(mask, BitsAllocated=1, BitsStored=1, PixelData=pack_bits(mask))
    assert_same(Indexed(saved(dataset, tmp_path / "a.dcm"), tmp_path)["PixelData"], mask)


@pytest.mark.parametrize(("pixels", "photometric"), [(GREY, "MONOCHROME2"), (COLOUR, "RGB")])
def test_rle(pixels, photometric, tmp_path):
    dataset = dicom_dataset(pixels, photometric)
    dataset.compress(uid.RLELossless, encoding_plugin="pydicom")
    assert_same(Indexed(saved(dataset, tmp_path / "a.dcm"), tmp_path)["PixelData"], pixels)


def encapsulated(path, pixels, photometric, syntax, encode, **framing):
    data = encapsulate([encode(frame) for frame in pixels], **framing)
    return saved(dicom_dataset(pixels, photometric, PixelData=data), path, syntax)


@pytest.mark.parametrize("has_table", [True, False])
@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.JPEGLosslessSV1, lambda frame: imagecodecs.ljpeg_encode(frame)),
        (uid.JPEGLSLossless, lambda frame: imagecodecs.jpegls_encode(frame)),
        (uid.JPEG2000Lossless, lambda frame: imagecodecs.jpeg2k_encode(frame, codecformat="j2k")),
    ],
)
def test_lossless_jpegs_in_fragments(syntax, encode, has_table, tmp_path):
    framing = {"fragments_per_frame": 2, "has_bot": has_table}
    path = encapsulated(tmp_path / "a.dcm", GREY, "MONOCHROME2", syntax, encode, **framing)
    assert_same(Indexed(path, tmp_path)["PixelData"], GREY)


def test_baseline_jpeg_in_colour(tmp_path):
    syntax, encode = uid.JPEGBaseline8Bit, imagecodecs.jpeg8_encode
    path = encapsulated(tmp_path / "a.dcm", COLOUR, "YBR_FULL", syntax, encode)
    expected = [imagecodecs.jpeg8_decode(encode(frame)) for frame in COLOUR]
    np.testing.assert_allclose(Indexed(path, tmp_path)["PixelData"], expected, atol=1)


def test_video_is_refused_by_name(tmp_path):
    path = encapsulated(tmp_path / "a.dcm", COLOUR, "RGB", uid.MPEG2MPML, bytes)
    with pytest.raises(zcs.ZChunkStoreError, match="MPEG2"):
        Indexed(path, tmp_path)


def test_identifying_tags_only_on_request(tmp_path):
    path = saved(dicom_dataset(GREY, StudyDate="20200102", RescaleSlope=2), tmp_path / "a.dcm")
    indexed = Indexed(path, tmp_path)
    stored = b"".join(p.read_bytes() for p in Path(indexed.target).rglob("*") if p.is_file())
    assert not [word for word in (b"Doe", b"20200102", b"1.2.3") if word in stored]
    np.testing.assert_array_equal(indexed.xarray()["PixelData"], 2 * GREY)
    asked = Indexed(path, tmp_path, format_options={"identifying_tags": "true"})
    assert asked.root["PixelData"].attrs["PatientName"] == "Doe^Jane"


def write_slices(folder, heights, **tags):
    """Coronal slices whose normal is +y, with names and numbers that mislead."""
    folder.mkdir(parents=True)
    for number, height in enumerate(heights):
        dataset = dicom_dataset(
            GREY[0] + number, InstanceNumber=number, ImagePositionPatient=[0, height, -height],
            ImageOrientationPatient=[1, 0, 0, 0, 0, -1], RescaleSlope=number + 1, **tags,
        )  # fmt: skip
        if number == 1:
            dataset.compress(uid.RLELossless, encoding_plugin="pydicom")
        saved(dataset, folder / f"{9 - number}")


def test_a_folder_is_a_volume_in_position_order(tmp_path):
    write_slices(folder := tmp_path / "in", [5, -2.5, 10, 0])
    (folder / "notes.txt").write_text("not an image")
    indexed = Indexed(folder, tmp_path)
    expected = np.stack([GREY[0] + number for number in (1, 3, 0, 2)])
    assert_same(indexed["PixelData"], expected)
    volume = indexed.xarray()["PixelData"]
    assert volume.z.values.tolist() == [-2.5, 0, 5, 10]
    assert volume.RescaleSlope.values.tolist() == [2, 4, 1, 3]
    np.testing.assert_array_equal(volume, expected)


def test_several_series_and_repeated_positions(tmp_path):
    write_slices(tmp_path / "in/a", [1, 0], SeriesNumber=1)
    write_slices(tmp_path / "in/b", [1, 0, 1, 0], SeriesNumber=2, SeriesInstanceUID="1.2.9")
    indexed = Indexed(tmp_path / "in", tmp_path)
    assert indexed["series_1/InstanceNumber"].tolist() == [1, 0]
    assert indexed["series_2/InstanceNumber"].tolist() == [1, 0, 3, 2]


def test_a_truncated_slice_does_not_go_missing(tmp_path):
    write_slices(folder := tmp_path / "in", [0, 1, 2])
    whole = (folder / "7").read_bytes()
    for size in (300, len(whole) - 10):
        (folder / "7").write_bytes(whole[:size])
        with pytest.raises(zcs.ZChunkStoreError, match=r"7\b.*truncated"):
            Indexed(folder, tmp_path)
