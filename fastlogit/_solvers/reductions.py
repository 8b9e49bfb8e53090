"""Smaller problems that lead to the same optimum: a sample, the columns that matter, or the rows' span."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._design import Design
from .._inputs.arrays import DOUBLE
from .._linalg import Cholesky, symmetric
from .._moments import weighted_sums
from .._objective import Data, Objective
from .._shard import LocalShards, Shard, only_shard, spaced
from .descent import Model, Report, Solution, approach, descend

ROWS_PER_PARAMETER = 40  # in a sample
FIRST_WORKING_SET = 200  # columns
LOOSE = 0.003  # the gap at which a working set that is still growing is left


def minimize(
    objective: Objective,
    theta: np.ndarray,
    tol: float,
    max_iter: int,
    report: Report,
    lent: Model | None = None,
) -> Solution:
    """Minimise from `theta` to an estimated relative gap of `tol`, in at most `max_iter` steps.

    `lent` comes from the solution of a like problem.
    """
    data, columns = objective.data, objective.size - 1
    if objective.outputs > 1 and not objective.has_lasso:
        theta[:, :-1] -= np.einsum("kd->d", theta[:, :-1]) / len(theta)
    if objective.has_lasso and columns > 2 * FIRST_WORKING_SET:
        return _by_working_sets(objective, theta, tol, max_iter, report)
    if _has_many_lone_columns(objective):
        return _pooled(objective, theta, tol, max_iter, report)
    if data.costs.is_sparse and 0 < 2 * len(used := np.flatnonzero(data.statistics.nonzero)) < columns:
        return _on_columns(descend, objective, used, theta, tol, max_iter, report)
    is_wide = 2 * data.costs.rows < columns and not data.costs.is_sparse
    if (
        is_wide
        and isinstance(data.shards, LocalShards)
        and objective.ridge[:-1].all()
        and not objective.has_lasso
    ):
        return _in_row_space(objective, theta, tol, max_iter, report)
    start = _from_samples(objective, theta) if max_iter else theta
    return descend(objective, start, tol, max_iter, report, lent=lent)


def _from_samples(objective: Objective, theta: np.ndarray) -> np.ndarray:
    """With many rows for each parameter, the first steps need only some. Each shard takes them alone."""
    data = objective.data
    is_tall = data.costs.rows >= 4 * ROWS_PER_PARAMETER * theta.size
    if not is_tall or data.costs.of_pass(objective.outputs, DOUBLE) < 1e6 or theta[:, :-1].any():
        return theta
    terms = objective.ridge[:-1], objective.lasso[:-1], objective.typical_squares[:-1]
    total, weight = data.shards.total(_rough_fit, replace(data, shards=LocalShards(None)), theta, *terms)
    return np.array(total / weight, order=objective.order) if weight else theta


def _rough_fit(
    shard: Shard, data: Data, theta: np.ndarray, ridge: np.ndarray, lasso: np.ndarray, squares: np.ndarray
) -> tuple[np.ndarray, float]:
    """The fit to a sample of one shard times a weight, and that weight: 0 if the sample will not do."""
    stride = min(shard.design.rows // (ROWS_PER_PARAMETER * theta.size), 32)
    sample = data.standing_in_for(shard.with_design("subset", spaced(shard.design.rows, max(stride, 1))))
    if stride < 4 or not np.array_equal(sample.class_weights > 0, data.class_weights > 0):
        return 0 * theta, 0.0
    # A rare column may separate the sample. This prior keeps the effect of its typical entry near 1.
    rough = Objective(sample, ridge + squares / sample.costs.rows, lasso, len(theta))
    fit = approach(rough, theta, theta.size / sample.costs.rows, 8, lambda _: None)
    return fit.theta * shard.design.rows, shard.design.rows


def _on_columns(
    solve: Callable[..., Solution],
    objective: Objective,
    columns: np.ndarray,
    theta: np.ndarray,
    *limits: Any,
) -> Solution:
    """With every other column's coefficients at zero."""
    kept = np.append(columns, objective.size - 1)
    part = solve(objective.restricted(columns), np.array(theta[:, kept], order=objective.order), *limits)
    theta, direction = np.zeros_like(theta), np.zeros_like(theta)
    theta[:, kept], direction[:, kept] = part.theta, part.direction
    return part._replace(theta=theta, direction=direction, model=None)


def _has_many_lone_columns(objective: Objective) -> bool:
    """As text has, where with many classes their parameters cost more than the passes do."""
    data, ridge = objective.data, objective.ridge[:-1]
    if not (data.costs.is_sparse and isinstance(data.shards, LocalShards)) or objective.has_lasso:
        return False
    saved = objective.outputs * (np.count_nonzero(data.statistics.nonzero == 1) - data.costs.rows)
    return (
        saved > data.statistics.nonzero.sum() / 5 and 0 < ridge.min() == ridge.max() and objective.fits_single
    )


def _on_design(objective: Objective, design: Design) -> Objective:
    """The same targets with other columns, each with the first column's L2 penalty."""
    data, ridge = objective.data, np.full(design.columns, objective.ridge[0])
    shards = LocalShards(only_shard(data.shards).on(design))
    small = Data.of(shards, len(data.class_weights), data.fit_intercept)
    return Objective(small, ridge, 0 * ridge, objective.outputs)


def _pooled(objective: Objective, theta: np.ndarray, *limits: Any) -> Solution:
    """At the L2 optimum, the columns that only one row uses have coefficients in proportion to its values."""
    design, basis = only_shard(objective.data.shards).design.pooled(objective.data.statistics.nonzero)
    reduced = _on_design(objective, design)
    part = descend(reduced, reduced.from_model(theta[:, :-1] @ basis, theta[:, -1]), *limits)
    coef, intercept = reduced.to_model(part.theta)
    theta[:, :-1], theta[:, -1] = coef @ basis.T, intercept
    return part._replace(theta=theta, direction=np.zeros_like(theta), model=None)


def _by_working_sets(
    objective: Objective, theta: np.ndarray, tol: float, max_iter: int, report: Report
) -> Solution:
    """Solve on the columns in use and those most strongly pulled off zero, until no other is pulled."""
    lasso = objective.lasso[:-1]
    solution = Solution(theta, np.inf, np.inf, 0, np.zeros_like(theta))
    is_left_out, is_settled = np.ones(len(lasso), bool), False
    while True:
        theta, spent, point = solution.theta, solution.iterations, objective.at(solution.theta)
        pull = abs(objective.centred(point.gradient)[:, :-1]).max(0)
        missing = int(np.sum((pull > lasso) & is_left_out))
        if spent >= max_iter or (is_settled and not missing):
            return solution._replace(value=point.value, gap=1.0 if missing else solution.gap)
        in_use = theta[:, :-1].any(0) | (lasso == 0)
        used, priority = int(in_use.sum()), np.where(in_use, np.inf, pull / np.where(in_use, 1, lasso))
        count = min(max(int(np.sum(priority > 0.8)), 1), max(5 * used, FIRST_WORKING_SET))
        if 2 * count > len(lasso):
            whole = descend(objective, theta, tol, max_iter - spent, report)
            return whole._replace(iterations=spent + whole.iterations)
        columns = np.sort(np.argpartition(-priority, count - 1)[:count])
        is_left_out[:], is_left_out[columns] = True, False
        is_settled = is_settled or missing <= 0.1 * used
        solve, goal = (descend, tol) if is_settled else (approach, max(tol, LOOSE))
        part = _on_columns(solve, objective, columns, theta, goal, max_iter - spent, report)
        solution = part._replace(iterations=spent + max(part.iterations, missing > 0))


def _in_row_space(
    objective: Objective, theta: np.ndarray, tol: float, max_iter: int, report: Report
) -> Solution:
    """With few rows, the L2 optimum is a combination of them. Finding it there leaves little to do."""
    costs, spent = objective.data.costs, 0
    products = costs.rows**2 / 2 * costs.of_product_row(48, DOUBLE) / 48
    # Plain steps get as much time as the reduction would take, unless that is too little to finish.
    passes = int(products / costs.of_pass(objective.outputs, DOUBLE))
    if passes > 30 or theta[:, :-1].any():
        first = descend(objective, theta, tol, min(passes, max_iter) if passes > 30 else 0, report)
        if first.gap <= tol or first.iterations == max_iter:
            return first
        theta, spent = first.theta, first.iterations
    reduced, lift = _row_space(objective)
    part = descend(reduced, reduced.start(), tol / 1000, max_iter - spent, report)
    lifted, spent = lift(part.theta), spent + part.iterations
    is_faithful = objective.at(lifted).value <= 1.01 * part.value  # not if one huge column drowned the rest
    final = descend(objective, lifted if is_faithful else theta, tol, max_iter - spent, report)
    return final._replace(iterations=spent + final.iterations)


def _row_space(objective: Objective) -> tuple[Objective, Callable[[np.ndarray], np.ndarray]]:
    """The objective on short rows with the same inner products, and the way back from its parameters."""
    data, level = objective.data, objective.ridge[0]
    shard, stretch = only_shard(data.shards), level / objective.ridge[:-1]
    gram = symmetric(shard.design.row_products(stretch))
    if data.fit_intercept:
        gram -= gram.mean(0)
        gram -= gram.mean(1, keepdims=True)
    np.einsum("ii->i", gram)[...] += 1e-11 * gram.diagonal().max()
    factor = Cholesky(gram[None])
    features = np.tril(factor.factors[0]).T.copy()
    reduced = _on_design(objective, Design(features))

    def lift(theta: np.ndarray) -> np.ndarray:
        coef, intercept = reduced.to_model(theta)
        mixture = factor.solve(np.einsum("kj,ij->ki", coef, features))
        if data.fit_intercept:
            mixture -= mixture.mean(1, keepdims=True)
        coef = weighted_sums(shard.design, mixture) * stretch
        return np.column_stack([coef, intercept - np.einsum("kd,d->k", coef, objective.mean[:-1])])

    return reduced, lift
