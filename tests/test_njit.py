"""The public names inside a user's compiled code. Each new signature compiles, so the cases share a few."""

import numpy as np
import pytest
from numba import njit, prange, vectorize
from numba.core.errors import TypingError
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

import fastlogit
from fastlogit import binary_cross_entropy_with_logits as binary
from fastlogit import cross_entropy, log_sigmoid, log_softmax, logit, logsumexp, sigmoid, softmax


def check(compiled, *arguments):
    """The compiled function must return what its Python source does."""
    for result, expected in zip(compiled(*arguments), compiled.py_func(*arguments), strict=True):
        assert np.shape(result) == np.shape(expected)
        assert np.ndim(result) == 0 or result.dtype == expected.dtype
        assert_allclose(result, expected, rtol=8 * np.finfo(expected.dtype).eps)


@njit
def along(x, axis, temperature):
    return (
        softmax(x, axis, temperature=temperature),
        log_softmax(x, axis=axis, temperature=temperature),
        fastlogit.logsumexp(x, axis, temperature=temperature),
    )


@pytest.mark.parametrize("shape", [(1, 1), (3, 5), (70, 3), (3, 200), (0, 3), (3, 0)])
@pytest.mark.parametrize("axis", [0, 1, -1, -2])
def test_softmax_family(shape, axis, rng):
    check(along, rng.normal(size=shape), axis, 0.7)


@pytest.mark.parametrize(
    ("axis", "temperature"), [(2, 1.0), (-3, 1.0), (0, 0.0), (0, -1.0), (0, nan), (0, inf)]
)
def test_bad_axis_or_temperature(axis, temperature):
    with pytest.raises(ValueError, match="axis" if axis else "temperature"):
        along(np.ones((2, 2)), axis, temperature)


def test_float32_in_any_layout(rng):
    @njit
    def call(x):
        return softmax(x.T), log_softmax(x[::-1, ::2], None), logsumexp(x[:, 1]), logsumexp(x, None), logit(x)

    x = rng.uniform(size=(9, 5)).astype(np.float32)
    check(call, x)
    assert call.nopython_signatures[0].return_type[2].name == "float32"


def test_integers_and_three_axes():
    x = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    check(njit(lambda x: (softmax(x, 1, temperature=2), sigmoid(x))), x)


@pytest.mark.parametrize("x", [0.25, 40.0, -800.0, inf, nan, np.float32(0.3), 1, True])
def test_scalars(x):
    check(on_scalar, x)


@njit
def on_scalar(x):
    return sigmoid(x), log_sigmoid(x), logit(x)


@njit
def into(x, out):
    return softmax(x, out=out), log_sigmoid(out, out=out)


@pytest.mark.parametrize(
    "view", [lambda m: m[:40], lambda m: m[1:41], lambda m: m[40:], lambda m: m[40:0:-1]]
)
def test_out(view, rng):
    memory = rng.normal(size=(80, 200))
    expected, out = log_sigmoid(softmax(memory[:40])), view(memory)
    for array in (out, *into(memory[:40], out)):
        assert_array_equal(array, expected)


def test_out_of_the_wrong_shape():
    out = np.zeros((3, 2))
    with pytest.raises(ValueError, match="out"):
        into(np.ones((2, 3)), out)
    assert not out.any()


@njit
def with_labels(x, labels, by_row, by_class, smoothing):
    return (
        cross_entropy(x, labels, sample_weight=by_row, class_weight=by_class, ignore_index=-1),
        cross_entropy(x, labels, label_smoothing=smoothing, ignore_index=-1, reduction="none"),
    )


@pytest.mark.parametrize("shape", [(2, 3), (70, 3), (5, 200), (0, 3)])
def test_cross_entropy(shape, rng):
    labels, by_row, by_class = rng.integers(-1, shape[1], shape[0]), *map(rng.random, shape)
    check(with_labels, rng.normal(size=shape), labels, by_row, by_class, 0.1)
    check(with_labels, rng.normal(size=shape), labels, 0 * by_row, by_class, 0.0)


@pytest.mark.parametrize(
    ("position", "value", "message"),
    [
        (0, np.ones((2, 0)), "classes"),
        (1, np.array([0, 3]), "target"),
        (1, np.array([0]), "target"),
        (2, np.ones(3), "weights"),
        (2, -np.ones(2), "weights"),
        (3, np.ones(2), "weights"),
        (4, 1.5, "label_smoothing"),
    ],
)
def test_bad_cross_entropy_arguments(position, value, message):
    arguments = [np.ones((2, 3)), np.array([0, 1]), np.ones(2), np.ones(3), 0.0]
    arguments[position] = value
    with pytest.raises(ValueError, match=message):
        with_labels(*arguments)


def test_soft_targets_and_single_rows(rng):
    @njit
    def call(x, soft):
        single = cross_entropy(x[0], 2, sample_weight=3.0, reduction="none")
        return cross_entropy(x, soft), cross_entropy(x[1], soft[1], reduction="sum"), single

    x, soft = rng.normal(size=(5, 4)), rng.dirichlet(np.ones(4), 5)
    check(call, x, soft)
    with pytest.raises(ValueError, match="sum to 1"):
        call(x, 2 * soft)


def test_binary_loss(rng):
    @njit
    def call(x, target, by_row, by_column):
        return (
            binary(x, target, sample_weight=by_row, pos_weight=by_column),
            binary(x, target, pos_weight=2, reduction="none"),
            binary(x[0, 0], 1),
        )

    x, target, weights = rng.normal(size=(7, 3)), rng.random((7, 3)), (rng.random(7), rng.random(3))
    check(call, x, target, *weights)
    for arguments in (target + 1, *weights), (target[1:], *weights), (target, *weights[::-1]):
        with pytest.raises(ValueError, match=r"target|weights"):
            call(x, *arguments)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: sigmoid(1j), "real number"),
        (lambda x: softmax(1.0), "at least one axis"),
        (lambda x: sigmoid(1.0, out=x), "out needs an array"),
        (lambda x: softmax(x, out=np.empty((2, 2), np.float32)), "out must be"),
        (lambda x: logsumexp(x.reshape(1, 2, 2)), "one or two dimensions"),
        (lambda x: cross_entropy(x, x[0]), "must be integers"),
        (lambda x: cross_entropy(x, x, ignore_index=0), "needs class indices"),
        (lambda x: binary(x, x, reduction="avg"), "must be the constant"),
    ],
)
def test_what_cannot_compile(function, message):
    with pytest.raises(TypingError, match=message):
        njit(function)(np.eye(2))


def test_a_fastmath_caller_keeps_the_special_values():
    @njit(fastmath=True)
    def call(x, one):
        return softmax(x), logsumexp(x), log_sigmoid(one), logit(one), sigmoid(one)

    x = np.array([[1, inf, inf], [-inf, 0, -40], [nan, 0, 1], [-inf, -inf, -inf]])
    for one in inf, -inf, nan, 0.0, 1.0, -3.0, 1e-320:
        check(call, x, one)


def test_a_parallel_caller(rng):
    @njit(parallel=True)
    def call(x):
        p, total = np.empty_like(x), 0.0
        for i in prange(len(x)):
            p[i] = softmax(x[i])
            total += sigmoid(logsumexp(x[i]))
        return p, total

    x = rng.normal(size=(50, 7))
    p, total = call(x)
    assert_allclose(p, softmax(x), rtol=1e-14)
    assert_allclose(total, sigmoid(logsumexp(x)).sum(), rtol=1e-14)


def test_a_ufunc(rng):
    x = rng.normal(size=100)
    assert_array_equal(vectorize(["float64(float64)"])(lambda x: sigmoid(x))(x), sigmoid(x))
