"""Packs of four floats, for loops so short that automatic vectorization costs more than it saves.

Packs support + - * / with each other and with numbers; packs of integers support + - << >>.
Without the JIT, a pack is a NumPy array.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, models, register_model, type_callable

from pymcp.numerics.numba_compat import define_intrinsic

PACK_SIZE = 4
_INDEX_TYPE = ir.IntType(32)


class Pack(types.Type):
    def __init__(self, element_type: Any) -> None:
        self.element_type = element_type
        super().__init__(f"pack({element_type})")


_FLOAT_PACK, _INTEGER_PACK = Pack(types.float64), Pack(types.int64)


@register_model(Pack)
class _PackModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pack: Pack) -> None:
        element_type = manager.lookup(pack.element_type).get_value_type()
        super().__init__(manager, pack, ir.VectorType(element_type, PACK_SIZE))


def _convert_value(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    """Cast a number to the type `target`, by repetition if that is a pack."""
    if isinstance(source, Pack):
        return value
    if not isinstance(target, Pack):
        return context.cast(builder, value, source, target)
    element = context.cast(builder, value, source, target.element_type)
    pack = builder.insert_element(context.get_value_type(target)(None), element, _INDEX_TYPE(0))
    return builder.shuffle_vector(pack, pack, ir.VectorType(_INDEX_TYPE, PACK_SIZE)(None))


def _convert_arguments(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    pairs = zip(arguments, signature.args, strict=True)
    return [_convert_value(context, builder, *pair, signature.return_type) for pair in pairs]


def _define_operator(function: Callable[..., Any], instructions: dict[Pack, str]) -> None:
    @type_callable(function)
    def create_typer(context: Any) -> Any:
        return lambda left, right: next((t for t in (left, right) if isinstance(t, Pack)), None)

    @lower_builtin(function, Pack, Pack)
    @lower_builtin(function, Pack, types.Number)
    @lower_builtin(function, types.Number, Pack)
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emit_instruction = getattr(builder, instructions[signature.return_type])
        return emit_instruction(*_convert_arguments(context, builder, signature, arguments))


_define_operator(operator.add, {_FLOAT_PACK: "fadd", _INTEGER_PACK: "add"})
_define_operator(operator.sub, {_FLOAT_PACK: "fsub", _INTEGER_PACK: "sub"})
_define_operator(operator.mul, {_FLOAT_PACK: "fmul"})
_define_operator(operator.truediv, {_FLOAT_PACK: "fdiv"})
_define_operator(operator.lshift, {_INTEGER_PACK: "shl"})
_define_operator(operator.rshift, {_INTEGER_PACK: "ashr"})


def _get_pack_pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    pointer_type = context.get_value_type(_FLOAT_PACK).as_pointer()
    return builder.bitcast(builder.gep(array.data, [index]), pointer_type)


@define_intrinsic(lambda array, start: array[start : start + PACK_SIZE].copy())
def load_pack(typing_context: Any, array: Any, start: Any) -> Any:
    """Return the pack at `start` of a contiguous array of floats."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_pack_pointer(context, builder, signature, arguments), align=8)

    return _FLOAT_PACK(array, start), generate_code


@define_intrinsic(lambda array, start, pack: np.copyto(array[start : start + PACK_SIZE], pack))
def store_pack(typing_context: Any, array: Any, start: Any, pack: Any) -> Any:
    """Store a pack, or four copies of a number, at `start` of a contiguous array of floats."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = _convert_value(context, builder, arguments[2], pack, _FLOAT_PACK)
        builder.store(value, _get_pack_pointer(context, builder, signature, arguments), align=8)
        return context.get_dummy_value()

    return types.none(array, start, pack), generate_code


@define_intrinsic(lambda left, right, first, second: np.where(left < right, first, second)[()])
def select_if_less(typing_context: Any, left: Any, right: Any, if_less: Any, otherwise: Any) -> Any:
    """Return `if_less` where `left < right`, else `otherwise`, for floats or packs."""
    argument_types = left, right, if_less, otherwise
    result_type = _FLOAT_PACK if _FLOAT_PACK in argument_types else types.float64

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = _convert_arguments(context, builder, signature, arguments)
        return builder.select(builder.fcmp_ordered("<", *values[:2]), *values[2:])

    return result_type(*argument_types), generate_code


@define_intrinsic(np.sqrt)
def compute_pack_sqrt(typing_context: Any, pack: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        name, function_type = (
            f"llvm.sqrt.v{PACK_SIZE}f64",
            ir.FunctionType(arguments[0].type, [arguments[0].type]),
        )
        function = builder.module.globals.get(name) or ir.Function(
            builder.module, function_type, name
        )
        return builder.call(function, arguments)

    return pack(pack), generate_code


@define_intrinsic(np.sum)
def sum_pack(typing_context: Any, pack: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b, c, d = (
            builder.extract_element(arguments[0], _INDEX_TYPE(i)) for i in range(PACK_SIZE)
        )
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return types.float64(pack), generate_code
