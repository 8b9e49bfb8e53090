"""The arrays that kernels work in."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from ._kernels.simd import VECTOR_BYTES


def rounded_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


@lru_cache(256)
def _widened(shape: tuple[int, ...], item_size: int) -> tuple[tuple[int, ...], int]:
    width = VECTOR_BYTES // item_size
    step = rounded_up(shape[-1], width)
    step += width * (step * item_size % 1024 == 0)  # or the rows would compete for the same cache sets
    return (*shape[:-1], step), math.prod(shape[:-1]) * step


def accumulator(shape: Any, dtype: np.dtype) -> np.ndarray:
    """Zeros to add to. A page from `np.zeros` faults when read and again when written, stalling threads."""
    array = np.empty(shape, dtype)
    array.fill(0)
    return array


def padded(shape: tuple[int, ...], dtype: np.dtype, allocate: Any = accumulator) -> np.ndarray:
    """An array whose rows can take whole vectors. A large one starts on a cache line."""
    wide, size = _widened(shape, dtype.itemsize)
    if size < 4096:
        return allocate(wide, dtype)[..., : shape[-1]]
    memory = allocate(size + 16, dtype)
    start = -memory.ctypes.data % 64 // dtype.itemsize
    return memory[start : start + size].reshape(wide)[..., : shape[-1]]


def merged(layers: np.ndarray) -> np.ndarray:
    """The sum of what each part of a team added up, in the first part's place."""
    total = layers[0]
    if len(layers) > 1:
        for layer in layers[1:]:
            total += layer
    return total
