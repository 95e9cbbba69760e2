"""The traced steps of a sweep. docs/mixed-sampler.md explains each, and why it is exact."""
