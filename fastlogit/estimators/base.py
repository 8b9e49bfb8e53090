"""What every linear classifier here shares: prediction, scoring, fitted state and pickling."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from .._design import Design, ScoreOverflowError
from .._inputs.arrays import DOUBLE, INDEX, SINGLE, is_lazy, working_dtype
from .._inputs.frames import column_names
from .._inputs.matrices import as_matrix, used_columns
from .._inputs.targets import as_offsets, check_total_weight
from .._kernels.predictions import LOG_PROBABILITIES, PROBABILITIES, SCORES, WINNER
from .._samples import Block, Samples, blocks_of, design_of

PICKLE_FORMAT = 1
# A larger intercept cancels against far-off columns, which float32 would do badly.
LARGEST_SINGLE_INTERCEPT = 64


class Model(NamedTuple):
    """A fitted model's scores are X @ (coef * scale).T + intercept."""

    coef: np.ndarray
    intercept: np.ndarray
    classes: np.ndarray
    scale: float = 1.0

    def predict(self, design: Design, offset: Any, function: int) -> np.ndarray:
        coef, stored = self.coef, working_dtype(design.X.dtype)
        offsets = offset if offset is None else as_offsets(offset, design.rows, len(coef), design.first_row)
        if design.is_sparse:
            X, columns = used_columns(design.X)
            design, coef = design.replace(X=X, columns_of=columns), coef[:, columns]
        coef = coef if self.scale == 1 else coef * self.scale
        result = None
        if design.rows >= 32 and stored == SINGLE and abs(self.intercept).max() < LARGEST_SINGLE_INTERCEPT:
            with np.errstate(over="ignore"), suppress(ScoreOverflowError):
                result = design.predict(coef, self.intercept, offsets, function, SINGLE)
        if result is None:
            result = design.predict(coef, self.intercept, offsets, function, DOUBLE)
        if function == WINNER:
            return self.classes[result[:, 0].astype(INDEX)]
        return (result[:, 0] if result.shape[1] == 1 else result).astype(stored, copy=False)


def _is_text(labels: np.ndarray) -> bool:
    return labels.dtype.kind in "OSTU"


def _agreement(block: Block, model: Model) -> tuple[float, float]:
    design, labels, weights, offset = block.labelled()
    predicted = model.predict(design, offset, WINNER)
    if labels.target.ndim == 2:
        if len(labels.values) != len(model.classes):
            raise ValueError(
                f"y has {len(labels.values)} columns, but there are {len(model.classes)} classes"
            )
        is_right = predicted == model.classes[labels.target.argmax(1)]
    elif _is_text(labels.values) == _is_text(model.classes):
        is_right = predicted == labels.values[labels.target]
    else:
        raise ValueError(f"y holds labels such as {labels.values[0]!r}, but the classes are {model.classes}")
    return (is_right.sum(), design.rows) if weights is None else (weights[is_right].sum(), weights.sum())


class LinearClassifier(ClassifierMixin, BaseEstimator):
    """Predictions are float32 for float16 or float32 X, else float64; for Dask input, they are lazy."""

    coef_: np.ndarray
    intercept_: np.ndarray
    classes_: np.ndarray
    n_features_in_: int
    _has_offset = False

    def decision_function(self, X: Any, offset: Any = None) -> Any:
        """The scores: (rows, classes), or for two classes the second's log-odds, (rows,)."""
        return self._predict(X, offset, SCORES)

    def predict(self, X: Any, offset: Any = None) -> Any:
        """The most probable label of each row."""
        return self._predict(X, offset, WINNER)

    def predict_proba(self, X: Any, offset: Any = None) -> Any:
        """Probabilities, with a column for each of `classes_`."""
        return self._predict(X, offset, PROBABILITIES)

    def predict_log_proba(self, X: Any, offset: Any = None) -> Any:
        """Log-probabilities, accurate even where the probabilities round to 0 or 1."""
        return self._predict(X, offset, LOG_PROBABILITIES)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The weighted share of rows predicted rightly. A row of probabilities stands for its largest."""
        blocks = blocks_of(self._checked(X, offset), y, sample_weight, offset)
        right, total = blocks.total(_agreement, self._sound_model())
        check_total_weight(total)
        return float(right / total)

    def _model(self) -> Model:
        return Model(self.coef_, self.intercept_, self.classes_)

    def _checked(self, X: Any, offset: Any) -> Any:
        """X, if it suits the fitted model."""
        if "classes_" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet: call fit first.")
        if self._has_offset and offset is None:
            raise ValueError(
                "this model was fitted with an offset, so it needs one: pass offset=, of zeros if need be"
            )
        is_named = (
            type(X) is not np.ndarray and hasattr(X, "columns")
        ) or "feature_names_in_" in self.__dict__
        if is_named and not self._has_names(column_names(X)):
            validate_data(self, X._meta if is_lazy(X) else X, skip_check_array=True, reset=False)
        X = X if hasattr(X, "shape") else as_matrix(X)
        if len(X.shape) == 2 and X.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting {self.n_features_in_} "
                "features as input."
            )
        return X

    def _has_names(self, names: Any) -> bool:
        return np.array_equal(self.__dict__.get("feature_names_in_"), names)  # type: ignore[arg-type]

    def _sound_model(self) -> Model:
        """Users may set the attributes, and kernels check no bounds."""
        model = self._model()
        outputs = len(model.intercept)
        if model.coef.shape != (outputs, self.n_features_in_) or max(outputs, 2) != len(model.classes):
            shape = model.coef.shape
            raise ValueError(f"coef_ of shape {shape} does not fit intercept_, classes_ and n_features_in_")
        return model

    def _predict(self, X: Any, offset: Any, function: int) -> Any:
        X, model = self._checked(X, offset), self._sound_model()
        if type(X) is np.ndarray or not is_lazy(X):
            return model.predict(design_of(X), offset, function)
        from .._partitions import lazy_rows

        # Later calls of partial_fit must not reach into a result that has yet to be computed.
        model = model._replace(coef=model.coef.copy("K"), intercept=model.intercept.copy())

        def predict_block(rows: Any, offsets: Any, first_row: int) -> np.ndarray:
            return model.predict(design_of(rows, first_row), offsets, function)

        return lazy_rows(predict_block, X, offset)

    def _adopt(self, samples: Samples, **fitted: Any) -> None:
        """Take on a finished fit all at once, so that a failed one leaves the earlier model whole."""
        fitted |= {"classes_": samples.classes, "n_features_in_": samples.columns}
        if samples.names is not None:
            fitted["feature_names_in_"] = samples.names
        self.__dict__.update(fitted)
        if samples.names is None:
            self.__dict__.pop("feature_names_in_", None)

    def _can_continue(self, samples: Samples) -> bool:
        """Whether a warm start is wanted and the fitted model has these classes and columns."""
        return (
            check_flag(getattr(self, "warm_start", False), "warm_start")
            and "classes_" in self.__dict__
            and self.n_features_in_ == samples.columns
            and np.array_equal(self.classes_, samples.classes)
            and self._has_names(samples.names)
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"format": PICKLE_FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if state.pop("format") > PICKLE_FORMAT:
            raise ValueError("this estimator was stored by a newer fastlogit: upgrade to load it")
        self.__dict__.update(state)


def check_flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def check_count(value: Any, name: str, lowest: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < lowest:
        raise ValueError(f"{name} must be a whole number of at least {lowest}, not {value!r}")
    return int(value)


def check_memory(samples: Samples, numbers: float, advice: str = "Is y an ID column?") -> None:
    """Refuse a fit whose workspace of so many float64 numbers cannot be had."""
    if numbers < 2**26 or not hasattr(os, "sysconf"):
        return
    needed, memory = 8 * numbers / 1e9, os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    if needed > memory:
        raise TooLargeError(
            f"{len(samples.classes):,} classes x {samples.columns:,} columns need about {needed:,.0f} GB, "
            f"but this machine has {memory:,.0f} GB. {advice}"
        )


class TooLargeError(MemoryError, ValueError):
    pass


@contextmanager
def progress(verbose: Any, unit: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """A function that advances a progress bar by one step, and shows the figures that it is given."""
    if not verbose:
        yield lambda **_: None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, unit=unit) as bar:

        def advance(**figures: float) -> None:
            bar.set_postfix(figures, refresh=False)
            bar.update()

        yield advance
