"""The matrix X: dense, sparse or a data frame."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._kernels.checks import csr_faults
from .._kernels.columns import copy_kept, count_kept
from .._kernels.sparse import Csr
from .._threads import team_for
from .arrays import DOUBLE, INDEX, SINGLE, as_numbers, first_where, is_lazy, is_sparse
from .frames import frame_values

_NARROW_INDEX = np.dtype(np.int32)


def as_matrix(X: Any) -> Any:
    """A 2-D NumPy array of numbers or a sound CSR array, sharing the caller's memory where it can."""
    if type(X) is not np.ndarray or X.dtype.kind not in "fiub":
        if hasattr(X, "columns") and hasattr(X, "dtypes") and not is_lazy(X):
            X = frame_values(X)
        X = _as_csr(X) if is_sparse(X) else _as_dense(X)
    if X.ndim != 2:
        raise ValueError(
            f"X must be 2-D, with a row for each sample, but has shape {X.shape}. Reshape your data with "
            "X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row"
        )
    if not X.shape[1]:
        raise ValueError(f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required.")
    return X.astype(DOUBLE) if X.dtype.itemsize > 8 else X


def _as_dense(X: Any) -> np.ndarray:
    try:
        return as_numbers(X, "X")
    except TypeError as error:
        if "is complex" in str(error):  # scikit-learn's convention for estimators
            raise ComplexDataError(f"Complex data not supported: {error}") from None
        raise


class ComplexDataError(TypeError, ValueError):
    pass


def _as_csr(X: Any) -> Any:
    if X.ndim != 2:
        return X
    if X.dtype.kind == "c":
        raise ComplexDataError("Complex data not supported: X is complex")
    if X.format in ("csr", "csc"):
        _check_compressed(X)  # before SciPy converts it, which trusts the indices too
    elif X.format == "coo" and X.nnz:
        _check_coordinates(X)
    X = X if X.dtype in (SINGLE, DOUBLE) or X.format != "coo" else X.astype(DOUBLE)
    X = X.tocsr()
    return X if X.dtype in (SINGLE, DOUBLE) else with_values(X, X.data.astype(DOUBLE))


def with_values(X: Any, values: np.ndarray) -> Any:
    return type(X)((values, X.indices, X.indptr), X.shape)


def csr_arrays(X: Any) -> tuple[Csr, tuple[np.dtype, np.dtype]]:
    """What kernels take for a CSR matrix, and its storage key."""
    index = _NARROW_INDEX if X.indices.dtype == X.indptr.dtype == _NARROW_INDEX else INDEX
    arrays = (
        np.ascontiguousarray(X.data),
        np.ascontiguousarray(X.indices, index),
        np.ascontiguousarray(X.indptr, index),
    )
    return Csr(*arrays), (X.data.dtype, index)


def _check_coordinates(X: Any) -> None:
    if any(
        indices.min() < 0 or indices.max() >= size for indices, size in zip(X.coords, X.shape, strict=True)
    ):
        raise ValueError("X has a sparse index out of range")


def _check_compressed(X: Any) -> None:
    major, minor = X.shape if X.format == "csr" else X.shape[::-1]
    if len(X.indptr) != major + 1 or len(X.indices) != len(X.data):
        raise ValueError("X's indptr, indices and data do not have lengths that fit its shape")
    arrays, (_, index) = csr_arrays(X)
    check = csr_faults[DOUBLE, (DOUBLE, index)]
    pointers, indices = check(team_for(0.3 * len(X.indices)), arrays._replace(values=np.empty(0)), minor)
    if pointers or X.indptr[0]:
        raise ValueError("X's indptr must start at 0, never fall, and stay within its stored entries")
    if indices:
        raise ValueError(f"X has a sparse index out of range: each must be from 0 to {minor - 1}")


def check_finite(X: Any, first_row: int, column_name: Callable[[int], str]) -> None:
    """Raise for the first NaN or infinity. Kernels notice one for free; this finds where it is."""
    values = X.data[: X.nnz] if is_sparse(X) else X
    if not (index := first_where(lambda part: ~np.isfinite(part), values)):
        return
    what = "NaN" if np.isnan(values[index]) else "infinity"
    if is_sparse(X):
        index = int(np.searchsorted(X.indptr, index[0], "right")) - 1, X.indices[index]
    raise ValueError(f"X contains {what} at row {first_row + index[0]}, column {column_name(index[1])}")


def with_columns(X: Any, columns: np.ndarray) -> Any:
    """A copy of these columns."""
    if not is_sparse(X):
        return X[:, columns] if X.flags.f_contiguous else X.take(columns, 1)
    (arrays, storage), team = csr_arrays(X), team_for(len(X.indices))
    places, indptr = np.full(X.shape[1], -1), np.zeros(X.shape[0] + 1, INDEX)
    places[columns] = np.arange(len(columns))
    count_kept[X.dtype, storage](team, arrays, places, indptr[1:])
    count = np.cumsum(indptr, out=indptr)[-1]
    values, indices = np.empty(count, X.dtype), np.empty(count, _NARROW_INDEX)
    copy_kept[X.dtype, storage](team, arrays, places, indptr, values, indices)
    indptr = indptr.astype(_NARROW_INDEX) if count < 2**31 else indptr
    return type(X)((values, indices, indptr), (X.shape[0], len(columns)))


def used_columns(X: Any) -> tuple[Any, Any]:
    """A matrix and the columns of X that it holds: just those in use, if X is sparse with few entries."""
    if not is_sparse(X) or 4 * X.nnz > X.shape[1]:
        return X, slice(None)
    # Column 0 is added so that there is always one.
    columns, indices = np.unique(np.append(X.indices[: X.nnz], 0), return_inverse=True)
    arrays = X.data[: X.nnz], indices[:-1].astype(X.indptr.dtype), X.indptr
    return type(X)(arrays, (X.shape[0], len(columns))), columns
