"""Peer solvers, and the time that each needs to reach a gap to the optimal objective."""

import math
import time
import warnings
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

GAP = 1e-6


class Problem(NamedTuple):
    X: object
    y: np.ndarray
    C: float = 1.0
    l1_ratio: float = 0.0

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
        loss = np.mean(special.logsumexp(scores, 1) - scores[np.arange(len(self.y)), self.y])
        return loss + self.rate * (
            self.l1_ratio * abs(coef).sum() + (1 - self.l1_ratio) * (coef**2).sum() / 2
        )


# A peer takes a problem and returns a function of the effort allowed, which gives (coef, intercept).
# Conversions to the peer's favourite layout happen before the clock starts.


def _parameters(model):
    return model.coef_, model.intercept_


def _scikit_learn(solver, module="sklearn.linear_model"):
    def prepare(problem):
        estimator = __import__(module, fromlist=["LogisticRegression"]).LogisticRegression
        settings = {"C": problem.C, "l1_ratio": problem.l1_ratio, "solver": solver, "random_state": 0}
        if solver == "liblinear":  # it penalises the intercept, unless that column is made large
            return lambda effort: _parameters(
                estimator(**settings, tol=0.5**effort, max_iter=1000, intercept_scaling=_SCALING).fit(
                    *problem[:2]
                )
            )
        return lambda effort: _parameters(estimator(**settings, tol=1e-15, max_iter=effort).fit(*problem[:2]))

    return prepare


_SCALING = 30


def _glum(problem):
    from glum import GeneralizedLinearRegressor

    X = problem.X.tocsc() if sparse.issparse(problem.X) else np.asfortranarray(problem.X)
    settings = {
        "family": "binomial",
        "alpha": problem.rate,
        "l1_ratio": problem.l1_ratio,
        "gradient_tol": 1e-13,
    }
    return lambda effort: _parameters(
        GeneralizedLinearRegressor(**settings, max_iter=effort).fit(X, problem.y)
    )


def _skglm(problem):
    from skglm import GeneralizedLinearEstimator, datafits, penalties, solvers

    X = problem.X.tocsc() if sparse.issparse(problem.X) else np.asfortranarray(problem.X)

    def fit(effort):
        penalty = penalties.L1_plus_L2(problem.rate, problem.l1_ratio)
        solver = solvers.ProxNewton(max_iter=effort, tol=1e-12, fit_intercept=True)
        return _parameters(GeneralizedLinearEstimator(datafits.Logistic(), penalty, solver).fit(X, problem.y))

    fit(1)  # it compiles on first use
    return fit


def _snapml(problem):
    from snapml import LogisticRegression

    settings = {
        "regularizer": 1 / problem.C,
        "fit_intercept": True,
        "intercept_scaling": 3,
        "n_jobs": 2,
        "tol": 1e-12,
    }
    return lambda effort: _parameters(LogisticRegression(**settings, max_iter=effort).fit(*problem[:2]))


def _cyanure(problem):
    from cyanure.estimators import Classifier

    loss = "logistic" if problem.classes == 2 else "multiclass-logistic"

    def fit(effort):
        model = Classifier(
            loss=loss, penalty="l2", lambda_1=problem.rate, tol=1e-12, max_iter=effort, verbose=False
        )
        model.fit(*problem[:2])
        return np.asarray(model.coef_).reshape(problem.X.shape[1], -1).T, model.intercept_

    return fit


def peers_for(problem):
    """The installed solvers that can take this problem."""
    is_binary, columns = problem.classes == 2, problem.X.shape[1]
    holds_hessian = columns * (1 if is_binary else problem.classes) <= 3000
    if problem.l1_ratio:
        table = [
            ("liblinear", "sklearn", is_binary and problem.l1_ratio == 1, _scikit_learn("liblinear")),
            ("glum", "glum", is_binary and holds_hessian, _glum),
            ("skglm", "skglm", is_binary, _skglm),
            ("saga", "sklearn", True, _scikit_learn("saga")),
        ]
    else:
        table = [
            ("newton-cholesky", "sklearn", holds_hessian, _scikit_learn("newton-cholesky")),
            ("Snap ML", "snapml", is_binary, _snapml),
            ("glum", "glum", is_binary and holds_hessian, _glum),
            ("newton-cg", "sklearn", True, _scikit_learn("newton-cg")),
            ("lbfgs", "sklearn", True, _scikit_learn("lbfgs")),
            (
                "intelex",
                "sklearnex",
                not sparse.issparse(problem.X),
                _scikit_learn("lbfgs", "sklearnex.linear_model"),
            ),
            ("cyanure", "cyanure", True, _cyanure),
        ]
    return {name: prepare for name, package, suits, prepare in table if suits and find_spec(package)}


class Arrival(NamedTuple):
    seconds: float
    gap: float
    effort: int


def time_to_gap(fit, problem, optimum, patience):
    """The least effort found to reach GAP, so that no peer runs on after it arrives.

    If a run of `patience` seconds falls short, that run is returned: its time is a lower bound.
    """

    def attempt(effort):
        with warnings.catch_warnings(action="ignore"):
            start = time.perf_counter()
            parameters = fit(effort)
            seconds = time.perf_counter() - start
        return Arrival(seconds, problem.objective(*parameters) / optimum - 1, effort)

    attempt(1)
    short, run = Arrival(0, 1, 0), attempt(2)
    while not run.gap <= GAP:
        if run.seconds > patience or run.effort > 50_000 or (run.effort > 64 and not run.gap < short.gap):
            return run
        short, run = run, attempt(math.ceil(run.effort * min(2, max(1.3 * patience / run.seconds, 1.2))))
    while run.effort - short.effort > max(1, 0.07 * run.effort):
        middle = attempt((short.effort + run.effort) // 2)
        short, run = (short, middle) if middle.gap <= GAP else (middle, run)
    return min([run] + [attempt(run.effort) for _ in range(3 if run.seconds < 0.5 else 0)])
