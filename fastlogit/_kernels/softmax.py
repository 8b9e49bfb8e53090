"""Softmax, log-softmax and logsumexp along the middle axis of an (outer, classes, inner) array."""

import math

from .batches import batches, new_tile, per_line, task_count
from .elementary import exp, log1p
from .jit import kernel
from .lines import (
    Sweep,
    below,
    exponentiate,
    interleaved,
    line_sums,
    peak,
    prefetch_vector,
    side_by_side,
    steps,
    to_logs,
    to_probabilities,
    undefined_if_empty,
)
from .signatures import RealsOut, Spaced, Team
from .simd import (
    Pointer,
    Value,
    Variable,
    at,
    either,
    emitter,
    fork,
    lanes,
    like,
    load,
    load_part,
    loop,
    store,
    store_part,
    when,
    where,
)

SOFTMAX, LOG_SOFTMAX, LOGSUMEXP = range(3)


@emitter
def _normalizer(function: Value, top: Value, others: Value, temperature: Value) -> Value:
    """What a line's terms are multiplied by; or what its logs are lowered by; or its logsumexp."""
    result = Variable(top)
    with either(function == SOFTMAX) as (plain, logs):
        with plain:
            result.value = undefined_if_empty(1 / (1 + others), top)
        with logs:
            log_total = log1p(others)
            smooth_maximum = top + log_total * temperature
            result.value = where(function == LOGSUMEXP, smooth_maximum, undefined_if_empty(log_total, top))
    return result.value


@emitter
def _normalize(
    logits: Pointer, spacing: Value, results: Pointer, classes: Value, inner: Value, temperature: Value,
    function: Value, start: Value, stop: Value,
) -> None:  # fmt: skip
    tops, sums, normalizers = (per_line(logits, lanes(logits)) for _ in range(3))
    tile, scale, is_reduced = new_tile(logits), 1 / temperature, function == LOGSUMEXP
    for batch in batches(logits, classes, inner, spacing, start, stop):
        x, out = batch.fetch(logits + batch.source, spacing, tile), batch.room(results, tile)
        for lines in batch.each():
            lines.put(tops, peak(x + lines.source, lines.sweep))
        for lines in batch.each():
            source, target = x + lines.source, out + lines.offset
            coming = logits + batch.following + lines.source
            written = where(is_reduced, coming, results + batch.start + lines.offset + 4 * lanes(x))
            top, keep = lines.get(tops), function == SOFTMAX
            lines.put(sums, exponentiate(source, lines.sweep, top, scale, target, keep, [coming, written]))
        # A logsumexp is its normalizer, and goes straight to the results unless a tile reordered the lines.
        is_final = is_reduced & ((batch.turned == 0) | (inner == 1))
        place = where(is_final, results + batch.first_line, normalizers)
        for i in loop(0, batch.line_count, lanes(x)):
            used = batch.line_count - i
            top, others = load_part(tops + i, used, 0), load_part(sums + i, used, 0)
            normalizer = _normalizer(function, top, others, temperature)
            store_part(place + i, where(is_final, used, lanes(x)), normalizer)
        with when(function == SOFTMAX):
            for lines in batch.each():
                to_probabilities(out + lines.offset, lines.sweep, lines.get(normalizers))
        with when(function == LOG_SOFTMAX):
            for lines in batch.each():
                source, target = x + lines.source, out + lines.offset
                to_logs(source, target, lines.sweep, lines.get(tops), scale, lines.get(normalizers))
        with when(~is_final):
            target = results + where(is_reduced, batch.first_line, batch.start)
            batch.deliver(
                where(is_reduced, normalizers, tile), target, where(is_reduced, inner, classes * inner)
            )


@kernel
def normalize(
    team: Team, logits: Spaced, spacing: int, results: RealsOut, classes: int, inner: int, temperature: float,
    function: int,
) -> None:  # fmt: skip
    """`results` has the shape of `logits`, and may be them; for LOGSUMEXP it lacks the class axis."""
    has_one_class = classes == 1 and spacing == inner
    inner = logits.size if has_one_class else inner
    _, start, stop = fork(team, task_count(logits, classes, inner))
    if not has_one_class:
        _normalize(at(logits), spacing, at(results), classes, inner, temperature, function, start, stop)
        return
    for i in range(start * lanes(logits), stop * lanes(logits), lanes(logits)):
        x = load_part(at(logits, i), inner - i, 0)
        certain = where(x > -math.inf, like(function == SOFTMAX, x), math.nan)
        store_part(at(results, i), inner - i, where(function == LOGSUMEXP, x, certain))


@emitter
def _write_probabilities(
    x: Pointer, out: Pointer, sweep: Sweep, top: Value, scale: Value, share: Value, ahead: Value
) -> None:
    for offset, used in steps(sweep, x):
        prefetch_vector(x + offset + ahead)
        prefetch_vector(out + offset + ahead)
        store_part(out + offset, used, exp(below(load_part(x + offset, used, 0), top, scale)) * share)


@emitter
def _joined(tops: Pointer, sums: Pointer, pieces: Value, scale: Value) -> tuple[Value, Value]:
    """`peak` and `exponentiate` of whole lines, from those of their pieces."""
    sweep = side_by_side(pieces, lanes(tops), lanes(tops))
    top = peak(tops, sweep)

    def terms(offset: Value, _: Value) -> list[Value]:
        return [exp(below(load(tops + offset), top, scale)) * load(sums + offset)]

    return top, exponentiate(tops, sweep, top, scale, tops, False) + line_sums(sweep, tops, 1, terms)[0]


@kernel
def normalize_in_pieces(
    team: Team, logits: Spaced, spacing: int, results: RealsOut, classes: int, inner: int, temperature: float,
    function: int, pieces: int, tops: RealsOut, sums: RealsOut, is_second: bool,
) -> None:  # fmt: skip
    """`normalize` in two calls, for long lines, cut so that threads can share them and caches hold them.

    The first leaves a vector in `tops` and in `sums` for each piece of each vector's worth of lines. For a
    single line, the second may be given those of all its stretches, and so finish one stretch at a time.
    """
    width, scale = lanes(logits), 1 / temperature
    groups = (inner + width - 1) // width
    vectors = logits.size // (classes * inner) * groups
    known = tops.size // (vectors * width)
    _, start, stop = fork(team, vectors * pieces)
    for task in range(start, stop):
        i, piece, group = task // (pieces * groups), task // groups % pieces, task % groups
        first, line = classes * piece // pieces, group * width
        count, place = classes * (piece + 1) // pieces - first, first * inner + line
        x, out = at(logits, i * spacing + place), at(results, i * classes * inner + place)
        joint = (i * groups + group) * known * width
        sweep = side_by_side(count, inner, min(width, inner - line))
        if inner < width:
            sweep = interleaved(count, inner, x)
        ahead = width if groups > 1 else 8 * width
        if not is_second:
            top = peak(x, sweep)
            store(at(tops, joint + piece * width), top)
            coming = x + (ahead if groups > 1 else count * inner)
            store(at(sums, joint + piece * width), exponentiate(x, sweep, top, scale, out, False, (coming,)))
        elif function != LOGSUMEXP or piece == 0:
            top, others = _joined(at(tops, joint), at(sums, joint), known, scale)
            normalizer = _normalizer(function, top, others, temperature)
            if function == SOFTMAX:
                _write_probabilities(x, out, sweep, top, scale, normalizer, ahead)
            elif function == LOG_SOFTMAX:
                to_logs(x, out, sweep, top, scale, normalizer)
            else:
                store_part(at(results, i * inner + line), sweep.period, normalizer)
