"""Choosing the penalty by cross-validation."""

import itertools
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import check_cv
from sklearn.utils import _safe_indexing

from .._inputs.arrays import DOUBLE, INDEX, as_numbers, check_number, is_lazy
from .._inputs.targets import check_indices
from .._objective import Data
from .._samples import Samples, outputs_for
from .._shard import LocalShards, Shard, only_shard
from .base import check_count, check_memory, progress
from .logistic import ExactClassifier, LogisticRegression

MOST_EXTENSIONS = 12
LEVEL = 1e-5  # scores closer than this, relatively, are equal


class _Fold:
    """One split's rows, as selections from the same X, and what its path has found."""

    def __init__(self, search: "LogisticRegressionCV", X: Any, samples: Samples, split: Any) -> None:
        self._search, self._X, shard = search, X, only_shard(samples.shards)
        selections = (_row_numbers(rows, shard.design.rows) for rows in split)
        train, self._test = (shard.with_design("subset", rows) for rows in selections)
        self._samples = samples._replace(shards=LocalShards(train))
        self._data = search._data(self._samples)
        self.models: dict[tuple[float, float], np.ndarray] = {}
        self.scores: dict[tuple[float, float], float] = {}
        self.unconverged, self.has_every_class = 0, self._data.class_weights.all()

    def fit(self, ratio: float, C: float, leader: "_Fold | None", lent: Any) -> Any:
        """From the nearest model so far, moved as `leader` moved. Returns the Hessian's model, to lend."""
        search, objective = self._search, self._search._objective(self._data, self._samples, C, ratio)
        start = leader.models[ratio, C] if leader else None
        if known := [other for same, other in self.models if same == ratio]:
            nearest = ratio, min(known, key=lambda other: max(other / C, C / other))
            start = self.models[nearest]
            if leader and not ratio:  # with L1, the sum would have the non-zeros of all three
                start = start + leader.models[ratio, C] - leader.models[nearest]
        theta = objective.start() if start is None else objective.from_model(start[:, :-1], start[:, -1])
        solution = search._solve(objective, theta, lambda **_: None, lent)
        self.unconverged += not solution.gap <= search.tol
        coef, intercept = objective.to_model(solution.theta)
        self.models[ratio, C] = np.column_stack([coef, intercept])
        self.scores[ratio, C] = self._score(coef, intercept)
        return solution.model

    def _score(self, coef: np.ndarray, intercept: np.ndarray) -> float:
        test, samples, scoring = self._test, self._samples, self._search.scoring
        if scoring == "neg_log_loss":
            sums = test.sums(coef, intercept, DOUBLE)
            return -sums.loss / sums.weight if sums.weight else np.nan
        # Other scorers want arrays of their own, so the held-out rows are copied while they are needed.
        rows, target, model = test.design.order, test.selected(test.target), LogisticRegression()
        X = _safe_indexing(self._X, rows) if samples.names is not None else test.design.X[rows]
        y = samples.classes[target if target.ndim == 1 else target.argmax(1)]
        extras = {} if test.weights is None else {"sample_weight": test.selected(test.weights)}
        model._adopt(samples, coef_=coef, intercept_=intercept)
        return float(get_scorer(scoring or "accuracy")(model, X, y, **extras))


def _follow(
    folds: list[_Fold], ratios: list[float], Cs: list[float], advance: Callable[..., None]
) -> np.ndarray:
    """Fit whatever is new, and return all the scores. The folds share most rows, so each helps the next."""
    for ratio, C in itertools.product(ratios, Cs):
        if (ratio, C) not in folds[0].scores:
            leader = lent = None
            for fold in folds:
                if fold.has_every_class:
                    leader, lent = fold, fold.fit(ratio, C, leader, lent)
                else:
                    fold.fit(ratio, C, None, None)
                advance(C=C, score=fold.scores[ratio, C])
    return np.array([[[fold.scores[ratio, C] for C in Cs] for ratio in ratios] for fold in folds])


def _row_numbers(rows: Any, count: int) -> np.ndarray:
    rows = as_numbers(rows, "a split")
    rows = np.flatnonzero(rows) if rows.dtype == bool else rows
    check_indices(rows, count, "a split")
    if not len(rows):
        raise ValueError("cv gave a split with no rows to train or to test on")
    return np.ascontiguousarray(rows, INDEX)


class LogisticRegressionCV(ExactClassifier):
    """`LogisticRegression` with the `C` and `l1_ratio` that score best in cross-validation.

    Args:
        Cs: The values to try, or how many. A count gives a grid scaled to the data, which grows at either
            end until the best value is inside it.
        l1_ratios: The values to try.
        cv: A number of stratified folds (default 5), a scikit-learn splitter, or (train, test) rows.
        scoring: A scikit-learn scorer or its name.

    The other arguments are those of `LogisticRegression`.

    Attributes:
        C_, l1_ratio_: The choice, with which `coef_` and `intercept_` are fitted on all the rows.
        Cs_, l1_ratios_: The values tried; `Cs_` in rising order.
        scores_: (folds, l1_ratios, Cs).
        coefs_paths_: (folds, l1_ratios, Cs, rows of coef_, columns + 1), with the intercept last.
    """

    __module__ = "fastlogit"

    def __init__(
        self, Cs: Any = 10, *, l1_ratios: Any = (0.0,), cv: Any = None, scoring: Any = "neg_log_loss",
        penalty_factor: Any = None, fit_intercept: bool = True, class_weight: Any = None, tol: float = 1e-6,
        max_iter: int = 5000, verbose: bool = False,
    ) -> None:  # fmt: skip
        self.Cs = Cs
        self.l1_ratios = l1_ratios
        self.cv = cv
        self.scoring = scoring
        self.penalty_factor = penalty_factor
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.tol = tol
        self.max_iter = max_iter
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """`groups` goes to the splitter. Sample weights count in the scores too; class weights do not."""
        if is_lazy(X):
            raise TypeError(
                "LogisticRegressionCV does not support Dask input: choose C on a sample that fits in memory"
            )
        samples = Samples.of(X, y, sample_weight)
        data, ratios = self._data(samples), _values(self.l1_ratios, "l1_ratios", 0, 1, "[]")
        is_adaptive = np.ndim(self.Cs) == 0
        Cs = (
            self._grid(data, samples, ratios)
            if is_adaptive
            else sorted(_values(self.Cs, "Cs", 0, np.inf, "(]"))
        )
        splits = self._splits(only_shard(samples.shards), groups)
        fits = len(splits) * len(ratios) * len(Cs)
        check_memory(
            samples, 2 * fits * outputs_for(samples.classes) * samples.columns, "Try fewer Cs or folds."
        )
        folds = [_Fold(self, X, samples, split) for split in splits]

        with progress(self.verbose, "fit", fits) as advance:
            for extensions in range(MOST_EXTENSIONS + 1):
                scores = _follow(folds, ratios, Cs, advance)
                row, column = _best(scores, prefers_inside=is_adaptive)
                if not is_adaptive or 0 < column < len(Cs) - 1 or extensions == MOST_EXTENSIONS:
                    break
                step = max(Cs[1] / Cs[0], 4) if len(Cs) > 1 else 10
                Cs = [Cs[0] / step, *Cs] if column == 0 else [*Cs, Cs[-1] * step]
        if unconverged := sum(fold.unconverged for fold in folds):
            message = f"{unconverged} fits of the folds stopped above tol: raise max_iter"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)

        paths = np.array([[[fold.models[ratio, C] for C in Cs] for ratio in ratios] for fold in folds])
        objective = self._objective(data, samples, Cs[column], ratios[row])
        starts = (path[row, column] for path, fold in zip(paths, folds, strict=True) if fold.has_every_class)
        start = next(
            (objective.from_model(start[:, :-1], start[:, -1]) for start in starts), objective.start()
        )
        solution = self._solve(objective, start, lambda **_: None)
        self._finish(
            samples, objective, solution, None, C_=Cs[column], l1_ratio_=ratios[row], Cs_=np.array(Cs),
            l1_ratios_=np.array(ratios), scores_=scores, coefs_paths_=paths,
        )  # fmt: skip
        return self

    def _splits(self, shard: Shard, groups: Any) -> list[Any]:
        strata = shard.target if shard.target.ndim == 1 else shard.target.argmax(1)
        return list(check_cv(self.cv, strata, classifier=True).split(shard.design.X, strata, groups))

    def _grid(self, data: Data, samples: Samples, ratios: list[float]) -> list[float]:
        """From a penalty that leaves little but the intercept to one that a typical column hardly feels."""
        objective, factors = self._objective(data, samples, 1.0, 0.0), self._penalty_factors(samples.columns)
        point = objective.at(objective.start(), diagonal=True)
        gradient, of_intercept = point.gradient[:, :-1], point.gradient[:, -1:]
        variances = np.maximum(point.diagonal[:, :-1].sum(0) / point.diagonal[:, -1].sum(), 0)
        pulls = abs(gradient - of_intercept * objective.mean[:-1]).max(0) * objective.weight
        used = (factors > 0) & (pulls > 0) & (variances > 0)
        ends = [1e-2, 1e2]
        if used.any():
            variances, pulls = variances[used] / factors[used], pulls[used] / factors[used]
            ends = [
                ratio / pull for ratio in ratios if ratio for pull in (pulls.max(), np.median(pulls) / 30)
            ]
            if min(ratios) == 0:
                ends += [0.03 / variances.sum(), 3e3 / (len(variances) * np.median(variances))]
        lowest = max(min(ends), 1e-8 * max(ends))
        return np.geomspace(lowest, max(*ends, 1e3 * lowest), check_count(self.Cs, "Cs")).tolist()


def _values(values: Any, name: str, *interval: Any) -> list[float]:
    if np.ndim(values) != 1 or not len(values):
        raise ValueError(f"{name} must be a list of one or more numbers, not {values!r}")
    return [check_number(value, name, *interval) for value in values]


def _best(scores: np.ndarray, prefers_inside: bool) -> tuple[int, int]:
    """The l1_ratio and the C with the best mean score; of equals, the strongest penalty."""
    scored = scores[~np.isnan(scores).all((1, 2))]
    if not len(scored) or np.isnan(scored).any():
        raise ValueError(
            "the scorer gave NaN: check that the folds hold the classes and the weight that it needs"
        )
    means = scored.mean(0)
    row, column = np.unravel_index(means.argmax(), means.shape)
    if prefers_inside and column in (0, means.shape[1] - 1) and means.shape[1] > 2:
        inside = 1 if column == 0 else column - 1
        column = inside if means[row, inside] >= means.max() - LEVEL * max(abs(means.max()), 0.1) else column
    return int(row), int(column)
