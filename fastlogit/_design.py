"""X as kernels see it, and its predictions."""

from functools import lru_cache
from typing import Any

import numpy as np

from ._costs import Costs
from ._inputs.arrays import DOUBLE, INDEX, NOTHING
from ._inputs.matrices import check_finite, with_columns, with_values
from ._kernels.predictions import SCORES, WINNER, predictions
from ._plan import plan
from ._threads import team_of
from ._workspace import accumulator, padded

_EVERY_ROW, NO_OFFSETS = NOTHING[INDEX, 1], NOTHING[DOUBLE, 2]
WORTH_ALIGNING = 512  # rows, for which the products repay a padded copy of the coefficients


class ScoreOverflowError(ValueError):
    pass


@lru_cache(256)
def _costs(rows: int, row_size: float, is_sparse: bool, stored: np.dtype) -> Costs:
    return Costs(rows, row_size, is_sparse, stored.itemsize <= 2 or stored.char == "f")


class Design:
    """A matrix from `as_matrix`, or the `order` of its rows. Dense ones may be read as (x - shift) * scale.

    `names`, `first_row` and `columns_of` place X within what the user passed, for error messages.
    """

    def __init__(
        self, X: Any, order: np.ndarray | None = None, shift: np.ndarray | None = None,
        scale: np.ndarray | None = None, names: Any = None, first_row: int = 0, columns_of: Any = slice(None),
    ) -> None:  # fmt: skip
        self.X, self.shift, self.scale, self.names, self.first_row = X, shift, scale, names, first_row
        self.columns_of = columns_of
        self.order, self._order = _EVERY_ROW if order is None else order, order
        stored_rows, self.columns = X.shape
        self.rows = stored_rows if order is None else len(order)
        self.is_sparse = not isinstance(X, np.ndarray)
        row_size = X.nnz / max(stored_rows, 1) if self.is_sparse else self.columns
        self.costs = _costs(self.rows, row_size, self.is_sparse, X.dtype)

    def replace(self, **changes: Any) -> "Design":
        fields = {"X": self.X, "order": self._order, "shift": self.shift, "scale": self.scale}
        place = {"names": self.names, "first_row": self.first_row, "columns_of": self.columns_of}
        return Design(**fields | place | changes)

    def subset(self, positions: np.ndarray) -> "Design":
        return self.replace(order=self.order[positions] if self.order.size else positions)

    def slice(self, start: int, stop: int) -> "Design":
        """Some adjacent rows. Without an order, they become the whole of the new design's X."""
        if self.order.size:
            return self.replace(order=self.order[start:stop])
        if stop - start >= self.rows:
            return self
        return self.replace(X=self.X[start:stop], first_row=self.first_row + start)

    def check_finite(self) -> None:
        check_finite(self.X, self.first_row, self.column_name)

    def column_name(self, column: int) -> str:
        column = column if isinstance(self.columns_of, slice) else self.columns_of[column]
        return str(column) if self.names is None else repr(self.names[column])

    def canonical(self) -> "Design":
        """With each sparse entry stored once."""
        if not self.is_sparse or self.X.has_canonical_format:
            return self
        X = self.X.copy()
        X.sum_duplicates()
        return self.replace(X=X)

    def shifted(self, shift: np.ndarray) -> "Design":
        """X - shift. If X is sparse, only columns with every entry stored once may move."""
        if not self.is_sparse:
            return self.replace(shift=shift)
        return self.replace(X=with_values(self.X, self.X.data - shift[self.X.indices]))

    def restricted(self, columns: np.ndarray) -> "Design":
        shift = None if self.shift is None else self.shift[columns]
        return self.replace(X=with_columns(self.X, columns), shift=shift, names=None)

    def pooled(self, nonzero: np.ndarray) -> tuple["Design", Any]:
        """Sparse X @ basis, and that basis, which turns the columns that only one row uses into one."""
        X = self.X[self.order] if self.order.size else self.X
        shared = np.flatnonzero(nonzero > 1)
        entries = np.flatnonzero((nonzero == 1)[X.indices[: X.nnz]] & (X.data[: X.nnz] != 0))
        owners = np.unique(np.searchsorted(X.indptr, entries, "right"), return_inverse=True)[1]
        values = X.data[entries].astype(DOUBLE)
        places, factors = np.zeros(self.columns, X.indices.dtype), np.zeros(self.columns)
        places[shared], factors[shared] = np.arange(len(shared)), 1
        places[X.indices[entries]] = len(shared) + owners
        factors[X.indices[entries]] = values / np.sqrt(np.bincount(owners, values**2))[owners]
        width, build = int(places.max()) + 1, type(X)
        basis = build((factors, places, np.arange(self.columns + 1)), (self.columns, width))
        columns = X.indices[: X.nnz]
        arrays = X.data[: X.nnz] * factors[columns], places[columns], X.indptr
        return Design(build(arrays, (self.rows, width))), basis

    def row_products(self, column_weights: np.ndarray) -> np.ndarray:
        """The lower triangle of X @ diag(column_weights) @ X.T, for dense X."""
        products = np.zeros((self.rows, self.rows))
        for start in range(0, self.rows, 36):
            some, later = self.slice(start, start + 36), self.slice(start, self.rows)
            rows = some.X[some.order] if some.order.size else some.X
            coef = (rows if self.shift is None else rows - self.shift) * column_weights
            products[start:, start : start + 36] = later.predict(
                coef, np.zeros(len(coef)), None, SCORES, DOUBLE
            )
        return products

    def class_major(self, shape: tuple[int, int, int], dtype: np.dtype) -> np.ndarray:
        """Zeros of shape (layers, classes, columns), laid out as this storage's products want them."""
        if self.is_sparse:
            return accumulator((shape[0], shape[2], shape[1]), dtype).transpose(0, 2, 1)
        return padded(shape, dtype)

    def arranged(self, coef: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """Coefficients in the layout of `class_major`."""
        flags, size = coef.flags, dtype.itemsize
        is_ready = coef.dtype == dtype and flags.aligned
        if self.is_sparse:
            if is_ready and flags.f_contiguous and coef.strides == (size, len(coef) * size):
                return coef
        elif self.rows < WORTH_ALIGNING:  # NumPy's flags ignore the step along an axis of length 1
            return (
                coef
                if is_ready and flags.c_contiguous and coef.strides[1] == size
                else coef.astype(dtype, "C")
            )
        copy = self.class_major((1, len(coef), self.columns), dtype)[0]
        copy[...] = coef
        return copy

    def predict(
        self, coef: np.ndarray, intercept: np.ndarray, offsets: Any, function: int, dtype: np.dtype
    ) -> np.ndarray:
        """`function` of each row's scores. Raises unless all of those are finite."""
        outputs = len(coef)
        classes = outputs if outputs > 1 else 2
        cost = self.costs.of_product_row(outputs, dtype) + classes
        key, parts, scratch, calls = plan(self, dtype, outputs, cost, classes)
        width = 1 if function == WINNER else outputs if function == SCORES else classes
        out = np.empty((self.rows, width), dtype)
        offsets = NO_OFFSETS if offsets is None else offsets
        parameters = self.arranged(coef, dtype), np.ascontiguousarray(intercept, dtype), offsets
        for call in calls:
            if predictions[key](team_of(parts), *call, *parameters, scratch, function, out)[0]:
                self.check_finite()
                raise ScoreOverflowError("the scores overflow: X holds values too large for this model")
        return out
