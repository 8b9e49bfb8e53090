"""Curvature estimated from the rows that carry most of it."""

import numpy as np

from ._kernels.model import PROBABILITIES
from ._shard import Shard, spaced
from ._workspace import padded


def sampled_grams(
    shard: Shard, coef: np.ndarray, intercept: np.ndarray, rates: np.ndarray, stride: int,
    score_dtype: np.dtype, dtype: np.dtype,
) -> np.ndarray:  # fmt: skip
    """Unbiased estimates of sum(w p (1 - p) x x'): one for each class, or with one rate, of their mean.

    About one row in `stride` is looked at, and drawn with a chance of its curvature times the rate. A fixed
    seed gives the same draw every time.
    """
    random, size = np.random.default_rng(0), shard.design.columns + 1
    drawn: list[list[tuple[np.ndarray, np.ndarray]]] = [[] for _ in rates]
    for chunk, part in shard.chunks(len(coef), spaced(shard.design.rows, stride) if stride > 1 else None):
        p = part.predict(coef, intercept, PROBABILITIES, score_dtype).T[-len(coef) :]
        curvature = p * (1 - p)
        curvature = curvature.mean(0, keepdims=True) if len(rates) < len(coef) else curvature
        curvature = curvature * (stride * part.selected(part.weights, 1.0))
        dice = random.random(len(chunk))
        for picks, weights, rate in zip(drawn, curvature, rates, strict=True):
            kept = np.flatnonzero(dice < weights * rate)
            picks.append((chunk[kept], np.maximum(weights[kept], 1 / rate)))
    grams = padded((len(rates), size, size), dtype)
    for gram, picks in zip(grams, drawn, strict=True):
        if picks:
            rows, weights = map(np.concatenate, zip(*picks, strict=True))
            if len(rows):
                gram[...] = shard.design.subset(rows).weighted_sums(weights[None], dtype, grams=1)[2][0]
    return grams
