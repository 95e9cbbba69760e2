"""The models of benchmarks/calibration.py, and their priors."""

from dataclasses import dataclass, field

from pymcp.model.parameters import Parameter


@dataclass(frozen=True)
class CalibrationModel:
    """Arguments of `mcp`, and what happens to the simulated responses.

    Attributes:
        missing_count: How many values of each response are removed.
        censoring_limits: Responses beyond these are censored at them, as the column `c` records.
    """

    formula: str
    family: str = "gaussian"
    link: str | None = None
    prior: dict[str, str] = field(default_factory=dict)
    min_segment: float | str | None = None
    missing_count: int = 0
    censoring_limits: tuple[float, float] | None = None


# A coefficient takes the first entry that its name starts with, after any response prefix.
_COEFFICIENT_PRIORS = {
    "Intercept": "dnorm(0.5, 1)",
    "x_": "dnorm(0, 0.2)",
    "xE2": "dnorm(0, 0.03)",
    "z_": "dnorm(0, 0.5)",
    "site": "dnorm(0, 0.5)",
    "sigma_1": "dlnorm(-0.5, 0.4)",
    "sigma_Intercept": "dnorm(-0.5, 0.5)",
    "sigma_x": "dnorm(0, 0.1)",
    "shape_1": "dgamma(8, 1)",
    "shape_Intercept": "dnorm(1.5, 0.5)",
    "nu_1": "dgamma(3, 0.4) T(1, )",
    "ar": "dnorm(0, 0.3) T(-0.45, 0.45)",
    "ma": "dnorm(0, 0.3) T(-0.5, 0.5)",
}


def select_fixed_prior(parameter: Parameter) -> str | None:
    """Return a prior that does not depend on the response, or None to keep the default."""
    if parameter.change_point or parameter.role == "group_deviation":
        return None
    if parameter.role != "coefficient":
        return "lkj(2)" if parameter.role == "correlation" else "dnorm(0, 0.5) T(0, )"
    name = parameter.name.removeprefix(f"{parameter.response}_")
    return next(prior for start, prior in _COEFFICIENT_PRIORS.items() if name.startswith(start))


MODELS = {
    "joins and jumps": CalibrationModel("y ~ 1, ~ 0 + x, ~ 1 + x + I(x^2)"),
    "four steps": CalibrationModel("y ~ 1 + z" + 4 * ", ~ 1 + same(z)", min_segment=0.3),
    "minimum rows": CalibrationModel("y ~ 1, ~ 1, ~ 1", min_segment="6 rows"),
    "truncated priors": CalibrationModel(
        "y ~ 1 + x, ~ 0 + x, ~ 1 + x",
        prior={
            "cp_1": "dnorm(3, 2)",
            "x_1": "dt(0, 0.2, 3) T(-0.5, 0.5)",
            "x_2": "dnorm(0, 0.15) T(x_1, )",
            "x_3": "max(-x_2, -0.1)",
            "Intercept_3": "ddexp(Intercept_1, 1) T(0, )",
        },
    ),
    "segment sigmas": CalibrationModel("y ~ 1 + sigma(1), ~ 1 + x + sigma(1), ~ 0 + sigma(1)"),
    "two group change points": CalibrationModel("y ~ 1, ~ cp((1|id)) + 0 + x, ~ cp((1|id)) + 1"),
    "group change point and effects": CalibrationModel(
        "y ~ 1 + (1|id), ~ cp((1|id)) + 0 + x + same((1|id)), ~ 1"
    ),
    "untruncated group jump": CalibrationModel(
        "y ~ 1 + (1|id), ~ cp((1|id), truncate = FALSE) + 1 + same((1|id))"
    ),
    "correlated effects": CalibrationModel("y ~ 1 + (1 + z | id), ~ 1 + same((1 + z | id))"),
    "centered group slopes": CalibrationModel("y ~ 1 + x + (1 + x + w | id), ~ cp((1|id)) + 1"),
    "sigma": CalibrationModel("y ~ 1 + sigma(1 + (1|id)), ~ 0 + x + sigma(1 + x)"),
    "arma with gaps": CalibrationModel("y ~ 1 + ar(2) + ma(1), ~ 1 + ar(1)", missing_count=6),
    "ar across groups": CalibrationModel(
        "y ~ 1 + (1|id) + ar(1), ~ 0 + x + same((1|id)) + ar(1, 0)"
    ),
    "ar panel": CalibrationModel(
        "y ~ 1 + (1|id) + ar(1, series = id), ~ cp((1|id)) + 0 + x + same((1|id)) + ar(1, same(1))"
    ),
    "gaussian factor": CalibrationModel("y ~ 1 + site, ~ 0 + x + same(site)"),
    "poisson factor": CalibrationModel("y ~ 1 + site, ~ 0 + x + same(site)", "poisson"),
    "log link": CalibrationModel("y ~ 1, ~ 0 + x", link="log"),
    "student": CalibrationModel("y ~ 1, ~ 1 + x", "student"),
    "poisson series": CalibrationModel(
        "y ~ 1 + ar(1, series = id), ~ 1 + ar(1, 0)", "poisson", missing_count=5
    ),
    "poisson groups": CalibrationModel(
        "y ~ 1 + (1|id), ~ cp((1|id)) + 0 + x + same((1|id))", "poisson"
    ),
    "negbinomial": CalibrationModel("y ~ 1, ~ 0 + x + shape(1)", "negbinomial"),
    "binomial": CalibrationModel("y | trials(n) ~ 1 + (1 + z | id), ~ 1 + x", "binomial"),
    "bernoulli": CalibrationModel("y ~ 1, ~ 1, ~ 0 + x", "bernoulli", "probit"),
    "lognormal with gaps": CalibrationModel("y ~ 1 + ar(1), ~ 0 + x", "lognormal", missing_count=4),
    "gamma with offsets": CalibrationModel(
        "y ~ 1 + offset(z), ~ 0 + x + offset(log(w)) + shape(1)", "gamma"
    ),
    "beta": CalibrationModel("y ~ 1, ~ 1", "beta", prior={"shape_1": "dgamma(20, 1)"}),
    "censored": CalibrationModel("y | cens(c) ~ 1, ~ 0 + x", censoring_limits=(-0.3, 1.8)),
    "censored counts": CalibrationModel("y | cens(c) ~ 1, ~ 1", "poisson", censoring_limits=(0, 4)),
    "precision": CalibrationModel("y | precision(w) ~ 1, ~ 1 + x"),
    "known errors": CalibrationModel("y | se(w) + precision(n) ~ 1, ~ 0 + x", "student"),
    "factor on a change point": CalibrationModel("y ~ 1, ~ cp(1 + arm) + 0 + x, ~ 1"),
    "covariate on a jump": CalibrationModel("y ~ 1, ~ cp(1 + w) + 1"),
    "covariate and groups": CalibrationModel(
        "y ~ 1 + (1|id), ~ cp(1 + arm + (1|id)) + 0 + x + same((1|id))"
    ),
    "logistic transition": CalibrationModel("y ~ 1, ~ cp((1|id), transition = 'logistic') + 1"),
    "linear transition": CalibrationModel(
        "y ~ 1 + x, ~ cp(1, transition = 'linear') + 0 + x + sigma(1)"
    ),
    "two responses": CalibrationModel("cbind(y, v) ~ 1, ~ 1 + x", missing_count=4),
    "two series": CalibrationModel("cbind(y, v) ~ 1 + ar(1), ~ 1", "gamma", missing_count=3),
}
