"""The weights and reductions that the losses share."""

import math
from typing import Any

import numpy as np

from .._inputs.arrays import (
    DOUBLE,
    SINGLE,
    as_weights,
    working_dtype,
)


def check_reduction(reduction: str) -> None:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")


def spread(weights: np.ndarray, shape: tuple[int, ...], name: str) -> np.ndarray:
    try:
        return weights if weights.shape == shape else np.broadcast_to(weights, shape)
    except ValueError:
        raise ValueError(f"{name} of shape {weights.shape} does not fit {shape}") from None


def optional_weights(weights: Any, name: str) -> np.ndarray | None:
    return None if weights is None else as_weights(weights, name)


def dtype_for(logits: np.ndarray, *weights: np.ndarray | None) -> np.dtype:
    """float64 also for weights so large or small that float32 could not hold their products."""
    dtype = working_dtype(logits.dtype)
    for given in weights:
        if given is not None and dtype == SINGLE and not 1e-12 < (float(given.max(initial=0)) or 1) < 1e12:
            return DOUBLE
    return dtype


def row_weights(weights: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray | None:
    if weights is None:
        return None
    leading = weights.reshape(weights.shape + (1,) * (len(shape) - weights.ndim))
    return spread(leading, shape, "sample_weight")


def output(wanted: bool, shape: tuple[int, ...], dtype: np.dtype) -> Any:
    return np.empty(shape, dtype) if wanted else None


def reduced(reduction: str, total: float, weight: float, losses: Any, dtype: np.dtype) -> Any:
    if reduction == "none":
        return losses[()]
    return dtype.type(total if reduction == "sum" else total / weight if weight else math.nan)
