"""Write a small netCDF4 file, index it, validate the manifests, and read it three ways."""

import tempfile
from pathlib import Path

import h5py
import numpy as np
import xarray
import zarr

import zchunkstore as zcs

values = np.linspace(270, 300, 12 * 18 * 36, dtype="f4").reshape(12, 18, 36)
coordinates = {"time": np.arange(12), "lat": np.arange(-85, 90, 10), "lon": np.arange(0, 360, 10)}

with tempfile.TemporaryDirectory() as folder:
    source, dataset = Path(folder, "sample.nc"), Path(folder, "sample.zarr")
    with h5py.File(source, "w") as file:
        tas = file.create_dataset("tas", data=values, chunks=(1, 18, 36), compression="gzip")
        for dimension, (name, points) in zip(tas.dims, coordinates.items(), strict=True):
            file.create_dataset(name, data=points).make_scale(name)
            dimension.attach_scale(file[name])
        file["time"].attrs["units"] = "days since 2000-01-01"

    zcs.index(source, dataset)
    print("Problems found by validate:", len(zcs.validate(dataset)))
    opened = xarray.open_dataset(dataset, engine="zchunkstore")
    print(opened)
    results = {
        "zchunkstore.open": zcs.open(dataset)["tas"][:],
        "zarr": zarr.open_group(zcs.FileChunkStore(dataset), mode="r")["tas"][:],
        "xarray": opened["tas"].values,
    }
    for name, result in results.items():
        np.testing.assert_array_equal(result, values)
        print(f"{name} reads the values that were written")
