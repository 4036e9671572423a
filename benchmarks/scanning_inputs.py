"""Files that grow along what is awkward for each format, and how its own library reads them.

A writer takes a path and a count. A reader gives the arrays by the names that we give them.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.scanning_raster import scene, write_grib
from tests.formats import samples_hdf, samples_other, samples_raster

Arrays = dict[str, Any]


class Input(NamedTuple):
    name: str
    suffix: str
    usual: int
    write: Callable[[Path, int], Any]
    library: str
    read: Callable[[Path], Arrays]


def _write_hdf5(path: Path, count: int) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        for at in range(count):
            made = file.create_dataset(f"v{at}", data=scene((9 + at % 50, 70), "f4"), compression=1)
            made.attrs.update(units="m", number=at)


def _read_hdf5(path: Path) -> Arrays:
    import h5py

    with h5py.File(path.with_suffix("") if path.suffix == ".dmrpp" else path) as file:
        return {name: dataset[...] for name, dataset in file.items()}


def _write_dmrpp(path: Path, count: int) -> None:
    import h5py

    with h5py.File(path.with_suffix(""), "w") as file:
        file.create_dataset("v", data=scene((count, 500), "u2"), chunks=(1, 500), compression=1)
    samples_hdf.write_dmrpp(path.with_suffix(""), str(path.with_suffix("")))


def _write_netcdf3(path: Path, count: int) -> None:
    from scipy.io import netcdf_file

    with netcdf_file(path, "w") as file:
        for name, length in (("t", None), ("x", 370)):
            file.createDimension(name, length)
        for at in range(count):
            file.createVariable(f"v{at}", "f", ("t", "x"))[:] = scene((12, 370), "f4") + at


def _read_netcdf3(path: Path) -> Arrays:
    import netCDF4

    with netCDF4.Dataset(path) as file:
        file.set_auto_maskandscale(False)
        return {name: variable[...] for name, variable in file.variables.items()}


def _write_hdf4(path: Path, count: int) -> None:
    from pyhdf.SD import SD, SDC

    file = SD(str(path), SDC.WRITE | SDC.CREATE)
    data_set = file.create("v", SDC.INT16, (count, 1354))
    samples_hdf.chunk_hdf4(data_set, [1, 1354], deflate=True)
    data_set[:] = scene((count, 1354), "i2")
    data_set.endaccess()
    file.end()


def _read_hdf4(path: Path) -> Arrays:
    from pyhdf.SD import SD

    return {"v": SD(str(path)).select("v")[:]}


def _write_accumulations(path: Path, count: int) -> None:
    kind = {"productDefinitionTemplateNumber": 8, "typeOfStatisticalProcessing": 1}
    kind |= {"parameterCategory": 1, "parameterNumber": 52, "typeOfFirstFixedSurface": 1}
    fields = [{"stepRange": f"0-{at + 1}"} for at in range(count)]
    write_grib(path, [kind | fields[0] | {"bitsPerValue": 11}, *fields[1:]])


def _read_grib(path: Path) -> Arrays:
    import eccodes

    fields = []
    with path.open("rb") as file:
        while handle := eccodes.codes_grib_new_from_file(file):
            fields.append(eccodes.codes_get_values(handle).astype("f4"))
            eccodes.codes_release(handle)
    return {"tp": np.array(fields)}


def _write_tiff(path: Path, count: int) -> None:
    import tifffile

    options: Any = {"compression": "zlib", "rowsperstrip": 64, "metadata": {"axes": "TYX"}}
    tifffile.imwrite(path, scene((count + 1, 75, 190), "u2"), photometric="minisblack", **options)


def _read_tiff(path: Path) -> Arrays:
    import tifffile

    return {"data": tifffile.imread(path)}


def _write_fits(path: Path, count: int) -> None:
    from astropy.io import fits

    tiles: Any = {"quantize_method": 2, "tile_shape": (3, 500)}
    fits.CompImageHDU(scene((count, 1100), "f4"), name="SCI", **tiles).writeto(path)


def _read_fits(path: Path) -> Arrays:
    from astropy.io import fits

    return {"SCI": fits.getdata(path)}


def _write_jpeg2000(path: Path, count: int) -> None:
    tiles = {"driver": "JP2OpenJPEG", "blockxsize": 128, "blockysize": 128, "reversible": True}
    samples_raster.write_gdal(path, scene((1, count + 128, 700), "u2"), **tiles)


def _write_vrt(path: Path, count: int) -> None:
    import tifffile

    sources, piece = [], scene((300, 430), "i2")
    for at in range(count):
        tifffile.imwrite(path.with_name(f"{at}.tif"), piece + at, compression=8, rowsperstrip=70)
        place = (430 * (at % 6), 300 * (at // 6), 430, 300)
        sources.append(samples_raster.vrt_source(f"{at}.tif", 1, (0, 0, 430, 300), place))
    samples_raster.write_vrt(path, 2580, 300 * -(-count // 6), "".join(sources), dtype="Int16")


def _read_gdal(path: Path) -> Arrays:
    import rasterio

    with rasterio.open(path) as file:
        return {"data": file.read()}


def _write_zarr(path: Path, count: int) -> None:
    import zarr

    values, names = scene((count, 30, 170), "f4"), {"_ARRAY_DIMENSIONS": ["t", "y", "x"]}
    zarr.create_array(
        path, name="v", data=values, chunks=(1, 30, 99), zarr_format=2, attributes=names
    )


def _read_zarr(path: Path) -> Arrays:
    import zarr

    return {"v": zarr.open_array(path, path="v", mode="r")[...]}


def _matrices(count: int, dtype: str) -> Arrays:
    return {f"m{at}": scene((90, 310), dtype) + at for at in range(count)}


def _write_npz(path: Path, count: int) -> None:
    np.savez_compressed(path, **_matrices(count, "i2"))


def _write_safetensors(path: Path, count: int) -> None:
    from safetensors.numpy import save_file

    save_file(_matrices(count, "f4"), path)


def _read_safetensors(path: Path) -> Arrays:
    from safetensors.numpy import load_file

    return load_file(path)


def _write_matlab(path: Path, count: int) -> None:
    from scipy.io import savemat

    savemat(path, _matrices(count, "i2"), do_compression=True)


def _read_matlab(path: Path) -> Arrays:
    from scipy.io import loadmat

    return {name: values for name, values in loadmat(path).items() if name.startswith("m")}


def _write_nifti(path: Path, count: int) -> None:
    import nibabel

    nibabel.save(nibabel.Nifti1Image(scene((count, 35, 71, 61), "i2").T, np.eye(4)), path)


def _read_nifti(path: Path) -> Arrays:
    import nibabel

    return {"data": np.asarray(nibabel.load(path).dataobj)}


def _write_dicom(path: Path, count: int) -> None:
    path.mkdir()
    for at, pixels in enumerate(scene((count, 180, 216), "u2")):
        place = {"ImagePositionPatient": [0, 0, at], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}
        dataset = samples_other.dicom_dataset(pixels, bits=12, **place)
        dataset.save_as(path / f"{at:05}.dcm", enforce_file_format=True)


def _read_dicom(path: Path) -> Arrays:
    from pydicom import dcmread

    return {"PixelData": np.stack([dcmread(name).pixel_array for name in sorted(path.iterdir())])}


def _table(columns: int, rows: int) -> Any:
    import pyarrow

    values = scene((columns, rows), "f8").round(3)
    return pyarrow.table({f"c{at}": column for at, column in enumerate(values)})


def _columns(table: Any) -> Arrays:
    return {name: table[name].to_numpy() for name in table.column_names}


def _write_parquet(path: Path, count: int) -> None:
    import pyarrow.parquet as pq

    with pq.ParquetWriter(path, _table(3, 1).schema, compression="zstd") as writer:
        for at in range(count):
            writer.write_table(_table(3, 20_000 + 37 * at))


def _read_parquet(path: Path) -> Arrays:
    import pyarrow.parquet as pq

    return _columns(pq.read_table(path))


def _write_csv(path: Path, count: int) -> None:
    import pyarrow.csv

    pyarrow.csv.write_csv(_table(count + 1, 3000), path)


def _read_csv(path: Path) -> Arrays:
    import pyarrow.csv

    return _columns(pyarrow.csv.read_csv(path))


INPUTS = [
    Input("HDF5, 100 variables", "h5", 100, _write_hdf5, "h5py", _read_hdf5),
    Input("netCDF3, 50 record variables", "nc", 50, _write_netcdf3, "netCDF4", _read_netcdf3),
    Input("DMR++, 1,000 chunks", "h5.dmrpp", 1000, _write_dmrpp, "h5py", _read_hdf5),
    Input("HDF4, 500 chunks", "hdf", 500, _write_hdf4, "pyhdf", _read_hdf4),
    Input("GRIB, 24 accumulations", "grib2", 24, _write_accumulations, "ecCodes", _read_grib),
    Input("OME-TIFF, 100 pages", "ome.tif", 100, _write_tiff, "tifffile", _read_tiff),
    Input("FITS, 500 dithered tiles", "fits", 500, _write_fits, "astropy", _read_fits),
    Input("JPEG 2000, 30 tiles", "jp2", 500, _write_jpeg2000, "GDAL", _read_gdal),
    Input("VRT, 24 sources", "vrt", 24, _write_vrt, "GDAL", _read_gdal),
    Input("Zarr, 200 chunks", "zarr", 100, _write_zarr, "zarr", _read_zarr),
    Input("npz, 50 members", "npz", 50, _write_npz, "numpy", lambda path: dict(np.load(path))),
    Input(
        "safetensors, 100 tensors", "safetensors", 100, _write_safetensors, "safetensors",
        _read_safetensors,
    ),
    Input("MATLAB, 50 variables", "mat", 50, _write_matlab, "scipy", _read_matlab),
    Input("NIfTI, 10 gzipped volumes", "nii.gz", 10, _write_nifti, "nibabel", _read_nifti),
    Input("DICOM, 40 slices", "dicom", 40, _write_dicom, "pydicom", _read_dicom),
    Input("Parquet, 10 unequal groups", "parquet", 10, _write_parquet, "pyarrow", _read_parquet),
    Input("CSV, 30 columns", "csv", 30, _write_csv, "pyarrow", _read_csv),
]  # fmt: skip
