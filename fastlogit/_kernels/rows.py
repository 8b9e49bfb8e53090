"""What model kernels may do with rows, whatever their storage."""

from typing import Any

from .panels import Panel
from .selection import Selection
from .simd import Pointer, Variable, emitter, when


@emitter
def fetch(X: Any, rows: Selection, shift: Any, scale: Any, room: Panel) -> Any:
    """A block of rows. Dense ones come as (x - shift) * scale, laid out like `room`."""
    return X.fetch(rows, shift, scale, room)


@emitter
def prefetch_row(X: Any, row: Any) -> None:
    X.prefetch_row(row)


@emitter
def part_of(block: Any, first: Any, count: Any) -> Any:
    return block.part(first, count)


@emitter
def awaiting(block: Any, X: Any, order: Any, position: Any) -> Any:
    """The block, set to prefetch two rows of `order` during a product."""
    row, other = Variable(position * 0), Variable(position * 0)
    with when(position + 1 < order.shape[0]):
        row.value, other.value = order.data[position], order.data[position + 1]
    return block.awaiting(X, row.value, other.value)


@emitter
def add_scores(block: Any, scores: Panel, coef: Panel, is_last: Any) -> None:
    """scores += coef @ X.T. `is_last` says that no other product will use this block."""
    block.add_scores(scores, coef, is_last)


@emitter
def add_weighted(block: Any, sums: Panel, weights: Panel) -> None:
    """sums += weights @ X"""
    block.add_weighted(sums, weights)


@emitter
def add_squares(block: Any, sums: Panel, weights: Panel, spare: Panel) -> None:
    """sums += weights @ X**2"""
    block.add_squares(sums, weights, spare)


@emitter
def add_gram(block: Any, gram: Panel, weights: Pointer, spare: Panel) -> None:
    """gram += X.T @ diag(weights) @ X. Only the lower triangle means anything."""
    block.add_gram(gram, weights, spare)


@emitter
def add_inner_products(block: Any, inner: Panel) -> None:
    """inner += X @ X.T"""
    block.add_inner_products(inner)
