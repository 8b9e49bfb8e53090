"""Softmax, log-softmax and logsumexp over any axes."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import ArrayLike

from .._inputs.arrays import DOUBLE, as_numbers, check_number, result_dtype, with_output, working_dtype
from .._kernels.signatures import SOLO
from .._kernels.simd import VECTOR_BYTES
from .._kernels.softmax import LOG_SOFTMAX, LOGSUMEXP, SOFTMAX, normalize, normalize_in_pieces
from .._threads import team_for
from .blocks import (
    BLOCK,
    CHEAP_COPY,
    COST,
    SMALL,
    blocks,
    deliver,
    fill,
    is_direct,
    lies_by_row,
    memory_order,
    read,
    room,
    spacing_of,
    staged,
)

Axis = int | tuple[int, ...] | None
LONG_LINE = BLOCK // 2
PIECE = 2**14  # elements, at least


def softmax(x: ArrayLike, axis: Axis = -1, *, temperature: float = 1.0, out: np.ndarray | None = None) -> Any:
    """exp(x / temperature), scaled to sum to 1 over `axis`. `out` may be `x`."""
    return _apply(SOFTMAX, x, axis, temperature, out)


def log_softmax(
    x: ArrayLike, axis: Axis = -1, *, temperature: float = 1.0, out: np.ndarray | None = None
) -> Any:
    """The log of `softmax`, accurate even for a probability next to 1. `out` may be `x`."""
    return _apply(LOG_SOFTMAX, x, axis, temperature, out)


def logsumexp(x: ArrayLike, axis: Axis = -1, *, temperature: float = 1.0, keepdims: bool = False) -> Any:
    """temperature * log(sum(exp(x / temperature))) over `axis`: a smooth maximum."""
    result = _apply(LOGSUMEXP, x, axis, temperature, None)
    return np.expand_dims(result, _axes(np.asarray(x), axis)) if keepdims else result[()]


def _apply(function: int, x: Any, axis: Any, temperature: float, out: np.ndarray | None) -> Any:
    """The usual call needs no planning, and is short enough that each line here counts."""
    if type(x) is np.ndarray and out is None and type(temperature) is float and 1e-30 < temperature < 1e30:
        shape, dtype, size = x.shape, x.dtype, x.size
        is_usual, is_small = type(axis) is int and size and shape and dtype in COST, size < CHEAP_COPY
        if is_usual and not x.flags.c_contiguous:
            if x.flags.f_contiguous:
                return _apply(function, x.T, ~normalize_axis_index(axis, x.ndim), temperature, None).T
            is_usual = is_small and lies_by_row(x)
            x = x.copy() if is_usual else x
        if is_usual:
            after = () if axis == -1 else shape[normalize_axis_index(axis, x.ndim) + 1 :]
            result = np.empty(shape[:axis] + after if function == LOGSUMEXP else shape, dtype)
            classes, inner = shape[axis], math.prod(after) if after else 1
            if is_small:
                team = SOLO if size < SMALL else team_for(size * COST[dtype])
                normalize[dtype](team, x, classes * inner, result, classes, inner, temperature, function)
            else:
                _run(x, classes * inner, result, classes, inner, temperature, function)
            return result
    return _planned(function, as_numbers(x, "x"), axis, _checked(temperature), out)


def _run(
    x: np.ndarray, spacing: int, out: np.ndarray, classes: int, inner: int, temperature: float, function: int
) -> None:
    """Long lines go in pieces, unless there are enough to share out and each fits in cache."""
    dtype, slab = x.dtype, classes * inner
    arguments = x, spacing, out, classes, inner, temperature, function
    outer, cost, width = x.size // slab, x.size * COST[dtype], VECTOR_BYTES // x.itemsize
    pieces = min(slab // PIECE, math.isqrt(classes) // 5, 64)
    vectors = outer * pieces * -(-inner // width)
    if pieces < 4 or vectors * width > 2 * BLOCK or (outer >= 8 and slab * x.itemsize <= 2**20):
        normalize[dtype](team_for(cost), *arguments)
        return
    tops, sums = np.empty((2, vectors * width), dtype)
    for is_second in False, True:
        normalize_in_pieces[dtype](team_for(cost), *arguments, pieces, tops, sums, is_second)


def _checked(temperature: float) -> float:
    return check_number(temperature, "temperature", 0, ends="()")


def _working_dtype(x: np.ndarray, temperature: float) -> np.dtype:
    return working_dtype(x.dtype) if 1e-30 < temperature < 1e30 else DOUBLE


def _axes(x: Any, axis: Axis) -> tuple[int, ...]:
    if axis is None or (x.ndim == 0 and axis in (0, -1)):
        return tuple(range(x.ndim))
    return normalize_axis_tuple(axis, x.ndim)


def _planned(function: int, x: np.ndarray, axis: Axis, temperature: float, out: np.ndarray | None) -> Any:
    axes = _axes(x, axis)
    if function == LOGSUMEXP:
        return _smooth_maximum(x, axes, temperature, result_dtype(x.dtype)).squeeze(axes)
    x, result = with_output(x, out)
    if x.size:
        _normalize(function, x, axes, temperature, result)
    return out if out is not None else result if x.ndim else result[()]


def _smooth_maximum(x: np.ndarray, axes: tuple[int, ...], temperature: float, dtype: np.dtype) -> np.ndarray:
    shape = [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]
    if not x.size:
        return np.full(shape, -np.inf, dtype)
    working, (order, first, _) = _working_dtype(x, temperature), _plan(x, axes)
    if x.size // math.prod(shape) > LONG_LINE and not spacing_of(x.transpose(order), first, working):
        # A long line that needs converting is cut into pieces that a buffer can hold.
        axis = max(axes, key=lambda axis: x.shape[axis])
        pieces = np.array_split(x, min(x.size // math.prod(shape) * 2 // LONG_LINE, x.shape[axis]), axis)
        maxima = [_smooth_maximum(piece, axes, temperature, working) for piece in pieces]
        x = np.concatenate(maxima, axis)
    result = np.empty_like(x, dtype, shape=shape)
    _normalize(LOGSUMEXP, x, axes, temperature, result)
    return result


def _plan(x: np.ndarray, axes: tuple[int, ...]) -> tuple[list[int], int, int]:
    """The order of memory, bent to bring `axes` together, and where in it they start and stop."""
    order = memory_order(x)
    reduced = [axis for axis in order if axis in axes]
    last = order.index(reduced[-1]) + 1 if reduced else x.ndim
    outer = [axis for axis in order[:last] if axis not in axes]
    return outer + reduced + order[last:], len(outer), last


def _normalize(
    function: int, x: np.ndarray, axes: tuple[int, ...], temperature: float, out: np.ndarray
) -> None:
    """View both arrays as (outer, classes, inner) in the order of memory, and run the kernel over them."""
    dtype = _working_dtype(x, temperature)
    order, first, last = _plan(x, axes)
    x, out = x.transpose(order), out.transpose(order)
    classes, is_large = math.prod(x.shape[first:last]), math.prod(x.shape[first:]) > BLOCK
    spacing, inner = spacing_of(x, first, dtype), math.prod(x.shape[last:])
    if is_direct(out, dtype) and not spacing and is_large and function != LOGSUMEXP:
        # Blocks would have to hold whole lines, or cut across the order of memory.
        x, spacing = fill(out.reshape(-1), x), classes * inner
    if is_direct(out, dtype) and spacing:
        _run(x, spacing, out, classes, inner, temperature, function)
        return
    for index in blocks(x.shape[:first] + x.shape[last:], classes):
        if len(index) > first + 1:
            index = index[:first] + (slice(None),) * len(axes) + index[first:]
        if classes > BLOCK and function != LOGSUMEXP:
            _by_stretches(function, x[index], temperature, out[index], dtype)
            continue
        block, buffer = x[index], room(out, index, dtype)
        source = read(x, index, dtype) if function == LOGSUMEXP else staged(block, buffer)
        inner = math.prod(block.shape[last:])
        _run(source, classes * inner, buffer, classes, inner, temperature, function)
        deliver(out, index, buffer)


def _by_stretches(
    function: int, line: np.ndarray, temperature: float, out: np.ndarray, dtype: np.dtype
) -> None:
    """One line that is too long to buffer, and whose result cannot be written in place."""
    stretches, pieces = list(blocks(line.shape)), 8
    tops, sums = np.empty((2, len(stretches), pieces * VECTOR_BYTES // dtype.itemsize), dtype)
    for is_second in False, True:
        for i, index in enumerate(stretches):
            x = fill(np.empty(line[index].size, dtype), line[index])
            team, known = team_for(x.size * COST[dtype]), (tops, sums) if is_second else (tops[i], sums[i])
            arguments = x, x.size, x, x.size, 1, temperature, function
            normalize_in_pieces[dtype](team, *arguments, pieces, *known, is_second)
            if is_second:
                deliver(out, index, x)
