"""Which model of the Hessian to use, and when to renew it: when that should save more passes than it costs.

Decisions rest on estimated costs, never on a clock, so a fit repeats exactly.
"""

import math

from .._inputs.arrays import DOUBLE, SINGLE
from .._objective import Objective, Point
from .curvature import Curvature, Diagonal, Exact, Sampled

STEP_OVERHEAD = 200_000  # nanoseconds of Python in each iteration
SMALL_STEP = 3_000_000  # below this cost, another Newton step is nearly free
LEAST_MEMORY = 2**26  # bytes that curvature may take, or half of X if that is more
ROWS_PER_COLUMN = 5  # in a sample
P = dict(newton=3.5, wait=0.5, rows=1.0, grow=0.5, first=2)


class Schedule:
    def __init__(self, objective: Objective, newton: bool = False) -> None:
        self._objective = objective
        costs, outputs, size = objective.data.costs, objective.outputs, objective.size
        parameters, pairs = outputs * size, max(outputs * (outputs - 1) // 2, 1)
        memory = max(LEAST_MEMORY, costs.rows * costs.row_size * 2)
        one_pass = costs.of_pass(outputs, DOUBLE) + STEP_OVERHEAD + 30 * parameters
        exact = pairs * costs.rows * costs.of_gram_row(DOUBLE) + parameters**2 * (6 + 0.015 * parameters)
        # The costs of each model, in passes.
        self._exact = exact / one_pass if 32 * parameters**2 < memory else math.inf
        self.is_small = exact < SMALL_STEP
        self.is_newton = newton or self.is_small or self._exact < P["newton"]
        self._sampled, self._gram_dtype = math.inf, DOUBLE
        if not self.is_newton:
            self._gram_dtype = (
                SINGLE if objective.fits_single and size > 64 and not costs.is_sparse else DOUBLE
            )
            one_pass += costs.of_pass(outputs, objective.fastest_dtype) - costs.of_pass(outputs, DOUBLE)
            itemsize, per_row = (
                24 if objective.has_lasso else self._gram_dtype.itemsize,
                costs.of_gram_row(self._gram_dtype),
            )
            self._shared = outputs > 1 and outputs * size**2 * itemsize > memory * (
                4 if objective.has_lasso else 1
            )
            blocks = 1 if self._shared else outputs
            self._rows = int(max(ROWS_PER_COLUMN * size, P["rows"] * one_pass / (blocks * per_row)))
            if 8 * size**2 < memory:
                factoring = size**2 * (3 + 0.001 * size * self._gram_dtype.itemsize)
                self._sampled = 1 + blocks * (min(self._rows, costs.rows) * per_row + factoring) / one_pass
        self._kind: type[Curvature] = Exact if self.is_newton else Diagonal
        self._age = self._steps = 0
        self.is_due = True

    @property
    def can_see_correlation(self) -> bool:
        return min(self._exact, self._sampled) < math.inf

    @property
    def wants(self) -> dict[str, bool]:
        """What the next pass must add up for the model that is due."""
        return {"grams" if self._kind is Exact else "diagonal": self.is_due}

    def build(self, point: Point) -> Curvature:
        objective, self._age, self.is_due = self._objective, 0, self.is_newton
        if self._kind is not Sampled:
            return (Exact if self._kind is Exact else Diagonal)(objective, point)
        sampled = Sampled(objective, point, self._rows, self._shared, self._gram_dtype)
        if not sampled.is_resolved and self._gram_dtype == SINGLE:
            self._gram_dtype = DOUBLE
            return self.build(point)
        return sampled

    def upgrade(self) -> None:
        """Make the best model that the work so far justifies due."""
        if self.can_see_correlation:
            is_earned = self._exact < max(self._sampled + 1, self._steps / 2)
            self._kind = Exact if is_earned or self._kind is Exact else Sampled
        self._objective.dtype = DOUBLE if self._kind is Exact else self._objective.dtype
        self.is_due = True

    def before_step(self, steps_left: float) -> None:
        """Decide whether the model is renewed at the next point, given the steps left at the present pace."""
        self._age, self._steps = self._age + 1, self._steps + 1
        cost = self._exact if self._kind is Exact else min(self._exact, self._sampled)
        if self.is_due:
            return
        is_first = self._kind is Diagonal
        if (
            self._age
            >= max(
                min(P["wait"] * cost, P["first"] + 0.1 * cost) if is_first else P["wait"] * cost,
                P["grow"] * self._steps * (not is_first),
                2,
            )
            and steps_left > 2 + 1.5 * cost
        ):
            self.upgrade()
        elif (
            is_first
            and self._age >= max(self._steps / 2, 3)
            and steps_left > 10
            and (self._objective.has_lasso or self._steps > 20)
        ):
            self.is_due = True
