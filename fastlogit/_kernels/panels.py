"""Two-dimensional views that cost nothing to make, and their transposition."""

from typing import Any, NamedTuple

from .simd import (
    REGISTER_BYTES,
    Pointer,
    Value,
    concatenate,
    emitter,
    lanes,
    load,
    loop,
    minimum,
    shuffle,
    stack,
    store,
    when,
    where,
)  # fmt: skip

TILE_ROWS = 128


class Panel(NamedTuple):
    """Element (i, j) is at `data + i * row_step + j * column_step`."""

    data: Pointer
    rows: Any
    columns: Any
    row_step: Any
    column_step: Any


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


@emitter
def new_tile(model: Pointer) -> Pointer:
    """Room on the stack for TILE_ROWS vectors."""
    return stack(model, TILE_ROWS * lanes(model))


def _columns_of(source: Panel, row: Value, column: Value, height: int, width: int) -> list[Value]:
    """The columns of a height x width patch. Shuffles stay within 128-bit groups, where they are cheap."""
    group = 128 // source.data.bits
    per_group = group // width
    vectors = []
    for first in range(0, group, per_group):
        picked = [base + first + i for base in range(0, height, group) for i in range(per_group)]
        vectors.append(concatenate([load(cell(source, row + i, column), width) for i in picked]))
    for _ in range(width.bit_length() - 1):
        vectors = [
            shuffle(a, b, [side + base + i for base in range(0, height, group) for side in (0, height)
                           for i in range(parity, group, 2)])
            for parity in (0, 1)
            for a, b in zip(vectors[::2], vectors[1::2], strict=True)
        ]  # fmt: skip
    return vectors


def _rows_to(target: Panel, row: Value, column: Value, vectors: list[Value]) -> None:
    """The inverse of `_columns_of`."""
    height, width, group = vectors[0].lanes, len(vectors), 128 // target.data.bits
    for _ in range(width.bit_length() - 1):
        vectors = [
            shuffle(a, b, [side + base + half + i for base in range(0, height, group)
                           for i in range(group // 2) for side in (0, height)])
            for a, b in zip(vectors[: width // 2], vectors[width // 2 :], strict=True)
            for half in (0, group // 2)
        ]  # fmt: skip
    for i in range(height):
        base, within = i - i % group, i % group * width
        vector, first = vectors[within // group], base + within % group
        store(cell(target, row + i, column), shuffle(vector, vector, range(first, first + width)))


def _for_patches(rows: Panel, move_patch: Any, move_element: Any) -> None:
    """Cover a row-major panel with patches. Those at the edges overlap their neighbours."""
    height, widest = 8 * REGISTER_BYTES // rows.data.bits, 128 // rows.data.bits
    width = where(rows.rows < height, 0, minimum(rows.columns, widest) & -2)
    for static_width in range(2, widest + 1, 2):
        with when(width == static_width):
            for row in loop(0, rows.rows, height):
                for column in loop(0, rows.columns, static_width):
                    corner = minimum(row, rows.rows - height), minimum(column, rows.columns - static_width)
                    move_patch(*corner, height, static_width)
    with when(width == 0):
        for column in loop(0, rows.columns):
            for row in loop(0, rows.rows):
                move_element(row, column)


@emitter
def split_columns(source: Panel, target: Pointer, step: Any) -> None:
    """Copy each column j of a row-major panel to `target + j * step`."""
    source = source._replace(column_step=1)

    def move_patch(row: Value, column: Value, height: int, width: int) -> None:
        for j, vector in enumerate(_columns_of(source, row, column, height, width)):
            store(target + ((column + j) * step + row), vector)

    def move_element(row: Value, column: Value) -> None:
        target[column * step + row] = cell(source, row, column)[0]

    _for_patches(source, move_patch, move_element)


@emitter
def join_columns(source: Pointer, step: Any, target: Panel) -> None:
    """The inverse of `split_columns`."""
    target = target._replace(column_step=1)

    def move_patch(row: Value, column: Value, height: int, width: int) -> None:
        vectors = [load(source + ((column + j) * step + row), height) for j in range(width)]
        _rows_to(target, row, column, vectors)

    def move_element(row: Value, column: Value) -> None:
        cell(target, row, column)[0] = source[column * step + row]

    _for_patches(target, move_patch, move_element)
