"""Exact random variates from vectorized operations, for the families to draw responses with."""

from typing import Any

import numpy as np

from pymcp.results.prediction.deferred import interpreter as ops
from pymcp.results.prediction.deferred.array import apply_opcode, defer_array, is_at_least

# Inversion takes a step per count, and its target is divided by P(Y = 0), which must not overflow.
_MAX_AVERAGE_COUNT, _MAX_LOG_TARGET = 80, 500
_MAX_DEGREES_OF_FREEDOM = 1e6  # beyond it, exp(r / df) - 1 loses digits
_MIN_BETA_SHAPE = 0.1  # below it, both gamma variates can underflow


class DeferredGenerator(np.random.Generator):
    """A generator whose draws have one shape, and are deferred arrays where that is faster."""

    def __init__(self, bit_generator: np.random.BitGenerator, shape: tuple[int, int]) -> None:
        super().__init__(bit_generator)
        self._shape = shape

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        return loc + scale * self._draw_stream(ops.NORMAL)

    def lognormal(self, mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Any:
        return np.exp(self.normal(mean, sigma))

    def standard_t(self, df: Any, size: Any = None) -> Any:
        """Use the polar method of Bailey (1994), with the radius and angle of two normals."""
        if np.max(df) > _MAX_DEGREES_OF_FREEDOM:
            return super().standard_t(np.asarray(df), self._shape)
        first, second = self.normal(), self.normal()
        squared_radius = first * first + second * second
        return first * np.sqrt(df * (np.exp(squared_radius / df) - 1.0) / squared_radius)

    def gamma(self, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
        return self._draw_stream(ops.GAMMA, shape) * scale

    def beta(self, a: Any, b: Any, size: Any = None) -> Any:
        if not (is_at_least(a, _MIN_BETA_SHAPE) and is_at_least(b, _MIN_BETA_SHAPE)):
            return super().beta(np.asarray(a), np.asarray(b), self._shape)
        first = self.gamma(a)
        return first / (first + self.gamma(b))

    def poisson(self, lam: Any = 1.0, size: Any = None) -> Any:
        if not (np.mean(lam) <= _MAX_AVERAGE_COUNT and np.max(lam) <= _MAX_LOG_TARGET):
            return super().poisson(np.asarray(lam), self._shape)
        target = self._draw_stream(ops.UNIFORM) * np.exp(defer_array(lam))
        return apply_opcode(ops.INVERT_COUNT_CDF, target, lam, 0.0)

    def binomial(self, n: Any, p: Any, size: Any = None) -> Any:
        max_trials = np.max(n)
        is_invertible = max_trials * -np.log1p(-np.max(p)) <= _MAX_LOG_TARGET
        if not (is_invertible and max_trials * np.mean(p) <= _MAX_AVERAGE_COUNT):
            return super().binomial(n, np.asarray(p), self._shape)
        p = defer_array(p)
        target = self._draw_stream(ops.UNIFORM) * np.exp(-n * np.log1p(-p))
        odds = p / (1.0 - p)
        return np.minimum(apply_opcode(ops.INVERT_COUNT_CDF, target, n * odds, -odds), n)

    def _draw_stream(self, opcode: int, *parameters: Any) -> Any:
        """Return independent variates, from a stream of its own for each row."""
        return apply_opcode(
            opcode, self.random((self._shape[0], 1)), *parameters, shape=self._shape
        )
