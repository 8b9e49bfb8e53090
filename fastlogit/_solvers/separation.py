"""Notices when unpenalised coefficients have no finite optimum."""

import numpy as np

from .._inputs.arrays import DOUBLE
from .._kernels.model import SCORES
from .._objective import Objective
from .._shard import Shard
from .descent import Solution


def separating_columns(objective: Objective, solution: Solution) -> np.ndarray | None:
    """The columns along which the loss falls for ever, or None if there seem to be none.

    The candidates are the fit itself, its next step, and each column alone.
    """
    data, statistics = objective.data, objective.data.statistics
    is_free = (objective.ridge == 0) & (objective.lasso == 0)
    if not is_free[:-1].any():
        return None
    present = data.class_weights > 0
    spread = np.maximum(statistics.highest, 0) - np.minimum(statistics.lowest, 0)

    by_class = data.shards.total(_class_sums, len(present))[present]
    is_one_sided = ((statistics.lowest >= 0) | (statistics.highest <= 0)) & (data.shift == 0)
    alone = is_free[:-1] & is_one_sided & (by_class == 0).any(0) & by_class.any(0)
    if alone.any():
        return np.flatnonzero(alone)
    for candidate in (solution.theta * is_free, solution.direction * is_free):
        margins = np.array(data.shards.total(_margins, candidate, present))
        worst, best = margins[:, 0].min(), margins[:, 1].max()
        if best > 0.1 and worst > -1e-6 * best:
            influence = abs(candidate[:, :-1]).max(0) * spread
            return np.flatnonzero(influence > 0.01 * influence.max())
    return None


def _class_sums(shard: Shard, classes: int) -> np.ndarray:
    total = np.zeros((classes, shard.design.columns))
    for _, part in shard.chunks(classes):
        total += part.design.weighted_sums(part.weighted_targets(classes), sums=True)[0]
    return total


def _margins(shard: Shard, theta: np.ndarray, present: np.ndarray) -> list[tuple[float, float]]:
    """For each chunk, the most that moving along `theta` takes from a row's own class, and the most it gives."""
    extremes = []
    for _, part in shard._replace(offsets=None).chunks(len(present)):
        scores = part.predict(theta[:, :-1], theta[:, -1], SCORES, DOUBLE).T
        scores = (np.vstack([0 * scores, scores]) if len(theta) == 1 else scores)[present]
        is_own = part.weighted_targets(len(present))[present] > 0
        extremes.append(
            ((scores - scores.max(0))[is_own].min(initial=0), (scores - scores.min(0))[is_own].max(initial=0))
        )
    return extremes
