"""The baselines as plain Python indexing NumPy arrays."""

import math

import numpy as np


def dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


def _logsumexp(x: np.ndarray, i: int) -> float:
    top, total = x[i, 0], 0.0
    for k in range(x.shape[1]):
        top = max(top, x[i, k])
    for k in range(x.shape[1]):
        total += math.exp(x[i, k] - top)
    return top + math.log(total)


def softmax(x: np.ndarray) -> np.ndarray:
    out = np.empty_like(x)
    for i in range(len(x)):
        norm = _logsumexp(x, i)
        for k in range(x.shape[1]):
            out[i, k] = math.exp(x[i, k] - norm)
    return out


def cross_entropy(logits: np.ndarray, y: np.ndarray) -> float:
    return sum(_logsumexp(logits, i) - logits[i, y[i]] for i in range(len(y))) / len(y)


def _residuals(
    x: np.ndarray, label: int, coef: np.ndarray, intercept: np.ndarray
) -> tuple[float, np.ndarray]:
    logits = np.array([[dot(x, coef[k]) + intercept[k] for k in range(len(coef))]])
    residuals = softmax(logits)[0]
    residuals[label] -= 1
    return _logsumexp(logits, 0) - logits[0, label], residuals


def _add_outer(coef: np.ndarray, intercept: np.ndarray, factors: np.ndarray, x: np.ndarray) -> None:
    for k in range(len(coef)):
        factor = factors[k]
        intercept[k] += factor
        for j in range(len(x)):
            coef[k, j] += factor * x[j]


def loss_and_grad(
    X: np.ndarray, y: np.ndarray, coef: np.ndarray, intercept: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    total, grad_coef, grad_intercept = 0.0, np.zeros_like(coef), np.zeros_like(intercept)
    for i in range(len(X)):
        loss, residuals = _residuals(X[i], y[i], coef, intercept)
        total += loss
        _add_outer(grad_coef, grad_intercept, residuals, X[i])
    return total / len(X), grad_coef / len(X), grad_intercept / len(X)


def sgd_epoch(
    X: np.ndarray, y: np.ndarray, coef: np.ndarray, intercept: np.ndarray, *, learning_rate: float
) -> float:
    total = 0.0
    for i in range(len(X)):
        loss, residuals = _residuals(X[i], y[i], coef, intercept)
        total += loss
        _add_outer(coef, intercept, -learning_rate * residuals, X[i])
    return total / len(X)
