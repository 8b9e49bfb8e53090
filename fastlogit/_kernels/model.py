"""A linear softmax model's loss and derivatives, in one pass over rows."""

from typing import Any

from .elementary import log1p
from .jit import kernel
from .panels import Panel, cell, layer_of, packed, window
from .rows import add_gram, add_squares, add_weighted, fetch
from .scores import exponentiate_scores, fill_scores, not_finite, top_score
from .selection import Selection, row_at, select
from .signatures import (
    Data,
    Doubles,
    Doubles2,
    Indices,
    Indices2,
    Reals,
    Reals2,
    Strided2,
    Strided3,
    Team,
)
from .simd import (
    Pointer,
    Value,
    Variable,
    Vector,
    any_lane,
    at,
    either,
    emitter,
    fork,
    lane_numbers,
    lanes,
    load,
    load_part,
    loop,
    minimum,
    splat,
    stack,
    store,
    sum_lanes,
    when,
    where,
    widen,
)  # fmt: skip

PER_ROW = 5  # numbers of scratch that a row needs besides a score and a residual for each class


def _of_rows(array: Any, rows: Selection, first: Value, column: Any, count: int) -> Value:
    """array[row, column] for a vector's worth of rows from the `first`, and 0 beyond the last."""
    vector, picked = Variable(splat(0, array, count)), stack(array.data, count)
    with either(rows.is_listed | (len(array.shape) > 1)) as (scattered, adjacent):
        with adjacent:
            vector.value = load_part(at(array, rows.start + first), rows.count - first, 0, count)
        with scattered:
            store(picked, vector.value)
            for i in loop(0, minimum(rows.count - first, count)):
                picked[i] = at(array, row_at(rows, first + i))[column]
            vector.value = load(picked, count)
    return vector.value


@emitter
def _row_weights(weights: Any, rows: Selection, first: Value, model: Pointer) -> Vector:
    weight = Variable(where(lane_numbers(model) < rows.count - first, splat(1, model), 0))
    with when(weights.shape[0] > 0):
        weight.value = _of_rows(weights, rows, first, 0, lanes(model))
    return weight.value


@emitter
def _compare(
    scores: Panel, targets: Panel, rows: Selection, first: Value, labels: Any, soft: Any, top: Vector
) -> tuple[Vector, Vector]:
    """Store a vector of rows' targets, and return their scores' distance below the top, and their mass."""
    z, label = scores.data + first, Variable(lane_numbers(scores.data))
    gap, mass = Variable(splat(0, z)), Variable(splat(0, z))
    with when(labels.shape[0] > 0):
        label.value = _of_rows(labels, rows, first, 0, lanes(z))
    for k in loop(0, scores.rows):
        target = Variable(where(label.value == k, splat(1, z), 0))
        with when(labels.shape[0] == 0):
            target.value = _of_rows(soft, rows, first, k, lanes(z))
        gap.value += target.value * (top - load(z + k * scores.row_step))
        mass.value += target.value
        store(cell(targets, k, 0) + first, target.value)
    return gap.value, mass.value


@emitter
def _to_residuals(
    terms: Panel, targets: Panel, first: Value, others: Vector, mass: Vector, weight: Vector
) -> None:
    """Turn a vector of rows' terms into probabilities p, and their targets into weight * (p - target)."""
    share = 1 / (1 + others)
    for k in loop(0, terms.rows):
        z, r = cell(terms, k, 0) + first, cell(targets, k, 0) + first
        # Dropping what could never count keeps slow subnormal numbers out of the products.
        term, target = where(load(z) < (1e-20 if z.bits == 32 else 1e-130), 0, load(z)), load(r)
        store(z, term * share)
        store(r, ((term * mass - target) - target * others) * (share * weight))


def _sum_of(values: Pointer, count: Value) -> Value:
    total = Variable(splat(0, values))
    for i in loop(0, count, lanes(values)):
        total.value += load_part(values + i, count - i, 0)
    return sum_lanes(total.value)


@emitter
def _pair_weights(target: Pointer, p: Panel, k: Value, other: Value, weights: Pointer, count: Value) -> None:
    """weight * p_k * p_other, or for a class with itself, weight * p * (1 - p)."""
    for i in loop(0, count, lanes(target)):
        partner = load(cell(p, other, 0) + i)
        partner = where(k == other, 1 - partner, partner)
        store(target + i, load(weights + i) * load(cell(p, k, 0) + i) * partner)


@emitter
def add_bordered_gram(block: Any, gram: Panel, weights: Pointer, count: Value, spare: Panel) -> None:
    """Like `add_gram`, as if X had a last column of ones."""
    border, row = window(gram, gram.rows - 1, 0, 1, gram.columns), packed(weights, 1, count)
    add_gram(block, gram, weights, spare)
    add_weighted(block, _unbordered(border, row), row)


@emitter
def _unbordered(sums: Panel, weights: Panel) -> Panel:
    """Add each row's total weight to the last column of `sums`, and return the other columns."""
    for k in loop(0, sums.rows):
        cell(sums, k, sums.columns - 1)[0] += _sum_of(cell(weights, k, 0), weights.columns)
    return sums._replace(columns=sums.columns - 1)


@emitter
def _per_row(scratch: Panel, first: Value) -> tuple[Pointer, ...]:
    return tuple(cell(scratch, first + i, 0) for i in range(PER_ROW))


@kernel
def derivatives(
    team: Team, X: Data, order: Indices, begin: int, end: int, shift: Reals, scale: Reals, rooms: Strided3,
    coef: Strided2, intercept: Reals, offsets: Doubles2, labels: Indices, soft: Reals2, weights: Doubles,
    scratch: Strided3, gradients: Strided3, diagonals: Strided3, pairs: Indices2, grams: Strided3,
) -> tuple[float, float, float]:  # fmt: skip
    """The rows' summed loss, their weight, and a number that is 0 only if every score was finite.

    Each part of the team adds to its own layer of `gradients`; to `diagonals`, unless empty, the Hessian's
    diagonal; and to `grams` a bordered block for each of the `pairs` of classes. The intercept comes last.
    """
    part, start, stop = fork(team, end - begin)
    outputs = len(coef)
    classes, height, width = max(outputs, 2), rooms.shape[1], lanes(coef)
    room, spare, work = layer_of(rooms, 2 * part), layer_of(rooms, 2 * part + 1), layer_of(scratch, part)
    scores, residuals = window(work, 0, 0, classes, height), window(work, classes, 0, classes, height)
    row_weights, tops, others, gaps, masses = _per_row(work, 2 * classes)
    first_driven = classes - outputs
    loss = lost = total_weight = widen(splat(0, coef))
    spoiled = splat(0, coef) != 0
    for first in range(begin + start, begin + stop, height):
        rows = select(order, first, min(height, begin + stop - first))
        block = fetch(X, rows, shift, scale, room)
        fill_scores(block, rows, coef, intercept, offsets, scores, False)
        block_loss = lost
        # A loop for each step lets the processor overlap the vectors of rows.
        for i in range(0, rows.count, width):
            spoiled, top = spoiled | not_finite(scores, i), top_score(scores, i)
            gap, mass = _compare(scores, residuals, rows, i, labels, soft, top)
            store(row_weights + i, _row_weights(weights, rows, i, row_weights))
            store(tops + i, top)
            store(gaps + i, gap)
            store(masses + i, mass)
        for i in range(0, rows.count, width):
            store(others + i, exponentiate_scores(scores, i, load(tops + i), True))
        for i in range(0, rows.count, width):
            weight, mass = load(row_weights + i), load(masses + i)
            _to_residuals(scores, residuals, i, load(others + i), mass, weight)
            block_loss += widen(weight * (load(gaps + i) + mass * log1p(load(others + i))))
            total_weight += widen(weight)
        loss, lost = loss + block_loss, block_loss - ((loss + block_loss) - loss)  # Kahan's sum
        driven = window(residuals, first_driven, 0, outputs, rows.count)
        add_weighted(block, _unbordered(layer_of(gradients, part), driven), driven)
        if diagonals.size:
            for k in range(first_driven, classes):
                partner = 0 if first_driven else k
                _pair_weights(cell(residuals, k, 0), scores, k, partner, row_weights, rows.count)
            add_squares(block, _unbordered(layer_of(diagonals, part), driven), driven, spare)
        for pair in range(len(pairs)):
            _pair_weights(residuals.data, scores, pairs[pair, 0], pairs[pair, 1], row_weights, rows.count)
            gram = layer_of(grams, part * len(pairs) + pair)
            add_bordered_gram(block, gram, residuals.data, rows.count, spare)
    return sum_lanes(loss), sum_lanes(total_weight), widen(any_lane(spoiled))
