"""Stacks of symmetric systems, without BLAS, whose threads would compete with ours.

A = L.T @ L is factored from the last row up. Rows then stay contiguous, and since the intercept comes
last, its elimination centres the other columns first.
"""

import math

from .jit import kernel
from .panels import NOTHING_COMING, cell, flipped, layer_of, packed, window
from .signatures import Linked, RealsOut2, Strided3, Team
from .simd import (
    Pointer,
    Value,
    Variable,
    at,
    emitter,
    fma,
    fork,
    invoke,
    lanes,
    load_part,
    loop,
    splat,
    store_part,
    sum_lanes,
)  # fmt: skip

BAND = 18  # rows that one product brings up to date


@emitter
def add_multiple(target: Pointer, factor: Value, source: Pointer, count: Value) -> None:
    for i in loop(0, count, lanes(target)):
        rest = count - i
        total = fma(load_part(source + i, rest, 0), factor, load_part(target + i, rest, 0))
        store_part(target + i, rest, total)


@emitter
def dot(a: Pointer, b: Pointer, count: Value) -> Value:
    total = Variable(splat(0, a))
    for i in loop(0, count, lanes(a)):
        total.value = fma(load_part(a + i, count - i, 0), load_part(b + i, count - i, 0), total.value)
    return sum_lanes(total.value)


@kernel
def factor(team: Team, product: Linked, matrices: Strided3, noise: float, scratch: RealsOut2) -> tuple[float]:
    """Replace each lower triangle by L, and count the pivots raised to `noise` of their diagonal entry.

    `scratch` has BAND + 1 numbers a row of the matrix for each part.
    """
    part, start, stop = fork(team, len(matrices))
    size, raised = matrices.shape[1], 0.0
    for layer in range(start, stop):
        a, floors = layer_of(matrices, layer), at(scratch, part, BAND * size)
        for j in range(size):
            floors[j] = cell(a, j, j)[0] * noise if cell(a, j, j)[0] > 0 else 1
        for end in range(size, 0, -BAND):
            first, done = max(end - BAND, 0), size - end
            negated = packed(at(scratch, part), done, end - first)
            for i in range(done):
                for j in range(first, end):
                    cell(negated, i, j - first)[0] = -cell(a, end + i, j)[0]
            band, finished = window(a, first, 0, end - first, end), window(a, end, 0, done, end)
            invoke(product, band, flipped(negated), finished, NOTHING_COMING)
            for j in range(end - 1, first - 1, -1):
                row = cell(a, j, 0)
                for later in range(j + 1, end):
                    add_multiple(row, -cell(a, later, j)[0], cell(a, later, 0), j + 1)
                if not row[j] > floors[j]:
                    row[j] = max(floors[j], -row[j])
                    raised += 1
                shrink = 1 / math.sqrt(row[j])
                for i in range(j + 1):
                    row[i] *= shrink
    return (raised,)


@kernel
def solve(team: Team, factors: Strided3, vectors: RealsOut2) -> None:
    """Replace each vector by A^-1 times it. A single factor serves them all."""
    _, start, stop = fork(team, len(vectors))
    for k in range(start, stop):
        a, x = layer_of(factors, k % len(factors)), at(vectors, k)
        for j in range(a.rows - 1, -1, -1):
            x[j] /= cell(a, j, j)[0]
            add_multiple(x, -x[j], cell(a, j, 0), j)
        for j in range(a.rows):
            x[j] = (x[j] - dot(x, cell(a, j, 0), j)) / cell(a, j, j)[0]
