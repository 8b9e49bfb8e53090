"""loss_and_grad against plain NumPy."""

import math
import pickle

import numpy as np
import pytest
import scipy.sparse
from buffers import LAYOUTS, NO_GROWTH, REALS, fenced, memory_growth
from models import CSR_FAULTS, SPARSE, dense, losses_and_residuals, problem
from numpy.testing import assert_allclose, assert_array_equal

from fastlogit import loss_and_grad

each_real = pytest.mark.parametrize("dtype", REALS)
each_model = pytest.mark.parametrize("outputs", [1, 5])


def check(X, y, coef, intercept=None, sample_weight=None, l2=0.0):
    loss, *gradients = loss_and_grad(X, y, coef, intercept, sample_weight=sample_weight, l2=l2)
    X, rows = dense(X), np.atleast_2d(coef).astype(float)
    losses, residuals = losses_and_residuals(X @ rows.T + (0 if intercept is None else intercept), y)
    weights = np.ones(len(X)) if sample_weight is None else sample_weight / 1.0
    weights /= weights.sum()
    error = 32 * np.finfo(coef.dtype).eps
    assert_allclose(loss, math.fsum(weights * losses) + l2 / 2 * (rows**2).sum(), rtol=error, atol=error)
    assert (gradients[0].shape, gradients[0].dtype.char) == (coef.shape, coef.dtype.char)
    expected = (residuals.T * weights) @ X + l2 * rows
    assert_allclose(gradients[0], expected.reshape(coef.shape), rtol=0, atol=error * abs(X).max())
    if intercept is None:
        assert gradients[1] is None
    else:
        assert (gradients[1].shape, gradients[1].dtype.char) == ((len(rows),), coef.dtype.char)
        assert_allclose(gradients[1], weights @ residuals, rtol=0, atol=error)


@each_real
@pytest.mark.parametrize("outputs", [*range(1, 14), 17, 32, 33, 100, 131])
def test_every_shape_stays_within_its_buffers(dtype, outputs, rng):
    for columns in (1, 2, 3, 7, 16, 31, 33, 64, 65, 129, 300):
        for rows in (1, 5, 37, 131):
            X, *rest = problem(rng, rows, columns, outputs, dtype, soft=rows == 37)
            check(fenced(X), *map(fenced, rest), sample_weight=fenced(rng.uniform(1, 2, rows)))
            check(fenced(X.T).T, *rest)
            check(fenced(X, at_end=False), *rest)


@each_real
@each_model
def test_every_tail(dtype, outputs, rng):
    for size in range(1, 135):
        for shape in (size, 3), (size, 70), (9, size), (40, size):
            check(*map(fenced, problem(rng, *shape, outputs, dtype)))


@each_real
@each_model
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(300, 5), (70, 150), (1100, 70)])
def test_layouts(dtype, outputs, layout, shape, rng):
    originals = *problem(rng, *shape, outputs, dtype, soft=shape[0] == 70), rng.random(shape[0])
    given = [LAYOUTS[layout](array) for array in originals]
    check(*given)
    for array, original in zip(given, originals, strict=True):
        assert_array_equal(array, original)


@pytest.mark.parametrize("base", [(1, 70), (50, 1), (1, 1)])
def test_broadcast_arrays(base, rng):
    X, y, coef, intercept = problem(rng, 50, 70, 3)
    check(np.broadcast_to(X[: base[0], : base[1]], X.shape), y, coef, intercept)
    check(X, y, np.broadcast_to(coef[: base[0] % 47, : base[1]] / 8, coef.shape), intercept)


@each_real
@pytest.mark.parametrize("stored", ["?", "u1", "i1", ">i2", "u4", "i8", "f2", "f4", "f8", "g"])
def test_any_dtype_of_x(dtype, stored, rng):
    for columns in (3, 75):
        X, y, coef, intercept = problem(rng, 67, columns, 3, dtype)
        X = (abs(X) if "u" in stored else X) * 50
        X = (X > 0 if stored == "?" else X.clip(-120, 200 if "u" in stored else 120)).astype(stored)
        for arranged in fenced(X), fenced(X.T).T, X[::-1, ::-1]:
            check(arranged, y, coef / 50, intercept)


@each_real
@pytest.mark.parametrize("outputs", [1, 2, 5, 20, 37])
@pytest.mark.parametrize("form", SPARSE)
def test_sparse(dtype, outputs, form, rng):
    X, y, coef, intercept = problem(rng, 70, 40, outputs, dtype, soft=outputs == 5, density=0.05)
    X = SPARSE[form](X)
    before = pickle.dumps(X)
    loss_and_grad(X, y, coef)
    assert pickle.dumps(X) == before
    check(X, y, coef, intercept, rng.random(70), l2=0.1)


@pytest.mark.parametrize("stored", [bool, np.int8, np.float32])
def test_sparse_of_another_dtype(stored, rng):
    X, y, coef, intercept = problem(rng, 30, 9, 3)
    check(scipy.sparse.csr_array(X.astype(stored)), y, coef, intercept)
    check(scipy.sparse.csr_array(X.shape, dtype=stored), y, coef, intercept)


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_many_rows(dtype, threads, set_threads, rng):
    set_threads(threads)
    X, *rest = problem(rng, 140_001, 2, 1, dtype, density=0.3)
    for stored in X, X.copy("F"), scipy.sparse.csr_array(X):
        check(stored, *rest)


@each_real
@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("shape", [(5001, 100, 10), (7, 20_000, 3), (600, 200, 150)])
def test_any_number_of_threads(dtype, threads, shape, set_threads, rng):
    set_threads(threads)
    X, y, coef, intercept = problem(rng, *shape, dtype, density=0.3)
    for stored in X, X.copy("F"), scipy.sparse.csr_array(X):
        check(stored, y, coef, intercept)
    assert_array_equal(loss_and_grad(X, y, coef)[1], loss_and_grad(X, y, coef)[1])


def test_forms_of_a_binary_model(rng):
    X, y, coef, intercept = problem(rng, 50, 4, 1)
    for target in y, y.astype(bool), y.astype(float), rng.random(50), np.eye(2)[y]:
        check(X, target, coef, intercept, l2=0.3)
        check(X, target, coef[0], l2=0.3)
    from_lists = loss_and_grad(X.tolist(), y[:, None].tolist(), coef[0].tolist(), 0.5)
    assert from_lists[0] == loss_and_grad(X, y, coef, [0.5])[0]


@each_model
def test_gradient_by_finite_differences(outputs, rng):
    X, y, coef, intercept = problem(rng, 30, 4, outputs, soft=True)
    options = {"sample_weight": rng.random(30), "l2": 0.2}
    _, *gradients = loss_and_grad(X, y, coef, intercept, **options)
    u, v = 1e-5 * rng.normal(size=coef.shape), 1e-5 * rng.normal(size=outputs)
    up, down = (loss_and_grad(X, y, coef + sign * u, intercept + sign * v, **options)[0] for sign in (1, -1))
    assert_allclose((up - down) / 2, np.vdot(gradients[0], u) + gradients[1] @ v, rtol=1e-7)


@each_real
@each_model
def test_confident_models(dtype, outputs, rng):
    X, y, coef, intercept = problem(rng, 50, 1, outputs, dtype)
    check(np.sign(X), y, 1e4 * coef, intercept)
    coef = np.array([40] if outputs == 1 else [[0], [40]], dtype)
    loss, gradient, _ = loss_and_grad(np.ones((1, 1)), [1], coef)
    assert_allclose([loss, -gradient.flat[-1]], np.exp(-40), rtol=8 * np.finfo(dtype).eps)


@each_model
@pytest.mark.parametrize("size", [1e-60, 1e-30, 1e38, 1e60])
def test_the_scale_of_the_weights_does_not_matter(outputs, size, rng):
    check(*problem(rng, 50, 4, outputs, np.float32), sample_weight=size * rng.uniform(1, 2, 50))


@each_model
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array])
def test_values_that_are_not_finite(outputs, value, form, rng):
    X, y, coef, intercept = problem(rng, 40, 4, outputs)
    spoiled = coef.copy()
    spoiled[-1, 2] = value
    for parameters in (spoiled, intercept), (coef, spoiled[:, 2]):
        with pytest.raises(ValueError, match="coef or intercept"):
            loss_and_grad(form(X), y, *parameters)
    X[38, 2] = value
    for parameters in coef, 0 * coef:
        with pytest.raises(ValueError, match="row 38, column 2"):
            loss_and_grad(form(X), y, parameters)


def test_scores_that_overflow():
    with pytest.raises(ValueError, match="overflow"):
        loss_and_grad([[1e30]], [0], np.array([1e30], np.float32))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("X", np.ones(2)),
        *(("y", y) for y in ([0, 3], [0, -1], [0, 0.5], [0, np.nan], [0], np.ones((2, 3)), np.eye(2))),
        *(("coef", np.ones(shape)) for shape in ((3, 5), (0, 4), (1, 3, 4), ())),
        ("intercept", np.ones(2)),
        *(("sample_weight", weights) for weights in ([1, -1], [1, np.nan], [0, 0], [1, 1, 1])),
        *(("l2", l2) for l2 in (-1, np.nan, np.inf)),
    ],
)
def test_bad_arguments(name, value):
    with pytest.raises(ValueError, match=name):
        loss_and_grad(**{"X": np.ones((2, 4)), "y": [0, 1], "coef": np.ones((3, 4)), name: value})


def test_no_rows():
    with pytest.raises(ValueError, match="no rows"):
        loss_and_grad(np.ones((0, 4)), [], np.ones((3, 4)))


@pytest.mark.parametrize(("field", "position", "value"), CSR_FAULTS)
@pytest.mark.parametrize("transposed", [False, True])
def test_corrupt_sparse_matrix(field, position, value, transposed):
    X = scipy.sparse.csc_array(np.ones((4, 6))) if transposed else scipy.sparse.csr_array(np.ones((6, 4)))
    getattr(X, field)[position] = value
    with pytest.raises(ValueError, match=r"index|indptr"):
        loss_and_grad(X, np.zeros(X.shape[0], int), np.ones(X.shape[1]))


@pytest.mark.parametrize("stored", [np.float32, np.uint8])
@pytest.mark.parametrize("order", "CF")
def test_memory_does_not_grow_with_the_rows(stored, order):
    def arguments(rows):
        return np.ones((rows, 8), stored, order), np.zeros(rows, np.int64), np.ones((10, 8), np.float32)

    assert memory_growth(loss_and_grad, arguments) < NO_GROWTH


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_step_along_an_axis_of_length_one_does_not_matter(form, dtype):
    for coef in np.array([[1, 2, 3]], dtype).T, np.array([[1, 2, 3]], dtype).T.copy().T:
        X, y = np.arange(6 * coef.shape[1]).reshape(6, -1) % 5, np.arange(6) % max(len(coef), 2)
        scores = X @ coef.T if len(coef) > 1 else X @ coef.T * [0, 1]
        expected = -scipy.special.log_softmax(scores, 1)[np.arange(6), y].mean()
        assert loss_and_grad(form(X), y, coef)[0] == pytest.approx(expected, rel=1e-6)
