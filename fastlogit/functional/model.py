"""The fused kernels of a linear model: its loss and gradient, and an epoch of SGD."""

import math
import operator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._descent import Decay, Descent, Penalty, as_decay
from .._design import Design
from .._inputs.arrays import DOUBLE, INDEX, SINGLE, as_numbers, check_number, is_lazy, working_dtype
from .._inputs.matrices import as_matrix, used_columns
from .._inputs.targets import as_row_weights, as_target, check_indices
from .._samples import Block, blocks_of, indexed_shard
from .._shard import Shard


def loss_and_grad(
    X: Any, y: ArrayLike, coef: ArrayLike, intercept: ArrayLike | None = None, *,
    sample_weight: ArrayLike | None = None, l2: float = 0.0,
) -> tuple[float, np.ndarray, np.ndarray | None]:  # fmt: skip
    """The weighted mean cross-entropy plus l2 / 2 * |coef|**2, and its gradients, in one pass over X.

    `coef` of shape (K, D) is a softmax model; (D,) or (1, D) is a sigmoid. `y` holds class indices or
    probabilities. The work is done in `coef`'s dtype. Without an intercept, its gradient is None.
    """
    coef, l2 = as_numbers(coef, "coef"), check_number(l2, "l2", 0)
    dtype = working_dtype(coef.dtype)
    X = X if hasattr(X, "shape") and len(X.shape) == 2 else as_matrix(X)
    rows, offsets = _parameters(coef, intercept, X.shape[-1])
    if type(X) is np.ndarray or not is_lazy(X):
        add_up = indexed_shard(X, y, sample_weight, len(rows)).sums
    else:
        add_up = partial(blocks_of(X, y, sample_weight).map(Block.indexed, len(rows)).total, Shard.sums)
    sums = add_up(rows, offsets, dtype)
    if dtype == SINGLE and not 1e-20 < sums.weight < 1e20:  # float32 could not hold the weights' products
        sums = add_up(rows, offsets, DOUBLE)
    if not sums.weight:
        raise ValueError("X has no rows, or every sample_weight is zero")
    loss, share = float(sums.loss / sums.weight), 1 / float(sums.weight)
    if not math.isfinite(loss):
        _check_parameters(rows, offsets)
        raise ValueError(f"the scores overflow {dtype}: scale X or coef down")
    scaled = sums.gradient
    scaled *= share
    gradient = scaled[:, :-1].astype(dtype)
    if l2:
        loss += l2 / 2 * float(np.einsum("kd,kd", rows, rows, dtype=float, casting="same_kind"))
        gradient += l2 * rows
    of_intercept = None if intercept is None else scaled[:, -1].astype(dtype)
    return loss, gradient if coef.ndim == 2 else gradient[0], of_intercept


def sgd_epoch(
    X: Any, y: ArrayLike, coef: np.ndarray, intercept: np.ndarray | None = None, *,
    learning_rate: float | Decay, epoch: int = 0, order: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None, l2: float = 0.0,
) -> float:  # fmt: skip
    """Update `coef` and `intercept` in place, once for each row in `order` (by default, every row in turn).

    A step is coef -= rate * (weight * the row's gradient + l2 * coef). Returns the weighted mean of the
    losses seen just before each step, without the penalty. After an error, the arrays are as they were.
    """
    X, rate, l2 = as_matrix(X), as_decay(learning_rate), check_number(l2, "l2", 0)
    _check_updatable(coef, "coef")
    if intercept is not None:
        _check_updatable(intercept, "intercept")
    rows, offsets = _parameters(coef, intercept, X.shape[1])
    if operator.index(epoch) < 0:
        raise ValueError(f"epoch must not be negative, but is {epoch}")
    if order is not None:
        order = as_numbers(order, "order")
        if order.ndim != 1 or order.dtype == bool:
            raise ValueError("order must be a list of row numbers")
        check_indices(order, X.shape[0], "order")
        order = np.ascontiguousarray(order, INDEX)
    narrow, columns = used_columns(X)
    target, weights = as_target(y, X.shape[0], len(rows)), as_row_weights(sample_weight, X.shape[0])
    shard = Shard(Design(narrow, order, columns_of=columns), target, weights)
    start = rows[:, columns], None if intercept is None else offsets
    descent = Descent(shard.design, *start, working_dtype(coef.dtype))
    try:
        loss, weight = descent.run(shard, rate, epoch, Penalty(l2))
    except ValueError:
        _check_parameters(rows, offsets)
        raise
    decayed = 1.0 if narrow is X else descent.decayed  # for the columns that the descent left out
    _check_storable(descent.intercept, 1.0, offsets.dtype)
    if abs(decayed) > 1:
        _check_storable(rows, decayed, rows.dtype)
    if decayed != 1:
        rows *= decayed
    rows[:, columns] = descent.coef
    if intercept is not None:
        offsets[...] = descent.intercept
    return loss / weight if weight else math.nan


def _parameters(coef: np.ndarray, intercept: Any, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Views of shape (K, D) and (K,)."""
    if coef.ndim not in (1, 2) or coef.shape[-1] != columns or not coef.size:
        raise ValueError(f"coef must have shape (classes, {columns}) or ({columns},), not {coef.shape}")
    rows = coef if coef.ndim == 2 else coef[None]
    if intercept is None:
        return rows, np.zeros(len(rows), rows.dtype)
    offsets = as_numbers(intercept, "intercept")
    offsets = offsets if offsets.ndim else offsets[None]
    if offsets.shape != (len(rows),):
        raise ValueError(f"intercept must have shape ({len(rows)},), not {offsets.shape}")
    return rows, offsets


def _check_parameters(coef: np.ndarray, intercept: np.ndarray) -> None:
    if not (np.isfinite(coef).all() and np.isfinite(intercept).all()):
        raise ValueError("coef or intercept contains NaN or infinity")


def _check_storable(values: np.ndarray, factor: float, dtype: np.dtype) -> None:
    if not max(float(abs(values).max()), 1) * abs(factor) <= float(np.finfo(dtype).max):
        raise ValueError(f"the steps overflowed {dtype}: lower learning_rate or l2")


def _check_updatable(array: Any, name: str) -> None:
    if not isinstance(array, np.ndarray) or array.dtype.char not in "fd":
        held = array.dtype if isinstance(array, np.ndarray) else type(array).__name__
        raise TypeError(
            f"{name} is updated in place, so it must be a float32 or float64 NumPy array, not {held}"
        )
    if not array.flags.writeable:
        raise ValueError(f"{name} is updated in place, but is read-only")
