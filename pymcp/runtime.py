"""Random generators, seed sequences and the core count."""

from functools import cache
from numbers import Integral

import numpy as np

from pymcp.errors import McpError
from pymcp.typing import Seed


def create_generator(seed: Seed) -> np.random.Generator:
    is_integer = isinstance(seed, Integral) and not isinstance(seed, bool) and int(seed) >= 0
    if not (is_integer or isinstance(seed, np.random.Generator | None)):
        raise McpError(
            f"seed must be an integer of at least 0, a NumPy Generator or None, not {seed!r}."
        )
    return np.random.default_rng(seed)


def create_seed_sequence(rng: np.random.Generator) -> np.random.SeedSequence:
    """Return a root for independent streams. Unlike `rng.spawn`, it follows the state of `rng`."""
    return np.random.SeedSequence(rng.integers(2**63, size=2).tolist())


@cache
def count_available_cores() -> int:
    """Count the cores that this process may use, under its affinity and any container's quota."""
    from joblib import cpu_count

    return int(cpu_count())
