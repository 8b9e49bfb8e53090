"""X as kernels see it, and the passes that need no targets."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ._costs import Costs
from ._inputs.arrays import DOUBLE, INDEX, NOTHING
from ._inputs.matrices import check_finite, with_columns, with_values
from ._kernels import model, moments
from ._kernels.simd import VECTOR_BYTES
from ._plan import plan
from ._threads import team_of
from ._workspace import accumulator, merged, padded

_EVERY_ROW, _NO_OFFSETS = NOTHING[INDEX, 1], NOTHING[DOUBLE, 2]


class ScoreOverflowError(ValueError):
    pass


class ColumnStatistics(NamedTuple):
    rows: int
    mean: np.ndarray
    scatter: np.ndarray  # the sum of squared distances from the mean
    lowest: np.ndarray
    highest: np.ndarray
    nonzero: np.ndarray

    def __add__(self, other: Any) -> "ColumnStatistics":
        if not (self.rows and other.rows):
            return self if self.rows else other
        count, step = self.rows + other.rows, other.mean - self.mean
        return ColumnStatistics(
            count, self.mean + step * (other.rows / count),
            self.scatter + other.scatter + step**2 * (self.rows * other.rows / count),
            np.minimum(self.lowest, other.lowest), np.maximum(self.highest, other.highest),
            self.nonzero + other.nonzero,
        )  # fmt: skip

    def shifted(self, shift: np.ndarray) -> "ColumnStatistics":
        return self._replace(mean=self.mean - shift, lowest=self.lowest - shift, highest=self.highest - shift)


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
        check_finite(self.X, self.first_row, self._column_name)

    def _column_name(self, column: int) -> str:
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
                coef, np.zeros(len(coef)), None, model.SCORES, DOUBLE
            )
        return products

    def class_major(self, shape: tuple[int, int, int], dtype: np.dtype) -> np.ndarray:
        """Zeros of shape (layers, classes, columns), laid out as this storage's products want them."""
        if self.is_sparse:
            return accumulator((shape[0], shape[2], shape[1]), dtype).transpose(0, 2, 1)
        return padded(shape, dtype)

    def arranged(self, coef: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """Coefficients in the layout of `class_major`."""
        if coef.dtype == dtype:
            flags = coef.flags
            is_laid_out = flags.f_contiguous if self.is_sparse else self.rows < 512 and flags.c_contiguous
            if is_laid_out and flags.aligned and (len(coef) > 1 or coef.strides[1] == dtype.itemsize):
                return coef
        if self.rows < 512 and not self.is_sparse:
            return np.array(coef, dtype, order="C")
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
        width = 1 if function == model.WINNER else outputs if function == model.SCORES else classes
        out = np.empty((self.rows, width), dtype)
        offsets = _NO_OFFSETS if offsets is None else offsets
        parameters = self.arranged(coef, dtype), np.ascontiguousarray(intercept, dtype), offsets
        for call in calls:
            if model.predictions[key](team_of(parts), *call, *parameters, scratch, function, out)[0]:
                self.check_finite()
                raise ScoreOverflowError("the scores overflow: X holds values too large for this model")
        return out

    def statistics(self) -> ColumnStatistics:
        """Of the columns as stored. Raises if they hold a NaN or an infinity."""
        key, parts, _, calls = plan(self, DOUBLE, 1, 3 * self.costs.of_product_row(1, DOUBLE), by_row=True)
        tables = self.class_major((parts, moments.PIVOT + 1, self.columns), DOUBLE)
        tables[:, moments.LOWEST], tables[:, moments.HIGHEST] = np.inf, -np.inf
        if self.rows and not self.is_sparse:
            tables[:, moments.PIVOT] = self.X[self.order[0] if self.order.size else 0]
        for call in calls:
            moments.statistics[key](team_of(parts), *call, tables)
        total, squares, _, _, nonzero, _ = tables.sum(0)
        lowest, highest = tables[:, moments.LOWEST].min(0), tables[:, moments.HIGHEST].max(0)
        if not squares.max() < 1e300:
            self.check_finite()
            column = int(np.argmax(~(squares < 1e300)))
            raise ValueError(
                f"column {self._column_name(column)} of X is too large to "
                f"square, at up to {max(-lowest[column], highest[column]):.3g}: rescale it"
            )
        if self.is_sparse:
            has_zero = nonzero < self.rows
            lowest[has_zero & (lowest > 0)] = highest[has_zero & (highest < 0)] = 0
        step = total / max(self.rows, 1)
        scatter = np.maximum(squares - total * step, 0)
        return ColumnStatistics(self.rows, tables[0, moments.PIVOT] + step, scatter, lowest, highest, nonzero)

    @property
    def _gram_height(self) -> int:
        """A large Gram matrix is read and written once a block, so its blocks are tall. 0 is the usual."""
        return 128 if not self.is_sparse and self.columns > 64 else 0

    def weighted_sums(
        self, weights: np.ndarray, dtype: np.dtype = DOUBLE, *, sums: bool = False, squares: int = 0,
        grams: int = 0,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:  # fmt: skip
        """weights @ X if `sums`; and under the first few rows of weights, X**2 and the bordered X.T @ X.

        Only a Gram matrix's lower triangle is filled.
        """
        costs, size = self.costs, self.columns + 1
        cost = costs.of_product_row(sums * len(weights) + squares, dtype) + grams * costs.of_gram_row(dtype)
        height = self._gram_height if grams else 0
        key, parts, _, calls = plan(self, dtype, len(weights), cost, height=height)
        outputs = (
            self.class_major((parts, sums * len(weights), self.columns), dtype),
            self.class_major((parts, squares, self.columns), dtype),
            padded((parts * grams, size, size), dtype),
        )
        for call in calls:
            begin, end = call[2:4]
            extended = np.zeros((len(weights), end - begin + VECTOR_BYTES // dtype.itemsize), dtype)
            extended[:, : end - begin] = weights[:, begin:end]
            moments.weighted_sums[key](team_of(parts), *call, extended, *outputs)
        return merged(outputs[0]), merged(outputs[1]), merged(outputs[2].reshape(parts, grams, size, size))

    def class_sums(
        self, labels: np.ndarray, weights: np.ndarray, pivots: np.ndarray, is_full: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of the weighted rows less their classes' `pivots`, which are 0 for sparse X.

        Returns each class's sum, and the sum of all the squares or the lower triangle of the Gram matrix.
        """
        costs, size = self.costs, self.columns
        cost = 3 * costs.of_product_row(1, DOUBLE) + is_full * costs.of_gram_row(DOUBLE)
        height = self._gram_height if is_full else 0
        key, parts, _, calls = plan(self, DOUBLE, 1, cost, by_row=True, height=height)
        sums, table = self.class_major((parts, len(pivots), size), DOUBLE), NOTHING[DOUBLE, 2]
        if not self.is_sparse:
            table = padded(pivots.shape, DOUBLE)
            table[...] = pivots
        scatter = padded((parts, size if is_full else 1, size), DOUBLE)
        for call in calls:
            moments.class_sums[key](team_of(parts), *call, labels, weights, table, sums, scatter, is_full)
        return merged(sums), merged(scatter) if is_full else merged(scatter)[0]

    def group_grams(self, groups: np.ndarray, count: int, weights: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """The lower triangle of the bordered X.T @ diag(weights) @ X for each group. `groups` is sorted."""
        size, height = self.columns + 1, self._gram_height
        key, parts, _, calls = plan(self, dtype, 1, self.costs.of_gram_row(dtype), height=height)
        ends, grams = np.cumsum(np.bincount(groups, minlength=count)), padded((count, size, size), dtype)
        weights = np.append(weights, np.zeros(VECTOR_BYTES)).astype(dtype, copy=False)
        for call in calls:
            shared, owners = padded((parts - 1, size, size), dtype), np.zeros(parts - 1, INDEX)
            moments.group_grams[key](team_of(parts), *call, groups, ends, weights, grams, shared, owners)
            for owner, gram in zip(owners, shared, strict=True):
                grams[owner] += gram
        return grams
