"""GDAL's virtual rasters, as far as they only select, stack and place stored pixels."""

from dataclasses import replace

import numpy as np

from zchunkstore.dataset.virtual import VirtualDataset
from zchunkstore.formats.building import inline
from zchunkstore.formats.interface import ScanOptions
from zchunkstore.formats.raster.georeference import add_image, merged_bands
from zchunkstore.formats.source_file import SourceFile
from zchunkstore.formats.vrt.document import band_attributes, georeference, metadata_items
from zchunkstore.formats.vrt.mosaic import Mosaic


def scan(file: SourceFile, options: ScanOptions) -> VirtualDataset:
    """`data` has bands, rows and columns. Bands that differ in type or nodata are `data_1`..."""
    mosaic, dataset = Mosaic(file, options), VirtualDataset()
    dataset.add_group("", metadata_items(mosaic.root))
    for number, bands in enumerate(stacks := mosaic.stacks(), 1):
        suffix = f"_{number}" if len(stacks) > 1 else ""
        array, dims = mosaic.array(bands), [f"band{suffix}", "y", "x"]
        attributes = merged_bands([band_attributes(band) for band in bands])
        metadata = replace(array.metadata, dimension_names=dims, attributes=attributes)
        dataset.add_array(dims[0], inline(np.arange(len(bands)) + number, dims=dims[:1]))
        add_image(
            dataset, f"data{suffix}", replace(array, metadata=metadata), georeference(mosaic.root)
        )
    return dataset
