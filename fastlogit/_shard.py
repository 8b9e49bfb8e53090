"""Rows with their targets. A shard returns plain sums: no penalty, and no division by the total weight."""

from typing import Any, NamedTuple

import numpy as np

from ._design import Design, padded
from ._inputs.arrays import DOUBLE, INDEX, NOTHING
from ._kernels import model


class Sums(NamedTuple):
    """The last column of `gradient` and `diagonal`, and the last row and column of each Gram, is the intercept's."""

    loss: float  # infinite if a score overflowed
    weight: float
    gradient: np.ndarray
    diagonal: Any = 0
    grams: Any = 0

    def __add__(self, other: Any) -> "Sums":
        return Sums(*(np.add(mine, theirs, dtype=DOUBLE) for mine, theirs in zip(self, other, strict=True)))


def _merged(layers: np.ndarray) -> np.ndarray:
    total = layers[0]
    for part in range(1, len(layers)):
        total += layers[part]
    return total


class Shard(NamedTuple):
    """Arrays have an entry for each row of `design.X`, whichever of them the design selects."""

    design: Design
    target: np.ndarray  # int64 class indices, or rows of probabilities
    weights: np.ndarray | None = None
    offsets: np.ndarray | None = None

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
        """The loss and its gradient; if asked, the Hessian's diagonal, or its Grams for `pairs` of classes."""
        design, (outputs, columns), classes = self.design, coef.shape, max(len(coef), 2)
        cost = (2 + diagonal) * design.product_cost(outputs, dtype) + 2 * classes + len(pairs) * design.gram_cost(dtype)
        plan = design.plan(dtype, outputs, cost)
        parts, size = plan.parts, columns + 1
        inputs = (
            design.arranged(coef, dtype), np.ascontiguousarray(intercept, dtype),
            NOTHING[DOUBLE, 2] if self.offsets is None else self.offsets, *self.target_arrays(dtype),
            padded((parts, 2 * classes + 1, plan.rooms.shape[1]), dtype),
        )  # fmt: skip
        total = None
        for call in plan.calls(design.order, design.rows):
            gradients = design.class_major((parts, outputs, size), dtype)
            diagonals = design.class_major((parts, outputs, size), dtype) if diagonal else NOTHING[dtype, 3]
            grams = np.zeros((parts * len(pairs), size, size), dtype) if len(pairs) else NOTHING[dtype, 3]
            loss, weight, spoiled = model.derivatives[plan.key](*call, *inputs, gradients, diagonals, pairs, grams)
            if spoiled:
                design.check_finite()
            sums = Sums(
                np.inf if spoiled else loss, weight, _merged(gradients), _merged(diagonals) if diagonal else 0,
                _merged(grams.reshape(parts, -1, size, size)) if len(pairs) else 0,
            )  # fmt: skip
            total = sums if total is None else total + sums
        return total or Sums(0.0, 0.0, np.zeros((outputs, size)))
