"""Which rows of X a block holds."""

from typing import Any, NamedTuple

from .simd import Pointer, Value, Variable, at, emitter, when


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
    return Selection(at(order), order.shape[0] > 0, start, count)
