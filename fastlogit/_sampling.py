"""Curvature estimated from the rows that carry most of it."""

import numpy as np

from ._inputs.arrays import DOUBLE, INDEX, NOTHING
from ._kernels.predictions import PROBABILITIES
from ._moments import group_grams
from ._shard import Shard, spaced


def sampled_grams(
    shard: Shard, coef: np.ndarray, intercept: np.ndarray, rates: np.ndarray, stride: int,
    score_dtype: np.dtype, dtype: np.dtype,
) -> np.ndarray:  # fmt: skip
    """Unbiased estimates of sum(w p (1 - p) x x'): one for each class, or with one rate, of their mean.

    About one row in `stride` is looked at, and drawn with a chance of its curvature times the rate. A fixed
    seed gives the same draw every time.
    """
    random, drawn = np.random.default_rng(0), [(NOTHING[INDEX, 1], NOTHING[INDEX, 1], NOTHING[DOUBLE, 1])]
    positions = spaced(shard.design.rows, stride) if stride > 1 else None
    for chunk, part in shard.chunks(len(coef), positions, most=2**17):
        curvature = part.predict(coef, intercept, PROBABILITIES, score_dtype)[:, -len(coef) :]
        curvature *= 1 - curvature
        curvature = curvature.mean(1, keepdims=True) if len(rates) < len(coef) else curvature
        stands_for = np.broadcast_to(stride * part.selected(part.weights, 1.0), len(chunk))
        with np.errstate(all="ignore"):
            dice = (random.random(len(chunk)) / stands_for).astype(score_dtype)
            is_kept = curvature * rates.astype(score_dtype) > dice[:, None]
        kept, groups = np.divmod(np.flatnonzero(is_kept), len(rates))
        weights = np.maximum(curvature[kept, groups] * stands_for[kept], 1 / rates[groups])
        drawn.append((groups, chunk[kept], weights))
    groups, rows, weights = map(np.concatenate, zip(*drawn, strict=True))
    order = np.argsort(groups.astype(np.min_scalar_type(len(rates))), kind="stable")  # a radix sort
    return group_grams(shard.design.subset(rows[order]), groups[order], len(rates), weights[order], dtype)
