"""A dataset as ordinary Zarr keys and values, for the store and the HTTP gateway."""
