"""The table that describes a fitted model."""

import math
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from scipy import special


def _printable(label: Any) -> str:
    return str(label) if str(label).isprintable() else repr(label)


@dataclass(frozen=True, repr=False, eq=False)
class Summary:
    """Arrays have a row for each of `classes`, contrasted with `reference_class`, and a column for each term.

    With class weights there is no true likelihood, so `aic`, `bic` and the likelihood-ratio test are NaN.
    """

    __module__ = "fastlogit"

    terms: list[str]  # the intercept first, if there is one
    classes: np.ndarray
    reference_class: Any
    coef: np.ndarray
    covariance: np.ndarray  # of coef.ravel()
    cov_type: str
    confidence: float
    n_obs: float  # the total sample weight
    log_likelihood: float
    null_log_likelihood: float  # with no columns: just the intercept and the offset, if any
    lr_df: int
    is_likelihood: bool

    @property
    def std_err(self) -> np.ndarray:
        return np.sqrt(self.covariance.diagonal()).reshape(self.coef.shape)

    @property
    def z(self) -> np.ndarray:
        return self.coef / self.std_err

    @property
    def p_value(self) -> np.ndarray:
        return 2 * special.ndtr(-abs(self.z))

    @property
    def conf_int(self) -> np.ndarray:
        """The coefficients' lower and upper limits, on a last axis."""
        reach = self.std_err * special.ndtri((1 + self.confidence) / 2)
        return np.stack([self.coef - reach, self.coef + reach], axis=-1)

    @property
    def odds_ratio(self) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.exp(self.coef)

    @property
    def pseudo_r2(self) -> float:
        """McFadden's."""
        return 1 - self.log_likelihood / self.null_log_likelihood

    @property
    def aic(self) -> float:
        return 2 * self.coef.size - 2 * self.log_likelihood if self.is_likelihood else math.nan

    @property
    def bic(self) -> float:
        return self.aic + self.coef.size * (math.log(self.n_obs) - 2)

    @property
    def lr_statistic(self) -> float:
        gain = self.log_likelihood - self.null_log_likelihood
        return max(2 * gain, 0.0) if self.is_likelihood else math.nan

    @property
    def lr_p_value(self) -> float:
        return float(special.chdtrc(self.lr_df, self.lr_statistic))

    def _columns(self) -> dict[str, np.ndarray]:
        limits = {"ci_lower": self.conf_int[..., 0], "ci_upper": self.conf_int[..., 1]}
        tests = {"coef": self.coef, "std_err": self.std_err, "z": self.z, "p_value": self.p_value}
        return tests | limits | {"odds_ratio": self.odds_ratio}

    def to_frame(self) -> Any:
        """A pandas DataFrame indexed by class and term."""
        import pandas

        index = pandas.MultiIndex.from_product([self.classes, self.terms], names=["class", "term"])
        return pandas.DataFrame({name: values.ravel() for name, values in self._columns().items()}, index)

    def _cells(self, contrast: int) -> list[list[str]]:
        columns = self._columns()
        rows = zip(self.terms, *(values[contrast] for values in columns.values()), strict=True)
        body = [[_printable(term), *(f"{value:.5g}" for value in values)] for term, *values in rows]
        return [["", *columns], *body]

    def _footer(self) -> list[str]:
        lines = [
            f"{self.n_obs:,.10g} observations; {self.cov_type} errors; {100 * self.confidence:g}% intervals",
            f"log-likelihood {self.log_likelihood:.4f}; null {self.null_log_likelihood:.4f}; "
            f"McFadden's R-squared {self.pseudo_r2:.4f}",
        ]
        if self.is_likelihood:
            lines.append(
                f"AIC {self.aic:.2f}; BIC {self.bic:.2f}; likelihood ratio {self.lr_statistic:.2f} "
                f"on {self.lr_df} degrees of freedom, p = {self.lr_p_value:.3g}"
            )
        return lines

    def __repr__(self) -> str:
        tables = [self._cells(contrast) for contrast in range(len(self.classes))]
        first, *widths = (max(map(len, column)) for column in zip(*chain(*tables), strict=True))
        lines = []
        for label, table in zip(self.classes.tolist(), tables, strict=True):
            lines.append(f"{_printable(label)} against {_printable(self.reference_class)}")
            lines += [
                "  ".join([term.ljust(first), *map(str.rjust, cells, widths)]) for term, *cells in table
            ]
            lines.append("")
        return "\n".join(lines + self._footer())
