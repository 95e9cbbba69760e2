"""The transdimensional sampler against posteriors that can be computed without sampling."""

import itertools
import math
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest
from plateaus import compute_evidence_and_gaps
from scipy import special, stats

import pymcp
from pymcp.expressions.analysis import compute_affine_form
from pymcp.model.linear_predictor import compute_linear_predictors
from pymcp.model.parameters import Distribution
from pymcp.selection.sampled import SampledPosterior

OPTIONS = {"par_x": "x", "noise": "stated", "iter": 4000, "seed": 1, "cores": 1, "quiet": True}
TOLERANCE = 0.025  # about four Monte Carlo standard errors of a probability

pytestmark = pytest.mark.filterwarnings("ignore:The most probable number")


def select_stated(first, repeat, data, max_cps, **options):
    selection = pymcp.select(first, repeat, data, max_cps, **OPTIONS | options)
    assert isinstance(selection._posterior, SampledPosterior)
    return selection


def compute_count_probabilities(log_evidences):
    max_count = len(log_evidences) - 1
    return special.softmax(np.add(log_evidences, np.log([max_count, *[1] * max_count])))


def test_plateaus_match_the_recursion():
    y = np.random.default_rng(2).normal(np.repeat([0, 2, 0.5], [14, 6, 12]))
    data, arguments = {"x": np.arange(len(y)), "y": y}, (y.mean(), 2.5 * y.std(ddof=1), 2.5)
    exact = [compute_evidence_and_gaps(y, count, *arguments) for count in range(1, 5)]
    selection = select_stated("y ~ 1", "~ 1", data, 4)
    conditional = selection.prob_count[1:] / selection.prob_change
    expected = special.softmax([log_evidence for log_evidence, _ in exact])
    np.testing.assert_allclose(conditional, expected, atol=TOLERANCE)

    change_points = selection._posterior.change_points
    frequencies = np.bincount(change_points.locations.astype(int), minlength=len(y) - 1)
    expected_frequencies = expected @ [gaps.sum(axis=0) for _, gaps in exact]
    has_change_count = np.count_nonzero(change_points.counts)
    np.testing.assert_allclose(frequencies / has_change_count, expected_frequencies, atol=0.04)


def test_change_probability_of_one_change_matches_the_recursion():
    y = np.random.default_rng(3).normal(np.repeat([0, 1.2], 15))
    selection = select_stated("y ~ 1", "~ 1", {"x": np.arange(len(y)), "y": y}, 1)
    _, (gaps,) = compute_evidence_and_gaps(y, 1, y.mean(), 2.5 * y.std(ddof=1), 2.5)
    probabilities = selection.compute_change_probability()["prob"]
    np.testing.assert_allclose(probabilities, selection.prob_change * gaps, atol=TOLERANCE)


def test_nile_evidence_matches_the_recursion():
    nile = pd.read_csv(files("pymcp.examples") / "data" / "nile.csv")
    table = select_stated("flow ~ 1", "~ 1", nile, 4, par_x="year", iter=None).table
    exact = [-660.35, -639.148, -640.151, -641.075, -641.981]
    np.testing.assert_allclose(table["prob"], compute_count_probabilities(exact), atol=TOLERANCE)
    assert (np.abs(table["log_evidence"] - exact) < 4 * table["log_evidence_mcse"]).all()
    assert table["log_evidence_mcse"].max() < 0.15


def compute_gaussian_log_evidence(model, rng):
    """Average the multivariate normal density over locations. Sigma and the lags must be fixed."""
    draw_count, (x_min, x_max) = 4000 if model.change_points else 1, model.x_range
    margin, count = model.min_segment, len(model.change_points)
    uniforms = stats.qmc.Halton(max(count, 1), rng=rng).random(draw_count)[:, :count]
    slack = x_max - x_min - (count + 1) * margin
    locations = x_min + slack * np.sort(uniforms).T + margin * np.arange(1, count + 1)[:, None]
    total = np.zeros(draw_count)
    for view in model.split_responses():
        fixed = {t.dpar: view.parameter[t.parameter].prior for t in view.terms if t.dpar != "mu"}
        names = list(dict.fromkeys(term.parameter for term in view.terms if term.dpar == "mu"))
        means, sds, shifts = np.zeros(len(names)), np.zeros(len(names)), np.eye(len(names))
        for index, name in enumerate(names):
            prior = view.parameter[name].prior
            assert isinstance(prior, Distribution)
            (means[index], weights), sds[index] = (
                compute_affine_form(prior.arguments[0]),
                prior.arguments[1],
            )
            for other, weight in weights.items():
                shifts[index, names.index(other)] -= weight

        def predict(unit, view=view, names=names):
            values = {name: np.full(1, float(name == unit)) for name in names}
            mu = compute_linear_predictors(view, view.rows, values, ["mu"], list(locations))["mu"]
            return np.broadcast_to(mu, (len(view.rows), draw_count)).T

        offset = predict(None)
        design = np.stack([predict(name) - offset for name in names], -1) @ np.linalg.inv(shifts)
        lags = np.eye(len(view.rows))
        for lag in (1, 2):
            lags -= fixed.get(f"ar{lag}", 0.0) * np.eye(len(lags), k=-lag)
        factor = np.linalg.inv(lags) * fixed["sigma"] / np.sqrt(view.rows.get_addition("precision"))
        observed = ~np.isnan(view.rows.response)
        scaled = design[:, observed] * sds
        covariances = (factor @ factor.T)[observed][:, observed] + scaled @ scaled.mT
        residuals = (view.rows.response - offset - design @ means)[:, observed]
        exponents = np.vecdot(residuals, np.linalg.solve(covariances, residuals[..., None])[..., 0])
        total -= 0.5 * (exponents + np.linalg.slogdet(covariances)[1])
    return special.logsumexp(total) - math.log(draw_count)


def make_gaussian_data():
    rng = np.random.default_rng(5)
    x, z = 1990 + np.sort(rng.uniform(0, 20, 18)), rng.normal(10, 1, 18)
    mean = np.repeat([0, 2.2, 0.6], 6)
    y, other = rng.normal(mean), rng.normal(0.6 * mean)
    columns = {"x": x, "z": z, "w": rng.uniform(0.5, 2, 18), "y": y, "a": y, "b": other}
    return pd.DataFrame(columns).assign(gaps=lambda d: d.y.mask(d.index.isin([0, 5, 6, 13])))


@pytest.mark.parametrize(
    ("first", "repeat", "options"),
    [
        ("y ~ 1 + x", "~ 1 + x", {}),
        ("y ~ 1 + x", "~ 0 + x", {}),
        ("y ~ 1", "~ 0 + x", {}),
        ("y ~ 1 + x", "~ 1", {}),
        ("y ~ 1 + z + offset(w)", "~ 1", {}),
        ("y ~ 1 + z", "~ 1 + z", {}),
        ("y | precision(w) ~ 1", "~ 1", {"min_segment": 3}),
        ("gaps ~ 1", "~ 1", {}),
        ("gaps ~ 1 + ar(1)", "~ 1", {"prior": {"ar1_1": 0.6}}),
        ("y ~ 1 + x + z + ar(2)", "~ 0 + x", {"prior": {"ar1_1": 0.3, "ar2_1": -0.3}}),
        ("cbind(gaps, b) ~ 1", "~ 1", {"prior": {"gaps_sigma_1": 0.8, "b_sigma_1": 1.0}}),
    ],
)
def test_gaussian_counts_match_the_multivariate_normal(first, repeat, options):
    prior = ({} if "cbind" in first else {"sigma_1": 0.8}) | options.get("prior", {})
    selection = select_stated(first, repeat, make_gaussian_data(), 3, **options | {"prior": prior})
    models, rng = selection._models, np.random.default_rng(1)
    exact = [compute_gaussian_log_evidence(models.compile_count(k).model, rng) for k in range(4)]
    expected = compute_count_probabilities(exact)
    assert expected.max() < 0.9
    np.testing.assert_allclose(selection.prob_count, expected, atol=TOLERANCE)


def integrate_steps(log_likelihoods, log_prior, max_count, min_row_count=0):
    """Return each count's log evidence, from arrays of rows by grid points of one segment."""
    row_count, sums = (
        len(log_likelihoods),
        np.cumulative_sum(log_likelihoods, axis=0, include_initial=True),
    )
    segments = {
        (start, stop): special.logsumexp(sums[stop] - sums[start] + log_prior)
        - special.logsumexp(log_prior)
        for start, stop in itertools.combinations_with_replacement(range(row_count + 1), 2)
    }
    log_evidences = []
    for count in range(max_count + 1):
        unordered = itertools.product(range(1, row_count), repeat=count)
        partitions = [(0, *sorted(starts), row_count) for starts in unordered]
        totals = [
            sum(map(segments.get, itertools.pairwise(partition)))
            for partition in partitions
            if np.diff(partition).min() >= min_row_count
        ]
        log_evidences.append(special.logsumexp(totals) - math.log(len(totals)))
    return log_evidences


COUNTS = np.array([0, 0, 1, 0, 0, 4, 2, 5, 3, 0, 1, 0, 2, 1])


@pytest.mark.parametrize(
    ("first", "options", "compute_log_density"),
    [
        ("y ~ 1", {"family": "poisson"}, lambda y, eta: stats.poisson.logpmf(y, np.exp(eta))),
        (
            "y ~ 1",
            {"family": "poisson", "min_segment": "3 rows"},
            lambda y, eta: stats.poisson.logpmf(y, np.exp(eta)),
        ),
        (
            "y ~ 1",
            {"family": "negbinomial", "prior": {"shape_1": 3}},
            lambda y, eta: stats.nbinom.logpmf(y, 3, 3 / (3 + np.exp(eta))),
        ),
        (
            "y | trials(n) ~ 1",
            {"family": "binomial"},
            lambda y, eta: stats.binom.logpmf(y, 8, special.expit(eta)),
        ),
        (
            "y | weights(w) ~ 1",
            {"family": "student", "prior": {"sigma_1": 1, "nu_1": 3}},
            lambda y, eta: (1 + np.arange(len(y)) % 2)[:, None] * stats.t.logpdf(y - eta, 3),
        ),
    ],
    ids=["poisson", "min_rows", "negbinomial", "binomial", "student"],
)
def test_steps_match_numerical_integration(first, options, compute_log_density):
    x = np.arange(len(COUNTS))
    data = pd.DataFrame({"x": x, "y": COUNTS, "n": 8, "w": 1 + x % 2})
    selection = select_stated(first, "~ 1", data, 3, **options)
    mean, sd = selection._compiled.model.parameter["Intercept_1"].prior.arguments
    grid = mean + sd * np.linspace(-6, 6, 601)
    log_likelihoods = compute_log_density(COUNTS[:, None], grid)
    min_row_count = 3 * ("min_segment" in options)
    exact = integrate_steps(log_likelihoods, stats.norm.logpdf(grid, mean, sd), 3, min_row_count)
    expected = compute_count_probabilities(exact)
    np.testing.assert_allclose(selection.prob_count, expected, atol=TOLERANCE)


def test_changes_in_sigma_match_numerical_integration():
    y = np.round(np.random.default_rng(4).normal(0, np.repeat([0.6, 3], 8)), 1)
    data = {"x": np.arange(len(y)), "y": y}
    selection = select_stated("y ~ 1 + sigma(1)", "~ 1 + sigma(1)", data, 2)
    model = selection._compiled.model
    mean, sd = model.parameter["Intercept_1"].prior.arguments
    center = model.parameter["sigma_Intercept_1"].prior.arguments[0]
    # Levels are densest near the data, and log sigmas are at equally probable quantiles.
    levels = np.sinh(np.linspace(-1, 1, 801) * np.arcsinh(6 * sd / 2)) * 2
    log_sigmas = stats.t.ppf((np.arange(120) + 0.5) / 120, 3, center, 2.5)
    sigmas = np.maximum(np.exp(log_sigmas), model.response.sigma_floor)
    log_prior = np.repeat(stats.norm.logpdf(levels, mean, sd) + np.log(np.gradient(levels)), 120)
    log_likelihoods = stats.norm.logpdf(y[:, None, None], levels[:, None], sigmas)
    exact = integrate_steps(log_likelihoods.reshape(len(y), -1), log_prior, 2)
    np.testing.assert_allclose(
        selection.prob_count, compute_count_probabilities(exact), atol=TOLERANCE
    )


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_negligible_weights_return_the_priors_of_counts_and_noise(family):
    y = np.random.default_rng(1).poisson(20, 60) + 0.0
    data = pd.DataFrame({"x": np.arange(60), "y": y, "w": 1e-9})
    options = OPTIONS | {"noise": "auto", "family": family, "min_segment": 1e-6, "iter": 8000}
    selection = pymcp.select("y | weights(w, scale = FALSE) ~ 1", "~ 1", data, 5, **options)
    np.testing.assert_allclose(selection.prob_count, [0.5, *[0.1] * 5], atol=TOLERANCE)
    noise = selection.noise["prob"]
    expected = {
        family: 0.5,
        "ar(1)": 0.375,
        "ar(2)": 0.125,
        # Six blocks of rows allow up to five changes of scale: 1/2 - 1/12 against 1/2.
        "changing": 5 / 11 * (family == "gaussian"),
    }
    observed = {label: noise.filter(like=label).sum() for label in expected}
    assert observed == pytest.approx(expected, abs=0.04)
