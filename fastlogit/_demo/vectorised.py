"""The baselines as vectorised NumPy."""

import numpy as np


def softmax(x: np.ndarray, axis: int = -1) -> np.ndarray:
    out = x - x.max(axis, keepdims=True)
    np.exp(out, out=out)
    out /= out.sum(axis, keepdims=True)
    return out


def cross_entropy(logits: np.ndarray, y: np.ndarray) -> float:
    shifted = logits - logits.max(1, keepdims=True)
    return float(np.mean(np.log(np.exp(shifted).sum(1)) - shifted[np.arange(len(y)), y]))


def loss_and_grad(
    X: np.ndarray, y: np.ndarray, coef: np.ndarray, intercept: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    residuals, truth = softmax(X @ coef.T + intercept), (np.arange(len(y)), y)
    loss = -np.log(residuals[truth]).mean()
    residuals[truth] -= 1
    return float(loss), residuals.T @ X / len(y), residuals.mean(0)


def sgd_epoch(
    X: np.ndarray, y: np.ndarray, coef: np.ndarray, intercept: np.ndarray, *, learning_rate: float
) -> float:
    total = 0.0
    for x, label in zip(X, y, strict=True):
        step = softmax(coef @ x + intercept)
        total -= float(np.log(step[label]))
        step[label] -= 1
        step *= learning_rate
        coef -= step[:, None] * x
        intercept -= step
    return total / len(y)
