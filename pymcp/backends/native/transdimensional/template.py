"""`SegmentTemplate`: a first segment and one that repeats, in the form that the sampler covers."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from pymcp.backends.native.transdimensional.kernels.types import (
    BINOMIAL,
    COUNT,
    GAUSSIAN,
    MAX_LAG,
    Layout,
)
from pymcp.expressions.analysis import compute_affine_form
from pymcp.model.change_points import MinRowCountConstraint
from pymcp.model.data import ModelData
from pymcp.model.parameters import Distribution, Parameter
from pymcp.model.spec import Model, Response
from pymcp.model.terms import Term
from pymcp.model.transitions import ABRUPT
from pymcp.typing import FloatArray

LIKELIHOODS = {
    ("gaussian", "identity"): GAUSSIAN,
    ("student", "identity"): GAUSSIAN,
    ("lognormal", "identity"): GAUSSIAN,
    ("poisson", "log"): COUNT,
    ("negbinomial", "log"): COUNT,
    ("binomial", "logit"): BINOMIAL,
    ("bernoulli", "logit"): BINOMIAL,
}
_ADDITIONS = frozenset({"trials", "weights", "precision"})

type ColumnKey = tuple[int | None, int]  # a term's column and its power of x
INTERCEPT, SLOPE = (None, 0), (None, 1)


class UnsupportedModelError(Exception):
    """The model is valid, but the transdimensional sampler does not cover it."""


def require(condition: object, feature: str) -> None:
    if not condition:
        raise UnsupportedModelError(feature)


@dataclass(frozen=True, eq=False)
class SegmentTemplate:
    """A model with one change point, whose second segment stands for all later ones.

    Attributes:
        column_keys: The local columns, then the shared ones.
        centering: Maps the raw columns to those whose coefficients have independent priors.
        prior_means: By response, first or later segment, and column, with x scaled to [0, 1].
        user_parameters: The parameters whose priors the user has set.
        max_count: The largest number of change points, or None for no limit.
        averages_noise: Whether this is `noise="auto"`.
    """

    model: Model
    layout: Layout
    column_keys: tuple[ColumnKey, ...]
    centering: FloatArray
    prior_means: FloatArray
    prior_sds: FloatArray
    user_parameters: Collection[str]
    row_constraint: MinRowCountConstraint | None
    max_count: int | None
    averages_noise: bool

    @property
    def likelihood(self) -> int:
        return LIKELIHOODS[self.model.family.name, self.model.links["mu"]]

    def scale_x(self, x: FloatArray) -> FloatArray:
        x_min, x_max = self.model.x_range
        return (x - x_min) / (x_max - x_min)

    def build_columns(self, rows: ModelData) -> FloatArray:
        """Return the centered columns, as columns by rows."""
        x = self.scale_x(rows.x)
        raw = [x**power if c is None else rows.columns[c] for c, power in self.column_keys]
        return self.centering @ np.array(raw)

    def compute_offset(self, rows: ModelData) -> FloatArray:
        offsets = (rows.columns[offset.column] for offset in self.model.offsets)
        return sum(offsets, np.zeros(len(rows)))

    def get_parameter(self, response: Response, dpar: str) -> Parameter | None:
        """Return the first parameter of a dpar, if the model has that dpar."""
        name = next((term.parameter for term in response.terms if term.dpar == dpar), None)
        return None if name is None else self.model.parameter[name]


def build_template(
    model: Model,
    user_parameters: Collection[str],
    row_constraint: MinRowCountConstraint | None,
    max_count: int | None,
    averages_noise: bool,
) -> SegmentTemplate:
    """Analyze a model of two segments, or raise an `UnsupportedModelError`."""
    _check_features(model, user_parameters)
    has_segment_sigma = _check_other_dpars(model, user_parameters)
    analyses = [_MeanAnalysis(model, response, has_segment_sigma) for response in model.responses]
    first = analyses[0]
    # Under the stated priors, a level's prior mean would depend on the slope and the location.
    require(averages_noise or not (first.layout.stride and SLOPE in first.shared), "same(x)")
    require(all(np.array_equal(first.shifts, other.shifts) for other in analyses), "these priors")
    return SegmentTemplate(
        model=model,
        layout=first.layout,
        column_keys=first.keys,
        centering=np.linalg.inv(np.eye(len(first.keys)) - first.shifts).T,
        prior_means=np.array([analysis.means for analysis in analyses]),
        prior_sds=np.array([analysis.sds for analysis in analyses]),
        user_parameters=user_parameters,
        row_constraint=row_constraint,
        max_count=max_count,
        averages_noise=averages_noise,
    )


def _check_features(model: Model, user_parameters: Collection[str]) -> None:
    (point,) = model.change_points
    require((model.family.name, model.links["mu"]) in LIKELIHOODS, "this family and link")
    require(model.rows.additions.keys() <= _ADDITIONS, "se() and cens()")
    require(len(point.terms) == 1 and point.transition == ABRUPT, "terms in cp()")
    require(not model.blocks, "group effects")
    require(all(model.parameter[name].segment == 1 for name in user_parameters), "these priors")
    spans = {(offset.dpar, offset.first_segment, offset.last_segment) for offset in model.offsets}
    require(spans <= {("mu", 1, 2)}, "these offsets")
    if arma := model.arma:
        require(arma.ar_order <= MAX_LAG and not arma.ma_order, "these lags")
        require(arma.series_col is None, "several series")
        is_discrete = model.family.support.is_discrete
        require(not (is_discrete and len(model.latent_rows)), "lags of missing counts")


def _check_other_dpars(model: Model, user_parameters: Collection[str]) -> bool:
    """Require constant dpars beside `mu`, except that sigma may have a level per segment."""
    has_segment_sigma = "sigma" in model.dpars and model.dpars["sigma"].is_modeled
    for response in model.responses:
        for dpar in model.dpars.values():
            terms = [term for term in response.terms if term.dpar == dpar.name != "mu"]
            names = {term.parameter for term in terms}
            require(all(_get_key(term) == INTERCEPT for term in terms), f"terms in {dpar.name}")
            require(not any(model.parameter[name].parents for name in names), "these priors")
            if dpar.name == "sigma" and has_segment_sigma:
                require(len(names) == 2 and names.isdisjoint(user_parameters), "this sigma()")
            elif terms:
                is_constant = len(names) == 1 and terms[-1].last_segment == 2
                require(is_constant and dpar.link == "identity", f"changes in {dpar.name}")
    return has_segment_sigma


def _get_key(term: Term) -> ColumnKey:
    return term.column, term.power


class _MeanAnalysis:
    """The layout and the normal priors of one response's `mu`."""

    def __init__(self, model: Model, response: Response, has_segment_sigma: bool) -> None:
        self._model = model
        terms = [term for term in response.terms if term.dpar == "mu"]
        require(all(not t.power or _get_key(t) == SLOPE for t in terms), "these x-terms")
        first, later = (
            {_get_key(t): t.parameter for t in terms if t.first_segment == k} for k in (1, 2)
        )
        require(INTERCEPT in first, "a first segment without an intercept")
        self.shared = [key for key in first if later.get(key) == first[key]]
        if INTERCEPT not in later and later.keys() == set(self.shared):
            self.shared.insert(0, INTERCEPT)  # the mean does not change
            later[INTERCEPT] = first[INTERCEPT]
        local = self._find_local_keys(first, later)
        require(local or has_segment_sigma, "segments that do not differ")
        self.keys = (*local, *self.shared)
        is_joined = INTERCEPT not in later
        require(not is_joined or local == [INTERCEPT, SLOPE], "these joined segments")
        self.layout = Layout(
            local_count=len(local),
            shared_count=len(self.shared),
            stride=len(local) - is_joined,
            end_offset=len(local) - 1 if SLOPE in local else 0,
            first_has_slope=SLOPE in local and SLOPE in first,
            later_has_slope=SLOPE in local and SLOPE in later,
            has_segment_sigma=has_segment_sigma,
        )
        self.means, self.sds = np.zeros((2, len(self.keys))), np.ones((2, len(self.keys)))
        self.shifts = self._read_priors(0, first)
        later_shifts = self._read_priors(1, later)
        indices = [index for index, key in enumerate(local) if key in later]
        require(np.allclose(self.shifts[indices], later_shifts[indices], atol=0), "these priors")
        require(not self.shifts[len(local) :, : len(local)].any(), "these interactions")
        require(not self.shifts[:, 0].any(), "these priors")

    def _find_local_keys(
        self, first: dict[ColumnKey, str], later: dict[ColumnKey, str]
    ) -> list[ColumnKey]:
        own_keys = [[key for key in keys if key not in self.shared] for keys in (first, later)]
        if INTERCEPT in self.shared:
            require(not any(own_keys), "same(1)")
            return []
        covariates = [[key for key in keys if key[0] is not None] for keys in own_keys]
        require(set(covariates[0]) == set(covariates[1]), "a covariate in only some segments")
        has_slope = any(SLOPE in keys for keys in own_keys)
        return [INTERCEPT, *covariates[0], *[SLOPE] * has_slope]

    def _read_priors(self, kind: int, names: dict[ColumnKey, str]) -> FloatArray:
        """Fill in the means and SDs. Return the weight of each coefficient in the others' means."""
        indices = {name: self.keys.index(key) for key, name in names.items()}
        shifts = np.zeros((len(self.keys), len(self.keys)))
        for name, index in indices.items():
            prior = self._model.parameter[name].prior
            if not isinstance(prior, Distribution) or prior.name != "dnorm":
                raise UnsupportedModelError("priors other than dnorm()")
            mean, sd = compute_affine_form(prior.arguments[0]), prior.arguments[1]
            is_unbounded = (prior.lower, prior.upper) == (-np.inf, np.inf)
            if not (
                mean and mean[1].keys() <= indices.keys() and isinstance(sd, float) and is_unbounded
            ):
                raise UnsupportedModelError("these priors")
            self.means[kind, index], self.sds[kind, index] = mean[0], sd
            for other, weight in mean[1].items():
                shifts[index, indices[other]] = weight
        if SLOPE in names:
            # The columns measure x from the segment's start, which the default prior does too.
            slope, (x_min, x_max) = self.keys.index(SLOPE), self._model.x_range
            is_centered = shifts[0, slope] == -x_min and not shifts[1:, slope].any()
            require(kind == 1 or is_centered, "these priors")
            require(not shifts[slope].any(), "these priors")
            shifts[:, slope] = 0.0
            self.means[kind, slope] *= x_max - x_min
            self.sds[kind, slope] *= x_max - x_min
        return shifts
