"""The model as JAGS code and data, and sampling through the `jags` program."""

from pymcp.backends.jags.codegen import generate_code, generate_data
from pymcp.backends.jags.sampling import sample

__all__ = ["generate_code", "generate_data", "sample"]
