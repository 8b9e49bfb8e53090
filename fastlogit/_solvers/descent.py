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
from .history import History
from .proximal import proximal_direction
from .schedule import Schedule

SMALLEST_OBJECTIVE = 1e-8  # gaps are relative to the objective or this, whichever is larger
POLISHED = 1e-12  # the gap from which one more Newton step leaves only rounding error
ROUNDING = {4: 1e-8, 8: 1e-15}  # of the objective, by item size
Report = Callable[[float], None]


class Solution(NamedTuple):
    theta: np.ndarray
    value: float
    gap: float  # estimated, and relative
    iterations: int
    direction: np.ndarray  # of the step that would come next


def descend(
    objective: Objective,
    theta: np.ndarray,
    tol: float,
    max_iter: int,
    report: Report,
    *,
    newton: bool = False,
) -> Solution:
    schedule, history = Schedule(objective, newton), History(theta)
    objective.dtype = DOUBLE if schedule.is_newton else objective.fastest_dtype
    goal = min(tol, POLISHED) if schedule.is_small else tol
    point = objective.at(theta, **schedule.wants)
    if not math.isfinite(point.value):
        raise ValueError("the scores overflow at the starting point: check the offset, or start afresh")
    curvature, gains, age = schedule.build(point), list[float](), 0
    while True:
        if objective.has_lasso:
            direction = proximal_direction(objective, point, curvature, history)
            penalty_change = objective.l1_penalty(point.theta + direction) - objective.l1_penalty(point.theta)
        else:
            direction, penalty_change = history.direction(curvature, point.gradient), 0.0
        slope = inner(point.gradient, direction) + penalty_change
        size, is_newton = max(point.value, SMALLEST_OBJECTIVE), isinstance(curvature, Exact) and age == 0
        estimate = abs(slope) / size if is_newton else _cautious_gap(abs(slope), gains, age) / size
        gap = estimate
        if not is_newton and abs(slope) < tol * size:
            # A diagonal cannot see the narrow valleys that correlated columns make.
            gap = min(
                estimate * (1e3 if isinstance(curvature, Diagonal) else 1),
                _gap_bound(objective, point) / size,
            )
            if isinstance(curvature, Diagonal) and schedule.can_see_correlation:
                gap = (
                    max(min(_gap_bound(objective, point) / size, 1.0), estimate)
                    if gap > goal or True
                    else gap
                )
                gap = min(gap, _gap_bound(objective, point) / size)
        if TRACE:
            print(
                len(gains),
                type(curvature).__name__,
                age,
                objective.dtype,
                "%.3e" % (point.value / TRACE - 1),
                "slope %.1e gap %.1e" % (slope / size, gap),
                "t %.1f" % ((time.perf_counter() - T0[0]) * 1e3),
            )

        found = None
        if gap > goal and len(gains) < max_iter:
            schedule.before_step(_steps_left(gains, gap / goal))
            if isinstance(curvature, Diagonal) and estimate < 1e-4 * goal:
                schedule.upgrade()
            found = _line_search(objective, point, direction, slope, schedule.wants)
        if found is not None:
            history.record(point, found) if not schedule.is_newton else None
            gains.append(max(point.value - found.value, 0.0))
            point, age = found, age + 1
            report(gap)
            if not schedule.is_due:
                continue
        elif objective.dtype != DOUBLE:  # only float64 has the last word
            objective.dtype, schedule.is_due = DOUBLE, False
            point = objective.at(point.theta)
            continue
        elif gap > goal and len(gains) < max_iter and age:  # stuck: try once more from a clean slate
            schedule.upgrade()
            history.clear()
            point = objective.at(point.theta, **schedule.wants)
        else:
            is_last_step_safe = gap <= goal and (is_newton or objective.has_lasso)
            if gap > goal and len(gains) < max_iter:  # stuck again: rounding hides whatever is left
                gap = min(gap, 10 * abs(slope) / size)
            theta, value = (
                (point.theta + direction, point.value + slope / 2) if is_last_step_safe else point[:2]
            )
            return Solution(theta, value, gap, len(gains), direction)
        del curvature
        curvature, age = schedule.build(point), 0
        if isinstance(curvature, Exact) or CLEAR:
            history.clear()


import time

TRACE, T0, CLEAR = 0, [0], 0


def _line_search(
    objective: Objective, point: Point, direction: np.ndarray, slope: float, wants: dict[str, bool]
) -> Point | None:
    """The first point along `direction` that gains a share of what `slope` promises; None if none can."""
    noise, length = ROUNDING[objective.dtype.itemsize] * point.value, 1.0
    for _ in range(60):
        if not -slope * length > noise:
            break
        trial = objective.at(point.theta + (direction if length == 1 else length * direction), **wants)
        excess = trial.value - point.value - slope * length
        if excess <= -0.9999 * slope * length:
            return trial
        # The minimum of the parabola through what is known.
        length *= min(max(-slope * length / (2 * excess), 0.02), 0.5) if math.isfinite(excess) else 0.001
    return None


def _pace(gains: list[float]) -> tuple[float, float, int]:
    """The gain over the last few steps, its ratio to that over as many before, and how many they are."""
    span = max(len(gains) // 6, 1 + (len(gains) > 3))
    recent, earlier = sum(gains[-span:]), sum(gains[-2 * span : -span])
    return recent, min(recent / earlier, 0.95) if earlier else 0.95, span


def _cautious_gap(promised: float, gains: list[float], age: int) -> float:
    """What is left to gain. An inexact model promises too little, so the pace of recent steps counts too."""
    recent, ratio, _ = _pace(gains)
    return min(max(5 * promised, 3 * recent * ratio / (1 - ratio)) if gains else math.inf, 1e3 * promised)


def _steps_left(gains: list[float], excess: float) -> float:
    _, ratio, span = _pace(gains)
    return span * math.log(excess) / -math.log(max(ratio, 1e-9))


def _gap_bound(objective: Objective, point: Point) -> float:
    """The L2 penalty alone gives this much curvature, which bounds the gap. The intercept's share is estimated."""
    ridge, data = objective.ridge[:-1], objective.data
    if not ridge.min() > 0:
        return math.inf
    of_intercept = point.gradient[:, -1]
    pull = point.gradient[:, :-1] - of_intercept[:, None] * objective.mean[:-1]
    if objective.has_lasso:
        theta, lasso = point.theta[:, :-1], objective.lasso[:-1]
        pull = np.where(theta == 0, np.maximum(abs(pull) - lasso, 0), pull + lasso * np.sign(theta))
    curvature = min(point.value, 1 / len(data.class_weights)) / 10
    return float(
        np.einsum("kd,kd->d", pull, pull).dot(1 / ridge)
        if len(ridge) < 8192
        else inner(np.einsum("kd,kd->d", pull, pull), 1 / ridge)
    ) / 2 + inner(of_intercept, of_intercept) / max(curvature, 1e-300)
