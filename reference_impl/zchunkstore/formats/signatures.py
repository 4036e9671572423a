"""How each built-in format is recognised. No scanner or library loads until its format is."""

import re
import struct
from collections.abc import Callable

from zchunkstore.formats.interface import Format
from zchunkstore.formats.source_file import SourceFile

_ZARR_DOCUMENTS = ("zarr.json", ".zgroup", ".zarray", ".zmetadata")


def _scanner(module: str) -> str:
    return f"zchunkstore.formats.{module}:scan"


def _matches(pattern: bytes) -> Callable[[SourceFile], bool]:
    return lambda file: re.match(pattern, file.head, re.DOTALL) is not None


def _is_hdf5(file: SourceFile) -> bool:
    # A user block of 512 bytes, or any power of two above that, may come first.
    offsets = (0, *(2**power for power in range(9, (file.size - 8).bit_length())))
    return file.size >= 8 and any(file.read(at, 8) == b"\x89HDF\r\n\x1a\n" for at in offsets)


def _zip_names(file: SourceFile) -> list[str]:
    import zipfile

    if not file.head.startswith(b"PK"):
        return []
    with file.open() as handle:
        try:
            return zipfile.ZipFile(handle).namelist()
        except zipfile.BadZipFile:
            return []


def _is_zarr(file: SourceFile) -> bool:
    if file.is_folder:
        return any(map(file.find, _ZARR_DOCUMENTS))
    return any(name.rpartition("/")[2] in _ZARR_DOCUMENTS for name in _zip_names(file))


def _is_numpy(file: SourceFile) -> bool:
    if file.is_folder:
        return any(name.endswith((".npy", ".npz")) for name in file.names() or ())
    return (
        re.match(rb"\x93NUMPY|PK\x03\x04.{26}[^\0]*?\.npy|PK\x05\x06", file.head, re.DOTALL)
        is not None
    )


def _is_safetensors(file: SourceFile) -> bool:
    if file.is_folder:
        return any(".safetensors" in name for name in file.names() or ())
    return re.match(rb'.{4}\0{4}\s*\{\s*["}]|\s*\{.*"weight_map"', file.head, re.DOTALL) is not None


def _is_nifti(file: SourceFile) -> bool:
    header = file.head[344:348] in (b"n+1\0", b"ni1\0") or file.head[4:8] in (b"n+2\0", b"ni2\0")
    return header or (
        file.name.endswith((".img", ".img.gz"))
        and file.find(file.name.replace(".img", ".hdr")) is not None
    )


def _is_dicom(file: SourceFile) -> bool:
    if file.is_folder:
        members = (file.find(name) for name in (file.names() or [])[:16])
        return any(member is not None and _is_dicom(member) for member in members)
    return (
        file.head[128:132] == b"DICM"
        or re.match(rb"[\x02\x08]\0[\0-\x20]\0(UL|CS|UI|.\0\0\0)", file.head) is not None
    )


def _is_sigmet(file: SourceFile) -> bool:
    return file.size >= 6144 and struct.unpack_from("<h10xh", file.head) == (27, 26)


def _is_furuno(file: SourceFile) -> bool:
    if file.size < 80:
        return False
    size, version, year, month, day = struct.unpack_from("<HHHBB", file.head)
    return (
        version in (3, 10, 103)
        and 80 <= size <= 512
        and 2000 <= year < 2100
        and 1 <= month <= 12
        and day <= 31
    )


def _is_table(file: SourceFile) -> bool:
    """Text has no signature, so its name must say so too. Otherwise pass format="csv"."""
    return file.name.lower().removesuffix(".gz").endswith((".csv", ".tsv", ".tab", ".txt"))


NETCDF3 = Format(_matches(rb"CDF[\x01\x02\x05]"), _scanner("netcdf3"))
HDF4 = Format(_matches(rb"\x0e\x03\x13\x01"), _scanner("hdf4"))
TIFF = Format(_matches(rb"II[*+]\0|MM\0[*+]"), _scanner("tiff"))
FITS = Format(_matches(rb"SIMPLE  ="), _scanner("fits"))
DMRPP = Format(_matches(rb"[^\0]*<Dataset[^>]*dmrpp"), _scanner("dmrpp"))
VRT = Format(_matches(rb"[^\0]*<VRTDataset"), _scanner("vrt"))
MATLAB = Format(
    _matches(rb"MATLAB .{117}(\0[\1\2]IM|[\1\2]\0MI)|.{124}(\0\1IM|\1\0MI)"), _scanner("matlab")
)
PARQUET = Format(_matches(rb"PAR[1E]"), _scanner("parquet"))
JPEG2000 = Format(_matches(rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51"), _scanner("jpeg2000"))
RAINBOW = Format(_matches(rb"\s*<volume "), _scanner("rainbow"))
NEXRAD = Format(_matches(rb"AR2V|ARCHIVE2"), _scanner("nexrad"))
NUMPY = Format(_is_numpy, _scanner("npy"), priority=-2, folders=True)
ZARR = Format(_is_zarr, _scanner("zarr_store"), priority=-1, folders=True)
SAFETENSORS = Format(_is_safetensors, _scanner("safetensors"), priority=-2, folders=True)
NIFTI = Format(_is_nifti, _scanner("nifti"), priority=-2)
DICOM = Format(
    _is_dicom, _scanner("dicom"), priority=-3, folders=True, options=("identifying_tags",)
)
SIGMET = Format(_is_sigmet, _scanner("sigmet"), priority=-3)
FURUNO = Format(_is_furuno, _scanner("furuno"), priority=-3)
HDF5 = Format(_is_hdf5, _scanner("hdf5"), priority=-4)
# A bulletin's header may come before the first message.
GRIB = Format(_matches(rb".*?GRIB...[\x01\x02]"), _scanner("grib"), priority=-5)
CSV = Format(
    _is_table,
    _scanner("csv"),
    priority=-9,
    options=("delimiter", "decimal", "skip_rows", "encoding", "header"),
)
