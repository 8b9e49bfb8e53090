"""The generative classifier, against plain NumPy and linear discriminant analysis."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import assert_same_model, problem
from scipy import sparse, special
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from threadpoolctl import threadpool_limits

from fastlogit import GaussianClassifier
from fastlogit.estimators import gaussian

either_covariance = pytest.mark.parametrize("covariance", ["diagonal", "full"])
either_storage = pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])


def correlated(rows=400, columns=5, classes=3):
    X, y = problem(rows, columns, classes)
    return X + X[:, :1] + np.arange(columns) % 4, y


def by_numpy(X, y, weights, covariance):
    shares = np.eye(y.max() + 1)[y] * weights[:, None] / weights.sum()
    priors = shares.sum(0)
    means = shares.T @ X / priors[:, None]
    pooled = np.cov((X - means[y]).T, aweights=weights, bias=True).reshape(2 * X.shape[1:])
    matrix = pooled if covariance == "full" else np.diag(pooled.diagonal())
    coef = np.linalg.solve(matrix, means.T).T
    scores = X @ coef.T - (coef * means).sum(1) / 2 + np.log(priors)
    return priors, means, pooled if covariance == "full" else pooled.diagonal(), special.softmax(scores, 1)


@either_covariance
@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize(("columns", "classes"), [(1, 2), (5, 3), (131, 7)])
def test_weighted_moments_and_probabilities(covariance, convert, columns, classes):
    X, y = correlated(1000, columns, classes)
    X[abs(X) < 1] = 0
    weights = np.random.default_rng(1).exponential(size=len(X)) * (np.arange(len(X)) % 5 > 0)
    model = GaussianClassifier(covariance).fit(convert(X), y, weights)
    priors, means, pooled, probabilities = by_numpy(X, y, weights, covariance)
    assert_allclose(model.priors_, priors, rtol=1e-12)
    assert_allclose(model.means_, means, atol=1e-12)
    assert_allclose(model.covariance_, pooled, atol=1e-12)
    assert_allclose(model.predict_proba(X), probabilities, atol=1e-8)
    assert model.coef_.shape == (classes if classes > 2 else 1, columns)


@pytest.mark.parametrize("classes", [2, 5])
def test_full_covariance_is_linear_discriminant_analysis(classes):
    X, y = correlated(classes=classes)
    model, expected = GaussianClassifier("full").fit(X, y), LinearDiscriminantAnalysis("lsqr").fit(X, y)
    assert_allclose(model.covariance_, expected.covariance_, rtol=1e-12)
    assert_allclose(model.predict_proba(X), expected.predict_proba(X), atol=1e-8)


@either_covariance
@either_storage
def test_chunks_that_miss_classes_add_up(covariance, convert, monkeypatch):
    X, y = correlated()
    X, y = X[y.argsort()], np.sort(y)
    whole = GaussianClassifier(covariance).fit(X, y)
    monkeypatch.setattr(gaussian, "CHUNK", 1000)
    assert_same_model(GaussianClassifier(covariance).fit(convert(X), y), whole)
    X[333, 2] = np.nan
    with pytest.raises(ValueError, match="row 333, column 2"):
        GaussianClassifier(covariance).fit(convert(X), y)


@either_covariance
@either_storage
@pytest.mark.parametrize("value", [0, 0.1, 1.7e9 + 0.1])
def test_a_constant_column_is_ignored(covariance, convert, value):
    X, y = correlated()
    padded, weights = np.insert(X, 2, value, axis=1), X[:, 0] ** 2
    model, plain = (GaussianClassifier(covariance).fit(convert(rows), y, weights) for rows in (padded, X))
    assert_array_equal(model.coef_[:, 2], 0)
    assert_allclose(model.predict_proba(padded), plain.predict_proba(X), atol=1e-9)


@either_covariance
@either_storage
def test_a_column_that_is_constant_within_each_class_decides(covariance, convert):
    X, y = correlated()
    X[:, 1] = 0.1 * y
    assert GaussianClassifier(covariance).fit(convert(X), y).score(X, y) == 1


@either_covariance
def test_only_constant_columns_give_the_priors(covariance):
    model = GaussianClassifier(covariance).fit(np.ones((4, 2)), [0, 1, 1, 1])
    assert_allclose(model.predict_proba([[5, 0]]), [[0.25, 0.75]])


@either_covariance
@either_storage
def test_offsets_and_scales_change_nothing(covariance, convert):
    X, y = correlated()
    X = np.round(X * 1024) / 1024  # so that the shift is exact
    scale, shift = np.array([1, 1e100, 1e-100, 1, 1]), np.array([1.7e9, 0, 0, -1e6, 0])
    model, plain = (GaussianClassifier(covariance).fit(convert(rows), y) for rows in (X * scale + shift, X))
    assert_allclose(model.coef_ * scale, plain.coef_, atol=1e-6)
    assert_allclose(model.predict_proba(X * scale + shift), plain.predict_proba(X), atol=1e-6)


@either_covariance
def test_a_column_too_small_to_square_is_refused(covariance):
    X, y = correlated()
    with pytest.raises(ValueError, match=r"column 'x1' of X is too small"):
        GaussianClassifier(covariance).fit(X * [1, 1e-200, 1, 1, 1], y)


@either_covariance
@pytest.mark.parametrize("dtype", [np.float32, np.uint8])
def test_narrow_dtypes_are_summed_in_float64(covariance, dtype):
    X, y = correlated(20_000)
    X = (10 * X + 120).astype(dtype)
    model, expected = (GaussianClassifier(covariance).fit(rows, y) for rows in (X, X.astype(float)))
    assert_same_model(model, expected, 1e-10)


def test_a_duplicated_column_adds_nothing_to_a_full_covariance():
    X, y = correlated()
    doubled = np.column_stack([X, 3 * X[:, 1]])
    model, plain = (GaussianClassifier("full").fit(rows, y) for rows in (doubled, X))
    assert_allclose(model.predict_proba(doubled), plain.predict_proba(X), atol=1e-8)


@either_covariance
def test_more_columns_than_rows(covariance):
    random = np.random.default_rng(0)
    y = np.arange(400) % 3
    X = random.normal(size=(400, 2000)) + 0.4 * random.normal(size=(3, 2000))[y]
    with threadpool_limits(1, "blas"):  # its threads crawl on a busy machine
        model = GaussianClassifier(covariance).fit(X[:200], y[:200])
        rival = LinearDiscriminantAnalysis().fit(X[:200], y[:200])
    assert np.isfinite(model.predict_log_proba(X)).all()
    assert model.score(X[200:], y[200:]) >= rival.score(X[200:], y[200:])


def test_weighted_squares_that_overflow_are_refused():
    X, y = correlated()
    with pytest.raises(ValueError, match="overflow"):
        GaussianClassifier().fit(X * 1e100, y, 1e200)


def test_a_full_covariance_beyond_memory_is_refused():
    with pytest.raises(MemoryError, match="diagonal"):
        GaussianClassifier("full").fit(sparse.eye_array(4, 2**21, format="csr"), [0, 1, 0, 1])


def test_an_unknown_covariance_is_refused():
    with pytest.raises(ValueError, match="covariance must be"):
        GaussianClassifier("tied").fit(*problem())


def test_sparse_float32_is_squared_in_float64(rng):
    y = np.arange(400) % 2
    X = (rng.normal(size=(400, 1)) + 1e4 * y[:, None]).astype(np.float32)
    dense, stored = (GaussianClassifier().fit(form(X), y) for form in (np.asarray, sparse.csr_array))
    np.testing.assert_allclose(stored.covariance_, dense.covariance_, rtol=1e-6)
