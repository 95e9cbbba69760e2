"""The priors of group deviations as PyMC statements."""

from collections.abc import Collection

import numpy as np

from pymcp.backends.codegen.context import CodeContext
from pymcp.backends.codegen.group_effects import get_sampled_identifier, render_reported_deviations
from pymcp.backends.codegen.locations import LocationRenderer
from pymcp.backends.pymc.syntax import get_group_dim, render_call
from pymcp.distributions.lkj import compute_partial_shape
from pymcp.expressions.rendering import render_number
from pymcp.model.change_points import ChangePoint
from pymcp.model.group_centering import collect_shifts
from pymcp.model.parameters import GroupBlock


def generate_group_priors(
    context: CodeContext, locations: LocationRenderer, centered_blocks: Collection[GroupBlock]
) -> list[str]:
    """NUTS moves the deviations of `centered_blocks` as they are, and others in units of SD."""
    model, lines = context.model, []
    for point in model.change_points:
        if point.deviation is not None:
            lines += ["", *_generate_locations(locations, point)]
    for block in model.blocks:
        lines += ["", *_generate_block(context, block, block in centered_blocks)]
    for name, text in render_reported_deviations(context).items():
        dims = f"dims={get_group_dim(context, model.parameter[name].group_col)!r}"
        identifier = context.identifiers.get_parameter(name)
        lines += render_call(identifier, "pm.Deterministic", repr(name), text, dims)
    return lines


def get_sampled_name(context: CodeContext, deviation: str) -> str:
    """Return the name of the PyMC variable that has the prior of `deviation`."""
    is_shifted = deviation in collect_shifts(context.model)
    return get_sampled_identifier(context, deviation) if is_shifted else deviation


def _generate_locations(locations: LocationRenderer, point: ChangePoint) -> list[str]:
    assert point.deviation is not None
    assert point.sd is not None
    context = locations.context
    intercept, deviation, sd = map(
        context.identifiers.get_parameter, (point.name, point.deviation, point.sd)
    )
    sides = zip(("lower", "upper"), locations.render_base_bounds(point), strict=True)
    bounds = [f"{side}={text} - {intercept}" for side, text in sides if text]
    return [
        *render_call(
            deviation,
            "pm.TruncatedNormal" if bounds else "pm.Normal",
            *(repr(point.deviation), f"mu=0, sigma={sd}", *bounds),
            *(f"dims={get_group_dim(context, point.group_col)!r}", "default_transform=None"),
        ),
        f"{locations.render_base(point, '')} = {intercept} + {deviation}",
    ]


def _generate_block(context: CodeContext, block: GroupBlock, is_centered: bool) -> list[str]:
    get_identifier, dimension = context.identifiers.get_parameter, len(block.sds)
    sds = ", ".join(map(get_identifier, block.sds))
    targets = ", ".join(get_sampled_identifier(context, name) for name in block.deviations)
    names = [get_sampled_name(context, name) for name in block.deviations]
    options = [f"dims={get_group_dim(context, block.group_col)!r}"]
    options += [] if is_centered else ["default_transform=NonCentered()"]
    if block.correlation is None:
        return render_call(targets, "pm.Normal", repr(names[0]), f"mu=0, sigma={sds}", *options)
    partials, root, pair_dim = (
        get_identifier(block.correlation, suffix) for suffix in ("share", "root", "pair")
    )
    columns, dims = np.triu_indices(dimension, 1)[0].tolist(), f"dims={pair_dim!r}"
    shapes = [compute_partial_shape(block.lkj_shape, dimension, column) for column in columns]
    correlations = f"({root} @ {root}.T)[np.triu_indices({dimension}, 1)]"
    # pm.LKJCorr draws with a scan, whose compilation slows every initial point and prior draw.
    return [
        f"# LKJ({render_number(block.lkj_shape)}), by independent partial correlations.",
        *render_call(partials, "pm.Beta", repr(partials), f"alpha={shapes}, beta={shapes}", dims),
        f"{root} = build_cholesky_factor(2 * {partials} - 1, {dimension})",
        *render_call("", "pm.Deterministic", repr(block.correlation), correlations, dims),
        *render_call(targets, "add_correlated_deviations", repr(names), f"[{sds}]", root, *options),
    ]
