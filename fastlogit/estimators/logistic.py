"""Logistic and softmax regression, solved to the optimum."""

import math
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._inference import infer
from .._inputs.arrays import DOUBLE, as_weights, check_number, is_lazy
from .._inputs.frames import column_labels
from .._objective import Data, Objective
from .._samples import Samples, outputs_for
from .._sentinels import FARTHEST, swamped_column
from .._solvers.descent import Solution
from .._solvers.reductions import minimize
from .._solvers.separation import separating_columns
from .._summary import Summary
from .base import LinearClassifier, check_count, check_flag, check_memory, progress


class ExactClassifier(LinearClassifier):
    """The steps that a single fit and a cross-validated one have in common."""

    penalty_factor: Any
    fit_intercept: bool
    class_weight: Any
    tol: float
    max_iter: int

    def _data(self, samples: Samples) -> Data:
        parameters = outputs_for(samples.classes) * (samples.columns + 1)
        check_memory(samples, 20 * parameters)
        fit_intercept = check_flag(self.fit_intercept, "fit_intercept")
        data = Data.of(samples.weighted(self.class_weight).shards, len(samples.classes), fit_intercept)
        if found := swamped_column(data):
            name, size = column_labels(samples.names, samples.columns)[found[0]], found[1]
            raise ValueError(
                f"column {name!r} of X holds a value of size {size:.3g}, over {FARTHEST:g} times most of its "
                "others, which is more than float64 can fit. If it marks missing data, replace it; else clip "
                "the column or take its log"
            )
        return data

    def _penalty_factors(self, columns: int) -> np.ndarray:
        if self.penalty_factor is None:
            return np.ones(columns)
        factors = as_weights(self.penalty_factor, "penalty_factor").astype(DOUBLE)
        if factors.shape != (columns,):
            raise ValueError(
                f"penalty_factor must have shape ({columns},), one for each column, not {factors.shape}"
            )
        return factors

    def _objective(self, data: Data, samples: Samples, C: float, l1_ratio: float) -> Objective:
        C, l1_ratio = check_number(C, "C", 0, math.inf, "(]"), check_number(l1_ratio, "l1_ratio", 0, 1, "[]")
        if (divisor := C * float(data.class_weights.sum())) < 1e-300:
            raise ValueError(f"C times the total weight is {divisor:g}, too small to divide by: raise either")
        rates = self._penalty_factors(samples.columns) / divisor
        if len(faint := data.faint_columns) and (rates[faint] < 1e-200).any():
            names = column_labels(samples.names, samples.columns)
            raise ValueError(
                f"column {names[faint[0]]!r} of X is too small to square: rescale it, or use a penalty"
            )
        return Objective(data, rates * (1 - l1_ratio), rates * l1_ratio, outputs_for(samples.classes))

    def _solve(
        self, objective: Objective, start: np.ndarray, report: Callable[..., None], lent: Any = None
    ) -> Solution:
        tol, max_iter = check_number(self.tol, "tol", 0, ends="()"), check_count(self.max_iter, "max_iter", 0)
        return minimize(objective, start, tol, max_iter, lambda gap: report(gap=gap), lent)

    def _shortfall(self, samples: Samples, objective: Objective, solution: Solution) -> str | None:
        """Why the solution is not the optimum."""
        if (columns := separating_columns(objective, solution)) is not None:
            names = column_labels(samples.names, samples.columns)
            return (
                f"separation: along {[names[j] for j in columns[:10]]} the classes can be told apart without "
                "error, so without a penalty no finite coefficients are best, and the size of these is "
                "arbitrary. Use a finite C, or drop those columns."
            )
        if solution.gap <= self.tol:
            return None
        advice = "Raise max_iter." if solution.iterations >= self.max_iter else "Rounding hides the rest."
        return (
            f"stopped after {solution.iterations} iterations with an estimated gap of {solution.gap:.2g} "
            f"to the optimal objective, above tol={self.tol:g}. {advice}"
        )

    def _finish(
        self, samples: Samples, objective: Objective, solution: Solution, offset: Any, **fitted: Any
    ) -> None:
        if problem := self._shortfall(samples, objective, solution):
            warnings.warn(problem, ConvergenceWarning, stacklevel=3)
        coef, intercept = objective.to_model(solution.theta)
        self._adopt(
            samples, coef_=coef, intercept_=intercept, n_iter_=solution.iterations, converged_=not problem,
            objective_=solution.value, _has_offset=offset is not None, **fitted,
        )  # fmt: skip


class LogisticRegression(ExactClassifier):
    """Logistic regression for two classes, softmax regression for more.

    It minimises the weighted mean cross-entropy plus
    sum(penalty_factor * (l1_ratio * |coef| + (1 - l1_ratio) / 2 * coef**2)) / (C * total weight).
    It picks its own method, and columns need no scaling.

    Args:
        C: The inverse strength of the penalty; `np.inf` for none. The intercept is never penalised.
        l1_ratio: From 0 (L2) to 1 (L1).
        penalty_factor: A multiplier of each column's penalty; 0 leaves a column free.
        class_weight: None, "balanced", or a dict from label to weight.
        tol: The estimated relative gap to the optimal objective at which to stop.
        warm_start: Start from the last fit, if it had the same classes and columns.
        verbose: Show a progress bar.

    Attributes:
        coef_: (classes, columns), or (1, columns) for two classes.
        intercept_, classes_, n_iter_, converged_: As in scikit-learn, with one count and one flag.
        objective_: The objective that the fit reached.
    """

    __module__ = "fastlogit"

    objective_: float
    _is_penalised: bool
    _total_weight: float

    def __init__(
        self, C: float = 1.0, *, l1_ratio: float = 0.0, penalty_factor: Any = None,
        fit_intercept: bool = True, class_weight: Any = None, tol: float = 1e-6, max_iter: int = 5000,
        warm_start: bool = False, verbose: bool = False,
    ) -> None:  # fmt: skip
        self.C = C
        self.l1_ratio = l1_ratio
        self.penalty_factor = penalty_factor
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.warm_start = warm_start
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """`y` holds labels or rows of probabilities. `offset` is added to the scores, in their shape."""
        if is_lazy(X) and check_number(self.l1_ratio, "l1_ratio", 0, 1, "[]"):
            raise TypeError("l1_ratio > 0 does not support Dask input: use l1_ratio=0, or a memory-mapped X")
        samples = Samples.of(X, y, sample_weight, offset)
        objective = self._objective(self._data(samples), samples, self.C, self.l1_ratio)
        is_warm = self._can_continue(samples)
        start = objective.from_model(self.coef_, self.intercept_) if is_warm else objective.start()
        with progress(self.verbose, "step") as report:
            solution = self._solve(objective, start, report)
        is_penalised = bool(objective.ridge.any()) or objective.has_lasso
        self._finish(
            samples, objective, solution, offset, _is_penalised=is_penalised, _total_weight=objective.weight
        )
        return self

    def summary(
        self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, *, reference_class: Any = None,
        cov_type: str = "auto", confidence: float = 0.95,
    ) -> Summary:  # fmt: skip
        """Standard errors, tests and odds ratios of an unpenalised fit, given the very data of that fit.

        Each other class is contrasted with `reference_class`, by default the first. `cov_type` is
        "classical", "robust" (the sandwich), or "auto", which is robust only with class weights.
        """
        X, labels = self._checked(X, offset), self.classes_.tolist()
        if self._is_penalised:
            raise ValueError(
                "a penalty biases the coefficients and voids their standard errors: refit with C=np.inf"
            )
        if cov_type not in ("auto", "classical", "robust"):
            raise ValueError(f"cov_type must be 'auto', 'classical' or 'robust', not {cov_type!r}")
        if reference_class is not None and reference_class not in labels:
            raise ValueError(f"reference_class must be one of {labels}, not {reference_class!r}")
        confidence = check_number(confidence, "confidence", 0, 1, "()")
        samples = Samples.of(X, y, sample_weight, offset, self.classes_)
        samples = samples._replace(names=self.__dict__.get("feature_names_in_"))
        objective = self._objective(self._data(samples), samples, math.inf, 0.0)
        start = objective.from_model(*self._sound_model()[:2])
        if not self._was_fitted_to(objective, start):
            raise ValueError(
                "standard errors hold only for the data of the fit: pass the same X, y, sample_weight and "
                "offset, or fit on these first"
            )
        multipliers = None if self.class_weight is None else samples.multipliers(self.class_weight)
        is_robust = cov_type == "robust" or (cov_type == "auto" and multipliers is not None)
        reference = 0 if reference_class is None else labels.index(reference_class)
        return infer(samples, objective, start, reference, multipliers, is_robust, confidence)

    def _was_fitted_to(self, objective: Objective, theta: np.ndarray) -> bool:
        if not math.isclose(objective.weight, self._total_weight, rel_tol=1e-9):
            return False
        # A fit may take its last step without a pass, so it knows its objective only to within tol.
        slack = max(self.tol, 1e-7)
        return math.isclose(objective.at(theta).value, self.objective_, rel_tol=slack, abs_tol=1e-11)
