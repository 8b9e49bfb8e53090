"""The sigmoid, its log and its inverse."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.arrays import as_numbers, with_output, working_dtype
from .._kernels.sigmoid import LOG_SIGMOID, LOGIT, SIGMOID, transform
from .._kernels.signatures import SOLO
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
                transform[dtype](SOLO, result, result, function)
                return result if x.ndim else result[()]
            result = np.empty(x.shape, dtype)
            transform[dtype](team_for(size * COST[dtype]), np.ascontiguousarray(x), result, function)
            return result
        if flags.f_contiguous:
            return _apply(function, x.T, name, None).T

    x, result = with_output(as_numbers(x, name), out)
    dtype, order = working_dtype(x.dtype), memory_order(x)
    source, target = x.transpose(order), result.transpose(order)
    for index in [...] if is_direct(source, dtype) and is_direct(target, dtype) else blocks(source.shape):
        buffer = room(target, index, dtype)
        transform[dtype](team_for(buffer.size * COST[dtype]), staged(source[index], buffer), buffer, function)
        deliver(target, index, buffer)
    return out if out is not None else result if x.ndim else result[()]
