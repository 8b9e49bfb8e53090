"""Lets Numba code hold vectors and pointers, and call emitters."""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin, models, register_model

from .values import INT64, Address, Value, builder, llvm_type, writing_to

_ELEMENTS = types.boolean, types.int8, types.int16, types.int32, types.int64, types.float32, types.float64
_NUMBA = {str(llvm_type(kind)): kind for kind in _ELEMENTS}


class VectorType(types.Type):
    def __init__(self, element: types.Type, lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"Vector({element} x {lanes})")


class PointerType(types.Type):
    def __init__(self, element: types.Type) -> None:
        self.element = element
        super().__init__(f"Pointer({element})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.VectorType(llvm_type(vector.element), vector.lanes))


@register_model(PointerType)
class _PointerModel(models.PrimitiveModel):
    def __init__(self, manager: Any, pointer: PointerType) -> None:
        super().__init__(manager, pointer, llvm_type(pointer.element).as_pointer())


class StaticType(types.Dummy):
    """An argument that exists only at compile time: emitters get its `value`."""

    def __init__(self, value: Any) -> None:
        self.value = value
        super().__init__(f"Static({value!r})")


register_model(StaticType)(models.OpaqueModel)


class Array:
    """A Numba array as emitters see it: where it starts, its shape, and its steps, which are not negative."""

    def __init__(self, context: Any, kind: types.Array, value: ir.Value) -> None:
        array = context.make_array(kind)(context, builder(), value)
        self.data = Address(array.data, llvm_type(kind.dtype))
        self.shape = [Value(builder().extract_value(array.shape, axis)) for axis in range(kind.ndim)]
        self.bits = self.data.bits
        strides = (Value(builder().extract_value(array.strides, axis)) for axis in range(kind.ndim))
        self.steps = [stride // (self.bits // 8) for stride in strides]


def _from_numba(context: Any, kind: types.Type, value: ir.Value) -> Any:
    if isinstance(kind, PointerType):
        return Address(value, llvm_type(kind.element))
    if isinstance(kind, StaticType):
        return kind.value
    if isinstance(kind, types.Array):
        return Array(context, kind, value)
    if isinstance(kind, types.BaseTuple):
        items = [_from_numba(context, item, builder().extract_value(value, i)) for i, item in enumerate(kind)]
        return kind.instance_class(*items) if isinstance(kind, types.BaseNamedTuple) else tuple(items)
    return Value(value)


def _numba_type(result: Any) -> types.Type:
    if result is None:
        return types.none
    if isinstance(result, tuple):
        return types.BaseTuple.from_types([_numba_type(item) for item in result], type(result))
    if isinstance(result, int):
        return types.int64
    element = _NUMBA[str(result.element)]
    if isinstance(result, Address):
        return PointerType(element)
    return VectorType(element, result.lanes) if result.lanes else element


def _to_numba(context: Any, result: Any) -> ir.Value:
    if result is None:
        return context.get_dummy_value()
    if isinstance(result, tuple):
        items = [_to_numba(context, item) for item in result]
        return context.make_tuple(builder(), _numba_type(result), items)
    return INT64(result) if isinstance(result, int) else result.ir


def _register(function: Any, patterns: list[tuple[Any, ...]]) -> None:
    """Let compiled code call `function` on arguments that match one of `patterns`."""

    def run(context: Any, kinds: Any, values: Any) -> Any:
        return function(*(_from_numba(context, *pair) for pair in zip(kinds, values, strict=True)))

    @cache
    def result_type(kinds: tuple[types.Type, ...]) -> types.Type:
        """Found by a dry run, so that no emitter has to declare it."""
        if getattr(function, "__annotations__", {}).get("return", Any) is None:
            return types.none
        context = cpu_target.target_context
        draft = ir.Function(ir.Module(), context.call_conv.get_function_type(types.none, kinds), "draft")
        with writing_to(ir.IRBuilder(draft.append_basic_block())):
            arguments = context.call_conv.decode_arguments(builder(), kinds, draft)
            return _numba_type(run(context, kinds, arguments))

    def matches(kinds: Any, pattern: tuple[Any, ...]) -> bool:
        return pattern is _ANYTHING or (len(kinds) == len(pattern) and all(map(isinstance, kinds, pattern)))

    class Template(AbstractTemplate):
        key = function

        def generic(self, kinds: Any, keywords: Any) -> Any:
            kinds = tuple(types.unliteral(kind) for kind in kinds)
            if not keywords and any(matches(kinds, pattern) for pattern in patterns):
                return result_type(kinds)(*kinds)
            return None

    def lower(context: Any, target: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        with writing_to(target):
            return _to_numba(context, run(context, signature.args, values))

    infer_global(function, types.Function(Template))
    for pattern in patterns:
        lower_builtin(function, *pattern)(lower)


_ANYTHING = (types.VarArg(types.Any),)


def emitter(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make `function` callable from compiled code, with positional arguments, and from other emitters."""
    _register(function, [_ANYTHING])
    return function


for _name in ("add", "sub", "mul", "truediv", "iadd", "isub", "imul", "and_", "or_", "lt", "le", "gt", "ge",
              "eq", "ne"):  # fmt: skip
    _register(
        getattr(operator, _name),
        [(VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)],
    )
_register(operator.neg, [(VectorType,)])
_register(operator.invert, [(VectorType,)])
_register(operator.add, [(PointerType, types.Integer)])
_register(operator.getitem, [(PointerType, types.Integer)])
_register(operator.setitem, [(PointerType, types.Integer, types.Number)])
