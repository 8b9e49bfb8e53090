"""Seeded problems, and the estimators that tests try on them."""

from functools import partial

import numpy as np
import pytest

from fastlogit import GaussianClassifier, LogisticRegression, LogisticRegressionCV, SGDLogisticRegression

EXACT = {
    "logistic": LogisticRegression,
    "gaussian": GaussianClassifier,
    "cv": partial(LogisticRegressionCV, Cs=[0.1, 1.0], cv=2),
}
ESTIMATORS = EXACT | {"sgd": partial(SGDLogisticRegression, random_state=0)}

each_estimator = pytest.mark.parametrize("make", ESTIMATORS.values(), ids=list(ESTIMATORS))


def problem(rows=300, columns=3, classes=2, seed=0):
    """Standard-normal columns, and labels drawn from a softmax model of them."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, columns))
    scores = X @ random.normal(size=(columns, classes)) / np.sqrt(columns)
    return X, (scores + random.gumbel(size=scores.shape)).argmax(1)


def assert_same_model(model, expected, tolerance=1e-8):
    np.testing.assert_allclose(model.coef_, expected.coef_, rtol=tolerance, atol=tolerance)
    np.testing.assert_allclose(model.intercept_, expected.intercept_, rtol=tolerance, atol=tolerance)
