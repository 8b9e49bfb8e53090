"""Models of the Hessian, from exact to cheap.

Each can `solve` with itself plus a ridge, and can give its `blocks` on some of the parameters, with
columns less its `mean`, for coordinate descent. Adding one vector to every class's parameters changes no
probability; the L2 optimum has none of it, so solutions sum to zero over the classes.
"""

from functools import cached_property
from typing import Any

import numpy as np

from .._inputs.arrays import DOUBLE
from .._kernels.hessian import assemble
from .._linalg import Cholesky, add_matmul, symmetric
from .._objective import Objective, Point


def loss_hessian(
    grams: np.ndarray, pairs: np.ndarray, classes: np.ndarray, ridge: np.ndarray, shared: float = 0.0
) -> np.ndarray:
    """The Hessian's part for these classes, with `ridge` on each less `shared` of it on their sum."""
    places, size = np.full(pairs[-1, 1] + 1, -1), len(classes) * len(ridge)
    places[classes] = range(len(classes))
    hessian = np.zeros((size, size))
    assemble[DOUBLE](grams, pairs, places, ridge, shared, hessian)
    return hessian


def centred(lower: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Whole bordered Gram matrices of x - mean, from the lower triangles of those of x."""
    grams = symmetric(lower)
    for gram in grams:
        half = gram[-1] - gram[-1, -1] / 2 * mean
        add_matmul(gram, -np.column_stack([mean, half]), np.array([half, mean]))
    return grams


def curved_mean(lower: np.ndarray) -> np.ndarray:
    """The columns' mean under the weights of bordered Gram matrices. A far-off row cannot drag it away."""
    totals = lower[:, -1].sum(0)
    return np.append(totals[:-1] / totals[-1] if totals[-1] > 0 else 0 * totals[:-1], 0)


def _balanced(step: np.ndarray) -> np.ndarray:
    if len(step) > 1:
        step -= np.einsum("kd->d", step) / len(step)
    return step


def _drop_intercept(grams: np.ndarray, objective: Objective) -> None:
    if not objective.data.fit_intercept:
        grams[..., -1, :] = grams[..., :, -1] = 0


class Exact:
    """The whole Hessian."""

    def __init__(self, objective: Objective, point: Point, ridge: np.ndarray) -> None:
        self._objective, self._grams, self._ridge = objective, point.grams, ridge
        self._factor: Cholesky | None = None
        _drop_intercept(self._grams, objective)

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        """With the commonest class held still, which takes out the flat direction exactly."""
        objective, outputs = self._objective, self._objective.outputs
        moving = objective.moving_classes
        if self._factor is None:
            shared = 1 / outputs if outputs > 1 else 0.0
            hessian = loss_hessian(self._grams, objective.pairs, moving, self._ridge, shared)
            self._factor = Cholesky(hessian[None])
        step = np.zeros(gradient.shape, order=objective.order)
        step[moving] = self._factor.solve(gradient[moving].reshape(1, -1)).reshape(len(moving), -1)
        return _balanced(step)

    @cached_property
    def mean(self) -> np.ndarray:
        return curved_mean(self._grams)

    @cached_property
    def _whole(self) -> np.ndarray:
        objective = self._objective
        grams = centred(self._grams, self.mean)
        return loss_hessian(grams, objective.pairs, np.arange(objective.outputs), self._ridge)

    def blocks(self, active: np.ndarray) -> Any:
        flat = np.flatnonzero(active)
        return [self._whole[flat].take(flat, 1)]


class Sampled:
    """A block for each class, or one that they share, estimated from about `rows` rows."""

    def __init__(
        self, objective: Objective, point: Point, ridge: np.ndarray, rows: int, shared: bool, dtype: np.dtype
    ) -> None:
        self._objective = objective
        totals = np.maximum(point.diagonal[:, -1:], 1e-30)
        self._scales = np.maximum(totals / totals.mean(), 1e-6) if shared else np.ones_like(totals)
        grams = objective.sampled_grams(point, rows, shared, dtype)
        # A sample can miss a rare column altogether.
        diagonals = np.einsum("kdd->kd", grams)
        exact = point.diagonal.mean(0) if shared else point.diagonal
        diagonals += np.maximum(exact - 2 * diagonals, 0)
        # A class that has all but no curvature would take wild steps.
        diagonals += np.maximum(1e-8 * point.diagonal.mean(0) - diagonals, 0)
        _drop_intercept(grams, objective)
        self.is_resolved = True
        if objective.has_lasso:
            self.mean = curved_mean(grams)
            self._grams = centred(grams, self.mean)
            np.einsum("kdd->kd", self._grams)[...] += ridge
        else:
            diagonals += ridge
            empty = np.count_nonzero(diagonals <= 0)
            self._factors = Cholesky(grams)
            self.is_resolved = self._factors.raised <= empty

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        size = abs(gradient).max() or 1.0  # keeps a tiny gradient within float32's range
        step = self._factors.solve(gradient / size) * (size / self._scales)
        return _balanced(np.asarray(step, order=self._objective.order))

    def blocks(self, active: np.ndarray) -> Any:
        columns = map(np.flatnonzero, active)
        return [self._grams[k % len(self._grams)][c][:, c] * self._scales[k] for k, c in enumerate(columns)]


class Diagonal:
    """The diagonal for centred columns."""

    def __init__(self, objective: Objective, point: Point) -> None:
        self._objective, self.mean, variance = objective, objective.mean, objective.variance[:-1]
        kept = variance / np.maximum(variance + objective.mean[:-1] ** 2, 1e-300)
        diagonal = point.diagonal * np.append(np.maximum(kept, 1e-12), 1)
        if not objective.has_lasso:
            # One scale for all classes keeps their sum at zero. Like columns share one too, which keeps
            # steps in the span of the rows, where the L2 optimum lies.
            diagonal = np.einsum("kd->d", diagonal)[None] / len(diagonal)
            penalised = objective.ridge > 0
            if penalised.any():
                level = 3 * np.median(diagonal[0, penalised])
                diagonal[0, penalised] = np.maximum(diagonal[0, penalised], level)
        else:  # a column in use is pulled as hard as its penalty, which takes about this much curvature
            diagonal = np.maximum(diagonal, 0.5 * objective.lasso * np.sqrt(objective.typical_squares))
        diagonal += objective.ridge
        self._diagonal = np.where(diagonal > 1e-300, diagonal, 1)

    def solve(self, gradient: np.ndarray) -> np.ndarray:
        step = self._objective.centred(gradient)
        step /= self._diagonal
        step[:, -1] -= np.einsum("kd,d->k", step, self.mean)
        return step

    def blocks(self, active: np.ndarray) -> Any:
        return self._diagonal[active]


Curvature = Exact | Sampled | Diagonal
