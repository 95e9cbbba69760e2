"""Serialization, and conversion for ArviZ."""
