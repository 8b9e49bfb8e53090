"""Finds values so far out in their column that float64 cannot fit them together with the rest.

If every class has such a value on the same side, they hold the column's coefficients at about 0, and the fit
is easy. Otherwise the best coefficients suit the small values, and rounding hides the way there.
"""

import numpy as np

from ._inputs.arrays import DOUBLE, is_sparse
from ._inputs.matrices import with_columns
from ._objective import Data
from ._shard import Shard, spaced

FARTHEST = 1e13  # times most of a column's non-zero values
FAINT = 1e-3  # values that differ by less do not matter under any usual penalty
SAMPLE = 1000  # rows of each shard


def swamped_column(data: Data) -> tuple[int, float] | None:
    """The first such column, and the size of its value."""
    extents = np.maximum(-data.statistics.lowest, data.statistics.highest)
    columns = np.flatnonzero((extents > FARTHEST * FAINT) & (data.shift == 0))
    if len(columns):
        dwarfed, nonzero, varies = data.shards.total(_small_values, columns, extents[columns] / FARTHEST)
        columns = columns[(2 * dwarfed > nonzero) & (varies > 0)]
    if not len(columns):
        return None
    far = data.shards.total(_far_weights, columns, extents[columns] / 1e6, len(data.class_weights))
    has_far = far[:, data.class_weights > 0] > 0
    swamped = columns[has_far.any((0, 1)) & ~has_far.all(1).any(0)]
    return (int(swamped[0]), float(extents[swamped[0]])) if len(swamped) else None


def _values(shard: Shard, columns: np.ndarray) -> np.ndarray:
    X, order = shard.design.X, shard.design.order
    values = with_columns(X[order] if order.size else X, columns)
    return np.asarray(values.toarray() if is_sparse(values) else values, DOUBLE)


def _small_values(shard: Shard, columns: np.ndarray, limits: np.ndarray) -> np.ndarray:
    """In a sample: the non-zero values below each limit, all non-zero ones, and whether the first vary."""
    counts, rows = np.zeros((3, len(columns))), shard.design.rows
    sample = spaced(rows, max(rows // SAMPLE, 1))
    for _, part in shard.chunks(shard.design.costs.row_size + len(columns), sample):
        values = _values(part, columns)
        is_small = abs(values) < limits
        spread = np.where(is_small, values, -np.inf).max(0) - np.where(is_small, values, np.inf).min(0)
        counts += (is_small & (values != 0)).sum(0), (values != 0).sum(0), spread > FAINT
    return counts


def _far_weights(shard: Shard, columns: np.ndarray, limits: np.ndarray, classes: int) -> np.ndarray:
    """(side, class, column): the weight of the rows beyond each limit."""
    weights = np.zeros((2, classes, len(columns)))
    for _, part in shard.chunks(shard.design.costs.row_size + len(columns) + classes):
        values = _values(part, columns)
        weights += part.weighted_targets(classes) @ np.array([values > limits, values < -limits], DOUBLE)
    return weights
