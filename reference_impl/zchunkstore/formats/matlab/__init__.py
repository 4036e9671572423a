"""MATLAB's .mat files. Versions 5 to 7 are tagged elements; version 7.3 is HDF5."""

from zchunkstore.dataset.virtual import VirtualDataset
from zchunkstore.formats.dimension_names import with_dimension_names
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.matlab.variables import Variables
from zchunkstore.formats.source_file import SourceFile


def scan(file: SourceFile, options: ScanOptions) -> VirtualDataset:
    if file.head[124:128] in (b"\0\2IM", b"\2\0MI"):
        from zchunkstore.formats import hdf5

        return hdf5.scan(file, options)
    return with_dimension_names(Variables(options).read(file))
