"""Cases for fits to the optimum: L2, L1 and elastic net, and cross-validation."""

from functools import partial

import numpy as np
from sklearn import linear_model
from sklearn.datasets import load_iris
from sklearn.model_selection import StratifiedKFold

import fastlogit
from fastlogit._demo.clock import once

from . import data
from .arrival import GAP, FitRace
from .case import OURS, Group, Race, Score, case, settle, timed
from .solvers import Problem, solvers_for


def race_to_gap(X, y, *settings, optimum=None, inputs=None, **options):
    problem = Problem(X, y, *settings, **options)
    return FitRace(problem, solvers_for(problem), optimum, inputs)


def _named(name, C=1.0, l1_ratio=0.0):
    is_published = data.path_of(name) and (C, l1_ratio) == (1, 0)
    return race_to_gap(
        *data.load(name), C, l1_ratio, optimum=data.SETS[name].optimum if is_published else None
    )


def _sets(*names):
    return [case(data.label(name), _named, name, sample=name in ("credit_default", "a9a")) for name in names]


def _lasso(name, C, l1_ratio, sample=False):
    return case(f"{data.label(name)} C={C:g} l1_ratio={l1_ratio:g}", _named, name, C, l1_ratio, sample=sample)


def _scaling():
    X, y = data.dense(4_000_000, 50, 3, "float32")

    def fit(rows):
        return fastlogit.LogisticRegression().fit(X[:rows], y[:rows]).coef_

    name = "ten fits on a tenth"
    peers = {name: lambda: partial(fit, len(y) // 10)}
    return Race(partial(fit, len(y)), peers, same_result=False, multipliers={name: 10})


class SearchRace(Race):
    """The same folds and grid. The peer's tol is cut until the worst of its 50 fits arrives."""

    # With weaker penalties the peer finds adult's Hessian singular, and never arrives.
    Cs = np.geomspace(1e-4, 1, 10)

    def __init__(self, name):
        self._X, self._y = data.load(name)
        self._folds = list(StratifiedKFold(5).split(self._X, self._y))
        self._optima = None
        super().__init__(
            self._search, {}, same_result=False, facts=lambda: {"gap": self._gap(self._search())}
        )

    def _search(self, **options):
        model = fastlogit.LogisticRegressionCV(self.Cs, cv=self._folds, **options)
        return model.fit(self._X, self._y).coefs_paths_

    def _their_search(self, tol, folds=None):
        jobs = 1 if data.tiny else fastlogit.get_num_threads()
        # On these unscaled columns its other solvers are far behind.
        model = linear_model.LogisticRegressionCV(
            Cs=self.Cs, l1_ratios=(0.0,), cv=self._folds[:folds], scoring="neg_log_loss", tol=tol,
            solver="newton-cholesky", n_jobs=jobs, use_legacy_attributes=False,
        )  # fmt: skip
        return model.fit(self._X, self._y).coefs_paths_

    def _objectives(self, paths):
        values = []
        for (rows, _), path in zip(self._folds, paths[:, 0], strict=False):
            X, y = self._X[rows], self._y[rows]
            for C, theta in zip(self.Cs, path, strict=True):
                values.append(Problem(X, y, C).objective(theta[:, :-1], theta[:, -1]))
        return np.array(values)

    def _gap(self, paths):
        if self._optima is None:
            self._optima = self._objectives(self._search(tol=1e-10))
        values = self._objectives(paths)
        return float((values / np.minimum(self._optima[: len(values)], values) - 1).max())

    def run(self, with_peers=True):
        scores = {OURS: Score(timed(self.ours)[0])}
        if not with_peers or not hasattr(linear_model.LogisticRegressionCV(), "use_legacy_attributes"):
            return scores  # before scikit-learn 1.8, the paths have another form
        self._their_search(1e9)  # starts its worker processes
        tols = [10, 1, 0.1, 1e-2, 1e-3, 3e-4, 1e-4, 1e-5, 1e-6, 1e-8]
        while len(tols) > 1 and self._gap(self._their_search(tols[0], folds=1)) > GAP:
            del tols[0]  # one fold is enough to rule it out
        for tol in tols:
            settle()
            seconds, paths = once(partial(self._their_search, tol))
            gap = self._gap(paths)
            scores["newton-cholesky"] = Score(seconds, gap > GAP, f"tol {tol:.0e}, gap {gap:.0e}")
            if gap <= GAP:
                break
        return scores


GROUPS = [
    Group("fit-mnist", "L2 fit to a gap of 1e-6: MNIST", _sets("mnist")),
    Group(
        "fit-tables",
        "L2 fit to a gap of 1e-6: unscaled tables",
        _sets("adult", "credit_default", "flights", "letter", "shuttle"),
    ),
    Group("fit-sparse", "L2 fit to a gap of 1e-6: sparse data", _sets("a9a", "imdb", "news20")),
    Group(
        "fit-shapes",
        "L2 fit to a gap of 1e-6: easy, wide and small problems",
        [
            case("easy 100,000 x 100 x 2", lambda: race_to_gap(*data.dense(100_000, 100, 2))),
            case("easy 100,000 x 100 x 10", lambda: race_to_gap(*data.dense(100_000, 100, 10))),
            case("embeddings 50,000 x 768 x 100", lambda: race_to_gap(*data.embeddings(50_000, 768, 100))),
            case("wide 200 x 12,288 x 2", lambda: race_to_gap(*data.dense(200, 12_288, 2))),
            case("Iris", lambda: race_to_gap(*load_iris(return_X_y=True)), sample=True),
        ],
    ),
    Group("scaling", "Ten times the rows", [case("4,000,000 x 50 x 3 float32", _scaling, sample=True)]),
    Group(
        "l1-binary",
        "L1 and elastic net to a gap of 1e-6: two classes",
        [
            _lasso(name, C, l1_ratio, sample=(name, C) == ("a9a", 0.1))
            for name, strong in [("imdb", 0.1), ("a9a", 0.1), ("adult", 0.01), ("credit_default", 0.01)]
            for C in (strong, 1.0)
            for l1_ratio in (1.0, 0.5)
        ],
    ),
    Group(
        "l1-multinomial",
        "L1 to a gap of 1e-6: many classes",
        [_lasso("letter", 0.1, 1.0, sample=True), _lasso("mnist", 0.01, 1.0), _lasso("news20", 1.0, 1.0)],
    ),
    Group(
        "cv",
        "5 folds x 10 values of C, each to a gap of 1e-6",
        [
            case(data.label("adult"), SearchRace, "adult", sample=True),
            case(data.label("letter"), SearchRace, "letter"),
        ],
    ),
]
