"""Awkward places to keep an array, and ways to see what a call did to memory."""

import ctypes
import mmap
import os
import tracemalloc
from functools import partial

import numpy as np

REALS = [np.float32, np.float64]
GUARD = 12345.0
NO_GROWTH = 2**16  # bytes; a quarter of a byte for each row that `memory_growth` adds


def strided(x):
    view = np.zeros([2 * extent for extent in x.shape], x.dtype)[(slice(None, None, 2),) * x.ndim]
    view[...] = x
    return view


def padded(x):
    """Whole rows, with gaps between them."""
    view = np.full((*x.shape[:-1], x.shape[-1] + 3), 99, x.dtype)[..., 1:-2]
    view[...] = x
    return view


def last_of_three(x):
    """As the logits of each sequence's last token are."""
    return np.stack([0 * x, 0 * x, x], 1)[:, -1]


def read_only(x):
    x = x.copy()
    x.flags.writeable = False
    return x


def unaligned(x):
    view = np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    view[...] = x
    return view


def in_records(x):
    """With strides that are not whole elements."""
    view = np.zeros(x.shape, [("flag", np.uint8), ("value", x.dtype)])["value"]
    view[...] = x
    return view


WRITABLE_LAYOUTS = {
    "contiguous": np.copy,
    "transposed": lambda x: x.copy("F"),
    "rolled": lambda x: np.moveaxis(np.moveaxis(x, 0, -1).copy(), -1, 0),
    "strided": strided,
    "padded": padded,
    "last of three": last_of_three,
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "unaligned": unaligned,
    "records": in_records,
    "swapped": lambda x: x.astype(x.dtype.newbyteorder()),
}
LAYOUTS = WRITABLE_LAYOUTS | {"read-only": read_only}


def guarded(shape, dtype):
    """An array amid guard values, and a function that says whether they are all still there."""
    memory = np.full(int(np.prod(shape)) + 128, GUARD, dtype)
    return memory[64:-64].reshape(shape), lambda: (memory[:64] == GUARD).all() & (memory[-64:] == GUARD).all()


def fenced(x, at_end=True):
    """A copy next to a forbidden page, so that reading one element too far crashes."""
    if os.name != "posix":
        return x.copy()
    page = mmap.PAGESIZE
    size = -(-x.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, size + 2 * page), np.uint8)
    for offset in (0, page + size):
        fence = ctypes.c_void_p(memory.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(fence, ctypes.c_size_t(page), 0) == 0
    start = page + size - x.nbytes if at_end else page
    copy = memory[start : start + x.nbytes].view(x.dtype).reshape(x.shape)
    copy[...] = x
    return copy


def extra_memory(call):
    """The peak bytes that `call` allocates besides the arrays that it returns."""
    call()  # compiles
    tracemalloc.start()
    try:
        results = call()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    results = results if isinstance(results, tuple) else (results,)
    return peak - sum(getattr(result, "nbytes", 0) for result in results)


def memory_growth(call, make_arguments):
    """How many more bytes `call` needs, besides its results, for 2**19 rows than for 2**18."""
    small, large = (extra_memory(partial(call, *make_arguments(rows))) for rows in (2**18, 2**19))
    return large - small
