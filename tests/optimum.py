"""The estimators' objective, and its L2 optimum by plain Newton steps in NumPy."""

import numpy as np
from models import dense, losses_and_residuals
from scipy import special


def _weights(y, weights):
    return np.ones(len(y)) if weights is None else np.asarray(weights, float)


def objective(X, y, coef, intercept, C=1.0, l1_ratio=0.0, weights=None, factors=1.0):
    X, weights = dense(X), _weights(y, weights)
    mean = X.mean(0)  # so that far-off columns cancel before they are rounded
    losses = losses_and_residuals((X - mean) @ coef.T + (intercept + coef @ mean), y)[0]
    penalty = np.sum(factors * (l1_ratio * abs(coef) + (1 - l1_ratio) / 2 * coef**2))
    return (weights @ losses + penalty / C) / weights.sum()


def newton(X, y, C=1.0, weights=None, factors=1.0, fit_intercept=True):
    """coef and intercept."""
    X, weights = dense(X), _weights(y, weights)
    classes = y.shape[1] if y.ndim == 2 else y.max() + 1
    outputs, mean = classes if classes > 2 else 1, X.mean(0) * fit_intercept
    Z = np.column_stack([X - mean, np.full(len(X), float(fit_intercept))])
    ridge, theta = np.append(np.ones(X.shape[1]) * factors / C, 0), np.zeros((outputs, Z.shape[1]))

    def value(theta):
        return weights @ losses_and_residuals(Z @ theta.T, y)[0] + np.sum(ridge * theta**2) / 2

    for _ in range(200):
        scores = Z @ theta.T
        gradient = ((losses_and_residuals(scores, y)[1].T * weights) @ Z + ridge * theta).ravel()
        p = special.softmax(scores, 1) if outputs > 1 else special.expit(scores)
        pairs = [[weights * p[:, k] * ((k == m) - p[:, m]) for m in range(outputs)] for k in range(outputs)]
        hessian = np.block([[(Z.T * pair) @ Z for pair in row] for row in pairs])
        hessian += np.diag(np.tile(ridge, outputs))
        scale = 1 / np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1))
        scaled = hessian * scale * scale[:, None] + 1e-12 * np.eye(len(scale))
        step = (scale * np.linalg.solve(scaled, scale * gradient)).reshape(theta.shape)
        is_last = gradient @ step.ravel() < 1e-13 * value(theta)
        while not is_last and value(theta - step) > value(theta):
            step /= 2
        theta = theta - step
        if is_last:
            theta -= theta.mean(0) * (outputs > 1)
            return theta[:, :-1], theta[:, -1] - theta[:, :-1] @ mean
    raise AssertionError("the reference did not converge")


def gap(model, X, y, C=1.0, fit_intercept=True, **terms):
    best = objective(X, y, *newton(X, y, C, fit_intercept=fit_intercept, **terms), C, **terms)
    return objective(X, y, model.coef_, model.intercept_, C, **terms) / best - 1


def slopes_two_and_one(seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(500, 2))
    return X, (random.random(500) < special.expit(X @ [2, 1])).astype(int)
