"""Fit each group's normal site by moment matching, as expectation propagation does."""

from typing import NamedTuple

import numpy as np

from pymcp.typing import FloatArray

_MAX_STANDARDIZED_GRADIENT = 4.0
_DRAWS_PER_EFFECTIVE_DRAW = 4.0


class _Regression(NamedTuple):
    """By lane: the locations' coefficients on the design's columns, and residual covariance."""

    coefficients: FloatArray
    covariances: FloatArray


def _regress_locations(draws: FloatArray, design: FloatArray, min_sd: float) -> _Regression:
    """`draws` are by iteration, location and lane. The columns of `design` are orthonormal."""
    draw_count, location_count, lane_count = draws.shape
    flat = draws.reshape(draw_count, -1)
    coefficients = design.T @ flat / draw_count
    residuals = (flat - design @ coefficients).reshape(draws.shape)
    covariances = np.einsum("nig,njg->gij", residuals, residuals) / draw_count
    identity = np.eye(location_count)
    return _Regression(
        coefficients.reshape(-1, location_count, lane_count).T,
        covariances * (1 + 1e-6 * identity) + min_sd**2 * identity,
    )


def _shrink_slopes(slopes: FloatArray, noise_variance: float) -> FloatArray:
    """Shrink toward the mean over lanes (James-Stein), because all lanes' errors add up."""
    departures = slopes - slopes.mean(axis=0)
    variances = np.maximum(np.mean(departures**2, axis=0), noise_variance)
    return slopes - departures * (noise_variance / variances)


class SiteEstimates:
    """The natural parameters by lane. They start at zero, which is a flat likelihood.

    Attributes:
        precisions: By lane, location and location.
        coefficients: By lane and location: the weighted mean's intercept, then its slopes.
    """

    def __init__(self, shape: tuple[int, int, int], min_sd: float) -> None:
        """`shape` is that of `coefficients`."""
        self.precisions = np.zeros((*shape[:2], shape[1]))
        self.coefficients, self._min_sd = np.zeros(shape), min_sd

    def update(
        self, draws: FloatArray, approximate_draws: FloatArray, regressors: FloatArray
    ) -> None:
        """Add the difference between the natural parameters of the two sets of location draws."""
        draw_count, regressor_count = regressors.shape
        # `basis` maps the orthonormal design to an intercept and the regressors.
        basis = np.eye(1 + regressor_count)
        basis[1:, 0] = regressors.mean(axis=0)
        centered = regressors - basis[1:, 0]
        covariance = centered.T @ centered / draw_count
        basis[1:, 1:] = np.linalg.cholesky(
            covariance + np.diag(1e-9 * np.diag(covariance) + 1e-300)
        )
        inverse_basis = np.linalg.inv(basis)
        design = np.column_stack([np.ones(draw_count), centered @ inverse_basis[1:, 1:].T])

        approximate_draws = np.where(np.isfinite(approximate_draws), approximate_draws, draws)
        target = _regress_locations(draws, design, self._min_sd)
        approximation = _regress_locations(approximate_draws, design, self._min_sd)
        approximate_precisions = np.linalg.inv(approximation.covariances)
        # The gradient of each site's log density at the posterior mean, by column of the design.
        gradients = self.coefficients @ basis - self.precisions @ target.coefficients
        gradients += approximate_precisions @ (target.coefficients - approximation.coefficients)

        # In units of the posterior covariance, a site's precision lies between 0 and 1.
        factors = np.linalg.cholesky(target.covariances)
        inverse_factors = np.linalg.inv(factors)
        change = factors.mT @ (self.precisions - approximate_precisions) @ factors
        eigenvalues, eigenvectors = np.linalg.eigh(change)
        directions = inverse_factors.mT @ eigenvectors
        self.precisions = (directions * np.clip(1 + eigenvalues, 0, 1)[:, None, :]) @ directions.mT

        limit = _MAX_STANDARDIZED_GRADIENT
        standardized = np.clip(factors.mT @ gradients, -limit, limit)
        standardized += factors.mT @ self.precisions @ target.coefficients
        noise_variance = _DRAWS_PER_EFFECTIVE_DRAW / draw_count
        standardized[..., 1:] = _shrink_slopes(standardized[..., 1:], noise_variance)
        self.coefficients = inverse_factors.mT @ standardized @ inverse_basis
