"""Feeds arrays of any dtype and layout to kernels, in contiguous blocks that stay in cache."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._inputs.arrays import DOUBLE, NOTHING, SINGLE

BLOCK = 2**16  # elements
SMALL = 2**11  # elements, too few to ask whether threads would pay
COST = {SINGLE: 0.7, DOUBLE: 1.6}  # nanoseconds for one exp and what goes with it


def memory_order(x: np.ndarray) -> list[int]:
    """The axes from the slowest-moving to the fastest."""
    return sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis]) or -math.inf)


def is_direct(array: np.ndarray, dtype: np.dtype) -> bool:
    return array.dtype == dtype and array.flags.c_contiguous


def blocks(shape: tuple[int, ...], line: int = 1) -> Iterator[tuple[Any, ...]]:
    """Indices that tile `shape`, each of whose cells stands for `line` elements."""
    most = max(BLOCK // line, 1)
    if math.prod(shape) <= most:
        yield (...,)
        return
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= most)
    step = most // math.prod(shape[axis + 1 :])
    for outer in np.ndindex(shape[:axis]):
        for start in range(0, shape[axis], step):
            yield *(slice(i, i + 1) for i in outer), slice(start, start + step), ...


def read(array: np.ndarray | None, index: Any, dtype: np.dtype) -> np.ndarray:
    """A block as a kernel takes it: flat and contiguous, or empty for an array that was left out."""
    return NOTHING[dtype, 1] if array is None else np.ascontiguousarray(array[index], dtype).ravel()


def room(array: np.ndarray | None, index: Any, dtype: np.dtype) -> np.ndarray:
    """Where a kernel writes a block: the block itself if it can, else a buffer for `deliver`."""
    if array is None:
        return NOTHING[dtype, 1]
    block = array[index]
    return block.ravel() if is_direct(block, dtype) else np.empty(block.size, dtype)


def deliver(array: np.ndarray | None, index: Any, buffer: np.ndarray) -> None:
    if array is not None and buffer.base is None:
        with np.errstate(over="ignore", under="ignore"):
            array[index] = buffer.reshape(array[index].shape)
