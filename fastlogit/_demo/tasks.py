"""The work that the loops, NumPy and fastlogit are each given."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Task(NamedTuple):
    shape: str
    rows: int
    loop_rows: int  # the slice that is enough to time the loop
    run: Callable[[Any, int], Any]  # given a module and a number of rows


def on_logits(function: str, rows: int, classes: int, dtype: str = "float32") -> Task:
    rng = np.random.default_rng(0)
    logits, y = rng.standard_normal((rows, classes)).astype(dtype), rng.integers(classes, size=rows)

    def run(module: Any, count: int) -> Any:
        if function == "softmax":
            return module.softmax(logits[:count])
        return module.cross_entropy(logits[:count], y[:count])

    return Task(f"{rows:,} x {classes:,}", rows, min(rows, 1 + 50_000 // classes), run)


def on_samples(function: str, X: np.ndarray, y: np.ndarray) -> Task:
    start = np.random.default_rng(0).normal(0, 0.01, (y.max() + 1, X.shape[1])).astype(X.dtype)

    def run(module: Any, count: int) -> Any:
        arguments = X[:count], y[:count], start.copy(), np.zeros(len(start), X.dtype)
        if function == "loss_and_grad":
            return module.loss_and_grad(*arguments)
        return module.sgd_epoch(*arguments, learning_rate=1e-3), *arguments[2:]

    shape = f"{len(X):,} x {X.shape[1]:,} x {len(start)}"
    return Task(shape, len(X), min(len(X), 1 + 200_000 // start.size), run)


def agree(first: Any, second: Any) -> bool:
    """Whether two results, or tuples of them, are the same but for float32 rounding."""
    if isinstance(first, tuple):
        return all(agree(*pair) for pair in zip(first, second, strict=True))
    first, second = np.asarray(first), np.asarray(second)
    return first.shape == second.shape and bool(abs(first - second).max() <= 1e-3 * abs(first).max())
