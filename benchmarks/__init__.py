"""Each module with a function `jobs(folder)` is a set of benchmarks."""
