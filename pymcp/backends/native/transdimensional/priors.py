"""The priors of a `SegmentTemplate`, and the noise models that `noise="auto"` adds."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from pymcp.backends.native.encoding.prior_tables import rewrite_as_gamma
from pymcp.backends.native.kernels.priors.distributions import DISTRIBUTION_CODES
from pymcp.backends.native.kernels.records import RecordArray, create_record
from pymcp.backends.native.transdimensional.encoding import EncodedSeries
from pymcp.backends.native.transdimensional.kernels.types import (
    BINOMIAL,
    GAUSSIAN,
    MAX_LAG,
    SCALAR_PRIOR,
    Priors,
)
from pymcp.backends.native.transdimensional.template import SegmentTemplate, require
from pymcp.expressions.nodes import Expression
from pymcp.model.parameters import Distribution
from pymcp.model.spec import Response
from pymcp.priors.ordered_sampling import get_constant_support
from pymcp.typing import FloatArray

# The default priors of `nu`, `shape` and a lag, for the families that do not state them.
TAIL_PRIORS = {
    "gaussian": Distribution("dgamma", (2.0, 0.1), 1.0),
    "poisson": Distribution("dinvgamma", (0.4, 0.3)),
}
_LAG_PRIOR = Distribution("dnorm", (0.0, 0.5), -1.0, 1.0)

_MIN_SCALED_LENGTH = 1e-9  # a shorter segment with a slope makes the normal equations singular
_MIN_AUTO_ROW_COUNT = 3
_MIN_JUMP_RATIO = 3.0  # of the SD of a random walk's steps to that of the noise
_MIN_SCALE_BLOCK_SIZE, _MAX_SCALE_BLOCK_COUNT = 10, 128
_MIN_NOISY_STEP_COUNT = 25  # with fewer, a series of mostly ties is a step function without noise
_MIN_LAGGED_COUNT = 2.0  # the log of a smaller count says little about its rate
_ROUNDOFF = 3e-7  # times sd(y) * sqrt(rows): the smallest noise that the prefix sums resolve


def compute_count_priors(max_count: int | None, length: int) -> FloatArray:
    """Return the prior probabilities of 0 to `length - 1` change points."""
    counts = np.arange(1, length)
    later = (
        0.5 / (counts * (counts + 1)) if max_count is None else np.full(length - 1, 0.5 / max_count)
    )
    return np.concatenate([[0.5], later])


def get_scalar_prior(
    template: SegmentTemplate, response: Response, dpar: str
) -> Distribution | Expression:
    """Return the prior of `sigma`, `tail`, `ar1` or `ar2`. A number is a fixed value."""
    stated = [name for name in ("nu", "shape") if name in template.model.dpars]
    name = stated[0] if dpar == "tail" and stated else dpar
    if (parameter := template.get_parameter(response, name)) and parameter.prior is not None:
        return parameter.prior
    if dpar == "tail":
        alternative = TAIL_PRIORS.get(template.model.family.name)
        return alternative if alternative and template.averages_noise else math.inf
    return 1.0 if dpar == "sigma" else _LAG_PRIOR


def encode_priors(template: SegmentTemplate, encoded: EncodedSeries) -> Priors:
    model, layout, is_auto = template.model, template.layout, template.averages_noise
    row_count = len(encoded.rows)
    x_min, x_max = model.x_range
    min_length = model.min_segment / (x_max - x_min)
    min_row_count = _choose_min_row_count(template, encoded)
    means = template.prior_means.copy()
    means[:, :, 0] -= encoded.centers[:, None]
    sigmas, tails, *lags = (
        [get_scalar_prior(template, response, dpar) for response in model.responses]
        for dpar in ("sigma", "tail", *(f"ar{lag + 1}" for lag in range(MAX_LAG)))
    )
    for prior in (prior for by_response in lags for prior in by_response):
        bounds = get_constant_support(prior) if isinstance(prior, Distribution) else (prior, prior)
        require(np.abs(np.array(bounds)).max() <= 1, "lags beyond (-1, 1)")
    has_own_scale = layout.has_segment_sigma or any(
        model.parameter[name].dpar == "sigma" for name in template.user_parameters
    )
    block_size = max(_MIN_SCALE_BLOCK_SIZE, math.ceil(row_count / _MAX_SCALE_BLOCK_COUNT))
    changes_scale = is_auto and template.likelihood == GAUSSIAN and not has_own_scale
    samples_order = is_auto and model.arma is None and _can_estimate_lags(encoded)
    return Priors(
        log_count_priors=_compute_log_count_priors(template, encoded, min_length, min_row_count),
        min_length=max(min_length, _MIN_SCALED_LENGTH if layout.end_offset else 0.0),
        min_row_count=min_row_count,
        means=means,
        sds=template.prior_sds,
        sigmas=_encode_scalar_priors(sigmas),
        tails=_encode_scalar_priors(tails),
        lags=np.column_stack([_encode_scalar_priors(priors) for priors in lags]),
        sigma_floors=_compute_sigma_floors(template, encoded),
        samples_tail_model=is_auto and model.family.name in TAIL_PRIORS,
        max_sampled_order=MAX_LAG if samples_order else 0,
        scale_block_size=block_size if changes_scale and row_count >= 2 * block_size else 0,
        samples_step_priors=is_auto and layout.local_count > 0 and not layout.end_offset,
        min_jump_sds=_MIN_JUMP_RATIO * encoded.noise_sds,
        samples_slope_prior=is_auto and layout.end_offset > 0,
        scales_first_slope=all(model.parameter[p].dpar != "mu" for p in template.user_parameters),
    )


def _encode_scalar_priors(priors: Sequence[Distribution | Expression]) -> RecordArray:
    records = []
    for prior in priors:
        distribution = rewrite_as_gamma(prior) if isinstance(prior, Distribution) else _LAG_PRIOR
        records.append(
            create_record(
                SCALAR_PRIOR,
                distribution=DISTRIBUTION_CODES[distribution.name],
                arguments=(*distribution.arguments, 0.0, 0.0)[:3],
                lower=distribution.lower,
                upper=distribution.upper,
                is_fixed=not isinstance(prior, Distribution),
            )
        )
    return np.array(records, SCALAR_PRIOR)


def _choose_min_row_count(template: SegmentTemplate, encoded: EncodedSeries) -> int:
    if constraint := template.row_constraint:
        require(np.array_equal(constraint.sorted_x, encoded.rows.x), "this min_segment")
        # The prior's normalizing constant is exact only for rows that are evenly spaced.
        gaps = np.diff(encoded.rows.x)
        is_even = np.allclose(gaps, gaps[0], atol=0) and len(encoded.rows) == len(
            template.model.rows
        )
        require(template.averages_noise or is_even, "min_segment in unevenly spaced rows")
        return constraint.row_count
    if not template.averages_noise or template.model.min_segment:
        return 0
    # A segment that could fit an outlier exactly would be likelier than heavy tails.
    row_count = max(_MIN_AUTO_ROW_COUNT, template.layout.stride + 2)
    return min(row_count, max(len(encoded.rows) // 3, 1))


def _compute_log_count_priors(
    template: SegmentTemplate, encoded: EncodedSeries, min_length: float, min_row_count: int
) -> FloatArray:
    """Return each count's log prior, times the density of its ordered, restricted locations."""
    row_count, edge_count = len(encoded.rows), len(encoded.series.edges)
    # Far more change points than rows give each row its own level, which fits no data well.
    counts = np.arange(min(template.max_count or math.inf, row_count + 100) + 1)
    if template.row_constraint:
        edges_per_segment = max(min_row_count * edge_count / row_count, 1)
        slack = edge_count - (counts + 1) * edges_per_segment
        counts, slack = counts[slack > -1e-9], slack[slack > -1e-9]
        log_densities = special.gammaln(counts + 1) + counts * math.log(edge_count - 1)
        log_densities -= special.gammaln(slack + counts + 1) - special.gammaln(slack + 1)
    else:
        # The default minimum of rows is not renormalized, so crowded change points are improbable.
        counts = counts[
            ((counts + 1) * min_length < 1) & ((counts + 1) * min_row_count <= row_count)
        ]
        log_densities = special.gammaln(counts + 1) - counts * np.log1p(-(counts + 1) * min_length)
    return np.log(compute_count_priors(template.max_count, len(counts))) + log_densities


def _list_steps(encoded: EncodedSeries) -> list[FloatArray]:
    """Return each response's absolute differences between successive observations."""
    pairs = zip(encoded.series.link_responses, encoded.series.is_missing, strict=True)
    return [np.abs(np.diff(values[~is_missing])) for values, is_missing in pairs]


def _can_estimate_lags(encoded: EncodedSeries) -> bool:
    series = encoded.series
    if series.likelihood == GAUSSIAN:
        return all(
            np.count_nonzero(steps) >= min(_MIN_NOISY_STEP_COUNT, len(steps) / 2)
            for steps in _list_steps(encoded)
        )
    counts = series.counts
    if series.likelihood == BINOMIAL:
        counts = np.minimum(counts, series.trials - counts)
    return bool(counts[~series.is_missing].mean() >= _MIN_LAGGED_COUNT)


def _compute_sigma_floors(template: SegmentTemplate, encoded: EncodedSeries) -> FloatArray:
    floors = _ROUNDOFF * math.sqrt(len(encoded.rows)) * encoded.targets.std(axis=1)
    floors = np.maximum(floors, [response.sigma_floor for response in template.model.responses])
    for index, steps in enumerate(_list_steps(encoded) if template.averages_noise else ()):
        if (tie_rate := np.mean(steps == 0)) > 0:
            # The more ties, the more typical a step is of the resolution.
            resolution = np.quantile(steps[steps > 0], tie_rate / 2) if steps.any() else 0.0
            floors[index] = max(floors[index], resolution / math.sqrt(12))
    return floors
