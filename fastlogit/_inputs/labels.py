"""Class labels of any kind, and their weights."""

import numbers
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .arrays import DOUBLE, INDEX, as_numbers, check_number, first_where, is_sparse
from .targets import check_distributions


class Labels(NamedTuple):
    values: np.ndarray  # sorted and distinct
    target: np.ndarray  # positions in `values`, or rows of probabilities

    def recoded(self, classes: np.ndarray) -> np.ndarray:
        """The target as positions in `classes`."""
        if np.array_equal(classes, self.values):
            return self.target
        if self.target.ndim == 2:
            raise ValueError(
                f"y has {len(self.values)} columns of probabilities, but the classes are {classes}"
            )
        known = {label: position for position, label in enumerate(classes.tolist())}
        if unknown := [label for label in self.values.tolist() if label not in known]:
            raise ValueError(f"y holds labels that are not among the classes {classes}: {unknown[:5]}")
        return np.array([known[label] for label in self.values.tolist()], INDEX)[self.target]


def as_labels(y: Any, first_row: int = 0) -> Labels:
    if y is None:
        raise ValueError("a classifier requires y to be passed, but the target y is None")
    if hasattr(y, "factorize") and not isinstance(y.dtype, np.dtype):  # pandas' own dtypes
        codes, values = y.factorize()
        _check_present(codes < 0, first_row)
        labels = _factorized(np.asarray(values), 0)
        return Labels(labels.values, labels.target[codes])
    if isinstance(y, np.ma.MaskedArray):
        _check_present(np.ma.getmaskarray(y), first_row)
    if isinstance(y, list) and len({isinstance(label, str) for label in y}) > 1:
        y = np.array(y, object)  # NumPy would turn the numbers, and NaN, into text
    y = y.toarray() if is_sparse(y) else np.asarray(y)
    if y.ndim == 2 and y.shape[1] == 1:
        from sklearn.exceptions import DataConversionWarning

        message = "A column-vector y was passed when a 1d array was expected. Please use y.ravel()."
        warnings.warn(message, DataConversionWarning, stacklevel=2)
        y = y[:, 0]
    if y.ndim == 2:
        y = as_numbers(y, "y")
        check_distributions(y, "y", first_row)
        return Labels(np.arange(y.shape[1]), np.ascontiguousarray(y, DOUBLE))
    if y.ndim != 1:
        raise ValueError(
            f"y must hold a label or a row of probabilities for each sample, but has shape {y.shape}"
        )
    return _factorized(y, first_row)


def _check_present(is_missing: np.ndarray, first_row: int) -> None:
    if is_missing.any():
        row = first_row + np.nonzero(is_missing)[0][0]
        raise ValueError(f"y contains NaN or a missing label at row {row}")


def _check_whole(y: np.ndarray, first_row: int) -> None:
    if index := first_where(lambda part: np.isinf(part) | (part != np.floor(part)), y):
        culprit = f"row {first_row + index[0]} is {y[index]}"
        if np.isinf(y[index]):
            raise ValueError(f"y contains infinity: {culprit}")
        raise ValueError(f"Unknown label type: y is continuous, not classes: {culprit}")


def _factorized(y: np.ndarray, first_row: int) -> Labels:
    if y.dtype.kind == "O":
        return _factorized_objects(y, first_row)
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported: y is complex")
    if y.dtype.kind in "fmM":
        _check_present(np.isnan(y), first_row)
    if y.dtype.kind == "f":
        _check_whole(y, first_row)
    if y.dtype.kind in "iubf" and len(y):
        lowest, highest = int(y.min()), int(y.max())
        if lowest > -(2**53) and highest < min(lowest + len(y) + 256, 2**53):  # counting beats sorting
            codes = np.ascontiguousarray(y, INDEX)
            codes = codes - lowest if lowest else codes
            is_used = np.bincount(codes) > 0 if highest - lowest > 1 else np.ones(highest - lowest + 1, bool)
            values = (is_used.nonzero()[0] + lowest).astype(y.dtype)
            return Labels(values, codes if len(values) == len(is_used) else (np.cumsum(is_used) - 1)[codes])
    values = np.unique(y)
    return Labels(values, np.searchsorted(values, y).astype(INDEX, copy=False))


def _factorized_objects(y: np.ndarray, first_row: int) -> Labels:
    labels = y.tolist()
    distinct = set(labels)
    if not all(isinstance(label, str) for label in distinct):
        is_usable = [
            isinstance(label, str | bytes | numbers.Number | np.bool_) and label == label for label in labels
        ]
        if not all(is_usable):
            row = is_usable.index(False)
            raise ValueError(
                f"y contains NaN or a missing or unusable label at row {first_row + row}: {labels[row]!r}"
            )
        if any(isinstance(label, str) for label in distinct):
            raise ValueError("y mixes text with other labels: convert them all to one kind")
        return _factorized(np.array(labels), first_row)
    values = sorted(distinct)
    positions = {label: position for position, label in enumerate(values)}
    codes = np.fromiter(map(positions.__getitem__, labels), INDEX, len(labels))
    return Labels(np.array(values, object), codes)


def balancing_multipliers(totals: np.ndarray) -> np.ndarray:
    """What gives the same total weight to each class that has any."""
    present = totals > 0
    return np.where(present, totals.sum() / max(present.sum(), 1) / np.where(present, totals, 1), 1.0)


def class_multipliers(class_weight: Any, classes: np.ndarray) -> np.ndarray:
    """A dict's weight for each class."""
    if not isinstance(class_weight, Mapping):
        raise ValueError(
            f"class_weight must be None, 'balanced' or a dict from label to weight, not {class_weight!r}"
        )
    labels = classes.tolist()
    # A spare key is harmless when a fold lacks that class; beside a class without a weight, it is a slip.
    if (unknown := set(class_weight) - set(labels)) and set(labels) - set(class_weight):
        raise ValueError(f"class_weight names {sorted(unknown, key=str)}, but the classes are {labels}")
    weights = (check_number(class_weight.get(label, 1), f"class_weight[{label!r}]", 0) for label in labels)
    return np.fromiter(weights, DOUBLE)
