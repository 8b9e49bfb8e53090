"""Checks the arguments of cross-entropy, and feeds them to its kernel."""

import math
import operator
from typing import Any

import numpy as np

from .._inputs.arrays import (
    INDEX,
    NOTHING,
    as_numbers,
    check_number,
    result_dtype,
)
from .._inputs.targets import check_distributions, check_indices, sum_slack
from .._kernels import losses as kernels
from .._kernels.signatures import SOLO
from .._kernels.simd import VECTOR_BYTES
from .._threads import team_for
from .blocks import (
    BLOCK,
    CHEAP_COPY,
    COST,
    SMALL,
    blocks,
    deliver,
    is_direct,
    lies_by_row,
    read,
    room,
    spacing_of,
)
from .weighting import check_reduction, dtype_for, optional_weights, output, reduced, row_weights

CONVERTED_ROWS = 2**15  # whose labels and weights are converted at a time


def _plain_cross_entropy(logits: Any, labels: Any, with_gradient: bool) -> tuple[Any, Any] | None:
    """The usual call, which needs no planning. None for any other, and for a bad label."""
    if not (type(logits) is type(labels) is np.ndarray and logits.ndim == 2 and labels.dtype == INDEX):
        return None
    (rows, classes), dtype, size = logits.shape, logits.dtype, logits.size
    is_ready = size < 2**31 if logits.flags.c_contiguous else size < CHEAP_COPY and lies_by_row(logits)
    if not (is_ready and size and dtype in COST and labels.shape == (rows,)):
        return None
    team = SOLO if size < SMALL else team_for(size * COST[dtype])
    gradient, nothing = np.empty((rows, classes), dtype) if with_gradient else None, NOTHING[dtype, 1]
    total, _, invalid = kernels.cross_entropy[dtype](
        team, logits.ravel(), classes, classes, 1,  # rows that follow each other
        labels.ravel(), nothing, nothing, nothing, 0.0, False, 0, 0.0,  # no soft rows, weights or options
        1 / rows, nothing, nothing if gradient is None else gradient,
    )  # fmt: skip
    return None if invalid else (dtype.type(total / rows), gradient)


def multiclass_loss(
    logits: Any, target: Any, sample_weight: Any, class_weight: Any, smoothing: float, ignored: int | None,
    reduction: str, with_gradient: bool,
) -> tuple[Any, Any]:  # fmt: skip
    is_plain = sample_weight is class_weight is ignored is None and not smoothing and reduction == "mean"
    if is_plain and (result := _plain_cross_entropy(logits, target, with_gradient)):
        return result
    logits, target = as_numbers(logits, "logits"), as_numbers(target, "target")
    check_reduction(reduction)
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
    by_row = optional_weights(sample_weight, "sample_weight")
    by_class = optional_weights(class_weight, "class_weight")
    if by_class is not None and by_class.shape != (classes,):
        raise ValueError(f"class_weight must have shape ({classes},), not {by_class.shape}")
    dtype, stored = dtype_for(logits, by_row, by_class), result_dtype(logits.dtype)
    weights, class_weights = row_weights(by_row, shape), read(by_class, ..., dtype)
    losses = output(reduction == "none", shape, stored)
    labels, soft = (None, target) if is_soft else (target, None)
    factor = 1.0
    if with_gradient and reduction == "mean":
        total_weight = _total_weight(shape, target, weights, class_weights, ignored)
        factor = 1 / total_weight if total_weight else 0.0
    settings = smoothing, ignored is not None, operator.index(ignored or 0), sum_slack(target.dtype), factor

    is_flipped = with_gradient and logits.flags.f_contiguous and not logits.flags.c_contiguous
    gradient = output(with_gradient, logits.shape[::-1] if is_flipped else logits.shape, stored)
    gradient = written = gradient.T if is_flipped else gradient

    inner, spacing, indices = 1, 0, blocks(shape, classes)  # without a spacing, each block is copied
    if _reads_by_column(logits, labels, soft, weights, by_class is not None, dtype):
        inner, spacing, indices = len(logits), logits.size, iter([(...,)])
        logits, soft, written = (x if x is None else x.T for x in (logits, soft, gradient))
    elif (soft is None or is_direct(soft, dtype)) and (spacing := spacing_of(logits, len(shape), dtype)):
        indices = blocks(shape, min(classes, BLOCK // CONVERTED_ROWS))
    total = counted = 0.0
    for index in indices:
        block = logits[index] if spacing else read(logits, index, dtype)
        given = read(labels, index, INDEX), read(soft, index, dtype), read(weights, index, dtype)
        each, slopes = room(losses, index, dtype), room(written, index, dtype)
        loss, weight, invalid = kernels.cross_entropy[dtype](
            team_for(block.size * COST[dtype]), block, spacing or classes, classes, inner, *given,
            class_weights, *settings, each, slopes,
        )  # fmt: skip
        if invalid and is_soft:
            check_distributions(target, "target")
        elif invalid:
            check_indices(target, classes, "target", ignored)
        deliver(losses, index, each)
        deliver(written, index, slopes)
        total, counted = total + loss, counted + weight
    return reduced(reduction, total, counted, losses, stored), gradient


def _reads_by_column(
    logits: np.ndarray, labels: Any, soft: Any, weights: Any, has_class_weights: bool, dtype: np.dtype
) -> bool:  # fmt: skip
    """Whether the kernel can, which takes all the rows in one call."""
    is_ready = (labels is None or is_direct(labels, INDEX)) and (weights is None or is_direct(weights, dtype))
    fewest = VECTOR_BYTES // dtype.itemsize if has_class_weights else 2
    fits = logits.ndim == 2 and len(logits) >= fewest and logits.size < 2**31
    lies_so = is_direct(logits.T, dtype) and (soft is None or is_direct(soft.T, dtype))
    return fits and lies_so and (is_ready or len(logits) <= CONVERTED_ROWS)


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
