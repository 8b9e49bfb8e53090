"""The two kinds of SGD step: of a size that the user gives, and of one that needs no tuning."""

import math
from typing import Any

import numpy as np

from ._descent import Decay, Descent, Penalty
from ._design import Design
from ._inputs.arrays import DOUBLE, SINGLE, working_dtype
from ._inputs.matrices import with_values
from ._moments import ColumnStatistics, column_statistics
from ._shard import Shard

RATE = 2.0  # over the mean squared length of a row
SPREAD = 3.0  # standard deviations in a centred column's unit
INTERCEPT_RATE = 0.1  # so the intercept moves like one more column
WARM_UP = 100  # rows of a stream, before which its scales are guesses

# The columns of the table in which a stream keeps its history, with a row for each column of X.
_COUNT, _MEAN, _SCATTER, _NONZERO, _PAID = range(5)


class GivenSteps:
    def __init__(
        self, shard: Shard, coef: np.ndarray, intercept: np.ndarray | None, l2: float, batch: int | None,
        rate: Decay,
    ) -> None:  # fmt: skip
        self._shard, self._l2, self._batch, self._rate = shard, l2, batch, rate
        self._descent = Descent(shard.design, coef, intercept, working_dtype(shard.design.X.dtype))

    @property
    def decayed(self) -> float:
        """What the penalty has done to the columns that these rows lack."""
        return self._descent.decayed

    def run(self, order: np.ndarray | None, clock: int, pace: float) -> float:
        """One pass, and its mean loss."""
        shard = self._shard if order is None else self._shard.with_design("subset", order)
        loss, weight = self._descent.run(shard, self._rate, clock, Penalty(self._l2), self._batch)
        return loss / weight

    def penalty(self) -> float:
        return self._l2 / 2 * float(np.einsum("kd,kd", self._descent.coef, self._descent.coef, dtype=DOUBLE))

    def model(self) -> tuple[np.ndarray, np.ndarray]:
        return self._descent.coef.astype(DOUBLE), self._descent.intercept.astype(DOUBLE)

    def commit(self, stream: dict[str, Any], columns: int, rows: int) -> dict[str, Any]:
        return stream


class AutoSteps:
    """Steps on u = (x - centre) * scale, for coefficients and a penalty that stay in terms of x.

    Only columns that are mostly non-zero are centred, whatever the storage, so sparse rows stay sparse.
    `stream` holds what earlier rows showed, and `columns` says which of its columns the shard has.
    """

    decayed = 1.0  # a column pays the penalty that it owes when it is next seen

    def __init__(
        self, shard: Shard, coef: np.ndarray, intercept: np.ndarray | None, l2: float, batch: int | None,
        stream: dict[str, Any], columns: Any,
    ) -> None:  # fmt: skip
        design, rows = shard.design.canonical(), stream.get("rows", 0) + shard.design.rows
        self._batch, self._columns, self._time = batch, columns, stream.get("time", 0.0)
        earlier = stream["table"][columns].T if stream else np.zeros((5, design.columns))
        self._seen = _seen(earlier, stream.get("rows", 0)) + column_statistics(design)
        centre, units, length = _units(self._seen, can_centre=intercept is not None)

        length = max(length, 0.1 * design.costs.row_size * design.is_sparse)
        self._rate = RATE / (length + INTERCEPT_RATE) * min(math.sqrt(batch or design.rows), 2)
        if stream or rows < 10:
            self._rate *= min(rows / WARM_UP, 1) ** 2
        # The penalty is paid every `period` rows, so a column is scaled up only as far as that can restrain.
        period = max(int(4 * design.columns / max(design.costs.row_size, 1)), 32)
        restraint, is_moving = 4 * self._rate * max(period / (batch or period), 1) * l2, units > 0
        self._scale = scale = is_moving / np.sqrt(np.where(is_moving, units + restraint, 1))
        is_in_range = 1e-30 < scale[is_moving].min(initial=1) <= scale.max(initial=1) < 1e30
        dtype = SINGLE if design.costs.fits_single and is_in_range else DOUBLE
        self._centre = centre = centre.astype(dtype).astype(DOUBLE)
        self._penalty = Penalty(0.0, (l2 * scale**2).astype(dtype), period)

        weights = shard.weights
        self._weights = stream.get("weights", 0.0) + (design.rows if weights is None else weights.sum())
        if weights is not None or self._weights != rows:
            weights = shard.selected(weights, np.ones(design.rows)) * (rows / self._weights)
        self._shard = Shard(_standardized(design, centre, scale), shard.target, weights)
        coef = coef / (1 + (self._time - earlier[_PAID]) * l2 * scale**2)
        self._still = np.where(is_moving, 0, coef)
        start = None if intercept is None else intercept + np.einsum("kd,d->k", coef, centre)
        self._descent = Descent(
            design, coef / np.where(is_moving, scale, np.inf), start, dtype, INTERCEPT_RATE
        )

    def run(self, order: np.ndarray | None, clock: int, pace: float) -> float:
        shard = self._shard if order is None else self._shard.with_design("subset", order)
        loss, weight = self._descent.run(shard, Decay(0.0, self._rate * pace), 0, self._penalty, self._batch)
        self._time += self._rate * pace * math.ceil(shard.design.rows / (self._batch or shard.design.rows))
        return loss / weight

    def penalty(self) -> float:
        coef = self._descent.coef
        return float(np.einsum("kd,kd,d", coef, coef, self._penalty.by_column)) / 2

    def model(self) -> tuple[np.ndarray, np.ndarray]:
        coef = self._descent.coef * self._scale + self._still
        return coef, self._descent.intercept - np.einsum("kd,d->k", coef, self._centre)

    def commit(self, stream: dict[str, Any], columns: int, rows: int) -> dict[str, Any]:
        """The stream's history after steps on `rows` more rows. Its table is updated in place."""
        table = np.require(stream["table"], requirements="W") if stream else np.zeros((columns, 5))
        seen, steps = self._seen, stream.get("steps", 0) + rows
        fields = np.broadcast_arrays(seen.rows, seen.mean, seen.scatter, seen.nonzero, self._time)
        table[self._columns] = np.column_stack(fields)
        totals = {
            "rows": seen.rows,
            "steps": steps,
            "weights": float(self._weights),
            "time": float(self._time),
        }
        return totals | {"table": table}


def _units(seen: ColumnStatistics, can_centre: bool) -> tuple[np.ndarray, np.ndarray, float]:
    """Each column's centre and squared unit, 0 if it is constant; and a row's mean squared length in those.

    A column that is mostly zero is measured by its other entries, which keeps a rare one from being blown up.
    """
    is_centred = (2 * seen.nonzero > seen.rows) & can_centre
    squares = seen.scatter / seen.rows + np.where(is_centred, 0, seen.mean**2)
    units = squares * np.where(is_centred, SPREAD**2, seen.rows / np.maximum(seen.nonzero, 1))
    is_moving = units > np.maximum(1e-28 * seen.mean**2, 1e-280)
    return seen.mean * is_centred, units * is_moving, np.sum(squares[is_moving] / units[is_moving])


def _seen(table: np.ndarray, rows: int) -> ColumnStatistics:
    """A column that the latest chunks lacked was zero in them."""
    share, mean = table[_COUNT] / max(rows, 1), table[_MEAN]
    scatter = table[_SCATTER] + mean**2 * table[_COUNT] * (1 - share)
    return ColumnStatistics(rows, mean * share, scatter, mean, mean, table[_NONZERO])


def _standardized(design: Design, centre: np.ndarray, scale: np.ndarray) -> Design:
    if not design.is_sparse:
        return design.replace(shift=centre, scale=scale)
    X = design.X
    if len(columns := np.flatnonzero(centre)):
        rows = X.shape[0]
        arrays = np.tile(centre[columns], rows), np.tile(columns, rows), np.arange(rows + 1) * len(columns)
        X = X - type(X)(arrays, X.shape)
    return design.replace(X=with_values(X, X.data * scale[X.indices]))
