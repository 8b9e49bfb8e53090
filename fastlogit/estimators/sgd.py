"""Logistic and softmax regression by stochastic gradient descent."""

import math
import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from .._descent import Decay, as_decay
from .._inputs.arrays import as_numbers, check_number, is_lazy
from .._inputs.labels import as_labels
from .._inputs.matrices import used_columns
from .._inputs.targets import check_total_weight
from .._objective import NEGLIGIBLE_SCORE
from .._samples import Samples, outputs_for
from .._shard import Shard, only_shard
from .._steps import AutoSteps, GivenSteps
from .base import LinearClassifier, Model, check_count, check_flag, check_memory, progress

ROUND = 4000  # steps over which the loss is steady enough to judge
STALLED, COOLING, COOL = 0.05, 0.2, 0.03  # after a gain this small "auto" steps shrink so much, to below this


class _Plateau:
    """Watches the objective by rounds of epochs. It says when to stop, and sets the pace of "auto"."""

    def __init__(self, updates: int, tol: float | None, is_auto: bool) -> None:
        self._length, self._tol = min(math.ceil(ROUND / updates), 10), tol
        self._is_auto, self._anneals = is_auto, is_auto and updates > 1
        self._values, self._best, self._stalls = list[float](), math.inf, 0
        self.pace = 1.0

    def has_ended(self, value: float) -> bool:
        self._values.append(value)
        if len(self._values) < self._length:
            return False
        mean, self._values = float(np.mean(self._values)), []
        gain, self._best = (self._best - mean) / max(mean, 1e-8), min(mean, self._best)
        self._stalls = self._stalls + 1 if self._tol is not None and gain / self._length < self._tol else 0
        has_ended = self._stalls > 0 and self.pace < COOL if self._anneals else self._stalls > 1
        if self._is_auto and gain < STALLED * self._anneals:
            self.pace = max(self.pace * COOLING, 1e-3)
        return has_ended


class SGDLogisticRegression(LinearClassifier):
    """Logistic or softmax regression by gradient steps, for streams and for a quick, rough fit.

    Args:
        l2: The penalty l2 / 2 * |coef|**2 beside the mean loss. It equals 1 / (C * total weight).
        learning_rate: "auto", which needs no scaling of columns or weights; or a number or a `Decay`, which
            take just the steps of `sgd_epoch`.
        batch_size: Rows for each step, which follows their mean gradient; None for all of them.
        tol: Stop once an epoch's relative gain stays below this. None runs all `max_epochs`.
        class_weight: None, "balanced", or a dict from label to weight.
        warm_start: Start from the last fit, if it had the same classes and columns.
        verbose: Show a progress bar.

    Attributes:
        coef_, intercept_, classes_: As in `LogisticRegression`.
        loss_curve_: For each epoch or `partial_fit`, the mean unpenalised loss seen before each step.
        n_iter_: The epochs that `fit` ran.
    """

    __module__ = "fastlogit"

    # The coefficients are _coef * _shrunk, so that a sparse chunk need not touch every column.
    _coef: np.ndarray
    _shrunk: float
    _clock: int  # epoch + i for a Decay's next step
    _stream: dict[str, Any]  # what "auto" knows of the rows so far
    loss_curve_: list[float]
    n_iter_: int

    def __init__(
        self, l2: float = 1e-4, *, learning_rate: str | float | Decay = "auto", batch_size: int | None = 1,
        max_epochs: int = 1000, tol: float | None = 1e-3, shuffle: bool = True, fit_intercept: bool = True,
        class_weight: Any = None, warm_start: bool = False, random_state: Any = None, verbose: bool = False,
    ) -> None:  # fmt: skip
        self.l2 = l2
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.max_epochs = max_epochs
        self.tol = tol
        self.shuffle = shuffle
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.warm_start = warm_start
        self.random_state = random_state
        self.verbose = verbose

    @property  # type: ignore[override]
    def coef_(self) -> np.ndarray:
        if "_coef" not in self.__dict__:
            raise AttributeError("coef_ exists only after a fit")
        if self._shrunk != 1:
            self.coef_ = self._coef * self._shrunk
        return self._coef

    @coef_.setter
    def coef_(self, coef: np.ndarray) -> None:
        self.__dict__.update(_coef=coef, _shrunk=1.0)

    def _model(self) -> Model:
        return Model(self._coef, self.intercept_, self.classes_, self._shrunk)

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, coef_init: Any = None, intercept_init: Any = None
    ) -> Self:
        """`y` holds labels or rows of probabilities. The start is zero, unless given or warm."""
        samples, shard = self._prepared(X, y, sample_weight, None)
        if shard.weights is not None:
            check_total_weight(shard.weights.sum())
        rows, epochs = shard.design.rows, check_count(self.max_epochs, "max_epochs")
        coef, intercept = self._start(samples, shard, coef_init, intercept_init)
        if (
            shard.weights is not None
            and intercept_init is None
            and self.fit_intercept
            and not intercept.any()
        ):
            # Steps alone would never make a class without weight negligible.
            scores = NEGLIGIBLE_SCORE * (shard.class_totals(len(samples.classes)) == 0)
            intercept += scores if len(coef) > 1 else scores[1] - scores[0]
        steps = self._steps(shard, coef, intercept, stream={}, columns=slice(None))
        tol = None if self.tol is None else check_number(self.tol, "tol", 0)
        plateau = _Plateau(math.ceil(rows / (self.batch_size or rows)), tol, self._is_auto)
        shuffles = check_flag(self.shuffle, "shuffle") and self.batch_size is not None
        random, curve = _generator(self.random_state), []
        with progress(self.verbose, "epoch", epochs) as advance:
            for epoch in range(epochs):
                loss = steps.run(random.permutation(rows) if shuffles else None, epoch, plateau.pace)
                curve.append(loss)
                advance(loss=loss)
                if plateau.has_ended(loss + steps.penalty()):
                    break
            else:
                if tol is not None:
                    message = f"the loss still fell after max_epochs={epochs}: raise it, or set tol=None"
                    warnings.warn(message, ConvergenceWarning, stacklevel=2)
        coef, intercept = steps.model()
        self._adopt(
            samples, _coef=coef, _shrunk=1.0, intercept_=intercept, loss_curve_=curve, n_iter_=len(curve),
            _clock=len(curve), _stream=steps.commit({}, samples.columns, len(curve) * rows),
        )  # fmt: skip
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Go on with an epoch in row order. The first call needs `classes`, unless y is probabilities."""
        if isinstance(self.class_weight, str):
            raise ValueError(
                "partial_fit cannot balance classes that it has yet to see: give class_weight as a dict"
            )
        is_first = "classes_" not in self.__dict__
        classes = None if classes is None else as_labels(classes).values
        if is_first and classes is None and (np.ndim(y) != 2 or np.shape(y)[1] == 1):
            raise ValueError("classes must be passed on the first call to partial_fit")
        if not is_first:
            if classes is not None and not np.array_equal(classes, self.classes_):
                raise ValueError(f"classes={classes} is not the same as on the first call: {self.classes_}")
            X, classes = self._checked(X, None), self.classes_
        samples, shard = self._prepared(X, y, sample_weight, classes)
        if is_first:
            coef, intercept = self._start(samples, shard, None, None)
            state: dict[str, Any] = {"_coef": coef, "_shrunk": 1.0, "intercept_": intercept, "n_iter_": 0}
            state |= {"loss_curve_": [], "_clock": 0, "_stream": {}}
        else:
            state = dict(self.__dict__)
            samples = samples._replace(names=state.get("feature_names_in_"))
        if shard.weights is None or shard.weights.any():
            self._continue(state, shard)
        self._adopt(samples, **state)
        return self

    def _continue(self, state: dict[str, Any], shard: Shard) -> None:
        """Step on the columns that the rows use. Nothing changes in place until the steps have succeeded."""
        X, columns = used_columns(shard.design.X)
        shard, stored = shard._replace(design=shard.design.replace(X=X, columns_of=columns)), state["_coef"]
        coef, stream = stored[:, columns] * state["_shrunk"], state["_stream"]
        steps = self._steps(shard, coef, state["intercept_"], stream, columns)
        # A stream's "auto" steps shrink once it has more rows than the model has parameters.
        patience = 100 + 30 * math.sqrt(stored.size) + stored.size
        loss = steps.run(None, state["_clock"], 1 / (1 + stream.get("steps", 0) / patience))
        coef, state["intercept_"] = steps.model()
        shrunk = 1.0
        if isinstance(columns, slice):
            stored = coef
        else:
            shrunk = state["_shrunk"] * steps.decayed
            if not 1e-100 < abs(shrunk) < 1e100 or not (stored.flags.writeable and stored.flags.f_contiguous):
                stored, shrunk = np.multiply(stored, shrunk, order="F"), 1.0
            stored[:, columns] = coef / shrunk
        rows = shard.design.rows
        state |= {"_coef": stored, "_shrunk": shrunk, "_stream": steps.commit(stream, stored.shape[1], rows)}
        state["_clock"] += math.ceil(rows / (self.batch_size or rows))
        state["loss_curve_"].append(loss)

    @property
    def _is_auto(self) -> bool:
        return isinstance(self.learning_rate, str) and self.learning_rate == "auto"

    def _prepared(self, X: Any, y: Any, sample_weight: Any, classes: Any) -> tuple[Samples, Shard]:
        if is_lazy(X):
            raise TypeError("SGD does not fit Dask input: use LogisticRegression, or partial_fit on blocks")
        samples = Samples.of(X, y, sample_weight, None, classes).weighted(self.class_weight)
        check_memory(samples, 4 * outputs_for(samples.classes) * samples.columns)
        return samples, only_shard(samples.shards)

    def _start(
        self, samples: Samples, shard: Shard, coef_init: Any, intercept_init: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        shape = outputs_for(samples.classes), samples.columns
        coef, intercept = np.zeros(shape, order="F" if shard.design.is_sparse else "C"), np.zeros(shape[0])
        if self._can_continue(samples):
            coef[...], intercept[...] = self.coef_, self.intercept_ * self.fit_intercept
        if intercept_init is not None and not self.fit_intercept:
            raise ValueError("intercept_init needs fit_intercept=True")
        return _given(coef_init, "coef_init", coef), _given(intercept_init, "intercept_init", intercept)

    def _steps(
        self, shard: Shard, coef: np.ndarray, intercept: np.ndarray, stream: dict[str, Any], columns: Any
    ) -> Any:
        l2, has_intercept = check_number(self.l2, "l2", 0), check_flag(self.fit_intercept, "fit_intercept")
        batch = None if self.batch_size is None else check_count(self.batch_size, "batch_size")
        start = intercept if has_intercept else None
        if self._is_auto:
            return AutoSteps(shard, coef, start, l2, batch, stream, columns)
        if isinstance(self.learning_rate, str):
            raise ValueError(f"learning_rate must be 'auto', a number or a Decay, not {self.learning_rate!r}")
        return GivenSteps(shard, coef, start, l2, batch, as_decay(self.learning_rate))


def _given(values: Any, name: str, start: np.ndarray) -> np.ndarray:
    if values is not None:
        values, shapes = as_numbers(values, name), (start.shape, start.shape[len(start) == 1 :])
        if values.shape not in shapes or not np.isfinite(values).all():
            raise ValueError(f"{name} must be finite and have shape {start.shape}, not {values.shape}")
        start[...] = values
    return start


def _generator(seed: Any) -> Any:
    return np.random.default_rng(check_random_state(None).randint(2**31) if seed is None else seed)
