"""LogisticRegression reaches the L2 optimum with its default settings."""

import numpy as np
import pytest
import scipy.sparse
from optimum import gap, newton, objective, slopes_two_and_one
from problems import assert_same_model, problem
from sklearn import datasets, linear_model
from sklearn.exceptions import ConvergenceWarning

import fastlogit
from fastlogit import LogisticRegression

X_D, Y_D = slopes_two_and_one()
STAMPS = 1.7e9 + 3e7 * np.random.default_rng(1).random(500)


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer"])
def test_small_problems_get_every_digit(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    model, (coef, intercept) = LogisticRegression().fit(X, y), newton(X, y)
    np.testing.assert_allclose(model.coef_, coef, rtol=1e-8, atol=1e-8)
    np.testing.assert_allclose(model.intercept_, intercept, rtol=1e-8, atol=1e-8)
    assert model.converged_
    assert model.objective_ == pytest.approx(objective(X, y, coef, intercept), rel=1e-12)


@pytest.mark.parametrize("classes", [2, 4])
def test_the_objective_is_scikit_learns(classes):
    X, y = problem(classes=classes)
    peer = linear_model.LogisticRegression(C=0.3, solver="newton-cg", tol=1e-12).fit(X, y)
    assert_same_model(LogisticRegression(0.3).fit(X, y), peer, 1e-7)


HARD_COLUMNS = {
    "timestamps": (np.column_stack([X_D, STAMPS]), 1),
    "float32 offset": ((X_D + 1000).astype(np.float32), 1),
    "offset": (X_D + 10_000, 1),
    "tiny": (X_D * 1e-4, np.inf),
    "huge": (X_D * 1e100, 1),
    "vanishing": (X_D * [1, 1e-200], 1),
    "constant": (np.column_stack([X_D, np.full(500, 7.0), np.zeros(500)]), np.inf),
    "duplicated": (X_D[:, [0, 1, 1]], np.inf),
    "integers": ((X_D * 1000 + 10**6).astype(np.int32), 1),
}


@pytest.mark.parametrize("convert", [np.asarray, scipy.sparse.csr_array])
@pytest.mark.parametrize(("X", "C"), HARD_COLUMNS.values(), ids=list(HARD_COLUMNS))
def test_columns_need_no_scaling(X, C, convert):
    assert gap(LogisticRegression(C).fit(convert(X), Y_D), X, Y_D, C) < 1e-9


@pytest.mark.parametrize(("factor", "C", "message"), [(1e-200, np.inf, "too small"), (1e200, 1, "too large")])
def test_columns_that_cannot_be_squared_are_named(factor, C, message):
    with pytest.raises(ValueError, match=f"column .*1.* is {message}|column .*1.* of X is {message}"):
        LogisticRegression(C).fit(X_D * [1, factor], Y_D)


COLUMNS = {
    "plain": lambda X, random: X,
    "correlated": lambda X, random: 0.1 * X + X[:, :1],
    "unscaled": lambda X, random: X * 10 ** random.uniform(-2, 3, X.shape[1]) + 100,
    "heavy tails": lambda X, random: X * np.exp(1.5 * random.normal(size=X.shape)),
    "float32": lambda X, random: (X + 3).astype(np.float32),
    "sparse": lambda X, random: scipy.sparse.csr_array(X * (abs(X) > 1.8)),
}
# Between them they use each model of the Hessian, float32 passes, and the reduction for wide data.
SHAPES = [(20_000, 5, 2), (6000, 150, 2), (8000, 12, 9), (3000, 60, 6), (60, 400, 2), (40, 150, 3)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("change", COLUMNS.values(), ids=list(COLUMNS))
def test_the_gap_is_within_tol(shape, change):
    (X, y), random = problem(*shape), np.random.default_rng(1)
    X, weights = change(X, random), random.random(len(y)) if shape[2] > 3 else None
    assert -1e-10 < gap(LogisticRegression().fit(X, y, weights), X, y, weights=weights) < 1e-6


@pytest.mark.parametrize("shape", [(300, 3, 2), (3000, 60, 4), (40, 150, 3)], ids=str)
def test_soft_targets_factors_and_no_intercept(shape):
    (X, y), random = problem(*shape), np.random.default_rng(1)
    y = 0.7 * np.eye(shape[2])[y] + 0.3 * random.dirichlet(np.ones(shape[2]), len(y))
    factors = random.uniform(0.1, 3, shape[1]) * (np.arange(shape[1]) != 1)
    model = LogisticRegression(penalty_factor=factors, fit_intercept=False).fit(X + 1, y)
    assert gap(model, X + 1, y, factors=factors, fit_intercept=False) < 1e-6
    assert not model.intercept_.any()


@pytest.mark.parametrize(
    "density", [0.0002, 0.001, 0.004], ids=["mostly empty", "many lone", "mostly shared"]
)
def test_many_sparse_columns(density):
    random = np.random.default_rng(0)
    X = scipy.sparse.random_array((1500, 20_000), density=density, format="csr", random_state=random)
    y = (X @ random.normal(size=(20_000, 3)) + random.gumbel(size=(1500, 3))).argmax(1)
    peer = linear_model.LogisticRegression(solver="newton-cg", tol=1e-10).fit(X, y)
    model = LogisticRegression().fit(X, y)
    ours, best = (
        fastlogit.loss_and_grad(X, y, fit.coef_, fit.intercept_, l2=1 / 1500)[0] for fit in (model, peer)
    )
    assert ours / best - 1 < 1e-6
    assert model.objective_ == pytest.approx(ours, rel=1e-9)
    assert model.set_params(warm_start=True).fit(X, y).n_iter_ <= 2


@pytest.mark.parametrize("shape", [(300, 3, 4), (50_000, 10, 2), (5000, 150, 3)], ids=str)
@pytest.mark.parametrize("distance", [1e5, 1e8, 1e12])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_far_row_on_its_right_side_changes_nothing(shape, distance, l1_ratio):
    X, y = problem(*shape)
    clean, row = LogisticRegression(l1_ratio=l1_ratio).fit(X, y), np.eye(1, shape[1]) * distance
    model = LogisticRegression(l1_ratio=l1_ratio).fit(np.vstack([X, row]), np.append(y, clean.predict(row)))
    assert model.objective_ * (len(y) + 1) / len(y) == pytest.approx(clean.objective_, rel=2e-6)
    assert l1_ratio or gap(model, X, y) < 1e-6


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array, scipy.sparse.csr_matrix])
@pytest.mark.parametrize("sentinel", [1e20, -9.97e36])
def test_a_value_beyond_what_float64_can_fit_is_refused_unless_its_row_has_no_weight(form, sentinel):
    X, y = problem(3000, 4, 3)
    clean, marked = LogisticRegression().fit(X[1:], y[1:]), X.copy()
    marked[0, 2] = sentinel
    with pytest.raises(ValueError, match=r"column 'x2' of X holds a value of size .* replace it"):
        LogisticRegression().fit(form(marked), y)
    masked = LogisticRegression().fit(form(marked), y, np.arange(len(y)) > 0)
    assert masked.objective_ == pytest.approx(clean.objective_, rel=2e-6)


@pytest.mark.parametrize("small", [-1.0, "residue", "ids"])
def test_huge_values_in_every_class_fit_beside_small_ones(small, rng):
    X, y = problem(3000, 3, 3)
    rest = {"residue": rng.normal(0, 1e-9, 3000), "ids": rng.integers(1, 999, 3000)}.get(small, small)
    X[:, 0] = np.where(rng.random(3000) < 0.3, 1.7e18 + 1e16 * rng.random(3000), rest)
    rescaled = LogisticRegression(penalty_factor=[0, 1, 1]).fit(X / [1e18, 1, 1], y)
    assert LogisticRegression().fit(X, y).objective_ == pytest.approx(rescaled.objective_, rel=1e-6)


def test_order_and_threads_move_the_model_within_tol_and_a_repeat_not_at_all():
    X, y = problem(20_000, 60, 4)
    first, order = LogisticRegression().fit(X, y), np.random.default_rng(0).permutation(len(y))
    np.testing.assert_array_equal(LogisticRegression().fit(X, y).coef_, first.coef_)
    threads = fastlogit.get_num_threads()
    try:
        fastlogit.set_num_threads(threads + 1)
        other = LogisticRegression().fit(X[order], y[order])
    finally:
        fastlogit.set_num_threads(threads)
    assert other.objective_ == pytest.approx(first.objective_, rel=1e-6)


@pytest.mark.parametrize("rows", [500, 30_000])
def test_separation_is_named_and_the_coefficients_stay_finite(rows):
    X, y = problem(rows, 40 if rows > 500 else 2)
    dummy = (y == 1) & (np.arange(rows) < 20)
    for features, labels in (X, X[:, 0] > 0), (np.column_stack([X, dummy]), y):
        with pytest.warns(ConvergenceWarning, match="separation"):
            model = LogisticRegression(np.inf).fit(features, labels)
        assert np.isfinite(model.coef_).all()
        assert not model.converged_


def test_running_out_of_iterations_warns_with_the_gap():
    with pytest.warns(ConvergenceWarning, match=r"estimated gap of \d"):
        model = LogisticRegression(max_iter=1).fit(X_D, Y_D)
    assert (model.n_iter_, model.converged_) == (1, False)


@pytest.mark.parametrize("shape", [(300, 3, 2), (6000, 150, 2), (3000, 60, 6), (60, 400, 2)], ids=str)
def test_a_warm_start_stops_at_once_and_starts_afresh_for_other_data(shape):
    X, y = problem(*shape)
    model = LogisticRegression(warm_start=True).fit(X, y)
    assert model.fit(X, y).n_iter_ <= 1
    X, y = problem(200, 4, 3)
    assert_same_model(model.fit(X, y), LogisticRegression().fit(X, y))


@pytest.mark.parametrize("factor", [1e-60, 1e60])
def test_the_unit_of_the_weights_only_rescales_c(factor):
    X, y = problem(20_000, 40, 6)
    model = LogisticRegression(1 / factor).fit(X.astype(np.float32), y, np.full(len(y), factor))
    assert gap(model, X.astype(np.float32), y) < 1e-6


@pytest.mark.parametrize("shape", [(300, 3, 2), (6000, 100, 3)], ids=str)
def test_a_warm_start_from_far_away_still_arrives(shape):
    X, y = problem(*shape)
    model = LogisticRegression(warm_start=True).fit(X, y, y != 0)
    assert gap(model.fit(X, y), X, y) < 1e-6
    assert gap(model.fit(-1000 * X, y), -1000 * X, y) < 1e-6


def test_verbose_shows_the_gap(capsys):
    LogisticRegression(verbose=True).fit(X_D, Y_D)
    assert "gap=" in capsys.readouterr().err
