"""Runs GIL-free kernels on a pool of threads, with results in a fixed order."""

import math
import operator
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")
Ranges = Iterator[tuple[int, int]]

# Costs are rough nanoseconds on one core.
WORTH_A_THREAD = 40_000
LONGEST_CALL = 50_000_000  # compiled code ignores Ctrl-C, so no call should run longer

_chosen: int | None = None
_this_thread = threading.local()


def _cpu_quota() -> float:
    """The container's share of processors, from cgroups version 2 or 1."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join(Path("/sys/fs/cgroup", n).read_text() for n in names).split())
            if quota > 0:
                return math.ceil(quota / period)
    return math.inf


@cache
def _default() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    settings = [os.environ.get(name, "").split(",")[0] for name in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS")]
    return int(min(cores, _cpu_quota(), *(int(text) for text in settings if text.isdigit() and int(text))))


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, thread_name_prefix="fastlogit")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)
    os.register_at_fork(after_in_child=_default.cache_clear)


def get_num_threads() -> int:
    """The number of threads that one call may use."""
    return 1 if getattr(_this_thread, "serial", False) else _chosen or _default()


def set_num_threads(n: int) -> None:
    """Set the number of threads that one call may use, for the whole process.

    The default is the least of the CPU affinity, a container's CPU quota, `NUMBA_NUM_THREADS` and
    `OMP_NUM_THREADS`.
    """
    global _chosen
    if operator.index(n) < 1:
        raise ValueError(f"the number of threads must be at least 1, not {n}")
    _chosen = operator.index(n)
    _pool.cache_clear()


@contextmanager
def serial() -> Iterator[None]:
    """Keep this thread's calls off the pool, as when something else already fills the cores."""
    before, _this_thread.serial = getattr(_this_thread, "serial", False), True
    try:
        yield
    finally:
        _this_thread.serial = before


def share(
    task: Callable[[Ranges], T], count: int, cost: float, *, longest: float = math.inf, multiple: int = 1
) -> list[T]:
    """Split `count` items of the given `cost` each into one part a thread, and return each part's result.

    `task` gets its part as consecutive (start, stop) ranges of at most `longest` items, which begin at
    multiples of `multiple`. However this returns, no thread is still working.
    """
    step = max(int(min(longest, LONGEST_CALL / cost) // multiple), 1) * multiple
    parts = int(count * cost // WORTH_A_THREAD)
    threads = get_num_threads() if parts > 1 else 1
    size = max(math.ceil(count / min(max(parts, 1), threads) / multiple), 1) * multiple
    abandoned = False

    def ranges(first: int) -> Ranges:
        last = min(first + size, count)
        for start in range(first, last, step):
            if abandoned:
                raise CancelledError
            yield start, min(start + step, last)

    if size >= count:
        return [task(ranges(0))]

    results: list[Any] = [None] * math.ceil(count / size)
    unclaimed = iter(range(len(results)))

    def work() -> None:
        for part in unclaimed:
            results[part] = task(ranges(part * size))

    helpers = []
    try:
        with suppress(RuntimeError):  # at interpreter exit the pool refuses, and the caller does it all
            for _ in results[1:]:
                helpers.append(_pool(threads - 1).submit(work))
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException:
        abandoned = True
        wait([helper for helper in helpers if not helper.cancel()])
        raise
    return results


def for_ranges(task: Callable[[int, int], T], count: int, cost: float, **limits: Any) -> list[T]:
    """Like `share`, for a task that takes one range at a time."""
    parts = share(lambda ranges: [task(*bounds) for bounds in ranges], count, cost, **limits)
    return [result for part in parts for result in part]
