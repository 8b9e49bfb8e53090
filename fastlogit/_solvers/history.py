"""Recent steps and the changes of gradient they caused: the BFGS correction to a model of the Hessian."""

from typing import Any

import numpy as np

from .._linalg import add_matmul, inner
from .._objective import Point
from .curvature import Curvature

LONGEST, SHORTEST = 24, 4


class History:
    def __init__(self, theta: np.ndarray, pass_cost: float) -> None:
        # With many parameters, a long history would cost more to read than the passes that it saves.
        length = int(min(max(max(pass_cost / 16, 2**20) // theta.size, SHORTEST), LONGEST))
        self._like = theta
        self._order: Any = "C" if theta.flags.c_contiguous else "F"
        self._steps, self._changes = np.empty((2, length, theta.size))
        self._products = np.zeros((length, length))  # step i . change j, where i is no later than j
        self.slots: list[int] = []  # oldest first

    def _shaped(self, flat: np.ndarray) -> np.ndarray:
        return flat.reshape(self._like.shape, order=self._order)

    def _times(self, rows: np.ndarray, vector: np.ndarray) -> np.ndarray:
        count = len(self.slots)
        return add_matmul(np.zeros((1, count)), vector.ravel("K")[None], rows[:count].T)[0]

    def _add(self, vector: np.ndarray, factors: np.ndarray, rows: np.ndarray) -> None:
        add_matmul(vector.ravel("K")[None], factors[None], rows[: len(self.slots)])

    def clear(self) -> None:
        self.slots = []

    def record(self, before: Point, after: Point) -> None:
        slot = self.slots.pop(0) if len(self.slots) == len(self._steps) else len(self.slots)
        self.slots.append(slot)
        np.subtract(after.theta, before.theta, out=self._shaped(self._steps[slot]))
        np.subtract(after.gradient, before.gradient, out=self._shaped(self._changes[slot]))
        self._products[: len(self.slots), slot] = self._times(self._steps, self._changes[slot])
        if not self._products[slot, slot] > 0:  # only rounding can do this to a convex function
            self.clear()

    def direction(self, curvature: Curvature, gradient: np.ndarray) -> np.ndarray:
        """The L-BFGS step, with `curvature` rescaled to agree with the last step."""
        if not self.slots:
            return -curvature.solve(gradient)
        slots, products, last = self.slots, self._products, self.slots[-1]
        change = self._shaped(self._changes[last])
        scale = products[last, last] / inner(change, curvature.solve(change))

        along, first = self._times(self._steps, gradient), np.zeros(len(slots))
        for i in reversed(slots):
            first[i] = (along[i] - products[i, : len(slots)] @ first) / products[i, i]
        rest = gradient * -scale
        self._add(rest, first * scale, self._changes)
        step = curvature.solve(rest)
        along, second = self._times(self._changes, step), np.zeros(len(slots))
        for i in slots:
            second[i] = -first[i] - (along[i] + products[: len(slots), i] @ second) / products[i, i]
        self._add(step, second, self._steps)
        return step

    def picked(self, classes: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The steps and changes on just these parameters, oldest first."""
        flat = np.ravel_multi_index((classes, columns), self._like.shape, order=self._order)
        picks = np.array(self.slots, int)[:, None] * self._like.size + flat
        return self._steps.take(picks), self._changes.take(picks)

    def along(self, vector: np.ndarray) -> np.ndarray:
        """Each step times a vector over the columns: (steps, classes)."""
        products = [np.einsum("kd,d->k", self._shaped(self._steps[i]), vector) for i in self.slots]
        return np.reshape(products, (len(self.slots), len(self._like)))
