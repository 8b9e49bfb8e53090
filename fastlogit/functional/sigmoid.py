"""The sigmoid, its log and its inverse."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.arrays import DOUBLE, SINGLE, as_numbers, with_output, working_dtype
from .._kernels.sigmoid import LOG_SIGMOID, LOGIT, SIGMOID, transform
from .blocks import SMALL, flat, for_blocks, is_direct, memory_order, written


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
    if out is None and x.size <= SMALL and (dtype is SINGLE or dtype is DOUBLE):
        result = np.empty(x.shape, dtype)
        transform[dtype](x.ravel(), result.ravel(), function)
        return result if x.ndim else result[()]

    x, result = with_output(x, out)
    dtype, order = working_dtype(dtype), memory_order(x)
    source, target = x.transpose(order), result.transpose(order)

    def run(index: Any) -> None:
        with written(target[index], dtype) as block:
            transform[dtype](flat(source[index], dtype), block, function)

    for_blocks(run, source.shape, 1, dtype, is_direct(source, dtype) and is_direct(target, dtype))
    return out if out is not None else result if x.ndim else result[()]
