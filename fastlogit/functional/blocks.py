"""Feeds arrays of any dtype and layout to kernels in contiguous blocks, on several threads."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from .._threads import WORTH_A_THREAD, for_ranges, get_num_threads

T = TypeVar("T")

ELEMENT_COST = {4: 0.7, 8: 1.6}  # nanoseconds for one exp and what goes with it, by item size
SMALL = int(2 * WORTH_A_THREAD / ELEMENT_COST[8])  # elements that need neither threads nor blocks
CONVERTED_BLOCK, DIRECT_BLOCK = 2**16, 2**22  # elements; a converted block should stay in cache


def memory_order(x: np.ndarray) -> list[int]:
    """The axes from the slowest-moving to the fastest."""
    return sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis]) or -math.inf)


def is_direct(array: np.ndarray, dtype: np.dtype) -> bool:
    return array.dtype == dtype and array.flags.c_contiguous


def flat(block: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return np.ascontiguousarray(block, dtype).ravel()


@contextmanager
def written(block: np.ndarray, dtype: np.dtype) -> Iterator[np.ndarray]:
    """A flat array for a kernel to fill, whose values end up in `block`."""
    if is_direct(block, dtype):
        yield block.ravel()
    else:
        buffer = np.empty(block.shape, dtype)
        yield buffer.ravel()
        with np.errstate(over="ignore", under="ignore"):
            block[...] = buffer


def for_blocks(task: Callable[[Any], T], shape: tuple[int, ...], line: int, dtype: np.dtype, direct: bool) -> list[T]:
    """Call `task` on indices that tile `shape`, each of whose cells stands for `line` elements."""
    cells = math.prod(shape)
    if cells * line <= SMALL or cells == 1:
        return [task((...,))]
    threads = get_num_threads()
    most = max(min((DIRECT_BLOCK if direct else CONVERTED_BLOCK) // line, math.ceil(cells / threads)), 1)
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= most)
    rest = math.prod(shape[axis + 1 :])

    def run(start: int, stop: int) -> list[T]:
        results = []
        while start < stop:
            outer, first = divmod(start, shape[axis])
            last = min(first + stop - start, shape[axis])
            leading = [slice(i, i + 1) for i in np.unravel_index(outer, shape[:axis])] if axis else []
            results.append(task((*leading, slice(first, last), ...)))
            start += last - first
        return results

    cost = rest * line * ELEMENT_COST[dtype.itemsize]
    return [result for part in for_ranges(run, cells // rest, cost, longest=most // rest) for result in part]
