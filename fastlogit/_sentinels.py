"""Finds values so far out in their column that float64 cannot fit them together with the rest."""

import numpy as np

from ._inputs.matrices import with_columns
from ._objective import Data
from ._shard import Shard, spaced

FARTHEST = 1e13  # times most of a column's values
HARMLESS = 1e9  # beside a value below this, those are too small to matter under any usual penalty
SAMPLE = 1000  # rows of each shard


def swamped_column(data: Data) -> tuple[int, float] | None:
    """The first such column, and the size of its value."""
    extents = np.maximum(-data.statistics.lowest, data.statistics.highest)
    if not extents.max() > HARMLESS:
        return None
    extents = np.minimum(extents, np.sqrt(data.shards.total(_counted_squares)))
    if not len(columns := np.flatnonzero((extents > HARMLESS) & (data.shift == 0))):
        return None
    dwarfed, nonzero = data.shards.total(_dwarfed, columns, extents[columns] / FARTHEST)
    return next(((int(j), float(extents[j])) for j in columns[2 * dwarfed > nonzero]), None)


def _counted_squares(shard: Shard) -> np.ndarray:
    """Of the rows that have any weight."""
    counts = shard.selected(shard.weights, np.ones(shard.design.rows)) > 0
    return shard.design.weighted_sums(counts[None], squares=1)[1][0]


def _dwarfed(shard: Shard, columns: np.ndarray, limits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many of a sample's non-zero values lie below each column's limit, and how many there are."""
    design = shard.design.subset(spaced(shard.design.rows, max(shard.design.rows // SAMPLE, 1)))
    sample = with_columns(design.X[design.order], columns)
    rows, places = sample.nonzero()
    is_below = abs(np.ravel(sample[rows, places]).astype(float)) < limits[places] if len(rows) else None
    return np.bincount(places, is_below, len(columns)), np.bincount(places, None, len(columns))
