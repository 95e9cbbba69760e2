"""Posterior probabilities and Bayes factors of statements about the parameters."""

from collections.abc import Sequence
from functools import cached_property, reduce

import numpy as np
import pandas as pd
from scipy import special

from pymcp.errors import McpError, format_list, prefix_errors, warn
from pymcp.expressions.analysis import apply_operator, compute_affine_form
from pymcp.expressions.nodes import (
    Expression,
    Operation,
    Reference,
    collect_references,
    evaluate_expression,
)
from pymcp.model.draws import ParameterValues
from pymcp.model.parameters import Distribution
from pymcp.model.spec import Model
from pymcp.priors.sampling import draw_prior
from pymcp.results.comparison import savage_dickey
from pymcp.results.comparison.evidence import LogEvidence, estimate_model_evidence
from pymcp.results.state import FitState
from pymcp.results.summary.intervals import STATISTICS, summarize_draws
from pymcp.runtime import create_generator
from pymcp.syntax.ast import Comparison, Logical
from pymcp.syntax.parser import parse_hypothesis
from pymcp.typing import FloatArray, Seed
from pymcp.validation import check_width

PRIOR_DRAW_COUNT = 40_000
MAX_PRIOR_VALUE_COUNT = 10**7  # keeps the memory near that of the posterior with many groups
MIN_EVENT_COUNT = 10  # to estimate a probability from draws
COMPARISONS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}


def hypothesis(
    fit: FitState,
    hypotheses: str | Sequence[str],
    width: float = 0.95,
    *,
    prior: bool = False,
    seed: Seed = 0,
) -> pd.DataFrame:
    """Compute the probability of each hypothesis, and the Bayes factor in its favor.

    With `<`, `>`, `&`, `|` and `!`, the Bayes factor is the posterior odds over the prior odds.
    With `=`, it is the Savage-Dickey ratio, and `prob` assumes even prior odds. That ratio is
    within a factor of 1.5, or NaN with a warning that gives the reason.

    Args:
        hypotheses: A statement about the parameters, or a list of them.
        width: The probability of the interval from `lower` to `upper`.
        prior: Describe the prior draws, with no Bayes factor.
        seed: For any further draws that a Bayes factor needs.

    Returns:
        A row per hypothesis: `mean`, `sd`, `lower` and `upper` of the left side minus the right,
        `prob` and `BF`.

    Example:
        >>> fit.hypothesis(["cp_1 > 30 & x_2 < 0", "x_2 = 0"])
    """
    texts = read_texts("hypotheses", hypotheses, example="cp_1 > 30")
    width = check_width(width)
    tester, rows = HypothesisTester(fit, prior, create_generator(seed)), []
    for text in texts:
        node, statistics = parse_hypothesis(text), [np.nan] * len(STATISTICS)
        with prefix_errors("Hypothesis"):
            if isinstance(node, Comparison):
                differences = _evaluate_difference(fit, node, tester.draws)
                statistics = summarize_draws(differences[None], width)[0]
            if isinstance(node, Comparison) and node.operator == "=":
                rows.append([text, *statistics, *tester.test_equality(node)])
            else:
                rows.append([text, *statistics, *tester.test_direction(node)])
    return pd.DataFrame(rows, columns=["hypothesis", *STATISTICS, "prob", "BF"])


def compute_posterior_probability(fit: FitState, text: str) -> float:
    """Return the fraction of posterior draws in which a directional hypothesis holds."""
    node, draws = parse_hypothesis(text), split_by_scalar(fit.model, fit.get_draws().pooled)
    with prefix_errors("Hypothesis"), np.errstate(all="ignore"):
        return float(_evaluate_condition(fit, node, draws).mean())


def read_texts(name: str, value: object, example: str) -> list[str]:
    """Validate the argument `name`, which is one string or a non-empty list of them."""
    texts = [value] if isinstance(value, str) else value
    if not isinstance(texts, Sequence | np.ndarray | pd.Series) or not len(texts):
        raise McpError(f"{name} must be a string such as {example!r} or a list; got {value!r}.")
    return list(texts)


def split_by_scalar(model: Model, pooled: FloatArray) -> dict[str, FloatArray]:
    return dict(zip(model.scalar_names, pooled.T, strict=True))


def _build_difference(fit: FitState, node: Comparison) -> Expression:
    resolve = fit.compiled.resolve_expression
    difference = apply_operator("-", resolve(node.left), resolve(node.right))
    if not collect_references(difference):
        raise node.create_error("The comparison contains no parameter.")
    return difference


def _evaluate_difference(fit: FitState, node: Comparison, draws: ParameterValues) -> FloatArray:
    differences = evaluate_expression(_build_difference(fit, node), draws)
    if np.isnan(differences).any():
        raise node.create_error(
            "The comparison is undefined (NaN) for some posterior or prior draws, as is the log "
            "of a negative value."
        )
    return differences


def _evaluate_condition(
    fit: FitState, node: Comparison | Logical, draws: ParameterValues
) -> np.ndarray:
    if isinstance(node, Logical):
        operands = [_evaluate_condition(fit, operand, draws) for operand in node.operands]
        if node.operator == "!":
            return ~operands[0]
        return reduce(np.logical_and if node.operator == "&" else np.logical_or, operands)
    if node.operator == "=":
        raise node.create_error(
            "An equality holds in no draw. Use < or >, or pass it to hypothesis() on its own, "
            "without &, | or !."
        )
    return COMPARISONS[node.operator](_evaluate_difference(fit, node, draws), 0)


class HypothesisTester:
    """Computes `prob` and `BF`. Hypotheses share the prior draws and the marginal likelihood."""

    def __init__(self, fit: FitState, is_prior: bool, rng: np.random.Generator) -> None:
        self.fit, self.is_prior, self.rng = fit, is_prior, rng
        self.draws = split_by_scalar(fit.model, fit.get_draws(is_prior).pooled)

    @cached_property
    def prior_draws(self) -> dict[str, FloatArray]:
        model, stored = self.fit.model, self.fit.prior_draws
        draw_count = min(PRIOR_DRAW_COUNT, MAX_PRIOR_VALUE_COUNT // len(self.draws))
        draw_count = max(draw_count, len(self.fit.get_draws().pooled))
        pooled = stored.pooled if stored else draw_prior(model, draw_count, self.rng)
        return split_by_scalar(model, pooled)

    @cached_property
    def evidence(self) -> LogEvidence:
        return estimate_model_evidence(self.fit.model, self.rng, self.fit.thread_count)

    def test_direction(self, node: Comparison | Logical) -> tuple[float, float]:
        probability = _evaluate_condition(self.fit, node, self.draws).mean()
        if self.is_prior:
            return probability, np.nan
        is_true = _evaluate_condition(self.fit, node, self.prior_draws)
        true_count, false_count = is_true.sum(), (~is_true).sum()
        is_defined = true_count and false_count
        if min(true_count, false_count) < MIN_EVENT_COUNT:
            warn(
                f"{node.source!r} is true in {true_count:,} of {len(is_true):,} prior draws, so "
                f"`BF` is {'imprecise' if is_defined else 'undefined'}. `prob` is unaffected."
            )
        odds = probability / (1 - probability)
        return probability, odds * false_count / true_count if is_defined else np.nan

    def test_equality(self, node: Comparison) -> tuple[float, float]:
        difference = _substitute_derived(self.fit.model, _build_difference(self.fit, node))
        if (affine_form := compute_affine_form(difference)) is None:
            raise node.create_error(
                "'=' requires a sum of parameters times numbers, such as 'x_1 = 2 * x_2': the "
                "Bayes factor of a nonlinear expression depends on how it is written."
            )
        contrast = savage_dickey.Contrast(*affine_form)
        if not contrast.weights or not np.ptp(contrast.evaluate(self.draws)) > 0:
            raise node.create_error("The contrast does not vary, so there is nothing to test.")
        if self.is_prior:
            return np.nan, np.nan
        try:
            log_factor = self._estimate_log_bayes_factor(contrast)
        except savage_dickey.ZeroPriorDensityError:
            raise node.create_error(
                "The prior density at this value is zero. Use < or >."
            ) from None
        except savage_dickey.InestimableError as reason:
            warn(
                f"The Bayes factor of {node.source!r} is NaN: the posterior draws near that value "
                f"do not determine it, and {reason}"
            )
            return np.nan, np.nan
        if defaults := [name for name in contrast.weights if self.fit.compiled.is_default(name)]:
            warn(
                f"The Bayes factor of {node.source!r} depends on the default prior of "
                f"{format_list(defaults)}: a wider prior favors equality. Set `prior` to the "
                "values that you expect if the equality is false."
            )
        return float(special.expit(log_factor)), float(np.exp(log_factor))

    def _estimate_log_bayes_factor(self, contrast: savage_dickey.Contrast) -> float:
        arguments, core_count = (self.fit.model, contrast, self.draws), self.fit.thread_count
        estimate = savage_dickey.estimate_from_densities(
            *arguments, self.prior_draws, self.rng, core_count
        )
        if estimate is not None:
            return estimate
        return savage_dickey.estimate_from_evidence(
            *arguments, lambda: self.evidence, self.rng, core_count
        )


def _substitute_derived(model: Model, expression: Expression) -> Expression:
    """Replace fixed and derived parameters in `expression` by their definitions."""
    if isinstance(expression, Operation):
        operands = (_substitute_derived(model, operand) for operand in expression.operands)
        return apply_operator(expression.operator, *operands)
    if isinstance(expression, Reference) and expression.name in model.parameter:
        prior = model.parameter[expression.name].prior
        if not isinstance(prior, Distribution | None):
            return _substitute_derived(model, prior)
    return expression
