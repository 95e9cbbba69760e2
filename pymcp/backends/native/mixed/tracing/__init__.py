"""Arithmetic on scalars and per-lane vectors, recorded as programs for the interpreter."""
