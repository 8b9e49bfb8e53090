"""Fork and join inside compiled code.

Waking a Python thread and passing it the GIL takes tens of microseconds. So helper threads wait for a short
while in `serve`, watching a board in memory, and a kernel posts its parts there for anyone to claim. The
caller claims parts too, so it never waits for a helper that has not started.
"""

import platform
import sys
from typing import Any

from llvmlite import ir

from .bridge import emitter
from .control import Variable, either, loop, loop_while, quotient, when
from .memory import address, pointer_to
from .values import BYTE, INT32, INT64, Address, Value, builder, call, coerce
from .vectors import minimum

# The board's slots. The busiest two have cache lines of their own.
TAKEN, RUNNER, FRAME, UNCLAIMED, UNFINISHED, BOARD_SIZE = 0, 1, 2, 16, 32, 48

_RUNNER = ir.FunctionType(ir.VoidType(), [INT64, INT64])  # (frame, parts still unclaimed)
_POLLS = 64  # between two offers of the core to other threads


def _read(slot: Address) -> Value:
    return Value(builder().load_atomic(slot.ir, "acquire", 8))


def _publish(slot: Address, value: Any) -> None:
    builder().store_atomic(coerce(value, INT64).ir, slot.ir, "release", 8)


def _add(slot: Address, amount: int) -> None:
    builder().atomic_rmw("add", slot.ir, INT64(amount), "acq_rel")


def _swap(slot: Address, expected: Any, wanted: Any) -> Value:
    old, new = coerce(expected, INT64).ir, coerce(wanted, INT64).ir
    return Value(builder().extract_value(builder().cmpxchg(slot.ir, old, new, "acq_rel", "acquire"), 1))


def _idle(polls: Variable) -> None:
    polls.value += 1
    if platform.machine().lower() in ("x86_64", "amd64"):
        call("llvm.x86.sse2.pause", ir.VoidType())
    with when(polls.value & (_POLLS - 1) == 0):
        call("SwitchToThread" if sys.platform == "win32" else "sched_yield", INT32)


def _run_a_part(board: Address) -> None:
    unclaimed = _read(board + UNCLAIMED)
    with when(unclaimed > 0), when(_swap(board + UNCLAIMED, unclaimed, unclaimed - 1)):
        runner = builder().inttoptr(board[RUNNER].ir, _RUNNER.as_pointer())
        builder().call(runner, [board[FRAME].ir, unclaimed.ir])
        _add(board + UNFINISHED, -1)


@emitter
def serve(location: Value, patience: Value) -> None:
    """Run posted parts until none has come for `patience` polls."""
    board, polls = pointer_to(location, INT64), Variable(patience * 0)
    for _ in loop_while(lambda: polls.value < patience):
        with either(_read(board + UNCLAIMED) > 0) as (work, no_work):
            with work:
                _run_a_part(board)
                polls.value = 0
            with no_work:
                _idle(polls)


def _runner_for(kernel: ir.Function, frame: ir.LiteralStructType) -> ir.Function:
    """A function that calls `kernel` with the arguments in a frame, as one part of its team."""
    runner = ir.Function(kernel.module, _RUNNER, f"{kernel.name}.part")
    runner.linkage = "internal"
    body = ir.IRBuilder(runner.append_basic_block())
    saved = body.load(body.inttoptr(runner.args[0], frame.as_pointer()))
    # Numba passes a place for the result and one for an exception. The team comes next.
    results, exception, board, parts, _, *rest = (body.extract_value(saved, i) for i in range(len(frame)))
    part = body.sub(parts, runner.args[1])
    body.call(kernel, [body.gep(results, [part]), exception, board, parts, part, *rest])
    body.ret_void()
    return runner


def _return_sum(results: ir.Value, parts: Value) -> None:
    """Return the sum of the parts' tuples of floats, in order, so that it is the same every time."""
    result = builder().function.args[0]
    doubles = [Address(pointer, BYTE).cast(ir.DoubleType()) for pointer in (result, results)]
    count = getattr(result.type.pointee, "count", 0)
    for field in range(count):
        doubles[0][field] = 0
        for part in loop(0, parts):
            doubles[0][field] += doubles[1][part * count + field]
    builder().ret(INT32(0))


@emitter
def fork(team: tuple[Value, Value, Value], count: Value, multiple: Any = 1) -> tuple[Value, Value, Value]:
    """Run the calling kernel once for each part of `team`, which must be its first argument.

    Each copy goes on from here with its number and its (start, stop) share of `count` items, cut at a
    `multiple`. The original returns the sum of what they return: nothing, or tuples of floats.
    """
    location, parts, part = team
    with when(part < 0):
        kernel, board = builder().function, pointer_to(location, INT64)
        layout = ir.LiteralStructType([argument.type for argument in kernel.args])
        results, frame = builder().alloca(kernel.args[0].type.pointee, parts.ir), builder().alloca(layout)
        for i, argument in enumerate([results, *kernel.args[1:]]):
            builder().store(argument, builder().gep(frame, [INT32(0), INT32(i)]))
        runner, frame_address = _runner_for(kernel, layout), address(Address(frame, BYTE))
        with either(_swap(board + TAKEN, 0, 1)) as (free, busy):
            with free:
                board[RUNNER] = address(Address(runner, BYTE))
                board[FRAME], board[UNFINISHED] = frame_address, parts
                _publish(board + UNCLAIMED, parts)
                polls = Variable(parts * 0)
                for _ in loop_while(lambda: _read(board + UNFINISHED) > 0):
                    _run_a_part(board)
                    _idle(polls)
                _publish(board + TAKEN, 0)
            with busy:  # another caller has the helpers
                for done in loop(0, parts):
                    builder().call(runner, [frame_address.ir, (parts - done).ir])
        _return_sum(results, parts)
    units = (count + multiple - 1) // multiple
    start, stop = (minimum(quotient(units * edge, parts) * multiple, count) for edge in (part, part + 1))
    return part, start, stop
