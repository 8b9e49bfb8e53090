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
        curvature = p.copy()  # a row for each class
        curvature -= np.square(curvature)
        curvature = curvature.mean(0, keepdims=True) if len(rates) < len(coef) else curvature
        stands_for = np.broadcast_to(stride * part.selected(part.weights, 1.0), len(chunk))
        with np.errstate(divide="ignore", invalid="ignore", over="ignore", under="ignore"):
            dice = (random.random(len(chunk)) / stands_for).astype(p.dtype)
            are_kept = curvature * rates.astype(p.dtype)[:, None] > dice
        for picks, own, is_kept, rate in zip(drawn, curvature, are_kept, rates, strict=True):
            (kept,) = is_kept.nonzero()
            picks.append((chunk[kept], np.maximum(own[kept] * stands_for[kept], 1 / rate)))
    grams = padded((len(rates), size, size), dtype)
    for gram, picks in zip(grams, drawn, strict=True):
        if picks:
            rows, weights = map(np.concatenate, zip(*picks, strict=True))
            if len(rows):
                gram[...] = shard.design.subset(rows).weighted_sums(weights[None], dtype, grams=1)[2][0]
    return grams
