"""Cross-entropy of rows of logits, with its gradient."""

from typing import Any, NamedTuple

from .elementary import log1p
from .jit import kernel
from .lines import (
    Sweep,
    below,
    exponentiate,
    interleaved,
    line_sums,
    peak,
    side_by_side,
    steps,
    times,
    undefined_if_empty,
)  # fmt: skip
from .panels import TILE_ROWS, join_columns, new_tile, packed, split_columns
from .signatures import Indices, Reals, RealsOut, Team
from .simd import (
    Pointer,
    Value,
    Variable,
    Vector,
    absolute,
    any_lane,
    at,
    distance,
    either,
    emitter,
    fork,
    gather,
    lane_numbers,
    lanes,
    like,
    load_part,
    splat,
    store,
    store_part,
    sum_lanes,
    when,
    where,
    widen,
)  # fmt: skip


class Shares(NamedTuple):
    """The part of the target that is spread over the classes: soft rows, and smoothing."""

    soft: Pointer
    is_soft: bool
    class_weights: Pointer  # laid out like the logits
    is_weighted: bool
    kept: float  # 1 - smoothing
    floor: float  # smoothing / classes


def _share_at(shares: Shares, offset: Value, used: Value) -> tuple[Value, Value, Value]:
    """The soft target, the class weight, and the smoothed target times that weight."""
    target = Variable(splat(0, shares.soft))
    weight = Variable(where(lane_numbers(shares.soft) < used, splat(1, shares.soft), 0))
    with when(shares.is_soft):
        target.value = load_part(shares.soft + offset, used, 0)
    with when(shares.is_weighted):
        weight.value = load_part(shares.class_weights + offset, used, 0)
    return target.value, weight.value, (target.value * shares.kept + shares.floor) * weight.value


@emitter
def _spread_sums(x: Pointer, sweep: Sweep, top: Vector, shares: Shares) -> tuple[Value, ...]:
    """Per line: the shares' distance below the top, their mass, the row's weight, and its targets' sum."""

    def terms(offset: Value, used: Value) -> list[Value]:
        target, weight, share = _share_at(shares, offset, used)
        gap = times(share, -below(load_part(x + offset, used, 0), top))
        return [gap, share, target * weight, where(target < 0, 2, target)]  # a negative one spoils the sum

    return tuple(line_sums(sweep, x, 4, terms))


@emitter
def _to_gradient(
    terms: Pointer, sweep: Sweep, others: Vector, mass: Vector, spot: Vector, on_label: Vector,
    shares: Shares, scale: Vector,
) -> None:  # fmt: skip
    """scale * (mass * p - target), arranged to stay accurate as p nears 1."""
    for offset, used in steps(sweep):
        target = Variable(where(lane_numbers(spot) + offset == spot, on_label, 0))
        with when(shares.is_soft | (shares.floor > 0)):
            target.value += _share_at(shares, offset, used)[2]
        excess = (mass * load_part(terms + offset, used, 0) - target.value) - target.value * others
        store_part(terms + offset, used, times(scale, excess))


@emitter
def _per_line(pointer: Pointer, count: Value, tiled: Value, model: Any) -> Value:
    """One number for each of `count` lines, in that line's lanes."""
    vector = Variable(splat(0, pointer, lanes(model)))
    with either(tiled) as (then, otherwise):
        with then:
            vector.value = load_part(pointer, count, 0, lanes(model))
        with otherwise:
            vector.value = pointer[0]
    return vector.value


@emitter
def _look_up(table: Pointer, offsets: Value, tiled: Value, offset: Value) -> Value:
    vector = Variable(splat(table[offset], table))
    with when(tiled):
        vector.value = gather(table, offsets)
    return vector.value


@kernel
def cross_entropy(
    team: Team, logits: Reals, classes: int, labels: Indices, soft: Reals, sample_weights: Reals,
    class_weights: Reals, smoothing: float, ignores: bool, ignored_label: int, slack: float, factor: float,
    losses: RealsOut, gradient: RealsOut,
) -> tuple[float, float, float]:  # fmt: skip
    """The sum of the rows' losses, the sum of their weights, and 0 only if every target was valid.

    Matrices come flattened. One of `labels` and `soft` is empty; so may be the weights and the outputs.
    A soft row must sum to 1 within `slack`. The gradient is multiplied by `factor`.
    """
    _, start, stop = fork(team, logits.size // classes)
    width = lanes(logits)
    is_soft, is_weighted, has_gradient = soft.size > 0, class_weights.size > 0, gradient.size > 0
    tiled = classes <= TILE_ROWS and 4 * (stop - start) >= width
    group = width if tiled else 1
    sweep = side_by_side(classes, width, width) if tiled else interleaved(classes, 1, logits)
    x, target, weights = new_tile(at(logits)), new_tile(at(logits)), new_tile(at(logits))
    out = x
    if not tiled:
        weights = at(class_weights)
    elif is_weighted:
        for k in range(classes):
            store(weights + k * width, splat(class_weights[k], x))

    zero = splat(0, x)
    total_loss = total_weight = widen(zero)
    invalid = zero != 0
    for row in range(start, stop, group):
        count, first = min(group, stop - row), row * classes
        if tiled:
            split_columns(packed(at(logits, first), count, classes), x, width)
            if is_soft:
                split_columns(packed(at(soft, first), count, classes), target, width)
        else:
            x, target, out = at(logits, first), at(soft, first), at(gradient, first)
        shares = Shares(target, is_soft, weights, is_weighted, 1 - smoothing, smoothing / classes)
        top = peak(x, sweep)

        counted = lane_numbers(x) < (count if tiled else width)
        gap = mass = weight = on_label = zero
        spot = like(-1, lane_numbers(x))
        if is_soft or smoothing > 0:
            gap, mass, weight, target_sum = _spread_sums(x, sweep, top, shares)
            if is_soft:
                invalid = invalid | (counted & ~(absolute(target_sum - 1) <= slack))
        if not is_soft:
            label = _per_line(at(labels, row), count, tiled, x)
            if ignores:
                counted = counted & (label != ignored_label)
            in_range = (label >= 0) & (label < classes)
            invalid = invalid | (counted & ~in_range)
            spot = where(in_range, like(label, spot), 0)
            only = min(max(labels[row], 0), classes - 1)
            if tiled:
                spot = spot * width + lane_numbers(x)
            weight = _look_up(weights, spot, tiled, only) if is_weighted else zero + 1
            on_label = weight * (1 - smoothing)
            gap += times(on_label, -below(_look_up(x, spot, tiled, only), top))
            mass += on_label

        scale = _per_line(at(sample_weights, row), count, tiled, x) if sample_weights.size else zero + 1
        scale = where(counted & (mass > 0), scale, 0)
        ahead = distance(x, at(logits, first + group * classes))
        others = undefined_if_empty(exponentiate(x, sweep, top, 1, out, has_gradient, ahead), top)
        loss = times(scale, gap + mass * log1p(others))
        own = lane_numbers(x) < count
        total_loss += widen(where(own, loss, 0))
        total_weight += widen(where(own, times(scale, weight), 0))
        if losses.size:
            store_part(at(losses, row), count, loss)
        if has_gradient:
            share = times(scale, factor / (1 + others))
            _to_gradient(out, sweep, others, mass, spot, on_label, shares, share)
            if tiled:
                join_columns(out, width, packed(at(gradient, first), count, classes))
    return sum_lanes(total_loss), sum_lanes(total_weight), widen(any_lane(invalid))
