"""Decides how many threads a kernel gets, and keeps the helpers that `simd.fork` posts its parts to."""

import math
import operator
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np

from ._kernels.helpers import stand_by
from ._kernels.signatures import SOLO, Team
from ._kernels.simd import BOARD_SIZE

# Costs are rough nanoseconds on one core.
WORTH_A_PART = 2_500
LONG_PART = 100_000  # above this, finer parts even out a slow or late thread
LONGEST_CALL = 200_000_000  # compiled code ignores Ctrl-C, so a fit makes no longer call
PATIENCE = 10_000  # polls, about 0.3 ms, before an idle helper goes to sleep
CGROUPS = Path("/sys/fs/cgroup")

_chosen: int | None = None


class _ThisThread(threading.local):
    serial = False


_this_thread = _ThisThread()


def _cpu_quota() -> float:
    """The container's share of processors, from cgroups version 2 or 1."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((CGROUPS / name).read_text() for name in names).split())
            if quota > 0:
                return math.ceil(quota / period)
    return math.inf


def _limit_in(variable: str) -> float:
    text = os.environ.get(variable, "").split(",")[0].strip()  # OpenMP allows one for each level of nesting
    return int(text) if text.isdecimal() and int(text) else math.inf


@cache
def _default() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(min(cores, _cpu_quota(), _limit_in("NUMBA_NUM_THREADS"), _limit_in("OMP_NUM_THREADS")))


class _Crew:
    """Helper threads, and the board on which they look for work.

    They are daemons: the interpreter would wait for ever to join one that a user's own daemon keeps busy.
    """

    def __init__(self, helpers: int) -> None:
        self._board = np.zeros(BOARD_SIZE, np.int64)
        self.board_address = self._board.ctypes.data
        self.asleep: list[Callable[[], None]] = [self._hire] * helpers  # pop and append are atomic
        self.calls = 0
        self._stand_by = stand_by[()]

    def wake(self, count: int) -> None:
        # IndexError: all are awake. RuntimeError: no thread can start, and the caller works alone.
        with suppress(IndexError, RuntimeError):
            for _ in range(count):
                self.asleep.pop()()

    def _hire(self) -> None:
        if not sys.is_finalizing():  # where `start` would never return
            threading.Thread(target=self._serve, name="fastlogit", daemon=True).start()

    def _serve(self) -> None:
        alarm = threading.Lock()
        while alarm.acquire():
            served = None
            while served != self.calls:  # a call that came as this one waited for the GIL took it for awake
                served = self.calls
                self._stand_by(self.board_address, PATIENCE)
            self.asleep.append(alarm.release)


_crews: dict[int, _Crew] = {}

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_crews.clear)
    os.register_at_fork(after_in_child=_default.cache_clear)


def get_num_threads() -> int:
    """The number of threads that one call may use."""
    return 1 if _this_thread.serial else _chosen or _default()


def set_num_threads(n: int) -> None:
    """Set the number of threads that one call may use, for the whole process.

    The default is the least of the CPU affinity, a container's CPU quota, `NUMBA_NUM_THREADS` and
    `OMP_NUM_THREADS`.
    """
    global _chosen
    if operator.index(n) < 1:
        raise ValueError(f"the number of threads must be at least 1, not {n}")
    _chosen = operator.index(n)


@contextmanager
def serial() -> Iterator[None]:
    """Keep this thread's calls off the pool, as when something else already fills the cores."""
    before, _this_thread.serial = _this_thread.serial, True
    try:
        yield
    finally:
        _this_thread.serial = before


def parts_for(cost: float) -> int:
    """How many threads a kernel call of this cost can use."""
    return 1 if cost < 2 * WORTH_A_PART else int(min(cost / WORTH_A_PART, get_num_threads()))


def team_of(parts: int) -> Team:
    """Rouse helpers for a kernel call in `parts`, which should follow at once."""
    if parts == 1:
        return SOLO
    threads = max(get_num_threads(), 2)
    crew = _crews.get(threads) or _crews.setdefault(threads, _Crew(threads - 1))
    crew.calls += 1
    if crew.asleep:
        crew.wake(min(parts, threads) - threads + len(crew.asleep))
    return crew.board_address, parts, -1


def team_for(cost: float) -> Team:
    """The team for a kernel that needs no workspace for each part."""
    if cost < 2 * WORTH_A_PART or (parts := parts_for(cost)) == 1:
        return SOLO
    return team_of(parts * max(int(min(cost / (parts * LONG_PART), 4)), 1))
