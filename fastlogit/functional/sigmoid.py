"""The sigmoid, its log and its inverse."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.arrays import as_numbers, with_output, working_dtype
from .._kernels.sigmoid import LOG_SIGMOID, LOGIT, SIGMOID, transform
from .._kernels.signatures import SOLO
from .._threads import team_for
from .blocks import COST, SMALL, blocks, deliver, is_direct, memory_order, read, room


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
    if (
        type(x) is np.ndarray
        and out is None
        and (dtype := x.dtype) in COST
        and x.flags.c_contiguous
        and x.ndim
    ):
        result, size = np.empty(x.shape, dtype), x.size
        transform[dtype](
            SOLO if size < SMALL else team_for(size * COST[dtype]), x.ravel(), result.ravel(), function
        )
        return result

    x, result = with_output(as_numbers(x, name), out)
    dtype, order = working_dtype(x.dtype), memory_order(x)
    source, target = x.transpose(order), result.transpose(order)
    for index in [...] if is_direct(source, dtype) and is_direct(target, dtype) else blocks(source.shape):
        buffer = room(target, index, dtype)
        transform[dtype](team_for(buffer.size * COST[dtype]), read(source, index, dtype), buffer, function)
        deliver(target, index, buffer)
    return out if out is not None else result if x.ndim else result[()]
