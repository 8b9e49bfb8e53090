"""The generative linear classifier: Gaussian classes that share one covariance."""

from typing import Any, NamedTuple, Self

import numpy as np

from .._design import Design
from .._inputs.frames import column_labels
from .._inputs.targets import check_total_weight
from .._linalg import Cholesky, add_matmul, symmetric
from .._objective import Data
from .._samples import Samples
from .._shard import Shard
from .base import LinearClassifier, check_memory

CHUNK = 2**26  # elements of X that are sorted into classes at a time, so that a mapped file is read once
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


def _members(shard: Shard, classes: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each class, the rows that give it weight, and how much."""
    target = shard.selected(shard.target)
    weights = np.broadcast_to(shard.selected(shard.weights, 1.0), shard.design.rows)
    if target.ndim == 2:
        shares = (column * weights for column in target.T)
        return [(np.flatnonzero(share), share[share > 0]) for share in shares]
    keys = np.where(weights > 0, target, classes).astype(np.min_scalar_type(classes))
    groups = np.split(np.argsort(keys, kind="stable"), np.cumsum(np.bincount(keys, minlength=classes)))
    return [(rows, weights[rows]) for rows in groups[:classes]]


def _chunk_moments(shard: Shard, classes: int, is_full: bool) -> _Moments:
    """Each class is summed about one of its own rows, so its distance from the others costs no digits."""
    design, size = shard.design, shard.design.columns
    weights, (pivots, steps) = np.zeros(classes), np.zeros((2, classes, size))
    scatter = np.zeros((size, size) if is_full else size)
    for k, (rows, shares) in enumerate(_members(shard, classes)):
        if len(rows):
            members: Design = design.subset(rows)
            if not design.is_sparse:
                pivots[k] = design.X[members.order[shares.argmax()]]
                members = members.shifted(pivots[k])
            sums, squares, grams = members.weighted_sums(
                shares[None], sums=not is_full, squares=1 - is_full, grams=int(is_full)
            )
            scatter += grams[0, :-1, :-1] if is_full else squares[0]
            weights[k] = shares.sum()
            steps[k] = (grams[0, -1, :-1] if is_full else sums[0]) / weights[k]
    has_skipped_rows = shard.weights is not None and not shard.weights.all()
    if has_skipped_rows or not np.isfinite(scatter.diagonal() if is_full else scatter).all():
        design.statistics()  # raises for what is not finite
    scatter = (symmetric(scatter) if is_full else scatter) - _scatter(steps, weights, is_full)
    return _Moments(weights, pivots + steps, scatter)


def _moments(shard: Shard, classes: int, is_full: bool) -> _Moments:
    with np.errstate(invalid="ignore", over="ignore"):
        chunks = shard.with_design("canonical").chunks(shard.design.costs.row_size + 16, most=CHUNK)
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
        coef = steps * scale @ np.linalg.pinv(correlation, rtol=1e-8, hermitian=True)
    return coef * scale
