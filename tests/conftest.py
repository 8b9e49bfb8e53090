"""Kernels trust their arguments, so the tests check every raw call against the kernel's signature."""

import numpy as np
import pytest
from numba import types

import fastlogit
from fastlogit import _threads
from fastlogit._kernels.jit import Kernel
from fastlogit._kernels.simd import LOCATION, FlatType


def array_fault(value, kind):
    if not isinstance(value, np.ndarray):
        return f"is a {type(value).__name__}"
    if value.dtype != kind.dtype.name or not (value.ndim == kind.ndim or isinstance(kind, FlatType)):
        return f"is {value.ndim}-D {value.dtype}"
    if kind.mutable and not value.flags.writeable:
        return "is read-only"
    if kind.layout == "C" and not value.flags.c_contiguous:
        return "is not C-contiguous"
    strides = [stride for stride, extent in zip(value.strides, value.shape, strict=True) if extent > 1]
    if value.size and any(stride < 0 or stride % value.itemsize for stride in strides):
        return f"has strides {value.strides}"
    return None


def fault(value, kind):
    """Why `value` cannot pass for the Numba type `kind`, or None if it can."""
    if isinstance(kind, types.Array):
        return array_fault(value, kind)
    if isinstance(kind, types.BaseTuple):
        if not isinstance(value, tuple) or len(value) != len(kind):
            return f"is {value!r}"
        return next(filter(None, map(fault, value, kind)), None)
    if kind == LOCATION:
        return None if isinstance(value, np.ndarray) else f"is {value!r}"
    whole = int, np.integer, np.bool_
    allowed = (*whole, float, np.floating) if isinstance(kind, types.Float) else whole
    return None if isinstance(value, allowed) else f"is {value!r}"


def checked_entry(kernel, key, unchecked_entry=Kernel._entry):
    entry, signature, name = unchecked_entry(kernel, key), kernel.signature(key), kernel.function.__name__

    def call(*arguments):
        assert len(arguments) == len(signature), f"{name} takes {len(signature)} arguments"
        for position, (value, kind) in enumerate(zip(arguments, signature, strict=True)):
            if problem := fault(value, kind):
                raise AssertionError(f"argument {position} of {name} must be {kind}, but {problem}")
        return entry(*arguments)

    return call


def pytest_configure(config):
    if not config.getoption("benchmark_only", default=False):
        Kernel._entry = checked_entry  # `Routine` overrides it, and so is left alone


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def set_threads(monkeypatch):
    """`set_num_threads`, undone after the test."""
    monkeypatch.setattr(_threads, "_chosen", _threads._chosen)
    return fastlogit.set_num_threads
