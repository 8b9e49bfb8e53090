"""The sigmoid, its log and its inverse."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.arrays import as_numbers, with_output, working_dtype
from .._kernels.sigmoid import LOG_SIGMOID, LOGIT, SIGMOID, transform
from .._kernels.signatures import SOLO
from .._kernels.simd import VECTOR_BYTES
from .._threads import team_for
from .blocks import (
    CHEAP_COPY,
    COST,
    SMALL,
    blocks,
    deliver,
    is_direct,
    lies_by_row,
    memory_order,
    room,
    spacing_of,
    staged,
)


def sigmoid(x: ArrayLike, *, out: np.ndarray | None = None) -> Any:
    """1 / (1 + exp(-x)), element by element. `out` may be `x`."""
    return _apply(SIGMOID, x, "x", out)


def log_sigmoid(x: ArrayLike, *, out: np.ndarray | None = None) -> Any:
    """log(sigmoid(x)), accurate at both ends. `out` may be `x`."""
    return _apply(LOG_SIGMOID, x, "x", out)


def logit(p: ArrayLike, *, out: np.ndarray | None = None) -> Any:
    """log(p / (1 - p)), the inverse of `sigmoid`; NaN outside [0, 1]. `out` may be `p`."""
    return _apply(LOGIT, p, "p", out)


def _apply(function: int, x: Any, name: str, out: np.ndarray | None) -> Any:
    x = np.array(x) if type(x) is float else x
    if type(x) is np.ndarray and out is None and (dtype := x.dtype) in COST:
        size, flags = x.size, x.flags
        if flags.c_contiguous or (size < CHEAP_COPY and lies_by_row(x)):
            if size < SMALL:
                result = x.copy()  # quicker than np.empty
                transform[dtype](SOLO, result, result, function, size, 0)
                return result if x.ndim else result[()]
            result = np.empty(x.shape, dtype)
            _run(np.ascontiguousarray(x), result, function, size)
            return result
        if flags.f_contiguous:
            return _apply(function, x.T, name, None).T

    x, result = with_output(as_numbers(x, name), out)
    order = memory_order(x)
    _transform(function, x.transpose(order), result.transpose(order))
    return out if out is not None else result if x.ndim else result[()]


def _run(x: np.ndarray, out: np.ndarray, function: int, columns: int, spacing: int = 0) -> None:
    transform[out.dtype](team_for(x.size * COST[out.dtype]), x, out, function, columns, spacing)


def _transform(function: int, x: np.ndarray, out: np.ndarray) -> None:
    """In place if `x` is evenly spaced rows that each fill a vector; else block by block."""
    dtype = working_dtype(x.dtype)
    for first in range(x.ndim) if is_direct(out, dtype) else ():
        columns = math.prod(x.shape[first:])
        if columns * x.itemsize >= VECTOR_BYTES and (spacing := spacing_of(x, first, dtype)):
            _run(x, out, function, columns, spacing)
            return
    for index in blocks(x.shape):
        buffer = room(out, index, dtype)
        _run(staged(x[index], buffer), buffer, function, buffer.size)
        deliver(out, index, buffer)
