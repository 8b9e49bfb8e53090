"""Compile flags, and the two kinds of compiled function: kernels and their helpers."""

import inspect
import os
from collections.abc import Callable
from typing import Annotated, Any

import numba
import numpy as np
from numba import types
from numba.core.compiler_lock import global_compiler_lock

from .cache import KernelCache

_FLAGS = {
    "fastmath": False,  # stated, or a fastmath caller would pass its own on and delete the NaN handling
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,  # nothing is allocated, so nothing needs reference counts
}

if hasattr(os, "register_at_fork"):
    # A child forked in mid-compilation would inherit a lock that no thread of its own can release.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=lambda: global_compiler_lock._lock._at_fork_reinit(),
    )


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` for other compiled code to inline. Python cannot call it."""
    return numba.njit(function, no_cpython_wrapper=True, forceinline=True, **_FLAGS)


def routine(function: Callable[..., Any]) -> Callable[..., Any]:
    """A helper that is too large to inline at each use."""
    return numba.njit(function, no_cpython_wrapper=True, **_FLAGS)


def array_of(element: Any, ndim: int = 1, layout: str = "C", *, written: bool = False) -> types.Array:
    return types.Array(element, ndim, layout, readonly=not written)


# A kernel's annotations are its signature. Each maps the kernel's key, such as (float32,), to a Numba type.
Reals = Annotated[np.ndarray, lambda real, *_: array_of(real)]
Reals2 = Annotated[np.ndarray, lambda real, *_: array_of(real, 2)]
RealsOut = Annotated[np.ndarray, lambda real, *_: array_of(real, written=True)]
RealsOut2 = Annotated[np.ndarray, lambda real, *_: array_of(real, 2, written=True)]
RealsOut3 = Annotated[np.ndarray, lambda real, *_: array_of(real, 3, written=True)]
Doubles = Annotated[np.ndarray, lambda *_: array_of(types.float64)]
Doubles2 = Annotated[np.ndarray, lambda *_: array_of(types.float64, 2)]
DoublesOut = Annotated[np.ndarray, lambda *_: array_of(types.float64, written=True)]
DoublesOut2 = Annotated[np.ndarray, lambda *_: array_of(types.float64, 2, written=True)]
Indices = Annotated[np.ndarray, lambda *_: array_of(types.int64)]
Indices2 = Annotated[np.ndarray, lambda *_: array_of(types.int64, 2)]
Team = Annotated[tuple[int, int, int], lambda *_: types.UniTuple(types.int64, 3)]  # see `simd.fork`
SOLO: Team = (0, 1, 0)
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}


class Kernel(dict[Any, Callable[..., Any]]):
    """A function that Python calls without the GIL, as `kernel[dtype](...)`; compiled on first use.

    The key picks the machine code, so a call skips Numba's type dispatch, and read-only arrays need no
    second compilation. Callers must pass just what the annotations say; the tests check that they do.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def signature(self, key: Any) -> tuple[types.Type, ...]:
        parts = key if isinstance(key, tuple) else (key,)
        parts = tuple(numba.from_dtype(part) if isinstance(part, np.dtype) else part for part in parts)
        hints = [parameter.annotation for parameter in inspect.signature(self.function).parameters.values()]
        return tuple(_SCALARS.get(hint) or hint.__metadata__[0](*parts) for hint in hints)

    def __missing__(self, key: Any) -> Callable[..., Any]:
        with global_compiler_lock:
            if key not in self:
                dispatcher = numba.njit(self.function, nogil=True, **_FLAGS)
                dispatcher._cache = KernelCache(self.function.__name__)
                self[key] = dispatcher.compile(self.signature(key))
        return self[key]


kernel = Kernel
