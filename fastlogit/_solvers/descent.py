"""The one iteration behind every exact fit: a step from a model of the Hessian, then a line search.

With the exact Hessian at each point it is Newton's method; with less, L-BFGS on top of what there is.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._inputs.arrays import DOUBLE
from .._linalg import inner
from .._objective import Objective, Point
from .curvature import Diagonal, Exact
from .gap import Pace, gap_bound, hidden_move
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
    objective: Objective, theta: np.ndarray, tol: float, max_iter: int, report: Report, *, newton: bool = False
) -> Solution:
    """With `newton`, every step uses the exact Hessian, whatever that costs."""
    search = _Search(objective, theta, Schedule(objective, newton, is_warm=theta[:, :-1].any()))
    goal = min(tol, POLISHED) if search.schedule.is_small else tol
    while True:
        direction, slope = search.direction()
        gap = search.gap(-slope, goal)
        is_open = gap > goal or (gap > FLAT and search.is_misled(direction, goal))
        goes_on = is_open and search.steps < max_iter
        if goes_on and search.step(direction, slope, max(gap / goal, 1)):
            report(gap)
        elif objective.dtype != DOUBLE:
            search.confirm_in_double()
        elif not (goes_on or search.schedule.is_damped) or not search.start_afresh():
            if search.steps == max_iter or not search.leap(direction, goal):
                break
    theta, value = search.point.theta, search.point.value
    if goes_on:  # no step can be told from rounding error, so about what the model promises is left
        gap = min(gap, 10 * abs(slope) / max(value, SMALLEST_OBJECTIVE))
    if gap <= goal and (search.is_newton_step or objective.has_lasso):
        # The last step doubles the digits, or lands on the exact zeros. If it is short, it needs no pass.
        is_short = hidden_move(objective, direction, math.inf) < 0.1
        reached = value + slope / 2 if is_short else objective.at(theta + direction).value
        if reached <= value:
            theta, value = theta + direction, reached
    return Solution(theta, value, gap, search.steps, direction)


class _Search:
    def __init__(self, objective: Objective, theta: np.ndarray, schedule: Schedule) -> None:
        self._objective, self.schedule = objective, schedule
        self._history, self._pace = History(theta), Pace(caution=3 if objective.has_lasso else 1)
        self.point = objective.at(theta, **schedule.wants)
        if not math.isfinite(self.point.value):
            raise ValueError("the scores overflow at the starting point: check the offset, or start afresh")
        self._renew()

    @property
    def steps(self) -> int:
        return len(self._pace.gains)

    @property
    def is_newton_step(self) -> bool:
        return isinstance(self._curvature, Exact) and not self.schedule.age

    def _renew(self) -> None:
        self.__dict__.pop("_curvature", None)  # frees the old model before the new one is built
        self._curvature = self.schedule.build(self.point)
        if self.is_newton_step:
            self._history.clear()

    def direction(self) -> tuple[np.ndarray, float]:
        """The model's step, and the change of the objective that its first-order terms promise."""
        objective, point = self._objective, self.point
        if not objective.has_lasso:
            direction = self._history.direction(self._curvature, point.gradient)
            return direction, inner(point.gradient, direction)
        direction = proximal_direction(objective, point, self._curvature, self._history)
        change = np.einsum("kd,d->", abs(point.theta + direction) - abs(point.theta), objective.lasso)
        return direction, inner(point.gradient, direction) + float(change)

    def gap(self, promised: float, goal: float) -> float:
        size = max(self.point.value, SMALLEST_OBJECTIVE)
        if self.is_newton_step:
            return abs(promised) / size
        gap = self._pace.gap(abs(promised))
        if abs(promised) < goal * size:
            if isinstance(self._curvature, Diagonal):  # it misses the valleys that correlated columns make
                gap = size if self.schedule.can_see_correlation else 100 * gap
            gap = min(gap, gap_bound(self._objective, self.point)) if gap > goal * size else gap
        return gap / size

    def step(self, direction: np.ndarray, slope: float, excess: float) -> bool:
        """Move, if the line search can. `excess` is the gap over the goal."""
        self.schedule.before_step(self._pace.steps_to_shrink(excess))
        found, length = _line_search(self._objective, self.point, direction, slope, self.schedule.wants)
        if found is None:
            return False
        self._pace.gains.append(max(self.point.value - found.value, 0.0))
        if not self.schedule.is_newton:
            self._history.record(self.point, found)
        self.point = found
        if self.schedule.after_step(direction, slope, length):
            self._renew()
        return True

    def is_misled(self, direction: np.ndarray, goal: float, among: Any = True) -> bool:
        return hidden_move(self._objective, direction, goal * self.point.value, among) > 0.3

    def leap(self, direction: np.ndarray, goal: float) -> bool:
        """Get clear of a row so far off that rounding hides the gains. Free columns could run for ever."""
        objective, point = self._objective, self.point
        if not self.is_misled(direction, goal, objective.ridge + objective.lasso > 0):
            return False
        trial = objective.at(point.theta + 32 * direction)
        if not trial.value <= point.value * (1 + FLAT):
            return False
        self.point = trial
        self._pace.gains.append(0.0)
        self.schedule.age += 1
        return self.start_afresh()

    def confirm_in_double(self) -> None:
        self._objective.dtype = DOUBLE
        self.point = self._objective.at(self.point.theta)

    def start_afresh(self) -> bool:
        """Take the best undamped model at this very point, unless that is the one in use."""
        schedule = self.schedule
        is_blind = isinstance(self._curvature, Diagonal) and schedule.can_see_correlation
        if not (schedule.age or schedule.is_damped or is_blind):
            return False
        schedule.upgrade()
        schedule.damping = 0.0
        self._history.clear()
        self.point = self._objective.at(self.point.theta, **schedule.wants)
        self._renew()
        return True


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
