"""Numba compilation, and numerical kernels that are independent of the model."""
