"""Many files as one dataset: concatenating, stacking, tiling, merging and updating."""
