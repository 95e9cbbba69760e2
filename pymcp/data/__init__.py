"""Data frames to arrays."""
