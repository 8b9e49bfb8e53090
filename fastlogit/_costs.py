"""Rough costs in nanoseconds on one core. They choose thread counts and methods, never an optimum."""

from typing import Any, NamedTuple

import numpy as np


class Costs(NamedTuple):
    rows: int
    row_size: float  # stored entries
    is_sparse: bool
    fits_single: bool  # whether float32 holds X exactly

    def __add__(self, other: Any) -> "Costs":
        rows = self.rows + other.rows
        row_size = (self.rows * self.row_size + other.rows * other.row_size) / max(rows, 1)
        is_sparse, fits_single = self.is_sparse or other.is_sparse, self.fits_single and other.fits_single
        return Costs(rows, row_size, is_sparse, fits_single)

    def restricted(self, columns: int, nonzero: float) -> "Costs":
        return self._replace(row_size=nonzero / self.rows if self.is_sparse else columns)

    def of_product_row(self, outputs: float, dtype: np.dtype) -> float:
        """A row times `outputs` rows of coefficients."""
        if self.is_sparse:
            return 5 + self.row_size * (0.8 + 0.02 * outputs * dtype.itemsize)
        return 1 + self.row_size * dtype.itemsize * (0.025 + 0.006 * outputs)

    def of_gram_row(self, dtype: np.dtype) -> float:
        if self.is_sparse:
            return 10 + 0.7 * self.row_size**2
        return self.of_product_row(self.row_size / 2 + 10, dtype)

    def of_pass_row(self, outputs: int, dtype: np.dtype) -> float:
        """A row's loss and gradient."""
        return 2 * self.of_product_row(outputs, dtype) + 0.4 * dtype.itemsize * (outputs + 2)

    def of_pass(self, outputs: int, dtype: np.dtype) -> float:
        return self.rows * self.of_pass_row(outputs, dtype)
