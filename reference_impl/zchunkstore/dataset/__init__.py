"""A hierarchy of Zarr metadata and manifests: reading it and writing it."""
