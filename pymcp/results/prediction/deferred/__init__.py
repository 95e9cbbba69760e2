"""Compiled evaluation of NumPy code over rows by draws. Importing its modules imports Numba."""
