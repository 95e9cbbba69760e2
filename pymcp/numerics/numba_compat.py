"""Kernel compilation. Every use of a private Numba interface is in this module.

With NUMBA_DISABLE_JIT=1 the same decorators run kernels in Python, with compiled semantics.
"""

import math
import pickle
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, cast

import numba
import numpy as np
from numba import extending
from numba.core import cgutils, types
from numba.core.caching import NullCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult
from numba.core.imputils import RefType, iternext_impl, lower_builtin
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.core.types import unliteral
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, lower_getattr_generic, models, register_model
from numba.misc.appdirs import AppDirs

from pymcp.numerics.cache import PACKAGE_CACHE_DIRECTORY, FileCache

_IS_JIT_DISABLED = bool(numba.config.DISABLE_JIT)  # type: ignore[attr-defined]


class _Record(np.void):  # type: ignore[misc]
    """An element of a structured array whose fields are attributes, as in compiled code."""

    def __getattribute__(self, name: str) -> Any:
        is_field = name in super().__getattribute__("dtype").names
        return self[name] if is_field else super().__getattribute__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


def _convert_to_numpy(value: Any) -> Any:
    """Give floats IEEE arithmetic and records attribute access, recursively through tuples."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_convert_to_numpy, value))
    if isinstance(value, np.ndarray) and value.dtype.names:
        return value.view((_Record, value.dtype))
    return np.float64(value) if isinstance(value, float) else value


def _interpret[Function: Callable[..., Any]](function: Function) -> Function:
    """Run a kernel in Python. Like compiled code, it yields inf or NaN instead of raising."""
    from scipy import special

    if isinstance(function.__globals__.get("math"), ModuleType):
        names = ("exp", "expm1", "log", "log1p", "log10", "sqrt", "sin", "cos", "tan")
        ufuncs = {name: getattr(np, name) for name in names} | {"lgamma": special.gammaln}
        function.__globals__["math"] = SimpleNamespace(vars(math) | ufuncs)

    @wraps(function)
    def call_interpreted(*arguments: Any) -> Any:
        with np.errstate(all="ignore"):
            return _convert_to_numpy(function(*_convert_to_numpy(arguments)))

    return cast(Function, call_interpreted)


class _LinkOnlyLibrary(JITCodeLibrary):
    """Code that is optimized and assembled only as part of an entry point.

    By default Numba does both for every kernel with all its callees, which is many times slower.
    """

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._final_module.data_layout

    def _optimize_final_module(self) -> None:
        return

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        # There is no machine code to hold a Python environment, and kernels use none.
        return SimpleNamespace(set_env=lambda *_: None)


class _LinkOnlyCompiler(Compiler):
    def define_pipelines(self) -> Any:
        codegen, name = self.state.targetctx.codegen(), self.state.func_id.func_qualname
        self.state.library = _LinkOnlyLibrary(codegen, name)
        return super().define_pipelines()


# Without reference counts, threads do not contend for the arrays that they share.
_OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "pipeline_class": _LinkOnlyCompiler,
}


def _compile[Function: Callable[..., Any]](
    function: Function, fastmath: set[str], forceinline: bool = False
) -> Function:
    if _IS_JIT_DISABLED:
        return _interpret(function)
    # An omitted option is inherited from whichever kernel first calls this one.
    dispatcher = numba.njit(**_OPTIONS, fastmath=fastmath, forceinline=forceinline)(function)
    resolve = dispatcher.get_call_template
    # Otherwise each literal argument, such as 0, would get a copy of the kernel.
    dispatcher.get_call_template = lambda args, kwargs: resolve([*map(unliteral, args)], kwargs)
    return cast(Function, dispatcher)


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that only other kernels call."""
    return _compile(function, fastmath={"contract"})


def inline[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel that is small enough to be inlined into its callers' loops."""
    return _compile(function, fastmath={"contract"}, forceinline=True)


def reduction[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a kernel whose sums may be reassociated, so that they vectorize."""
    return _compile(function, fastmath={"contract", "reassoc"})


class _DispatcherCache(NullCache):
    """Replaces Numba's cache, which ignores callees' source and unpickles stale indices."""

    def __init__(self, function: Any) -> None:
        directories = [PACKAGE_CACHE_DIRECTORY, Path(AppDirs("pymcp", False).user_cache_dir)]
        if override := numba.config.CACHE_DIR:  # type: ignore[attr-defined]
            directories.insert(0, Path(override, "pymcp"))
        self._files = FileCache(function.__module__, function.__qualname__, directories)
        self._constants = [cell.cell_contents for cell in function.__closure__ or ()]

    def _format_key(self, signature: Any, codegen: Any) -> str:
        versions = sys.version, numba.__version__, np.__version__
        options = numba.config.BOUNDSCHECK, codegen.magic_tuple()  # type: ignore[attr-defined]
        return repr((signature, self._constants, versions, options))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        payload = self._files.read(self._format_key(sig, target_context.codegen()))
        if payload is None:
            return None
        # Machine code needs only Numba's runtime. `refresh()` would also import its compiler.
        rtsys.initialize(target_context)
        return CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, sig: Any, cres: Any) -> None:
        if not cres.library.has_dynamic_globals:  # their addresses differ in another process
            self._files.write(self._format_key(sig, cres.codegen), dumps(cres._reduce()))


def entry_point[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk.

    The cache key holds the `repr` of closure variables, so they must be plain constants.
    """
    if _IS_JIT_DISABLED:
        return _interpret(function)
    options: dict[str, Any] = {"nogil": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    dispatcher: Any = numba.njit(**options)(function)
    dispatcher._cache = _DispatcherCache(function)
    return cast(Function, dispatcher)


def define_intrinsic(
    python_function: Callable[..., Any],
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Return Numba's `intrinsic` decorator, or one that substitutes `python_function`."""
    return (lambda _: python_function) if _IS_JIT_DISABLED else extending.intrinsic


@define_intrinsic(
    lambda value: np.array(value).view("f8" if np.result_type(value).kind in "iu" else "i8")[()]
)
def reinterpret_bits(typing_context: Any, value: Any) -> Any:
    """Return the bits of a float as an integer or the reverse, for a number or a `simd.Pack`."""
    element_type = getattr(value, "element_type", value)
    result_type = types.int64 if element_type == types.float64 else types.float64
    result_type = result_type if element_type is value else type(value)(result_type)

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result_type))

    return result_type(value), generate_code


class _IndexIterator(types.SimpleIteratorType):
    """Unlike Numba's `range`, it increments without a condition, a form that LLVM always knows."""

    def __init__(self) -> None:
        super().__init__("index_iterator", types.uint64)


@register_model(_IndexIterator)
class _IndexIteratorModel(models.StructModel):
    def __init__(self, manager: Any, iterator_type: _IndexIterator) -> None:
        members = [("index", types.EphemeralPointer(types.int64)), ("stop", types.int64)]
        super().__init__(manager, iterator_type, members)


@lower_builtin("iternext", _IndexIterator)
@iternext_impl(RefType.UNTRACKED)
def _advance_index(context: Any, builder: Any, signature: Any, arguments: Any, result: Any) -> None:
    iterator = context.make_helper(builder, signature.args[0], arguments[0])
    index = builder.load(iterator.index)
    result.set_valid(builder.icmp_signed("<", index, iterator.stop))
    result.yield_(index)
    builder.store(builder.add(index, index.type(1), flags=["nsw"]), iterator.index)


@define_intrinsic(lambda start, stop: range(int(start), int(stop)))
def unsigned_range(typing_context: Any, start: Any, stop: Any) -> Any:
    """Iterate over unsigned indices, which need no wraparound and so let a loop vectorize."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        first, last = (context.cast(builder, *pair, types.int64) for pair in pairs)
        iterator = context.make_helper(builder, signature.return_type)
        iterator.index, iterator.stop = cgutils.alloca_once_value(builder, first), last
        return iterator._getvalue()

    return _IndexIterator()(start, stop), generate_code


class Pointer(types.Type):
    """The address of a named tuple. Numba would copy all its fields on every call."""

    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"{target.instance_class.__name__}*")

    @property
    def key(self) -> Any:
        return self.target

    def get_field(self, name: str) -> tuple[int, types.Type]:
        index = self.target.fields.index(name)
        field_type = self.target.types[index]
        return index, Pointer(field_type) if isinstance(
            field_type, types.BaseNamedTuple
        ) else field_type


@register_model(Pointer)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pointer_type: Pointer) -> None:
        super().__init__(
            manager, pointer_type, manager.lookup(pointer_type.target).get_value_type().as_pointer()
        )


@infer_getattr
class _PointerFields(AttributeTemplate):
    key = Pointer

    def generic_resolve(self, pointer_type: Pointer, name: str) -> Any:  # type: ignore[override]
        return pointer_type.get_field(name)[1]


@lower_getattr_generic(Pointer)
def _load_field(context: Any, builder: Any, pointer_type: Pointer, pointer: Any, name: str) -> Any:
    index, field_type = pointer_type.get_field(name)
    address = cgutils.gep_inbounds(builder, pointer, 0, index)
    return address if isinstance(field_type, Pointer) else builder.load(address)


def _copy_to_namespace(value: Any) -> Any:
    if not hasattr(value, "_fields"):
        return value
    return SimpleNamespace(zip(value._fields, map(_copy_to_namespace, value), strict=True))


def _swap_namespaces(first: SimpleNamespace, second: SimpleNamespace) -> None:
    first_fields = vars(first).copy()
    vars(first).update(vars(second))
    vars(second).update(first_fields)


@define_intrinsic(_copy_to_namespace)
def take_address(typing_context: Any, target: Any) -> Any:
    """Copy a named tuple to the caller's stack. Kernels read its fields as usual."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return Pointer(target)(target), generate_code


@define_intrinsic(_swap_namespaces)
def swap_records(typing_context: Any, first: Any, second: Any) -> Any:
    """Exchange the arrays of two named tuples without copying their contents."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        contents = [builder.load(argument) for argument in arguments]
        builder.store(contents[1], arguments[0])
        builder.store(contents[0], arguments[1])
        return context.get_dummy_value()

    return types.none(first, second), generate_code


_ADDRESSES: dict[Callable[..., Any], int] = {}


def link_kernel(function: Callable[..., Any], *example_arguments: Any) -> Any:
    """Compile a kernel as a separately cached unit, and return its address for `call_kernel`.

    The kernel must return a float or None. It is compiled once, for the types of
    `example_arguments`, of which named tuples are passed by address.
    """
    if _IS_JIT_DISABLED:
        return function
    if function not in _ADDRESSES:
        source = function.py_func  # type: ignore[attr-defined]
        options: dict[str, Any] = _OPTIONS | {"pipeline_class": Compiler, "fastmath": {"contract"}}
        dispatcher: Any = numba.njit(**options)(source)
        dispatcher._cache = _DispatcherCache(source)
        signature = tuple(
            Pointer(value_type) if isinstance(value_type, types.BaseNamedTuple) else value_type
            for value_type in map(numba.typeof, example_arguments)
        )
        dispatcher.compile(signature)
        result = dispatcher.overloads[signature]
        assert result.signature.return_type in (types.float64, types.none)
        function.linked_unit = result  # type: ignore[attr-defined]  # keeps the code loaded
        _ADDRESSES[function] = result.library.get_pointer_to_function(result.fndesc.llvm_func_name)
    return _ADDRESSES[function]


@define_intrinsic(lambda function, arguments: function(*arguments))
def call_kernel(typing_context: Any, address: Any, arguments: Any) -> Any:
    """Call a result of `link_kernel` with a tuple of arguments of the types that it was given."""
    argument_types = [unliteral(argument) for argument in arguments]

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function_type = context.call_conv.get_function_type(types.float64, argument_types)
        function = builder.inttoptr(values[0], function_type.as_pointer())
        status, result = context.call_conv.call_function(
            builder,
            function,
            types.float64,
            argument_types,
            cgutils.unpack_tuple(builder, values[1]),
        )
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return result

    return types.float64(address, types.Tuple(argument_types)), generate_code
