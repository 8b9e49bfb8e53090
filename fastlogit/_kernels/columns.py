"""Copies some of a CSR matrix's columns. `places` has each column's new number, or -1 to drop it."""

from .jit import kernel
from .signatures import Data, Indices, IndicesOut, NarrowIndicesOut, RealsOut, Team
from .simd import fork


@kernel
def count_kept(team: Team, X: Data, places: Indices, counts: IndicesOut) -> None:
    _, start, stop = fork(team, len(counts))
    for row in range(start, stop):
        count = 0
        for column in X.indices[X.indptr[row] : X.indptr[row + 1]]:
            count += places[column] >= 0
        counts[row] = count


@kernel
def copy_kept(
    team: Team, X: Data, places: Indices, indptr: Indices, values: RealsOut, indices: NarrowIndicesOut
) -> None:
    _, start, stop = fork(team, len(indptr) - 1)
    entry, kept = X.indptr[start] + 0, indptr[start]
    while kept < indptr[stop]:  # a dropped entry is written too, and then overwritten, which saves a branch
        place = places[X.indices[entry]]
        values[kept], indices[kept] = X.values[entry], place
        entry, kept = entry + 1, kept + (place >= 0)
