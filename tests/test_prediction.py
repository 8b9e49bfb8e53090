"""Scores, probabilities, labels and accuracy from a fitted model."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import assert_same_model, each_estimator, problem
from scipy import sparse, special
from sklearn.exceptions import NotFittedError

from fastlogit import LogisticRegression

METHODS = ["decision_function", "predict", "predict_proba", "predict_log_proba"]


def logits(model, X, offset=0):
    scores = X.astype(float) @ model.coef_.T + model.intercept_ + offset
    return np.hstack([0 * scores, scores]) if scores.shape[1] == 1 else scores


def passing_through(make, outputs):
    """A model whose scores are X itself."""
    model = make().fit(*problem(columns=outputs, classes=max(outputs, 2)))
    model.coef_, model.intercept_ = np.eye(outputs), np.zeros(outputs)
    return model


@each_estimator
@pytest.mark.parametrize(("columns", "classes"), [(1, 2), (70, 2), (3, 3), (33, 17)])
@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_predictions_follow_the_formula(make, columns, classes, convert):
    X, y = problem(1001, columns, classes)
    model = make().fit(X, y)
    for rows in (X, X[:1], X[:0]):
        expected, given = logits(model, rows), convert(rows)
        assert_allclose(
            model.decision_function(given), expected[:, 1] if classes == 2 else expected, atol=1e-12
        )
        assert_array_equal(model.predict(given), expected.argmax(1))
        assert_allclose(model.predict_proba(given), special.softmax(expected, 1), rtol=1e-12)
        assert_allclose(model.predict_log_proba(given), special.log_softmax(expected, 1), atol=1e-12)


@each_estimator
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.uint8, bool])
def test_result_dtype_follows_x(make, dtype):
    X, y = problem(classes=3)
    X = abs(3 * X).round().astype(dtype)
    model, wanted = make().fit(X, y), np.float32 if dtype in (np.float16, np.float32) else np.float64
    assert model.coef_.dtype == np.float64
    for rows in (X, X[:1]):
        assert model.decision_function(rows).dtype == model.predict_log_proba(rows).dtype == wanted
        assert model.predict_proba(rows).dtype == wanted
        assert_allclose(model.predict_proba(rows), special.softmax(logits(model, rows), 1), atol=1e-6)


def test_far_off_float32_columns_lose_no_digits():
    X, y = problem(columns=2)
    X = (X + 10_000).astype(np.float32)
    model = LogisticRegression().fit(X, y)
    assert_allclose(model.predict_proba(X), special.softmax(logits(model, X), 1), atol=1e-6)


def test_a_few_entries_among_many_columns():
    X, y = problem(columns=200, classes=3)
    model, rows = LogisticRegression().fit(X, y), np.zeros((3, 200))
    assert_allclose(model.decision_function(sparse.csr_array(rows)), logits(model, rows))
    rows[0, 150], rows[2, 7] = 2, -1
    assert_allclose(model.decision_function(sparse.csr_array(rows)), logits(model, rows))
    rows[2, 90] = np.nan
    with pytest.raises(ValueError, match="row 2, column 90"):
        model.predict(sparse.csr_array(rows))


@each_estimator
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rows", [1, 100])
def test_extreme_scores(make, dtype, rows):
    binary, X, tiny = passing_through(make, 1), np.full((rows, 1), 40, dtype), np.exp(-40)
    assert_allclose(binary.predict_proba(X), [[tiny, 1]] * rows, rtol=1e-6)
    assert_allclose(binary.predict_log_proba(X), [[-40, -tiny]] * rows, rtol=1e-6)
    assert_allclose(binary.predict_log_proba(-20 * X), [[0, -800]] * rows, rtol=1e-6)

    model, X = passing_through(make, 3), np.array([[-900, -800, -1000]] * rows, dtype)
    assert_allclose(model.predict_proba(X), [[0, 1, 0]] * rows, atol=1e-40)
    assert_allclose(model.predict_log_proba(X), [[-100, 0, -200]] * rows, atol=1e-40)
    assert_array_equal(model.predict(X), 1)


def test_a_tie_goes_to_the_first_class():
    assert passing_through(LogisticRegression, 1).predict([[0], [1e-300]]).tolist() == [0, 1]
    assert passing_through(LogisticRegression, 3).predict([[1, 1, 1], [0, 1, 1]]).tolist() == [0, 1]


def test_scores_beyond_float32_still_predict_and_beyond_float64_are_refused():
    model = passing_through(LogisticRegression, 3)
    model.coef_ *= 1e20
    assert_array_equal(model.predict_proba(np.float32([[1e30, 2e30, 0]] * 40)), [[0, 1, 0]] * 40)
    with pytest.raises(ValueError, match="overflow"):
        model.predict([[1e300, 0, 0]])


@each_estimator
@pytest.mark.parametrize("method", METHODS)
def test_bad_rows_are_refused(make, method):
    X, y = problem()
    with pytest.raises(NotFittedError):
        getattr(make(), method)(X)
    model = make().fit(X, y)
    model.coef_[:, 1] = 0  # a value that no score depends on is still checked
    predict, X[200, 1] = getattr(model, method), np.inf
    for bad, message in [(X, "row 200, column 1"), (X[:, :2], "2 features"), (X[0], "2-D")]:
        with pytest.raises(ValueError, match=message):
            predict(bad)


@pytest.mark.parametrize("attribute", ["coef_", "intercept_", "classes_"])
def test_attributes_that_do_not_fit_together_are_refused(attribute):
    X, y = problem(classes=4)
    model = LogisticRegression().fit(X, y)
    setattr(model, attribute, getattr(model, attribute)[:3])
    with pytest.raises(ValueError, match="does not fit"):
        model.predict(X)


@each_estimator
def test_score_is_the_weighted_accuracy(make):
    X, y = problem(classes=3)
    model, weights = make().fit(X, y), X[:, 0] ** 2
    assert model.score(X, y, weights) == pytest.approx(np.average(model.predict(X) == y, weights=weights))
    assert model.score(X, np.full(len(X), 7)) == 0
    for labels, message in [(y.astype(str), "classes are"), (np.eye(4)[y], "4 columns"), (y[1:], "299")]:
        with pytest.raises(ValueError, match=message):
            model.score(X, labels)
    with pytest.raises(ValueError, match="zero weight"):
        model.score(X, y, 0 * weights)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_an_offset_stands_in_for_part_of_the_coefficients(classes, convert):
    X, y = problem(classes=classes)
    plain = LogisticRegression(np.inf).fit(X, y)
    offset = (X @ plain.coef_.T / 4 + 30).squeeze()
    model = LogisticRegression(np.inf).fit(convert(X), y, offset=offset)
    assert_allclose(model.coef_, 0.75 * plain.coef_, atol=1e-8)
    assert_allclose(model.predict_proba(convert(X), offset), plain.predict_proba(X), atol=1e-8)
    assert model.score(convert(X), y, offset=offset) == plain.score(X, y)


def test_a_model_fitted_with_an_offset_needs_one_until_it_is_refitted():
    X, y = problem()
    model = LogisticRegression().fit(X, y, offset=X[:, 0])
    for method in METHODS:
        with pytest.raises(ValueError, match="fitted with an offset"):
            getattr(model, method)(X)
    with pytest.raises(ValueError, match="fitted with an offset"):
        model.score(X, y)
    assert_same_model(model.fit(X, y), LogisticRegression().fit(X, y))
    assert_array_equal(model.predict(X), logits(model, X).argmax(1))


@pytest.mark.parametrize(
    ("offset", "message"),
    [(np.zeros(300), "shape"), (np.zeros((299, 3)), "shape"), (np.full((300, 3), np.nan), "NaN.*row 0")],
)
def test_a_bad_offset_is_refused(offset, message):
    X, y = problem(classes=3)
    with pytest.raises(ValueError, match=message):
        LogisticRegression().fit(X, y, offset=offset)
    with pytest.raises(ValueError, match=message):
        LogisticRegression().fit(X, y).predict(X, offset)
