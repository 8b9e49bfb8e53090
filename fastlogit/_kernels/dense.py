"""Dense rows of any dtype and layout: viewed in place where they can be, else packed block by block."""

from typing import Any, NamedTuple

from .panels import NOTHING_COMING, Coming, Panel, cell, flipped, window
from .selection import Selection
from .simd import (
    Pointer,
    Value,
    Variable,
    either,
    fma,
    invoke,
    lanes,
    load,
    load_part,
    loop,
    maximum,
    minimum,
    pointer_to,
    prefetch,
    splat,
    store,
    sum_lanes,
    when,
    where,
)  # fmt: skip


class Dense(NamedTuple):
    """Where a matrix lies, with steps in bytes, and the compiled routines that suit its dtype."""

    address: Any
    columns: Any
    row_step: Any
    column_step: Any
    item_size: Any
    is_native: Any  # whether kernels can read it in place
    pack: Any
    product: Any

    def fetch(self, rows: Selection, shift: Any, scale: Any, room: Panel) -> "DenseBlock":
        """The rows as (x - shift) * scale, laid out like `room`, and in it if need be."""
        size, by_column = room.data.bits // 8, room.row_step == 1
        first = self.address + rows.start * self.row_step
        is_readable = (self.is_native != 0) & ~rows.is_listed
        is_readable &= where(by_column, self.row_step, self.column_step) == size
        is_shifted, room = shift.shape[0] > 0, room._replace(rows=rows.count)
        is_readable &= is_shifted | (room.columns == self.columns)
        steps = self.row_step // size, self.column_step // size
        stored = Panel(pointer_to(first, room.data.element), rows.count, room.columns, *steps)
        with when(~is_readable):
            invoke(self.pack, None, self, rows, room)
        with when(is_shifted):
            source = where(is_readable, stored, room)._replace(columns=self.columns)
            _standardize(source, room, shift.data, scale.data)
        panel = where(is_readable & ~is_shifted, stored, room)
        streams = ~rows.is_listed & (self.column_step == self.item_size)
        streams &= self.row_step <= 2 * self.columns * self.item_size
        extent = rows.count * self.row_step
        half = where(streams, extent // 2, 0)
        return DenseBlock(panel, self.product, Coming(first + extent, first + extent + 64, half), half)

    def rows_coming(self, row: Value, other: Value) -> Coming:
        size = where(self.column_step == self.item_size, self.columns * self.item_size + 63, 0)
        return Coming(self.address + row * self.row_step, self.address + other * self.row_step, size)

    def prefetch_row(self, row: Value) -> None:
        with when(self.column_step == self.item_size):
            for offset in loop(0, minimum(self.columns * self.item_size + 63, 8192), 64):
                prefetch(self.address + row * self.row_step + offset)


class DenseBlock(NamedTuple):
    """Some rows, ready for products. The two products of a pass each prefetch half of the next block."""

    x: Panel
    product: Any
    coming: Coming
    turn: Any  # bytes from the first product's share of that to the second's

    def part(self, first: Value, count: Value) -> "DenseBlock":
        return self._replace(x=window(self.x, first, 0, count, self.x.columns), coming=NOTHING_COMING, turn=0)

    def awaiting(self, X: Dense, row: Value, other: Value) -> "DenseBlock":
        return self._replace(coming=X.rows_coming(row, other), turn=0)

    def _is_one_padded_row(self) -> Value:
        x = self.x
        return (x.rows == 1) & (x.column_step == 1) & (x.columns & (lanes(x.data) - 1) == 0)

    def add_scores(self, scores: Panel, coef: Panel, is_last: Any) -> None:
        with either(self._is_one_padded_row()) as (inline, tiled):
            with inline:
                for k in loop(0, coef.rows):
                    total = Variable(splat(0, coef.data))
                    for j in loop(0, coef.columns, lanes(coef.data)):
                        total.value = fma(load(cell(coef, k, 0) + j), load(self.x.data + j), total.value)
                    cell(scores, k, 0)[0] += sum_lanes(total.value)
            with tiled:
                coming = self.coming._replace(size=self.coming.size + self.turn * is_last)
                invoke(self.product, scores, coef, flipped(self.x), coming)

    def add_weighted(self, sums: Panel, weights: Panel) -> None:
        with either(self._is_one_padded_row()) as (inline, tiled):
            with inline:
                for k in loop(0, sums.rows):
                    weight, row = cell(weights, k, 0)[0], cell(sums, k, 0)
                    for j in loop(0, sums.columns, lanes(sums.data)):
                        store(row + j, fma(weight, load(self.x.data + j), load(row + j)))
            with tiled:
                first, second, size = self.coming
                invoke(self.product, sums, weights, self.x, (first + self.turn, second + self.turn, size))

    def add_squares(self, sums: Panel, weights: Panel, spare: Panel) -> None:
        squares = self._mapped(spare, lambda x, *_: x * x, lambda x, *_: x * x)
        invoke(self.product, sums, weights, squares, NOTHING_COMING)

    def add_gram(self, gram: Panel, weights: Pointer, spare: Panel) -> None:
        x = self.x
        scaled = self._mapped(spare, lambda v, row: v * weights[row], lambda v, row: v * load(weights + row))
        height = where(x.columns > 256, 24, 6)
        for first in loop(0, x.columns, height):
            rows = minimum(height, x.columns - first)
            least = where(x.row_step == 1, first + rows, maximum(first + rows, lanes(weights)))
            reach = minimum(least, x.columns)
            strip = window(gram, first, 0, rows, reach), window(flipped(scaled), first, 0, rows, x.rows)
            invoke(self.product, *strip, x._replace(columns=reach), NOTHING_COMING)

    def add_inner_products(self, inner: Panel) -> None:
        invoke(self.product, inner, self.x, flipped(self.x), self.coming)

    def _mapped(self, target: Panel, along_row: Any, along_column: Any) -> Panel:
        x, target = self.x, target._replace(rows=self.x.rows, columns=self.x.columns)
        _map(x, target, lambda v, i, _: along_row(v, i), lambda v, i, _: along_column(v, i))
        return target


def _map(source: Panel, target: Panel, along_row: Any, along_column: Any) -> None:
    """target = f(source), a vector at a time. Whole vectors are written, into the target's padding."""
    width = lanes(source.data)
    with either(target.row_step == 1) as (by_column, by_row):
        with by_column:
            for j in loop(0, source.columns):
                for i in loop(0, source.rows, width):
                    vector = load_part(cell(source, 0, j) + i, source.rows - i, 0)
                    store(cell(target, 0, j) + i, along_column(vector, i, j))
        with by_row:
            for i in loop(0, source.rows):
                for j in loop(0, source.columns, width):
                    vector = load_part(cell(source, i, 0) + j, source.columns - j, 0)
                    store(cell(target, i, 0) + j, along_row(vector, i, j))


def _standardize(source: Panel, target: Panel, shift: Pointer, scale: Pointer) -> None:
    def along_row(x: Value, _: Value, j: Value) -> Value:
        return (x - load_part(shift + j, source.columns - j, 0)) * load_part(scale + j, source.columns - j, 0)

    _map(source, target, along_row, lambda x, _, j: (x - shift[j]) * scale[j])
