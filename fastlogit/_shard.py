"""Rows with their targets. A shard returns plain sums: no penalty, and no division by the total weight."""

from typing import Any, NamedTuple

import numpy as np

from ._design import Design, padded_zeros
from ._inputs.arrays import DOUBLE, INDEX, NOTHING
from ._kernels import model


class Sums(NamedTuple):
    """The last column of `gradient` and `diagonal`, and the last row and column of each Gram, is the intercept's."""

    loss: float  # infinite if a score overflowed
    weight: float
    gradient: np.ndarray
    diagonal: np.ndarray
    grams: np.ndarray

    def __add__(self, other: Any) -> "Sums":
        return Sums(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))


def _merged(layers: np.ndarray) -> np.ndarray:
    total = layers[0]
    for layer in layers[1:]:
        total += layer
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
        parts, size = plan.team[1], columns + 1
        inputs = (
            design.arranged(coef, dtype), np.ascontiguousarray(intercept, dtype),
            NOTHING[DOUBLE, 2] if self.offsets is None else self.offsets, *self.target_arrays(dtype),
            padded_zeros((parts, 2 * classes + 1, plan.rooms.shape[1]), dtype),
        )  # fmt: skip
        total = None
        for call in plan.calls(design.order, design.rows):
            gradients, of_intercept = design.class_major((parts, outputs, size), dtype), np.zeros((parts, outputs))
            diagonals = design.class_major((parts, outputs * diagonal, size), dtype)
            grams = np.zeros((parts * len(pairs), size, size), dtype)
            loss, weight, spoiled = model.derivatives[plan.key](
                *call, *inputs, gradients[:, :, :columns], of_intercept, diagonals, pairs, grams
            )
            if spoiled:
                design.check_finite()
            gradients[:, :, columns] = of_intercept
            arrays = map(_merged, (gradients, diagonals, grams.reshape(parts, len(pairs), size, size)))
            sums = Sums(np.inf if spoiled else loss, weight, *(array.astype(DOUBLE, copy=False) for array in arrays))
            total = sums if total is None else total + sums
        return total or Sums(0.0, 0.0, np.zeros((outputs, size)), np.zeros((outputs * diagonal, size)), np.zeros((len(pairs), size, size)))
