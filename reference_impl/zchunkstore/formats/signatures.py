"""How each built-in format is recognised. No scanner or library loads until its format is."""

import re
import struct
from collections.abc import Callable
from itertools import islice

from zchunkstore.dataset.keyed import walk
from zchunkstore.formats.interface import Format
from zchunkstore.formats.source_file import SourceFile

ZARR_DOCUMENTS = ("zarr.json", ".zgroup", ".zarray", ".zmetadata")
_FOLDER_MEMBERS_TRIED = 32


def _scanner(module: str) -> str:
    return f"zchunkstore.formats.{module}:scan"


def _matches(pattern: bytes) -> Callable[[SourceFile], bool]:
    return lambda file: re.match(pattern, file.head, re.DOTALL) is not None


def _is_hdf5(file: SourceFile) -> bool:
    if _matches(rb"GRIB...[\x01\x02]")(file):
        return False  # Looking further would cost more requests than its whole scan.
    # A user block of 512 bytes, or any power of two above that, may come first.
    offsets = (0, *(2**power for power in range(9, (file.size - 8).bit_length())))
    return file.size >= 8 and any(file.read(at, 8) == b"\x89HDF\r\n\x1a\n" for at in offsets)


def _zip_names(file: SourceFile) -> list[str]:
    """The members of a zip file. If it is cut short, the first, so that a scanner says so."""
    import zipfile

    if not file.head.startswith(b"PK\x03\x04"):
        return []
    with file.open() as handle:
        try:
            return zipfile.ZipFile(handle).namelist()
        except (zipfile.BadZipFile, ValueError, NotImplementedError, OSError, OverflowError):
            size = int.from_bytes(file.head[26:28], "little")
            return [file.head[30 : 30 + size].decode(errors="replace")]


def _is_zarr(file: SourceFile) -> bool:
    if file.is_folder:
        return any(map(file.find, ZARR_DOCUMENTS))
    if file.name.endswith(".npz"):
        return False
    named = file.head.startswith(b"PK") and file.name.endswith(".zarr.zip")
    return named or any(name.rpartition("/")[2] in ZARR_DOCUMENTS for name in _zip_names(file))


def _is_numpy(file: SourceFile) -> bool:
    if file.is_folder:
        return any(name.endswith((".npy", ".npz")) for name in file.names() or ())
    return (
        file.head.startswith(b"\x93NUMPY")
        or (file.head.startswith(b"PK") and file.name.endswith(".npz"))
        or any(name.endswith(".npy") for name in _zip_names(file))
    )


def _is_safetensors(file: SourceFile) -> bool:
    if file.is_folder:
        return any(name.endswith(".safetensors") for name in file.names() or ())
    is_index = file.name.endswith(".safetensors.index.json")
    return is_index or _matches(rb'.{4}\0{4}\s*\{\s*["}]|\s*\{.*"weight_map"')(file)


def _is_nifti(file: SourceFile) -> bool:
    if file.head[344:348] in (b"n+1\0", b"ni1\0") or file.head[4:8] in (b"n+2\0", b"ni2\0"):
        return True
    # Analyze has no signature but its header's size, and the image of a pair has none at all.
    name = re.fullmatch(r"(?i)(.*)\.(hdr|img|nii)(\.gz)?", file.name)
    if name is None:
        return False
    if name[2].lower() == "img":
        if file.find(f"{name[1]}.hdr.gz"):
            return True
        file = file.find(f"{name[1]}.hdr") or file.find(f"{name[1]}.HDR") or file
    return any(int.from_bytes(file.head[:4], order) in (348, 540) for order in ("little", "big"))


def is_dicom_file(file: SourceFile) -> bool:
    """Without a preamble, it starts with one of the first elements of group 2 or 8."""
    first_element = rb"([\x02\x08]\0[\0-\x20]\0|\0\x08\0[\0-\x20])(UL|OB|CS|UI|DA|[^\0]\0\0\0)"
    return file.head[128:132] == b"DICM" or _matches(first_element)(file)


def _is_dicom(file: SourceFile) -> bool:
    if not file.is_folder:
        return is_dicom_file(file)
    names = islice(walk(file.fetcher, file.uri), _FOLDER_MEMBERS_TRIED)
    return any((member := file.find(name)) and is_dicom_file(member) for name in names)


def _is_sigmet(file: SourceFile) -> bool:
    """A product header, and in it the configuration of a raw product."""
    return file.size >= 26 and struct.unpack_from("<h10xh10xh", file.head) == (27, 26, 15)


def _is_furuno(file: SourceFile) -> bool:
    """The size and version of the header, and a date."""
    if file.size < 10:
        return False
    size, version = struct.unpack_from("<HH", file.head)
    year, month, day = struct.unpack_from("<HBB" if version == 10 else "<HHH", file.head, 4)
    is_date = 1970 <= year < 2200 and 1 <= month <= 12 and 1 <= day <= 31
    return version in (3, 10, 103) and 80 <= size <= 512 and is_date


def _is_table(file: SourceFile) -> bool:
    """Text has no signature: either the name says so, or the lines have equally many cells."""
    if file.name.lower().removesuffix(".gz").endswith((".csv", ".tsv")):
        return file.size > 0
    if re.search(rb"[\0-\x08]|\A\s*[<{[]", file.head):
        return False
    lines = re.sub(rb'"[^"]*"', b"q", file.head).splitlines()
    lines = [line for line in lines[: None if file.size == len(file.head) else -2] if line][-5:]
    counts = ({line.count(delimiter) for line in lines} for delimiter in b",;\t|")
    return len(lines) > 1 and any(len(seen) == 1 and 0 not in seen for seen in counts)


NETCDF3 = Format(_matches(rb"CDF[\x01\x02\x05]"), _scanner("netcdf3"))
HDF4 = Format(_matches(rb"\x0e\x03\x13\x01"), _scanner("hdf4"))
# The preamble of a DICOM file may be a TIFF header.
TIFF = Format(
    _matches(rb"(?!.{128}DICM)(II[*+]\0|MM\0[*+])"), _scanner("tiff"), options=("companions",)
)
FITS = Format(_matches(rb"SIMPLE  ="), _scanner("fits"))
DMRPP = Format(_matches(rb"[^\0]*<Dataset[^>]*dmrpp"), _scanner("dmrpp"))
VRT = Format(_matches(rb"[^\0]*<VRTDataset"), _scanner("vrt"))
MATLAB = Format(
    _matches(rb"MATLAB .{117}(\0[\1\2]IM|[\1\2]\0MI)|.{124}(\0\1IM|\1\0MI)"), _scanner("matlab")
)
PARQUET = Format(_matches(rb"PAR[1E]"), _scanner("parquet"))
JPEG2000 = Format(_matches(rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51"), _scanner("jpeg2000"))
RAINBOW = Format(
    _matches(rb"\s*(<\?xml[^>]*>\s*)?<(volume|product) [^>]*datetime="), _scanner("radar.rainbow")
)
NEXRAD = Format(_matches(rb"AR2V|ARCHIVE2"), _scanner("radar.nexrad"))
NUMPY = Format(_is_numpy, _scanner("npy"), priority=-2, folders=True)
ZARR = Format(_is_zarr, _scanner("zarr_store"), priority=-1, folders=True)
SAFETENSORS = Format(_is_safetensors, _scanner("safetensors"), priority=-1, folders=True)
NIFTI = Format(_is_nifti, _scanner("nifti"), priority=-2)
DICOM = Format(
    _is_dicom, _scanner("dicom"), priority=-3, folders=True, options=("identifying_tags",)
)
SIGMET = Format(_is_sigmet, _scanner("radar.sigmet"), priority=-3)
FURUNO = Format(_is_furuno, _scanner("radar.furuno"), priority=-3)
HDF5 = Format(_is_hdf5, _scanner("hdf5"), priority=-4)
# A bulletin's header may come before the first message.
GRIB = Format(_matches(rb".*?GRIB...[\x01\x02]"), _scanner("grib"), priority=-5, options=("dtype",))
CSV = Format(
    _is_table,
    _scanner("csv"),
    priority=-9,
    options=("delimiter", "decimal", "skip_rows", "skip_footer", "encoding", "header", "units_row"),
)
