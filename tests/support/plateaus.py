"""The exact posterior of a Gaussian model of plateaus, by recursion over the gaps between rows."""

import numpy as np
from scipy import special, stats


def compute_evidence_and_gaps(y, count, mean, sd, sigma_scale):
    """Return the log evidence, and each change point's probability of lying in each gap.

    x is 0, 1, 2, ..., the levels have normal priors, and sigma has a half-t prior.
    """
    row_count, centered = len(y), np.asarray(y) - mean
    sums, squares = np.r_[0, np.cumsum(centered)], np.r_[0, np.cumsum(centered**2)]
    lengths = np.maximum(np.arange(row_count + 1) - np.arange(row_count + 1)[:, None], 0)
    log_sigmas = np.log(np.std(y)) + np.linspace(-3, 0.7, 120)
    parts = []
    for sigma in np.exp(log_sigmas):
        total, variance = sums - sums[:, None], sigma**2 + lengths * sd**2
        segment = (
            -(squares - squares[:, None] - sd**2 * total**2 / variance) / (2 * sigma**2)
            - lengths * np.log(sigma * np.sqrt(2 * np.pi))
            - np.log(np.sqrt(variance) / sigma)
        )
        weight = np.log(2 * sigma) + stats.t.logpdf(sigma, 3, scale=sigma_scale)
        parts.append(weight + _compute_log_joint(np.where(lengths > 0, segment, -np.inf), count))
    joint = special.logsumexp(parts, axis=0) + np.log(log_sigmas[1] - log_sigmas[0])
    log_total = special.logsumexp(joint[0])
    return log_total + special.gammaln(count + 1) - count * np.log(row_count - 1), np.exp(
        joint - log_total
    )


def _compute_log_joint(segment, count):
    """Return change points by gaps. m change points in one gap fill 1/m! of its volume."""
    inner = segment[1:-1, 1:-1]

    def run_recursion(first, steps):
        arriving = [first]
        for placed_count in range(1, count):
            leaving = [
                arriving[placed_count - m] - special.gammaln(m + 1)
                for m in range(1, placed_count + 1)
            ]
            arriving.append(special.logsumexp(special.logsumexp(leaving, 0)[:, None] + steps, 0))
        return arriving

    forward, backward = (
        run_recursion(segment[0, 1:-1], inner),
        run_recursion(segment[1:-1, -1], inner.T),
    )
    return np.array(
        [
            special.logsumexp(
                [
                    forward[first] + backward[count - 1 - last] - special.gammaln(last - first + 2)
                    for first in range(k + 1)
                    for last in range(k, count)
                ],
                axis=0,
            )
            for k in range(count)
        ]
    )
