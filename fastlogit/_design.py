"""X as kernels see it: its storage, block sizes and workspaces, and the passes that need no targets."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ._costs import Costs
from ._inputs.arrays import DOUBLE, INDEX, NOTHING, SINGLE
from ._inputs.matrices import check_finite, csr_arrays, with_values
from ._kernels import model, moments
from ._kernels.dense import Dense
from ._kernels.packing import pack
from ._kernels.products import add_product
from ._kernels.signatures import DENSE
from ._kernels.simd import VECTOR_BYTES
from ._threads import LONGEST_CALL, parts_for, team_of

BLOCK_BYTES = 2**17  # of X at a time, to stay in the second cache between a pass's two products
FIRST_CACHE_BYTES = 2**14
LONGEST_SINGLE_SUM = 2**17  # rows that one float32 sum may take before it joins a float64 one


def rounded_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def padded(shape: tuple[int, ...], dtype: np.dtype, allocate: Any = np.zeros) -> np.ndarray:
    """An array whose rows can take whole vectors. Large ones start on cache lines and avoid set conflicts."""
    width = VECTOR_BYTES // dtype.itemsize
    step = rounded_up(shape[-1], width)
    if step * dtype.itemsize % 1024 == 0:
        step += width
    size = math.prod(shape[:-1]) * step
    if size < 4096:
        return allocate((*shape[:-1], step), dtype)[..., : shape[-1]]
    memory = allocate(size + 16, dtype)
    start = -memory.ctypes.data % 64 // dtype.itemsize
    return memory[start : start + size].reshape(*shape[:-1], step)[..., : shape[-1]]


def merged(layers: np.ndarray) -> np.ndarray:
    """The sum of what each part of a team added up, in the first part's place."""
    total = layers[0]
    for part in range(1, len(layers)):
        total += layers[part]
    return total


class Plan(NamedTuple):
    """What one pass needs besides its own inputs and outputs."""

    key: Any
    data: Any
    parts: int
    shift: np.ndarray
    scale: np.ndarray
    rooms: np.ndarray  # two blocks for each part of the team
    rows_per_call: int

    def calls(self, order: np.ndarray, count: int) -> Iterator[tuple[Any, ...]]:
        """The leading arguments of each kernel call that covers `count` rows."""
        for begin in range(0, count, self.rows_per_call):
            end = min(begin + self.rows_per_call, count)
            yield team_of(self.parts), self.data, order, begin, end, self.shift, self.scale, self.rooms


class ColumnStatistics(NamedTuple):
    count: int
    mean: np.ndarray
    scatter: np.ndarray  # the sum of squared distances from the mean
    lowest: np.ndarray
    highest: np.ndarray
    nonzero: np.ndarray

    def __add__(self, other: Any) -> "ColumnStatistics":
        if not (self.count and other.count):
            return self if self.count else other
        count, step = self.count + other.count, other.mean - self.mean
        return ColumnStatistics(
            count, self.mean + step * (other.count / count),
            self.scatter + other.scatter + step**2 * (self.count * other.count / count),
            np.minimum(self.lowest, other.lowest), np.maximum(self.highest, other.highest),
            self.nonzero + other.nonzero,
        )  # fmt: skip

    def shifted(self, shift: np.ndarray) -> "ColumnStatistics":
        return self._replace(mean=self.mean - shift, lowest=self.lowest - shift, highest=self.highest - shift)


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
        self.order = NOTHING[INDEX, 1] if order is None else order
        self.rows, self.columns = X.shape[0] if order is None else len(order), X.shape[1]
        self.is_sparse = not isinstance(X, np.ndarray)
        row_size = X.nnz / max(X.shape[0], 1) if self.is_sparse else self.columns
        self.costs = Costs(self.rows, row_size, self.is_sparse, X.dtype.itemsize <= 2 or X.dtype.char == "f")
        self._plans: dict[Any, Plan] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_plans": {}}  # plans hold addresses in this process

    def replace(self, **changes: Any) -> "Design":
        order = self.order if self.rows != self.X.shape[0] or self.order.size else None
        fields = {"X": self.X, "order": order, "shift": self.shift, "scale": self.scale}
        return Design(
            **fields
            | {"names": self.names, "first_row": self.first_row, "columns_of": self.columns_of}
            | changes
        )

    def subset(self, positions: np.ndarray) -> "Design":
        return self.replace(order=self.order[positions] if self.order.size else positions)

    def slice(self, start: int, stop: int) -> "Design":
        """Some adjacent rows. Without an order, they become the whole of the new design's X."""
        if self.order.size:
            return self.replace(order=self.order[start:stop])
        return (
            self
            if stop - start >= self.rows
            else self.replace(X=self.X[start:stop], first_row=self.first_row + start)
        )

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
        X = self.X[:, columns] if self.is_sparse or self.X.flags.f_contiguous else self.X.take(columns, 1)
        return self.replace(X=X, shift=None if self.shift is None else self.shift[columns], names=None)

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
            return np.zeros((shape[0], shape[2], shape[1]), dtype).transpose(0, 2, 1)
        return padded(shape, dtype)

    def arranged(self, coef: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """Coefficients in the layout of `class_major`."""
        adjacent = coef.strides[0 if self.is_sparse else 1] == dtype.itemsize or (
            self.is_sparse and len(coef) == 1
        )
        in_cache = self.is_sparse or self.rows < 512
        if coef.dtype == dtype and adjacent and min(coef.strides) > 0 and coef.flags.aligned and in_cache:
            return coef
        copy = self.class_major((1, *coef.shape), dtype)[0]
        copy[...] = coef
        return copy

    def plan(
        self, dtype: np.dtype, outputs: int, cost: float, *, by_row: bool = False, height: int = 0
    ) -> Plan:
        """For a pass that costs `cost` a row, and has products with `outputs` rows of coefficients."""
        key = dtype, outputs, cost, by_row, height, parts_for(self.rows * cost)
        if key not in self._plans:
            self._plans[key] = self._new_plan(*key)
        return self._plans[key]

    def _new_plan(
        self, dtype: np.dtype, outputs: int, cost: float, by_row: bool, height: int, parts: int
    ) -> Plan:
        width, X = VECTOR_BYTES // dtype.itemsize, self.X
        rows_per_call = max(int(parts * LONGEST_CALL / cost), 1)
        if dtype == SINGLE:
            rows_per_call = min(rows_per_call, parts * LONGEST_SINGLE_SUM)
        nothing = NOTHING[dtype, 1]
        if self.is_sparse:
            data, storage = csr_arrays(X)
            rooms = np.empty((2 * parts, height or width, 0), dtype)
            return Plan((dtype, storage), data, parts, nothing, nothing, rooms, rows_per_call)

        columns, size, (row_step, column_step) = self.columns, X.itemsize, X.strides
        column_step = column_step if columns > 1 else size
        row_step = row_step if len(X) > 1 else columns * size
        is_native = (
            X.dtype == dtype and row_step > 0 < column_step and row_step % size == column_step % size == 0
        )
        data = Dense(
            X.ctypes.data,
            columns,
            row_step,
            column_step,
            size,
            is_native,
            pack[dtype, X.dtype],
            add_product[dtype],
        )
        row_bytes = columns * dtype.itemsize
        stored_by_column = abs(row_step) < abs(column_step) and not self.order.size
        # Short rows are turned, since their products would be mostly sums across lanes.
        is_short = columns < max(2 * width, min(6 * outputs, 128)) and self.rows >= width
        by_column = not by_row and (stored_by_column or is_short)
        if not height:
            if stored_by_column:  # long runs of each column keep the memory streaming
                height = max(min(4096 // dtype.itemsize, 32 * BLOCK_BYTES // row_bytes), width)
            elif by_column:
                height = min(max(FIRST_CACHE_BYTES // row_bytes, 4 * width), 256)
            else:
                height = min(max(BLOCK_BYTES // row_bytes, min(4 * outputs, 128), 4), 128)
            height = min(height - height % (width if height > width else 4), max(self.rows, 2))
        if by_column:
            rooms = padded((2 * parts, columns, height), dtype, np.empty).transpose(0, 2, 1)
        else:
            rooms = padded((2 * parts, height, columns), dtype, np.empty)
        if self.shift is None:
            return Plan((dtype, DENSE), data, parts, nothing, nothing, rooms, rows_per_call)
        scale = np.ones(columns, dtype) if self.scale is None else self.scale.astype(dtype)
        return Plan((dtype, DENSE), data, parts, self.shift.astype(dtype), scale, rooms, rows_per_call)

    def predict(
        self,
        coef: np.ndarray,
        intercept: np.ndarray,
        offsets: np.ndarray | None,
        function: int,
        dtype: np.dtype,
    ) -> np.ndarray | None:
        """`function` of each row's scores, or None if one of those is not finite."""
        outputs, classes = len(coef), max(len(coef), 2)
        plan = self.plan(dtype, outputs, self.costs.of_product_row(outputs, dtype) + classes)
        out = np.empty((self.rows, {model.SCORES: outputs, model.WINNER: 1}.get(function, classes)), dtype)
        scratch = padded((plan.parts, classes, plan.rooms.shape[1]), dtype)
        offsets = NOTHING[DOUBLE, 2] if offsets is None else offsets
        parameters = self.arranged(coef, dtype), np.ascontiguousarray(intercept, dtype), offsets
        for call in plan.calls(self.order, self.rows):
            if model.predictions[plan.key](*call, *parameters, scratch, function, out[call[3] :])[0]:
                self.check_finite()
                return None
        return out

    def statistics(self) -> ColumnStatistics:
        """Of the columns as stored. Raises if they hold a NaN or an infinity."""
        plan = self.plan(DOUBLE, 1, 3 * self.costs.of_product_row(1, DOUBLE), by_row=True)
        tables = self.class_major((plan.parts, moments.PIVOT + 1, self.columns), DOUBLE)
        tables[:, moments.LOWEST], tables[:, moments.HIGHEST] = np.inf, -np.inf
        if self.rows and not self.is_sparse:
            tables[:, moments.PIVOT] = self.X[self.order[0] if self.order.size else 0]
        for call in plan.calls(self.order, self.rows):
            moments.statistics[plan.key](*call, tables)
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
            lowest, highest = (
                np.where(has_zero & (lowest > 0), 0, lowest),
                np.where(has_zero & (highest < 0), 0, highest),
            )
        step = total / max(self.rows, 1)
        scatter = np.maximum(squares - total * step, 0)
        return ColumnStatistics(self.rows, tables[0, moments.PIVOT] + step, scatter, lowest, highest, nonzero)

    def weighted_sums(
        self,
        weights: np.ndarray,
        dtype: np.dtype = DOUBLE,
        *,
        sums: bool = False,
        squares: int = 0,
        grams: int = 0,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """weights @ X if `sums`; and under the first few rows of weights, X**2 and the bordered X.T @ X.

        Only a Gram matrix's lower triangle is filled.
        """
        cost = self.costs.of_product_row(
            sums * len(weights) + squares, dtype
        ) + grams * self.costs.of_gram_row(dtype)
        plan = self.plan(
            dtype, len(weights), cost, height=128 if grams and not self.is_sparse and self.columns > 64 else 0
        )
        parts, size = plan.parts, self.columns + 1
        outputs = (
            self.class_major((parts, sums * len(weights), self.columns), dtype),
            self.class_major((parts, squares, self.columns), dtype),
            padded((parts * grams, size, size), dtype),
        )
        for call in plan.calls(self.order, self.rows):
            begin, end = call[3:5]
            extended = np.zeros((len(weights), end - begin + VECTOR_BYTES // dtype.itemsize), dtype)
            extended[:, : end - begin] = weights[:, begin:end]
            moments.weighted_sums[plan.key](*call, extended, *outputs)
        return merged(outputs[0]), merged(outputs[1]), merged(outputs[2].reshape(parts, grams, size, size))
