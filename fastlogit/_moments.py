"""Sums over the rows of X that involve no model."""

from typing import Any, NamedTuple

import numpy as np

from ._design import Design
from ._inputs.arrays import DOUBLE, INDEX, NOTHING
from ._kernels import moments
from ._kernels.simd import VECTOR_BYTES
from ._plan import plan
from ._threads import team_of
from ._workspace import merged, padded


class ColumnStatistics(NamedTuple):
    rows: int
    mean: np.ndarray
    scatter: np.ndarray  # the sum of squared distances from the mean
    lowest: np.ndarray
    highest: np.ndarray
    nonzero: np.ndarray

    def __add__(self, other: Any) -> "ColumnStatistics":
        if not (self.rows and other.rows):
            return self if self.rows else other
        count, step = self.rows + other.rows, other.mean - self.mean
        return ColumnStatistics(
            count, self.mean + step * (other.rows / count),
            self.scatter + other.scatter + step**2 * (self.rows * other.rows / count),
            np.minimum(self.lowest, other.lowest), np.maximum(self.highest, other.highest),
            self.nonzero + other.nonzero,
        )  # fmt: skip

    def shifted(self, shift: np.ndarray) -> "ColumnStatistics":
        return self._replace(mean=self.mean - shift, lowest=self.lowest - shift, highest=self.highest - shift)


def column_statistics(design: Design) -> ColumnStatistics:
    """Of the columns as stored. Raises if they hold a NaN or an infinity."""
    key, parts, _, calls = plan(design, DOUBLE, 1, 3 * design.costs.of_product_row(1, DOUBLE), by_row=True)
    tables = design.class_major((parts, moments.PIVOT + 1, design.columns), DOUBLE)
    tables[:, moments.LOWEST], tables[:, moments.HIGHEST] = np.inf, -np.inf
    if design.rows and not design.is_sparse:
        tables[:, moments.PIVOT] = design.X[design.order[0] if design.order.size else 0]
    for call in calls:
        moments.statistics[key](team_of(parts), *call, tables)
    total, squares, _, _, nonzero, _ = tables.sum(0)
    lowest, highest = tables[:, moments.LOWEST].min(0), tables[:, moments.HIGHEST].max(0)
    if not squares.max() < 1e300:
        design.check_finite()
        column = int(np.argmax(~(squares < 1e300)))
        raise ValueError(
            f"column {design.column_name(column)} of X is too large to "
            f"square, at up to {max(-lowest[column], highest[column]):.3g}: rescale it"
        )
    if design.is_sparse:
        has_zero = nonzero < design.rows
        lowest[has_zero & (lowest > 0)] = highest[has_zero & (highest < 0)] = 0
    step = total / max(design.rows, 1)
    scatter = np.maximum(squares - total * step, 0)
    return ColumnStatistics(design.rows, tables[0, moments.PIVOT] + step, scatter, lowest, highest, nonzero)


def _gram_height(design: Design) -> int:
    """A large Gram matrix is read and written once a block, so its blocks are tall. 0 is the usual."""
    return 128 if not design.is_sparse and design.columns > 64 else 0


def weighted_sums(design: Design, weights: np.ndarray) -> np.ndarray:
    """weights @ X"""
    count, weights = len(weights), np.ascontiguousarray(weights, DOUBLE)
    key, parts, _, calls = plan(design, DOUBLE, count, design.costs.of_product_row(count, DOUBLE))
    sums = design.class_major((parts, count, design.columns), DOUBLE)
    for call in calls:
        moments.weighted_sums[key](team_of(parts), *call, weights, sums)
    return merged(sums)


def class_sums(
    design: Design, labels: np.ndarray, weights: np.ndarray, pivots: np.ndarray, is_full: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Of the weighted rows less their classes' `pivots`, which are 0 for sparse X.

    Returns each class's sum, and the sum of all the squares or the lower triangle of the Gram matrix.
    """
    costs, size = design.costs, design.columns
    cost = 3 * costs.of_product_row(1, DOUBLE) + is_full * costs.of_gram_row(DOUBLE)
    height = _gram_height(design) if is_full else 0
    key, parts, _, calls = plan(design, DOUBLE, 1, cost, by_row=True, height=height)
    sums, table = design.class_major((parts, len(pivots), size), DOUBLE), NOTHING[DOUBLE, 2]
    if not design.is_sparse:
        table = padded(pivots.shape, DOUBLE)
        table[...] = pivots
    scatter = padded((parts, size if is_full else 1, size), DOUBLE)
    for call in calls:
        moments.class_sums[key](team_of(parts), *call, labels, weights, table, sums, scatter, is_full)
    return merged(sums), merged(scatter) if is_full else merged(scatter)[0]


def group_grams(
    design: Design, groups: np.ndarray, count: int, weights: np.ndarray, dtype: np.dtype
) -> np.ndarray:
    """The lower triangle of the bordered X.T @ diag(weights) @ X for each group. `groups` is sorted."""
    size, height = design.columns + 1, _gram_height(design)
    key, parts, _, calls = plan(design, dtype, 1, design.costs.of_gram_row(dtype), height=height)
    ends, grams = np.cumsum(np.bincount(groups, minlength=count)), padded((count, size, size), dtype)
    weights = np.append(weights, np.zeros(VECTOR_BYTES)).astype(dtype, copy=False)
    for call in calls:
        shared, owners = padded((parts - 1, size, size), dtype), np.zeros(parts - 1, INDEX)
        moments.group_grams[key](team_of(parts), *call, groups, ends, weights, grams, shared, owners)
        for owner, gram in zip(owners, shared, strict=True):
            grams[owner] += gram
    return grams
