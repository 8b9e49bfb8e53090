"""The annotations that give kernels their signatures.

A kernel's key is a float dtype, then for kernels on rows the storage: DENSE, or CSR's two dtypes.
"""

from typing import Annotated, Any

import numba
import numpy as np
from numba import types

from .dense import Dense
from .panels import Coming, Panel
from .selection import Selection
from .simd import LOCATION, FlatType, PointerType, StaticType
from .sparse import Csr

DENSE = ()
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
_DENSE = types.NamedTuple([LOCATION] + (len(Dense._fields) - 1) * [types.int64], Dense)


def numba_type(annotation: Any, *key: Any) -> types.Type:
    return _SCALARS.get(annotation) or annotation.__metadata__[0](*key)


def _array(ndim: int, element: Any = None, layout: str = "C", *, written: bool = False) -> Any:
    kind = FlatType if ndim == 1 else types.Array
    return lambda real, *_: kind(numba.from_dtype(element or real), ndim, layout, readonly=not written)


def _data(real: np.dtype, storage: tuple[np.dtype, ...]) -> types.Type:
    if storage == DENSE:
        return _DENSE
    values, indices = (_array(1)(dtype) for dtype in storage)
    return types.NamedTuple([values, indices, indices], Csr)


def _matrix(real: np.dtype, *_: Any) -> types.Type:
    return types.NamedTuple([PointerType(numba.from_dtype(real))] + 4 * [types.int64], Panel)


# C-contiguous arrays. Reals have the key's dtype. Where one axis is asked for, any shape is flattened.
Reals = Annotated[np.ndarray, _array(1)]
Reals2 = Annotated[np.ndarray, _array(2)]
RealsOut = Annotated[np.ndarray, _array(1, written=True)]
RealsOut2 = Annotated[np.ndarray, _array(2, written=True)]
Doubles = Annotated[np.ndarray, _array(1, np.float64)]
Doubles2 = Annotated[np.ndarray, _array(2, np.float64)]
Indices = Annotated[np.ndarray, _array(1, np.int64)]
IndicesOut = Annotated[np.ndarray, _array(1, np.int64, written=True)]
NarrowIndicesOut = Annotated[np.ndarray, _array(1, np.int32, written=True)]
HalvesOut = Annotated[np.ndarray, _array(1, np.int16, written=True)]  # the bits of float16
Indices2 = Annotated[np.ndarray, _array(2, np.int64)]

# Reals with any steps that are not negative. Whether they are written is for the kernel to say.
Spaced = Annotated[np.ndarray, _array(1, layout="A")]  # contiguous slabs; another argument says how far apart
Strided2 = Annotated[np.ndarray, _array(2, layout="A")]
Strided3 = Annotated[np.ndarray, _array(3, layout="A")]

Team = Annotated[tuple[int, int, int], lambda *_: types.UniTuple(types.int64, 3)]  # see `simd.fork`
SOLO: Team = (0, 1, 0)
Linked = int  # the address of a linked routine
Data = Annotated[Any, _data]

# For linked routines, which only compiled code calls.
Matrix = Annotated[Panel, _matrix]
Stretches = Annotated[Coming, lambda *_: types.NamedUniTuple(types.int64, 3, Coming)]
DenseData = Annotated[Dense, lambda *_: _DENSE]
Stored = Annotated[np.dtype, lambda real, stored: StaticType(stored)]
Rows = Annotated[
    Selection,
    lambda *_: types.NamedTuple(
        [PointerType(types.int64), types.boolean, types.int64, types.int64], Selection
    ),
]
