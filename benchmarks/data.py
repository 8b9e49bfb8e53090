"""Seeded synthetic data, and the public sets when FASTLOGIT_DATA names their folder."""

import math
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse


class Known(NamedTuple):
    rows: int
    columns: int
    classes: int
    optimum: float  # of the real set, with C = 1 and the L2 penalty
    per_row: int = 0  # stored entries, for a sparse set


SETS = {
    "mnist": Known(60_000, 784, 10, 0.2321176952),
    "adult": Known(32_561, 108, 2, 0.3166259822),
    "credit_default": Known(30_000, 33, 2, 0.4638703686),
    "flights": Known(327_346, 25, 2, 0.2838921720),
    "letter": Known(16_000, 16, 26, 0.8255035524),
    "shuttle": Known(43_500, 9, 7, 0.1059348390),
    "a9a": Known(32_561, 123, 2, 0.3233491733, 14),
    "imdb": Known(25_000, 74_849, 2, 0.3422613662, 137),
    "news20": Known(11_314, 130_107, 20, 1.2767194849, 158),
}


# For smoke runs: every input is then small and synthetic, whatever its case is called.
tiny = False


def shrunk(rows, *others):
    """The shape itself, or a small one like it."""
    if not tiny:
        return rows, *others
    others = [min(length, 200) for length in others]
    return min(rows, 2000, max(200_000 // math.prod(others), 1)), *others


def path_of(name):
    folder = os.environ.get("FASTLOGIT_DATA")
    return Path(folder, f"{name}.npz") if folder and name in SETS and not tiny else None


def label(name):
    return name if path_of(name) else f"synthetic {name}"


def logits(shape, dtype):
    """Normal values. A large array repeats a million of them, since drawing takes longer than the work."""
    shape = shrunk(*shape)
    values = 3 * np.random.default_rng(0).standard_normal(min(math.prod(shape), 1_000_003))
    return np.resize(values.astype(dtype), shape)


def labels(rows, classes):
    return np.random.default_rng(1).integers(classes, size=rows)


def _draw_labels(X, classes, rng, signal):
    scores = X @ rng.standard_normal((X.shape[1], classes)).astype(X.dtype)
    scores = scores - scores.mean(0)
    y = (signal * scores / (scores.std() or 1) + rng.gumbel(size=scores.shape)).argmax(1)
    y[:classes] = np.arange(classes)[: len(y)]  # every class appears
    return y


def dense(rows, columns, classes, dtype="float64", signal=2.0):
    """Standard normal columns, with labels drawn from a softmax model."""
    rows, columns = shrunk(rows, columns)
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, columns), dtype=dtype)
    return X, _draw_labels(X, classes, rng, signal)


def embeddings(rows, columns, classes):
    """Float32 rows of unit length, in overlapping clusters, with a decaying spectrum."""
    rows, columns = shrunk(rows, columns)
    rng = np.random.default_rng(0)
    y = rng.permutation(rows) % classes
    X = rng.standard_normal((rows, columns), dtype=np.float32)
    X += 0.15 * rng.standard_normal((classes, columns), dtype=np.float32)[y]
    X /= np.sqrt(1 + np.arange(columns, dtype=np.float32) / 10)
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    return X, y


def text(rows, columns, classes, per_row):
    """CSR rows of about unit length, whose columns are as unevenly used as words."""
    rows, columns = shrunk(rows, columns)
    rng = np.random.default_rng(0)
    indices = (columns ** rng.random(rows * per_row) - 1).astype(np.int32)
    values = rng.random(rows * per_row) / np.sqrt(per_row)
    X = sparse.csr_matrix((values, indices, np.arange(rows + 1) * per_row), (rows, columns))
    X.sum_duplicates()
    return X, _draw_labels(X, classes, rng, 3.0)


def pixels():
    """MNIST as stored, in uint8: X, y, X_test, y_test."""
    if path := path_of("mnist"):
        with np.load(path) as file:
            return file["X"], file["y"].astype(int), file["X_test"], file["y_test"].astype(int)
    rng = np.random.default_rng(0)
    rows, columns = shrunk(70_000, 784)
    y, split = rng.integers(10, size=rows), rows * 6 // 7
    X = rng.integers(240, size=(rows, columns), dtype=np.uint8)
    X += rng.integers(16, size=(10, columns), dtype=np.uint8)[y]
    return X[:split], y[:split], X[split:], y[split:]


def load(name):
    """The named set in float64, or a stand-in of its shape."""
    known, path = SETS[name], path_of(name)
    if name == "mnist":
        X, y = pixels()[:2]
        return X / 255, y
    if path is None and known.per_row:
        return text(*known[:3], known.per_row)
    if path is None:
        X, y = dense(*known[:3])
        return (X + 1) * np.geomspace(1, 100, X.shape[1]), y
    with np.load(path) as file:
        y = np.unique(file["y"], return_inverse=True)[1]
        if not known.per_row:
            return file["X"].astype(float), y
        X = sparse.csr_matrix((file["data"].astype(float), file["indices"], file["indptr"]), known[:2])
    if name != "a9a":
        from sklearn.feature_extraction.text import TfidfTransformer

        X = TfidfTransformer().fit_transform(X)
    return X, y
