"""A linear softmax model's predictions, in one pass over rows."""

from .elementary import log1p
from .jit import kernel
from .lines import exponentiate, peak, side_by_side, to_logs, to_probabilities
from .panels import Panel, join_columns, layer_of, packed, window
from .rows import fetch
from .scores import fill_scores, not_finite
from .selection import select
from .signatures import (
    Data,
    Doubles2,
    Indices,
    Reals,
    RealsOut2,
    Strided2,
    Strided3,
    Team,
)
from .simd import (
    Value,
    Variable,
    any_lane,
    at,
    either,
    emitter,
    fork,
    lanes,
    like,
    load,
    loop,
    minimum,
    splat,
    store,
    where,
    widen,
)  # fmt: skip

SCORES, PROBABILITIES, LOG_PROBABILITIES, WINNER = range(4)


@emitter
def _finish(scores: Panel, first: Value, function: Value) -> None:
    """Replace a vector of rows' scores by `function` of them."""
    z = scores.data + first
    sweep = side_by_side(scores.rows, scores.row_step, lanes(z))
    top = peak(z, sweep)
    with either(function == WINNER) as (winning, normalizing):
        with winning:
            winner = Variable(splat(0, z))
            for back in loop(1, scores.rows + 1):
                k = scores.rows - back
                winner.value = where(load(z + k * scores.row_step) == top, k, winner.value)
            store(z, winner.value)
        with normalizing:
            others = exponentiate(z, sweep, top, 1, z, function == PROBABILITIES)
            with either(function == PROBABILITIES) as (plain, logs):
                with plain:
                    share = 1 / (1 + others)
                    if z.bits == 32:  # below 1, so that log(p) shows wherever the log-probability does
                        share = minimum(where(others > 1e-9, like(1 - 2.0**-24, top), 1), share)
                    to_probabilities(z, sweep, share)
                with logs:
                    to_logs(z, z, sweep, top, 1, log1p(others))


@kernel
def predictions(
    team: Team, X: Data, order: Indices, begin: int, end: int, shift: Reals, scale: Reals, rooms: Strided3,
    coef: Strided2, intercept: Reals, offsets: Doubles2, scratch: Strided3, function: int, out: RealsOut2,
) -> tuple[float]:  # fmt: skip
    """Write `function` of each row's scores, and return 0 only if every score was finite."""
    part, start, stop = fork(team, end - begin)
    classes, height = max(coef.shape[0], 2), rooms.shape[1]
    room, scores = layer_of(rooms, 2 * part), window(layer_of(scratch, part), 0, 0, classes, height)
    spoiled = splat(0, coef) != 0
    for first in range(start, stop, height):
        rows = select(order, begin + first, min(height, stop - first))
        driven = fill_scores(fetch(X, rows, shift, scale, room), rows, coef, intercept, offsets, scores, True)
        for i in range(0, rows.count, lanes(coef)):
            spoiled = spoiled | not_finite(scores, i)
            if function != SCORES:
                _finish(scores, i, function)
        source = driven.data if function == SCORES else scores.data
        join_columns(source, scores.row_step, packed(at(out, begin + first), rows.count, out.shape[1]))
    return (widen(any_lane(spoiled)),)
