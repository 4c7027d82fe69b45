"""Generic functions, the kernels that numba compiles from them, and their cache on disk."""
