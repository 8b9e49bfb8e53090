"""Branches, loops and variables at run time, for emitters."""

from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from .values import BIT, INT64, Value, builder, coerce


class Variable:
    """A value that changes across branches or iterations. LLVM keeps it in registers."""

    def __init__(self, initial: Value) -> None:
        self._model = initial
        self._slot = cgutils.alloca_once(builder(), initial.ir.type)
        self.value = initial

    @property
    def value(self) -> Value:
        return Value(builder().load(self._slot))

    @value.setter
    def value(self, value: Any) -> None:
        builder().store(coerce(value, self._model.element, self._model.lanes).ir, self._slot)


def when(condition: Value | bool, likely: bool | None = None) -> Any:
    """`with when(condition):` emits an if."""
    return builder().if_then(coerce(condition, BIT).ir, likely)


def either(condition: Value, likely: bool | None = None) -> Any:
    """`with either(condition) as (then, otherwise):` emits an if with an else."""
    return builder().if_else(condition.ir, likely)


def loop(start: Any, stop: Any, step: Any = 1) -> Iterator[Value]:
    """`for i in loop(start, stop):` emits a loop that LLVM neither unrolls nor vectorises again."""
    module = builder().module
    bounds = [coerce(bound, INT64).ir for bound in (start, stop, step)]
    with cgutils.for_range_slice(builder(), *bounds) as (index, _):
        yield Value(index)
        last_block = builder().block
    options = [module.add_metadata(["llvm.loop.disable_nonforced"])]
    identity = module.add_metadata([f"loop {len(module.metadata)}"])
    identity.operands = (identity, *options)  # LLVM wants a loop's node to refer to itself
    last_block.terminator.set_metadata("llvm.loop", identity)


def quotient(a: Any, b: Value) -> Value:
    """a // b, with its origin hidden: LLVM would redo in every inner loop what depends on a division."""
    hide = ir.InlineAsm(ir.FunctionType(INT64, [INT64]), "", "=r,0")
    return Value(builder().call(hide, [(a // b).ir]))


def loop_while(condition: Callable[[], Value]) -> Iterator[None]:
    """`for _ in loop_while(lambda: ...):` emits a while loop."""
    test, body, end = (builder().append_basic_block() for _ in range(3))
    builder().branch(test)
    builder().position_at_end(test)
    builder().cbranch(condition().ir, body, end)
    builder().position_at_end(body)
    yield
    builder().branch(test)
    builder().position_at_end(end)
