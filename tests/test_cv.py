"""LogisticRegressionCV agrees with a loop over single fits."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from problems import assert_same_model, problem
from sklearn.model_selection import GroupKFold, KFold, cross_val_score

from fastlogit import LogisticRegression, LogisticRegressionCV


@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray, scipy.sparse.csr_array, pd.DataFrame])
@pytest.mark.parametrize(("scoring", "classes"), [("neg_log_loss", 3), ("accuracy", 3), ("roc_auc", 2)])
def test_scores_path_and_refit(convert, scoring, classes):
    X, y = problem(240, 6, classes)
    Cs, ratios, folds = [0.03, 0.3, 3.0], [0.0, 1.0], KFold(3, shuffle=True, random_state=0)
    search = LogisticRegressionCV(Cs, l1_ratios=ratios, cv=folds, scoring=scoring).fit(convert(X), y)
    models = [[LogisticRegression(C, l1_ratio=ratio) for C in Cs] for ratio in ratios]
    scores = np.array([[cross_val_score(m, X, y, cv=folds, scoring=scoring) for m in row] for row in models])
    np.testing.assert_allclose(search.scores_, scores.transpose(2, 0, 1), atol=1e-7)
    row, column = np.unravel_index(scores.mean(2).argmax(), (2, 3))
    assert (search.l1_ratio_, search.C_) == (ratios[row], Cs[column])
    assert_same_model(search, models[row][column].fit(X, y), 1e-6)
    train = next(folds.split(X))[0]
    single = models[1][1].fit(X[train], y[train])
    np.testing.assert_allclose(search.coefs_paths_[0, 1, 1, :, :-1], single.coef_, atol=1e-6)


@pytest.mark.parametrize("shape", [(6000, 150, 2), (4000, 16, 12), (60, 400, 2)], ids=str)
def test_a_large_path_matches_single_fits(shape):
    X, y = problem(*shape)
    Cs, folds = [0.001, 0.01, 0.1, 1.0], KFold(3)
    scores = [cross_val_score(LogisticRegression(C), X, y, cv=folds, scoring="neg_log_loss") for C in Cs]
    search = LogisticRegressionCV(Cs, cv=folds).fit(X, y)
    np.testing.assert_allclose(search.scores_[:, 0].T, scores, rtol=3e-4)


def test_groups_and_weights():
    X, y = problem(200, 4)
    groups, weights = np.arange(200) % 8, np.arange(200) % 3
    search = LogisticRegressionCV([0.1, 1.0], cv=GroupKFold(4)).fit(X, y, weights, groups)
    for (train, test), score in zip(GroupKFold(4).split(X, y, groups), search.scores_[:, 0, 1], strict=True):
        logs = LogisticRegression().fit(X[train], y[train], weights[train]).predict_log_proba(X[test])
        assert score == pytest.approx(np.average(logs[np.arange(len(test)), y[test]], weights=weights[test]))


@pytest.mark.parametrize("scale", [1e-5, 1, 1e5])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_the_default_grid_holds_its_best_value_inside(scale, l1_ratio):
    X, y = problem(300, 30)
    search = LogisticRegressionCV(l1_ratios=[l1_ratio]).fit(X * scale, y)
    assert search.Cs_[0] < search.C_ < search.Cs_[-1]
    wide = LogisticRegressionCV(np.geomspace(1e-4, 1e3, 22) / scale ** (2 - l1_ratio), l1_ratios=[l1_ratio])
    assert search.scores_.mean(0).max() > wide.fit(X * scale, y).scores_.mean(0).max() - 0.01


@pytest.mark.parametrize("scoring", ["neg_log_loss", "accuracy"])
def test_a_class_missing_from_a_fold(scoring):
    X, y = problem(90, 3, 2)
    y[:3] = 2
    search = LogisticRegressionCV([0.1, 1.0], cv=KFold(3), scoring=scoring).fit(X, y)
    assert np.isfinite(search.scores_).all()
    assert search.coefs_paths_.shape == (3, 1, 2, 3, 4)


def test_folds_do_not_copy_x():
    X, y = problem(40_000, 100)
    search = LogisticRegressionCV([0.1, 1.0], cv=3).fit(X[:500], y[:500])
    tracemalloc.start()
    search.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 4


@pytest.mark.parametrize(
    "settings", [{"Cs": []}, {"Cs": [-1]}, {"Cs": 0}, {"l1_ratios": [2]}, {"cv": [([0, 1], [900])]}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValueError, match=r"Cs|l1_ratios|split"):
        LogisticRegressionCV(**settings).fit(*problem())


def test_verbose_counts_the_fits(capsys):
    LogisticRegressionCV([0.1, 1.0], cv=3, verbose=True).fit(*problem())
    assert "6/6" in capsys.readouterr().err
