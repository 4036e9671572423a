"""Small archives, and what xarray makes of their files."""

import warnings

import netCDF4
import numpy as np
import xarray as xr

import zchunkstore as zcs

LAT, LON = np.array([10.0, 20.0, 30.0]), np.array([0.0, 1.0, 2.0, 3.0])


def write(
    path,
    time,
    *,
    units="days since 2000-01-01",
    calendar=None,
    time_type="f8",
    bounds=False,
    dtype="f4",
    attrs=None,
    fill=None,
    lat=LAT,
    lon=LON,
    name="t",
    extra=None,
    values=None,
    format="NETCDF4",
    unlimited=True,
    dims=("time", "lat", "lon"),
    **storage,
):
    """One file with t(time, lat, lon). `extra` maps names to (dims, values[, attributes])."""
    sizes = {"time": len(time), "lat": len(lat), "lon": len(lon)}
    with netCDF4.Dataset(path, "w", format=format) as file:
        for dim, size in (sizes | {"nv": 2}).items():
            file.createDimension(dim, None if unlimited and dim == "time" else size)
        clock = {"units": units} | ({"calendar": calendar} if calendar else {})
        clock |= {"bounds": "time_bnds"} if bounds else {}
        small = {
            "time": (("time",), np.asarray(time, time_type), clock),
            "lat": (("lat",), np.asarray(lat)),
            "lon": (("lon",), np.asarray(lon)),
        }
        if bounds:
            small["time_bnds"] = (("time", "nv"), np.add.outer(time, [0, 1]).astype(time_type))
        for key, (along, data, *more) in (small | (extra or {})).items():
            variable = file.createVariable(key, np.asarray(data).dtype, along)
            variable.setncatts(more[0] if more else {})
            variable.set_auto_maskandscale(False)
            variable[...] = data
        kind = np.dtype(dtype)
        if storage.get("endian") == "big":
            kind = kind.newbyteorder(">")
        variable = file.createVariable(name, kind, dims, fill_value=fill, **storage)
        variable.setncatts(attrs or {})
        variable.set_auto_maskandscale(False)
        if values is None:
            seed = sum(str(path.name).encode())
            values = np.random.default_rng(seed).integers(1, 120, [sizes[dim] for dim in dims])
            if fill is not None and values.size:
                values = values.astype(dtype)
                values.flat[1] = fill
        variable[...] = np.asarray(values).astype(dtype)
    return path


def each(paths, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", xr.SerializationWarning)
        return [xr.load_dataset(path, **options) for path in paths]


def concatenated(paths, dim="time", data_vars="minimal"):
    options = {"coords": "different", "compat": "equals", "join": "exact"}
    return xr.concat(each(paths), dim, data_vars=data_vars, **options)


def opened(target, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", xr.SerializationWarning)
        return xr.load_dataset(target, engine="zchunkstore", **options)


def check(target, expected, through_zarr=True):
    views = [opened(target)]
    if through_zarr:
        views.append(xr.open_zarr(zcs.FileChunkStore(target), chunks=None).load())
    for view in views:
        xr.testing.assert_equal(view, expected)
        for name, variable in expected.variables.items():
            assert view[name].dtype == variable.dtype or variable.dtype.kind in "OUT", name


def has_parts(target):
    return any(b'"parts"' in path.read_bytes() for path in target.rglob(".zchunkstore"))
