"""Stochastic gradient descent, in place.

The coefficients are kept as `shrunk * coef`, so that the L2 decay costs one multiplication a step. Dense
rows with several classes go a few at a time through matrix products: each row's score is corrected for the
steps just before it by the rows' inner products, which gives the same iterates as one row at a time.
"""

import math
from typing import Any

from .elementary import log1p, sigmoid_pair, softplus_pair
from .jit import kernel
from .lines import exponentiate, interleaved, peak, times
from .panels import Panel, cell, flipped, layer_of, panel_of, window
from .rows import add_inner_products, add_scores, add_weighted, awaiting, fetch, part_of, prefetch_row
from .selection import row_at, select
from .signatures import Data, Doubles, Indices, Reals, Reals2, RealsOut, RealsOut2, Strided2, Strided3
from .simd import (
    Pointer,
    Value,
    Variable,
    at,
    either,
    emitter,
    fma,
    lane_numbers,
    lanes,
    like,
    load,
    load_part,
    loop,
    max_lanes,
    prefetch,
    splat,
    store,
    store_part,
    sum_lanes,
    where,
)  # fmt: skip

LOOKAHEAD = 8  # rows


@emitter
def _binary_residual(z: Pointer, row: Value, labels: Any, soft: Any) -> Value:
    """Replace the score by p - target, and return the loss."""
    target = Variable(like(0, z))
    with either(labels.shape[0] > 0) as (hard, mixed):
        with hard:
            target.value = labels.data[row]
        with mixed:
            target.value = at(soft, row)[1]
    (p, complement), (if_negative, if_positive) = sigmoid_pair(z[0]), softplus_pair(z[0])
    z[0] = (1 - target.value) * p - target.value * complement
    return (1 - target.value) * if_negative + target.value * if_positive


@emitter
def _softmax_residual(z: Pointer, classes: Value, padded: Value, row: Value, labels: Any, soft: Any) -> Value:
    """The same for several classes, whose scores are padded to whole vectors."""

    def target_at(offset: Value) -> Value:
        target = Variable(splat(0, z))
        with either(labels.shape[0] > 0) as (hard, mixed):
            with hard:
                target.value = where(lane_numbers(z) + offset == labels.data[row], splat(1, z), 0)
            with mixed:
                target.value = load_part(at(soft, row) + offset, classes - offset, 0)
        return target.value

    last = z + (padded - lanes(z))
    store(last, where(lane_numbers(z) < classes - (padded - lanes(z)), load(last), -math.inf))
    sweep = interleaved(padded, 1, z)
    top, gap = peak(z, sweep), Variable(splat(0, z))
    for offset in loop(0, padded, lanes(z)):
        gap.value += times(target_at(offset), top - load(z + offset))
    others = exponentiate(z, sweep, top, 1, z, True)
    for offset in loop(0, padded, lanes(z)):
        p = load(z + offset) / (1 + others)
        store(z + offset, where(p < (1e-20 if z.bits == 32 else 1e-130), 0, p) - target_at(offset))
    return sum_lanes(gap.value) + log1p(max_lanes(others))


@emitter
def _combine(target: Pointer, keep: Any, source: Pointer, factor: Any, count: Value) -> None:
    """target = keep * target + factor * source, on one score or on whole vectors of them."""
    with either(count == 1) as (single, several):
        with single:
            target[0] = like(keep, target) * target[0] + like(factor, target) * source[0]
        with several:
            for k in loop(0, count, lanes(target)):
                store(target + k, fma(load(target + k), keep, load(source + k) * factor))


@emitter
def _clear(target: Pointer, count: Value) -> None:
    for i in loop(0, count, lanes(target)):
        store(target + i, splat(0, target))


@emitter
def _rescale(panel: Panel, factor: Value) -> None:
    for i in loop(0, panel.rows):
        for j in loop(0, panel.columns):
            cell(panel, i, j)[0] *= like(factor, panel.data)


@emitter
def _shrink_columns(coef: Panel, rates: Any, time: Value) -> None:
    with either(coef.column_step == 1) as (along_rows, along_columns):
        with along_rows:
            for j in loop(0, rates.shape[0], lanes(rates)):
                used = rates.shape[0] - j
                kept = 1 / (1 + load_part(rates.data + j, used, 0) * time)
                for k in loop(0, coef.rows):
                    store_part(cell(coef, k, j), used, load_part(cell(coef, k, j), used, 0) * kept)
        with along_columns:
            for j in loop(0, rates.shape[0]):
                _rescale(flipped(window(coef, 0, j, coef.rows, 1)), 1 / (1 + rates.data[j] * time))


@kernel
def descend(
    X: Data, order: Indices, begin: int, end: int, shift: Reals, scale: Reals, rooms: Strided3,
    coef: Strided2, intercept: RealsOut, labels: Indices, soft: Reals2, weights: Doubles,
    scratch: RealsOut2, inner: RealsOut2, batch: int, decay: float, clock: float, floor: float,
    l2: float, column_l2: Reals, period: int, intercept_rate: float, shrunk: float,
) -> tuple[float, float, float, float]:  # fmt: skip
    """One step of size decay / (clock + i) + floor for the i-th batch of rows.

    `l2` decays all columns at each step; `column_l2` decays each at its own rate, every `period` rows.
    Returns the weighted sum of the losses, the weights' sum, the new `shrunk`, and the product of the
    factors that were moved from it into `coef`. `scratch` has a padded row of scores for each row of a group.
    """
    classes, (group, padded), room = coef.shape[0], scratch.shape, layer_of(rooms, 0)
    used = 1 if classes == 1 else padded
    smallest = 1e-12 if coef.itemsize == 4 else 1e-100
    corrected = batch == 1 and group > 1
    loss, total_weight, moved, owed, paid = 0.0, 0.0, 1.0, 0.0, begin
    for start in range(begin, end, room.rows):
        rows = select(order, start, min(room.rows, end - start))
        fetched = fetch(X, rows, shift, scale, room)
        for first in range(0, rows.count, group):
            count = min(group, rows.count - first)
            block, scores = part_of(fetched, first, count), window(panel_of(scratch), 0, 0, count, classes)
            _clear(scores.data, count * padded)
            later = start + first + 2 * group  # each of the three products fetches two rows from here on
            add_scores(awaiting(block, X, order, later), flipped(scores), panel_of(coef), False)
            if corrected:
                _clear(at(inner), inner.size)
                products = window(panel_of(inner), 0, 0, count, count)
                add_inner_products(awaiting(block, X, order, later + 2), products)
            for i in range(count):
                if order.size and start + first + i + room.rows + LOOKAHEAD < order.size:
                    coming = order[start + first + i + room.rows + LOOKAHEAD]
                    if not corrected:
                        prefetch_row(X, coming)
                    prefetch(at(labels, coming))
                    prefetch(at(weights, coming))
                z, row = at(scratch, i), row_at(rows, first + i)
                if corrected:
                    for earlier in range(i):
                        _combine(z, 1, at(scratch, earlier), inner[i, earlier], used)
                _combine(z, shrunk, at(intercept), 1, used)
                weight = weights[row] if weights.size else 1.0
                if classes == 1:
                    loss += weight * _binary_residual(z, row, labels, soft)
                else:
                    loss += weight * _softmax_residual(z, classes, padded, row, labels, soft)
                total_weight += weight
                if batch > 1:
                    _combine(z, weight / count, z, 0, used)
                    if i < count - 1:
                        continue
                    weight = 1.0

                rate = decay / clock + floor
                clock, owed = clock + 1, owed + rate
                shrunk *= 1 - rate * l2
                stepping = i if batch == 1 else 0
                if abs(shrunk) < smallest:
                    _rescale(panel_of(coef), shrunk)
                    _rescale(window(scores, 0, 0, stepping, classes), shrunk)
                    _rescale(window(scores, i + 1, 0, count - i - 1, classes), shrunk)
                    moved, shrunk = moved * shrunk, 1.0
                for member in range(stepping, i + 1):
                    z = at(scratch, member)
                    _combine(at(intercept), 1, z, -rate * weight * intercept_rate, used)
                    _combine(z, -rate * weight / shrunk, z, 0, used)
            add_weighted(awaiting(block, X, order, later + 4), panel_of(coef), flipped(scores))
        if period and (start + rows.count - paid >= period or start + rows.count == end):
            _shrink_columns(panel_of(coef), column_l2, owed)
            owed, paid = 0.0, start + rows.count
    return loss, total_weight, shrunk, moved
