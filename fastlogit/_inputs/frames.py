"""Data frames of pandas and polars, read without importing either."""

from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from .arrays import DOUBLE


def column_names(X: Any) -> np.ndarray | None:
    """A data frame's column names, if all of them are text."""
    names = list(getattr(X, "columns", ()))
    return np.array(names, object) if names and all(isinstance(name, str) for name in names) else None


def column_labels(names: np.ndarray | None, columns: int) -> list[str]:
    return [f"x{j}" for j in range(columns)] if names is None else list(names)


def _not_numbers(name: Any, held: Any) -> ValueError:
    return ValueError(
        f"column {name!r} of X holds {held}, not real numbers: encode it, as OneHotEncoder does"
    )


def _check_types(names: Any, dtypes: list[Any]) -> None:
    for name, dtype in zip(names, dtypes, strict=True):
        if hasattr(dtype, "is_numeric"):  # polars
            is_number = dtype.is_numeric() or str(dtype) == "Boolean"
        else:
            is_number = dtype.kind in "fiub" or dtype == np.dtype(object)
        if not is_number:
            raise _not_numbers(name, dtype)


def _check_objects(column: Any) -> None:
    for kind in set(map(type, column.dropna())):
        if not issubclass(kind, Real | Decimal | np.bool_):
            raise _not_numbers(column.name, kind.__name__)


def frame_values(frame: Any) -> Any:
    """A view of a frame of one dtype; else its numbers, converted once. Sparse columns stay sparse."""
    dtypes = list(frame.dtypes)
    is_uniform = len(set(dtypes)) == 1
    if is_uniform and isinstance(dtypes[0], np.dtype) and dtypes[0].kind in "fiub":
        return frame.to_numpy()
    _check_types(frame.columns, dtypes)
    if not hasattr(frame, "iloc"):  # polars
        return frame.to_numpy() if is_uniform else frame.cast(float).to_numpy()
    if dtypes and hasattr(frame, "sparse") and all(dtype.fill_value == 0 for dtype in dtypes):
        return frame.sparse.to_coo()
    for position, dtype in enumerate(dtypes):
        if dtype.kind == "O":
            _check_objects(frame.iloc[:, position])
    return frame.to_numpy(DOUBLE, na_value=np.nan)
