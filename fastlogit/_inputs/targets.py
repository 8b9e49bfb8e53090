"""Class indices and rows of probabilities."""

import numpy as np

from .arrays import first_where, spelled


def sum_slack(dtype: np.dtype) -> float:
    """How far from 1 a row of probabilities may sum."""
    return 1e-2 if dtype.char == "e" else 1e-4


def check_indices(indices: np.ndarray, count: int, name: str, ignored: int | None = None) -> None:
    """Raise unless each entry is a whole number from 0 to count - 1, or is `ignored`."""
    if not indices.size or (indices.dtype.kind != "f" and indices.min() >= 0 and indices.max() < count):
        return

    def is_bad(part: np.ndarray) -> np.ndarray:
        good = (part >= 0) & (part < np.int64(count))
        if part.dtype.kind == "f":
            good &= part == np.floor(part)
        return ~good if ignored is None else ~good & (part != np.int64(ignored))

    if index := first_where(is_bad, indices):
        raise ValueError(
            f"{name} must hold whole numbers from 0 to {count - 1}, "
            f"but {name}[{spelled(index)}] is {np.atleast_1d(indices)[index]}"
        )


def check_probabilities(values: np.ndarray, name: str) -> None:
    if values.size and not (values.min() >= 0 and values.max() <= 1):
        index = first_where(lambda part: ~((part >= 0) & (part <= 1)), values) or ()
        value = np.atleast_1d(values)[index]
        raise ValueError(f"{name} must lie between 0 and 1, but {name}[{spelled(index)}] is {value}")


def check_distributions(rows: np.ndarray, name: str) -> None:
    """Raise unless the last axis holds probabilities that sum to 1."""
    rows, slack = np.atleast_2d(rows), sum_slack(rows.dtype)
    if rows.size and not rows.min() >= 0:
        index = first_where(lambda part: ~(part >= 0), rows) or ()
        raise ValueError(f"{name} must hold probabilities, but {name}[{spelled(index)}] is {rows[index]}")
    if index := first_where(lambda part: abs(np.einsum("...k->...", part, dtype=float, casting="same_kind") - 1) > slack, rows):
        raise ValueError(
            f"each row of {name} must sum to 1, but {name}[{spelled(index)}] sums to {rows[index].sum(dtype=float):g}"
        )
