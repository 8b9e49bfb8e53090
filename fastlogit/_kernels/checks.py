"""Validation that NumPy would need several passes or temporaries for."""

from .jit import kernel
from .signatures import Data, Team
from .simd import fork


@kernel
def csr_faults(team: Team, X: Data, columns: int) -> tuple[float, float]:
    """How many row pointers are out of order, and how many column indices are out of range."""
    _, start, stop = fork(team, len(X.indptr) - 1)
    pointers = indices = 0
    for row in range(start, stop):
        pointers += not 0 <= X.indptr[row] <= X.indptr[row + 1] <= len(X.indices)
    if not pointers and start < stop:
        stored = X.indices[X.indptr[start] : X.indptr[stop]]
        for entry in range(len(stored)):
            indices |= (stored[entry] < 0) | (stored[entry] >= columns)
    return float(pointers), float(indices)
