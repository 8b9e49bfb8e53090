"""Pointers, loads and stores. Nothing here checks a bound or needs alignment."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from .bridge import Array, emitter
from .control import Variable, either, when
from .target import REGISTER_BYTES
from .values import BYTE, INT32, INT64, Address, Value, builder, call, coerce, llvm_type
from .vectors import as_float, as_integer, lane_numbers, lanes, shuffle, splat, where


@emitter
def at(array: Array, *index: Value) -> Address:
    """A pointer into a C-contiguous array. Indices left out are 0."""
    offset: Any = 0
    for axis, extent in enumerate(array.shape):
        offset = offset * extent + (index[axis] if axis < len(index) else 0)
    return array.data + offset


@emitter
def address(pointer: Address) -> Value:
    return Value(builder().ptrtoint(pointer.ir, INT64))


def pointer_to(location: Value, element: ir.Type) -> Address:
    return Address(builder().inttoptr(location.ir, element.as_pointer()), element)


def stack(model: Any, count: int) -> Address:
    """Room for `count` elements like `model`'s, until the calling function returns."""
    slot = cgutils.alloca_once(builder(), BYTE, size=count * model.bits // 8)
    slot.align = 64
    return Address(slot, BYTE).cast(model.element)


def _vector_pointer(pointer: Address, count: int) -> ir.Value:
    return builder().bitcast(pointer.ir, ir.VectorType(pointer.element, count).as_pointer())


@emitter
def load(pointer: Address, count: int = 0) -> Value:
    """A whole vector, or `count` lanes."""
    return Value(builder().load(_vector_pointer(pointer, count or lanes(pointer)), align=1))


@emitter
def store(pointer: Address, vector: Value) -> None:
    builder().store(coerce(vector, pointer.element).ir, _vector_pointer(pointer, vector.lanes), align=1)


def _first(used: Value, vector: Value) -> ir.Value:
    return (lane_numbers(vector) < used).ir


@emitter
def load_part(pointer: Address, used: Value, fill: Any, count: int = 0) -> Value:
    """A vector of which only the first `used` lanes are read. The others hold `fill`."""
    if isinstance(used, int) and used >= (count or lanes(pointer)):
        return load(pointer, count)
    filled = splat(fill, pointer, count)
    result = Variable(filled)
    with either(used >= filled.lanes, likely=True) as (whole, part):
        with whole:
            result.value = load(pointer, filled.lanes)
        with part:
            arguments = _vector_pointer(pointer, filled.lanes), INT32(1), _first(used, filled), filled.ir
            result.value = Value(call(f"llvm.masked.load.{filled.suffix}.p0", filled.ir.type, *arguments))
    return result.value


def load_optional(pointer: Address, is_given: Value, used: Value, default: float) -> Value:
    """Like `load_part`, for an array that may have been left out."""
    vector = Variable(splat(default, pointer))
    with when(is_given):
        vector.value = load_part(pointer, used, default)
    return vector.value


@emitter
def store_part(pointer: Address, used: Value, vector: Value) -> None:
    """Write only the first `used` lanes."""
    if isinstance(used, int) and used >= vector.lanes:
        return store(pointer, vector)
    vector = coerce(vector, pointer.element)
    with either(used >= vector.lanes, likely=True) as (whole, part):
        with whole:
            store(pointer, vector)
        with part:
            # Masked stores are slow on AMD and Arm, so at most one register takes one.
            count = min(8 * REGISTER_BYTES // pointer.bits, vector.lanes)
            for first in range(0, vector.lanes, count):
                piece = shuffle(vector, vector, range(first, first + count))
                with when(used >= first + count):
                    store(pointer + first, piece)
                with when((used > first) & (used < first + count)):
                    place, mask = _vector_pointer(pointer + first, count), _first(used - first, piece)
                    name = f"llvm.masked.store.{piece.suffix}.p0"
                    call(name, ir.VoidType(), piece.ir, place, INT32(1), mask)


def decode(location: Value, dtype: np.dtype, element: ir.Type, count: int = 0) -> Value:
    """One number of any real NumPy dtype at a byte address, or `count` of them, converted to `element`."""
    source = pointer_to(location, llvm_type(f"int{8 * dtype.itemsize}"))
    bits = load(source, count) if count else source[0]
    if not dtype.isnative:
        bits = Value(call(f"llvm.bswap.{bits.suffix}", bits.ir.type, bits.ir))
    if dtype.kind in "ub":
        return Value(builder().uitofp(bits.ir, bits.shaped(element)))
    if dtype.char == "e":  # by hand, since not every processor converts half floats
        wide = coerce(bits, INT32)
        size = as_float((wide & 0x7FFF) << 13) * 2.0**112
        size = where(wide & 0x7C00 == 0x7C00, as_float(as_integer(size) | 0x7F800000), size)
        return coerce(where(wide < 0, -size, size), element)
    return coerce(as_float(bits) if dtype.kind == "f" else bits, element)


def _flattened(argument: Any) -> list[ir.Value]:
    if isinstance(argument, tuple):
        return [part for item in argument for part in _flattened(item)]
    if argument is None:
        return [BYTE.as_pointer()(None)]
    if isinstance(argument, Value) and argument.bits == 1:
        return [coerce(argument, BYTE).ir]
    return [INT64(argument) if isinstance(argument, int) else argument.ir]


@emitter
def invoke(location: Value, *arguments: Any) -> None:
    """Call separately compiled code that returns nothing. None stands for a static argument."""
    unused = stack(location, 1).ir
    values = [unused, unused, *_flattened(arguments)]
    signature = ir.FunctionType(INT32, [value.type for value in values])
    builder().call(builder().inttoptr(location.ir, signature.as_pointer()), values)


@emitter
def prefetch(location: Address | Value) -> None:
    """Start to fetch a cache line, given a pointer or a byte address. Any address is safe."""
    cast = builder().bitcast if isinstance(location, Address) else builder().inttoptr
    line = cast(location.ir, BYTE.as_pointer())
    call("llvm.prefetch.p0", ir.VoidType(), line, INT32(0), INT32(2), INT32(1))  # to read, into L2, as data
