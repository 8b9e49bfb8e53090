"""Plain arrays of numbers, weights and output buffers."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

SINGLE, DOUBLE, INDEX = np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.int64)
# What a kernel takes for an argument that was left out.
NOTHING = {(dtype, n): np.empty((0,) * n, dtype) for dtype in (SINGLE, DOUBLE, INDEX) for n in (1, 2, 3)}
LARGEST_WEIGHT = 1e300


def is_sparse(x: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(x)


def is_lazy(x: Any) -> bool:
    return hasattr(type(x), "__dask_graph__")


def as_numbers(x: Any, name: str) -> np.ndarray:
    """A NumPy view of real numbers, in whatever dtype and layout they have."""
    if type(x) is not np.ndarray:
        if "numpy.ma" in sys.modules and isinstance(x, np.ma.MaskedArray):
            raise TypeError(
                f"{name} is a masked array: say what the masked entries are with {name}.filled(...)"
            )
        if is_lazy(x):
            raise TypeError(
                f"{name} is a Dask collection, which this call does not support: pass it one block at a time"
            )
        if is_sparse(x):
            raise TypeError(f"{name} is sparse: convert it with {name}.toarray()")
        try:
            x = np.asarray(x)
        except (RuntimeError, TypeError) as error:
            raise TypeError(
                f"NumPy cannot view {name} ({error}); convert a tensor with {name}.detach().cpu().float()"
            ) from error
    if x.dtype.kind in "fiub":
        return x
    if x.dtype.kind == "c":
        raise TypeError(f"{name} is complex: take {name}.real or abs({name})")
    if x.dtype.kind == "O" and not any(isinstance(item, str | bytes) for item in x.flat):
        return x.astype(DOUBLE)
    held = "text" if x.dtype.kind in "OSTU" else f"{x.dtype} values"
    raise TypeError(f"{name} holds {held}, not numbers: convert it with {name}.astype(float)")


def working_dtype(dtype: np.dtype) -> np.dtype:
    return SINGLE if dtype.kind == "f" and dtype.itemsize <= 4 else DOUBLE


def result_dtype(dtype: np.dtype) -> np.dtype:
    return np.dtype(np.float16) if dtype.char == "e" else working_dtype(dtype)


def first_where(is_bad: Callable[[np.ndarray], np.ndarray], array: np.ndarray) -> tuple[int, ...] | None:
    """The index of the first bad entry, found with little memory."""
    array = np.atleast_1d(array)
    step = max(2**16 // max(math.prod(array.shape[1:]), 1), 1)
    for start in range(0, len(array), step):
        bad = is_bad(array[start : start + step])
        if bad.any():
            row, *rest = map(int, np.unravel_index(bad.argmax(), bad.shape))
            return start + row, *rest
    return None


def spelled(index: tuple[int, ...], first_row: int = 0) -> str:
    return ", ".join(map(str, (index[0] + first_row, *index[1:])))


def entry(array: np.ndarray, name: str, index: tuple[int, ...], first_row: int = 0) -> str:
    """Such as "y[3, 0] is -1"."""
    return f"{name}[{spelled(index, first_row)}] is {np.atleast_1d(array)[index]}"


def as_weights(weights: Any, name: str, first_row: int = 0) -> np.ndarray:
    weights = as_numbers(weights, name)
    if not weights.size or (weights.min() >= 0 and float(weights.max()) <= LARGEST_WEIGHT):
        return weights
    if index := first_where(lambda part: ~(np.isfinite(part) & (part >= 0)), weights):
        culprit = entry(weights, name, index, first_row)
        raise ValueError(f"{name} must be finite and not negative, but {culprit}")
    raise ValueError(f"{name} is too large to add up, at up to {weights.max():.3g}: scale it down")


def check_number(value: Any, name: str, lowest: float, highest: float = math.inf, ends: str = "[)") -> float:
    """`value` as a float, if it lies in the interval whose `ends` are open or closed as written."""
    if type(value) is not float and (isinstance(value, str | bytes) or not hasattr(value, "__float__")):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number = float(value)
    if lowest < number < highest or (number, ends[0]) == (lowest, "[") or (number, ends[1]) == (highest, "]"):
        return number
    raise ValueError(f"{name} must be in {ends[0]}{lowest:g}, {highest:g}{ends[1]}, not {value!r}")


def with_output(x: np.ndarray, out: Any) -> tuple[np.ndarray, np.ndarray]:
    """An input that is safe to read while the result is written, and the array for that result."""
    dtype = result_dtype(x.dtype)
    if out is None:
        return x, np.empty_like(x, dtype)
    if not isinstance(out, np.ndarray):
        raise TypeError(
            f"out must be a NumPy array, not {type(out).__name__}; for a tensor, pass out.numpy()"
        )
    if out.shape != x.shape:
        raise ValueError(f"out must have shape {x.shape}, not {out.shape}")
    if out.dtype.char != dtype.char:
        raise TypeError(f"out must have dtype {dtype}, not {out.dtype}")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    if out is not x and np.may_share_memory(x, out):
        in_place = (x.ctypes.data, x.strides, x.dtype) == (out.ctypes.data, out.strides, out.dtype)
        x = x if in_place else x.copy()
    return x, as_numbers(out, "out")
