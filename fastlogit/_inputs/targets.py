"""Class indices and rows of probabilities."""

from typing import Any

import numpy as np

from .arrays import DOUBLE, INDEX, as_numbers, as_weights, entry, first_where, spelled

_UNSIGNED = np.dtype(np.uint64)


def sum_slack(dtype: np.dtype) -> float:
    """How far from 1 a row of probabilities may sum."""
    return 1e-2 if dtype.char == "e" else 1e-4


def check_indices(
    indices: np.ndarray, count: int, name: str, ignored: int | None = None, first_row: int = 0
) -> None:
    """Raise unless each entry is a whole number from 0 to count - 1, or is `ignored`."""
    if not indices.size:
        return
    if indices.dtype == INDEX and indices.flags.c_contiguous:
        wrapped = indices.view(_UNSIGNED)  # a negative one becomes huge, so one pass finds both faults
        if wrapped.item(wrapped.argmax()) < count:  # on a few numbers, `max` takes four times as long
            return
    elif indices.dtype.kind != "f" and indices.min() >= 0 and int(indices.max()) < count:
        return

    def is_bad(part: np.ndarray) -> np.ndarray:
        good = (part >= 0) & (part < np.int64(count))
        if part.dtype.kind == "f":
            good &= part == np.floor(part)
        return ~good if ignored is None else ~good & (part != np.int64(ignored))

    if index := first_where(is_bad, indices):
        culprit = entry(indices, name, index, first_row)
        raise ValueError(f"{name} must hold whole numbers from 0 to {count - 1}, but {culprit}")


def check_probabilities(values: np.ndarray, name: str, first_row: int = 0) -> None:
    if values.size and not (values.min() >= 0 and values.max() <= 1):
        index = first_where(lambda part: ~((part >= 0) & (part <= 1)), values) or ()
        raise ValueError(f"{name} must lie between 0 and 1, but {entry(values, name, index, first_row)}")


def check_distributions(rows: np.ndarray, name: str, first_row: int = 0) -> None:
    """Raise unless the last axis holds probabilities that sum to 1."""
    rows, slack = np.atleast_2d(rows), sum_slack(rows.dtype)
    if rows.size and not rows.min() >= 0:
        index: Any = first_where(lambda part: ~(part >= 0), rows)
        raise ValueError(f"{name} must hold probabilities, but {entry(rows, name, index, first_row)}")

    def is_off(part: np.ndarray) -> np.ndarray:
        return abs(np.einsum("...k->...", part, dtype=float, casting="same_kind") - 1) > slack

    if index := first_where(is_off, rows):
        row, total = spelled(index, first_row), rows[index].sum(dtype=float)
        raise ValueError(f"each row of {name} must sum to 1, but {name}[{row}] sums to {total:g}")


def check_length(array: np.ndarray, rows: int, name: str) -> None:
    if not array.ndim or len(array) != rows:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: "
            f"X has {rows} rows, but {name} has shape {array.shape}"
        )


def as_target(y: Any, rows: int, outputs: int, first_row: int = 0) -> np.ndarray:
    """Class indices or rows of probabilities, for a model with `outputs` rows of coefficients."""
    y, classes = as_numbers(y, "y"), outputs if outputs > 1 else 2
    if y.shape == (rows,) and y.dtype == INDEX:
        check_indices(y, classes, "y", None, first_row)
        return y.ravel()
    check_length(y, rows, "y")
    if y.shape == (rows, classes):
        check_distributions(y, "y", first_row)
        return y
    if y.shape not in ((rows,), (rows, 1)):
        raise ValueError(f"y must have shape ({rows},) or ({rows}, {classes}), not {y.shape}")
    y = y.reshape(rows)
    if outputs == 1 and y.dtype.kind == "f" and first_where(lambda part: (part != 0) & (part != 1), y):
        check_probabilities(y, "y", first_row)
        return np.column_stack([1 - y, y])
    check_indices(y, classes, "y", first_row=first_row)
    return np.ascontiguousarray(y, INDEX)


def as_row_weights(sample_weight: Any, rows: int, first_row: int = 0) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = as_weights(sample_weight, "sample_weight", first_row)
    if weights.shape not in ((), (rows,)):
        raise ValueError(
            f"sample_weight must have shape ({rows},), one for each row of X, not {weights.shape}"
        )
    return np.ascontiguousarray(weights, DOUBLE) if weights.ndim else np.full(rows, weights, DOUBLE)


def check_total_weight(total: float) -> None:
    if not total > 0:
        raise ValueError("every sample has zero weight: at least one must have a non-zero weight")


def as_offsets(offset: Any, rows: int, outputs: int, first_row: int = 0) -> np.ndarray | None:
    """What is added to the scores, as (rows, outputs)."""
    if offset is None:
        return None
    offsets = as_numbers(offset, "offset")
    if offsets.shape != (rows, outputs) and not (outputs == 1 and offsets.shape == (rows,)):
        shape = (rows,) if outputs == 1 else (rows, outputs)
        raise ValueError(f"offset must have the shape of the scores, {shape}, not {offsets.shape}")
    if index := first_where(lambda part: ~np.isfinite(part), offsets):
        raise ValueError(f"offset contains NaN or infinity at row {first_row + index[0]}")
    return np.ascontiguousarray(offsets, DOUBLE).reshape(rows, outputs)
