"""The sigmoid family and the binary loss, element by element."""

from .elementary import logit, sigmoid_pair, softplus_pair
from .jit import kernel
from .lines import interleaved, line_sums, times
from .signatures import Reals, RealsOut, Spaced, Team
from .simd import (
    Value,
    Variable,
    any_lane,
    at,
    emitter,
    fork,
    lane_numbers,
    lanes,
    load_optional,
    load_part,
    max_lanes,
    splat,
    store_part,
    when,
    where,
    widen,
)

SIGMOID, LOG_SIGMOID, LOGIT = range(3)


@kernel
def transform(team: Team, x: Spaced, out: RealsOut, function: int, columns: int, spacing: int) -> None:
    """`x` has rows of `columns` elements, `spacing` apart. Without gaps, it is all one row."""
    _, first, stop = fork(team, x.size, lanes(x))
    while first < stop:
        row, column = divmod(first, columns)
        source, count = at(x, row * spacing + column), min(columns - column, stop - first)
        for i in range(0, count, lanes(x)):
            value = load_part(source + i, count - i, 0.5)
            if function == SIGMOID:
                value = sigmoid_pair(value)[0]
            elif function == LOG_SIGMOID:
                value = -softplus_pair(value)[1]
            else:
                value = logit(value)
            store_part(at(out, first + i), count - i, value)
        first += count


def _optional(array: Reals, offset: Value, used: Value) -> Value:
    return load_optional(at(array) + offset, array.shape[0] > 0, used, 1)


@emitter
def _binary_loss(
    start: Value, stop: Value, logits: Reals, targets: Reals, weights: Reals, pos_weights: Reals,
    factor: float, losses: RealsOut, gradient: RealsOut,
) -> tuple[Value, Value]:  # fmt: skip
    valid = Variable(splat(0, logits) == 0)

    def terms(offset: Value, used: Value) -> list[Value]:
        offset += start
        x, target = load_part(at(logits) + offset, used, 0), load_part(at(targets) + offset, used, 0)
        valid.value &= (target >= 0) & (target <= 1)
        weight = where(lane_numbers(x) < used, _optional(weights, offset, used), 0)
        negative, positive = weight * (1 - target), weight * target * _optional(pos_weights, offset, used)
        if_negative, if_positive = softplus_pair(x)
        loss = times(negative, if_negative) + times(positive, if_positive)
        with when(losses.shape[0] > 0):
            store_part(at(losses) + offset, used, loss)
        with when(gradient.shape[0] > 0):
            p, complement = sigmoid_pair(x)
            slope = times(negative, p) - times(positive, complement)
            store_part(at(gradient) + offset, used, slope * factor)
        return [loss]

    (total,) = line_sums(interleaved(stop - start, 1, logits), logits, 1, terms)
    return widen(max_lanes(total)), widen(any_lane(~valid.value))


@kernel
def binary_loss(
    team: Team, logits: Reals, targets: Reals, weights: Reals, pos_weights: Reals, factor: float,
    losses: RealsOut, gradient: RealsOut,
) -> tuple[float, float]:  # fmt: skip
    """The weighted sum of the losses, and a number that is 0 only if every target lay in [0, 1].

    The weights and the outputs may be empty. The gradient is multiplied by `factor`.
    """
    _, start, stop = fork(team, logits.size, lanes(logits))
    return _binary_loss(start, stop, logits, targets, weights, pos_weights, factor, losses, gradient)
