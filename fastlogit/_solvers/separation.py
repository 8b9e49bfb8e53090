"""Notices when unpenalised coefficients have no finite optimum."""

from typing import Any

import numpy as np

from .._inputs.arrays import DOUBLE
from .._kernels.model import SCORES
from .._objective import Objective
from .._shard import Shard
from .descent import Solution

SLACK = 1e-6  # harm to a row that counts as none, as a share of the largest gain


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
    is_one_sided = ((statistics.lowest >= 0) | (statistics.highest <= 0)) & (data.shift == 0)
    suspects = is_free[:-1] & is_one_sided & (spread > 0)
    candidates = [solution.theta * is_free, solution.direction * is_free]

    by_class, *margins = data.shards.total(_evidence, suspects.any(), candidates, spread, present)
    if (alone := suspects & (by_class[present] == 0).any(0) & by_class.any(0)).any():
        return np.flatnonzero(alone)
    for candidate, (harm, gain) in zip(candidates, (np.max(each, 0) for each in margins), strict=True):
        if gain > 0.1 and harm < SLACK * gain:
            influence = abs(candidate[:, :-1]).max(0) * spread
            return np.flatnonzero(influence > 0.01 * influence.max())
    return None


def _evidence(
    shard: Shard, needs_sums: bool, candidates: list[np.ndarray], spread: np.ndarray, present: np.ndarray
) -> tuple[Any, ...]:
    """All in one call, which on Dask is one round trip."""
    by_class = np.zeros((len(present), shard.design.columns))
    for _, part in shard.chunks(len(present)) if needs_sums else ():
        by_class += part.design.weighted_sums(part.weighted_targets(len(present)), sums=True)[0]
    return by_class, *(_margins(shard, candidate, spread, present) for candidate in candidates)


def _margins(
    shard: Shard, theta: np.ndarray, spread: np.ndarray, present: np.ndarray
) -> list[tuple[float, float]]:
    """For each chunk, the most that a move along `theta` takes from a row's own class, and gives to one."""
    most_gain = 2 * np.max(np.einsum("kd,d->k", abs(theta[:, :-1]), spread) + abs(theta[:, -1]))
    extremes = []
    for _, part in shard._replace(offsets=None).chunks(4 * len(present)):
        scores = part.predict(theta[:, :-1], theta[:, -1], SCORES, DOUBLE).T
        scores = (np.vstack([0 * scores, scores]) if len(theta) == 1 else scores)[present]
        is_own = part.weighted_targets(len(present))[present] > 0
        harm, gain = ((gaps * is_own).max() for gaps in (scores.max(0) - scores, scores - scores.min(0)))
        extremes.append((harm, gain))
        if harm >= SLACK * most_gain:  # no other row can change the verdict
            break
    return extremes
