"""Rows with their targets. A shard returns plain sums: no penalty, and no division by the total weight."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np

from ._design import NO_OFFSETS, Design
from ._inputs.arrays import DOUBLE, INDEX, NOTHING
from ._kernels import model
from ._plan import plan
from ._threads import team_of
from ._workspace import accumulator, merged

CHUNK = 2**19  # numbers in a temporary array


class Sums(NamedTuple):
    """The intercept comes last in each array."""

    loss: float  # infinite if a score overflowed
    weight: float
    gradient: np.ndarray
    diagonal: Any = 0
    grams: Any = 0

    def __add__(self, other: Any) -> "Sums":
        pairs: Any = zip(self, other, strict=True)
        return Sums(*(np.add(mine, theirs, dtype=DOUBLE) for mine, theirs in pairs))


def spaced(count: int, stride: int) -> np.ndarray:
    """One position from each `stride`, always the same. They are staggered, since rows may come in cycles."""
    runs = np.arange(count // stride)
    turns = runs * 0.618033988749895
    return runs * stride + ((turns - np.floor(turns)) * stride).astype(INDEX)  # `% 1` is ten times slower


class Shard(NamedTuple):
    """Arrays have an entry for each row of `design.X`, whichever of them the design selects."""

    design: Design
    target: np.ndarray  # int64 class indices, or rows of probabilities
    weights: np.ndarray | None = None
    offsets: np.ndarray | None = None

    def with_design(self, method: str, *arguments: Any) -> "Shard":
        return self._replace(design=getattr(self.design, method)(*arguments))

    def selected(self, array: Any, default: Any = None) -> Any:
        """One of this shard's arrays, for just the rows that its design selects."""
        return default if array is None else array[self.design.order] if self.design.order.size else array

    def on(self, design: Design) -> "Shard":
        """The selected rows' targets, with another X."""
        return Shard(design, *map(self.selected, self[1:]))

    def chunks(
        self, width: float, positions: np.ndarray | None = None, most: int = CHUNK
    ) -> Iterator[tuple[np.ndarray, "Shard"]]:
        """The rows, or those at `positions`, in pieces small enough to hold `width` numbers a row."""
        step, count = max(int(most / width), 1), self.design.rows if positions is None else len(positions)
        for start in range(0, count, step):
            stop = min(start + step, count)
            chunk = np.arange(start, stop) if positions is None else positions[start:stop]
            if positions is not None or self.design.order.size or (self.design.is_sparse and count > step):
                yield chunk, self.with_design("subset", chunk)
            else:
                arrays: Any = (array if array is None else array[start : start + step] for array in self[1:])
                yield chunk, Shard(self.design.slice(start, start + step), *arrays)

    def class_totals(self, classes: int) -> np.ndarray:
        target, weights = self.selected(self.target), self.selected(self.weights)
        if target.ndim == 1 and classes == 2 and weights is None:  # a tenth of `bincount`'s time
            return np.array([len(target), 0.0]) + np.count_nonzero(target) * np.array([-1, 1])
        if target.ndim == 1:
            return np.bincount(target, weights, classes).astype(DOUBLE)
        return target.sum(0, DOUBLE) if weights is None else np.einsum("nk,n->k", target, weights)

    def reweighted(self, multipliers: np.ndarray) -> "Shard":
        """With each class's share of each row's weight multiplied."""
        if self.target.ndim == 1:
            target, factors = self.target, multipliers[self.target]
        else:
            factors = np.einsum("nk,k->n", self.target, multipliers)
            target = self.target * multipliers / np.where(factors > 0, factors, 1)[:, None]
        weights = factors if self.weights is None else factors * self.weights
        return self._replace(target=target, weights=weights)

    def weighted_targets(self, classes: int) -> np.ndarray:
        """(classes, rows): how much of each row's weight each class has."""
        target = self.selected(self.target)
        shares = target.T if target.ndim == 2 else target == np.arange(classes)[:, None]
        return shares * self.selected(self.weights, 1.0)

    def predict(self, coef: np.ndarray, intercept: np.ndarray, function: int, dtype: np.dtype) -> np.ndarray:
        return self.design.predict(coef, intercept, self.offsets, function, dtype)

    def target_arrays(self, dtype: np.dtype) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Labels, soft targets and weights as kernels take them."""
        weights = NOTHING[DOUBLE, 1] if self.weights is None else self.weights
        if self.target.ndim == 1:
            return self.target, NOTHING[dtype, 2], weights
        return NOTHING[INDEX, 1], np.ascontiguousarray(self.target, dtype), weights

    def sums(
        self, coef: np.ndarray, intercept: np.ndarray, dtype: np.dtype, diagonal: bool = False,
        pairs: np.ndarray = NOTHING[INDEX, 2],
    ) -> Sums:  # fmt: skip
        """The loss and its gradient; if asked, the Hessian's diagonal, or Grams for `pairs` of classes."""
        design, outputs, size, count = self.design, len(coef), coef.shape[1] + 1, len(pairs)
        cost = design.costs.of_pass_row(outputs, dtype) * (1.5 if diagonal else 1)
        cost += count and count * design.costs.of_gram_row(dtype)
        scratch_rows = 2 * (outputs + 1) + model.PER_ROW
        key, parts, scratch, calls = plan(design, dtype, outputs + 2 * count, cost, scratch_rows)
        coef, intercept = design.arranged(coef, dtype), np.ascontiguousarray(intercept, dtype)
        offsets = NO_OFFSETS if self.offsets is None else self.offsets
        (labels, soft, weights), total, nothing = self.target_arrays(dtype), None, NOTHING[dtype, 3]
        # Rows this short gain nothing from padding.
        zeros: Any = design.class_major if size > 32 or parts > 1 or design.is_sparse else np.zeros
        for call in calls:
            gradients = zeros((parts, outputs, size), dtype)
            diagonals = zeros((parts, outputs, size), dtype) if diagonal else nothing
            grams = accumulator((parts * count, size, size), dtype) if count else nothing
            loss, weight, spoiled = model.derivatives[key](
                team_of(parts), *call, coef, intercept, offsets, labels, soft, weights, scratch, gradients,
                diagonals, pairs, grams,
            )  # fmt: skip
            if spoiled:
                design.check_finite()
            sums = Sums(
                np.inf if spoiled else loss, weight, merged(gradients), merged(diagonals) if diagonal else 0,
                merged(grams.reshape(parts, -1, size, size)) if count else 0,
            )  # fmt: skip
            total = sums if total is None else total + sums
        return total or Sums(0.0, 0.0, np.zeros((outputs, size)))


class Shards(Protocol):
    """A way to run a function on every shard."""

    latency: float  # the rough nanoseconds that a `total` takes besides its work

    def map(self, function: Callable[..., Any], *arguments: Any) -> "Shards":
        """New shards, which stay where these are."""

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """The results added up by `add`."""


def add(a: Any, b: Any) -> Any:
    return tuple(map(add, a, b)) if type(a) is tuple else a + b


class LocalShards:
    """One shard in this process, in memory or mapped. Its kernels share the rows among threads."""

    latency = 0.0

    def __init__(self, shard: Any) -> None:
        self.shard = shard

    def map(self, function: Callable[..., Any], *arguments: Any) -> "LocalShards":
        return LocalShards(function(self.shard, *arguments))

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(self.shard, *arguments)


def only_shard(shards: Shards) -> Shard:
    """For work that needs all the rows in this process."""
    assert isinstance(shards, LocalShards)
    return shards.shard
