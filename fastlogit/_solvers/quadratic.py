"""Minimises a quadratic plus an L1 penalty.

Sweeps of coordinate descent find which parameters are zero, but crawl along correlated columns. Newton's step
on the others does not, so the two take turns.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from .._inputs.arrays import DOUBLE
from .._kernels.lasso import coordinate_descent
from .._linalg import Cholesky, add_matmul, inner, matmul

FEW_CROSSINGS, MOST_CROSSINGS = 8, 100
SWEEPS, LEAST_GAIN = 20, 1e-3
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


class _Guess(NamedTuple):
    point: np.ndarray
    slope: np.ndarray  # of the quadratic
    value: float  # with the penalty, less that at the start


class Quadratic:
    """A quadratic with this `gradient` at `start`, plus the penalty.

    Its curvature is blocks + terms.T @ diag(signs) @ terms, where the terms are a BFGS update for each of
    some steps and the changes of gradient that they caused.
    """

    def __init__(
        self, start: np.ndarray, gradient: np.ndarray, lasso: np.ndarray, blocks: Blocks, steps: np.ndarray,
        changes: np.ndarray,
    ) -> None:  # fmt: skip
        self._start, self._gradient, self._lasso, self._blocks = start, gradient, lasso, blocks
        self._terms, self._signs = _bfgs_terms(blocks, steps, changes)

    def _at(self, point: np.ndarray) -> _Guess:
        move = (point - self._start)[None]
        along = matmul(move, self._terms.T) * self._signs
        slope = self._gradient + add_matmul(self._blocks.times(move), along, self._terms)[0]
        penalty = inner(self._lasso, abs(point) - abs(self._start))
        return _Guess(point, slope, inner(self._gradient + slope, move[0]) / 2 + penalty)

    def _solver(self, is_free: np.ndarray) -> Solve:
        """By Woodbury's identity."""
        solve = self._blocks.solver(is_free)
        if not len(self._terms):
            return solve
        solved = solve(self._terms)
        try:
            core = np.linalg.inv(matmul(solved, self._terms.T) + np.diag(self._signs))
        except np.linalg.LinAlgError:  # the terms cancel a block's curvature, so the step does without them
            return solve
        return lambda vectors: add_matmul(solve(vectors), -matmul(vectors, solved.T) @ core, solved)

    def minimum(self) -> np.ndarray:
        """Nearly; and the rougher the model, the less it is worth."""
        blocks, lasso, left = self._blocks, self._lasso, np.ascontiguousarray(self._terms.T)
        structure = blocks.rows, blocks.firsts, blocks.counts, left, left * self._signs

        def swept(guess: _Guess) -> np.ndarray:
            point, slope, mixed = guess.point.copy(), guess.slope.copy(), np.zeros(len(self._terms))
            coordinate_descent[DOUBLE](*structure, lasso, point, slope, mixed, SWEEPS, LEAST_GAIN)
            return point

        guess = _Guess(self._start, self._gradient, 0.0)
        if blocks.is_diagonal:
            return swept(guess)
        for _ in range(1 if len(self._terms) else 8):
            before, guess = guess, self._improved(self._at(swept(guess)))
            is_pulled = (guess.point == 0) & (abs(guess.slope) > lasso)
            if guess.value >= 1.01 * before.value or not is_pulled.any():
                break
        return guess.point

    def _improved(self, guess: _Guess, batches: int = 5) -> _Guess:
        """By Newton's step. When it takes many parameters through zero, they are first dropped in batches."""
        trimmed, lasso = guess, self._lasso
        for left in range(batches, -1, -1):
            point = trimmed.point
            solve, signs = self._solver((point != 0) | (lasso == 0)), np.sign(point) * (lasso > 0)
            step = -solve((trimmed.slope + lasso * signs)[None])[0]
            crosses = (point + step) * signs < 0
            if not left or np.count_nonzero(crosses) <= FEW_CROSSINGS:
                break
            trimmed = self._at(np.where(crosses, 0, point))
        result = self._at(_within_signs(solve, point, step, signs))
        if result.value <= guess.value:
            return result
        return guess if trimmed is guess else self._improved(guess, 0)


def _bfgs_terms(blocks: Blocks, steps: np.ndarray, changes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Also rescales `blocks` to agree with the last step."""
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
    return terms, signs


def _within_signs(solve: Solve, point: np.ndarray, step: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Follow Newton's step. Each parameter that reaches zero stays there, and the step bends to suit."""
    point = point.copy()
    moving = np.ones(len(point))
    held = np.empty((MOST_CROSSINGS, len(point)))  # what holding each parameter takes from the inverse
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
