"""Notices when unpenalised coefficients have no finite optimum."""

from typing import Any, NamedTuple

import numpy as np

from .._inputs.arrays import DOUBLE
from .._kernels.predictions import SCORES
from .._moments import weighted_sums
from .._objective import Objective
from .._shard import Shard
from .descent import Solution

SLACK = 1e-6  # harm to a row that counts as none, as a share of the largest gain
FLAT = 1e-11  # the gap below which a step no longer changes the objective


class _Trial(NamedTuple):
    """A direction that may separate."""

    theta: np.ndarray
    most_harm: float  # infinite if any far move will do

    def separates(self, harm: float, gain: float) -> bool:
        is_harmless = gain > 0.1 and harm < min(SLACK * gain, self.most_harm)
        return is_harmless or (gain > 1 and self.most_harm == np.inf)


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
    fit, step = solution.theta * is_free, solution.direction * is_free
    suspects = is_one_sided & (_influence(step, spread) + _influence(fit, spread) / 100 > 0.04)
    trials = [_Trial(fit, min(SLACK * _reach(fit, spread), 1e-3))]
    if _is_long(step, fit, spread):
        # On flat ground rounding blurs the step's direction, but only separation lets it be long.
        trials.append(_Trial(step, np.inf if solution.gap < FLAT else SLACK * _reach(step, spread)))

    by_class, *margins = data.shards.total(_evidence, suspects.any(), trials, present)
    if (alone := suspects & (by_class[present] == 0).any(0) & by_class.any(0)).any():
        return np.flatnonzero(alone)
    for trial, extremes in zip(trials, margins, strict=True):
        if trial.separates(*np.max(extremes, 0)):
            influence = _influence(trial.theta, spread)
            return np.flatnonzero(influence > 0.01 * influence.max())
    return None


def _influence(theta: np.ndarray, spread: np.ndarray) -> np.ndarray:
    return abs(theta[:, :-1]).max(0) * spread


def _is_long(step: np.ndarray, fit: np.ndarray, spread: np.ndarray) -> bool:
    """Also beside the fit, since one far-off row makes any step move some score a long way."""
    moved = _influence(step, spread)
    is_moving = (moved > 0.01 * moved.max()) & (moved > 1e-4 * _influence(fit, spread))
    return _reach(step, spread) > 0.1 and bool(is_moving.any())


def _reach(theta: np.ndarray, spread: np.ndarray) -> float:
    """A bound on the difference between two of a row's scores."""
    return 2 * np.max(np.einsum("kd,d->k", abs(theta[:, :-1]), spread) + abs(theta[:, -1]))


def _evidence(shard: Shard, needs_sums: bool, trials: list[_Trial], present: np.ndarray) -> tuple[Any, ...]:
    """All in one call, which on Dask is one round trip."""
    by_class = np.zeros((len(present), shard.design.columns))
    for _, part in shard.chunks(len(present)) if needs_sums else ():
        by_class += weighted_sums(part.design, part.weighted_targets(len(present)))
    return by_class, *(_margins(shard, *trial, present) for trial in trials)


def _margins(shard: Shard, theta: np.ndarray, most_harm: float, present: np.ndarray) -> list[Any]:
    """For each chunk, the most that a move along `theta` takes from a row's own class, and gives to one.

    It stops at `most_harm`, after which no other row can change the verdict.
    """
    extremes = []
    for _, part in shard._replace(offsets=None).chunks(len(present), most=2**14):
        scores = part.predict(theta[:, :-1], theta[:, -1], SCORES, DOUBLE).T
        scores = (np.vstack([0 * scores, scores]) if len(theta) == 1 else scores)[present]
        is_own = part.weighted_targets(len(present))[present] > 0
        harm, gain = ((gaps * is_own).max() for gaps in (scores.max(0) - scores, scores - scores.min(0)))
        extremes.append((harm, gain))
        if harm >= most_harm:
            break
    return extremes
