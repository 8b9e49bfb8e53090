"""Checks the arguments of the binary loss, and feeds them to its kernel."""

from typing import Any

import numpy as np

from .._inputs.arrays import (
    NOTHING,
    as_numbers,
    result_dtype,
)
from .._inputs.targets import check_probabilities
from .._kernels import sigmoid as kernels
from .._threads import team_for
from .blocks import CHEAP_COPY, COST, blocks, deliver, is_direct, read, room
from .weighting import check_reduction, dtype_for, optional_weights, output, reduced, row_weights, spread


def _plain_binary(logits: Any, target: Any, with_gradient: bool) -> tuple[Any, Any] | None:
    """The usual call, which needs no planning. None for any other, and for a bad target."""
    if not (type(logits) is type(target) is np.ndarray and logits.shape == target.shape):
        return None
    dtype, size = logits.dtype, logits.size
    if not (
        dtype in COST and 0 < size < CHEAP_COPY and logits.flags.c_contiguous and target.dtype.kind in "fiub"
    ):
        return None
    nothing, gradient = NOTHING[dtype, 1], np.empty(logits.shape, dtype) if with_gradient else None
    total, invalid = kernels.binary_loss[dtype](
        team_for(2 * size * COST[dtype]), logits, np.ascontiguousarray(target, dtype), nothing,
        nothing, 1 / size, nothing, nothing if gradient is None else gradient,
    )  # fmt: skip
    return None if invalid else (dtype.type(total / size), gradient)


def binary_loss(
    logits: Any, target: Any, sample_weight: Any, pos_weight: Any, reduction: str, with_gradient: bool
) -> tuple[Any, Any]:
    is_plain = sample_weight is pos_weight is None and reduction == "mean"
    if is_plain and (result := _plain_binary(logits, target, with_gradient)):
        return result
    logits, target = as_numbers(logits, "logits"), as_numbers(target, "target")
    check_reduction(reduction)
    if target.shape != logits.shape:
        raise ValueError(f"target must have the shape of logits, {logits.shape}, not {target.shape}")
    weights, positive = (
        optional_weights(sample_weight, "sample_weight"),
        optional_weights(pos_weight, "pos_weight"),
    )
    dtype, stored = dtype_for(logits, weights, positive), result_dtype(logits.dtype)
    weights = row_weights(weights, logits.shape)
    if positive is not None:
        positive = spread(positive, logits.shape, "pos_weight")
    total_weight = logits.size if weights is None else float(weights.sum(dtype=float))
    factor = 1.0 if reduction != "mean" else 1 / total_weight if total_weight else 0.0
    inputs = [logits, target, weights, positive]
    transposed = logits.ndim > 1 and logits.flags.f_contiguous
    if transposed:
        inputs = [array if array is None else array.T for array in inputs]
    shape = logits.shape[::-1] if transposed else logits.shape
    losses, gradient = output(reduction == "none", shape, stored), output(with_gradient, shape, stored)

    direct = all(array is None or is_direct(array, dtype) for array in inputs)
    total = 0.0
    for index in [...] if direct else blocks(shape):
        arrays = [read(array, index, dtype) for array in inputs]
        each, slopes = room(losses, index, dtype), room(gradient, index, dtype)
        cost = 2 * arrays[0].size * COST[dtype]
        loss, invalid = kernels.binary_loss[dtype](team_for(cost), *arrays, factor, each, slopes)
        if invalid:
            check_probabilities(target, "target")
        deliver(losses, index, each)
        deliver(gradient, index, slopes)
        total += loss
    if transposed:
        losses, gradient = (array if array is None else array.T for array in (losses, gradient))
    return reduced(reduction, total, total_weight, losses, stored), gradient
