"""Small stores for the tests of the dataset layer."""

import json

import numpy as np
import zarr

VALUES = np.arange(1, 25, dtype="<i2").reshape(4, 6)


def write_files(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return folder


def ordinary(path, zarr_format, separator=None, consolidate=True):
    """Written by zarr itself: the arrays g/v and w, with the first chunk of g/v absent."""
    root = zarr.open_group(path, mode="w", zarr_format=zarr_format)
    name = "v2" if zarr_format == 2 else "default"
    keys = {"name": name, "separator": separator or "."}
    array = root.create_array(
        "g/v", shape=(4, 6), chunks=(2, 3), dtype="i2", chunk_key_encoding=keys
    )
    array[...] = holed()
    root.create_array("w", data=VALUES[0], chunks=(4,), chunk_key_encoding=keys)
    if consolidate:
        zarr.consolidate_metadata(path)
    return path


def holed():
    values = VALUES.copy()
    values[:2, :3] = 0
    return values


def edit(path, change):
    document = json.loads(path.read_text())
    change(document)
    path.write_text(json.dumps(document))
