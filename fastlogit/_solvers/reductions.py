"""Smaller problems with the same optimum: the columns that matter, or the span of a few rows."""

import numpy as np

from .._design import Design
from .._inputs.arrays import DOUBLE
from .._linalg import Cholesky, symmetric
from .._objective import Data, Objective
from .._shard import LocalShards
from .descent import Report, Solution, descend

FIRST_WORKING_SET = 200  # columns


def minimize(objective: Objective, theta: np.ndarray, tol: float, max_iter: int, report: Report) -> Solution:
    """Minimise from `theta` to an estimated relative gap of `tol`, in at most `max_iter` steps."""
    costs, columns = objective.data.costs, objective.size - 1
    if objective.outputs > 1 and not objective.has_lasso:
        theta[:, :-1] -= np.einsum("kd->d", theta[:, :-1]) / len(theta)
    if objective.has_lasso and columns > 2 * FIRST_WORKING_SET:
        return _by_working_sets(objective, theta, tol, max_iter, report)
    if costs.is_sparse and 0 < 2 * len(used := np.flatnonzero(objective.data.statistics.nonzero)) < columns:
        return _on_columns(objective, used, theta, tol, max_iter, report)
    is_wide = (
        2 * costs.rows < columns and not costs.is_sparse and isinstance(objective.data.shards, LocalShards)
    )
    if is_wide and not objective.has_lasso and objective.ridge[:-1].min() > 0:
        return _in_row_space(objective, theta, tol, max_iter, report)
    return descend(objective, theta, tol, max_iter, report)


def _on_columns(
    objective: Objective, columns: np.ndarray, theta: np.ndarray, tol: float, max_iter: int, report: Report
) -> Solution:
    """With every other column's coefficients at zero."""
    kept = np.append(columns, objective.size - 1)
    start = np.array(theta[:, kept], order=objective.order)
    part = descend(objective.restricted(columns), start, tol, max_iter, report)
    theta, direction = np.zeros_like(theta), np.zeros_like(theta)
    theta[:, kept], direction[:, kept] = part.theta, part.direction
    return part._replace(theta=theta, direction=direction)


def _by_working_sets(
    objective: Objective, theta: np.ndarray, tol: float, max_iter: int, report: Report
) -> Solution:
    """Solve on the columns in use and those most strongly pulled off zero, until no other is pulled."""
    lasso, statistics = objective.lasso[:-1], objective.data.statistics
    solution, solved = Solution(theta, np.inf, np.inf, 0, np.zeros_like(theta)), np.zeros(len(lasso), bool)
    is_tight = False
    while True:
        theta, gradient = solution.theta, objective.at(solution.theta).gradient
        pull = abs(gradient[:, :-1] - gradient[:, -1:] * objective.mean[:-1]).max(0)
        in_use = theta[:, :-1].any(0) | (lasso == 0)
        missing = np.count_nonzero((pull > lasso) & ~solved)
        if solution.iterations >= max_iter or (is_tight and not missing):
            return solution._replace(gap=max(solution.gap, 1.0)) if missing else solution
        used = np.count_nonzero(in_use)
        priority = np.where(in_use, np.inf, pull / np.where(in_use, 1, lasso))
        count = min(max(np.count_nonzero(priority > 0.8), 1), max(4 * used, FIRST_WORKING_SET))
        columns = np.sort(np.argpartition(-priority, count - 1)[:count])
        left = max_iter - solution.iterations
        if 2 * count > len(lasso) or (
            statistics.nonzero[columns].sum() > 0.9 * statistics.nonzero.sum() > 0 and 4 * count > len(lasso)
        ):
            whole = descend(objective, theta, tol, left, report)
            return whole._replace(iterations=solution.iterations + whole.iterations)
        solved[:] = False
        solved[columns] = True
        is_tight = is_tight or missing <= 0.1 * used
        part = _on_columns(objective, columns, theta, tol if is_tight else max(tol, LOOSE), left, report)
        solution = part._replace(iterations=solution.iterations + max(part.iterations, missing > 0))


LOOSE = 0.03


def _in_row_space(
    objective: Objective, theta: np.ndarray, tol: float, max_iter: int, report: Report
) -> Solution:
    """With few rows, the L2 optimum is a combination of them. Finding it there leaves little or nothing to do."""
    data = objective.data
    shard, rows = data.shards.shard, data.costs.rows
    passes = (
        rows
        / 2
        * data.costs.of_product_row(48, DOUBLE)
        / 48
        * rows
        / data.costs.of_pass(objective.outputs, DOUBLE)
    )
    # Plain steps get as much time as the reduction would take, unless that is too little to finish.
    first = (
        descend(objective, theta, tol, min(int(passes), max_iter) if passes > 30 else 0, report)
        if passes > 30 or theta[:, :-1].any()
        else Solution(theta, np.inf, np.inf, 0, theta)
    )
    if first.gap <= tol or first.iterations == max_iter:
        return first

    level = objective.ridge[0]
    stretch, mean = level / objective.ridge[:-1], objective.mean[:-1]
    gram = symmetric(shard.design.row_products(stretch))
    if data.fit_intercept:
        gram -= gram.mean(0)
        gram -= gram.mean(1, keepdims=True)
    np.einsum("ii->i", gram)[...] += 1e-11 * gram.diagonal().max()
    factor = Cholesky(gram[None])
    features = np.tril(factor.factors[0]).T.copy()  # rows with the same inner products as X's
    small = Data.of(LocalShards(shard.on(Design(features))), len(data.class_weights), data.fit_intercept)
    reduced = Objective(small, np.full(rows, level), np.zeros(rows), objective.outputs)
    part = descend(reduced, reduced.start(), tol / 1000, max_iter - first.iterations, report)

    coef, intercept = reduced.to_model(part.theta)
    mixture = factor.solve(np.einsum("kj,ij->ki", coef, features))
    if data.fit_intercept:
        mixture -= mixture.mean(1, keepdims=True)
    coef = shard.design.weighted_sums(mixture, sums=True)[0] * stretch
    lifted = np.column_stack([coef, intercept - np.einsum("kd,d->k", coef, mean)])
    if (
        not objective.at(lifted).value <= 1.01 * reduced.at(part.theta).value
    ):  # one huge column drowned the rest
        lifted = first.theta
    spent = first.iterations + part.iterations
    final = descend(objective, lifted, tol, max_iter - spent, report)
    return final._replace(iterations=spent + final.iterations)
