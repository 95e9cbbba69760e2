"""The priors of group deviations as JAGS relations."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from pymcp.backends.codegen.context import CodeContext
from pymcp.backends.codegen.group_effects import (
    compute_partial_correlations,
    get_sampled_identifier,
    render_reported_deviations,
)
from pymcp.backends.codegen.locations import LocationRenderer
from pymcp.backends.jags.syntax import Fragment, join_fragments, render_loop
from pymcp.distributions.lkj import compute_partial_shape
from pymcp.expressions.rendering import render_number
from pymcp.model.change_points import ChangePoint
from pymcp.model.draws import ParameterValues
from pymcp.model.parameters import GroupBlock
from pymcp.priors.sampling import build_correlation_matrices
from pymcp.typing import FloatArray


def generate_group_priors(context: CodeContext, locations: LocationRenderer) -> Fragment:
    """The node functions take values whose deviations are shifted, as `apply_shifts` does."""
    model = context.model
    fragments = [_generate_locations(locations, p) for p in model.change_points if p.deviation]
    for block in model.blocks:
        generate = _generate_correlated if block.correlation else _generate_independent
        fragments.append(generate(context, block))
    for name, text in render_reported_deviations(context).items():
        relation = Fragment([f"{context.identifiers.get_parameter(name)}[g] <- {text}"])
        fragments.append(_loop_over_levels(context, model.parameter[name].group_col, relation))
    return join_fragments(fragments)


def _loop_over_levels(context: CodeContext, group_col: str | None, body: Fragment) -> Fragment:
    assert group_col is not None
    level_count = context.identifiers.get_group(group_col, "count")
    return replace(
        body,
        lines=["", *render_loop("g", f"1:{level_count}", body.lines)],
        data={level_count: len(context.model.levels[group_col])},
    )


def _generate_locations(locations: LocationRenderer, point: ChangePoint) -> Fragment:
    """The stochastic node is the location of a level's first cell, which the data determine."""
    context, deviation = locations.context, point.deviation
    assert deviation is not None
    assert point.sd is not None
    get_identifier = context.identifiers.get_parameter
    base, intercept = locations.render_base(point, "[g]"), get_identifier(point.name)
    node, shift, lines = locations.render_base(point, ""), "", []
    if point.covariate_terms:
        node, effect = get_identifier(deviation, "anchor"), get_identifier(deviation, "effect")
        effects = locations.render_cell_effects(
            point, "[1, g]" if locations.has_cell_axis else "[g]"
        )
        shift = f" + {effect}[g]"
        lines = [f"{effect}[g] <- {' + '.join(effects)}", f"{base} <- {node}[g] - {effect}[g]"]
    lower, upper = (bound + shift if bound else "" for bound in locations.render_base_bounds(point))
    relation = f"{node}[g] ~ dnorm({intercept}{shift}, {get_identifier(point.sd)}^-2)"
    lines.insert(0, f"{relation} T({lower}, {upper})" if lower or upper else relation)
    lines.append(f"{get_identifier(deviation)}[g] <- {base} - {intercept}")

    def compute_node(values: ParameterValues) -> FloatArray:
        total = values[point.name] + values[deviation]
        for term in point.terms:
            if term.column is not None:
                cells = locations.cell_arrays[context.identifiers.get_column(term.column, "cells")]
                total = total + np.outer(np.atleast_2d(cells)[0], values[term.parameter])
        return total

    return _loop_over_levels(context, point.group_col, Fragment(lines, nodes={node: compute_node}))


def _generate_independent(context: CodeContext, block: GroupBlock) -> Fragment:
    (deviation,), (sd,) = block.deviations, block.sds
    node = get_sampled_identifier(context, deviation)
    relation = f"{node}[g] ~ dnorm(0, {context.identifiers.get_parameter(sd)}^-2)"
    body = Fragment([relation], nodes={node: lambda values: values[deviation]})
    return _loop_over_levels(context, block.group_col, body)


def _generate_correlated(context: CodeContext, block: GroupBlock) -> Fragment:
    """LKJ as independent partial correlations (Lewandowski, Kurowicka and Joe 2009, 2.4)."""
    assert block.correlation is not None
    get_identifier, dimension = context.identifiers.get_parameter, len(block.sds)
    correlation, partial, root, noise = (
        get_identifier(block.correlation, suffix) for suffix in ("", "share", "root", "noise")
    )

    def render_remaining_norm(row: int, column: int) -> str:
        squares = [f"{root}[{row}, {earlier}]^2" for earlier in range(1, column)]
        return f"sqrt(1 - {' - '.join(squares)})" if squares else "1"

    lines = ["", "# LKJ, by partial correlations. `root` is the matrix's Cholesky factor."]
    for index, (column, row) in enumerate(combinations(range(1, dimension + 1), 2), start=1):
        shape = render_number(compute_partial_shape(block.lkj_shape, dimension, column - 1))
        scale = f" * {render_remaining_norm(row, column)}" if column > 1 else ""
        products = (f"{root}[{column}, {k}] * {root}[{row}, {k}]" for k in range(1, column + 1))
        lines += [
            f"{partial}[{index}] ~ dbeta({shape}, {shape})",
            f"{root}[{row}, {column}] <- (2 * {partial}[{index}] - 1){scale}",
            f"{correlation}[{index}] <- {' + '.join(products)}",
        ]
    level_lines = []
    for row, (deviation, sd) in enumerate(zip(block.deviations, block.sds, strict=True), start=1):
        lines.append(f"{root}[{row}, {row}] <- {render_remaining_norm(row, row)}")
        total = " + ".join(f"{root}[{row}, {k}] * {noise}[g, {k}]" for k in range(1, row + 1))
        level_lines += [
            f"{noise}[g, {row}] ~ dnorm(0, 1)",
            f"{get_sampled_identifier(context, deviation)}[g] <- {get_identifier(sd)} * ({total})",
        ]
    nodes = {
        partial: lambda values: compute_partial_correlations(block, values) / 2 + 0.5,
        noise: lambda values: _compute_standard_noise(block, values),
    }
    loop = _loop_over_levels(context, block.group_col, Fragment(level_lines))
    return join_fragments([Fragment(lines, nodes=nodes), loop])


def _compute_standard_noise(block: GroupBlock, values: ParameterValues) -> FloatArray:
    """Return the independent normals behind a block's deviations: levels by terms by draws."""
    pairs = zip(block.deviations, block.sds, strict=True)
    scaled = np.stack([values[deviation] / values[sd] for deviation, sd in pairs])
    factors = np.linalg.cholesky(build_correlation_matrices(block, values))
    return np.linalg.solve(factors, scaled.transpose(2, 0, 1)).T.astype(float)
