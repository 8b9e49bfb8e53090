"""The peers' solvers, each set to minimise the same objective as ours."""

from functools import partial
from importlib import import_module
from typing import NamedTuple

import numpy as np
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression

import fastlogit

from .case import installed


class Problem(NamedTuple):
    X: object
    y: np.ndarray
    C: float = 1.0
    l1_ratio: float = 0.0
    weights: np.ndarray | None = None  # with a mean of 1

    @property
    def classes(self):
        return int(self.y.max()) + 1

    @property
    def rate(self):
        """The penalty's strength beside the mean loss."""
        return 1 / (self.C * len(self.y))

    def objective(self, coef, intercept):
        coef = np.atleast_2d(np.asarray(coef, float))
        scores = self.X @ coef.T + np.ravel(intercept)
        if len(coef) == 1:
            scores = np.column_stack([0 * scores, scores])
        losses = special.logsumexp(scores, 1) - scores[np.arange(len(self.y)), self.y]
        return np.average(losses, weights=self.weights) + self.rate * (
            self.l1_ratio * abs(coef).sum() + (1 - self.l1_ratio) * (coef**2).sum() / 2
        )


# A solver takes a problem and returns a function from a number of iterations to (coef, intercept).
# Conversions to its favourite layout happen before the clock starts.


def _by_rows(X):
    return X.tocsr() if sparse.issparse(X) else np.ascontiguousarray(X)


def _by_columns(X):
    return X.tocsc() if sparse.issparse(X) else np.asfortranarray(X)


def _scikit_learn(solver, problem, module="sklearn", **settings):
    estimator, X = import_module(f"{module}.linear_model").LogisticRegression, _by_rows(problem.X)
    settings |= {"C": problem.C, "l1_ratio": problem.l1_ratio, "solver": solver, "random_state": 0}

    def fit(iterations):
        model = estimator(**settings, tol=1e-15, max_iter=iterations).fit(X, problem.y, problem.weights)
        return model.coef_, model.intercept_

    return fit


def _liblinear(problem):
    # It penalises the intercept, which matters less the larger that column is.
    return _scikit_learn("liblinear", problem, intercept_scaling=100 if problem.l1_ratio else 30)


def _glum(problem):
    from glum import GeneralizedLinearRegressor

    X = _by_columns(problem.X)
    settings = {"family": "binomial", "alpha": problem.rate, "l1_ratio": problem.l1_ratio}

    def fit(iterations):
        model = GeneralizedLinearRegressor(**settings, gradient_tol=1e-10, max_iter=iterations)
        model.fit(X, problem.y, problem.weights)
        return model.coef_, model.intercept_

    return fit


def _skglm(problem):
    from skglm import datafits, penalties, solvers

    X, signs = _by_columns(problem.X), 2.0 * problem.y - 1
    penalty = penalties.L1_plus_L2(problem.rate, problem.l1_ratio)

    def fit(effort):
        # Its inner solves are as tight as `tol` asks, so a tiny one would waste its time.
        solver = solvers.ProxNewton(max_iter=3 * effort, tol=1e-3 / effort**3, fit_intercept=True)
        theta = solver.solve(X, signs, datafits.Logistic(), penalty)[0]
        return theta[:-1], theta[-1]

    return fit


def _snapml(problem, threads):
    """It penalises the intercept, but on text by too little to matter; a larger column only slows it."""
    import snapml

    X, y = _by_rows(problem.X).astype("float32"), problem.y.astype("float32")  # all that it computes in
    settings = {"regularizer": 1 / problem.C, "fit_intercept": True}

    def fit(iterations):
        model = snapml.LogisticRegression(**settings, dual=True, n_jobs=threads, tol=0.0, max_iter=iterations)
        model.fit(X, y)
        return model.coef_, model.intercept_

    return fit


def _cyanure(problem):
    from cyanure.estimators import Classifier

    X, loss = _by_rows(problem.X), "logistic" if problem.classes == 2 else "multiclass-logistic"
    settings = {"lambda_1": problem.rate, "n_threads": fastlogit.get_num_threads(), "verbose": False}

    def fit(iterations):
        model = Classifier(loss, "l2", fit_intercept=True, tol=1e-12, max_iter=iterations, **settings)
        model.fit(X, problem.y)
        return np.asarray(model.coef_).reshape(X.shape[1], -1).T, model.intercept_

    return fit


def solvers_for(problem):
    """Those that can take this problem, the likely winner first, since it sets the patience for the rest."""
    is_binary, is_sparse = problem.classes == 2, sparse.issparse(problem.X)
    holds_hessian = problem.X.shape[1] * (1 if is_binary else problem.classes) <= 3000
    if problem.l1_ratio:
        has_cd = "newton-cd" in LogisticRegression._parameter_constraints["solver"][0].options
        table = [
            ("glum", is_binary and holds_hessian, _glum),
            ("liblinear", is_binary and problem.l1_ratio == 1, _liblinear),
            # On tall tables it is far behind glum, and one step of it can take minutes.
            ("skglm", is_binary and not (holds_hessian and installed("glum")), _skglm),
            ("newton-cd-gram", has_cd and holds_hessian, partial(_scikit_learn, "newton-cd-gram")),
            ("newton-cd", has_cd, partial(_scikit_learn, "newton-cd")),
            ("saga", True, partial(_scikit_learn, "saga")),
        ]
    else:
        threads, suits_snap = fastlogit.get_num_threads(), is_binary and problem.weights is None
        table = [
            ("newton-cholesky", holds_hessian, partial(_scikit_learn, "newton-cholesky")),
            ("intelex", not is_sparse, partial(_scikit_learn, "lbfgs", module="sklearnex")),
            ("newton-cg", True, partial(_scikit_learn, "newton-cg")),
            ("Snap ML", suits_snap, partial(_snapml, threads=threads)),
            ("Snap ML serial", suits_snap and is_sparse, partial(_snapml, threads=1)),
            ("glum", is_binary and holds_hessian, _glum),
            ("lbfgs", True, partial(_scikit_learn, "lbfgs")),
            ("liblinear", is_binary, _liblinear),
            ("cyanure", problem.weights is None, _cyanure),
        ]
    return {name: partial(prepare, problem) for name, suits, prepare in table if suits}
