"""An array that records NumPy's elementwise operations, to run them later as one compiled pass.

The predictors and families stay plain NumPy code. Given deferred draws, they build a graph in which
constants are folded, so that segments which no row of a chunk can be in cost nothing. Operations
that the interpreter lacks run in NumPy. Unlike in NumPy, a constant 0 times infinity is 0.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import special

from pymcp.results.prediction.deferred import interpreter as ops
from pymcp.results.prediction.deferred.graph import Leaf, Node, Operation, compute_shape

_MAX_UNROLLED_POWER = 8
_GAMMA_ARGUMENT_RANGE = 1e-100, 1e100


class DeferredArray(NDArrayOperatorsMixin):
    """A matrix that broadcasts to rows by draws. `np.asarray` evaluates it."""

    ndim = 2

    def __init__(self, node: Node, dtype: type = float) -> None:
        self.node, self.dtype = node, np.dtype(dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.node.shape

    def astype(self, dtype: type) -> DeferredArray:
        return DeferredArray(self.node) if dtype is float else defer_array(np.asarray(self, dtype))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if isinstance(self.node, Operation):
            self.node = Leaf(self.node.evaluate())
        return np.array(self.node.evaluate(), dtype or self.dtype, copy=copy or None)

    def __getitem__(self, key: Any) -> DeferredArray:
        """Select rows. A vector of draws is already a row, so [None, :] changes nothing."""
        if isinstance(key, np.ndarray):
            return DeferredArray(Leaf(np.asarray(self), key))
        if key != (None, slice(None)):
            raise IndexError(f"A DeferredArray takes row indices or [None, :], not {key!r}.")
        return self

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            return _call_numpy(getattr(ufunc, method), operands, options)
        nodes = [_convert_to_node(operand) for operand in operands]
        if (folded := _fold_constants(ufunc, nodes)) is not None:
            return folded
        if min(compute_shape(nodes)) == 1 and all(isinstance(node, Leaf) for node in nodes):
            # It varies along one axis alone, once uniform columns are reduced to one row.
            reduced = [defer_array(x) if isinstance(x, np.ndarray) else x for x in operands]
            return _call_numpy(ufunc, reduced, {})
        if ufunc in _OPCODES:
            dtype = bool if ufunc is np.greater_equal else float
            return DeferredArray(Operation(_OPCODES[ufunc], *nodes), dtype)
        if ufunc in _REWRITES and (rewritten := _REWRITES[ufunc](*operands)) is not None:
            return rewritten
        return _call_on_distinct_rows(ufunc, operands)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function is np.atleast_2d and len(arguments) == 1:
            return self
        if function is np.broadcast_to and len(arguments) == 2:
            shape = tuple(arguments[1])
            return self if self.shape == shape else apply_opcode(ops.ADD, self, 0.0, shape=shape)
        if function is np.where and len(arguments) == 3:
            condition = _convert_to_node(arguments[0]).constant
            if condition is not None:
                return defer_array(arguments[1 if condition else 2])
        return _call_numpy(function, arguments, options)


def defer_array(array: Any) -> Any:
    """Wrap a scalar, a vector of draws or a matrix."""
    if isinstance(array, DeferredArray):
        return array
    dtype = bool if np.result_type(array) == np.bool_ else float
    return DeferredArray(_convert_to_node(array), dtype)


def apply_opcode(opcode: int, *operands: Any, shape: tuple[int, ...] | None = None) -> Any:
    return DeferredArray(Operation(opcode, *map(_convert_to_node, operands), shape=shape))


def is_at_least(operand: Any, limit: float) -> bool:
    """Return whether no element is below `limit`. Evaluate `operand` only if bounds cannot tell."""
    return bool(_convert_to_node(operand).bounds[0] >= limit or np.min(operand) >= limit)


def _convert_to_node(operand: Any) -> Node:
    if isinstance(operand, DeferredArray):
        return operand.node
    matrix = np.array(operand, float, copy=None, ndmin=2)
    is_uniform_column = matrix.shape[1] == 1 and (len(matrix) == 1 or (matrix == matrix[0]).all())
    return Leaf(matrix[:1] if is_uniform_column else matrix)


def _call_numpy(function: Callable[..., Any], arguments: Any, options: dict[str, Any]) -> Any:
    arrays = (np.asarray(a) if isinstance(a, DeferredArray) else a for a in arguments)
    result = function(*arrays, **options)
    return defer_array(result) if isinstance(result, np.ndarray) and result.ndim == 2 else result


def _call_on_distinct_rows(ufunc: np.ufunc, operands: Any) -> Any:
    """Call NumPy, once per distinct row if the rows differ only in data such as a count."""
    arrays = [np.asarray(defer_array(operand)) for operand in operands]
    by_row = [array for array in arrays if len(array) > 1]
    if not by_row or any(array.shape[1] > 1 for array in by_row):
        return defer_array(ufunc(*arrays))
    _, first_rows, codes = np.unique(
        np.hstack(by_row), return_index=True, return_inverse=True, axis=0
    )
    result = ufunc(*(array[first_rows] if len(array) > 1 else array for array in arrays))
    return DeferredArray(Leaf(result.astype(float), codes), result.dtype.type)


def _fold_constants(ufunc: np.ufunc, nodes: list[Node]) -> Any:
    """Return the result if constants or bounds determine it without a pass, or else None."""
    if ufunc is np.log and isinstance(nodes[0], Operation) and nodes[0].opcode == ops.EXP:
        return DeferredArray(nodes[0].operands[0])
    if len(nodes) != 2:
        return None
    left, right = nodes
    if ufunc in _IDENTITIES:
        if ufunc is np.multiply and 0 in (left.constant, right.constant):
            return defer_array(0.0)
        if right.constant == _IDENTITIES[ufunc]:
            return DeferredArray(left)
        if left.constant == _IDENTITIES[ufunc] and ufunc in (np.add, np.multiply):
            return DeferredArray(right)
    elif ufunc in (np.greater, np.greater_equal, np.less, np.less_equal):
        extremes = ufunc(left.bounds, right.bounds[::-1])
        if extremes[0] == extremes[1] and not np.isnan([left.bounds, right.bounds]).any():
            return defer_array(extremes[0])
    elif ufunc in (np.maximum, np.minimum):
        for smaller, larger in ((left, right), (right, left)):
            if smaller.bounds[1] <= larger.bounds[0]:
                return DeferredArray(larger if ufunc is np.maximum else smaller)
    return None


def _rewrite_power(base: Any, exponent: Any) -> Any:
    power = _convert_to_node(exponent).constant
    if power not in range(2, _MAX_UNROLLED_POWER + 1):
        return None
    result = base
    for _ in range(int(power or 0) - 1):
        result = result * base
    return result


def _is_gamma_argument(operand: Any) -> bool:
    values, (lower, upper) = np.asarray(operand), _GAMMA_ARGUMENT_RANGE
    return bool(lower < values.min() <= values.max() < upper)


def _rewrite_log_gamma(x: Any) -> Any:
    return apply_opcode(ops.LOG_GAMMA, x) if is_at_least(x, sys.float_info.min) else None


def _rewrite_log_beta(a: Any, b: Any) -> Any:
    # If neither varies along both axes, NumPy's call per distinct row is cheaper.
    shape = compute_shape([_convert_to_node(a), _convert_to_node(b)])
    is_full = any(min(_convert_to_node(operand).shape) > 1 for operand in (a, b))
    if not (is_full and _is_gamma_argument(a) and _is_gamma_argument(b)):
        return None
    first, second, total = (
        apply_opcode(ops.LOG_GAMMA_REMAINDER, x, shape=shape) for x in (a, b, a + b)
    )
    return first + second - total - a * np.log1p(b / a) - b * np.log1p(a / b)


_IDENTITIES: dict[np.ufunc, float] = {np.add: 0, np.subtract: 0, np.multiply: 1, np.divide: 1}
_OPCODES: dict[np.ufunc, int] = {
    np.add: ops.ADD,
    np.subtract: ops.SUBTRACT,
    np.multiply: ops.MULTIPLY,
    np.divide: ops.DIVIDE,
    np.maximum: ops.MAXIMUM,
    np.minimum: ops.MINIMUM,
    np.greater_equal: ops.GREATER_EQUAL,
    np.absolute: ops.ABSOLUTE,
    np.sqrt: ops.SQRT,
    np.exp: ops.EXP,
    np.log: ops.LOG,
    np.log1p: ops.LOG1P,
    special.expit: ops.EXPIT,
}
_REWRITES: dict[np.ufunc, Callable[..., Any]] = {
    np.positive: lambda x: x,
    np.negative: lambda x: -1.0 * x,
    np.square: lambda x: x * x,
    np.power: _rewrite_power,
    np.tanh: lambda x: 2.0 * special.expit(2.0 * x) - 1.0,
    special.gammaln: _rewrite_log_gamma,
    special.betaln: _rewrite_log_beta,
    special.xlogy: lambda x, y: apply_opcode(ops.MULTIPLY_UNLESS_ZERO, x, np.log(y)),
    special.xlog1py: lambda x, y: apply_opcode(ops.MULTIPLY_UNLESS_ZERO, x, np.log1p(y)),
}
