"""The scores of a block of rows under a linear softmax model.

They lie with one row to a lane, so any number of classes fills the vectors. A model with one row of
coefficients is the two-class softmax whose first score is 0.
"""

from typing import Any

from .lines import exponentiate, peak, side_by_side
from .panels import Panel, cell, panel_of, window
from .rows import add_scores
from .selection import Selection, row_at
from .simd import (
    Value,
    Variable,
    Vector,
    at,
    emitter,
    lanes,
    like,
    load,
    loop,
    splat,
    store,
    when,
)  # fmt: skip


@emitter
def fill_scores(
    block: Any, rows: Selection, coef: Any, intercept: Any, offsets: Any, scores: Panel, is_last: Any
) -> Panel:
    """Fill `scores` (classes x rows), and return the part of it that the coefficients drive."""
    driven = window(scores, scores.rows - coef.shape[0], 0, coef.shape[0], rows.count)
    for i in loop(0, rows.count, lanes(coef)):
        store(scores.data + i, splat(0, coef))
        for k in loop(0, driven.rows):
            store(cell(driven, k, 0) + i, splat(intercept.data[k], coef))
    with when(offsets.shape[0] > 0):
        for i in loop(0, rows.count):
            for k in loop(0, driven.rows):
                cell(driven, k, i)[0] += like(at(offsets, row_at(rows, i))[k], coef.data)
    add_scores(block, driven, panel_of(coef), is_last)
    return driven


@emitter
def not_finite(scores: Panel, first: Value) -> Vector:
    """The lanes whose scores hold a NaN or an infinity, as any such value in X makes them."""
    spoiled = Variable(splat(0, scores.data))
    for k in loop(0, scores.rows):
        spoiled.value += load(cell(scores, k, 0) + first) * 0
    return spoiled.value != 0


@emitter
def exponentiate_scores(scores: Panel, first: Value, top: Vector, keep: Any) -> Vector:
    z = scores.data + first
    return exponentiate(z, side_by_side(scores.rows, scores.row_step, lanes(z)), top, 1, z, keep)


@emitter
def top_score(scores: Panel, first: Value) -> Vector:
    return peak(scores.data + first, side_by_side(scores.rows, scores.row_step, lanes(scores.data)))
