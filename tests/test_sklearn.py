"""The estimators among scikit-learn's tools."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import each_estimator, problem
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, parametrize_with_checks

from fastlogit import GaussianClassifier, LogisticRegression, LogisticRegressionCV, SGDLogisticRegression


def excused(estimator):
    if not isinstance(estimator, SGDLogisticRegression):
        return {}
    checks = [f"check_sample_weight_equivalence_on_{storage}_data" for storage in ("dense", "sparse")]
    return dict.fromkeys(checks, "a repeated row takes two steps, and a weighted one takes one")


@parametrize_with_checks(
    [
        LogisticRegression(),
        LogisticRegression(l1_ratio=0.5),
        LogisticRegression(l1_ratio=1.0),
        LogisticRegressionCV(Cs=3, cv=3),
        LogisticRegressionCV(Cs=[0.1, 10.0], l1_ratios=(0.5,), cv=3),
        GaussianClassifier(),
        GaussianClassifier(covariance="full"),
        SGDLogisticRegression(),
    ],
    expected_failed_checks=excused,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@each_estimator
def test_column_names_follow_the_convention(make):
    check_dataframe_column_names_consistency(type(make()).__name__, make())


@each_estimator
def test_pipeline_equals_its_steps(make):
    X, y = problem(classes=3)
    pipeline, scaled = make_pipeline(StandardScaler(), make()).fit(X, y), StandardScaler().fit_transform(X)
    assert_array_equal(pipeline.predict_proba(X), make().fit(scaled, y).predict_proba(scaled))


@pytest.mark.parametrize(
    ("estimator", "grid"),
    [
        (LogisticRegression(), {"C": [1e-3, 1.0]}),
        (LogisticRegressionCV(Cs=[1.0], cv=2), {"fit_intercept": [True, False]}),
        (GaussianClassifier(), {"covariance": ["diagonal", "full"]}),
        (SGDLogisticRegression(random_state=0), {"l2": [1e-4, 1.0]}),
    ],
    ids=["logistic", "cv", "gaussian", "sgd"],
)
def test_grid_search_in_worker_processes(estimator, grid):
    X, y = problem(classes=3)
    here, there = (
        GridSearchCV(estimator, grid, scoring="neg_log_loss", cv=2, n_jobs=jobs, error_score="raise")
        for jobs in (1, 2)
    )
    assert_allclose(*(search.fit(X, y).cv_results_["mean_test_score"] for search in (here, there)), rtol=1e-6)


@each_estimator
@pytest.mark.parametrize("classes", [2, 3])
def test_calibration_keeps_a_calibrated_model(make, classes):
    X, y = problem(2000, classes=classes)
    calibrated = CalibratedClassifierCV(make(), cv=2).fit(X, y)
    assert abs(calibrated.predict_proba(X) - make().fit(X, y).predict_proba(X)).mean() < 0.05


@each_estimator
def test_clone_has_the_parameters_and_no_fit(make):
    model = make().fit(*problem())
    assert clone(model).get_params() == model.get_params()
    assert not hasattr(clone(model), "coef_")


class PublicUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        assert module == "fastlogit" or module.startswith("numpy"), (module, name)
        return super().find_class(module, name)


@each_estimator
def test_pickle_holds_public_names_and_predicts_the_same(make, tmp_path):
    X, y = problem(classes=3)
    model = make().fit(X, np.array(["a", "b", "c"])[y])
    (tmp_path / "model").write_bytes(pickle.dumps(model))
    with (tmp_path / "model").open("rb") as file:
        loaded = PublicUnpickler(file).load()
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    assert_array_equal(loaded.predict(X), model.predict(X))
    assert vars(loaded).keys() == vars(model).keys()


def test_pickle_of_a_newer_format_is_refused():
    state = LogisticRegression().__getstate__() | {"format": 10**6}
    with pytest.raises(ValueError, match="upgrade"):
        LogisticRegression().__setstate__(state)
