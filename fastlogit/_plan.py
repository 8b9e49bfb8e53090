"""How a pass walks X: in what blocks, lying which way, and on how many threads."""

import math
from functools import lru_cache
from threading import get_ident
from typing import Any

import numpy as np

from ._inputs.arrays import NOTHING
from ._inputs.matrices import csr_arrays
from ._kernels.packing import pack
from ._kernels.products import add_product
from ._kernels.signatures import DENSE
from ._kernels.simd import VECTOR_BYTES
from ._threads import LONGEST_CALL, WORTH_A_PART, parts_for
from ._workspace import padded

BLOCK_BYTES = 2**17  # of X at a time, to stay in the second cache between a pass's two products
FIRST_CACHE_BYTES = 2**14
FEWEST_SHARED = 24  # rows; with fewer, each thread's own sums cost more to clear and merge than it saves
KEPT = 2**14  # numbers in rooms that are kept for the next pass
LONGEST_SINGLE_SUM = 2**17  # rows that one float32 sum may take before it joins a float64 one


def plan(
    design: Any, dtype: np.dtype, outputs: int, cost: float, scratch_rows: int = 0, by_row: bool = False,
    height: int = 0,
) -> tuple[Any, int, np.ndarray, list[tuple[Any, ...]]]:  # fmt: skip
    """For a pass that costs `cost` a row, and has products with `outputs` rows of coefficients.

    Returns the kernel's key, the team's parts, `scratch_rows` of numbers for each part's block, and each
    call's arguments after the team: X, order, begin, end, shift, scale, and rooms: two blocks for each part.
    """
    X, rows, order = design.X, design.rows, design.order
    is_short = rows * cost < WORTH_A_PART
    parts, shift = 1 if is_short or rows < FEWEST_SHARED else parts_for(rows * cost), NOTHING[dtype, 1]
    scale = shift
    data: Any
    storage: Any
    if design.is_sparse:
        (data, storage), height = csr_arrays(X), height or VECTOR_BYTES // dtype.itemsize
        rooms, scratch = np.empty((2 * parts, height, 0), dtype), padded((parts, scratch_rows, height), dtype)
    else:
        data, storage = dense_fields(X, dtype), DENSE
        lies_by_column = abs(data[2]) < abs(data[3]) and not order.size
        is_small = (rows + 16) * (design.columns + scratch_rows) < KEPT
        layout = parts, rows, design.columns, outputs, dtype, lies_by_column, by_row, height, scratch_rows
        rooms, scratch = (_kept_rooms if is_small else _rooms)(get_ident(), *layout)
        if design.shift is not None:
            shift = design.shift.astype(dtype)
            scale = np.ones(design.columns, dtype) if design.scale is None else design.scale.astype(dtype)
    if is_short and rows:
        return (dtype, storage), 1, scratch, [(data, order, 0, rows, shift, scale, rooms)]
    step = parts * int(min(LONGEST_CALL / cost + 1, LONGEST_SINGLE_SUM if dtype.itemsize == 4 else math.inf))
    ranges = ((begin, min(begin + step, rows)) for begin in range(0, rows, step))
    return (dtype, storage), parts, scratch, [(data, order, *ends, shift, scale, rooms) for ends in ranges]


def _rooms(
    _thread: int, parts: int, rows: int, columns: int, outputs: int, dtype: np.dtype, lies_by_column: bool,
    by_row: bool, height: int, scratch_rows: int,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    by_column, usual = _block(rows, columns, outputs, dtype.itemsize, lies_by_column, by_row)
    height = height or usual
    shape = (columns, height) if by_column else (height, columns)
    rooms = padded((2 * parts, *shape), dtype, np.empty)
    return rooms.transpose(0, 2, 1) if by_column else rooms, padded((parts, scratch_rows, height), dtype)


_kept_rooms = lru_cache(32)(_rooms)  # for each thread, since making them would be much of a short pass


def dense_fields(X: np.ndarray, dtype: np.dtype) -> tuple[Any, ...]:
    """A `Dense` for kernels that compute in `dtype`."""
    return X, *_after_address(X.shape, X.strides, X.dtype, dtype)


@lru_cache(256)
def _after_address(
    shape: tuple[int, ...], strides: tuple[int, ...], stored: np.dtype, dtype: np.dtype
) -> tuple[int, ...]:
    (rows, columns), size = shape, stored.itemsize
    row_step, column_step = strides[0] if rows > 1 else columns * size, strides[1] if columns > 1 else size
    is_native = stored == dtype and row_step > 0 < column_step and row_step % size == column_step % size == 0
    return columns, row_step, column_step, size, is_native, pack[dtype, stored], add_product[dtype]


def _block(
    rows: int, columns: int, outputs: int, item_size: int, lies_by_column: bool, by_row: bool
) -> tuple[bool, int]:
    """Whether a dense block is to lie by column, and its height."""
    width, row_bytes = VECTOR_BYTES // item_size, columns * item_size
    # Short rows are turned, since their products would be mostly sums across lanes.
    is_short = columns < max(2 * width, min(6 * outputs, 128)) and rows >= width
    by_column = not by_row and (lies_by_column or is_short)
    if lies_by_column:  # long runs of each column keep the memory streaming
        height = max(min(4096 // item_size, 32 * BLOCK_BYTES // row_bytes), width)
    elif by_column:
        least = 8 * width if outputs >= 8 else 128 if outputs > 2 else 4 * width
        height = min(max(FIRST_CACHE_BYTES // row_bytes, least), 256)
    else:
        height = min(max(BLOCK_BYTES // row_bytes, min(4 * outputs, 128), 4), 128)
    return by_column, min(height - height % (width if height > width else 4), max(rows, 2))
