"""HDF5, and so netCDF4, HEC-RAS and MATLAB v7.3. h5py reads the structure."""

from contextlib import closing

from zchunkstore.core.errors import UnreferenceableError, needs_extra
from zchunkstore.dataset.virtual import VirtualDataset
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.source_file import SourceFile

with needs_extra("hdf5"):
    from zchunkstore.formats.hdf5.datasets import Describer
    from zchunkstore.formats.hdf5.dimensions import apply_dimensions
    from zchunkstore.formats.hdf5.tree import Tree


def scan(file: SourceFile, options: ScanOptions) -> VirtualDataset:
    with closing(Tree(file, options)) as tree:
        root = tree.walk()
        dataset, describer = VirtualDataset(), Describer(tree, options)
        for group in root.groups_below():
            dataset.add_group(group.path, tree.public_attributes(group))
        for node, finish in apply_dimensions(root):
            if options.exclude and options.excludes(node.path):
                continue
            try:
                array = describer.describe(node.object)
            except UnreferenceableError as error:
                dataset.skip(node.path, str(error))
            else:
                dataset.add_array(node.path, finish(array, tree.public_attributes(node)))
        return dataset
