"""Joint prior draws against analytic distributions and brute-force rejection sampling."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from pymcp.compiler.pipeline import compile_model
from pymcp.errors import McpError
from pymcp.priors.sampling import draw_deviations, draw_prior

DRAW_COUNT = 8000
DATA = pd.DataFrame(
    {"x": np.linspace(0, 100, 60), "y": np.sin(np.arange(60.0)), "id": list("abc") * 20}
).assign(z=np.cos(np.arange(60.0)), arm=list("AAB") * 20)


def sample_prior(formulas, data=DATA, **arguments):
    model = compile_model(formulas, data, par_x="x", **arguments).model
    draws = draw_prior(model, DRAW_COUNT, np.random.default_rng(1))
    return pd.DataFrame(draws, columns=model.scalar_names)


def create_step_model(change_point_count):
    return ["y ~ 1"] + ["~ 1"] * change_point_count


def assert_distributed_as(draws, reference):
    """`reference` is a CDF, or independently generated draws."""
    assert stats.kstest(draws, reference).pvalue > 1e-3


@pytest.mark.parametrize(
    ("text", "distribution"),
    [
        ("dnorm(1, 2) T(0, 3)", stats.truncnorm(-0.5, 1, 1, 2)),
        ("dnorm(0, 1) T(12, )", stats.truncnorm(12, np.inf)),
        ("dt(1, 2, 3)", stats.t(3, 1, 2)),
        ("dgamma(2, 4)", stats.gamma(2, scale=0.25)),
        ("dinvgamma(2, 4)", stats.invgamma(2, scale=4)),
        ("dweib(2, 4)", stats.weibull_min(2, scale=0.5)),
    ],
)
def test_scalar_prior(text, distribution):
    assert_distributed_as(
        sample_prior("y ~ 1", prior={"Intercept_1": text})["Intercept_1"], distribution.cdf
    )


@pytest.mark.parametrize("min_length", [0, 4.5])
def test_twenty_change_points_are_order_statistics(min_length):
    draws = sample_prior(create_step_model(20), min_segment=min_length)
    for k in (1, 7, 20):
        assert_distributed_as(
            draws[f"cp_{k}"], stats.beta(k, 21 - k, k * min_length, 100 - 21 * min_length).cdf
        )


def test_fixed_change_point_partitions_the_range():
    draws = sample_prior(create_step_model(20), prior={"cp_15": 20})
    assert (draws["cp_15"] == 20).all()
    assert_distributed_as(draws["cp_3"], stats.beta(3, 12, 0, 20).cdf)
    assert_distributed_as(draws["cp_17"], stats.beta(2, 4, 20, 80).cdf)


def test_order_constraint_reweights_user_prior():
    draws = sample_prior(create_step_model(20), prior={"cp_1": "dnorm(30, 10)"})
    grid = np.linspace(0, 100, 20_001)
    mass = np.cumsum(stats.norm.pdf(grid, 30, 10) * (100 - grid) ** 19)
    assert_distributed_as(draws["cp_1"], lambda value: np.interp(value, grid, mass / mass[-1]))


def test_priors_with_reversed_means():
    draws = sample_prior(
        create_step_model(2), prior={"cp_1": "dnorm(60, 2)", "cp_2": "dnorm(40, 2)"}
    )
    sd = np.sqrt(8)
    assert_distributed_as(
        draws["cp_2"] - draws["cp_1"], stats.truncnorm(20 / sd, np.inf, -20, sd).cdf
    )
    assert_distributed_as(draws["cp_2"] + draws["cp_1"], stats.norm(100, sd).cdf)


@pytest.mark.parametrize("min_length", [0, 15])
def test_dirichlet_lengths(min_length):
    draws = sample_prior(
        create_step_model(3), prior={"cp_1": "dirichlet(3)"}, min_segment=min_length
    )
    lengths = 100 * np.random.default_rng(2).dirichlet([3] * 4, 100_000)
    lengths = lengths[(lengths >= min_length).all(axis=1)]
    assert_distributed_as(draws["cp_1"], lengths[:, 0])
    assert_distributed_as(draws["cp_3"] - draws["cp_2"], lengths[:, 2])


def test_minimum_distance_does_not_renormalize():
    draws = sample_prior(create_step_model(3), prior={"cp_3": "dunif(cp_1 + 60, max(x))"})
    locations = np.sort(np.random.default_rng(2).uniform(0, 100, (50_000, 3)))
    locations = locations[locations[:, 2] - locations[:, 0] >= 60]
    for k in range(3):
        assert_distributed_as(draws[f"cp_{k + 1}"], locations[:, k])


def test_order_constraint_reweights_parent_parameters():
    prior = {
        "Intercept_1": "dnorm(50, 20)",
        "cp_1": "dnorm(Intercept_1, 5)",
        "cp_2": "dnorm(cp_1 + 5, 10)",
        "cp_3": 50,
    }
    draws, rng = sample_prior(create_step_model(3), prior=prior), np.random.default_rng(2)

    def draw_truncated(mean, sd):
        return stats.truncnorm.rvs(-mean / sd, (100 - mean) / sd, mean, sd, random_state=rng)

    intercept = rng.normal(50, 20, 30_000)
    first = draw_truncated(intercept, 5)
    second = draw_truncated(first + 5, 10)
    is_accepted = (first < second) & (second < 50)
    assert_distributed_as(draws["Intercept_1"], intercept[is_accepted])
    assert_distributed_as(draws["cp_2"], second[is_accepted])


def test_bounds_and_expressions_follow_other_parameters():
    prior = {"x_1": "dnorm(0, 1)", "x_2": "dnorm(0, 1) T(x_1, )", "x_3": "2 * x_2"}
    draws = sample_prior("y ~ x, ~ 0 + x, ~ 0 + x", prior=prior)
    assert_distributed_as(draws["x_1"], stats.norm.cdf)
    assert_distributed_as(
        stats.norm.sf(draws["x_2"]) / stats.norm.sf(draws["x_1"]), stats.uniform.cdf
    )
    assert (draws["x_3"] == 2 * draws["x_2"]).all()


def test_group_locations_are_truncated_in_order():
    draws = sample_prior("y ~ 1, ~ cp((1|id)), ~ cp((1|id)), ~ 1", min_segment=5)
    assert_distributed_as(draws["cp_1"], stats.beta(1, 3, 5, 80).cdf)
    previous = 0
    for k in (1, 2):
        center, sd = draws[f"cp_{k}"], draws[f"cp_{k}_id_sd"]
        lower, upper = previous + 5, draws["cp_3"] - 5 * (3 - k)
        previous = center + draws[f"cp_{k}_id[b]"]
        distribution = stats.truncnorm((lower - center) / sd, (upper - center) / sd, center, sd)
        assert_distributed_as(distribution.cdf(previous), stats.uniform.cdf)


def test_correlated_deviations_have_lkj_correlations():
    draws = sample_prior("y ~ 1 + (1 + x + z | id)", prior={"cor_1_id": "lkj(2)"})
    for pair in ("Intercept,x", "Intercept,z", "x,z"):
        assert_distributed_as(draws[f"cor_1_id[{pair}]"], stats.beta(2.5, 2.5, -1, 2).cdf)
    x, z = (draws[f"{name}_1_id[a]"] / draws[f"{name}_1_id_sd"] for name in "xz")
    rho = draws["cor_1_id[x,z]"]
    assert_distributed_as((z - rho * x) / np.sqrt(1 - rho**2), stats.norm.cdf)


def test_low_acceptance_rate_raises():
    with pytest.raises(McpError, match="prior draws had the change points"):
        sample_prior(
            create_step_model(2), prior={"cp_1": "dunif(50, 60)", "cp_2": "dnorm(cp_1 - 20, 1)"}
        )


@pytest.mark.parametrize("row_count", [5, 14])
def test_row_constraint_matches_rejection_sampling(row_count):
    x = DATA.x.to_numpy() ** 2
    draws = sample_prior(create_step_model(3), DATA.assign(x=x), min_segment=f"{row_count} rows")
    # Each change point can only lie within these bounds, which keeps the acceptance rate usable.
    lower, upper = x[row_count * np.arange(1, 4) - 1], x[-row_count * np.arange(3, 0, -1)]
    locations = np.random.default_rng(2).uniform(lower, upper, (100_000, 3))
    locations = locations[(np.diff(np.searchsorted(x, locations)) >= row_count).all(axis=1)]
    for index in range(3):
        assert_distributed_as(draws[f"cp_{index + 1}"], locations[:, index])


def test_centers_are_ordered_in_every_row():
    data = DATA.assign(z=DATA.z + 10)
    draws = sample_prior("y ~ 1, ~ cp(z), ~ cp(arm)", data, min_segment=5)
    rng, z, is_b = np.random.default_rng(2), data.z.to_numpy(), (data.arm == "B").to_numpy()
    first, second = rng.uniform(5, 95, (2, 40_000, 1))
    slope, contrast = rng.normal(0, 100 / 6, (2, 40_000, 1))
    slope /= data.z.std()
    distances = second + contrast * (is_b - is_b.mean()) - first - slope * (z - z.mean())
    is_accepted = distances.min(axis=1) >= 5
    expected = {
        "cp_1": first - slope * z.mean(),
        "cp_1_z": slope,
        "cp_2": second - contrast * is_b.mean(),
        "cp_2_armB": contrast,
    }
    for name, values in expected.items():
        assert_distributed_as(draws[name], values[is_accepted, 0])


def test_covariate_with_zero_mean():
    draws = sample_prior("y ~ 1, ~ cp(z)", DATA.assign(z=[-1, 1] * 30))
    assert_distributed_as(draws["cp_1"], stats.uniform(0, 100).cdf)


def test_change_point_prior_can_use_later_change_point():
    prior = {"cp_1": "dnorm(cp_2 - 30, 1) T(-Inf, Inf)", "cp_2": "dunif(40, 60)"}
    draws = sample_prior(create_step_model(2), prior=prior)
    assert_distributed_as(draws["cp_2"] - draws["cp_1"], stats.norm(30, 1).cdf)


def test_deviation_keeps_every_row_of_its_group_inside_the_data():
    draws = sample_prior("y ~ 1, ~ cp(z + (1|id))", prior={"cp_1_z": "dunif(-80, 80)"})
    z = DATA.groupby("id").z
    max_slope = 100 / (z.max() - z.min()).max()  # beyond it, some group has no interval
    assert_distributed_as(draws["cp_1_z"], stats.uniform(-max_slope, 2 * max_slope).cdf)
    centers = (
        draws[["cp_1"]].to_numpy() + draws[["cp_1_z"]].to_numpy() * z.get_group("b").to_numpy()
    )
    sd = draws["cp_1_id_sd"]
    distribution = stats.truncnorm(-centers.min(1) / sd, (100 - centers.max(1)) / sd, 0, sd)
    assert_distributed_as(distribution.cdf(draws["cp_1_id[b]"]), stats.uniform.cdf)


def test_untruncated_deviations_are_normal():
    draws = sample_prior("y ~ 1, ~ cp((1|id), truncate = FALSE, transition = 'linear')")
    assert_distributed_as(draws["cp_1_id[a]"] / draws["cp_1_id_sd"], stats.norm.cdf)
    assert_distributed_as(draws["cp_1_width"], stats.halfnorm(0, 25).cdf)


def test_group_sd_applies_at_min_x():
    draws = sample_prior("y ~ 1 + (1 + x || id)", DATA.assign(x=DATA.x + 2000))
    centered = draws["Intercept_1_id[a]"] + 2000 * draws["x_1_id[a]"]
    assert_distributed_as(centered / draws["Intercept_1_id_sd"], stats.norm.cdf)


def test_fixed_slope_deviation_shifts_drawn_intercept():
    model = compile_model("y ~ (1 + x || id)", DATA.assign(x=DATA.x + 2000)).model
    sds = {"Intercept_1_id_sd": np.zeros(1), "x_1_id_sd": np.zeros(1)}
    fixed = {"x_1_id": np.array([[0.5], [np.nan]])}
    deviations = draw_deviations(model, sds, {"id": 2}, np.random.default_rng(1), fixed)
    assert deviations["Intercept_1_id"].tolist() == [[-1000], [0]]
