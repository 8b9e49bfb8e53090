"""Copies dense rows of any dtype and layout into a small buffer of floats."""

from typing import Any

import numpy as np

from .dense import Dense
from .jit import linked
from .panels import Panel, cell, split_columns
from .selection import Selection, row_at
from .signatures import DenseData, Matrix, Rows, Stored
from .simd import (
    REGISTER_BYTES,
    Pointer,
    Value,
    address,
    decode,
    either,
    emitter,
    loop,
    minimum,
    pointer_to,
    shuffle,
    store,
    when,
    where,
)

AHEAD_BYTES = 2048  # of listed rows, which the processor cannot foresee


def _convert_run(
    dtype: np.dtype, source: Value, step: Value, count: Value, target: Pointer, stride: Any
) -> None:
    width = 8 * REGISTER_BYTES // target.bits
    is_long, size = (count >= width) & (stride == 1), dtype.itemsize
    for spacing in 1, 2:  # every other number is a column of two, or the real part of a complex array
        with when(is_long & (step == spacing * size)):
            for i in loop(0, count, width):
                start = minimum(i, count - width)
                first = source + start * (spacing * size)
                vector = decode(first, dtype, target.element, width)
                if spacing == 2:  # the second read ends on the last number wanted
                    second = decode(first + (width - 1) * size, dtype, target.element, width)
                    vector = shuffle(vector, second, [*range(0, width, 2), *range(width + 1, 2 * width, 2)])
                store(target + start, vector)
    with when(~is_long | ((step != size) & (step != 2 * size))):
        for i in loop(0, count):
            target[i * stride] = decode(source + i * step, dtype, target.element)


def _turn(dtype: np.dtype, X: Dense, first: Value, room: Panel, to_columns: Value) -> None:
    """Copy rows that lie one way into a room that lies the other."""
    size, staged = room.data.bits // 8, cell(room, 0, room.columns)
    with when(X.is_native == 0):  # a room that lies by column has as much again behind it
        _convert_run(dtype, first, X.column_step, room.rows * X.columns, staged, 1)
    source = pointer_to(where(X.is_native != 0, first, address(staged)), room.data.element)
    by_row = room.rows, X.columns, where(X.is_native != 0, X.row_step // size, X.columns), room.column_step
    by_column = X.columns, room.rows, X.column_step // size, room.row_step
    rows, columns, step, room_step = (where(to_columns, *p) for p in zip(by_row, by_column, strict=True))
    split_columns(Panel(source, rows, columns, step, 1), room.data, room_step)


@emitter
def _pack(dtype: np.dtype, X: Dense, rows: Selection, room: Panel) -> None:
    first, size, is_native = X.address + rows.start * X.row_step, dtype.itemsize, X.is_native != 0
    by_column = (room.row_step == 1) & ~rows.is_listed
    to_columns = by_column & (X.column_step == size) & (is_native | (X.row_step == X.columns * size))
    to_rows = ~by_column & ~rows.is_listed & (X.row_step == size) & is_native & (room.column_step == 1)
    with either((to_columns & (X.row_step != size)) | (to_rows & (rows.count >= 4))) as (turned, copied):
        with turned:
            _turn(dtype, X, first, room._replace(rows=rows.count), by_column)
        with copied, either(by_column) as (columnwise, rowwise):
            with columnwise:
                for j in loop(0, X.columns):
                    source = first + j * X.column_step
                    _convert_run(dtype, source, X.row_step, rows.count, cell(room, 0, j), 1)
            with rowwise:
                ahead = minimum(AHEAD_BYTES // (X.columns * size) + 2, 12)
                ahead = where(rows.is_listed & (rows.count > 16), ahead, rows.count)
                for i in loop(0, rows.count):
                    with when(i + ahead < rows.count):
                        X.prefetch_row(row_at(rows, i + ahead))
                    source = X.address + row_at(rows, i) * X.row_step
                    _convert_run(dtype, source, X.column_step, X.columns, cell(room, i, 0), room.column_step)


@linked
def pack(dtype: Stored, X: DenseData, rows: Rows, room: Matrix) -> None:
    """Copy rows into `room`, converting them from `dtype`."""
    _pack(dtype, X, rows, room)
