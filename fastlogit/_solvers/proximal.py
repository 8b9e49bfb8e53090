"""The step under an L1 penalty: the minimum of a quadratic model plus that penalty."""

from typing import Any

import numpy as np

from .._inputs.arrays import DOUBLE
from .._kernels.lasso import coordinate_descent
from .._linalg import Cholesky, add_matmul, inner
from .._objective import Objective, Point
from .curvature import Curvature
from .history import History

LARGEST_FACTORED = 700  # parameters in a model that is solved exactly


def proximal_direction(
    objective: Objective, point: Point, curvature: Curvature, history: History
) -> np.ndarray:
    """Only parameters that are non-zero or being pulled off zero move. They do so for centred columns."""
    mean, lasso = objective.mean, np.broadcast_to(objective.lasso, point.theta.shape)

    def centred(gradient: np.ndarray) -> np.ndarray:
        return gradient - gradient[:, -1:] * mean

    gradient = centred(point.gradient)
    active = (point.theta != 0) | (abs(gradient) > lasso)
    active[:, -1] = objective.data.fit_intercept
    direction = np.zeros_like(point.theta)
    if not active.any():
        return direction
    classes, columns = np.nonzero(active)
    is_intercept = columns == objective.size - 1
    steps, changes = np.empty((2, len(history.slots), len(columns)))
    for i, (step, change) in enumerate(history.pairs()):
        steps[i], changes[i] = (
            step[classes, columns],
            change[classes, columns] - change[classes, -1] * mean[columns],
        )
        if objective.data.fit_intercept:
            steps[i, is_intercept] += np.einsum("kd,d->k", step, mean)

    model = _Model(curvature.blocks(active), steps, changes)
    start = point.theta[active]
    direction[active] = model.minimum(start, gradient[active], lasso[active]) - start
    direction[:, -1] -= np.einsum("kd,d->k", direction, mean)
    if objective.outputs > 1:
        direction[:, :-1] = (
            _cheapest_equivalent(point.theta + direction, objective)[:, :-1] - point.theta[:, :-1]
        )
    return direction


def _cheapest_equivalent(theta: np.ndarray, objective: Objective) -> np.ndarray:
    """Subtract from each column the number that lowers its penalty most, which changes no probability."""
    used = np.flatnonzero(theta.any(0))
    values, count = np.sort(theta[:, used], axis=0), len(theta)
    ridge, lasso = objective.ridge[used], objective.lasso[used]
    # Between two neighbouring values the penalty is a parabola; the median of their vertices and the values wins.
    reach = np.where(ridge > 0, lasso / np.where(ridge > 0, ridge, 1), np.where(lasso > 0, 1e300, 0))
    middle = np.where((ridge > 0) | (lasso == 0), values.mean(0), 0)
    vertices = middle + reach * np.linspace(1, -1, count + 1).round(12)[:, None]
    theta[:, used] -= np.sort(np.vstack([values, vertices]), axis=0)[count]
    return theta


def _matmul(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return add_matmul(np.zeros((len(a), b.shape[1])), np.ascontiguousarray(a), b)


class _Model:
    """Diagonal blocks, or just a diagonal, with a BFGS update for each step and change of gradient."""

    def __init__(self, blocks: Any, steps: np.ndarray, changes: np.ndarray) -> None:
        if isinstance(blocks, np.ndarray):
            self.rows, sizes, bent = blocks[:, None].copy(), np.ones(len(blocks), np.int64), steps * blocks
        else:
            sizes = np.array([len(block) for block in blocks], np.int64)
            self.rows, bent = np.zeros((sizes.sum(), sizes.max())), np.zeros_like(steps)
            for block, end, size in zip(blocks, np.cumsum(sizes), sizes, strict=True):
                own = slice(end - size, end)
                self.rows[own, :size] = block
                if len(steps) and size:
                    bent[:, own] = _matmul(steps[:, own], self.rows[own, :size])
        self.firsts, self.counts = np.repeat(np.cumsum(sizes) - sizes, sizes), np.repeat(sizes, sizes)

        # Cut down to the active parameters, an old pair may no longer show any curvature.
        seen, expected = np.einsum("ip,ip->i", steps, changes), np.einsum("ip,ip->i", steps, bent)
        sound = np.flatnonzero((seen > 1e-8 * expected) & (expected > 0))
        scale = 1.0
        if len(sound):
            diagonal = self.rows[np.arange(len(self.rows)), np.arange(len(self.rows)) - self.firsts]
            last = sound[-1]
            scale = seen[last] / expected[last]
            if isinstance(blocks, np.ndarray):
                scale = inner(changes[last], changes[last] / diagonal) / seen[last]
            else:
                scale = max(scale, 1.0) if SCALE else scale
        self.rows *= scale
        terms, signs = np.zeros((2 * len(sound), len(self.rows))), np.tile([-1.0, 1.0], len(sound))
        for used, i in zip(range(0, len(terms), 2), sound, strict=True):
            along = _matmul(steps[i][None], terms.T) * signs
            pushed = add_matmul(scale * bent[i][None], along, terms)[0]
            if (energy := inner(pushed, steps[i])) > 0:
                terms[used], terms[used + 1] = pushed / np.sqrt(energy), changes[i] / np.sqrt(seen[i])
        self.left = np.ascontiguousarray(terms.T)
        self.right = self.left * signs

    def minimum(self, start: np.ndarray, gradient: np.ndarray, lasso: np.ndarray) -> np.ndarray:
        point, slope, mixed = start.copy(), gradient.copy(), np.zeros(self.left.shape[1])
        descend = coordinate_descent[DOUBLE]
        structure = self.rows, self.firsts, self.counts, self.left, self.right
        if len(start) > LARGEST_FACTORED:
            descend(*structure, lasso, point, slope, mixed, SWEEPS, CDTOL)
            return point

        # Sweeps find which parameters are zero, but crawl along correlated columns. Factoring does not.
        matrix = _matmul(self.left, self.right.T) if len(mixed) else np.zeros((len(start), len(start)))
        for first in np.unique(self.firsts) if self.rows.shape[1] > 1 else ():
            own = slice(first, first + self.counts[first])
            matrix[own, own] += self.rows[own, : self.counts[first]]
        if self.rows.shape[1] == 1:
            np.einsum("ii->i", matrix)[...] += self.rows[:, 0]
        empty = np.empty((len(start), 0))
        structure = matrix, np.zeros_like(self.firsts), np.full_like(self.counts, len(start)), empty, empty
        for _ in range(20):
            descend(*structure, lasso, point, slope, mixed, 30, 1e-6)
            is_stationary = _step_within_signs(matrix, point, slope, lasso)
            if (
                is_stationary
                and not ((point == 0) & (abs(slope) > lasso * (1 + 1e-9) + 1e-300) & (lasso > 0)).any()
            ):
                break
        return point


def _step_within_signs(matrix: np.ndarray, point: np.ndarray, slope: np.ndarray, lasso: np.ndarray) -> bool:
    """Newton's step on the non-zero parameters, up to where the first reaches zero. True if none does."""
    free = np.flatnonzero((point != 0) | (lasso == 0))
    if not len(free):
        return True
    rows, values = matrix[free], point[free]
    block, pull = np.ascontiguousarray(rows[:, free]), slope[free] + lasso[free] * np.sign(values)
    np.einsum("ii->i", block)[...] *= 1 + 1e-11  # flat directions are common here, and must not run on noise
    step = -Cholesky(block[None]).solve(pull[None])[0]
    crosses = (values * (values + step) < 0) & (lasso[free] > 0)
    if crosses.any():
        shares = np.where(crosses, -values / np.where(crosses, step, 1), np.inf)
        step *= shares.min()
        step[shares.argmin()] = -values[shares.argmin()]
    point[free] += step
    add_matmul(slope[None], step[None], rows)
    return not crosses.any()


SCALE, SWEEPS, CDTOL = 1, 100, 1e-4
