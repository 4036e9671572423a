"""NumPy's .npy and .npz files, and folders of them."""

import io
import math
import re
import zlib

from numpy.lib.format import read_array_header_2_0

from zchunkstore.core.errors import MalformedSourceError, UnsupportedFeatureError, located
from zchunkstore.core.keys import join_path
from zchunkstore.dataset.datatypes import data_type_json
from zchunkstore.dataset.virtual import VirtualDataset
from zchunkstore.formats.building import contiguous
from zchunkstore.formats.dimension_names import with_dimension_names
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.source_file import SourceFile
from zchunkstore.formats.zip_archive import ZipArchive

_MAGIC = b"\x93NUMPY"
_LARGEST_HEADER = 2**20
_CHECKED_UP_TO = 2**20
"""A deflated member of this size is at hand anyway, so its CRC-32 is checked."""


def scan(file: SourceFile, options: ScanOptions) -> VirtualDataset:
    dataset = VirtualDataset()
    if file.is_folder:
        for name in file.names() or ():
            if name.endswith((".npy", ".npz")) and name[0] != "." and (member := file.find(name)):
                with located(name):
                    _add_file(dataset, name[:-4], member, options)
    else:
        _add_file(dataset, "", file, options)
    return with_dimension_names(dataset)


def _add_file(dataset: VirtualDataset, path: str, file: SourceFile, options: ScanOptions) -> None:
    if not file.head.startswith(b"PK"):
        _add_array(dataset, path or "data", file, 0, file.size, options)
        return
    archive = ZipArchive(file)
    for name, entry in archive.members.items():
        member_path = join_path(path, name.removesuffix(".npy"))
        if name.endswith(".npy") and not options.excludes(member_path):
            with located(name):
                plain, offset, size = archive.open(name)
                at_hand = plain is not file and size <= _CHECKED_UP_TO
                if at_hand and zlib.crc32(plain.read(0, size)) != entry.CRC:
                    raise MalformedSourceError("it is damaged: its CRC-32 does not match")
                _add_array(dataset, member_path, plain, offset, size, options)


def _add_array(
    dataset: VirtualDataset, path: str, file: SourceFile, at: int, size: int, options: ScanOptions
) -> None:
    header, header_end = _header(file, at)
    shape, fortran, dtype = read_array_header_2_0(
        io.BytesIO(len(header).to_bytes(4, "little") + header), max_header_size=_LARGEST_HEADER
    )
    if dtype.hasobject:
        dataset.skip(path, "it is an array of pickled Python objects, which are never loaded")
        return
    try:
        data_type_json(dtype)
    except UnsupportedFeatureError as error:
        dataset.skip(path, str(error))
        return
    if min(shape, default=0) < 0 or header_end + math.prod(shape) * dtype.itemsize > size:
        raise MalformedSourceError(
            f"it is truncated or damaged: {size} bytes cannot hold {dtype} of shape {shape}"
        )
    order = "F" if fortran else "C"
    array = contiguous(
        file, at + header_end, shape, dtype, order=order, chunk_bytes=options.chunk_bytes
    )
    dataset.add_array(path, array)


def _header(file: SourceFile, offset: int) -> tuple[bytes, int]:
    """The header of any version, spelled as version 2 would, and where the data starts."""
    start = file.read(offset, 12)
    version = start[6]
    if not start.startswith(_MAGIC) or version not in (1, 2, 3):
        raise MalformedSourceError("it is not a .npy array of version 1, 2 or 3")
    first = 10 if version == 1 else 12
    size = int.from_bytes(start[8:first], "little")
    if size > _LARGEST_HEADER:
        raise MalformedSourceError(f"its header is larger than {_LARGEST_HEADER} bytes")
    header = file.read(offset + first, size)
    if version == 3:
        header = header.decode().encode("latin-1", "backslashreplace")
    # Python 2 wrote lengths as 10L, which numpy reads only with a warning.
    return re.sub(rb"(?<=[( ])(\d+)L(?=[,)])", rb"\1", header), first + size
