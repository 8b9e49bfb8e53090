"""Cross-entropy from logits, for many classes and for two."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .binary import binary_loss
from .multiclass import multiclass_loss

Reduction = Literal["mean", "sum", "none"]


def cross_entropy(
    logits: ArrayLike,
    target: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    class_weight: ArrayLike | None = None,
    label_smoothing: float = 0.0,
    ignore_index: int | None = None,
    reduction: Reduction = "mean",
) -> Any:
    """Cross-entropy of `logits`, whose last axis holds the classes.

    `target` holds a class index for each row, or has the shape of `logits` and holds probabilities.
    The mean divides by the total weight of the rows that count; rows labelled `ignore_index` do not.
    """
    options = sample_weight, class_weight, label_smoothing, ignore_index, reduction
    return multiclass_loss(logits, target, *options, False)[0]


def cross_entropy_and_grad(
    logits: ArrayLike,
    target: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    class_weight: ArrayLike | None = None,
    label_smoothing: float = 0.0,
    ignore_index: int | None = None,
    reduction: Reduction = "mean",
) -> tuple[Any, np.ndarray]:
    """`cross_entropy` and its gradient with respect to `logits`; for "none", each row's own gradient."""
    options = sample_weight, class_weight, label_smoothing, ignore_index, reduction
    return multiclass_loss(logits, target, *options, True)


def binary_cross_entropy_with_logits(
    logits: ArrayLike,
    target: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_weight: ArrayLike | None = None,
    reduction: Reduction = "mean",
) -> Any:
    """Cross-entropy between sigmoid(logits) and a `target` of the same shape, with values from 0 to 1.

    `sample_weight` lines up with the first axes, and the mean divides by its total. `pos_weight`
    multiplies the positive term, and lines up with the last axes.
    """
    return binary_loss(logits, target, sample_weight, pos_weight, reduction, with_gradient=False)[0]


def binary_cross_entropy_with_logits_and_grad(
    logits: ArrayLike,
    target: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_weight: ArrayLike | None = None,
    reduction: Reduction = "mean",
) -> tuple[Any, np.ndarray]:
    """`binary_cross_entropy_with_logits` and its gradient with respect to `logits`."""
    return binary_loss(logits, target, sample_weight, pos_weight, reduction, with_gradient=True)
