"""Passes along softmax lines: the steps that every function and loss over classes shares.

A line is one set of logits. A vector holds either one class of many lines, or many classes of one line
(or of a few interleaved ones). `Sweep` describes both, so each formula is written once.
"""

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .elementary import exp
from .simd import (
    Pointer,
    Value,
    Variable,
    absolute,
    any_lane,
    emitter,
    lanes,
    like,
    load,
    load_part,
    loop,
    max_lanes,
    maximum,
    minimum,
    prefetch,
    splat,
    stack,
    store,
    store_part,
    sum_lanes,
    when,
    where,
)  # fmt: skip

# Sums restart after this many steps and are joined with compensation, so long float32 lines stay accurate.
RUN = 64


class Sweep(NamedTuple):
    """How to walk a vector's worth of lines from their first class to their last."""

    end: Any  # elements from the first logit to just past the last
    stride: Any  # elements from one step to the next
    width: Any  # lanes in use
    period: Any  # lanes this far apart belong to the same line


@emitter
def side_by_side(classes: Any, stride: Any, count: Any) -> Sweep:
    """`count` adjacent lines, one to a lane."""
    return Sweep((classes - 1) * stride + count, stride, count, count)


@emitter
def interleaved(classes: Any, count: Any, model: Pointer) -> Sweep:
    """`count` lines that fill a contiguous (classes, count) slab. A plain row has a count of 1."""
    width = lanes(model) // count * count
    return Sweep(classes * count, width, width, count)


def steps(sweep: Sweep, model: Pointer, start: Any = 0, stop: Any = None) -> Iterator[tuple[Value, Any]]:
    """Emit loops over each step's offset and its number of lanes in use: whole vectors, then the rest."""
    stop, rest = sweep.end if stop is None else stop, Variable(like(start, sweep.end))
    is_full = like(sweep.width, sweep.end) == lanes(model)
    whole_stop = where(is_full, minimum(sweep.end - (lanes(model) - 1), stop), rest.value)
    for offset in loop(start, whole_stop, sweep.stride):
        yield offset, lanes(model)
        rest.value = offset + sweep.stride
    for offset in loop(rest.value, stop, sweep.stride):
        yield offset, minimum(sweep.end - offset, sweep.width)


def _fold(vector: Value, sweep: Sweep, combine: Callable[..., Value], across: Callable[..., Value]) -> Value:
    """Combine the lanes that belong to one line, leaving the result in each of them."""
    result = Variable(vector)
    with when(sweep.period < sweep.width):
        result.value = across(vector)
        with when(sweep.period > 1, likely=False):
            ring = stack(vector, 2 * vector.lanes)
            store(ring, vector)
            store(ring + sweep.width, vector)
            result.value = vector
            for turn in loop(sweep.period, sweep.width, sweep.period):
                result.value = combine(result.value, load(ring + turn))
    return result.value


def _lane_sums(sweep: Sweep, model: Pointer, count: int, terms: Callable[..., list[Value]]) -> list[Value]:
    totals, errors = ([Variable(splat(0, model)) for _ in range(count)] for _ in range(2))
    for start in loop(0, sweep.end, RUN * sweep.stride):
        parts = [Variable(-error.value) for error in errors]
        for offset, used in steps(sweep, model, start, minimum(start + RUN * sweep.stride, sweep.end)):
            for part, term in zip(parts, terms(offset, used), strict=True):
                part.value += term
        for total, error, part in zip(totals, errors, parts, strict=True):
            larger = total.value + part.value
            error.value = where(larger < math.inf, (larger - total.value) - part.value, 0)
            total.value = larger
    return [total.value for total in totals]


def line_sums(sweep: Sweep, model: Pointer, count: int, terms: Callable[..., list[Value]]) -> list[Value]:
    """Add up each of the `count` vectors that `terms(offset, used)` returns, along each line."""
    return [_fold(total, sweep, operator.add, sum_lanes) for total in _lane_sums(sweep, model, count, terms)]


@emitter
def below(logit: Value, top: Value, scale: Any = 1) -> Value:
    """(logit - top) * scale, where an infinite logit is level with an equal top."""
    gap = Variable(logit - top)
    with when(any_lane(absolute(top) == math.inf) | (scale != 1), likely=False):
        gap.value = where(logit == top, 0, gap.value * scale)
    return gap.value


@emitter
def undefined_if_empty(value: Value, top: Value) -> Value:
    """NaN for the lines that are all -inf: they have no probabilities."""
    return where(top == -math.inf, math.nan, value)


@emitter
def times(weight: Value, value: Value) -> Value:
    """weight * value, where a weight of 0 silences even an infinity or NaN."""
    return where(weight == 0, 0, weight * value)


@emitter
def peak(x: Pointer, sweep: Sweep) -> Value:
    """The largest logit of each line, NaN aside."""
    top = Variable(splat(-math.inf, x))
    for offset, used in steps(sweep, x):
        top.value = maximum(load_part(x + offset, used, -math.inf), top.value)
    return _fold(top.value, sweep, maximum, max_lanes)


@emitter
def exponentiate(
    x: Pointer, sweep: Sweep, top: Value, scale: Any, out: Pointer, keep: Any, coming: Any = ()
) -> Value:
    """Sum exp((x - top) * scale) along each line, less the 1 from its peak. With `keep`, store the terms.

    Leaving the peak out preserves a sum too small to show beside 1. Meanwhile it prefetches the same
    stretch of memory after each pointer in `coming`.
    """
    largest = Variable(splat(0, x))

    def all_but_largest(offset: Value, used: Value) -> list[Value]:
        term = exp(below(load_part(x + offset, used, -math.inf), top, scale))
        for pointer in coming:
            prefetch_vector(pointer + offset)
        with when(keep):
            store_part(out + offset, used, term)
        lesser, largest.value = minimum(largest.value, term), maximum(term, largest.value)
        return [lesser]

    (lesser,) = _lane_sums(sweep, x, 1, all_but_largest)
    peaks = where(largest.value == 1, largest.value, 0)
    others = _fold(lesser + (largest.value - peaks), sweep, operator.add, sum_lanes)
    return others + (_fold(peaks, sweep, operator.add, sum_lanes) - 1)


def prefetch_vector(pointer: Pointer) -> None:
    for first in range(0, lanes(pointer), 512 // pointer.bits):
        prefetch(pointer + first)


@emitter
def to_probabilities(terms: Pointer, sweep: Sweep, share: Value) -> None:
    for offset, used in steps(sweep, terms):
        store_part(terms + offset, used, load_part(terms + offset, used, 0) * share)


@emitter
def to_logs(x: Pointer, out: Pointer, sweep: Sweep, top: Value, scale: Any, log_total: Value) -> None:
    for offset, used in steps(sweep, x):
        store_part(out + offset, used, below(load_part(x + offset, used, 0), top, scale) - log_total)
