"""Sums over the columns of X that involve no model."""

from typing import Any

from .dense import DenseBlock
from .jit import kernel
from .lines import prefetch_vector
from .model import add_bordered_gram
from .panels import Panel, cell, layer_of, packed, panel_of, window
from .rows import add_gram, add_squares, add_weighted, fetch
from .selection import select
from .signatures import Data, Indices, IndicesOut, Reals, Reals2, Strided2, Strided3, Team
from .simd import (
    REGISTER_BYTES,
    Pointer,
    Value,
    Variable,
    at,
    emitter,
    fma,
    fork,
    lanes,
    like,
    load,
    load_part,
    loop,
    maximum,
    minimum,
    prefetch,
    store,
    where,
)  # fmt: skip

# The rows of a table of statistics. Sums are of x - pivot, and for CSR only stored entries are seen.
SUM, SQUARES, LOWEST, HIGHEST, NONZERO, PIVOT = range(6)


def _updated(stats: list[Any], x: Value, pivot: Value) -> list[Value]:
    step = x - pivot
    total, squares, lowest, highest, nonzero = stats
    nonzero += where(x != 0, like(1, x), 0)
    return [total + step, fma(step, step, squares), minimum(x, lowest), maximum(x, highest), nonzero]


def _dense_statistics(block: DenseBlock, table: Panel) -> None:
    """The table's rows are padded, so that whole vectors can be read and written."""
    x, width = block.x, 16 * REGISTER_BYTES // table.data.bits
    ahead = Variable(block.coming.first)
    for j in loop(0, x.columns, width):
        stats = [Variable(load(cell(table, row, j), width)) for row in range(PIVOT)]
        pivot = load(cell(table, PIVOT, j), width)
        for i in loop(0, x.rows):
            prefetch(ahead.value)
            ahead.value += 64
            vector = load_part(cell(x, i, 0) + j, x.columns - j, 0, width)
            updated = _updated([stat.value for stat in stats], vector, pivot)
            for stat, value in zip(stats, updated, strict=True):
                stat.value = value
        for row, stat in enumerate(stats):
            store(cell(table, row, j), stat.value)


@emitter
def _add_statistics(block: Any, table: Panel) -> None:
    if isinstance(block, DenseBlock):
        _dense_statistics(block, table)
        return
    for _, start, stop in block.spans():
        for entry in loop(start, stop):
            cells = [cell(table, row, block.indices[entry]) for row in range(PIVOT)]
            x = like(block.values[entry], table.data)
            updated = _updated([place[0] for place in cells], x, like(0, x))
            for place, value in zip(cells, updated, strict=True):
                place[0] = value


@kernel
def statistics(
    team: Team, X: Data, order: Indices, begin: int, end: int, shift: Reals, scale: Reals, rooms: Strided3,
    tables: Strided3,
) -> None:  # fmt: skip
    """Update each part's table of column statistics. The rooms lie by row."""
    part, start, stop = fork(team, end - begin)
    for first in range(begin + start, begin + stop, rooms.shape[1]):
        rows = select(order, first, min(rooms.shape[1], begin + stop - first))
        _add_statistics(fetch(X, rows, shift, scale, layer_of(rooms, 2 * part)), layer_of(tables, part))


@kernel
def weighted_sums(
    team: Team, X: Data, order: Indices, begin: int, end: int, shift: Reals, scale: Reals, rooms: Strided3,
    weights: Reals2, sums: Strided3,
) -> None:  # fmt: skip
    """Add weights @ X to each part's layer of `sums`."""
    part, start, stop = fork(team, end - begin)
    room = layer_of(rooms, 2 * part)
    for first in range(begin + start, begin + stop, room.rows):
        rows = select(order, first, min(room.rows, begin + stop - first))
        own = window(panel_of(weights), 0, first, len(weights), rows.count)
        add_weighted(fetch(X, rows, shift, scale, room), layer_of(sums, part), own)


@emitter
def _add_to_classes(
    block: Any, labels: Pointer, weights: Pointer, pivots: Panel, sums: Panel, room: Panel
) -> Any:
    """Add each weighted row, less its class's pivot, to its class's sum. Returns those differences."""
    if not isinstance(block, DenseBlock):
        for i in loop(0, block.rows.count):
            own = window(sums, labels[i], 0, 1, sums.columns)
            block.part(i, 1).add_weighted(own, packed(weights + i, 1, 1))
        return block
    x = block.x
    for i in loop(0, x.rows):
        pivot, total = cell(pivots, labels[i], 0), cell(sums, labels[i], 0)
        for j in loop(0, x.columns, lanes(pivot)):
            prefetch_vector(cell(x, i + x.rows, 0) + j)
            difference = load_part(cell(x, i, 0) + j, x.columns - j, 0) - load(pivot + j)
            store(cell(room, i, 0) + j, difference)
            store(total + j, fma(difference, weights[i], load(total + j)))
    return block._replace(x=room._replace(rows=x.rows))


@kernel
def class_sums(
    team: Team, X: Data, order: Indices, begin: int, end: int, shift: Reals, scale: Reals, rooms: Strided3,
    labels: Indices, weights: Reals, pivots: Strided2, sums: Strided3, scatter: Strided3, is_full: bool,
) -> None:  # fmt: skip
    """For each part, add up the rows less their classes' `pivots`: by class, and squared or as a Gram matrix.

    The rooms lie by row. `labels` and `weights` follow the order of the rows. Sparse rows take no pivots.
    """
    part, start, stop = fork(team, end - begin)
    room, spare, total = layer_of(rooms, 2 * part), layer_of(rooms, 2 * part + 1), layer_of(scatter, part)
    for first in range(begin + start, begin + stop, room.rows):
        rows, own = select(order, first, min(room.rows, begin + stop - first)), at(weights, first)
        block = fetch(X, rows, shift, scale, room)
        moved = _add_to_classes(block, at(labels, first), own, panel_of(pivots), layer_of(sums, part), room)
        if is_full:
            add_gram(moved, total, own, spare)
        else:
            add_squares(moved, total, packed(own, 1, rows.count), spare)


@kernel
def group_grams(
    team: Team, X: Data, order: Indices, begin: int, end: int, shift: Reals, scale: Reals, rooms: Strided3,
    groups: Indices, ends: Indices, weights: Reals, grams: Strided3, shared: Strided3, owners: IndicesOut,
) -> None:  # fmt: skip
    """Add each row to its group's bordered Gram matrix. A group's rows follow each other, up to its end.

    Every part but the first may share its first group with another. It adds that one to its own layer of
    `shared`, and names it in `owners`. `weights` ends with a vector of padding.
    """
    part, start, stop = fork(team, end - begin)
    room, spare, first = layer_of(rooms, 2 * part), layer_of(rooms, 2 * part + 1), begin + start
    while first < begin + stop:
        group = groups[first]
        rows = select(order, first, min(room.rows, min(begin + stop, ends[group]) - first))
        gram = layer_of(grams, group)
        if part and group == groups[begin + start]:
            gram, owners[part - 1] = layer_of(shared, part - 1), group
        add_bordered_gram(fetch(X, rows, shift, scale, room), gram, at(weights, first), rows.count, spare)
        first += rows.count
