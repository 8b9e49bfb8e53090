"""Coordinate descent on a quadratic with an L1 penalty."""

from .cholesky import add_multiple, dot
from .jit import kernel
from .signatures import Indices, Reals, Reals2, RealsOut
from .simd import at


@kernel
def coordinate_descent(
    rows: Reals2, firsts: Indices, counts: Indices, left: Reals2, right: Reals2, lasso: Reals,
    point: RealsOut, slope: RealsOut, mixed: RealsOut, sweeps: int, tolerance: float,
) -> None:  # fmt: skip
    """Move `point` towards the minimum, until a sweep gains less than `tolerance` of all gains so far.

    The curvature is block-diagonal plus left @ right.T. Row i of the blocks starts at column `firsts[i]` and
    has `counts[i]` entries. The gradient is slope + left @ mixed; both are kept up to date.
    """
    rank, total = left.shape[1], 0.0
    for _ in range(sweeps):
        gain = 0.0
        for i in range(len(point)):
            gradient = slope[i] + dot(at(left, i), at(mixed), rank)
            if point[i] == 0 and abs(gradient) <= lasso[i]:
                continue
            curvature = rows[i, i - firsts[i]] + dot(at(left, i), at(right, i), rank)
            if not curvature > 0:
                continue
            pull = point[i] * curvature - gradient
            moved = (max(pull - lasso[i], 0.0) + min(pull + lasso[i], 0.0)) / curvature
            step, point[i] = moved - point[i], moved
            gain += curvature * step * step
            add_multiple(at(slope, firsts[i]), step, at(rows, i), counts[i])
            add_multiple(at(mixed), step, at(right, i), rank)
        total += gain
        if gain <= tolerance * total:
            return
