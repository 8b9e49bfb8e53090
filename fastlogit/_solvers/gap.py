"""How far the objective may still be above its minimum."""

import math

import numpy as np

from .._linalg import inner
from .._objective import Objective, Point


def _trend(gains: list[float]) -> tuple[float, float, int]:
    """The gain over the last few steps, its ratio to that over as many before, and how many they are."""
    span = max(len(gains) // 6, 1 + (len(gains) > 3))
    recent, earlier = sum(gains[-span:]), sum(gains[-2 * span : -span])
    return recent, min(recent / earlier, 0.95) if earlier else 0.95, span


class Pace:
    """The gains of the steps so far, and what they foretell."""

    def __init__(self, caution: float) -> None:
        self._caution = caution
        self.gains: list[float] = []

    def gap(self, promised: float) -> float:
        """An inexact model promises too little, so the gains' tail, as a geometric series, counts too."""
        recent, ratio, _ = _trend(self.gains)
        estimate = min(self._caution * max(5 * promised, 3 * recent * ratio / (1 - ratio)), 1000 * promised)
        # One wild step can spoil the history, which then promises nothing just after a large gain.
        return max(estimate, sum(self.gains[-1:]) / 100)

    def steps_to_shrink(self, factor: float, promised: float) -> float:
        _, ratio, span = _trend([*self.gains, promised / 2])
        return span * math.log(factor) / -math.log(max(ratio, 1e-9))


def can_mislead(objective: Objective, gain: float) -> np.ndarray:
    """The columns in which a far-off row, with a loss of only `gain`, has more curvature than the penalty.

    It may have more than all other rows too. Steps then gain next to nothing, however large the gap is.
    """
    return objective.extent**2 > (objective.ridge + objective.lasso) / max(gain, 1e-100)


def reach(objective: Objective, direction: np.ndarray, among: np.ndarray) -> float:
    """A bound on how far `direction` moves a score through these columns."""
    columns = np.flatnonzero(among)
    return float(np.einsum("kd,d->k", abs(direction[:, columns]), objective.extent[columns]).max())


def _unresisted(objective: Objective, theta: np.ndarray, gradient: np.ndarray) -> np.ndarray:
    """What the L1 penalty leaves of the gradient. It is 0 at the optimum."""
    if not objective.has_lasso:
        return gradient
    lasso = objective.lasso
    return np.where(theta == 0, np.maximum(abs(gradient) - lasso, 0), gradient + lasso * np.sign(theta))


def is_held(objective: Objective, point: Point, curvatures: np.ndarray, among: np.ndarray) -> bool:
    """Whether in one of these columns a far-off row could be all of both the gradient and the curvature."""
    pull = abs(_unresisted(objective, point.theta, point.gradient)).max(0)
    return bool((among & (pull * objective.extent > 0.1 * (curvatures + objective.ridge)))[:-1].any())


def gap_bound(objective: Objective, point: Point) -> float:
    """The curvature of the L2 penalty alone bounds the gap. Only the intercept's share is an estimate."""
    ridge, of_intercept = objective.ridge[:-1], point.gradient[:, -1]
    if not ridge.min() > 0:
        return math.inf
    pull = _unresisted(objective, point.theta, objective.centred(point.gradient))
    curvature = max(min(point.value, 1 / len(objective.data.class_weights)) / 10, 1e-300)
    squares = np.einsum("kd,kd->d", pull, pull)[:-1]
    return inner(squares, 0.5 / ridge) + inner(of_intercept, of_intercept) / curvature
