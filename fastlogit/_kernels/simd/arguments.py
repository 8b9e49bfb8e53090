"""Kernel arguments read straight from a NumPy array's header. `ravel` and `ctypes` cost more than a call."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import NativeValue, models, register_model, unbox

from .control import Variable, loop
from .values import BYTE, INT32, INT64, Address, builder, coerce, writing_to


class FlatType(types.Array):
    """A C-contiguous array of any shape, which the kernel sees flattened."""


class LocationType(types.Integer):
    """An array, of which the kernel sees the address."""


register_model(FlatType)(models.ArrayModel)
register_model(LocationType)(models.IntegerModel)
LOCATION = LocationType("location", 64, signed=True)


def _header(array: ir.Value) -> Address:
    """NumPy's ABI puts the data's address, the number of axes and the shape's address first."""
    return (Address(array, BYTE).cast(BYTE) + object.__basicsize__).cast(INT64)


@unbox(LocationType)
def _unbox_location(_: LocationType, array: ir.Value, unboxing: Any) -> NativeValue:
    with writing_to(unboxing.builder):
        return NativeValue(_header(array)[0].ir)


@unbox(FlatType)
def _unbox_flat(kind: FlatType, array: ir.Value, unboxing: Any) -> NativeValue:
    with writing_to(unboxing.builder):
        header, size = _header(array), Variable(coerce(1, INT64))
        shape = Address(builder().inttoptr(header[2].ir, INT64.as_pointer()), INT64)
        for axis in loop(0, (header + 1).cast(INT32)[0]):
            size.value *= shape[axis]
        context, item_size = unboxing.context, kind.dtype.bitwidth // 8
        flat = context.make_array(kind)(context, builder())
        context.populate_array(
            flat, data=builder().inttoptr(header[0].ir, flat.data.type), shape=[size.value.ir],
            strides=[INT64(item_size)], itemsize=item_size, meminfo=None,
        )  # fmt: skip
        return NativeValue(flat._getvalue())
