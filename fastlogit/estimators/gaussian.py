"""The generative linear classifier: Gaussian classes that share one covariance."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy.linalg.lapack import dpstrf

from .._design import Design
from .._inputs.arrays import INDEX
from .._inputs.frames import column_labels
from .._inputs.targets import check_total_weight
from .._linalg import Cholesky, add_matmul, matmul, symmetric
from .._moments import class_sums, column_statistics
from .._objective import Data
from .._samples import Samples
from .._shard import Shard
from .base import LinearClassifier, check_memory

CHUNK = 2**17  # labels at a time
FLOOR = 1e-10  # of a column's overall variance, added to its variance within the classes


class _Moments(NamedTuple):
    weights: np.ndarray
    means: np.ndarray
    scatter: np.ndarray  # about each row's own class mean: a matrix, or its diagonal

    def __add__(self, other: Any) -> "_Moments":
        weights, steps = self.weights + other.weights, other.means - self.means
        share = other.weights / np.where(weights > 0, weights, 1)
        between = _scatter(steps, self.weights * share, self.scatter.ndim == 2)
        return _Moments(weights, self.means + steps * share[:, None], self.scatter + other.scatter + between)


def _scatter(rows: np.ndarray, weights: np.ndarray, is_full: bool) -> np.ndarray:
    if not is_full:
        return np.einsum("k,kd,kd->d", weights, rows, rows)
    return add_matmul(np.zeros(2 * rows.shape[1:]), np.ascontiguousarray(rows.T * weights), rows)


def _members(shard: Shard) -> tuple[Design, np.ndarray, np.ndarray]:
    """Rows with their classes and weights. A row of probabilities comes once for each class that it names."""
    design, target = shard.design, shard.selected(shard.target)
    weights = np.ones(design.rows) if shard.weights is None else shard.selected(shard.weights)
    if target.ndim == 1:
        return design, target, weights
    rows, labels = np.divmod(np.flatnonzero(target), target.shape[1])
    return design.subset(rows), labels, target[rows, labels] * weights[rows]


def _pivots(design: Design, labels: np.ndarray, weights: np.ndarray, classes: int) -> np.ndarray:
    """One of each class's heaviest rows. Summed about it, a class's distance from others costs no digits."""
    pivots, heaviest, rows = np.zeros((classes, design.columns)), np.zeros(classes), np.zeros(classes, INDEX)
    if not design.is_sparse:
        np.maximum.at(heaviest, labels, weights)
        candidates = np.flatnonzero(weights == heaviest[labels])
        rows[labels[candidates]] = candidates
        pivots[heaviest > 0] = design.X[design.subset(rows).order[heaviest > 0]]
    return pivots


def _chunk_moments(shard: Shard, classes: int, is_full: bool) -> _Moments:
    design, labels, shares = _members(shard)
    pivots, weights = _pivots(design, labels, shares, classes), np.bincount(labels, shares, classes)
    sums, scatter = class_sums(design, labels, shares, pivots, is_full)
    if not np.isfinite(scatter.diagonal() if is_full else scatter).all():
        column_statistics(shard.design)  # raises for what is not finite
    steps = np.divide(sums, np.where(weights > 0, weights, 1)[:, None], order="C")
    scatter = (symmetric(scatter) if is_full else scatter) - _scatter(steps, weights, is_full)
    return _Moments(weights, pivots + steps, scatter)


def _moments(shard: Shard, classes: int, is_full: bool) -> _Moments:
    with np.errstate(invalid="ignore", over="ignore"):
        chunks = shard.with_design("canonical").chunks(classes if shard.target.ndim == 2 else 1, most=CHUNK)
        parts = (_chunk_moments(part, classes, is_full) for _, part in chunks)
        return sum(parts, next(parts))


class GaussianClassifier(LinearClassifier):
    """Class priors, class means and one pooled covariance, by maximum likelihood, as a linear softmax model.

    Args:
        covariance: "diagonal" pools one variance for each column. "full" is linear discriminant analysis.

    Attributes:
        priors_, means_: For each class.
        covariance_: (columns,) or (columns, columns).
        coef_, intercept_, classes_: As in `LogisticRegression`. A constant column's coefficients are 0.
    """

    __module__ = "fastlogit"

    def __init__(self, covariance: str = "diagonal") -> None:
        self.covariance = covariance

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`y` holds labels or rows of probabilities."""
        if self.covariance not in ("diagonal", "full"):
            raise ValueError(f"covariance must be 'diagonal' or 'full', not {self.covariance!r}")
        samples, is_full = Samples.of(X, y, sample_weight), self.covariance == "full"
        classes, shards, shift = len(samples.classes), samples.shards, np.zeros(samples.columns)
        check_memory(samples, 8 * samples.columns * classes)
        check_memory(samples, 8 * samples.columns**2 * is_full, "Use covariance='diagonal'.")
        if samples.is_sparse:  # sparse rows cannot move one class at a time
            data = Data.of(shards, classes, fit_intercept=True)
            shards, shift = data.shards, data.shift
        weights, means, scatter = shards.total(_moments, classes, is_full)
        check_total_weight(weights.sum())

        priors, covariance = weights / weights.sum(), scatter / weights.sum()
        anchor = means[priors.argmax()]
        centre = anchor + np.einsum("k,kd->d", priors, means - anchor)
        means[priors == 0] = centre
        _check_squares(covariance, means - centre, samples)
        coef = _solved(covariance, means - centre, priors)
        midpoints = (means + centre) / 2 + shift
        intercept = np.log(np.maximum(priors, 1e-300)) - np.einsum("kd,kd->k", coef, midpoints)
        if classes == 2:
            coef, intercept = coef[1:] - coef[:1], intercept[1:] - intercept[:1]
        means += shift
        self._adopt(
            samples, coef_=coef, intercept_=intercept, priors_=priors, means_=means, covariance_=covariance
        )
        return self


def _variances(covariance: np.ndarray) -> np.ndarray:
    return np.maximum(covariance.diagonal() if covariance.ndim == 2 else covariance, 0)


def _check_squares(covariance: np.ndarray, steps: np.ndarray, samples: Samples) -> None:
    """A column whose squares underflow would pass for a constant."""
    if not np.isfinite(_variances(covariance)).all():
        raise ValueError("the weighted squares of X overflow: scale X or sample_weight down")
    reach = abs(steps).max(0)
    if (is_faint := (reach > 0) & (reach < 1e-140) & (_variances(covariance) < 1e-280)).any():
        name = column_labels(samples.names, samples.columns)[is_faint.argmax()]
        raise ValueError(f"column {name!r} of X is too small to square: rescale it")


def _solved(covariance: np.ndarray, steps: np.ndarray, priors: np.ndarray) -> np.ndarray:
    """The inverse covariance times each class's step from the centre."""
    variances = _variances(covariance)
    overall = variances + _scatter(steps, priors, is_full=False)
    floors = np.where(overall > 0, FLOOR * overall, 1)
    if covariance.ndim == 1:
        return steps / np.maximum(variances, floors)
    floored = covariance.copy()
    np.einsum("ii->i", floored)[...] = np.maximum(variances * (1 + FLOOR), floors)
    scale = 1 / np.sqrt(floored.diagonal())
    correlation = floored * scale * scale[:, None]
    coef = Cholesky(correlation.copy()[None]).solve(steps * scale)
    if FLOOR * np.sum(coef**2) > 0.01 * np.sum(coef * steps * scale):
        # The means differ where no class was seen to vary, as with more columns than rows. Leave that out.
        coef = _solved_in_span(correlation, steps * scale)
    return coef * scale


def _solved_in_span(correlation: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """With the pseudo-inverse. A pivoted factor first cuts the matrix down to its rank."""
    factor, order, rank, _ = dpstrf(correlation.T, tol=10 * FLOOR, lower=True, overwrite_a=True)
    factor = np.tril(factor[:, :rank])[np.argsort(order)]
    values, vectors = np.linalg.eigh(matmul(factor.T, factor))
    is_seen = values > 1e-8 * values[-1]
    root = matmul(factor, np.ascontiguousarray(vectors[:, is_seen] / values[is_seen]))
    return matmul(matmul(steps, root), root.T)
