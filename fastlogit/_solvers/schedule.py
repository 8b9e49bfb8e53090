"""Which model of the Hessian to use, and when to renew it: when that should save more passes than it costs.

Decisions rest on estimated costs, never on a clock, so a fit repeats exactly.
"""

import math

import numpy as np

from .._inputs.arrays import DOUBLE, SINGLE
from .._objective import Objective, Point
from .curvature import Curvature, Diagonal, Exact, Sampled

STEP_OVERHEAD = 200_000  # nanoseconds of Python in each iteration
SMALL_PASS, SMALL_HESSIAN = 500_000, 3_000_000  # below both costs, another Newton step is nearly free
LEAST_MEMORY = 2**26  # bytes that a model may take; more if X is large
FEWEST_ROWS, MOST_ROWS = 5, 50  # in a sample, for each column
SHORT = 0.55  # of the model's step


class Schedule:
    def __init__(self, objective: Objective, *, is_warm: bool, newton: bool, is_rough: bool) -> None:
        self._objective = objective
        costs, outputs = objective.data.costs, objective.outputs
        parameters, pairs = outputs * objective.size, max(outputs * (outputs - 1) // 2, 1)
        memory = max(LEAST_MEMORY, costs.rows * costs.row_size * 2)
        overhead = STEP_OVERHEAD + objective.data.shards.latency + 30 * parameters
        one_pass = costs.of_pass(outputs, DOUBLE)
        hessian = pairs * costs.rows * costs.of_gram_row(DOUBLE) + parameters**2 * (6 + 0.015 * parameters)
        self.is_small = one_pass < SMALL_PASS and hessian < SMALL_HESSIAN and not is_rough
        # What each model costs, in steps.
        self._exact = hessian / (one_pass + overhead) if 32 * parameters**2 < memory else math.inf
        self._sampled = math.inf
        self.is_newton = newton or self.is_small or self._exact < 0.5
        objective.dtype = DOUBLE if self.is_newton else objective.fastest_dtype
        if not self.is_newton:
            self._plan_samples(costs.of_pass(outputs, objective.dtype) + overhead, memory)
        self._kind: type[Curvature] = Exact if self.is_newton else Diagonal
        self.age = self._steps = self._short_steps = self._full_steps = 0
        self._is_due, self.is_damped, self.damping = True, False, 0.0
        if is_warm and self._cheapest < 10:
            self.upgrade()

    def _plan_samples(self, step: float, memory: float) -> None:
        objective = self._objective
        costs, outputs, size = objective.data.costs, objective.outputs, objective.size
        is_single = size > 64 and not costs.is_sparse and not objective.has_lasso and objective.fits_single
        self._gram_dtype = dtype = SINGLE if is_single else DOUBLE
        self._shared = outputs > 1 and outputs * size**2 * dtype.itemsize > memory
        blocks, per_row = 1 if self._shared else outputs, costs.of_gram_row(dtype)
        self._rows = int(max(FEWEST_ROWS * size, min(step / (blocks * per_row), 1000 + MOST_ROWS * size)))
        if 8 * size**2 < memory:
            factoring = size**2 * (3 + 0.001 * size * dtype.itemsize)
            self._sampled = 1 + blocks * (min(self._rows, costs.rows) * per_row + factoring) / step

    @property
    def _cheapest(self) -> float:
        return min(self._exact, self._sampled)

    @property
    def can_see_correlation(self) -> bool:
        return self._cheapest < math.inf

    @property
    def wants(self) -> dict[str, bool]:
        """What the next pass must add up for the model that is due."""
        return {"grams" if self._kind is Exact else "diagonal": self._is_due}

    def build(self, point: Point) -> Curvature:
        objective = self._objective
        self.age, self._short_steps, self._is_due = 0, 0, self.is_newton
        if self._kind is Diagonal:
            return Diagonal(objective, point)
        self.is_damped = self.damping > 0
        ridge = objective.ridge + self.damping * objective.variance if self.is_damped else objective.ridge
        if self._kind is Exact:
            return Exact(objective, point, ridge)
        sampled = Sampled(objective, point, ridge, self._rows, self._shared, self._gram_dtype)
        if sampled.is_resolved or self._gram_dtype == DOUBLE:
            return sampled
        del sampled
        self._gram_dtype = DOUBLE
        return self.build(point)

    def adopt(self, curvature: Curvature) -> bool:
        """Start with a model that is already built, if that saves anything."""
        if self.is_newton or self._objective.has_lasso or isinstance(curvature, Diagonal):
            return False
        self._kind, self._is_due, self.age = type(curvature), False, 1
        return True

    def upgrade(self) -> None:
        """Make the best model that the work so far justifies due."""
        self._is_due = True
        if self.can_see_correlation and self._kind is not Exact:
            self._kind = Exact if self._exact < max(1.5 * self._sampled, self._steps / 2) else Sampled
        if self._kind is Exact:
            self._objective.dtype = DOUBLE

    def before_step(self, steps_left: float) -> None:
        """Decide whether to renew the model at the next point, given the steps left at the present pace."""
        cost, age = self._exact if self._kind is Exact else self._cheapest, self.age + 1
        if self._kind is Diagonal:
            is_stale = age >= max(min(cost / 2, 2 + cost / 10), 2)
        else:
            is_stale = age >= max(cost / 2, self._steps / 2, 2) or self._short_steps > cost / 3
        if is_stale and self._steps and steps_left > 2 + 1.5 * cost:
            self.upgrade()
        elif self._kind is Diagonal and age >= max(self._steps / 2, 3) and steps_left > 10:
            self._is_due |= self._objective.has_lasso or self._steps > 20

    def after_step(self, direction: np.ndarray, slope: float, length: float) -> bool:
        """Whether the model is to be built anew. Steps that had to be cut short count against it."""
        self.age, self._steps = self.age + 1, self._steps + 1
        if length > SHORT:
            self._full_steps += 1
            self.damping *= 0.4 if self._full_steps < 4 else 0
        elif self._kind is not Diagonal:
            # A row far on its right side has no curvature, so models run into it. Damping stands in for it.
            spread = np.einsum("kd,kd,d->", direction, direction, self._objective.variance)
            self.damping = max(self.damping, 0.2 * -slope / (length * spread)) if spread > 0 else 0.0
            self._short_steps, self._full_steps = self._short_steps + 1, 0
        return self._is_due
