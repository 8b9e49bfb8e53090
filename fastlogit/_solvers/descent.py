"""The one iteration behind every exact fit: a step from a model of the Hessian, then a line search.

With the exact Hessian at each point it is Newton's method; with less, L-BFGS on top of what there is.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._inputs.arrays import DOUBLE
from .._linalg import inner
from .._objective import Objective, Point
from .curvature import Diagonal, Exact
from .gap import Pace, can_mislead, gap_bound, reach
from .history import History
from .proximal import proximal_direction
from .schedule import Schedule

SMALLEST_OBJECTIVE = 1e-8  # gaps are relative to the objective or to this, whichever is larger
POLISHED = 1e-12  # the gap from which one more Newton step leaves only rounding error
FLAT = 1e-13  # a gap that rounding all but hides
ROUNDING = {4: 1e-8, 8: 1e-15}  # of the objective, by item size
SUFFICIENT = 1e-4  # the share of its promised gain that a step must deliver
Report = Callable[[float], None]


class Solution(NamedTuple):
    theta: np.ndarray
    value: float
    gap: float  # estimated, and relative
    iterations: int
    direction: np.ndarray  # of the step that would come next


def descend(
    objective: Objective, theta: np.ndarray, tol: float, max_iter: int, report: Report, newton: bool = False
) -> Solution:
    """With `newton`, every step uses the exact Hessian, whatever that costs."""
    schedule = Schedule(objective, newton, is_warm=theta[:, :-1].any())
    search = _Search(objective, theta, schedule, min(tol, POLISHED) if schedule.is_small else tol)
    while True:
        search.aim()
        if search.is_open and search.steps < max_iter and search.step():
            report(search.gap)
        elif not search.look_again(may_move=search.steps < max_iter):
            return search.solution(is_stuck=search.is_open and search.steps < max_iter)


class _Search:
    def __init__(self, objective: Objective, theta: np.ndarray, schedule: Schedule, goal: float) -> None:
        self._objective, self._schedule, self._goal = objective, schedule, goal
        self._history, self._pace = History(theta), Pace(caution=3 if objective.has_lasso else 1)
        self._point = objective.at(theta, **schedule.wants)
        if not math.isfinite(self._point.value):
            raise ValueError("the scores overflow at the starting point: check the offset, or start afresh")
        self._renew()

    @property
    def steps(self) -> int:
        return len(self._pace.gains)

    @property
    def _size(self) -> float:
        return max(self._point.value, SMALLEST_OBJECTIVE)

    @property
    def _is_newton_step(self) -> bool:
        return isinstance(self._curvature, Exact) and not self._schedule.age

    @property
    def _suspects(self) -> np.ndarray:
        return can_mislead(self._objective, self._goal * self._point.value)

    def _renew(self) -> None:
        self.__dict__.pop("_curvature", None)  # frees the old model before the new one is built
        self._built_on, self._curvature = self._point.curvatures(), self._schedule.build(self._point)
        if self._is_newton_step:
            self._history.clear()

    def aim(self) -> None:
        """Find the model's step, what its first-order terms promise, and whether it is needed."""
        objective, point = self._objective, self._point
        if objective.has_lasso:
            self._direction = proximal_direction(objective, point, self._curvature, self._history)
            change = abs(point.theta + self._direction) - abs(point.theta)
            of_penalty = float(np.einsum("kd,d->", change, objective.lasso))
        else:
            self._direction, of_penalty = self._history.direction(self._curvature, point.gradient), 0.0
        self._slope = inner(point.gradient, self._direction) + of_penalty
        self.gap = self._absolute_gap(abs(self._slope), self._goal * self._size) / self._size
        self.is_open = self.gap > self._goal or (self.gap > FLAT and self._is_misled(self._suspects))

    def _absolute_gap(self, promised: float, goal: float) -> float:
        if self._is_newton_step:
            return promised
        gap = self._pace.gap(promised)
        if promised < goal:
            if isinstance(self._curvature, Diagonal):  # it misses the valleys that correlated columns make
                gap = self._size if self._schedule.can_see_correlation else 100 * gap
            gap = min(gap, gap_bound(self._objective, self._point)) if gap > goal else gap
        return gap

    def _is_misled(self, columns: np.ndarray) -> bool:
        """While a far-off row holds the steps back, each moves its score a long way."""
        return reach(self._objective, self._direction, columns) > 0.03

    def step(self) -> bool:
        """Move, if the line search can."""
        schedule, point = self._schedule, self._point
        schedule.before_step(self._pace.steps_to_shrink(max(self.gap / self._goal, 1)))
        found, length = _line_search(self._objective, point, self._direction, self._slope, schedule.wants)
        if found is None:
            return False
        self._pace.gains.append(max(point.value - found.value, 0.0))
        if not schedule.is_newton:
            self._history.record(point, found)
        self._point = found
        if schedule.after_step(self._direction, self._slope, length):
            self._renew()
        return True

    def look_again(self, may_move: bool) -> bool:
        """Before the search ends, remove one reason to doubt the model. False if there is none."""
        objective, schedule, suspects = self._objective, self._schedule, self._suspects
        may_be_stale = schedule.age > 0 and bool(suspects[:-1].any())
        if objective.dtype != DOUBLE or (may_be_stale and self._point.curvatures() is None):
            objective.dtype = DOUBLE
            self._point = objective.at(self._point.theta, diagonal=may_be_stale)
            return True
        if not may_move:
            return False
        is_blind = isinstance(self._curvature, Diagonal) and schedule.can_see_correlation
        is_stale = may_be_stale and (self._built_on > 100 * (self._point.curvatures() + objective.ridge)).any()
        if schedule.is_damped or is_stale or (self.is_open and (schedule.age or is_blind)):
            self._start_afresh(self._point.theta)
            return True
        # Leap clear of a row so far off that rounding hides the gains. Free columns could run for ever.
        if self._is_misled(suspects & (objective.ridge + objective.lasso > 0)):
            theta = self._point.theta + 32 * self._direction
            if objective.at(theta).value <= self._point.value * (1 + FLAT):
                self._pace.gains.append(0.0)
                self._start_afresh(theta)
                return True
        return False

    def _start_afresh(self, theta: np.ndarray) -> None:
        self._schedule.upgrade()
        self._schedule.damping = 0.0
        self._history.clear()
        self._point = self._objective.at(theta, **self._schedule.wants)
        self._renew()

    def solution(self, is_stuck: bool) -> Solution:
        objective, direction, gap = self._objective, self._direction, self.gap
        theta, value = self._point.theta, self._point.value
        if is_stuck:  # no step can be told from rounding error, so about what the model promises is left
            gap = min(gap, 10 * abs(self._slope) / self._size)
        elif self.is_open and self._is_misled(self._suspects):
            gap = max(gap, 1.0)
        if gap <= self._goal and (self._is_newton_step or objective.has_lasso):
            # The last step doubles the digits, or lands on the exact zeros. If it is short, it needs no pass.
            is_short = reach(objective, direction, direction.any(0)) < 0.1
            reached = value + self._slope / 2 if is_short else objective.at(theta + direction).value
            if reached <= value:
                theta, value = theta + direction, reached
        return Solution(theta, value, gap, self.steps, direction)


def _line_search(
    objective: Objective, point: Point, direction: np.ndarray, slope: float, wants: dict[str, bool]
) -> tuple[Point | None, float]:
    """The first point along `direction` that gains a share of what `slope` promises, and how far it is."""
    noise = ROUNDING[objective.dtype.itemsize] * point.value
    length = min(1.0, point.value / -slope) if slope < 0 else 0.0  # the objective cannot fall below zero
    while -slope * length > noise:
        trial = objective.at(point.theta + (direction if length == 1 else length * direction), **wants)
        excess = trial.value - point.value - slope * length
        if excess <= -(1 - SUFFICIENT) * slope * length:
            return trial, length
        # The minimum of the parabola through what is known.
        length *= min(max(-slope * length / (2 * excess), 0.1), 0.5) if math.isfinite(excess) else 0.001
    return None, 0.0
