"""Conversions that NumPy would do on one thread, and for float16 one element at a time."""

from .dense import Dense
from .jit import kernel
from .panels import Panel, packed
from .selection import Selection, select
from .signatures import Data, HalvesOut, Indices, Reals, RealsOut2, Team
from .simd import (
    Value,
    as_float,
    as_integer,
    at,
    convert,
    emitter,
    fork,
    invoke,
    lanes,
    load_part,
    store_part,
    where,
)


@emitter
def _pack(X: Dense, rows: Selection, room: Panel) -> None:
    invoke(X.pack, None, X, rows, room)


@kernel
def unpack(team: Team, X: Data, order: Indices, out: RealsOut2) -> None:
    """out[...] = X, which has several columns."""
    _, start, stop = fork(team, len(out))
    _pack(X, select(order, start, stop - start), packed(at(out, start), stop - start, out.shape[1]))


@emitter
def _half_bits(x: Value) -> Value:
    """A float32 rounded to the nearest float16, by hand, since not every processor can."""
    size = as_integer(x) & 0x7FFFFFFF
    normal = (size - (112 << 23) + 0xFFF + ((size >> 13) & 1)) >> 13
    subnormal = as_integer(as_float(size) + 0.5) - (126 << 23)  # the addition does the rounding
    beyond = where(size > 0x7F800000, size * 0 + 0x7E00, 0x7C00)
    half = where(size >= 143 << 23, beyond, where(size < 113 << 23, subnormal, normal))
    return half | ((as_integer(x) >> 16) & 0x8000)


@emitter
def _store_halves(target: Value, count: Value, x: Value) -> None:
    store_part(target, count, convert(_half_bits(x), "int16"))


@kernel
def to_halves(team: Team, x: Reals, out: HalvesOut) -> None:
    _, start, stop = fork(team, x.size, lanes(x))
    for i in range(start, stop, lanes(x)):
        _store_halves(at(out, i), stop - i, load_part(at(x, i), stop - i, 0))
