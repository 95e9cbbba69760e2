"""The variables that stand for group effects: shifted deviations and partial correlations."""

import numpy as np

from pymcp.backends.codegen.context import CodeContext
from pymcp.expressions.analysis import apply_operator, build_sum
from pymcp.expressions.nodes import Reference
from pymcp.model.draws import ParameterValues
from pymcp.model.group_centering import collect_shifts, invert_shifts
from pymcp.model.parameters import GroupBlock
from pymcp.priors.sampling import build_correlation_matrices
from pymcp.typing import FloatArray


def get_sampled_identifier(context: CodeContext, deviation: str) -> str:
    """Return the identifier of the variable that has the prior of `deviation`."""
    is_shifted = deviation in collect_shifts(context.model)
    return context.identifiers.get_parameter(deviation, "shifted" if is_shifted else "")


def render_reported_deviations(context: CodeContext) -> dict[str, str]:
    """Render each shifted deviation in terms of the sampled variables, by parameter name."""

    def render_sampled(name: str) -> str:
        return get_sampled_identifier(context, name) + context.dialect.level_subscript

    texts = {}
    for name, weights in invert_shifts(collect_shifts(context.model)).items():
        addends = [
            ("+" if weight > 0 else "-", apply_operator("*", float(abs(weight)), Reference(other)))
            for other, weight in weights.items()
        ]
        texts[name] = context.render(build_sum(Reference(name), addends), render_sampled)
    return texts


def compute_partial_correlations(block: GroupBlock, values: ParameterValues) -> FloatArray:
    """Return an array of pairs by draws."""
    factors = np.linalg.cholesky(build_correlation_matrices(block, values))
    remaining = np.cumsum(factors[..., ::-1] ** 2, axis=-1)[..., ::-1]
    columns, rows = np.triu_indices(len(block.sds), 1)
    return (factors[:, rows, columns] / np.sqrt(remaining[:, rows, columns])).T
