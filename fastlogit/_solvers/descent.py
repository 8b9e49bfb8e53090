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
from .curvature import Curvature, Diagonal, Exact
from .gap import Pace, can_mislead, gap_bound, is_held, reach
from .history import History
from .proximal import proximal_direction
from .schedule import Schedule

SMALLEST_OBJECTIVE = 1e-8  # gaps are relative to the objective or to this, whichever is larger
POLISHED = 1e-12  # the gap from which one more Newton step leaves only rounding error
FLAT = 1e-13  # a gap that rounding all but hides
ROUNDING = {4: 1e-8, 8: 1e-15}  # of the objective, by item size
SUFFICIENT = 1e-4  # the share of its promised gain that a step must deliver
Report = Callable[[float], None]


class Model(NamedTuple):
    """A model of the Hessian, and where it was built."""

    curvature: Curvature
    objective: Objective
    theta: np.ndarray
    by_column: np.ndarray  # see `Point.curvatures`


class Solution(NamedTuple):
    theta: np.ndarray
    value: float
    gap: float  # estimated, and relative
    iterations: int
    direction: np.ndarray  # of the step that would come next
    model: Model | None = None


def descend(
    objective: Objective, theta: np.ndarray, tol: float, max_iter: int, report: Report, *,
    newton: bool = False, lent: Model | None = None,
) -> Solution:  # fmt: skip
    """With `newton`, every step uses the exact Hessian, whatever that costs."""
    schedule = Schedule(objective, is_warm=bool(theta[:, :-1].any()), newton=newton, is_rough=False)
    if lent and not (objective.resembles(lent.objective) and schedule.adopt(lent.curvature)):
        lent = None
    search = _Search(objective, theta, schedule, min(tol, POLISHED) if schedule.is_small else tol, lent)
    while True:
        search.aim()
        if search.is_open and search.steps < max_iter and search.step():
            report(search.gap)
        elif not search.look_again(may_move=search.steps < max_iter):
            return search.solution(is_stuck=search.is_open and search.steps < max_iter)


def approach(objective: Objective, theta: np.ndarray, tol: float, max_iter: int, report: Report) -> Solution:
    """Like `descend`, but it takes the model at its word, and so says nothing of the gap."""
    schedule = Schedule(objective, is_warm=bool(theta[:, :-1].any()), newton=False, is_rough=True)
    search = _Search(objective, theta, schedule, tol, None)
    search.aim()
    while search.steps < max_iter and (search.promised > tol or not search.steps) and search.step():
        report(search.gap)
        search.aim()
    return Solution(search.point.theta, search.point.value, math.inf, search.steps, np.zeros_like(theta))


class _Search:
    """The state of a descent. `aim` sets `gap`, `promised` and `is_open` for the present point."""

    def __init__(
        self, objective: Objective, theta: np.ndarray, schedule: Schedule, goal: float, lent: Model | None
    ) -> None:
        self._objective, self._schedule, self._goal = objective, schedule, goal
        self._fell_short = False
        self._history = History(theta, objective.data.costs.of_pass(objective.outputs, DOUBLE))
        self._pace = Pace(caution=3 if objective.has_lasso else 1)
        self.point = objective.at(theta, **schedule.wants)
        if not math.isfinite(self.point.value):
            raise ValueError("the scores overflow at the starting point: check the offset, or start afresh")
        if lent:
            self._model = lent
        else:
            self._renew()

    @property
    def steps(self) -> int:
        return len(self._pace.gains)

    @property
    def _size(self) -> float:
        return max(self.point.value, SMALLEST_OBJECTIVE)

    @property
    def _is_newton_step(self) -> bool:
        return isinstance(self._model.curvature, Exact) and not self._schedule.age

    @property
    def _suspects(self) -> np.ndarray:
        return can_mislead(self._objective, self._goal * self.point.value)

    def _renew(self) -> None:
        self.__dict__.pop("_model", None)  # frees the old one before the new one is built
        point, by_column = self.point, self.point.curvatures()
        self._model = Model(self._schedule.build(point), self._objective, point.theta, by_column)
        if self._is_newton_step:
            self._history.clear()

    def aim(self) -> None:
        """Find the model's step, what its first-order terms promise, and whether it is needed."""
        objective, point = self._objective, self.point
        if objective.has_lasso:
            self._direction = proximal_direction(objective, point, self._model.curvature, self._history)
            change = abs(point.theta + self._direction) - abs(point.theta)
            of_penalty = float(np.einsum("kd,d->", change, objective.lasso))
        else:
            self._direction, of_penalty = self._history.direction(self._model.curvature, point.gradient), 0.0
        self._slope = inner(point.gradient, self._direction) + of_penalty
        self.promised = abs(self._slope) / self._size
        self.gap = self._absolute_gap(abs(self._slope), self._goal * self._size) / self._size
        self.is_open = self.gap > self._goal or (self.gap > FLAT and self._is_misled(self._suspects))

    def _absolute_gap(self, promised: float, goal: float) -> float:
        if self._is_newton_step:
            return promised
        gap = self._pace.gap(promised)
        if promised < goal:
            # A diagonal misses the valleys that correlated columns make.
            if isinstance(self._model.curvature, Diagonal):
                gap = self._size if self._schedule.can_see_correlation else 200 * gap
            gap = min(gap, gap_bound(self._objective, self.point)) if gap > goal else gap
        return gap

    def _is_misled(self, columns: np.ndarray) -> bool:
        """While a far-off row holds the steps back, each moves its score a long way."""
        return reach(self._objective, self._direction, columns) > 0.03

    def _moved(self, columns: np.ndarray) -> float:
        """How far a score may have moved through these columns since the model was built."""
        return reach(self._objective, self.point.theta - self._model.theta, columns)

    def step(self) -> bool:
        """Move, if the line search can."""
        schedule, point = self._schedule, self.point
        if not schedule.is_newton:
            left = min(self.gap, 10 * self.promised) if self.promised > self._goal else self.gap
            schedule.before_step(self._pace.steps_to_shrink(max(left / self._goal, 1), abs(self._slope)))
        if self.gap < self._goal / 100 and self._moved(self._suspects) > 4:  # a far-off row has let go
            schedule.upgrade()
        # Far from the optimum the curvature falls along a step, so Newton's steps keep falling short.
        length = 2.0 if self._fell_short and self.promised > 0.05 else 1.0
        found, length = _line_search(
            self._objective, point, self._direction, self._slope, length, schedule.wants
        )
        if found is None:
            return False
        self._pace.gains.append(max(point.value - found.value, 0.0))
        if not schedule.is_newton:
            self._history.record(point, found)
        elif not self._objective.has_lasso:
            self._fell_short = length >= 1 and inner(found.gradient, self._direction) < 0.2 * self._slope
        self.point = found
        if schedule.after_step(self._direction, self._slope, length):
            self._renew()
        return True

    def look_again(self, may_move: bool) -> bool:
        """Before the search ends, remove one reason to doubt the model. False if there is none."""
        objective, schedule, suspects = self._objective, self._schedule, self._suspects
        may_be_stale = self._may_be_stale(suspects)
        if objective.dtype != DOUBLE or (may_be_stale and self.point.curvatures() is None):
            objective.dtype = DOUBLE
            self.point = objective.at(self.point.theta, diagonal=may_be_stale)
            return True
        if not may_move:
            return False
        is_blind = isinstance(self._model.curvature, Diagonal) and schedule.can_see_correlation
        is_doubtful = self.is_open and (schedule.age or self._history.slots or is_blind)
        if schedule.is_damped or is_doubtful or (may_be_stale and self._is_stale(suspects)):
            self._start_afresh(self.point.theta)
            return True
        return self._leap(suspects & (objective.ridge + objective.lasso > 0))  # free ones could run for ever

    def _may_be_stale(self, columns: np.ndarray) -> bool:
        """A model that has more of a far-off row's curvature than is left keeps its column from moving."""
        if not (self._schedule.age and columns[:-1].any()):
            return False
        moved = self._moved(columns)
        least = self._model.by_column * math.exp(-2 * moved)
        return moved > 3 or is_held(self._objective, self.point, least, columns)

    def _is_stale(self, columns: np.ndarray) -> bool:
        present = self.point.curvatures()
        has_fallen = (self._model.by_column > 100 * (present + self._objective.ridge)).any()
        return bool(has_fallen) or is_held(self._objective, self.point, present, columns)

    def _leap(self, columns: np.ndarray) -> bool:
        """Get clear of a row so far off that rounding hides the gains of single steps."""
        if not self._is_misled(columns):
            return False
        moves = abs(self._direction).max(0) * self._objective.extent * columns
        theta, is_far = self.point.theta, moves > 1e-3 * moves.max()
        # Along the model's step; or, should that be spoiled, further the way that the fit has come.
        for way in self._direction, theta * (abs(theta).max(0) * self._objective.extent < 1000):
            landing, highest = theta + 32 * way * is_far, self.point.value * (1 + FLAT)
            if (landing != theta).any() and self._objective.at(landing).value <= highest:
                self._pace.gains.append(0.0)
                self._start_afresh(landing)
                return True
        return False

    def _start_afresh(self, theta: np.ndarray) -> None:
        self._schedule.upgrade()
        self._schedule.damping = 0.0
        self._history.clear()
        self.point = self._objective.at(theta, **self._schedule.wants)
        self._renew()

    def solution(self, is_stuck: bool) -> Solution:
        objective, direction, gap = self._objective, self._direction, self.gap
        theta, value = self.point.theta, self.point.value
        if is_stuck:  # no step can be told from rounding error, so about what the model promises is left
            gap = min(gap, 10 * abs(self._slope) / self._size)
        elif self.is_open and self._is_misled(self._suspects):
            gap = max(gap, 1.0)
        if gap <= self._goal and (self._is_newton_step or objective.has_lasso):
            # The last step doubles the digits, or lands on the exact zeros. If it is short, it needs no pass.
            is_short = reach(objective, direction, np.asarray(direction.any(0))) < 0.1
            reached = value + self._slope / 2 if is_short else objective.at(theta + direction).value
            if reached <= value:
                theta, value = theta + direction, reached
        return Solution(theta, value, gap, self.steps, direction, self._model)


def _line_search(
    objective: Objective, point: Point, direction: np.ndarray, slope: float, length: float,
    wants: dict[str, bool],
) -> tuple[Point | None, float]:  # fmt: skip
    """The first point along `direction` that gains a share of what `slope` promises, and how far it is."""
    noise = ROUNDING[objective.dtype.itemsize] * point.value
    length *= min(1.0, point.value / -slope) if slope < 0 else 0.0  # the objective cannot fall below zero
    while -slope * length > noise:
        trial = objective.at(point.theta + (direction if length == 1 else length * direction), **wants)
        excess = trial.value - point.value - slope * length
        if excess <= -(1 - SUFFICIENT) * slope * length:
            return trial, length
        # The minimum of the parabola through what is known.
        length *= min(max(-slope * length / (2 * excess), 0.1), 0.5) if math.isfinite(excess) else 0.001
    return None, 0.0
