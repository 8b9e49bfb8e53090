"""Compile flags, and the kinds of compiled function."""

import inspect
import os
from collections.abc import Callable
from typing import Any

import numba
from numba import types
from numba.core.compiler_lock import global_compiler_lock

from .cache import KernelCache
from .signatures import numba_type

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


def routine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` for other compiled code to call. Python cannot."""
    return numba.njit(function, no_cpython_wrapper=True, **_FLAGS)


class Kernel(dict[Any, Any]):
    """A function that Python calls without the GIL, as `kernel[dtype](...)`; compiled on first use.

    The key picks the machine code, so a call skips Numba's type dispatch, and read-only arrays need no
    second compilation. Callers must pass just what the annotations say; the tests check that they do.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def signature(self, key: Any) -> tuple[types.Type, ...]:
        parts = key if isinstance(key, tuple) else (key,)
        hints = [parameter.annotation for parameter in inspect.signature(self.function).parameters.values()]
        return tuple(numba_type(hint, *parts) for hint in hints)

    def _compiled(self, key: Any, **flags: bool) -> Any:
        if numba.config.DISABLE_JIT:
            raise RuntimeError("fastlogit's kernels exist only as compiled code: unset NUMBA_DISABLE_JIT")
        dispatcher = numba.njit(self.function, **flags, **_FLAGS)
        dispatcher._cache = KernelCache(self.function.__name__)
        dispatcher.compile(self.signature(key))
        return dispatcher.overloads[self.signature(key)]

    def _entry(self, key: Any) -> Any:
        return self._compiled(key, nogil=True).entry_point

    def __missing__(self, key: Any) -> Any:
        with global_compiler_lock:
            if key not in self:
                self[key] = self._entry(key)
        return self[key]


class Routine(Kernel):
    """Large code that many kernels share. `routine[key]` is its address, for them to `invoke`.

    Numba would compile it again into each caller.
    """

    def _entry(self, key: Any) -> int:
        compiled = self._compiled(key, no_cpython_wrapper=True)
        return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


kernel, linked = Kernel, Routine
