"""Softmax, log-softmax and logsumexp over any axes."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.typing import ArrayLike

from .._inputs.arrays import DOUBLE, SINGLE, as_numbers, check_number, result_dtype, with_output, working_dtype
from .._kernels.simd import VECTOR_BYTES
from .._kernels.softmax import LOG_SOFTMAX, LOGSUMEXP, SOFTMAX, normalize
from .._threads import for_ranges
from .blocks import CONVERTED_BLOCK, ELEMENT_COST, SMALL, flat, for_blocks, is_direct, memory_order, written

Axis = int | tuple[int, ...] | None


def softmax(x: ArrayLike, axis: Axis = -1, *, temperature: float = 1.0, out: np.ndarray | None = None) -> Any:
    """exp(x / temperature), scaled to sum to 1 over `axis`. `out` may be `x`."""
    return _apply(SOFTMAX, as_numbers(x, "x"), axis, temperature, out)


def log_softmax(x: ArrayLike, axis: Axis = -1, *, temperature: float = 1.0, out: np.ndarray | None = None) -> Any:
    """The log of `softmax`, accurate even for a probability next to 1. `out` may be `x`."""
    return _apply(LOG_SOFTMAX, as_numbers(x, "x"), axis, temperature, out)


def logsumexp(x: ArrayLike, axis: Axis = -1, *, temperature: float = 1.0, keepdims: bool = False) -> Any:
    """temperature * log(sum(exp(x / temperature))) over `axis`: a smooth maximum."""
    x = as_numbers(x, "x")
    if _is_small(x, axis, temperature):
        result = np.empty(x.shape[:-1], x.dtype)
        classes = x.shape[-1]
        normalize[x.dtype](x.ravel(), result.ravel(), x.size // classes, classes, 1, 0, 1, temperature, LOGSUMEXP)
        return result[..., None] if keepdims else result[()]
    axes, temperature = _axes(x, axis), _checked(temperature)
    result = _smooth_maximum(x, axes, temperature, result_dtype(x.dtype))
    return result if keepdims else result.squeeze(axes)[()]


def _is_small(x: np.ndarray, axis: Axis, temperature: float) -> bool:
    """Whether the call is one for which checks and planning would take longer than the work."""
    dtype = x.dtype
    return (
        (dtype is SINGLE or dtype is DOUBLE)
        and 1 < x.size <= SMALL
        and axis in (-1, x.ndim - 1)
        and type(temperature) is float
        and 1e-30 < temperature < 1e30
    )


def _checked(temperature: float) -> float:
    return check_number(temperature, "temperature", 0, ends="()")


def _axes(x: np.ndarray, axis: Axis) -> tuple[int, ...]:
    if axis is None or (x.ndim == 0 and axis in (0, -1)):
        return tuple(range(x.ndim))
    return normalize_axis_tuple(axis, x.ndim)


def _apply(function: int, x: np.ndarray, axis: Axis, temperature: float, out: np.ndarray | None) -> Any:
    if out is None and _is_small(x, axis, temperature):
        shape, dtype = x.shape, x.dtype
        result = np.empty(shape, dtype)
        normalize[dtype](x.ravel(), result.ravel(), x.size // shape[-1], shape[-1], 1, 0, 1, temperature, function)
        return result
    axes, temperature = _axes(x, axis), _checked(temperature)
    x, result = with_output(x, out)
    if x.size:
        _normalize(function, x, axes, temperature, result)
    return out if out is not None else result if x.ndim else result[()]


def _smooth_maximum(x: np.ndarray, axes: tuple[int, ...], temperature: float, dtype: np.dtype) -> np.ndarray:
    shape = [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]
    if not x.size:
        return np.full(shape, -np.inf, dtype)
    lines = math.prod(shape)
    if lines < 32 and x.size // lines > 2 * CONVERTED_BLOCK:
        # A few long lines are cut into pieces, which threads can share and a buffer can hold.
        axis = next(axis for axis in memory_order(x) if axis in axes and x.shape[axis] > 1)
        size = x.size // x.shape[axis]

        def piece(start: int, stop: int) -> np.ndarray:
            part = x[(slice(None),) * axis + (slice(start, stop),)]
            return _smooth_maximum(part, axes, temperature, working_dtype(x.dtype))

        longest = 2 * CONVERTED_BLOCK * lines // size
        x = np.concatenate(for_ranges(piece, x.shape[axis], size * ELEMENT_COST[4], longest=longest), axis)
    result = np.empty_like(x, dtype, shape=shape)
    _normalize(LOGSUMEXP, x, axes, temperature, result)
    return result


def _normalize(function: int, x: np.ndarray, axes: tuple[int, ...], temperature: float, out: np.ndarray) -> None:
    """View both arrays as (outer, classes, inner) in the order of memory, and run the kernel over them."""
    dtype = working_dtype(x.dtype) if 1e-30 < temperature < 1e30 else DOUBLE
    kernel, order = normalize[dtype], memory_order(x)
    reduced = [axis for axis in order if axis in axes]
    after = order.index(reduced[-1]) + 1 if reduced else x.ndim
    outer = [axis for axis in order[:after] if axis not in axes]
    order = outer + reduced + order[after:]
    x, out = x.transpose(order), out.transpose(order)
    first, last = len(outer), len(outer) + len(reduced)
    slabs, classes, inner = math.prod(x.shape[:first]), math.prod(x.shape[first:last]), math.prod(x.shape[last:])
    direct, width = is_direct(x, dtype) and is_direct(out, dtype), VECTOR_BYTES // dtype.itemsize

    if direct and inner >= width and slabs < 16:
        source, target = x.ravel(), out.ravel()
        for_ranges(
            lambda start, stop: kernel(source, target, slabs, classes, inner, start, stop, temperature, function),
            inner, slabs * classes * ELEMENT_COST[dtype.itemsize], multiple=width,
        )  # fmt: skip
        return

    def run(index: tuple[Any, ...]) -> None:
        if len(index) > first + 1:
            index = index[:first] + (slice(None),) * len(reduced) + index[first:]
        block = x[index]
        count, lines = math.prod(block.shape[:first]), math.prod(block.shape[last:])
        with written(out[index], dtype) as target:
            if function == LOGSUMEXP or is_direct(block, dtype):
                source = flat(block, dtype)
            else:
                source = target
                target.reshape(block.shape)[...] = block
            kernel(source, target, count, classes, lines, 0, lines, temperature, function)

    if direct:
        for_blocks(run, x.shape[:first], classes * inner, dtype, direct)
    else:
        for_blocks(run, x.shape[:first] + x.shape[last:], classes, dtype, direct)
