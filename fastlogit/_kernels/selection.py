"""Which rows of X a block holds."""

from typing import Any, NamedTuple

from .simd import Pointer, Value, Variable, at, emitter, loop, when, where


class Selection(NamedTuple):
    """Entries `start` to `start + count` of a list of rows, or without a list, those rows themselves."""

    order: Pointer
    is_listed: Any
    start: Any
    count: Any


@emitter
def row_at(rows: Selection, i: Any) -> Value:
    row = Variable(rows.start + i)
    with when(rows.is_listed):
        row.value = rows.order[row.value]
    return row.value


@emitter
def select(order: Any, start: Any, count: Any) -> Selection:
    """Listed rows that happen to follow each other, as in an unshuffled fold, can be read in place."""
    first, is_listed = Variable(start), Variable(order.shape[0] > 0)
    with when(is_listed.value), when(order.data[start + count - 1] - order.data[start] == count - 1):
        is_listed.value = False
        for i in loop(1, count - 1):
            is_listed.value |= order.data[start + i] != order.data[start] + i
        first.value = where(is_listed.value, start, order.data[start])
    return Selection(at(order), is_listed.value, first.value, count)
