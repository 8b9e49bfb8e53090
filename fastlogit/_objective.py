"""The penalised mean loss over shards, and all that solvers may ask of it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ._costs import Costs
from ._inputs.arrays import DOUBLE, INDEX, NOTHING, SINGLE
from ._inputs.targets import check_total_weight
from ._linalg import inner
from ._moments import ColumnStatistics, column_statistics
from ._sampling import sampled_grams
from ._shard import LocalShards, Shard, Shards

FAR_OFFSET = 8  # standard deviations; a column farther from 0 is shifted before it is multiplied
NEGLIGIBLE_SCORE = -50.0  # where a class without weight starts


class Point(NamedTuple):
    """Parameters, with the intercept as the last column, and the objective there."""

    theta: np.ndarray
    value: float
    gradient: np.ndarray  # of all but the L1 penalty
    diagonal: Any  # of the loss's Hessian, or None
    grams: Any  # the lower triangles of sum(p_k p_l x x') for each pair k < l, or None

    def curvatures(self) -> Any:
        """About the Hessian's diagonal, summed over the classes, if the pass added up enough for that."""
        if self.grams is not None:
            return np.einsum("pdd->d", self.grams)
        return None if self.diagonal is None else np.einsum("kd->d", self.diagonal)


@dataclass(frozen=True)
class Data:
    """Shards ready to be fitted: checked, measured, and with far-off columns moved by `shift`."""

    shards: Shards
    statistics: ColumnStatistics
    class_weights: np.ndarray  # the total weight of each class
    shift: np.ndarray
    costs: Costs
    fit_intercept: bool
    offset: np.ndarray | None  # the mean of each score's

    @classmethod
    def of(cls, shards: Shards, classes: int, fit_intercept: bool) -> "Data":
        statistics, class_weights, costs, offsets = shards.total(_survey, classes)
        check_total_weight(class_weights.sum())
        is_far = statistics.mean**2 * statistics.rows > FAR_OFFSET**2 * statistics.scatter
        is_far |= (statistics.lowest == statistics.highest) & (statistics.lowest != 0)
        shift = np.zeros(len(is_far))
        if fit_intercept and is_far.any():
            if costs.is_sparse:  # only a column without gaps can move, and repeated entries hide gaps
                shards = shards.map(Shard.with_design, "canonical")
                statistics = shards.total(_survey, classes)[0]
                is_far &= statistics.nonzero == statistics.rows
            # A value that the column's own dtype holds makes the subtraction exact.
            centre = np.clip(statistics.mean, statistics.lowest, statistics.highest)
            shift[is_far] = centre[is_far].astype(SINGLE) if costs.fits_single else centre[is_far]
            shards, statistics = shards.map(Shard.with_design, "shifted", shift), statistics.shifted(shift)
        offset = sum(offsets) / costs.rows if offsets else None
        return cls(shards, statistics, class_weights, shift, costs, fit_intercept, offset)

    @cached_property
    def faint_columns(self) -> np.ndarray:
        """Those whose squares underflow."""
        spread = self.statistics.highest - self.statistics.lowest
        return np.flatnonzero((spread > 0) & (spread < 1e-140))

    def restricted(self, columns: np.ndarray) -> "Data":
        """With a copy of just these columns."""
        shards = self.shards.map(Shard.with_design, "restricted", columns)
        count, *fields = self.statistics
        statistics = ColumnStatistics(count, *(field[columns] for field in fields))
        costs = self.costs.restricted(len(columns), statistics.nonzero.sum())
        return replace(self, shards=shards, statistics=statistics, shift=self.shift[columns], costs=costs)

    def standing_in_for(self, shard: Shard) -> "Data":
        """Some of the rows, with the statistics of them all."""
        weights, costs = shard.class_totals(len(self.class_weights)), shard.design.costs
        return replace(self, shards=LocalShards(shard), costs=costs, class_weights=weights)


def _survey(shard: Shard, classes: int) -> tuple[ColumnStatistics, np.ndarray, Costs, list[Any]]:
    offsets = [] if shard.offsets is None else [shard.selected(shard.offsets).sum(0)]
    return column_statistics(shard.design), shard.class_totals(classes), shard.design.costs, offsets


class Objective:
    """mean loss + sum(ridge / 2 * theta**2 + lasso * |theta|), with one rate of each for every column."""

    def __init__(self, data: Data, ridge: np.ndarray, lasso: np.ndarray, outputs: int) -> None:
        self.data, self.outputs, self.size = data, outputs, len(ridge) + 1
        self.ridge, self.lasso = np.append(ridge, 0.0), np.append(lasso, 0.0)
        self.has_lasso, self.weight = bool(lasso.any()), float(data.class_weights.sum())
        self.order: Any = "F" if data.costs.is_sparse else "C"
        self.dtype = DOUBLE  # of the passes; a solver may lower it to `fastest_dtype` on the way

    def restricted(self, columns: np.ndarray) -> "Objective":
        data = self.data.restricted(columns)
        return Objective(data, self.ridge[columns], self.lasso[columns], self.outputs)

    @cached_property
    def mean(self) -> np.ndarray:
        """What the intercept can take out of each column of theta."""
        return np.append(self.data.statistics.mean * self.data.fit_intercept, 0.0)

    @cached_property
    def variance(self) -> np.ndarray:
        """Each column's mean square about `mean`."""
        statistics = self.data.statistics
        beside = 0 if self.data.fit_intercept else statistics.mean**2
        return np.append(statistics.scatter / statistics.rows + beside, 0.0)

    @cached_property
    def typical_squares(self) -> np.ndarray:
        """Of each column's non-zero entries."""
        statistics = self.data.statistics
        return self.variance * np.append(statistics.rows / np.maximum(statistics.nonzero, 1), 0)

    @cached_property
    def extent(self) -> np.ndarray:
        """Each column's largest absolute value."""
        statistics = self.data.statistics
        return np.append(np.maximum(-statistics.lowest, statistics.highest), 1.0)

    @cached_property
    def pairs(self) -> np.ndarray:
        classes = max(self.outputs, 2)
        return np.array([(k, other) for k in range(classes) for other in range(k + 1, classes)], INDEX)

    @cached_property
    def moving_classes(self) -> np.ndarray:
        """The rows of theta but for the commonest class's, or the only one."""
        rows = np.arange(max(self.outputs - 1, 1))
        return rows + (rows >= self.data.class_weights.argmax()) * (self.outputs > 1)

    @cached_property
    def fits_single(self) -> bool:
        """Whether float32 can hold the problem."""
        data, costs = self.data, self.data.costs
        sizes = np.append(self.extent, self.weight / costs.rows)
        is_in_range = sizes.max() < 1e8 and sizes[sizes > 0].min() > 1e-8
        return bool(is_in_range and (costs.fits_single or not data.shift.any()))

    @cached_property
    def fastest_dtype(self) -> np.dtype:
        costs = self.data.costs
        gains = self.outputs > 4 or (costs.fits_single and not costs.is_sparse)
        return SINGLE if gains and costs.of_pass(self.outputs, DOUBLE) > 2e6 and self.fits_single else DOUBLE

    def resembles(self, other: "Objective") -> bool:
        """Whether one's Hessian can stand in for the other's, as between folds of the same data."""
        mine, theirs = (objective.ridge + objective.variance / 4 for objective in (self, other))
        moved = (self.data.shift - other.data.shift) ** 2
        return bool(
            ((mine <= 3 * theirs) & (theirs <= 3 * mine)).all() and (moved <= self.variance[:-1] / 100).all()
        )

    def start(self) -> np.ndarray:
        """The best model that has only an intercept."""
        theta = np.zeros((self.outputs, self.size), order=self.order)
        if self.data.fit_intercept:
            scores = np.log(np.maximum(self.data.class_weights / self.weight, math.exp(NEGLIGIBLE_SCORE)))
            theta[:, -1] = scores[1] - scores[0] if self.outputs == 1 else scores - scores.max()
            theta[:, -1] -= 0 if self.data.offset is None else self.data.offset
        return theta

    def from_model(self, coef: np.ndarray, intercept: np.ndarray) -> np.ndarray:
        intercept = (intercept + np.einsum("kd,d->k", coef, self.data.shift)) * self.data.fit_intercept
        return np.array(np.column_stack([coef, intercept]), DOUBLE, order=self.order)

    def to_model(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        coef = theta[:, :-1].copy("K")
        intercept = theta[:, -1] - np.einsum("kd,d->k", coef, self.data.shift)
        return coef, intercept - intercept.mean() if self.outputs > 1 else intercept

    def centred(self, gradient: np.ndarray, mean: np.ndarray | None = None) -> np.ndarray:
        """The gradient as it would be for columns less `mean`, by default their own."""
        mean = self.mean if mean is None else mean
        result = np.multiply(gradient[:, -1:], -mean, out=np.empty_like(gradient))
        result += gradient
        return result

    def l1_penalty(self, theta: np.ndarray) -> float:
        return float(np.einsum("kd,d->", abs(theta), self.lasso)) if self.has_lasso else 0.0

    def at(self, theta: np.ndarray, *, diagonal: bool = False, grams: bool = False) -> Point:
        """One pass over the data."""
        pairs = self.pairs if grams else NOTHING[INDEX, 2]
        sums = self.data.shards.total(Shard.sums, theta[:, :-1], theta[:, -1], self.dtype, diagonal, pairs)
        gradient = self.ridge * theta
        value = sums.loss / self.weight + inner(gradient, theta) / 2 + self.l1_penalty(theta)
        gradient += np.divide(sums.gradient, self.weight, out=sums.gradient)
        if not self.data.fit_intercept:
            gradient[:, -1] = 0
        of_loss = np.divide(sums.diagonal, self.weight, dtype=DOUBLE) if diagonal else None
        return Point(theta, value, gradient, of_loss, sums.grams / self.weight if grams else None)

    def sampled_grams(self, point: Point, rows: int, shared: bool, dtype: np.dtype) -> np.ndarray:
        """The Hessian's block for each class, or their mean, each estimated from about `rows` rows."""
        totals = point.diagonal[:, -1] * self.weight
        rates = rows / np.maximum(totals.mean(keepdims=True) if shared else totals, 1e-100)
        looked_at = rows * max(0.7 * self.weight / max(totals.mean(), 1e-100), 4)  # more, if few rows matter
        stride = max(int(self.data.costs.rows / looked_at), 1)
        parameters = point.theta[:, :-1], point.theta[:, -1]
        grams = self.data.shards.total(sampled_grams, *parameters, rates, stride, self.dtype, dtype)
        grams *= 1 / self.weight
        return grams
