"""Minimises a quadratic plus an L1 penalty.

Sweeps of coordinate descent find which parameters are zero, but crawl along correlated columns. Newton's step
on the others does not, so the two take turns.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from .._inputs.arrays import DOUBLE
from .._kernels.lasso import coordinate_descent
from .._linalg import Cholesky, add_matmul, inner, matmul

O = dict(rounds=8, enough=0.01, sweeps=20, cdtol=1e-3, drounds=0, dsweeps=100, dtol=1e-4, fixed=100)
Solve = Callable[[np.ndarray], np.ndarray]


class Blocks:
    """A block-diagonal matrix. Row i of `rows` has `counts[i]` entries, from column `firsts[i]` on."""

    def __init__(self, blocks: list[np.ndarray] | np.ndarray) -> None:
        """From square blocks, or from just a diagonal."""
        self.is_diagonal = isinstance(blocks, np.ndarray)
        if isinstance(blocks, np.ndarray):
            self.rows, sizes, self._spans = blocks[:, None].copy(), np.ones(len(blocks), np.int64), []
        else:
            blocks = [block for block in blocks if len(block)]
            sizes = np.array([len(block) for block in blocks], np.int64)
            self._spans = [slice(*ends) for ends in pairwise([0, *np.cumsum(sizes).tolist()])]
            self.rows = np.empty((sizes.sum(), sizes.max()))
            for block, span in zip(blocks, self._spans, strict=True):
                self._block(span)[...] = block
        self.firsts, self.counts = np.repeat(np.cumsum(sizes) - sizes, sizes), np.repeat(sizes, sizes)

    def _block(self, span: slice) -> np.ndarray:
        return self.rows[span, : span.stop - span.start]

    def times(self, vectors: np.ndarray) -> np.ndarray:
        if self.is_diagonal:
            return vectors * self.rows[:, 0]
        return np.hstack([matmul(vectors[:, span], self._block(span)) for span in self._spans])

    def solver(self, is_free: np.ndarray) -> Solve:
        """Multiplies rows by the inverse of the part on the free parameters. The rest come out as 0."""
        if self.is_diagonal:
            inverse = is_free / self.rows[:, 0]
            return lambda vectors: vectors * inverse
        parts = []
        for span in self._spans:
            if len(free := np.flatnonzero(is_free[span])):
                block = self._block(span)[free].take(free, 1)
                np.einsum("ii->i", block)[...] *= 1 + 1e-12  # flat directions must not run on noise
                parts.append((free + span.start, Cholesky(block[None])))

        def solve(vectors: np.ndarray) -> np.ndarray:
            result = np.zeros_like(vectors)
            for free, factor in parts:
                if (part := vectors[:, free]).any():
                    result[:, free] = factor.solve(part)
            return result

        return solve


class Quadratic:
    """Curvature blocks + terms.T @ diag(signs) @ terms, with a BFGS update for each step and change."""

    def __init__(self, blocks: Blocks, steps: np.ndarray, changes: np.ndarray) -> None:
        bent = blocks.times(steps) if len(steps) else steps
        # Cut down to some of the parameters, an old pair may no longer show any curvature.
        seen, expected = np.einsum("ip,ip->i", steps, changes), np.einsum("ip,ip->i", steps, bent)
        sound = np.flatnonzero((seen > 1e-8 * expected) & (expected > 0))
        if len(sound):
            last = sound[-1]
            if blocks.is_diagonal:
                scale = inner(changes[last], changes[last] / blocks.rows[:, 0]) / seen[last]
            else:
                scale = max(seen[last] / expected[last], 1.0)
            blocks.rows *= scale
            bent *= scale
        terms, signs = np.zeros((2 * len(sound), steps.shape[1])), np.tile([-1.0, 1.0], len(sound))
        for used, i in zip(range(0, len(terms), 2), sound, strict=True):
            along = matmul(steps[i][None], terms[:used].T) * signs[:used]
            pushed = add_matmul(bent[i][None], along, terms[:used])[0]
            if (energy := inner(pushed, steps[i])) > 0:
                terms[used], terms[used + 1] = pushed / np.sqrt(energy), changes[i] / np.sqrt(seen[i])
        self._blocks, self._terms, self._signs = blocks, terms, signs

    def _times(self, vector: np.ndarray) -> np.ndarray:
        along = matmul(vector[None], self._terms.T) * self._signs
        return add_matmul(self._blocks.times(vector[None]), along, self._terms)[0]

    def _solver(self, is_free: np.ndarray) -> Solve:
        """By Woodbury's identity."""
        solve = self._blocks.solver(is_free)
        if not len(self._terms):
            return solve
        solved = solve(self._terms)
        core = np.linalg.inv(matmul(solved, self._terms.T) + np.diag(self._signs))
        return lambda vectors: add_matmul(solve(vectors), -matmul(vectors, solved.T) @ core, solved)

    def minimum(self, start: np.ndarray, gradient: np.ndarray, lasso: np.ndarray) -> np.ndarray:
        """`gradient` is the quadratic's at `start`."""
        blocks, left = self._blocks, np.ascontiguousarray(self._terms.T)
        structure = blocks.rows, blocks.firsts, blocks.counts, left, left * self._signs

        def measured(point: np.ndarray) -> tuple[np.ndarray, float]:
            slope = gradient + self._times(point - start)
            return slope, -inner(gradient + slope, point - start) / 2 - inner(lasso, abs(point) - abs(start))

        point, slope, gain = start.copy(), gradient.copy(), 0.0
        if blocks.is_diagonal and not O["drounds"]:
            coordinate_descent[DOUBLE](*structure, lasso, point, slope, np.zeros(left.shape[1]), O["dsweeps"], O["dtol"])
            return point
        for _ in range(O["drounds"] if blocks.is_diagonal else O["rounds"]):
            coordinate_descent[DOUBLE](*structure, lasso, point, slope, np.zeros(left.shape[1]), O["sweeps"], O["cdtol"])
            before, (slope, gain) = gain, measured(point)
            candidate = _within_signs(self._solver((point != 0) | (lasso == 0)), point, slope, lasso)
            if (result := measured(candidate))[1] >= gain:
                point, (slope, gain) = candidate, result
            is_pulled = (point == 0) & (abs(slope) > lasso)
            if gain - before <= O["enough"] * gain or not is_pulled.any():
                break
        return point


def _within_signs(solve: Solve, point: np.ndarray, slope: np.ndarray, lasso: np.ndarray) -> np.ndarray:
    """Follow Newton's step. Each parameter that reaches zero stays there, and the step bends to suit."""
    point, signs = point.copy(), np.sign(point) * (lasso > 0)
    step = -solve((slope + lasso * signs)[None])[0]
    moving = np.ones(len(point))
    held = np.empty((O["fixed"], len(point)))  # what holding each parameter takes from the inverse
    for count in range(len(held)):
        crossing = np.flatnonzero((point + step) * signs < 0)
        if not len(crossing):
            return point + step
        shares = -point[crossing] / step[crossing]
        j, share = crossing[shares.argmin()], shares.min()
        point += share * step
        unit = np.zeros((1, len(point)))
        unit[0, j], point[j] = 1, 0
        response = add_matmul(solve(unit), -held[None, :count, j], held[:count])[0] * moving
        if not response[j] > 0:
            break
        held[count] = response / np.sqrt(response[j])
        step = (1 - share) * (step - response * (step[j] / response[j]))
        step[j] = moving[j] = 0
    return point
