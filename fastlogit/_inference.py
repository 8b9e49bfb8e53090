"""The covariance of an unpenalised fit, and the cases in which there is none."""

import numpy as np

from ._design import Design
from ._inputs.arrays import DOUBLE
from ._inputs.frames import column_labels
from ._kernels.predictions import PROBABILITIES
from ._linalg import Cholesky, matmul, symmetric
from ._moments import group_grams
from ._objective import Data, Objective, Point
from ._samples import Samples
from ._shard import Shard
from ._solvers.curvature import centred, curved_mean, loss_hessian
from ._solvers.descent import Solution, descend
from ._solvers.separation import separating_columns
from ._summary import Summary

MOST_PARAMETERS = 10_000  # their covariance alone takes 800 MB
COLLINEAR = 1e-11  # an eigenvalue of the columns' correlation matrix
POLISH = 1e-13  # the relative gap


def infer(
    samples: Samples, objective: Objective, start: np.ndarray, reference: int, multipliers: np.ndarray | None,
    is_robust: bool, confidence: float,
) -> Summary:  # fmt: skip
    """`multipliers` are the class weights, which count as sampling weights."""
    data, classes, names = objective.data, samples.classes, column_labels(samples.names, samples.columns)
    if start.size > MOST_PARAMETERS:
        raise ValueError(f"a summary takes up to {MOST_PARAMETERS:,} parameters, not {start.size:,}")
    if len(empty := classes[data.class_weights == 0]):
        raise ValueError(f"classes {empty} have no weight, so no odds: drop their rows")
    point = _optimum(objective, start, names)
    others = np.delete(np.arange(len(classes)), reference)
    terms = np.roll(np.arange(objective.size), 1)[0 if data.fit_intercept else 1 :]
    meat = None
    if is_robust:
        meat = data.shards.total(_residual_grams, point.theta, objective.pairs, multipliers)

    theta = np.column_stack(objective.to_model(point.theta))
    theta = np.vstack([0 * theta, theta]) if len(theta) == 1 else theta
    return Summary(
        terms=["intercept"] * data.fit_intercept + names,
        classes=classes[others],
        reference_class=classes.tolist()[reference],
        coef=(theta[others] - theta[reference])[:, terms],
        covariance=_covariance(objective, point.grams * objective.weight, meat, others, terms),
        cov_type="robust" if is_robust else "classical",
        confidence=confidence,
        n_obs=objective.weight if multipliers is None else float(np.sum(data.class_weights / multipliers)),
        log_likelihood=-point.value * objective.weight,
        null_log_likelihood=-_null_loss(objective) * objective.weight,
        lr_df=len(others) * samples.columns,
        is_likelihood=multipliers is None,
    )


def _polished(objective: Objective, start: np.ndarray) -> Solution:
    return descend(objective, start, POLISH, 100, lambda _: None, newton=True)


def _optimum(objective: Objective, start: np.ndarray, names: list[str]) -> Point:
    """The optimum with its curvature, if there is one and only one."""
    solution = _polished(objective, start)
    if (columns := separating_columns(objective, solution)) is not None:
        raise ValueError(
            f"separation along {[names[j] for j in columns]}: no finite coefficients are best, "
            "so they have no standard errors. Drop or merge those columns"
        )
    point = objective.at(solution.theta, grams=True)
    _check_collinearity(symmetric(point.grams.sum(0)), objective, names)
    if not solution.gap < 1e-10:
        raise ValueError(f"the fit stops {solution.gap:.2g} short of an optimum, as it does near separation")
    return point


def _covariance(
    objective: Objective, bread: np.ndarray, meat: np.ndarray | None, classes: np.ndarray, terms: np.ndarray
) -> np.ndarray:
    """The inverse Hessian, or with `meat` the sandwich. Both come as a Gram for each pair of classes."""
    data, size = objective.data, len(classes) * len(terms)
    mean = curved_mean(bread) * data.fit_intercept

    def matrix(grams: np.ndarray) -> np.ndarray:
        blocks = loss_hessian(centred(grams, mean), objective.pairs, classes, 0 * mean)
        blocks = blocks.reshape(2 * (len(classes), len(mean)))
        return np.ascontiguousarray(blocks[:, terms][..., terms]).reshape(size, size)

    covariance = Cholesky(matrix(bread)[None]).solve(np.eye(size))
    if meat is not None:
        covariance = matmul(matmul(covariance, matrix(meat)), covariance)
    if data.fit_intercept:  # so far it is that of the score at the columns' means
        blocks, centre = covariance.reshape(2 * (len(classes), len(terms))), data.shift + mean[:-1]
        blocks[:, 0] -= np.einsum("j,kjlm->klm", centre, blocks[:, 1:])
        blocks[..., 0] -= np.einsum("j,kmlj->kml", centre, blocks[..., 1:])
    return covariance


def _check_collinearity(gram: np.ndarray, objective: Objective, names: list[str]) -> None:
    data = objective.data
    mean = gram[-1] / gram[-1, -1] * data.fit_intercept
    scatter = (gram - np.outer(mean, gram[-1]))[:-1, :-1]
    is_flat = scatter.diagonal() <= COLLINEAR * gram.diagonal()[:-1]
    scale = 1 / np.sqrt(np.where(is_flat, np.inf, scatter.diagonal()))
    values, vectors = np.linalg.eigh(scatter * scale * scale[:, None])
    is_involved = np.linalg.norm(vectors[:, values < COLLINEAR], axis=1) > 1e-4
    if involved := [names[j] for j in np.flatnonzero(is_involved)]:
        raise ValueError(
            f"collinear columns: {involved} cannot be told apart from each other or from a constant. "
            "Drop a column of each such group, such as one level of a one-hot block, and refit"
        )


def _residual_grams(
    shard: Shard, theta: np.ndarray, pairs: np.ndarray, multipliers: np.ndarray | None
) -> np.ndarray:
    """The sandwich's filling. A sampling weight counts twice in it, and a repeat once."""
    classes, total = max(len(theta), 2), np.zeros((len(pairs), theta.shape[1], theta.shape[1]))
    for _, part in shard.chunks(4 * (len(pairs) + classes)):
        targets = part.weighted_targets(classes)
        weights = targets.sum(0)
        repeats = weights if multipliers is None else (targets / multipliers[:, None]).sum(0)
        residuals = part.predict(theta[:, :-1], theta[:, -1], PROBABILITIES, DOUBLE).T * weights - targets
        products = residuals[pairs[:, 0]] / np.where(repeats > 0, -repeats, 1) * residuals[pairs[:, 1]]
        groups, rows = np.divmod(np.arange(products.size), len(repeats))
        total += group_grams(part.design.subset(rows), groups, len(pairs), products.ravel(), DOUBLE)
    return total


def _without_columns(shard: Shard) -> Shard:
    return shard.on(Design(np.zeros((shard.design.rows, 1))))


def _null_loss(objective: Objective) -> float:
    data = objective.data
    if data.offset is None:
        shares = data.class_weights / objective.weight
        return float(-shares @ np.log(shares) if data.fit_intercept else np.log(len(shares)))
    data = Data.of(data.shards.map(_without_columns), len(data.class_weights), data.fit_intercept)
    null = Objective(data, np.ones(1), np.zeros(1), objective.outputs)
    return _polished(null, null.start()).value
