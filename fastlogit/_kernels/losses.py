"""Cross-entropy of rows of logits, with its gradient."""

from typing import Any, NamedTuple

from .batches import Batch, batches, new_tile, per_line, task_count
from .elementary import log1p
from .jit import kernel
from .lines import Sweep, below, exponentiate, line_sums, peak, steps, times, undefined_if_empty
from .signatures import Indices, Reals, RealsOut, Spaced, Team
from .simd import (
    Pointer,
    Value,
    Variable,
    Vector,
    absolute,
    any_lane,
    at,
    either,
    emitter,
    fork,
    lane_numbers,
    lanes,
    like,
    load_optional,
    load_part,
    loop,
    maximum,
    minimum,
    splat,
    store,
    store_part,
    sum_lanes,
    when,
    where,
    widen,
)


class Target(NamedTuple):
    """What the logits are compared with. One of `labels` and `soft` is empty; so may be the weights."""

    labels: Any
    soft: Any
    sample_weights: Any
    class_weights: Any
    smoothing: Any
    ignores: Any
    ignored_label: Any
    slack: Any  # how far from 1 a soft row may sum


def _is_given(array: Reals) -> Value:
    return array.shape[0] > 0


class _Rows:
    """The steps of the loss, and what they leave each other for every row of a batch."""

    def __init__(self, model: Pointer, classes: Value, target: Target) -> None:
        self._classes, self._target = classes, target
        self._is_soft, self._is_weighted = _is_given(target.soft), _is_given(target.class_weights)
        self.is_spread = self._is_soft | (target.smoothing > 0)
        self.tops, self.others, self._scales = (per_line(model) for _ in range(3))
        # Of the part of the target that is spread over the classes: soft rows, and smoothing.
        self._gaps, self._masses, self._weights, self._soft_sums = (per_line(model) for _ in range(4))
        self._spread = self._gaps, self._masses, self._weights, self._soft_sums
        self._label_logits, self._label_weights, self._on_labels = (per_line(model) for _ in range(3))
        self._labels = per_line(lane_numbers(model))
        self.loss, self.weight = (Variable(widen(splat(0, model))) for _ in range(2))
        self.invalid = Variable(splat(0, model) != 0)

    def _share_at(
        self, soft: Pointer, sweep: Sweep, offset: Value, used: Value
    ) -> tuple[Value, Value, Value]:
        """The soft target, the class weight, and the smoothed target times that weight."""
        smoothing, class_weights = self._target.smoothing, self._target.class_weights.data
        target = Variable(splat(0, soft))
        weight = Variable(where(lane_numbers(soft) < used, splat(1, soft), 0))
        with when(self._is_soft):
            target.value = load_part(soft + offset, used, 0)
        with when(self._is_weighted), either(sweep.period < sweep.width) as (along, across):
            with along:
                weight.value = load_part(class_weights + offset, used, 0)
            with across:
                weight.value = class_weights[offset // sweep.stride]
        share = target.value * (1 - smoothing) + smoothing / self._classes
        return target.value, weight.value, share * weight.value

    def _spread_sums(
        self, x: Pointer, soft: Pointer, sweep: Sweep, top: Vector, is_plain: bool
    ) -> list[Value]:
        """The shares' distance below the top, their mass, the row's weight, and its soft targets' sum."""

        def terms(offset: Value, used: Value) -> list[Value]:
            if is_plain:
                target = share = load_part(soft + offset, used, 0)
            else:
                target, weight, share = self._share_at(soft, sweep, offset, used)
            gap = times(share, -below(load_part(x + offset, used, 0), top))
            checked = where(target < 0, 2, target)  # a negative one spoils the sum
            return [gap, checked] if is_plain else [gap, share, target * weight, checked]

        if not is_plain:
            return line_sums(sweep, x, 4, terms)
        gap, total = line_sums(sweep, x, 2, terms)
        return [gap, total, total, total]

    def add_up_spread(self, batch: Batch, x: Pointer, soft: Pointer) -> None:
        for is_plain in True, False:
            with when(((self._target.smoothing == 0) & ~self._is_weighted) == is_plain):
                for lines in batch.each():
                    pointers = x + lines.source, soft + lines.offset
                    sums = self._spread_sums(*pointers, lines.sweep, lines.get(self.tops), is_plain)
                    for numbers, total in zip(self._spread, sums, strict=True):
                        lines.put(numbers, total)

    def look_up_labels(self, batch: Batch, x: Pointer) -> None:
        labels = self._target.labels.data + batch.first_line

        def label_of(i: Value) -> Value:
            return minimum(maximum(labels[i], 0), self._classes - 1)

        for lines in batch.each():
            source, sweep = x + lines.source, lines.sweep
            with either(batch.is_across) as (across, along):
                with across:
                    label = load_part(labels + lines.first, sweep.width, 0, lanes(x))
                    spot, picked = like(label, lane_numbers(x)) * sweep.stride, Variable(splat(0, x))
                    for offset, used in steps(sweep, x):
                        logit = load_part(source + offset, used, 0)
                        picked.value = where(spot == offset, logit, picked.value)
                    store(self._label_logits + lines.first, picked.value)
                with along:
                    for i in loop(0, sweep.period):
                        row = lines.first + i
                        self._label_logits[row] = source[label_of(row) * sweep.period + i]
        with when(self._is_weighted):
            for i in loop(0, batch.line_count):
                self._label_weights[i] = self._target.class_weights.data[label_of(i)]

    def losses(self, i: Value, row: Value, used: Value, factor: Value, has_gradient: Value) -> Vector:
        """Of a vector of rows from the batch's i-th, which also join the totals."""
        target, top = self._target, load_part(self.tops + i, used, 0)
        gap, mass, weight = (Variable(like(0, top)) for _ in range(3))
        counted, on_label = Variable(lane_numbers(top) < used), Variable(like(0, top))
        with when(self.is_spread):
            gap.value, mass.value, weight.value = (load_part(sums + i, used, 0) for sums in self._spread[:3])
        with either(self._is_soft) as (soft, hard):
            with soft:
                self.invalid.value |= ~(absolute(load_part(self._soft_sums + i, used, 1) - 1) <= target.slack)
            with hard:
                label = load_part(target.labels.data + row, used, 0, top.lanes)
                with when(target.ignores):
                    counted.value &= label != target.ignored_label
                self.invalid.value |= counted.value & ((label < 0) | (label >= self._classes))
                store(self._labels + i, like(label, lane_numbers(top)))
                weight.value = load_optional(self._label_weights + i, self._is_weighted, used, 1)
                on_label.value = weight.value * (1 - target.smoothing)
                gap.value += times(on_label.value, -below(load_part(self._label_logits + i, used, 0), top))
                mass.value += on_label.value
        scale = load_optional(target.sample_weights.data + row, _is_given(target.sample_weights), used, 1)
        scale = where(counted.value & (mass.value > 0), scale, 0)
        others = undefined_if_empty(load_part(self.others + i, used, 0), top)
        loss = times(scale, gap.value + mass.value * log1p(others))
        self.loss.value += widen(loss)
        self.weight.value += widen(times(scale, weight.value))
        with when(has_gradient):
            store(self._masses + i, mass.value)
            store(self._on_labels + i, on_label.value)
            store(self._scales + i, times(scale, factor / (1 + others)))
        return loss

    def to_gradient(self, batch: Batch, terms: Pointer, soft: Pointer) -> None:
        """scale * (mass * p - target), arranged to stay accurate as p nears 1."""
        kept = self.others, self._masses, self._labels, self._on_labels, self._scales
        for lines in batch.each():
            (others, mass, label, on_label, scale), sweep = map(lines.get, kept), lines.sweep
            # The offset of the step at which each lane holds the label's logit.
            lane, period = lane_numbers(label), sweep.period
            spot = Variable(where(batch.is_across, label * sweep.stride, label - lane))
            with when(~batch.is_across & (period > 1), likely=False):
                spot.value = (label - lane // period) * period
            for offset, used in steps(sweep, terms):
                target = Variable(where(spot.value == offset, on_label, 0))
                place = terms + lines.offset + offset
                with when(self.is_spread):
                    target.value += self._share_at(soft + lines.offset, sweep, offset, used)[2]
                excess = (mass * load_part(place, used, 0) - target.value) - target.value * others
                store_part(place, used, times(scale, excess))


@emitter
def _cross_entropy(
    logits: Pointer, spacing: Value, classes: Value, inner: Value, target: Target, factor: Value,
    losses: Any, gradient: Any, start: Value, stop: Value,
) -> tuple[Value, Value, Value]:  # fmt: skip
    rows, tile, soft_tile = _Rows(logits, classes, target), new_tile(logits), new_tile(logits)
    is_soft, has_gradient = _is_given(target.soft), _is_given(gradient)
    for batch in batches(logits, classes, inner, spacing, start, stop):
        x, out = batch.fetch(logits + batch.source, spacing, tile), batch.room(gradient.data, tile)
        soft = batch.room(target.soft.data, soft_tile)
        for lines in batch.each():
            lines.put(rows.tops, peak(x + lines.source, lines.sweep))
        with either(is_soft) as (mixed, hard):
            with mixed:
                batch.fetch(target.soft.data + batch.start, classes, soft_tile)
            with hard:
                rows.look_up_labels(batch, x)
        with when(rows.is_spread):
            rows.add_up_spread(batch, x, soft)
        coming = logits + batch.following
        also = where(has_gradient, gradient.data + batch.start + 4 * lanes(x), coming)
        also = where(is_soft, target.soft.data + batch.start + (batch.following - batch.source), also)
        for lines in batch.each():
            source, terms = x + lines.source, out + lines.offset
            ahead = [coming + lines.source, also + lines.offset]
            others = exponentiate(source, lines.sweep, lines.get(rows.tops), 1, terms, has_gradient, ahead)
            lines.put(rows.others, others)
        for i in loop(0, batch.line_count, lanes(x)):
            row, used = batch.first_line + i, batch.line_count - i
            loss = rows.losses(i, row, used, factor, has_gradient)
            with when(_is_given(losses)):
                store_part(losses.data + row, used, loss)
        with when(has_gradient):
            rows.to_gradient(batch, out, soft)
            batch.deliver(tile, gradient.data + batch.start, classes)
    return sum_lanes(rows.loss.value), sum_lanes(rows.weight.value), widen(any_lane(rows.invalid.value))


@kernel
def cross_entropy(
    team: Team, logits: Spaced, spacing: int, classes: int, inner: int, labels: Indices, soft: Reals,
    sample_weights: Reals, class_weights: Reals, smoothing: float, ignores: bool, ignored_label: int,
    slack: float, factor: float, losses: RealsOut, gradient: RealsOut,
) -> tuple[float, float, float]:  # fmt: skip
    """The sum of the rows' losses, the sum of their weights, and 0 only if every target was valid.

    Matrices lie by row, and `inner` is 1; or by column, and it counts the rows, which with class weights
    must fill a vector. The outputs may be empty. `factor` scales the gradient.
    """
    _, start, stop = fork(team, task_count(logits, classes, inner))
    target = Target(labels, soft, sample_weights, class_weights, smoothing, ignores, ignored_label, slack)
    return _cross_entropy(at(logits), spacing, classes, inner, target, factor, losses, gradient, start, stop)
