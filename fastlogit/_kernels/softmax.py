"""Softmax, log-softmax and logsumexp along the middle axis of an (outer, classes, inner) array."""

from .elementary import exp, log1p
from .jit import kernel, routine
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
from .panels import TILE_ROWS, join_columns, new_tile, packed, split_columns
from .signatures import Reals, RealsOut, Team
from .simd import (
    Pointer,
    Value,
    at,
    distance,
    either,
    emitter,
    fork,
    lanes,
    load,
    load_part,
    store,
    store_part,
)

SOFTMAX, LOG_SOFTMAX, LOGSUMEXP = range(3)


@routine
def normalize_lines(
    x: Pointer, out: Pointer, sweep: Sweep, temperature: float, function: int, ahead: int
) -> None:
    """One vector's worth of lines. `out` is laid out like `x`, or holds one number a line."""
    top, scale = peak(x, sweep), 1 / temperature
    others = exponentiate(x, sweep, top, scale, out, function == SOFTMAX, ahead)
    if function == SOFTMAX:
        to_probabilities(out, sweep, undefined_if_empty(1 / (1 + others), top))
    else:
        _write_logs(x, out, sweep, top, log1p(others), temperature, function)


@emitter
def _write_logs(
    x: Pointer, out: Pointer, sweep: Sweep, top: Value, log_total: Value, temperature: Value, function: Value
) -> None:
    with either(function == LOG_SOFTMAX) as (each, only_total):
        with each:
            to_logs(x, out, sweep, top, 1 / temperature, undefined_if_empty(log_total, top))
        with only_total:
            store_part(out, sweep.period, top + log_total * temperature)


@kernel
def normalize(
    team: Team, logits: Reals, results: RealsOut, classes: int, inner: int, temperature: float, function: int
) -> None:
    """`results` is laid out like `logits`, and may be them; for LOGSUMEXP it lacks the class axis."""
    x, out, width, slab = at(logits), at(results), lanes(logits), classes * inner
    out_slab = inner if function == LOGSUMEXP else slab
    groups = (inner + width - 1) // width
    _, start, stop = fork(team, logits.size // slab * groups)
    if inner >= width:
        i, line = start // groups, start % groups * width
        for _ in range(start, stop):
            sweep = side_by_side(classes, inner, min(width, inner - line))
            ahead = width if line + width < inner else slab - line
            source, target = x + (i * slab + line), out + (i * out_slab + line)
            normalize_lines(source, target, sweep, temperature, function, ahead)
            i, line = (i, line + width) if line + width < inner else (i + 1, 0)
    elif slab > TILE_ROWS or 4 * (stop - start) < width:
        sweep = interleaved(classes, inner, x)
        for i in range(start, stop):
            normalize_lines(x + i * slab, out + i * out_slab, sweep, temperature, function, slab)
    else:
        # Small slabs would waste lanes, so a tile turns them to lie side by side.
        tile = new_tile(x)
        sweep = side_by_side(classes, inner * width, width)
        for i in range(start, stop, width):
            count = min(width, stop - i)
            split_columns(packed(x + i * slab, count, slab), tile, width)
            ahead = distance(tile, x + (i + width) * slab)
            for line in range(inner):
                normalize_lines(tile + line * width, tile + line * width, sweep, temperature, function, ahead)
            join_columns(tile, width, packed(out + i * out_slab, count, out_slab))


@emitter
def _write_probabilities(
    x: Pointer, out: Pointer, sweep: Sweep, top: Value, scale: Value, share: Value, ahead: Value
) -> None:
    for offset, used in steps(sweep):
        prefetch_vector(x + offset + ahead)
        prefetch_vector(out + offset + ahead)
        store_part(out + offset, used, exp(below(load_part(x + offset, used, 0), top) * scale) * share)


@emitter
def _joined(tops: Pointer, sums: Pointer, pieces: Value, scale: Value) -> tuple[Value, Value]:
    """`peak` and `exponentiate` of whole lines, from those of their pieces."""
    sweep = side_by_side(pieces, lanes(tops), lanes(tops))
    top = peak(tops, sweep)

    def terms(offset: Value, _: Value) -> list[Value]:
        return [exp(below(load(tops + offset), top) * scale) * load(sums + offset)]

    return top, exponentiate(tops, sweep, top, scale, tops, False, 0) + line_sums(sweep, tops, 1, terms)[0]


@kernel
def normalize_in_pieces(
    team: Team, logits: Reals, results: RealsOut, classes: int, inner: int, temperature: float, function: int,
    pieces: int, tops: RealsOut, sums: RealsOut, is_second: bool,
) -> None:  # fmt: skip
    """`normalize` in two calls, for long lines, cut so that threads can share them and caches hold them.

    The first leaves a vector in `tops` and in `sums` for each piece of each vector's worth of lines.
    """
    width, scale = lanes(logits), 1 / temperature
    groups = (inner + width - 1) // width
    _, start, stop = fork(team, tops.size // width)
    for task in range(start, stop):
        i, piece, group = task // (pieces * groups), task // groups % pieces, task % groups
        first, line = classes * piece // pieces, group * width
        count, place = classes * (piece + 1) // pieces - first, (i * classes + first) * inner + line
        x, out, joint = at(logits, place), at(results, place), (i * groups + group) * pieces * width
        sweep = side_by_side(count, inner, min(width, inner - line))
        if inner < width:
            sweep = interleaved(count, inner, x)
        ahead = width if groups > 1 else 8 * width
        if not is_second:
            top = peak(x, sweep)
            store(at(tops, joint + piece * width), top)
            others = exponentiate(x, sweep, top, scale, out, False, ahead if groups > 1 else count * inner)
            store(at(sums, joint + piece * width), others)
        elif function != LOGSUMEXP or piece == 0:
            top, others = _joined(at(tops, joint), at(sums, joint), pieces, scale)
            if function == SOFTMAX:
                _write_probabilities(
                    x, out, sweep, top, scale, undefined_if_empty(1 / (1 + others), top), ahead
                )
            else:
                out = at(results, i * inner + line) if function == LOGSUMEXP else out
                _write_logs(x, out, sweep, top, log1p(others), temperature, function)
