"""Values that write LLVM instructions as Python operates on them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from llvmlite import ir

# What kernels hold, in annotations. At compile time each is a `Value`.
Vector: TypeAlias = Any
Pointer: TypeAlias = Any

BIT, BYTE, INT32, INT64 = ir.IntType(1), ir.IntType(8), ir.IntType(32), ir.IntType(64)
_LLVM = {"float32": ir.FloatType(), "float64": ir.DoubleType(), "bool": BIT}
_LLVM |= {f"{sign}int{bits}": ir.IntType(bits) for sign in ("", "u") for bits in (8, 16, 32, 64)}

_builders: list[ir.IRBuilder] = []  # Numba's compiler lock keeps this to one thread


def builder() -> ir.IRBuilder:
    return _builders[-1]


@contextmanager
def writing_to(target: ir.IRBuilder) -> Iterator[None]:
    _builders.append(target)
    try:
        yield
    finally:
        _builders.pop()


def llvm_type(element: Any) -> ir.Type:
    """The LLVM type of an element, given as a name such as "float32" or as a Numba type."""
    return _LLVM[str(element)]


def call(name: str, result: ir.Type, *arguments: Any) -> ir.Value:
    """Call an LLVM intrinsic."""
    module = builder().module
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder().call(module.globals.get(name) or ir.Function(module, signature, name), arguments)


def _arithmetic(on_floats: str, on_integers: str, *, reflected: bool = False) -> Callable[..., "Value"]:
    def method(self: "Value", other: Any) -> "Value":
        left, right = common(other, self) if reflected else common(self, other)
        return Value(getattr(builder(), on_floats if left.is_float else on_integers)(left.ir, right.ir))

    return method


def _comparison(symbol: str) -> Callable[..., Any]:
    def method(self: "Value", other: Any) -> "Value":
        left, right = common(self, other)
        on_floats = builder().fcmp_unordered if symbol == "!=" else builder().fcmp_ordered
        return Value((on_floats if left.is_float else builder().icmp_signed)(symbol, left.ir, right.ir))

    return method


class Value:
    """A scalar or a vector. An operation converts a scalar operand to the type of a vector one."""

    def __init__(self, value: ir.Value) -> None:
        self.ir = value
        self.lanes: int = getattr(value.type, "count", 0)
        self.element = value.type.element if self.lanes else value.type
        self.is_float = not isinstance(self.element, ir.IntType)
        self.bits = bits_of(self.element)

    def shaped(self, element: ir.Type) -> ir.Type:
        return ir.VectorType(element, self.lanes) if self.lanes else element

    @property
    def suffix(self) -> str:
        """How LLVM spells this type in the name of an intrinsic."""
        return f"{f'v{self.lanes}' if self.lanes else ''}{'f' if self.is_float else 'i'}{self.bits}"

    def __neg__(self) -> "Value":
        return Value(builder().fneg(self.ir)) if self.is_float else 0 - self

    def __invert__(self) -> "Value":
        return self ^ -1

    def __bool__(self) -> bool:
        raise TypeError("a value is unknown at compile time: branch on it with `when` or `either`")

    __add__ = __radd__ = _arithmetic("fadd", "add")
    __mul__ = __rmul__ = _arithmetic("fmul", "mul")
    __sub__, __rsub__ = _arithmetic("fsub", "sub"), _arithmetic("fsub", "sub", reflected=True)
    __truediv__, __rtruediv__ = _arithmetic("fdiv", ""), _arithmetic("fdiv", "", reflected=True)
    __floordiv__, __rfloordiv__ = _arithmetic("", "udiv"), _arithmetic("", "udiv", reflected=True)
    __and__, __or__, __xor__ = _arithmetic("", "and_"), _arithmetic("", "or_"), _arithmetic("", "xor")
    __lshift__, __rshift__ = _arithmetic("", "shl"), _arithmetic("", "lshr")
    __lt__, __le__, __gt__, __ge__ = map(_comparison, ("<", "<=", ">", ">="))
    __eq__, __ne__ = _comparison("=="), _comparison("!=")


class Address:
    """A pointer that counts in elements."""

    def __init__(self, value: ir.Value, element: ir.Type) -> None:
        self.ir, self.element, self.bits = value, element, bits_of(element)

    def __add__(self, offset: Any) -> "Address":
        return Address(builder().gep(self.ir, [coerce(offset, INT64).ir]), self.element)

    def __getitem__(self, offset: Any) -> Value:
        return Value(builder().load((self + offset).ir, align=1))

    def __setitem__(self, offset: Any, value: Any) -> None:
        builder().store(coerce(value, self.element).ir, (self + offset).ir, align=1)

    def cast(self, element: ir.Type) -> "Address":
        return Address(builder().bitcast(self.ir, element.as_pointer()), element)


def bits_of(element: ir.Type) -> int:
    return getattr(element, "width", None) or (32 if isinstance(element, ir.FloatType) else 64)


def _cast_name(value: Value, element: ir.Type) -> str:
    grows, to_float = bits_of(element) > value.bits, not isinstance(element, ir.IntType)
    if value.is_float:
        return ("fpext" if grows else "fptrunc") if to_float else "fptosi"
    if value.bits == 1:
        return "uitofp" if to_float else "zext"
    return "sitofp" if to_float else "sext" if grows else "trunc"


def coerce(value: Any, element: ir.Type, lanes: int = 0) -> Value:
    """`value`, a Python number or a Value, converted to `element` and repeated over `lanes`."""
    if not isinstance(value, Value):
        number = ir.Constant(element, value if isinstance(element, ir.IntType) else float(value))
        return Value(ir.Constant(ir.VectorType(element, lanes), [number] * lanes) if lanes else number)
    if value.element != element:
        value = Value(getattr(builder(), _cast_name(value, element))(value.ir, value.shaped(element)))
    if lanes and not value.lanes:
        single = builder().insert_element(ir.VectorType(element, 1)(ir.Undefined), value.ir, INT32(0))
        return Value(builder().shuffle_vector(single, single, ir.VectorType(INT32, lanes)([0] * lanes)))
    return value


def common(*operands: Any, lanes: int = 0) -> list[Value]:
    """The operands in one type: a vector's if there is one, else the widest. Bare numbers are integers."""
    values = [operand for operand in operands if isinstance(operand, Value)]
    model = max(values or [Value(INT64(0))], key=lambda value: (value.lanes, value.is_float, value.bits))
    return [coerce(operand, model.element, model.lanes or lanes) for operand in operands]
