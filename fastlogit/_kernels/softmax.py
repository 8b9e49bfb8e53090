"""Softmax, log-softmax and logsumexp along the middle axis of an (outer, classes, inner) array."""

from .elementary import log1p
from .jit import kernel, routine
from .lines import (
    Sweep,
    exponentiate,
    interleaved,
    peak,
    side_by_side,
    to_logs,
    to_probabilities,
    undefined_if_empty,
)
from .panels import TILE_ROWS, join_columns, new_tile, packed, split_columns
from .signatures import Reals, RealsOut, Team
from .simd import Pointer, at, distance, fork, lanes, store_part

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
        return
    log_total = log1p(others)
    if function == LOG_SOFTMAX:
        to_logs(x, out, sweep, top, scale, undefined_if_empty(log_total, top))
    else:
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
