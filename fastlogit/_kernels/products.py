"""Matrix products on register tiles, in the two forms that between them serve every layout."""

from collections.abc import Iterator
from typing import Any

from .jit import kernel, linked
from .panels import NOTHING_COMING, Coming, Panel, cell, panel_of, window
from .signatures import Linked, Matrix, Stretches, Strided2, Team
from .simd import (
    REGISTER_BYTES,
    REGISTERS,
    Value,
    Variable,
    address,
    either,
    emitter,
    fma,
    fork,
    invoke,
    lane_numbers,
    lanes,
    load,
    load_part,
    loop,
    maximum,
    minimum,
    pointer_to,
    prefetch,
    quotient,
    splat,
    stack,
    store,
    store_part,
    sums_of_lanes,
    when,
    where,
)  # fmt: skip

TALLEST = REGISTERS * 3 // 8  # rows of a tile; by two registers, it leaves a quarter of them for operands
DOT_DEPTH_BYTES = 2048  # of each row at a time, so that a tile's rows stay in the first cache
SHALLOW, DEEP = 16, 128  # rows of the right-hand matrix at a time
CACHED_BYTES = 2**17  # of the right-hand matrix at a time


class _Stream:
    """Prefetches bit by bit, so that memory arrives while the arithmetic runs. A burst would be dropped."""

    def __init__(self, coming: Coming, steps: Value) -> None:
        self._next, self._other = Variable(coming.first), Variable(coming.second)
        most = where(coming.second == coming.first + 64, 128, 64)  # on one stretch, they take turns
        self._step = minimum(quotient(2 * coming.size, maximum(steps, 1)) + (coming.size > 0), most)

    def advance(self) -> None:
        prefetch(self._next.value)
        self._next.value, self._other.value = self._other.value, self._next.value + self._step


class _Strips:
    """Rows cut into strips of nearly equal height. Iterating emits the code for each height."""

    def __init__(self, rows: Value) -> None:
        self.count = (rows + TALLEST - 1) // TALLEST
        self._least = quotient(rows, maximum(self.count, 1))
        self._taller = rows - self._least * self.count

    def __iter__(self) -> Iterator[tuple[Value, int]]:
        for strip in loop(0, self.count):
            for height in range(1, TALLEST + 1):
                with when(self._least + (strip < self._taller) == height):
                    yield strip * self._least + minimum(strip, self._taller), height


def _outer_tile(
    c: Panel, a: Panel, b: Panel, height: int, width: int, repeated: Value, stream: _Stream
) -> None:
    """Vectors run along the rows of b and c. The first `repeated` columns belong to the tile before."""
    sums = [Variable(splat(0, c.data, width)) for _ in range(height)]
    for k in loop(0, a.columns):
        stream.advance()
        row = load(cell(b, k, 0), width)
        for i, total in enumerate(sums):
            total.value = fma(cell(a, i, k)[0], row, total.value)
    with when(repeated > 0, likely=False):
        for total in sums:
            total.value = where(lane_numbers(total.value) < repeated, 0, total.value)
    for i, total in enumerate(sums):
        store(cell(c, i, 0), load(cell(c, i, 0), width) + total.value)


def _outer(c: Panel, a: Panel, b: Panel, stream: _Stream) -> None:
    """A short c takes few rows of b at a time, which stream from memory. A tall c repays copying them."""
    is_tall, narrow = c.rows > 12, 16 * REGISTER_BYTES // c.data.bits
    width, copy = where(c.rows <= 2, lanes(c.data), narrow), stack(c.data, DEEP * narrow)
    depth = where(is_tall | (b.row_step * (c.data.bits // 8) < 1024), DEEP, SHALLOW)
    strips = _Strips(c.rows)
    for k in loop(0, a.columns, depth):
        inner = minimum(depth, a.columns - k)
        for column in loop(0, c.columns, width):
            start = minimum(column, c.columns - width)  # the last tile moves back to fit
            with when(is_tall):
                for i in loop(0, inner):
                    store(copy + i * narrow, load(cell(b, k + i, 0) + start, narrow))
                    prefetch(cell(b, k + i, 0) + start + 2 * narrow)
            source = pointer_to(where(is_tall, address(copy), address(cell(b, k, 0) + start)), copy.element)
            right = Panel(source, inner, width, where(is_tall, narrow, b.row_step), 1)
            for first, height in strips:
                tile = window(c, first, start, height, width), window(a, first, k, height, inner), right
                _outer_tile(*tile, height, lanes(c.data) if height <= 2 else narrow, column - start, stream)


def _narrow_outer(c: Panel, a: Panel, b: Panel) -> None:
    for i in loop(0, c.rows):
        total = Variable(load_part(cell(c, i, 0), c.columns, 0))
        for k in loop(0, a.columns):
            total.value = fma(cell(a, i, k)[0], load_part(cell(b, k, 0), c.columns, 0), total.value)
        store_part(cell(c, i, 0), c.columns, total.value)


def _dot_strip(
    c: Panel, a: Panel, b: Panel, first: Value, height: int, is_far: Value, stream: _Stream
) -> None:
    """Vectors run along the shared axis. The last tile repeats a column of b, and drops the repeat.

    If b `is_far` from the cache, each tile prefetches for the next.
    """
    width, count = 8 * REGISTER_BYTES // c.data.bits, 4 if height <= 2 else 2
    whole, totals = a.columns & -width, stack(c.data, count * height + width)
    for column in loop(0, c.columns, count):
        sums = [[Variable(splat(0, c.data, width)) for _ in range(count)] for _ in range(height)]
        lefts = [cell(a, first + i, 0) for i in range(height)]
        rights = [cell(b, 0, minimum(column + j, c.columns - 1)) for j in range(count)]
        for k in loop(0, where(is_far, whole, 0), 512 // c.data.bits):
            for right in rights:
                prefetch(right + (count * b.column_step + k))
        for k in loop(0, whole, width):
            stream.advance()
            _multiply_all(sums, lefts, rights, lambda start, k=k: load(start + k, width))
        with when(whole < a.columns):
            rest = a.columns & (width - 1)
            _multiply_all(
                sums, lefts, rights, lambda start, rest=rest: load_part(start + whole, rest, 0, width)
            )
        for group, vector in enumerate(sums_of_lanes([row[j].value for j in range(count) for row in sums])):
            store(totals + group * width, vector)
        for j in range(count):
            with when(column + j < c.columns):
                for i in range(height):
                    cell(c, first + i, column + j)[0] += totals[j * height + i]


def _multiply_all(sums: list[list[Variable]], lefts: list[Any], rights: list[Any], read: Any) -> None:
    vectors = [read(right) for right in rights]
    for row, left in zip(sums, map(read, lefts), strict=True):
        for total, right in zip(row, vectors, strict=True):
            total.value = fma(left, right, total.value)


def _dot(c: Panel, a: Panel, b: Panel, stream: _Stream) -> None:
    """Take b in pieces that stay in the second cache while every strip of a passes over them."""
    size = c.data.bits // 8
    layers = where(c.rows <= 2, 1, (a.columns * size + DOT_DEPTH_BYTES - 1) // DOT_DEPTH_BYTES)
    depth = maximum((quotient(a.columns, maximum(layers, 1)) + 16) & -16, 16)
    span, strips = maximum(quotient(CACHED_BYTES // size, depth) & -4, 4), _Strips(c.rows)
    is_far = (layers > 1) & (b.rows * b.columns * size > 2 * CACHED_BYTES)
    for k in loop(0, a.columns, depth):
        for column in loop(0, c.columns, span):
            inner, columns = minimum(depth, a.columns - k), minimum(span, c.columns - column)
            piece = window(c, 0, column, c.rows, columns), window(a, 0, k, c.rows, inner)
            right = window(b, k, column, inner, columns)
            for first, height in strips:
                _dot_strip(*piece, right, first, height, is_far & (first == 0), stream)


@emitter
def _add_product(c: Panel, a: Panel, b: Panel, coming: Coming) -> None:
    step = where(c.rows <= 2, 4, 2) * (8 * REGISTER_BYTES // c.data.bits)
    stream = _Stream(coming, (c.rows + TALLEST - 1) // TALLEST * c.columns * a.columns // step)
    is_rank_one = (a.columns == 1) & (b.column_step == 1) & (c.column_step == 1)  # lies both ways
    with either((a.column_step == 1) & (b.row_step == 1) & ~is_rank_one) as (dot, outer):
        with dot:
            _dot(c, a, b, stream)
        with outer, either(c.columns < lanes(c.data)) as (narrow, wide):
            with narrow:
                _narrow_outer(c, a, b)
            with wide:
                _outer(c, a, b, stream)


@linked
def add_product(c: Matrix, a: Matrix, b: Matrix, coming: Stretches) -> None:
    """c += a @ b, prefetching what is `coming`.

    Either a's rows and b's columns are contiguous, or b's rows and c's are.
    """
    _add_product(c, a, b, coming)


@kernel
def multiply(team: Team, product: Linked, c: Strided2, a: Strided2, b: Strided2) -> None:
    """c += a @ b, with the team sharing out the columns. Layouts are as for `add_product`."""
    _, start, stop = fork(team, c.shape[1])
    left, rows = panel_of(a), c.shape[0]
    target = window(panel_of(c), 0, start, rows, stop - start)
    right = window(panel_of(b), 0, start, b.shape[0], stop - start)
    invoke(product, target, left, right, NOTHING_COMING)
