"""zarr, xarray and HTTP front ends."""
