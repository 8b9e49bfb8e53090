"""CSR rows, with the same operations as dense ones. Indices may be unsorted or repeated.

Coefficients and their sums keep the classes of one column together.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from .panels import Panel, cell
from .selection import Selection, row_at
from .simd import (
    Pointer,
    Value,
    Variable,
    either,
    fma,
    lanes,
    like,
    load,
    loop,
    minimum,
    prefetch,
    splat,
    stack,
    store,
    when,
    where,
    widen_index,
)  # fmt: skip

AHEAD = 512  # entries


class Csr(NamedTuple):
    values: Any
    indices: Any
    indptr: Any

    def fetch(self, rows: Selection, shift: Any, scale: Any, room: Panel) -> "CsrBlock":
        return CsrBlock(self.values.data, self.indices.data, self.indptr.data, rows)

    def prefetch_row(self, row: Value) -> None:
        start, stop = (widen_index(self.indptr.data[row + end]) for end in (0, 1))
        for entry in loop(start, minimum(stop + 7, start + 256), 8):
            prefetch(self.values.data + entry)
            prefetch(self.indices.data + entry)


def _class_groups(classes: Value, model: Pointer) -> Iterator[tuple[Value, int]]:
    """Cover the classes with whole vectors, then halves, quarters and so on, to avoid masked stores."""
    width = lanes(model)
    for first in loop(0, classes & -width, width):
        yield first, width
    while width := width // 2:
        with when(classes & width != 0):
            yield classes & (-2 * width), width


class CsrBlock(NamedTuple):
    values: Pointer
    indices: Pointer
    indptr: Pointer
    rows: Selection

    def part(self, first: Value, count: Value) -> "CsrBlock":
        return self._replace(rows=self.rows._replace(start=self.rows.start + first, count=count))

    def awaiting(self, X: Csr, row: Value, other: Value) -> "CsrBlock":
        return self

    def spans(self) -> Iterator[tuple[Value, Value, Value]]:
        """Emit a loop over each row's place in the block, and its first and last entries."""
        for i in loop(0, self.rows.count):
            row = row_at(self.rows, i)
            yield i, widen_index(self.indptr[row]), widen_index(self.indptr[row + 1])

    def add_scores(self, scores: Panel, coef: Panel, is_last: Any) -> None:
        spilled = stack(coef.data, lanes(coef.data))
        for i, start, stop in self.spans():
            for first, width in _class_groups(coef.rows, coef.data):
                store(spilled, self._dot(start, stop, coef.data + first, coef.column_step, width))
                for k in loop(0, width):
                    cell(scores, first + k, i)[0] += spilled[k]

    def _runs(self, start: Value, stop: Value, length: int) -> Iterator[list[tuple[Value, Value]]]:
        """Emit loops over the entries' columns and values, `length` at a time and then singly.

        Reading a run before acting on it keeps the reads from waiting for the writes.
        """
        rest = stop - ((stop - start) & (length - 1))
        for first, last, count in (start, rest, length), (rest, stop, 1):
            for entry in loop(first, last, count):
                if count > 1:
                    prefetch(self.values + entry + AHEAD)
                    prefetch(self.indices + entry + AHEAD)
                yield [(widen_index(self.indices[entry + i]), self.values[entry + i]) for i in range(count)]

    def _dot(self, start: Value, stop: Value, coef: Pointer, step: Value, width: int) -> Value:
        sums = [Variable(splat(0, coef, width)) for _ in range(4 if width == 1 else 2)]
        for run in self._runs(start, stop, len(sums)):
            for total, (column, value) in zip(sums, run, strict=False):
                total.value = fma(value, load(coef + column * step, width), total.value)
        return sum((total.value for total in sums[1:]), sums[0].value)

    def add_weighted(self, sums: Panel, weights: Panel, power: int = 1) -> None:
        gathered = stack(sums.data, lanes(sums.data))
        for i, start, stop in self.spans():
            for first, width in _class_groups(sums.rows, sums.data):
                for k in loop(0, width):
                    gathered[k] = cell(weights, first + k, i)[0]
                weight = load(gathered, width)
                for run in self._runs(start, stop, 4 if width == 1 else 2):
                    for column, stored in run:
                        target, value = sums.data + first + column * sums.column_step, like(stored, sums.data)
                        term = value if power == 1 else value * value
                        store(target, fma(term, weight, load(target, width)))

    def add_squares(self, sums: Panel, weights: Panel, spare: Panel) -> None:
        self.add_weighted(sums, weights, power=2)

    def add_gram(self, gram: Panel, weights: Pointer, spare: Panel) -> None:
        for i, start, stop in self.spans():
            for entry in loop(start, stop):
                a, scaled = widen_index(self.indices[entry]), weights[i] * like(self.values[entry], weights)
                cell(gram, a, a)[0] += scaled * self.values[entry]
                for earlier in loop(start, entry):
                    b, term = widen_index(self.indices[earlier]), scaled * self.values[earlier]
                    with either(b < a, likely=True) as (ordered, unordered):
                        with ordered:
                            (gram.data + a * gram.row_step)[b] += term
                        with unordered:
                            cell(gram, b, a)[0] += where(a == b, term + term, term)

    def add_inner_products(self, inner: Panel) -> None:
        """Never needed: sparse rows take their steps one at a time."""
