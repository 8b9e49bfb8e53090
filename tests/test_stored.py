"""Estimators pickled by a release go on loading. The files are never regenerated."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

FILES = {path.stem: path for path in sorted((Path(__file__).parent / "stored").glob("*.pickle"))}


def load(name):
    """A dict of the fitted `model`, some `X` and `y`, and what it then gave."""
    return pickle.loads(FILES[name].read_bytes())


def test_every_estimator_has_a_file():
    kinds = {type(load(name)["model"]).__name__ for name in FILES}
    assert kinds == {
        "GaussianClassifier",
        "LogisticRegression",
        "LogisticRegressionCV",
        "SGDLogisticRegression",
    }


@pytest.mark.parametrize("name", FILES)
def test_it_is_whole_and_predicts_the_same(name):
    stored = load(name)
    model, X = stored["model"], stored["X"]
    for attribute, value in stored["attributes"].items():
        np.testing.assert_array_equal(getattr(model, attribute), value)
    np.testing.assert_allclose(model.predict_proba(X), stored["probabilities"], rtol=1e-12)
    np.testing.assert_array_equal(model.predict(X), model.classes_[stored["probabilities"].argmax(1)])
    assert clone(model).get_params() == model.get_params()


@pytest.mark.parametrize("name", [name for name in FILES if name.startswith("sgd")])
def test_a_stream_carries_on(name):
    stored = load(name)
    continued = stored["model"].partial_fit(stored["X"], stored["y"])
    np.testing.assert_allclose(continued.coef_, stored["next_coef"], rtol=1e-9)


def test_a_stored_fit_can_be_summarised():
    stored = load("logistic-1")
    summary = stored["model"].summary(stored["X"], stored["y"])
    np.testing.assert_allclose(summary.std_err, stored["std_err"], rtol=1e-7)
