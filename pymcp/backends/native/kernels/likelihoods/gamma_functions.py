"""Derivatives of the log-gamma function, without branches, so that loops vectorize."""

from pymcp.numerics.elementary import log
from pymcp.numerics.numba_compat import inline


@inline
def approximate_digamma(x: float) -> float:
    """Return the digamma function to four decimals, which suffices for a proposal."""
    shifted = x + 2.5
    return log(shifted) + 1 / (24 * shifted * shifted) - 1 / x - (2 * x + 3) / ((x + 1) * (x + 2))


@inline
def approximate_scaled_trigamma(x: float) -> float:
    """Return `x**2` times the trigamma function, to within 2 percent."""
    ratio = x / (x + 1)
    return 1 + ratio * ratio + x * (x / (x + 1.5))
