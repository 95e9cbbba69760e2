"""The true values that are stored with simulated data, and whether an interval recovers them."""

import base64
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
from pandas.util import hash_array

from pymcp.compiler.compiled_model import CompiledModel
from pymcp.data.time_axis import MICROSECONDS_PER_DAY
from pymcp.model.spec import Model
from pymcp.model.transitions import ABRUPT
from pymcp.typing import FloatArray

ATTRIBUTE = "pymcp_simulation"


def record_true_values(
    compiled: CompiledModel, responses: FloatArray, values: Mapping[str, float]
) -> dict[str, Any]:
    """Return the JSON-compatible record that `simulate` stores in a frame's `attrs`."""
    return {
        "values": dict(values),
        "par_x": _format_x_name(compiled),
        "origin": _get_origin_microseconds(compiled),
        "response": _hash_responses(responses),
        "rows": base64.b64encode(_hash_rows(compiled, responses).tobytes()).decode(),
    }


def read_true_values(compiled: CompiledModel) -> dict[str, float]:
    """Return the values that the data were simulated from, unless a response has changed since.

    Rows may have been reordered, dropped or set to missing, if the model has the same x.
    """
    record, responses = compiled.data.attrs.get(ATTRIBUTE), compiled.model.rows.responses
    if not isinstance(record, dict):
        return {}
    if record["par_x"] != _format_x_name(compiled):
        if record["response"] != _hash_responses(responses):
            return {}
        # Locations along another x are not comparable.
        excluded = {n for p in compiled.model.parameters if p.change_point for n in p.scalar_names}
        return {name: value for name, value in record["values"].items() if name not in excluded}
    recorded_hashes = _decode_hashes(record["rows"])
    hashes, counts = np.unique(_hash_rows(compiled, responses), return_counts=True)
    starts, ends = (np.searchsorted(recorded_hashes, hashes, side) for side in ("left", "right"))
    if not len(hashes) or (counts > ends - starts).any():
        return {}
    days = (_get_origin_microseconds(compiled) - record.get("origin", 0)) / MICROSECONDS_PER_DAY
    return _shift_origin(compiled, record["values"], days)


def is_jump(model: Model, index: int) -> bool:
    """Return whether any dpar can be discontinuous at change point `index`."""
    return model.change_points[index - 1].transition == ABRUPT and any(
        term.last_segment == index or (term.first_segment == index + 1 and not term.power)
        for term in model.terms
    )


def overlaps_true_gap(x: FloatArray, true_location: float, lower: float, upper: float) -> bool:
    """Return whether the interval reaches the gap between observed x that holds the true jump."""
    return bool(np.sum(x < lower) <= np.sum(x < true_location) <= np.sum(x < upper))


@lru_cache(maxsize=1)  # every series of `fit_many` has the same record
def _decode_hashes(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), "<u4")


def _shift_origin(
    compiled: CompiledModel, values: Mapping[str, float], days: float
) -> dict[str, float]:
    """Count locations from an origin `days` later, and drop the other values that it changes."""
    model = compiled.model
    if not days:
        return dict(values)
    if compiled.par_x in compiled.find_used_columns(model.terms):  # as in sin(x)
        return {}
    sloped_dpars = {term.dpar for term in model.terms if term.first_segment == 1 and term.power}
    shifts = {point.name: days for point in model.change_points}
    return {
        name: values[name] - shifts.get(name, 0)
        for p in model.parameters
        for name in p.scalar_names
        if name in values and not (p.segment == 1 and p.dpar in sloped_dpars)
    }


def _format_x_name(compiled: CompiledModel) -> str | None:
    return compiled.par_x and compiled.axis.format_name(compiled.par_x)


def _get_origin_microseconds(compiled: CompiledModel) -> int:
    """Return the first date in microseconds since 1970, or 0 if x holds no dates."""
    origin = compiled.axis.origin
    return 0 if origin is None else int(origin.as_unit("us").to_datetime64().astype(np.int64))


def _hash_responses(responses: FloatArray) -> str:
    """Return a hash that does not depend on the order of the rows."""
    return f"{int(hash_array(responses.ravel() + 0.0).sum()):016x}"


def _hash_rows(compiled: CompiledModel, responses: FloatArray) -> np.ndarray:
    """Return the sorted hashes of each observed response with its x."""
    is_observed = ~np.isnan(responses)
    x = np.broadcast_to(compiled.model.rows.x, responses.shape)[is_observed]
    if compiled.axis.is_date:  # a date must hash alike whichever is the first in the data
        x = np.rint(x * MICROSECONDS_PER_DAY) + _get_origin_microseconds(compiled)
    # Adding 0.0 turns -0.0 into 0.0.
    combined = hash_array(responses[is_observed] + 0.0) + np.uint64(3) * hash_array(x + 0.0)
    return np.sort(hash_array(combined).astype("<u4"))
