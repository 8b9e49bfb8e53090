"""Explicit vectors for Numba: the one place that uses llvmlite.

Generic LLVM vectors serve AVX-512, AVX2 and NEON from one source. A function marked `@emitter` is Python
that runs at compile time and writes its operations into the caller, so its loops over Python values unroll.
"""

from .bridge import PointerType, StaticType, emitter
from .control import Variable, either, loop, when
from .memory import (
    address,
    at,
    distance,
    gather,
    load,
    load_part,
    pointer_to,
    decode,
    invoke,
    prefetch,
    stack,
    store,
    store_part,
)
from .target import REGISTER_BYTES, VECTOR_BYTES
from .teamwork import BOARD_SIZE, fork, serve
from .values import Pointer, Value, Vector
from .vectors import (
    absolute,
    any_lane,
    as_float,
    as_integer,
    concatenate,
    convert,
    fma,
    lane_numbers,
    lanes,
    like,
    max_lanes,
    maximum,
    minimum,
    shuffle,
    splat,
    sum_lanes,
    where,
    widen,
    widen_index,
)

__all__ = [
    "BOARD_SIZE", "fork", "serve", "REGISTER_BYTES", "VECTOR_BYTES", "Pointer", "Value", "Variable", "Vector", "absolute", "address",
    "any_lane", "as_float", "as_integer", "at", "concatenate", "convert", "distance", "either", "emitter", "fma",
    "gather", "lane_numbers", "lanes", "like", "load", "load_part", "loop", "max_lanes", "maximum",
    "minimum", "pointer_to", "decode", "invoke", "widen_index", "PointerType", "StaticType", "prefetch", "shuffle", "splat", "stack", "store", "store_part", "sum_lanes",
    "when", "where", "widen",
]  # fmt: skip
