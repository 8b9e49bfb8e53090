"""sgd_epoch against a plain loop."""

import numpy as np
import pytest
import scipy.sparse
from buffers import LAYOUTS, NO_GROWTH, REALS, WRITABLE_LAYOUTS, fenced, guarded, memory_growth, read_only
from models import CSR_FAULTS, SPARSE, dense, losses_and_residuals, problem
from numpy.testing import assert_allclose, assert_array_equal

from fastlogit import Decay, sgd_epoch

each_real = pytest.mark.parametrize("dtype", REALS)
each_storage = pytest.mark.parametrize("form", [np.array, scipy.sparse.csr_array], ids=["dense", "sparse"])
# Dense rows of the last two go through matrix products in groups.
each_model = pytest.mark.parametrize(("outputs", "columns"), [(1, 9), (3, 9), (5, 210), (11, 100)])


def plain_epoch(X, y, coef, intercept, learning_rate, epoch=0, order=None, sample_weight=None, l2=0.0):
    X, coef = dense(X), np.atleast_2d(coef).astype(float)
    offsets = np.zeros(len(coef)) if intercept is None else intercept.astype(float)
    decay = learning_rate if isinstance(learning_rate, Decay) else Decay(0, learning_rate)
    losses, weights = [], []
    for i, row in enumerate(range(len(X)) if order is None else order):
        (loss,), (residual,) = losses_and_residuals(X[[row]] @ coef.T + offsets, y[[row]])
        rate = decay.scale / (1 + epoch + i) + decay.floor
        weight = 1 if sample_weight is None else float(sample_weight[row])
        coef = (1 - rate * l2) * coef - rate * weight * np.outer(residual, X[row])
        if intercept is not None:
            offsets -= rate * weight * residual
        losses.append(loss)
        weights.append(weight)
    return np.average(losses, weights=weights), coef, offsets


def check(X, y, coef, intercept=None, **options):
    options.setdefault("learning_rate", 0.5 / X.shape[1])
    loss, expected, offsets = plain_epoch(X, y, coef, intercept, **options)
    error = 64 * np.finfo(coef.dtype).eps
    assert_allclose(sgd_epoch(X, y, coef, intercept, **options), loss, rtol=error)
    assert_allclose(coef, expected.reshape(coef.shape), rtol=0, atol=error * abs(expected).max())
    if intercept is not None:
        assert_allclose(intercept, offsets, rtol=error, atol=error)


@each_real
@pytest.mark.parametrize("outputs", [1, 2, 3, 4, 6, 7, 10, 16, 17, 32, 33, 70])
def test_every_shape_stays_within_its_buffers(dtype, outputs, rng):
    for rows, columns in (1, 1), (35, 2), (9, 15), (17, 32), (13, 33), (7, 127), (19, 350), (3, 1100):
        X, y, start, intercept = problem(rng, rows, columns, outputs, dtype, soft=rows == 13)
        coef, is_intact = guarded(start.shape, dtype)
        coef[...] = start
        check(fenced(X), fenced(y), coef, fenced(intercept), l2=0.1)
        check(scipy.sparse.csr_array(X), y, coef, intercept, order=fenced(rng.permutation(rows)), l2=0.1)
        assert is_intact()


@each_real
@each_storage
@each_model
@pytest.mark.parametrize("soft", [False, True])
def test_options(dtype, form, outputs, columns, soft, rng):
    options = {
        "learning_rate": Decay(0.05, 0.002),
        "order": rng.integers(0, 30, 53, np.int32),
        "sample_weight": rng.integers(0, 3, 30),
        "l2": 0.3,
    }
    for chosen in [{}, *({name: value} for name, value in options.items()), options | {"epoch": 3}]:
        X, y, coef, intercept = problem(rng, 30, columns, outputs, dtype, soft, density=0.4)
        check(form(X), y, coef.copy(), intercept, **chosen)
        check(form(X), y, coef if outputs > 1 else coef[0], **chosen)


@each_model
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(outputs, columns, layout, rng):
    X, y, coef, intercept = problem(rng, 30, columns, outputs, soft=True)
    X, y, order, weights = map(LAYOUTS[layout], (X, y, rng.permutation(30), rng.random(30)))
    coef, intercept = map(WRITABLE_LAYOUTS.get(layout, np.copy), (coef, intercept))
    before = X.copy()
    check(X, y, coef, intercept)
    check(X, y, coef, intercept, order=order, sample_weight=weights)
    assert_array_equal(X, before)


@each_real
@each_model
@pytest.mark.parametrize("stored", ["?", "u1", "i8", "f2", "f4", "f8"])
def test_any_dtype_of_x(dtype, outputs, columns, stored, rng):
    X, *rest = problem(rng, 30, columns, outputs, dtype)
    check(fenced(abs(X).astype(stored)), *rest, order=rng.permutation(30))


@each_model
@pytest.mark.parametrize("form", SPARSE)
def test_sparse_formats(outputs, columns, form, rng):
    X, *rest = problem(rng, 30, columns, outputs, density=0.2)
    check(SPARSE[form](X), *rest, l2=0.2)


@each_real
@each_storage
@each_model
@pytest.mark.parametrize("kept", [0.5, 1e-3, 0, -0.5])
def test_a_penalty_whose_lazy_scale_would_underflow(dtype, form, outputs, columns, kept, rng):
    X, *rest = problem(rng, 400, columns, outputs, dtype, density=0.2)
    check(form(X), *rest, learning_rate=2**-6, l2=(1 - kept) * 2**6)


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("l2", [0, 0.5, 10])
@pytest.mark.parametrize("density", [0, 0.002])
def test_columns_that_no_row_has_still_decay(outputs, l2, density, rng):
    X, *rest = problem(rng, 20, 3000, outputs, density=density)
    check(scipy.sparse.csr_array(X), *rest, learning_rate=0.1, l2=l2)


@each_storage
@each_model
def test_an_epoch_split_into_many_kernel_calls(form, outputs, columns, monkeypatch, rng):
    monkeypatch.setattr("fastlogit._descent.LONGEST_CALL", 1000)
    X, *rest = problem(rng, 90, columns, outputs)
    check(form(X), *rest, learning_rate=Decay(0.05, 0.001), order=rng.permutation(90), l2=2.0)


@each_storage
def test_no_steps(form, rng):
    X, y, coef, _ = problem(rng, 5, 3, 3)
    before = coef.copy()
    assert np.isnan(sgd_epoch(form(X), y, coef, learning_rate=0.1, order=[], l2=1))
    assert np.isnan(sgd_epoch(form(X[:0]), y[:0], coef, learning_rate=0.1, l2=1))
    assert np.isnan(sgd_epoch(form(X), y, coef, learning_rate=0.1, sample_weight=0))
    assert_array_equal(coef, before)


def check_refusal(message, **changes):
    arguments = {"X": np.ones((6, 4)), "y": [0, 1, 2] * 2, "learning_rate": 0.1}
    arguments |= {"coef": np.ones((3, 4)), "intercept": np.ones(3)} | changes
    before = {name: np.copy(arguments[name]) for name in ("coef", "intercept")}
    with pytest.raises((TypeError, ValueError), match=message):
        sgd_epoch(**arguments)
    for name, array in before.items():
        assert_array_equal(arguments[name], array)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("y", [0] * 5 + [label]) for label in (3, -1, 0.5)),
        *(("order", order) for order in ([0, 6], [0, -1], [0, 0.5], [[0]], [True] * 6, 0)),
        *(("coef", np.ones((3, 4), dtype)) for dtype in (int, np.float16, complex)),
        *(("coef", coef) for coef in (read_only(np.ones((3, 4))), [[1.0] * 4] * 3, np.full((3, 4), np.nan))),
        *(("intercept", value) for value in (np.ones(3, int), read_only(np.ones(3)), [1.0] * 3, np.ones(2))),
        *(("learning_rate", rate) for rate in (0, -1, np.nan, np.inf, "auto", None)),
        *(("sample_weight", [1] * 5 + weights) for weights in ([-1], [np.inf], [])),
        ("epoch", -1),
        ("l2", -1),
    ],
)
def test_bad_arguments_change_nothing(name, value):
    check_refusal(name, **{name: value})


@pytest.mark.parametrize(("field", "position", "value"), CSR_FAULTS)
def test_a_corrupt_sparse_matrix_changes_nothing(field, position, value):
    X = scipy.sparse.csr_array(np.ones((6, 4)))
    getattr(X, field)[position] = value
    check_refusal(r"index|indptr", X=X)


@each_storage
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("columns", [4, 400])
def test_a_bad_last_row_changes_nothing(form, value, columns):
    X = np.eye(6, columns)
    X[5, -1] = value
    check_refusal(f"row 5, column {columns - 1}", X=form(X), coef=np.ones((3, columns)))


@each_real
@each_storage
def test_steps_that_overflow_change_nothing(dtype, form):
    coef = np.ones((3, 4), dtype)
    check_refusal("overflow", X=form(np.full((6, 4), 1e10)), coef=coef, learning_rate=1e300)
    check_refusal("overflow", X=form(np.ones((6, 4))), coef=coef, l2=1e100)


def test_an_overflow_in_the_final_write_changes_nothing():
    check_refusal("overflow", intercept=np.ones(3, np.float32), learning_rate=1e100)
    X = scipy.sparse.csr_array((6, 400))
    check_refusal("overflow", X=X, coef=np.eye(3, 400, 1, np.float32) * 1e30, learning_rate=1, l2=101)


@pytest.mark.parametrize("arguments", [(0,), (-1, 2), (1, -1), (np.nan,), (np.inf,)])
def test_bad_decay(arguments):
    with pytest.raises(ValueError, match=r"scale|floor"):
        Decay(*arguments)


@pytest.mark.parametrize("stored", [np.float32, np.uint8])
def test_memory_does_not_grow_with_the_rows(stored):
    def call(X, y, order):
        sgd_epoch(X, y, np.zeros((3, 8), np.float32), learning_rate=0.1, order=order)

    def arguments(rows):
        return np.ones((rows, 8), stored, "F"), np.zeros(rows, np.int64), np.arange(rows)

    assert memory_growth(call, arguments) < NO_GROWTH
