"""DICOM: one file, or a folder whose slices form volumes."""

from zchunkstore.core.errors import UnreferenceableError
from zchunkstore.dataset.virtual import VirtualDataset
from zchunkstore.formats.dicom.image import read_image
from zchunkstore.formats.dicom.series import scan_folder
from zchunkstore.formats.dicom.tags import attributes
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.option_values import flag
from zchunkstore.formats.source_file import SourceFile


def scan(file: SourceFile, options: ScanOptions) -> VirtualDataset:
    identifying = bool(flag(options, "identifying_tags"))
    if file.is_folder:
        return scan_folder(file, options, identifying)
    image = read_image(file)
    if image is None:
        raise UnreferenceableError("it has no pixel data: it is not an image, or is truncated")
    dataset = VirtualDataset()
    dataset.add_array("PixelData", image.array(options, attributes(image.tags, identifying)))
    return dataset
