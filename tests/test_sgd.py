"""SGDLogisticRegression takes the steps that it is given, and finds good ones when it is given none."""

import pickle
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
import scipy.sparse
from models import losses_and_residuals
from optimum import gap, slopes_two_and_one
from problems import assert_same_model, problem
from sklearn.datasets import load_breast_cancer, load_digits, load_iris
from sklearn.exceptions import ConvergenceWarning

from fastlogit import Decay, SGDLogisticRegression

each_storage = pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])


def plain_descent(X, y, coef, intercept, rate, epochs, batch, l2=0.0, weights=None):
    weights, curve = np.ones(len(y)) if weights is None else weights, []
    for epoch in range(epochs):
        total = 0
        for i, start in enumerate(range(0, len(y), batch or len(y))):
            rows = slice(start, start + (batch or len(y)))
            losses, residuals = losses_and_residuals(X[rows] @ coef.T + intercept, y[rows])
            residuals = residuals.T * weights[rows] / (len(losses) if batch else weights.sum())
            step, total = rate.scale / (1 + epoch + i) + rate.floor, total + losses @ weights[rows]
            coef = coef - step * (residuals @ X[rows] + l2 * coef)
            intercept = intercept - step * residuals.sum(1)
        curve.append(total / weights.sum())
    return coef, intercept, curve


@each_storage
@pytest.mark.parametrize("batch", [1, 7, 64, None])
@pytest.mark.parametrize(("columns", "classes"), [(5, 2), (9, 4), (2500, 3)])
def test_given_steps_are_the_textbooks(convert, batch, columns, classes):
    (X, y), random = problem(150, columns, classes), np.random.default_rng(1)
    X, weights, rate = X * (abs(X) > 0.7) / np.sqrt(columns), random.uniform(0, 2, 150), Decay(0.5, 0.05)
    start = random.random((classes if classes > 2 else 1, columns + 1))
    model = SGDLogisticRegression(0.01, learning_rate=rate, batch_size=batch, max_epochs=3, tol=None)
    model.set_params(shuffle=False).fit(convert(X), y, weights, start[:, :-1], start[:, -1])
    expected = plain_descent(X, y, start[:, :-1], start[:, -1], rate, 3, batch, 0.01, weights)
    for ours, theirs in zip((model.coef_, model.intercept_, model.loss_curve_), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12)


def test_full_batch_descent_on_raw_pixels_with_one_hot_targets():
    X, y = load_digits(return_X_y=True)
    start = np.random.default_rng(0).random((10, 65))
    model = SGDLogisticRegression(0, learning_rate=0.01, batch_size=None, max_epochs=60, tol=None)
    model.fit(X.astype(np.uint8), np.eye(10)[y], coef_init=start[:, :-1], intercept_init=start[:, -1])
    curve = plain_descent(X, y, start[:, :-1], start[:, -1], Decay(0, 0.01), 60, None)[2]
    np.testing.assert_allclose(model.loss_curve_, curve, rtol=1e-8)


def test_decaying_steps_in_file_order_learn_iris():
    X, y = load_iris(return_X_y=True)
    model = SGDLogisticRegression(0, learning_rate=Decay(0.1, 0.1), shuffle=False, max_epochs=860, tol=None)
    assert model.fit(X, y + 1).score(X, y + 1) == pytest.approx(0.96, abs=0.01)


@pytest.mark.parametrize("change", [(1, 0), (1000, 0), (1, 10_000), ([300, 1], [5, -2000])], ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_defaults_come_within_a_percent_for_every_seed(change, dtype):
    X, y = slopes_two_and_one()
    X = (X * change[0] + change[1]).astype(dtype)
    gaps = [gap(SGDLogisticRegression(random_state=seed).fit(X, y), X, y, C=20) for seed in range(25)]
    assert max(gaps) < 0.01


@each_storage
@pytest.mark.parametrize("batch", [1, 16, None])
@pytest.mark.parametrize("classes", [2, 5])
def test_auto_suits_any_batch_weights_and_penalty(convert, batch, classes):
    X, y = problem(2000, 20, classes)
    X = X * (abs(X) > np.linspace(0, 2, 20)) * np.geomspace(0.1, 100, 20)
    weights = np.random.default_rng(1).uniform(0, 2000, len(y))
    model = SGDLogisticRegression(0.01, batch_size=batch, random_state=0).fit(convert(X), y, weights)
    assert gap(model, X, y, C=100 / weights.sum(), weights=weights) < 0.03


@pytest.mark.parametrize(("load", "accuracy"), [(load_digits, 0.98), (load_breast_cancer, 0.94)])
def test_defaults_learn_unscaled_data(load, accuracy):
    X, y = load(return_X_y=True)
    assert SGDLogisticRegression(random_state=0).fit(X, y).score(X, y) > accuracy


def test_a_seed_repeats_and_another_differs():
    X, y = problem()
    first, again, other = (SGDLogisticRegression(random_state=seed).fit(X, y).coef_ for seed in (0, 0, 1))
    np.testing.assert_array_equal(first, again)
    assert (first != other).all()


@each_storage
@pytest.mark.parametrize("rate", [0.1, Decay(1.0, 0.01)])
@pytest.mark.parametrize("classes", [2, 4])
def test_any_chunking_gives_one_model(convert, rate, classes):
    X, y = problem(200, 300, classes)
    X, streamed = convert(X * (abs(X) > 2.5)), SGDLogisticRegression(0.05, learning_rate=rate)
    for start, stop in pairwise([0, 1, 2, 9, 120, 123, 200]):
        streamed = pickle.loads(
            pickle.dumps(streamed.partial_fit(X[start:stop], y[start:stop], range(classes)))
        )
    whole = SGDLogisticRegression(0.05, learning_rate=rate, max_epochs=1, tol=None, shuffle=False).fit(X, y)
    assert_same_model(streamed, whole)


@each_storage
@pytest.mark.parametrize("chunk", [1, 10, 500])
def test_an_auto_stream_learns_also_from_a_column_that_starts_late(convert, chunk):
    X, y = problem(3000 if chunk == 1 else 20_000, 4, 3)
    X = X * [1, 1000, 0.1, 30] + [0, 5000, 0, 0]
    X[:500, 3] = 0
    model = SGDLogisticRegression()
    for start in range(0, len(y), chunk):
        model.partial_fit(convert(X[start : start + chunk]), y[start : start + chunk], [0, 1, 2])
    assert gap(model, X, y, C=1e4 / len(y)) < 0.03


@pytest.mark.parametrize("rate", ["auto", 0.1])
def test_a_sparse_chunk_costs_its_entries(rate):
    random = np.random.default_rng(0)
    X = scipy.sparse.csr_array(
        (np.ones(640), random.integers(2**18, size=640), np.arange(65) * 10), (64, 2**18)
    )
    y = np.arange(64) % 8
    model = SGDLogisticRegression(learning_rate=rate).partial_fit(X, y, range(8))
    model.predict(X)
    tracemalloc.start()
    predicted = model.partial_fit(X, y).partial_fit(X, y).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    np.testing.assert_array_equal(predicted, y)
    assert peak < model.coef_.nbytes / 16


def test_what_partial_fit_refuses():
    X, y = problem()
    with pytest.raises(ValueError, match="classes must be passed"):
        SGDLogisticRegression().partial_fit(X, y)
    with pytest.raises(ValueError, match="cannot balance"):
        SGDLogisticRegression(class_weight="balanced").partial_fit(X, y, [0, 1])
    with pytest.raises(ValueError, match="not among the classes"):
        SGDLogisticRegression().partial_fit(X, y, [0, 1]).partial_fit(X, y + 1)


def test_steps_that_overflow_say_so_and_leave_the_model_whole():
    X, y = problem()
    model = SGDLogisticRegression(learning_rate=0.1).partial_fit(X, y, [0, 1])
    before = pickle.loads(pickle.dumps(model))
    with pytest.raises(ValueError, match="overflowed"):
        model.set_params(learning_rate=1e300).partial_fit(X, y)
    assert_same_model(model, before, 0)


def test_stopping_and_the_progress_bar(capsys):
    X, y = problem()
    with pytest.warns(ConvergenceWarning, match="max_epochs=2"):
        SGDLogisticRegression(max_epochs=2).fit(X, y)
    model = SGDLogisticRegression(max_epochs=300, tol=None, verbose=True).fit(X, y)
    assert model.n_iter_ == len(model.loss_curve_) == 300
    assert "300/300" in capsys.readouterr().err
    assert model.set_params(tol=1e-3).fit(X, y).n_iter_ < 300


def test_a_warm_start_goes_on_from_the_last_fit():
    X, y = problem()
    settings = {"learning_rate": 0.05, "tol": None, "shuffle": False}
    model = SGDLogisticRegression(max_epochs=2, warm_start=True, **settings).fit(X, y).fit(X, y)
    assert_same_model(model, SGDLogisticRegression(max_epochs=4, **settings).fit(X, y))
