"""L1 and elastic-net fits meet the conditions of an optimum."""

import numpy as np
import pytest
import scipy.sparse
from models import dense, losses_and_residuals
from optimum import objective
from problems import problem
from sklearn import linear_model

from fastlogit import LogisticRegression


def violation(model, X, y, weights, factors=1.0):
    """The worst breach of stationarity, as a share of the L1 rate."""
    X, coef = dense(X), model.coef_
    residuals = losses_and_residuals(X @ coef.T + model.intercept_, y)[1].T * weights * model.C
    gradient = residuals @ (X - X.mean(0)) + (1 - model.l1_ratio) * factors * coef
    rates = model.l1_ratio * factors
    breach = np.where(coef == 0, abs(gradient) - rates, abs(gradient + rates * np.sign(coef)))
    return max(breach.max(), abs(residuals.sum(1)).max()) / model.l1_ratio


COLUMNS = {
    "plain": lambda X: X,
    "twins": lambda X: X[:, np.arange(X.shape[1]) // 2] + 0.01 * X,
    "unscaled": lambda X: X * np.geomspace(0.01, 100, X.shape[1]) + 50,
    "sparse": lambda X: scipy.sparse.csr_array(X * (abs(X) > 1.5)),
}
SHAPES = [(300, 8, 2), (300, 8, 4), (4000, 120, 2), (2000, 40, 5), (150, 1200, 2), (150, 500, 3)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("change", COLUMNS.values(), ids=list(COLUMNS))
@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_optimality_and_the_default_gap(shape, change, l1_ratio):
    X, y = problem(*shape)
    X, weights, C = change(X), np.random.default_rng(1).uniform(0.5, 2, len(y)), 0.1
    tight = LogisticRegression(C, l1_ratio=l1_ratio, tol=1e-12).fit(X, y, weights)
    assert violation(tight, X, y, weights) < 1e-3
    default = LogisticRegression(C, l1_ratio=l1_ratio).fit(X, y, weights)
    ours, best = (
        objective(X, y, fit.coef_, fit.intercept_, C, l1_ratio, weights) for fit in (default, tight)
    )
    assert ours / best - 1 < 1e-6
    assert abs(np.mean(default.coef_ == 0) - np.mean(tight.coef_ == 0)) < 0.02


@pytest.mark.parametrize("classes", [2, 3])
def test_the_objective_is_scikit_learns(classes):
    X, y = problem(200, 10, classes)
    peer = linear_model.LogisticRegression(C=0.1, l1_ratio=0.7, solver="saga", tol=1e-10, max_iter=5000)
    if "penalty" in peer.get_params() and peer.penalty == "l2":
        peer.set_params(penalty="elasticnet")
    model = LogisticRegression(0.1, l1_ratio=0.7).fit(X, y)
    np.testing.assert_allclose(model.coef_, peer.fit(X, y).coef_, atol=1e-6)
    np.testing.assert_array_equal(model.coef_ == 0, peer.coef_ == 0)
    assert (model.coef_ == 0).any()


@pytest.mark.parametrize("columns", [6, 600])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_strong_penalty_leaves_only_free_columns(columns, classes):
    X, y = problem(300, columns, classes)
    factors = (np.arange(columns) != 2).astype(float)
    model = LogisticRegression(1e-4, l1_ratio=1, penalty_factor=factors).fit(X, y)
    assert np.flatnonzero(model.coef_.any(0)).tolist() == [2]
    alone = LogisticRegression(np.inf).fit(X[:, [2]], y)
    np.testing.assert_allclose(model.predict_proba(X), alone.predict_proba(X[:, [2]]), atol=1e-7)


def test_factors_scale_each_columns_penalty():
    X, y = problem(300, 8, 3)
    factors = np.linspace(0, 3, 8)
    model = LogisticRegression(0.1, l1_ratio=0.8, penalty_factor=factors).fit(X, y)
    assert violation(model, X, y, 1.0, factors) < 1e-6
