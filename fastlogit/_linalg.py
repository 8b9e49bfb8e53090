"""Dense linear algebra on our own threads."""

import numpy as np

from ._inputs.arrays import DOUBLE, SINGLE
from ._kernels import cholesky
from ._kernels.products import add_product, multiply
from ._threads import parts_for, team_for, team_of

# The share of its diagonal entry below which a pivot is rounding noise.
NOISE = {SINGLE: 2e-5, DOUBLE: 1e-13}


def add_matmul(total: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """total += a @ b. Rows of `total` and `a` are contiguous, and so are b's rows or its columns."""
    if not b.size:
        return total
    cost = b.size * b.itemsize * (0.03 + 0.006 * len(a))
    multiply[b.dtype](team_for(cost), add_product[b.dtype], total, a, b)
    return total


def matmul(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return add_matmul(np.zeros((len(a), b.shape[1])), np.ascontiguousarray(a), b)


def inner(a: np.ndarray, b: np.ndarray) -> float:
    """The sum of a * b, for two float64 arrays of one layout."""
    if a.size < 8192:  # BLAS keeps this to one thread
        return float(a.ravel("K").dot(b.ravel("K")))
    return float(add_matmul(np.zeros((1, 1)), a.ravel("K")[None], b.ravel("K")[:, None])[0, 0])


def symmetric(lower: np.ndarray) -> np.ndarray:
    """Whole matrices from their lower triangles."""
    index = np.arange(lower.shape[-1])
    return np.ascontiguousarray(np.where(index[:, None] >= index, lower, lower.swapaxes(-1, -2)))


class Cholesky:
    """Factors of a stack of positive semi-definite matrices, made in place from their lower triangles.

    A pivot lost in rounding is raised to the level of the noise, so a singular matrix gives finite solutions.
    """

    def __init__(self, matrices: np.ndarray) -> None:
        self.factors, (count, size, _), dtype = matrices, matrices.shape, matrices.dtype
        parts = min(parts_for(count * size**3 * 0.005), count)
        scratch = np.empty((parts, (cholesky.BAND + 1) * size), dtype)
        (self.raised,) = cholesky.factor[dtype](
            team_of(parts), add_product[dtype], matrices, NOISE[dtype], scratch
        )

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        """A^-1 times each row: row k with matrix k, or all with the only one."""
        factors = self.factors
        result = np.array(vectors, factors.dtype, order="C")
        parts = min(parts_for(0.2 * result.size * factors.shape[1]), len(result))
        cholesky.solve[factors.dtype](team_of(parts), factors, result)
        return result.astype(DOUBLE, copy=False)
