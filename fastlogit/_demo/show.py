"""Prints the demo."""

import numpy as np

import fastlogit

from . import loops, tasks, vectorised
from .clock import duration, figure, once, settle, typical

_ROW = "{:<15}{:<19}{:>10}{:>10}{:>11}{:>9}{:>9}  {}"


def _dot_product(rng: np.random.Generator) -> None:
    a, b = rng.random((2, 1_000_000))
    loop, result = once(lambda: loops.dot(a, b))
    numpy, same = typical(lambda: a @ b), "yes" if tasks.agree(result, a @ b) else "NO"
    ratio = f"{figure(loop / numpy)}x"
    print(_ROW.format("dot product", f"{len(a):,}", duration(loop), duration(numpy), "-", ratio, "-", same))


def _compare(name: str, task: tasks.Task) -> float:
    """Print one row, and return the seconds spent compiling or loading its kernel."""
    settle()
    compiling, on_slice = once(lambda: task.run(fastlogit, task.loop_rows))
    loop, expected = once(lambda: task.run(loops, task.loop_rows))
    loop *= task.rows / task.loop_rows
    numpy = typical(lambda: task.run(vectorised, task.rows), 0.2)
    settle()
    ours = typical(lambda: task.run(fastlogit, task.rows), 0.3)
    whole = task.run(vectorised, task.rows), task.run(fastlogit, task.rows)
    same = "yes" if tasks.agree(expected, on_slice) and tasks.agree(*whole) else "NO"
    ratios = (f"{figure(other / ours)}x" for other in (loop, numpy))
    print(_ROW.format(name, task.shape, *map(duration, (loop, numpy, ours)), *ratios, same), flush=True)
    return compiling


def _digits() -> None:
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
    model = fastlogit.LogisticRegression()
    print(f"\nLogisticRegression on {len(X):,} handwritten digits of 8 x 8 pixels", flush=True)
    first, seconds = once(lambda: model.fit(X, y))[0], typical(lambda: model.fit(X, y))
    print(f"Test accuracy {model.score(X_test, y_test):.1%}, fitted in {duration(seconds)}.")
    print(f"The first fit, which compiles or loads its kernels, took {duration(first)}.")


def show(rows: int = 20_000) -> None:
    rng = np.random.default_rng(0)
    X, y = rng.random((rows, 784), dtype=np.float32), rng.integers(10, size=rows)
    table = {
        "softmax": tasks.on_logits("softmax", rows // 20, 1000),
        "cross-entropy": tasks.on_logits("cross_entropy", rows // 20, 1000),
        "gradient": tasks.on_samples("loss_and_grad", X, y),
        "SGD epoch": tasks.on_samples("sgd_epoch", X, y),
    }
    print(f"fastlogit on {fastlogit.get_num_threads()} thread(s). A first run pauses to compile.\n")
    print(_ROW.format("work", "shape", "loop", "NumPy", "fastlogit", "vs loop", "vs NumPy", "agree"))
    _dot_product(rng)
    compiling = sum(_compare(name, task) for name, task in table.items())
    slices = ", ".join(f"{name} {task.loop_rows}" for name, task in table.items())
    print("\nThe dot product sets NumPy against the loop. The other rows are float32.")
    print(f"Their loops are timed on the first rows and scaled up: {slices}.")
    print(f"Compiling or loading the kernels took {duration(compiling)}, which the table leaves out.")
    _digits()
