"""Standard errors and tests, against statsmodels."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from problems import problem
from scipy import optimize, sparse, special
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from threadpoolctl import threadpool_limits

from fastlogit import LogisticRegression

either_kind = pytest.mark.parametrize("classes", [2, 4])


def summarise(X, y, sample_weight=None, offset=None, model=None, **options):
    fitted = LogisticRegression(np.inf, **model or {}).fit(X, y, sample_weight, offset)
    return fitted.summary(X, y, sample_weight, offset, **options)


def peer(X, y, has_intercept=True, **options):
    model = (sm.Logit if y.max() == 1 else sm.MNLogit)(y, sm.add_constant(X) if has_intercept else X)
    with threadpool_limits(1, "blas"):  # its threads crawl on a busy machine
        return model.fit(disp=False, tol=1e-8, **options)


def assert_table(summary, result):
    expected = {"coef": result.params, "std_err": result.bse, "z": result.tvalues, "p_value": result.pvalues}
    for name, values in expected.items():
        assert_allclose(getattr(summary, name), np.atleast_2d(values.T), rtol=1e-6, err_msg=name)


def assert_same_summary(summary, expected):
    for name in ["coef", "std_err", "log_likelihood", "null_log_likelihood", "aic", "bic", "n_obs"]:
        assert_allclose(getattr(summary, name), getattr(expected, name), rtol=1e-6, err_msg=name)


@either_kind
@pytest.mark.parametrize(("rows", "columns"), [(60, 1), (500, 5), (1500, 35)])
def test_classical_table_and_model_figures(classes, rows, columns):
    X, y = problem(rows, columns, classes)
    X = X * np.geomspace(0.1, 100, columns) + 1
    summary, result = summarise(X, y, confidence=0.9), peer(X, y)
    assert_table(summary, result)
    assert_allclose(summary.conf_int, result.conf_int(0.1).reshape(summary.conf_int.shape), rtol=1e-6)
    assert_allclose(summary.odds_ratio, np.exp(np.atleast_2d(result.params.T)), rtol=1e-6)
    counts = np.bincount(y)
    result.set_null_options(llnull=counts @ np.log(counts / rows))  # its own is only approximate
    names = {"log_likelihood": "llf", "null_log_likelihood": "llnull", "aic": "aic", "bic": "bic"}
    names |= {"pseudo_r2": "prsquared", "lr_statistic": "llr", "lr_p_value": "llr_pvalue", "n_obs": "nobs"}
    for ours, theirs in names.items():
        assert_allclose(getattr(summary, ours), getattr(result, theirs), rtol=1e-6, err_msg=ours)


@either_kind
@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize(("ours", "theirs"), [("classical", "nonrobust"), ("robust", "HC0")])
@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_each_covariance_and_storage(classes, has_intercept, ours, theirs, convert):
    X, y = problem(classes=classes)
    X[abs(X) < 0.5] = 0
    summary = summarise(convert(X), y, model={"fit_intercept": has_intercept}, cov_type=ours)
    assert_table(summary, peer(X, y, has_intercept, cov_type=theirs))
    assert summary.terms == ["intercept"] * has_intercept + ["x0", "x1", "x2"]
    assert summary.cov_type == ours
    assert has_intercept or summary.null_log_likelihood == pytest.approx(-len(X) * np.log(classes))


@either_kind
@pytest.mark.parametrize("cov_type", ["classical", "robust"])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_sample_weights_are_repeated_rows(classes, cov_type, class_weight):
    X, y = problem(classes=classes)
    counts = np.random.default_rng(1).integers(4, size=len(X))
    options = {"cov_type": cov_type, "model": {"class_weight": class_weight}}
    expected = summarise(X.repeat(counts, 0), y.repeat(counts), **options)
    assert_same_summary(summarise(X, y, counts, **options), expected)


@either_kind
def test_class_weights_are_sampling_weights(classes):
    X, y = problem(classes=classes)
    summary = summarise(X, y, model={"class_weight": {0: 5, 1: 0.5}})
    terms, weights = sm.add_constant(X), np.array([5, 0.5, 1, 1])[y]
    p = special.softmax(np.column_stack([0 * y, terms @ summary.coef.T]), 1)[:, 1:]
    scores = np.einsum("n,nk,nd->nkd", weights, p - np.eye(classes)[y, 1:], terms).reshape(len(X), -1)
    curvature = p[:, :, None] * (np.eye(classes - 1) - p[:, None, :])
    bread = np.einsum("n,nkl,nd,ne->kdle", weights, curvature, terms, terms).reshape(2 * [summary.coef.size])
    influence = np.linalg.solve(bread, scores.T)
    assert_allclose(scores.sum(0), 0, atol=1e-8)
    assert_allclose(summary.covariance, influence @ influence.T, rtol=1e-6)
    assert (summary.cov_type, summary.n_obs) == ("robust", len(X))
    assert np.isnan([summary.aic, summary.bic, summary.lr_statistic, summary.lr_p_value]).all()
    assert "nan" not in str(summary)


@pytest.mark.parametrize("has_intercept", [True, False])
@pytest.mark.parametrize(("ours", "theirs"), [("classical", "nonrobust"), ("robust", "HC0")])
def test_offset(has_intercept, ours, theirs):
    X, y = problem()
    offset, terms = np.sin(np.arange(len(X))) + 1, sm.add_constant(X) if has_intercept else X
    summary = summarise(X, y, offset=offset, model={"fit_intercept": has_intercept}, cov_type=ours)
    result = sm.GLM(y, terms, sm.families.Binomial(), offset=offset).fit(tol=1e-13, cov_type=theirs)
    assert_table(summary, result)
    null = sm.Logit(y, np.ones(len(y)), offset=offset)
    expected = null.fit(disp=False).llf if has_intercept else null.loglike([0])
    assert_allclose([summary.log_likelihood, summary.null_log_likelihood], [result.llf, expected], rtol=1e-9)


def test_multinomial_offset_moves_only_the_coefficients():
    X, y = problem(classes=3)
    summary, plain = summarise(X, y, offset=np.outer(X[:, 0], [0, 1, 2])), summarise(X, y)
    assert_allclose(summary.coef + np.outer([1, 2], [0, 1, 0, 0]), plain.coef, rtol=1e-6)
    assert_allclose(summary.std_err, plain.std_err, rtol=1e-6)


def test_shares_as_targets():
    X, y = problem()
    share = (y + np.random.default_rng(1).random(len(y))) / 2
    result = sm.GLM(share, sm.add_constant(X), sm.families.Binomial()).fit(tol=1e-13, cov_type="HC0")
    assert_table(summarise(X, np.column_stack([1 - share, share]), cov_type="robust"), result)


@either_kind
@pytest.mark.parametrize(("ours", "theirs"), [("classical", "nonrobust"), ("robust", "HC0")])
def test_reference_class(classes, ours, theirs):
    X, y = problem(classes=classes)
    summary = summarise(X, np.array(list("abcd"))[y], reference_class="b", cov_type=ours)
    assert (summary.reference_class, summary.classes.tolist()) == ("b", list("acd")[: classes - 1])
    assert_table(summary, peer(X, np.array([1, 0, 2, 3])[y], cov_type=theirs))


@either_kind
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_far_off_and_ill_scaled_columns(classes, convert):
    X, y = problem(classes=classes)
    scale, shift = np.array([1e3, 1e-9, 1]), np.array([1.7e9, 0, -1e4])
    summary, plain = summarise(convert(X * scale + shift), y), summarise(X, y)
    change = np.diag([1, *1 / scale])
    change[0, 1:] = -shift / scale
    change = np.kron(np.eye(classes - 1), change)
    assert_allclose(summary.coef.ravel(), change @ plain.coef.ravel(), rtol=1e-6)
    assert_allclose(summary.covariance, change @ plain.covariance @ change.T, rtol=1e-6)


@pytest.mark.parametrize("model", [{}, {"tol": 1e-2}])
def test_a_rough_float32_fit_is_polished_and_left_as_it_was(model):
    X, y = problem(40_000, 40)
    X = X.astype(np.float32)
    fitted = LogisticRegression(np.inf, **model).fit(X, y)
    before = fitted.coef_.copy()
    assert_table(fitted.summary(X, y), peer(X.astype(float), y))
    assert_array_equal(fitted.coef_, before)


def test_an_unfinished_fit_is_finished():
    X, y = problem()
    with pytest.warns(ConvergenceWarning):
        summary = summarise(X, y, model={"max_iter": 1})
    assert_table(summary, peer(X, y))


def test_rows_may_come_in_another_order():
    X, y = problem()
    assert_same_summary(LogisticRegression(np.inf).fit(X, y).summary(X[::-1], y[::-1]), summarise(X, y))


def test_a_penalised_fit_is_refused():
    X, y = problem()
    with pytest.raises(NotFittedError):
        LogisticRegression(np.inf).summary(X, y)
    for model in (LogisticRegression(), LogisticRegression(1e6, l1_ratio=1)):
        with pytest.raises(ValueError, match=r"refit with C=np\.inf"):
            model.fit(X, y).set_params(C=np.inf).summary(X, y)
    assert_table(LogisticRegression(penalty_factor=[0, 0, 0]).fit(X, y).summary(X, y), peer(X, y))


def test_other_data_is_refused():
    X, y = problem()
    model, one_flipped = LogisticRegression(np.inf).fit(X, y), np.append(1 - y[0], y[1:])
    for data in [problem(seed=1), (X[1:], y[1:]), (X, one_flipped), (X, y, 2.0), (X, y, None, X[:, 0])]:
        with pytest.raises(ValueError, match="only for the data of the fit"):
            model.summary(*data)


@pytest.mark.parametrize(
    "options", [{"cov_type": "HC3"}, {"reference_class": 2}, {"confidence": 95}], ids=str
)
def test_a_bad_option_is_named(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must"):
        summarise(*problem(), **options)


def test_a_class_without_weight_is_refused():
    X, y = problem(classes=3)
    with pytest.raises(ValueError, match=r"\[1\] have no weight"):
        summarise(X, y, y != 1)


def separations(classes):
    X, y = problem(classes=classes)
    some = (y == 1) & (np.arange(len(y)) < 50)
    return {
        "complete": y + X[:, 0] / 10,
        "dummy": 1.0 * some,
        "reversed dummy": 1.0 - some,
        "far dummy": 1000.0 + some,
        "one row": 1.0 * (np.arange(len(y)) == 0),
        "one class": np.where(y == 1, 2, -2) + X[:, 0] / 10,
    }


@either_kind
@pytest.mark.parametrize("kind", separations(2))
def test_separation_is_named(classes, kind):
    X, y = problem(classes=classes)
    frame = pd.DataFrame(X, columns=list("abc")).assign(leak=separations(classes)[kind])
    with pytest.warns(ConvergenceWarning, match="separation"):
        model = LogisticRegression(np.inf).fit(frame, y)
    with pytest.raises(ValueError, match=r"separation along .*'leak'"):
        model.summary(frame, y)


def is_separable(X, y):
    """By a linear program: can some row's own class gain on another while none loses?"""
    terms, units = sm.add_constant(X), np.eye(y.max() + 1)
    margins = np.einsum("nlk,nd->nlkd", units[y][:, None] - units, terms).reshape(len(X) * len(units), -1)
    return -optimize.linprog(-margins.sum(0), -margins, np.zeros(len(margins)), bounds=(-1, 1)).fun > 1e-6


def test_separation_is_found_just_where_it_is():
    for seed in range(200):
        random = np.random.default_rng(seed)
        X = random.normal(size=(50, 3)).round(seed % 2)
        y = (4 * X @ random.normal(size=(3, 4)) + random.gumbel(size=(50, 4))).argmax(1)
        y = np.unique(y, return_inverse=True)[1]
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = LogisticRegression(np.inf).fit(X, y)
        assert model.converged_ != is_separable(X, y), seed
        if not model.converged_:
            with pytest.raises(ValueError, match="separation along"):
                model.summary(X, y)


@either_kind
@pytest.mark.parametrize("distance", [1e3, 1e6, 1e9])
def test_a_far_row_that_is_predicted_rightly_changes_nothing(classes, distance):
    X, y = problem(classes=classes)
    plain, far = LogisticRegression(np.inf).fit(X, y), np.array([[distance, 0, 0]])
    summary = summarise(np.vstack([X, far]), np.append(y, plain.predict(far)))
    assert_allclose(summary.std_err, plain.summary(X, y).std_err, rtol=1e-6)


def test_a_nearly_separated_fit_is_reported():
    X = np.linspace(-1, 1, 200)[:, None]
    y = (X[:, 0] > 0).astype(int)
    y[[98, 101]] = 1, 0
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        result = peer(X + 1, y)
    assert_table(summarise(X + 1, y), result)


@either_kind
@pytest.mark.parametrize(
    ("extra", "names"),
    [
        (lambda frame: {"d": frame.b}, "'b', 'd'"),
        (lambda frame: {"d": 1e6 * frame.a - frame.c * 1e5 + 3}, "'a', 'c', 'd'"),
        (lambda frame: {"d": frame.a > 0, "e": frame.a <= 0}, "'d', 'e'"),
        (lambda frame: {"d": 0.1}, "'d'"),
        (lambda frame: {"d": 0.0}, "'d'"),
    ],
    ids=["duplicate", "combination", "one-hot block", "constant", "zero"],
)
def test_collinear_columns_are_named(classes, extra, names):
    X, y = problem(classes=classes)
    frame = pd.DataFrame(X, columns=list("abc"))
    with pytest.raises(ValueError, match=rf"collinear columns: \[{names}\]"):
        summarise(frame.assign(**extra(frame)), y)


def test_a_constant_may_stand_in_for_the_intercept():
    X, y = problem()
    assert_table(summarise(sm.add_constant(X), y, model={"fit_intercept": False}), peer(X, y))


def test_close_columns_are_not_collinear():
    X, y = problem()
    X[:, 2] = X[:, 1] + 1e-3 * X[:, 2]
    assert_table(summarise(X, y), peer(X, y))


@pytest.fixture
def named():
    X, y = problem(classes=3)
    return summarise(pd.DataFrame(X, columns=["age", "a long\nname", "dose"]), np.array(["x", "y", "z"])[y])


def test_printed_table_is_aligned_and_named(named):
    first, second, footer = (part.splitlines() for part in str(named).split("\n\n"))
    assert (first[0], second[0]) == ("y against x", "z against x")
    assert len({len(line) for line in first[1:] + second[1:]}) == 1
    assert first[1].split() == ["coef", "std_err", "z", "p_value", "ci_lower", "ci_upper", "odds_ratio"]
    term, *numbers = second[-1].split()
    assert_allclose(np.array(numbers, float), named.to_frame().loc["z", term], rtol=1e-4)
    assert footer[0] == "300 observations; classical errors; 95% intervals"
    assert f"AIC {named.aic:.2f}" in footer[2]


def test_frame_and_pickle(named):
    frame = pickle.loads(pickle.dumps(named)).to_frame()
    assert frame.index.names == ["class", "term"]
    assert frame.loc[("z", "age"), "std_err"] == named.std_err[1, 1]
    assert_array_equal(frame[["ci_lower", "ci_upper"]], named.conf_int.reshape(-1, 2))
