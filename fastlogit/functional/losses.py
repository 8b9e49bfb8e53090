"""Cross-entropy from logits, for many classes and for two."""

import math
import operator
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from .._inputs.arrays import (
    DOUBLE,
    INDEX,
    NOTHING,
    SINGLE,
    as_numbers,
    as_weights,
    check_number,
    result_dtype,
    working_dtype,
)
from .._inputs.targets import check_distributions, check_indices, check_probabilities, sum_slack
from .._kernels import losses as kernels
from .._kernels.sigmoid import binary_loss
from .._kernels.signatures import SOLO
from .._threads import team_for
from .blocks import BLOCK, CHEAP_COPY, COST, SMALL, blocks, deliver, is_direct, read, room, spacing_of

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
    return _cross_entropy(logits, target, *options, False)[0]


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
    return _cross_entropy(logits, target, *options, True)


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
    return _binary(logits, target, sample_weight, pos_weight, reduction, with_gradient=False)[0]


def binary_cross_entropy_with_logits_and_grad(
    logits: ArrayLike,
    target: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    pos_weight: ArrayLike | None = None,
    reduction: Reduction = "mean",
) -> tuple[Any, np.ndarray]:
    """`binary_cross_entropy_with_logits` and its gradient with respect to `logits`."""
    return _binary(logits, target, sample_weight, pos_weight, reduction, with_gradient=True)


def _check_reduction(reduction: str) -> None:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")


def _spread(weights: np.ndarray, shape: tuple[int, ...], name: str) -> np.ndarray:
    try:
        return weights if weights.shape == shape else np.broadcast_to(weights, shape)
    except ValueError:
        raise ValueError(f"{name} of shape {weights.shape} does not fit {shape}") from None


def _weights(weights: Any, name: str) -> np.ndarray | None:
    return None if weights is None else as_weights(weights, name)


def _working_dtype(logits: np.ndarray, *weights: np.ndarray | None) -> np.dtype:
    """float64 also for weights so large or small that float32 could not hold their products."""
    dtype = working_dtype(logits.dtype)
    for given in weights:
        if given is not None and dtype == SINGLE and not 1e-12 < (float(given.max(initial=0)) or 1) < 1e12:
            return DOUBLE
    return dtype


def _sample_weights(weights: np.ndarray | None, shape: tuple[int, ...]) -> np.ndarray | None:
    if weights is None:
        return None
    leading = weights.reshape(weights.shape + (1,) * (len(shape) - weights.ndim))
    return _spread(leading, shape, "sample_weight")


def _outputs(wanted: bool, shape: tuple[int, ...], dtype: np.dtype) -> Any:
    return np.empty(shape, dtype) if wanted else None


def _reduced(reduction: str, total: float, weight: float, losses: Any, dtype: np.dtype) -> Any:
    if reduction == "none":
        return losses[()]
    return dtype.type(total if reduction == "sum" else total / weight if weight else math.nan)


def _plain_cross_entropy(logits: Any, labels: Any, with_gradient: bool) -> tuple[Any, Any] | None:
    """The usual call, which needs no planning. None for any other, and for a bad label."""
    if not (type(logits) is type(labels) is np.ndarray and logits.ndim == 2 and labels.dtype == INDEX):
        return None
    (rows, classes), dtype, size = logits.shape, logits.dtype, logits.size
    is_ready = size < CHEAP_COPY or (logits.flags.c_contiguous and size < 2**31)
    if not (is_ready and size and dtype in COST and labels.shape == (rows,)):
        return None
    nothing, team = NOTHING[dtype, 1], SOLO if size < SMALL else team_for(size * COST[dtype])
    gradient = np.empty((rows, classes), dtype) if with_gradient else None
    total, _, invalid = kernels.cross_entropy[dtype](
        team, logits.ravel(), classes, classes, 1, labels.ravel(), nothing, nothing, nothing, 0.0, False, 0,
        0.0, 1 / rows, nothing, nothing if gradient is None else gradient,
    )  # fmt: skip
    return None if invalid else (dtype.type(total / rows), gradient)


def _cross_entropy(
    logits: Any, target: Any, sample_weight: Any, class_weight: Any, smoothing: float, ignored: int | None,
    reduction: str, with_gradient: bool,
) -> tuple[Any, Any]:  # fmt: skip
    is_plain = sample_weight is class_weight is ignored is None and not smoothing and reduction == "mean"
    if is_plain and (result := _plain_cross_entropy(logits, target, with_gradient)):
        return result
    logits, target = as_numbers(logits, "logits"), as_numbers(target, "target")
    _check_reduction(reduction)
    if not logits.ndim or not 0 < logits.shape[-1] < 2**31:
        raise ValueError(f"logits needs 1 to 2**31 - 1 classes on its last axis, not shape {logits.shape}")
    shape, classes, is_soft = logits.shape[:-1], logits.shape[-1], target.shape == logits.shape
    if not is_soft and target.shape != shape:
        shapes = f"{shape} (class indices) or {logits.shape} (probabilities)"
        raise ValueError(f"target must have shape {shapes}, not {target.shape}")
    if ignored is not None and is_soft:
        raise ValueError("ignore_index needs class indices; give a row of probabilities a sample_weight of 0")
    if not is_soft and (target.dtype.kind == "f" or target.dtype == np.uint64):
        check_indices(target, classes, "target", ignored)  # conversion could hide a bad one from the kernel
    smoothing = check_number(smoothing, "label_smoothing", 0, 1, "[]") if smoothing else 0.0
    by_row, by_class = _weights(sample_weight, "sample_weight"), _weights(class_weight, "class_weight")
    if by_class is not None and by_class.shape != (classes,):
        raise ValueError(f"class_weight must have shape ({classes},), not {by_class.shape}")
    dtype, stored = _working_dtype(logits, by_row, by_class), result_dtype(logits.dtype)
    weights, class_weights = _sample_weights(by_row, shape), read(by_class, ..., dtype)
    losses = _outputs(reduction == "none", shape, stored)
    labels, soft = (None, target) if is_soft else (target, None)
    factor = 1.0
    if with_gradient and reduction == "mean":
        total_weight = _total_weight(shape, target, weights, class_weights, ignored)
        factor = 1 / total_weight if total_weight else 0.0
    settings = smoothing, ignored is not None, operator.index(ignored or 0), sum_slack(target.dtype), factor

    # Kernels read rows that lie evenly, or else whole columns, in place. Other layouts are copied by block.
    inner, spacing, indices = 1, 0, blocks(shape, classes)
    needs_copies = any(
        a is not None and not is_direct(a, kind) for a, kind in [(labels, INDEX), (weights, dtype)]
    )
    if (
        stored == dtype
        and _lie_by_column(dtype, logits, soft, by_class)
        and not (needs_copies and len(logits) > BLOCK // 8)
    ):
        inner, spacing, indices = len(logits), logits.size, iter([(...,)])
        logits, soft = logits.T, soft if soft is None else soft.T
    elif stored == dtype and (soft is None or is_direct(soft, dtype)):
        spacing = spacing_of(logits, len(shape), dtype)
        indices = blocks(shape, min(classes, 8)) if spacing else indices
    gradient = _outputs(with_gradient, logits.shape, stored)

    total = counted = 0.0
    for index in indices:
        block = logits[index] if spacing else read(logits, index, dtype)
        given = read(labels, index, INDEX), read(soft, index, dtype), read(weights, index, dtype)
        each, slopes = room(losses, index, dtype), room(gradient, index, dtype)
        loss, weight, invalid = kernels.cross_entropy[dtype](
            team_for(block.size * COST[dtype]), block, spacing or classes, classes, inner, *given,
            class_weights, *settings, each, slopes,
        )  # fmt: skip
        if invalid and is_soft:
            check_distributions(target, "target")
        elif invalid:
            check_indices(target, classes, "target", ignored)
        deliver(losses, index, each)
        deliver(gradient, index, slopes)
        total, counted = total + loss, counted + weight
    gradient = gradient.T if with_gradient and inner > 1 else gradient
    return _reduced(reduction, total, counted, losses, stored), gradient


def _lie_by_column(dtype: np.dtype, logits: np.ndarray, soft: np.ndarray | None, by_class: Any) -> bool:
    is_fit = logits.ndim == 2 and len(logits) >= (2 if by_class is None else 32) and logits.size < 2**31
    return is_fit and is_direct(logits.T, dtype) and (soft is None or is_direct(soft.T, dtype))


def _total_weight(
    shape: tuple[int, ...], target: np.ndarray, weights: np.ndarray | None, class_weights: np.ndarray,
    ignored: int | None,
) -> float:  # fmt: skip
    """The mean's divisor, which the gradient needs before the kernel has added it up."""
    if weights is None and ignored is None and not class_weights.size:
        return math.prod(shape)

    def of_block(index: Any) -> float:
        block = target[index]
        weight: Any = np.broadcast_to(1.0, block.shape[: len(shape)]) if weights is None else weights[index]
        if class_weights.size and target.shape == shape:
            weight = weight * class_weights.take(block.astype(INDEX, copy=False), mode="clip")
        elif class_weights.size:
            weight = weight * np.einsum("...k,k->...", block, class_weights)
        return np.sum(weight if ignored is None else weight * (block != np.int64(ignored)), dtype=float)

    return sum(map(of_block, blocks(shape)))


def _plain_binary(logits: Any, target: Any, with_gradient: bool) -> tuple[Any, Any] | None:
    """The usual call, which needs no planning. None for any other, and for a bad target."""
    if not (type(logits) is type(target) is np.ndarray and logits.shape == target.shape):
        return None
    dtype, size = logits.dtype, logits.size
    if not (dtype in COST and 0 < size < CHEAP_COPY and target.dtype.kind in "fiub"):
        return None
    nothing, gradient = NOTHING[dtype, 1], np.empty(logits.shape, dtype) if with_gradient else None
    total, invalid = binary_loss[dtype](
        team_for(2 * size * COST[dtype]), logits.ravel(), np.ascontiguousarray(target, dtype), nothing,
        nothing, 1 / size, nothing, nothing if gradient is None else gradient,
    )  # fmt: skip
    return None if invalid else (dtype.type(total / size), gradient)


def _binary(
    logits: Any, target: Any, sample_weight: Any, pos_weight: Any, reduction: str, with_gradient: bool
) -> tuple[Any, Any]:
    is_plain = sample_weight is pos_weight is None and reduction == "mean"
    if is_plain and (result := _plain_binary(logits, target, with_gradient)):
        return result
    logits, target = as_numbers(logits, "logits"), as_numbers(target, "target")
    _check_reduction(reduction)
    if target.shape != logits.shape:
        raise ValueError(f"target must have the shape of logits, {logits.shape}, not {target.shape}")
    weights, positive = _weights(sample_weight, "sample_weight"), _weights(pos_weight, "pos_weight")
    dtype, stored = _working_dtype(logits, weights, positive), result_dtype(logits.dtype)
    weights = _sample_weights(weights, logits.shape)
    if positive is not None:
        positive = _spread(positive, logits.shape, "pos_weight")
    total_weight = logits.size if weights is None else float(weights.sum(dtype=float))
    factor = 1.0 if reduction != "mean" else 1 / total_weight if total_weight else 0.0
    inputs = [logits, target, weights, positive]
    transposed = logits.ndim > 1 and logits.flags.f_contiguous
    if transposed:
        inputs = [array if array is None else array.T for array in inputs]
    shape = logits.shape[::-1] if transposed else logits.shape
    losses, gradient = _outputs(reduction == "none", shape, stored), _outputs(with_gradient, shape, stored)

    direct = all(array is None or is_direct(array, dtype) for array in inputs)
    total = 0.0
    for index in [...] if direct else blocks(shape):
        arrays = [read(array, index, dtype) for array in inputs]
        each, slopes = room(losses, index, dtype), room(gradient, index, dtype)
        cost = 2 * arrays[0].size * COST[dtype]
        loss, invalid = binary_loss[dtype](team_for(cost), *arrays, factor, each, slopes)
        if invalid:
            check_probabilities(target, "target")
        deliver(losses, index, each)
        deliver(gradient, index, slopes)
        total += loss
    if transposed:
        losses, gradient = (array if array is None else array.T for array in (losses, gradient))
    return _reduced(reduction, total, total_weight, losses, stored), gradient
