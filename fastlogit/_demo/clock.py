"""Timing and its display."""

from collections.abc import Callable
from statistics import median
from time import perf_counter, process_time, sleep
from typing import Any

SLOW = 1.0  # seconds: a call this long is not repeated


def settle() -> None:
    """Wait for the last contender's thread pool to stop spinning, which would slow the next."""
    for _ in range(50):
        before = process_time()
        sleep(0.01)
        if process_time() - before < 0.002:
            return


def once(call: Callable[[], Any]) -> tuple[float, Any]:
    start = perf_counter()
    result = call()
    return perf_counter() - start, result


def typical(call: Callable[[], Any], budget: float = 0.05) -> float:
    """The median seconds a call, over three runs or more unless it is slow. The call must be warm."""
    times = [once(call)[0]]
    batch, end = max(1, int(2e-4 / max(times[0], 1e-7))), perf_counter() + budget
    while min(times) < SLOW and (len(times) < 3 or perf_counter() < end):
        start = perf_counter()
        for _ in range(batch):
            call()
        times.append((perf_counter() - start) / batch)
    return median(times)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def duration(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{figure(seconds * scale)} {unit}"
