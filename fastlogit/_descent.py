"""Runs stochastic gradient steps over a shard, on a private copy of the coefficients."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ._design import Design
from ._inputs.arrays import check_number
from ._kernels.sgd import descend
from ._kernels.simd import VECTOR_BYTES
from ._plan import plan
from ._shard import Shard
from ._threads import LONGEST_CALL
from ._workspace import padded, rounded_up

LARGEST_PACKED_BATCH = 2**17  # elements; larger dense batches go through the threaded gradient


@dataclass(frozen=True)
class Decay:
    """The step size scale / (1 + epoch + i) + floor, where i counts the steps within the epoch."""

    scale: float
    floor: float = 0.0

    __module__ = "fastlogit"

    def __post_init__(self) -> None:
        if not check_number(self.scale, "scale", 0) + check_number(self.floor, "floor", 0) > 0:
            raise ValueError("a Decay needs a positive scale or floor")


class Penalty(NamedTuple):
    """L2 rates: one for all columns, paid at each step, or one for each, paid every `period` rows."""

    l2: float
    by_column: Any = ()
    period: int = 0


def as_decay(learning_rate: float | Decay) -> Decay:
    if isinstance(learning_rate, Decay):
        return learning_rate
    return Decay(0.0, check_number(learning_rate, "learning_rate", 0, ends="()"))


class Descent:
    """Coefficients in the middle of a descent. `decayed` is what the penalty did to columns that X lacks."""

    def __init__(
        self, design: Design, coef: np.ndarray, intercept: np.ndarray | None, dtype: np.dtype,
        intercept_rate: float = 1.0,
    ) -> None:  # fmt: skip
        (outputs, self._columns), self._width = coef.shape, VECTOR_BYTES // dtype.itemsize
        columns = self._columns if design.is_sparse else rounded_up(self._columns, self._width)
        self._coef = design.class_major((1, outputs, columns), dtype)[0]
        self._intercept = np.zeros(rounded_up(outputs, self._width), dtype)
        self.coef, self.intercept = self._coef[:, : self._columns], self._intercept[:outputs]
        self.coef[...], self.intercept[...] = coef, 0 if intercept is None else intercept
        self._intercept_rate = 0.0 if intercept is None else intercept_rate
        self.dtype, self.decayed = dtype, 1.0

    def run(
        self, shard: Shard, rate: Decay, clock: int, penalty: Penalty, batch: int | None = 1
    ) -> tuple[float, float]:
        """A step for each batch, the first with i + epoch = `clock`. Returns the sums of loss and weight."""
        design = shard.design
        packed_columns = 0 if design.is_sparse else design.columns
        with np.errstate(over="ignore", invalid="ignore"):
            if batch is None or (batch > 1 and batch * packed_columns > LARGEST_PACKED_BATCH):
                loss, weight = self._run_large(shard, rate, clock, penalty, batch)
            else:
                loss, weight = self._run_small(shard, rate, clock, penalty, min(batch, max(design.rows, 1)))
            is_finite = math.isfinite(loss + self.coef.sum(dtype=float) + self.intercept.sum())
        if not is_finite:
            design.check_finite()
            raise ValueError("the steps overflowed: lower learning_rate or l2, or scale the columns of X")
        return loss, weight

    def _run_small(
        self, shard: Shard, rate: Decay, clock: int, penalty: Penalty, batch: int
    ) -> tuple[float, float]:
        design, dtype, outputs = shard.design, self.dtype, len(self.coef)
        grouped = not design.is_sparse and outputs > 2 and self.coef.size > 1024
        group = batch if batch > 1 else (6 if outputs > 6 else 4) if grouped else 1
        height = group if group > 1 or design.is_sparse else max(min(1024 // design.columns, 16), 1)
        cost = 2 * design.costs.of_product_row(outputs, dtype) + 50
        key, _, _, calls = plan(design, dtype, outputs, cost, by_row=True, height=height)
        if not calls:
            return 0.0, 0.0
        X, order, _, _, shift, scale, rooms = calls[0]
        rooms = rooms if design.is_sparse else padded((1, height, self._coef.shape[1]), dtype)
        buffers = (
            np.zeros((group, len(self._intercept)), dtype),
            np.zeros((group if batch == 1 else 0, self._width), dtype),
        )
        targets, step = shard.target_arrays(dtype), rounded_up(int(LONGEST_CALL / cost) + 1, height)
        penalties = penalty.l2, np.asarray(penalty.by_column, dtype), penalty.period
        loss, weight, shrunk = 0.0, 0.0, 1.0
        for begin in range(0, design.rows, step):
            end = min(begin + step, design.rows)
            schedule = rate.scale, 1 + clock + begin // batch, rate.floor
            part_loss, part_weight, shrunk, moved = descend[key](
                X, order, begin, end, shift, scale, rooms, self._coef, self._intercept, *targets, *buffers,
                batch, *schedule, *penalties, self._intercept_rate, shrunk,
            )  # fmt: skip
            loss, weight, self.decayed = loss + part_loss, weight + part_weight, self.decayed * moved
        if shrunk != 1:
            self.coef *= shrunk
            self.decayed *= shrunk
        return loss, weight

    def _run_large(
        self, shard: Shard, rate: Decay, clock: int, penalty: Penalty, batch: int | None
    ) -> tuple[float, float]:
        design, loss, weight = shard.design, 0.0, 0.0
        for i, start in enumerate(range(0, design.rows, batch or design.rows)):
            rows = design.subset(np.arange(start, min(start + batch, design.rows))) if batch else design
            sums = shard._replace(design=rows).sums(self.coef, self.intercept, self.dtype)
            step = rate.scale / (1 + clock + i) + rate.floor
            move = sums.gradient * (step / (rows.rows if batch else sums.weight))
            self.coef *= 1 - step * penalty.l2
            self.coef -= move[:, :-1]
            if penalty.period:
                self.coef /= 1 + step * penalty.by_column
            self.intercept -= move[:, -1] * self._intercept_rate
            self.decayed *= 1 - step * penalty.l2
            loss, weight = loss + sums.loss, weight + sums.weight
        return loss, weight
