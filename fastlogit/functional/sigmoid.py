"""The sigmoid, its log and its inverse."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.arrays import as_numbers, with_output, working_dtype
from .._kernels.sigmoid import LOG_SIGMOID, LOGIT, SIGMOID, transform
from .._threads import team_for
from .blocks import COST, blocks, deliver, is_direct, memory_order, read, room


def sigmoid(x: ArrayLike, *, out: np.ndarray | None = None) -> Any:
    """1 / (1 + exp(-x)), element by element. `out` may be `x`."""
    return _apply(SIGMOID, as_numbers(x, "x"), out)


def log_sigmoid(x: ArrayLike, *, out: np.ndarray | None = None) -> Any:
    """log(sigmoid(x)), accurate at both ends. `out` may be `x`."""
    return _apply(LOG_SIGMOID, as_numbers(x, "x"), out)


def logit(p: ArrayLike, *, out: np.ndarray | None = None) -> Any:
    """log(p / (1 - p)), the inverse of `sigmoid`; NaN outside [0, 1]. `out` may be `p`."""
    return _apply(LOGIT, as_numbers(p, "p"), out)


def _apply(function: int, x: np.ndarray, out: np.ndarray | None) -> Any:
    dtype = x.dtype
    if out is None and dtype in COST and x.flags.c_contiguous:
        result = np.empty(x.shape, dtype)
        transform[dtype](team_for(x.size * COST[dtype]), x.ravel(), result.ravel(), function)
        return result if x.ndim else result[()]

    x, result = with_output(x, out)
    dtype, order = working_dtype(dtype), memory_order(x)
    source, target = x.transpose(order), result.transpose(order)
    for index in [...] if is_direct(source, dtype) and is_direct(target, dtype) else blocks(source.shape):
        buffer = room(target, index, dtype)
        transform[dtype](team_for(buffer.size * COST[dtype]), read(source, index, dtype), buffer, function)
        deliver(target, index, buffer)
    return out if out is not None else result if x.ndim else result[()]
