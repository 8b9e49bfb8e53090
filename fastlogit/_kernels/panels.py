"""Two-dimensional views that cost nothing to make, and their transposition."""

from typing import Any, NamedTuple

from .simd import (
    REGISTER_BYTES,
    Pointer,
    Value,
    concatenate,
    emitter,
    load,
    loop,
    minimum,
    shuffle,
    store,
    when,
)  # fmt: skip

LONGEST_SHORT_ROW = 4


class Panel(NamedTuple):
    """Element (i, j) is at `data + i * row_step + j * column_step`."""

    data: Pointer
    rows: Any
    columns: Any
    row_step: Any
    column_step: Any


class Coming(NamedTuple):
    """Two stretches of memory for a product to prefetch: their addresses, and the bytes in each."""

    first: Any
    second: Any
    size: Any


NOTHING_COMING = Coming(0, 0, 0)


@emitter
def packed(data: Pointer, rows: Any, columns: Any) -> Panel:
    return Panel(data, rows, columns, columns, 1)


@emitter
def panel_of(array: Any) -> Panel:
    return Panel(array.data, *array.shape, *array.steps)


@emitter
def layer_of(array: Any, layer: Any) -> Panel:
    """array[layer] of a 3-D array."""
    return Panel(array.data + layer * array.steps[0], *array.shape[1:], *array.steps[1:])


@emitter
def flipped(panel: Panel) -> Panel:
    """The transposed view."""
    return Panel(panel.data, panel.columns, panel.rows, panel.column_step, panel.row_step)


@emitter
def cell(panel: Panel, row: Any, column: Any) -> Pointer:
    return panel.data + (row * panel.row_step + column * panel.column_step)


@emitter
def window(panel: Panel, row: Any, column: Any, rows: Any, columns: Any) -> Panel:
    return Panel(cell(panel, row, column), rows, columns, panel.row_step, panel.column_step)


def _columns_of(source: Panel, row: Value, column: Value, height: int) -> list[Value]:
    """The columns of a patch that is one 128-bit group wide. Shuffles within such groups are cheap."""
    group = 128 // source.data.bits
    vectors = [
        concatenate([load(cell(source, row + i, column), group) for i in range(first, height, group)])
        for first in range(group)
    ]
    for _ in range(group.bit_length() - 1):
        vectors = [
            shuffle(a, b, [side + base + i for base in range(0, height, group) for side in (0, height)
                           for i in range(parity, group, 2)])
            for parity in (0, 1)
            for a, b in zip(vectors[::2], vectors[1::2], strict=True)
        ]  # fmt: skip
    return vectors


def _rows_to(target: Panel, row: Value, column: Value, vectors: list[Value]) -> None:
    """The inverse of `_columns_of`."""
    height, group = vectors[0].lanes, len(vectors)
    for _ in range(group.bit_length() - 1):
        vectors = [
            shuffle(a, b, [side + base + half + i for base in range(0, height, group)
                           for i in range(group // 2) for side in (0, height)])
            for a, b in zip(vectors[: group // 2], vectors[group // 2 :], strict=True)
            for half in (0, group // 2)
        ]  # fmt: skip
    for i in range(height):
        vector, first = vectors[i % group], i - i % group
        store(cell(target, row + i, column), shuffle(vector, vector, range(first, first + group)))


def _for_patches(rows: Panel, move_rows: Any, move_patch: Any, move_element: Any) -> None:
    """Cover a row-major panel with patches. Those at the edges overlap their neighbours.

    Short rows that follow each other are moved whole, and others a 128-bit group at a time.
    """
    height, group = 8 * REGISTER_BYTES // rows.data.bits, 128 // rows.data.bits
    is_short = (rows.columns <= LONGEST_SHORT_ROW) & (rows.row_step == rows.columns)
    is_scalar = (rows.rows < height) | (~is_short & (rows.columns < group))
    for width in range(1, LONGEST_SHORT_ROW + 1):
        with when(~is_scalar & is_short & (rows.columns == width)):
            for row in loop(0, rows.rows, height):
                move_rows(minimum(row, rows.rows - height), height, width)
    with when(~is_scalar & ~is_short):
        for row in loop(0, rows.rows, height):
            for column in loop(0, rows.columns, group):
                move_patch(minimum(row, rows.rows - height), minimum(column, rows.columns - group), height)
    with when(is_scalar):
        for column in loop(0, rows.columns):
            for row in loop(0, rows.rows):
                move_element(row, column)


@emitter
def split_columns(source: Panel, target: Pointer, step: Any) -> None:
    """Copy each column j of a row-major panel to `target + j * step`."""
    source = source._replace(column_step=1)

    def move_rows(row: Value, height: int, width: int) -> None:
        rows = load(source.data + row * width, height * width)
        for j in range(width):
            store(target + (j * step + row), shuffle(rows, rows, range(j, height * width, width)))

    def move_patch(row: Value, column: Value, height: int) -> None:
        for j, vector in enumerate(_columns_of(source, row, column, height)):
            store(target + ((column + j) * step + row), vector)

    def move_element(row: Value, column: Value) -> None:
        target[column * step + row] = cell(source, row, column)[0]

    _for_patches(source, move_rows, move_patch, move_element)


@emitter
def join_columns(source: Pointer, step: Any, target: Panel) -> None:
    """The inverse of `split_columns`."""
    target = target._replace(column_step=1)

    def move_rows(row: Value, height: int, width: int) -> None:
        columns = [load(source + (j * step + row), height) for j in range(width)]
        joined = concatenate(columns + columns[:1] * (LONGEST_SHORT_ROW - width))
        picks = [j * height + i for i in range(height) for j in range(width)]
        store(target.data + row * width, shuffle(joined, joined, picks))

    def move_patch(row: Value, column: Value, height: int) -> None:
        vectors = [load(source + ((column + j) * step + row), height) for j in range(128 // source.bits)]
        _rows_to(target, row, column, vectors)

    def move_element(row: Value, column: Value) -> None:
        cell(target, row, column)[0] = source[column * step + row]

    _for_patches(target, move_rows, move_patch, move_element)
