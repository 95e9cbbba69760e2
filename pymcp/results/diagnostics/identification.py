"""Change points that the data do not locate."""

import numpy as np

from pymcp.compiler.compiled_model import CompiledModel
from pymcp.errors import format_list
from pymcp.model.change_points import ChangePoint
from pymcp.model.draws import ParameterValues, split_by_parameter
from pymcp.model.locations import compute_location, find_location_cells
from pymcp.model.parameters import Distribution
from pymcp.model.spec import Model
from pymcp.priors.sampling import draw_prior
from pymcp.typing import FloatArray

_BIN_COUNT, _TAIL_BIN_COUNT = 20, 2  # bins of equal mass per change point; a region holds 90%
_MAX_FRACTION_OF_PRIOR = 0.55
# A surplus change point swaps labels with a real one, which halves the region of each.
_MAX_FRACTION_IF_SURPLUS, _MIN_SURPLUS_FRACTION_OF_RANGE = 0.25, 0.45
_MIN_DISTINCT_X = 3  # no data can locate a jump within one gap
_PRIOR_DRAW_COUNT = 400


def diagnose_identification(compiled: CompiledModel, values: ParameterValues) -> list[str]:
    """Name the change points whose posterior covers a large part of their prior's region."""
    model, x = compiled.model, compiled.model.rows.x
    locations = {
        point: _compute_mean_location(model, point, values)
        for point in model.change_points
        if isinstance(model.parameter[point.name].prior, Distribution)
    }
    if not locations:
        return []
    x_width = model.x_range[1] - model.x_range[0]
    has_surplus = len(locations) > 1 and (
        _measure_region(*locations.values()) > _MIN_SURPLUS_FRACTION_OF_RANGE * x_width
    )
    max_fraction = _MAX_FRACTION_IF_SURPLUS if has_surplus else _MAX_FRACTION_OF_PRIOR
    sizes = {
        point: size
        for point, draws in locations.items()
        if (size := _measure_region(draws)) > max_fraction * x_width / model.segment_count
        and len(np.unique(x[(draws.min() < x) & (x < draws.max())])) >= _MIN_DISTINCT_X
    }
    if not sizes:
        return []
    prior = split_by_parameter(
        model, draw_prior(model, _PRIOR_DRAW_COUNT, np.random.default_rng(0))
    )
    names = [
        point.name
        for point, size in sizes.items()
        if size > max_fraction * _measure_region(_compute_mean_location(model, point, prior))
    ]
    if not names:
        return []
    return [
        f"The data do not locate {format_list(names)}: the posterior covers much of the prior's "
        "range, so its mean or median is not evidence of a change there. The model may have too "
        "many segments. See plot(), and compare counts with pymcp.select."
    ]


def _compute_mean_location(model: Model, point: ChangePoint, values: ParameterValues) -> FloatArray:
    """Few groups leave the population's location uncertain even if each group's is precise."""
    if len(point.terms) == 1:
        return values[point.name]
    cells = find_location_cells(model, model.rows).rows
    cells = cells.take_rows(slice(None, None, 1 + len(cells) // 1000))
    return compute_location(point, cells, values).mean(axis=0)


def _measure_region(*locations: FloatArray) -> float:
    """Return the total length of a highest-density region, which may be several intervals.

    Several change points are pooled, and the region is that of the most diffuse unit of mass.
    """
    ordered = np.sort(np.concatenate(locations))
    ranks = np.linspace(0, len(ordered) - 1, _BIN_COUNT * len(locations) + 1).astype(int)
    widths = np.sort(np.diff(ordered[ranks]))
    return float(widths[-_BIN_COUNT : -_TAIL_BIN_COUNT - len(locations) + 1].sum())
