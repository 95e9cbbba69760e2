"""Random valid models, with data and parameter values, for the backends to agree on."""

import random
from dataclasses import dataclass

import numpy as np
import pandas as pd
from hypothesis import reject
from hypothesis import strategies as st

import pymcp
from pymcp.backends.initialization import recompute_derived
from pymcp.families.registry import FAMILIES
from pymcp.priors.sampling import draw_prior

ROW_COUNT, POINT_COUNT = 18, 4
FAMILY_LINKS = [(name, link) for name, family in FAMILIES.items() for link in family.links]
MEAN_TERMS = [
    *("1", "1 + x", "1 + z", "1 + x * z", "1 + state * x", "1 + x + I(x^2)", "1 + x:state"),
    *("1 + sin(x)", "1 + poly(z, 2)"),
]
JOINED_TERMS = ["0", "0 + x", "0 + I(x^2)", "0 + x + z", "0 + x:z"]
GROUP_TERMS = [
    *("(1|id)", "(1 + z || id)", "(0 + x || site)", "(1 + x | id)", "(1 + z + x | site)"),
    *("(1 + w + x || id)", "(1 + w * x | site)"),
]
SCALE_TERMS = ["1", "1 + x", "1 + z", "1 + (1|id)"]
LOCATION_TERMS = [
    *("1", "(1|id)", "(1|id)", "1 + state", "1 + w", "1 + arm + (1|id)", "1 + state + w + (1|id)"),
    *("(1|id), truncate = FALSE", "1 + z + (1|id), truncate = FALSE"),
]
TRANSITIONS = ["", "", ', transition = "logistic"', ', transition = "linear"']
OFFSETS = ["offset(z / 50)", "offset(w / 40)", "offset(0)"]
LAGS = ["ar(1{})", "ar(2{})", "ma(1{})", "ma(2{})", "ar(1, 1 + x{}) + ma(1)", "ar(2{}) + ma(3)"]
ADDITION_TERMS = {
    "weights": "weights(w)",
    "precision": "precision(n)",
    "se": "se(error)",
    "cens": "cens(censored)",
}
POSITIVE_PRIORS = [
    *("dlnorm(-1, 0.5)", "dgamma(3, 7)", "dinvgamma(3, 1)", "dexp(3)", "dweib(1.5, 3)"),
    *("dchisqr(2) T(0.1, 1)", "dpar(5, 0.3)", "dbeta(2, 5)", "dunif(0.1, 1) T(0.2, )", 0.5),
    *("dinvgamma(3, 1) T(0.2, 0.9)", "dgamma(2, 3) T(, 0.7)", "dt(0.2, 0.3, 4) T(0.1, 2)"),
    "dexp(3) T(0.3, )",
]
SIGNED_PRIORS = [
    *("dnorm(0.1, 0.05)", "dt(0, 0.03, 5)", "ddexp(0, 0.05) T(-0.1, )", "dlogis(0, 0.03)", 0.1)
]
DEPENDENT_PRIORS = [
    *("{}", "sin({}) / 2 - 0.01", "dnorm({} / 2, 0.05)", "dt(0, 0.1, 3) T({0}, {0} + 0.2)"),
    *("dnorm(0, 0.1) T({} / 4, )", "dunif({0} - 0.1, 0.2 + abs({0}))"),
    *("dlogis({0}, 0.02 + {0}^2) T(, 1)", "dgamma(2, 9) T({} / 9, 1)"),
    *("max({}, 0.01)", "dnorm(min({}, 0), 0.05)"),
]
CHANGE_POINT_PRIORS = {
    "cp_1": ["dnorm(1.5, 1)", "dunif(0, 3)", "dgamma(4, 3)", 1.25, "dirichlet(2.5)"],
    "cp_2": ["dnorm(cp_1 + 1, 1)", "dunif(cp_1 + 0.5, max(x))", "cp_1 + 0.5", 2.75],
}


@dataclass
class Case:
    arguments: dict
    seed: int

    def __post_init__(self):
        self.data = make_data(self.arguments["family"], self.seed)
        self.fit = pymcp.mcp(data=self.data, par_x="x", sample=False, **self.arguments)
        self.model = self.fit._state.model

    def draw_points(self):
        """Return values and imputed responses, small enough that no link overflows.

        The last point has its change points perturbed, so that it often violates a constraint.
        """
        model, rng = self.model, np.random.default_rng(self.seed)
        values = draw_prior(model, POINT_COUNT, rng)
        is_bounded = model.links["mu"] == "identity" and model.family.mean_support.is_bounded
        for parameter in model.parameters:
            columns = values[:, model.slices[parameter.name]]
            if parameter.change_point and not parameter.is_positive:
                columns[-1] += rng.normal(0, 0.4, columns.shape[1])
            if parameter.name in self.arguments.get("prior", {}) or parameter.change_point:
                continue
            if parameter.is_positive:
                columns[:] = rng.uniform(1.1, 2, columns.shape)
            elif parameter.role != "correlation":
                columns[:] = rng.normal(0, 0.01 if is_bounded else 0.05, columns.shape)
                columns += 0.5 * (parameter.role == "coefficient" and "Intercept" in parameter.name)
        imputed = rng.uniform(0.1, 0.9, (POINT_COUNT, len(model.latent_rows)))
        is_discrete = model.family.support.is_discrete
        return recompute_derived(model, values), imputed.round() if is_discrete else imputed


def make_data(family_name, seed):
    """Return a frame with the responses `y` and `v`, which have missing values if `seed` is odd."""
    rng, family = np.random.default_rng(seed), FAMILIES[family_name]
    trials = rng.integers(2, 9, ROW_COUNT)
    arguments = {"sigma": 1.0, "shape": 3.0, "nu": 8.0}
    arguments["trials"] = trials if "trials" in family.required_additions else 1
    arguments["mu"] = np.full((2, ROW_COUNT), 0.5 if family.mean_support.upper == 1 else 1.5)
    responses = family.draw_responses(rng, arguments)
    if family.support.is_discrete:
        responses[:, :2] = 0, 1
    responses[:, 2:][rng.random((2, ROW_COUNT - 2)) < 0.2 * (seed % 2)] = np.nan
    censored = rng.choice([-1, 0, 0, 1], ROW_COUNT)
    if family.mean_support.upper == 1 and family.support.is_discrete:
        censored[(responses == arguments["trials"]).any(axis=0)] = 0  # no value lies above these
    columns = {
        "x": rng.permutation(np.linspace(0.25, 4, ROW_COUNT)),
        "z": rng.normal(size=ROW_COUNT),
        "w": rng.uniform(0.5, 2, ROW_COUNT),
        "error": rng.uniform(0, 1, ROW_COUNT),
        "state": rng.permutation(np.resize(list("AB"), ROW_COUNT)),
        "id": np.resize(list("abc"), ROW_COUNT),
        "arm": np.resize(list("AAB"), ROW_COUNT),
        "site": np.resize(list("pqrs"), ROW_COUNT),
    }
    y, v = responses
    return pd.DataFrame({"y": y, "v": v, "n": trials, "censored": censored, **columns})


def draw_optional(rng, options, probability=1 / 3):
    """Return a list with one of `options`, or an empty list."""
    return [rng.choice(options)] if options and rng.random() < probability else []


def draw_formulas(rng, family, link):
    optional_additions = sorted(family.additions - family.required_additions)
    additions = [ADDITION_TERMS[name] for name in optional_additions if rng.random() < 0.25]
    allows_lags = link == family.links[0] and ADDITION_TERMS["cens"] not in additions
    has_offsets, scale_dpars = rng.random() < 0.25, family.dpar_names[:1]
    series = rng.choice(["", ", series = id", ", series = site, threshold = 0.3"])
    formulas, mean = [], ""
    for segment in range(rng.choice([1, 2, 2, 2, 3, 3, 4])):
        reused = [f"0 + same({term})" for term in mean.split(" + ") if term in ("x", "z")]
        mean = rng.choice([*JOINED_TERMS, *reused, *MEAN_TERMS] if segment else MEAN_TERMS)
        locations = draw_optional(rng, LOCATION_TERMS, 0.6 if segment else 0)
        terms = [*(f"cp({text}{rng.choice(TRANSITIONS)})" for text in locations), mean]
        terms += draw_optional(rng, OFFSETS, has_offsets) + draw_optional(rng, GROUP_TERMS, 0.2)
        terms += [f"{d}({text})" for d in scale_dpars for text in draw_optional(rng, SCALE_TERMS)]
        if lags := draw_optional(rng, LAGS, 0.2 * allows_lags):
            terms.append(lags[0].format(series))
            series = ""
        formulas.append("~ " + " + ".join(terms))
    additions += ["trials(n)"] * ("trials" in family.required_additions)
    response = "cbind(y, v)" if rng.random() < 0.25 else "y"
    left_side = f"{response} | {' + '.join(additions)}" if additions else response
    return [f"{left_side} {formulas[0]}", *formulas[1:]]


def draw_priors(rng, model):
    prior, parents = {}, []
    for parameter in model.parameters:
        name, options = parameter.name, []
        if name in CHANGE_POINT_PRIORS and "dirichlet" not in str(prior):
            options = CHANGE_POINT_PRIORS[name]
        elif parameter.is_positive:
            options = POSITIVE_PRIORS if parameter.dpar != "nu" else []
        elif parameter.role == "correlation":
            options = ["lkj(2.5)", "lkj(0.7)"]
        elif parameter.role.endswith("coefficient") and "Intercept" not in name:
            options = [text.format(parent) for text in DEPENDENT_PRIORS for parent in parents]
            options += SIGNED_PRIORS
        for value in draw_optional(rng, options):
            prior[name] = value
            parents = [name] if parameter.role.endswith("coefficient") else parents
    return prior


def draw_case(seed):
    """Return a random case. Raises `McpError` for the few combinations that are invalid."""
    rng = random.Random(seed)
    family, link = rng.choice(FAMILY_LINKS)
    formulas = draw_formulas(rng, FAMILIES[family], link)
    arguments = {"model": formulas, "family": family, "link": link}
    if len(formulas) > 1 and rng.random() < 0.3:
        arguments["min_segment"] = rng.choice([0.3, 0.3, "2 rows"])
    return Case(arguments | {"prior": draw_priors(rng, Case(arguments, seed).model)}, seed)


@st.composite
def generate_cases(draw):
    # One seed per case: a few examples then cover more features than drawn choices would.
    try:
        return draw_case(draw(st.integers(0, 2**32 - 1)))
    except pymcp.McpError:
        reject()
