"""The step under an L1 penalty: the minimum of a quadratic model plus that penalty."""

import numpy as np

from .._objective import Objective, Point
from .curvature import Curvature
from .history import History
from .quadratic import Blocks, Quadratic


def proximal_direction(
    objective: Objective, point: Point, curvature: Curvature, history: History
) -> np.ndarray:
    """Only parameters that are non-zero or being pulled off zero move. They do so for centred columns."""
    mean, lasso = curvature.mean, np.broadcast_to(objective.lasso, point.theta.shape)
    gradient = objective.centred(point.gradient, mean)
    active = (point.theta != 0) | (abs(gradient) > lasso)
    active[:, -1] = objective.data.fit_intercept
    direction = np.zeros_like(point.theta)
    if not active.any():
        return direction
    classes, columns = np.nonzero(active)
    is_intercept = columns == objective.size - 1
    steps, changes = history.picked(classes, columns)
    if objective.data.fit_intercept:
        steps[:, is_intercept] += history.along(mean)
        changes -= changes[:, is_intercept][:, classes] * mean[columns]

    start, blocks = point.theta[active], Blocks(curvature.blocks(active))
    direction[active] = (
        Quadratic(start, gradient[active], lasso[active], blocks, steps, changes).minimum() - start
    )
    direction[:, -1] -= np.einsum("kd,d->k", direction, mean)
    if objective.outputs > 1:
        cheapest = _cheapest_equivalent(point.theta + direction, objective)
        direction[:, :-1] = (cheapest - point.theta)[:, :-1]
    return direction


def _cheapest_equivalent(theta: np.ndarray, objective: Objective) -> np.ndarray:
    """Subtract from each column the number that lowers its penalty most, which changes no probability."""
    used = np.flatnonzero(theta.any(0))
    values, count = np.sort(theta[:, used], axis=0), len(theta)
    ridge, lasso = objective.ridge[used], objective.lasso[used]
    # Between two neighbouring values the penalty is a parabola. The median of vertices and values wins.
    reach = np.where(ridge > 0, lasso / np.where(ridge > 0, ridge, 1), np.where(lasso > 0, 1e300, 0))
    middle = np.where((ridge > 0) | (lasso == 0), values.mean(0), 0)
    vertices = middle + reach * np.linspace(1, -1, count + 1).round(12)[:, None]
    theta[:, used] -= np.sort(np.vstack([values, vertices]), axis=0)[count]
    return theta
