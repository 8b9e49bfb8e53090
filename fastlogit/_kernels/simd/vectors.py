"""Operations on values in registers. Most take scalars as well."""

import operator
from collections.abc import Callable, Iterable
from typing import Any

from llvmlite import ir

from .bridge import emitter
from .target import VECTOR_BYTES
from .values import INT32, Address, Value, builder, call, coerce, common, llvm_type


@emitter
def lanes(model: Any) -> int:
    """How many elements of a pointer, an array or a value make up a vector."""
    return 8 * VECTOR_BYTES // model.bits


@emitter
def splat(value: Any, model: Any, count: int = 0) -> Value:
    """A vector with `value` in every lane, of the element type of a pointer, an array or a value."""
    return coerce(value, getattr(model, "data", model).element, count or lanes(model))


@emitter
def like(value: Any, model: Any) -> Value:
    """`value` in the type of `model`; a pointer stands for one of its elements."""
    return coerce(value, model.element, getattr(model, "lanes", 0))


@emitter
def lane_numbers(model: Any) -> Value:
    """0, 1, 2, ... as integers of the size of `model`'s elements."""
    count = getattr(model, "lanes", 0) or lanes(model)
    return Value(ir.VectorType(ir.IntType(model.bits), count)(list(range(count))))


def convert(value: Value, element: str) -> Value:
    return coerce(value, llvm_type(element))


@emitter
def widen(value: Value) -> Value:
    return convert(value, "float64")


def widen_index(value: Value) -> Value:
    return convert(value, "int64")


def as_integer(value: Value) -> Value:
    """The bits of a float."""
    return Value(builder().bitcast(value.ir, value.shaped(ir.IntType(value.bits))))


def as_float(value: Value) -> Value:
    """The float with these bits."""
    return Value(builder().bitcast(value.ir, value.shaped(llvm_type(f"float{value.bits}"))))


@emitter
def where(condition: Value, chosen: Any, other: Any) -> Any:
    if isinstance(chosen, tuple):  # a named one, field by field
        return type(chosen)(*(where(condition, *pair) for pair in zip(chosen, other, strict=True)))
    if isinstance(chosen, Address):
        return Address(builder().select(condition.ir, chosen.ir, other.ir), chosen.element)
    chosen, other = common(chosen, other, lanes=condition.lanes)
    return Value(builder().select(condition.ir, chosen.ir, other.ir))


@emitter
def maximum(a: Any, b: Any) -> Value:
    """The larger; `b` if either is NaN, which takes one instruction on x86."""
    return where(a > b, a, b)


@emitter
def minimum(a: Any, b: Any) -> Value:
    """The smaller; `b` if either is NaN."""
    return where(a < b, a, b)


@emitter
def absolute(x: Value) -> Value:
    return Value(call(f"llvm.fabs.{x.suffix}", x.ir.type, x.ir))


@emitter
def fma(a: Any, b: Any, c: Any) -> Value:
    """a * b + c, rounded once where the processor can."""
    a, b, c = common(a, b, c)
    return Value(call(f"llvm.fmuladd.{a.suffix}", a.ir.type, a.ir, b.ir, c.ir))


def shuffle(a: Value, b: Value, picks: Iterable[int]) -> Value:
    """The lanes `picks` of `a` followed by `b`."""
    picks = list(picks)
    return Value(builder().shuffle_vector(a.ir, b.ir, ir.VectorType(INT32, len(picks))(picks)))


def concatenate(parts: list[Value]) -> Value:
    """Join a power-of-two number of equal vectors."""
    if len(parts) == 1:
        return parts[0]
    first, second = concatenate(parts[: len(parts) // 2]), concatenate(parts[len(parts) // 2 :])
    return shuffle(first, second, range(2 * first.lanes))


def first_lane(vector: Value) -> Value:
    return Value(builder().extract_element(vector.ir, INT32(0)))


def _reduce(vector: Value, combine: Callable[[Value, Value], Value]) -> Value:
    while (half := vector.lanes // 2) > 0:
        vector = combine(shuffle(vector, vector, range(half)), shuffle(vector, vector, range(half, 2 * half)))
    return first_lane(vector)


@emitter
def sum_lanes(vector: Value) -> Value:
    return _reduce(vector, operator.add)


def sums_of_lanes(vectors: list[Value]) -> list[Value]:
    """Registers that between them hold each vector's sum, in order: far fewer steps than one at a time."""
    count, runs = vectors[0].lanes, 1  # each vector is `runs` runs of lanes, one for each sum
    while runs < count:
        half = count // runs // 2
        lower = [lane for start in range(0, 2 * count, 2 * half) for lane in range(start, start + half)]
        pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
        vectors = [shuffle(a, b, lower) + shuffle(a, b, [lane + half for lane in lower]) for a, b in pairs]
        runs *= 2
    return vectors


@emitter
def max_lanes(vector: Value) -> Value:
    return _reduce(vector, maximum)


@emitter
def any_lane(mask: Value) -> Value:
    return Value(builder().bitcast(mask.ir, ir.IntType(mask.lanes or 1))) != 0
