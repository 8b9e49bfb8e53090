"""Feeds arrays of any dtype and layout to kernels, in contiguous blocks that stay in cache."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from .._inputs.arrays import DOUBLE, INDEX, NOTHING, SINGLE
from .._kernels.conversion import to_halves, unpack
from .._kernels.signatures import DENSE
from .._plan import dense_fields
from .._threads import team_for

HALF = np.dtype(np.float16)
BLOCK = 2**18  # elements
SMALL = 2**11  # elements, too few to ask whether threads would pay
CHEAP_COPY = 2**14  # elements, quicker to copy than to plan for
COST = {SINGLE: 0.7, DOUBLE: 1.6}  # nanoseconds for one exp and what goes with it


def memory_order(x: np.ndarray) -> list[int]:
    """The axes from the slowest-moving to the fastest."""
    return sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis]) or -math.inf)


def lies_by_row(x: np.ndarray) -> bool:
    """Whether a copy in C order keeps its order in memory, as results do."""
    return list(x.strides) == sorted(x.strides, reverse=True) and x.strides[-1] > 0


def is_direct(array: np.ndarray, dtype: np.dtype) -> bool:
    return array.dtype == dtype and array.flags.c_contiguous


def spacing_of(array: np.ndarray, first: int, dtype: np.dtype) -> int:
    """Elements from slab to slab, each made of the axes from `first` on; 0 unless kernels can read them."""
    outer = [axis for axis in zip(array.shape[:first], array.strides, strict=False) if axis[0] > 1]
    if not (array.size and is_direct(array[(0,) * first + (...,)], dtype)):
        return 0
    is_even = all(step == extent * finer for (_, step), (extent, finer) in pairwise(outer))
    spacing, misfit = divmod(outer[-1][1] if outer else array.nbytes, array.itemsize)
    return spacing if is_even and spacing > 0 and not misfit else 0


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


def _as_matrix(block: np.ndarray) -> np.ndarray | None:
    """A 2-D view for the packing kernel, if there is one."""
    block = block.squeeze()
    while block.ndim > 2 and block.strides[0] == block.shape[1] * block.strides[1]:
        block = block.reshape(-1, *block.shape[2:])
    return block if block.ndim == 2 and block.shape[1] > 1 else None


def fill(buffer: np.ndarray, block: np.ndarray) -> np.ndarray:
    """Copy a block into a flat buffer."""
    is_long = block.size >= CHEAP_COPY and buffer.dtype in COST and block.itemsize <= 8
    if is_long and (block.flags.c_contiguous or block.size in block.shape):
        flat, whole = block.reshape(-1), block.size - block.size % 256
        block, buffer[whole:] = flat[:whole].reshape(-1, 256), flat[whole:]
    if is_long and (rows := _as_matrix(block)) is not None:
        X, out = dense_fields(rows, buffer.dtype), buffer[: rows.size].reshape(rows.shape)
        unpack[buffer.dtype, DENSE](team_for(0.3 * block.size), X, NOTHING[INDEX, 1], out)
    else:
        buffer.reshape(block.shape)[...] = block
    return buffer


def read(array: np.ndarray | None, index: Any, dtype: np.dtype) -> np.ndarray:
    """A block as a kernel takes it: flat and contiguous, or empty for an array that was left out."""
    if array is None:
        return NOTHING[dtype, 1]
    block = array[index]
    return block.ravel() if is_direct(block, dtype) else fill(np.empty(block.size, dtype), block)


def staged(block: np.ndarray, buffer: np.ndarray) -> np.ndarray:
    """A block for a kernel that can work in place, and will write to `buffer`."""
    return block if is_direct(block, buffer.dtype) else fill(buffer, block)


def room(array: np.ndarray | None, index: Any, dtype: np.dtype) -> np.ndarray:
    """Where a kernel writes a block: the block itself if it can, else a buffer for `deliver`."""
    if array is None:
        return NOTHING[dtype, 1]
    block = array[index]
    return block.ravel() if is_direct(block, dtype) else np.empty(block.size, dtype)


def deliver(array: np.ndarray | None, index: Any, buffer: np.ndarray) -> None:
    if array is None or buffer.base is not None:
        return
    block = array[index]
    if buffer.dtype == SINGLE and is_direct(block, HALF):
        to_halves[SINGLE](team_for(0.2 * block.size), buffer, block.ravel().view(np.int16))
    else:
        with np.errstate(over="ignore", under="ignore"):
            block[...] = buffer.reshape(block.shape)
