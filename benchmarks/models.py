"""Cases for the gradient, SGD, prediction, the summary and the generative classifier."""

import itertools
from functools import partial

import numpy as np
from scipy import sparse, special
from sklearn import linear_model
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB

import fastlogit
from fastlogit._demo import loops, tasks, vectorised

from . import data
from .arrays import DTYPES
from .case import Group, Race, case, shape_name
from .peers import on_jax, on_torch


def ready(function, *arguments, **options):
    """A peer with nothing to convert."""
    return lambda: partial(function, *arguments, **options)


def named(name, dtype="float64", binary=False):
    X, y = data.load(name)
    return X.astype(dtype, copy=False), y % 2 if binary else y


def _loop(function, dtype):
    if function in ("softmax", "cross_entropy"):
        task = tasks.on_logits(function, *data.shrunk(1000, 1000), dtype)
    else:
        task = tasks.on_samples(function, *named("mnist", dtype))
    peers = {"loop": ready(task.run, loops, task.loop_rows), "NumPy": ready(task.run, vectorised, task.rows)}
    return Race(
        partial(task.run, fastlogit, task.rows),
        peers,
        same_result=False,
        multipliers={"loop": task.rows / task.loop_rows},
        facts=lambda: {"rows given to the loop": task.loop_rows},
    )


def parameters(X, classes, scale=1.0):
    dtype = "float32" if X.dtype in ("float32", "uint8") else "float64"
    coef = np.random.default_rng(2).normal(0, scale / X.shape[1] ** 0.5, (classes, X.shape[1]))
    return coef.astype(dtype), np.zeros(classes, dtype)


def gradient_race(shape, dtype, change=np.asarray, scale=1.0):
    X = change(data.logits(shape[:2], dtype))
    y, (coef, intercept) = data.labels(X.shape[0], shape[2]), parameters(X, shape[2], scale / 3)

    def numpy(X):
        logs = special.log_softmax(X @ coef.T + intercept, 1)
        residuals, truth = np.exp(logs), (np.arange(len(y)), y)
        residuals[truth] -= 1
        return -logs[truth].mean(), residuals.T @ X / len(y), residuals.mean(0)

    def floats():
        return [X.astype(coef.dtype, copy=False), y, coef, intercept]

    peers = {
        "JAX": lambda: on_jax("loss_and_grad", floats()),
        "PyTorch": lambda: on_torch("loss_and_grad", floats()),
        "PyTorch by hand": lambda: on_torch("by_hand", floats()),
        # The textbook form is faster, but takes the log of a probability that may underflow.
        "NumPy": lambda: partial(vectorised.loss_and_grad, *floats()) if scale == 1 else partial(numpy, X),
    }
    ours = partial(fastlogit.loss_and_grad, X, y, coef, intercept)
    return Race(ours, {"NumPy": peers["NumPy"]} if sparse.issparse(X) else peers)


def _their_sgd(**options):
    return linear_model.SGDClassifier(
        "log_loss", learning_rate="constant", eta0=0.01, n_jobs=fastlogit.get_num_threads(), **options
    )


def epoch_race(X, y, **options):
    """Both sides check their inputs, shuffle, and apply the same penalty."""
    ours = fastlogit.SGDLogisticRegression(learning_rate=0.01, max_epochs=1, tol=None, random_state=0)
    theirs = _their_sgd(max_iter=1, tol=None, random_state=0)
    return fit_race(ours, {"SGDClassifier": theirs}, X, y, **options)


def _fit(model, X, y, **options):
    model.fit(X, y, **options)


def fit_race(ours, peers, X, y, **options):
    peers = {name: ready(_fit, model, X, y, **options) for name, model in peers.items()}
    return Race(partial(_fit, ours, X, y, **options), peers, same_result=False)


def _epoch(*arguments):
    return epoch_race(*named(*arguments))


def _default_sgd():
    X, y, X_test, y_test = data.pixels()
    model = fastlogit.SGDLogisticRegression(random_state=0)

    def steps(dtype):
        floats = (X / 255).astype(dtype)

        def descend():
            coef, intercept = np.zeros((10, X.shape[1]), dtype), np.zeros(10, dtype)
            for _ in range(10):
                _, of_coef, of_intercept = vectorised.loss_and_grad(floats, y, coef, intercept)
                coef, intercept = coef - 0.5 * of_coef, intercept - 0.5 * of_intercept

        return descend

    return Race(
        partial(_fit, model, X, y),
        {f"NumPy {dtype}": partial(steps, dtype) for dtype in DTYPES},
        same_result=False,
        facts=lambda: {"test accuracy": model.fit(X, y).score(X_test, y_test)},
    )


def _hashed(method):
    X, y = data.text(2048, 2**20, 2, 100)[0], data.labels(2048, 20)
    chunks = [(X[start : start + 256], y[start : start + 256]) for start in range(0, X.shape[0] - 255, 256)]

    def stream(model):
        model.partial_fit(*chunks[0], classes=np.arange(20))
        source = itertools.cycle(chunks)
        if method == "predict":
            return lambda: model.predict(next(source)[0])
        return lambda: model.partial_fit(*next(source)).classes_

    ours = stream(fastlogit.SGDLogisticRegression(learning_rate=0.01))
    return Race(ours, {"SGDClassifier": lambda: stream(_their_sgd())}, same_result=False)


def predict_race(X, classes, method="predict_proba", scale=1.0, names=None):
    """The same coefficients in both libraries."""
    head = X[np.zeros(classes, int)] if not hasattr(X, "iloc") else X.iloc[np.zeros(classes, int)]
    ours = fastlogit.LogisticRegression().fit(head, np.arange(classes) if names is None else names)
    ours.coef_ = np.random.default_rng(2).normal(0, scale / X.shape[1] ** 0.5, ours.coef_.shape)
    theirs = linear_model.LogisticRegression()
    dtype = "float32" if getattr(X, "dtype", None) == "float32" else "float64"
    theirs.coef_, theirs.intercept_ = ours.coef_.astype(dtype, "F"), ours.intercept_.astype(dtype)
    for name in "classes_", "n_features_in_", "feature_names_in_":
        if hasattr(ours, name):
            setattr(theirs, name, getattr(ours, name))
    peers = {"scikit-learn": ready(getattr(theirs, method), X)}
    return Race(partial(getattr(ours, method), X), peers, same_result=names is None)


def _predict(rows, dtype):
    return predict_race(named("mnist", dtype)[0][:rows], 10)


def _independent_columns(X):
    """Without those that the intercept and earlier columns span: one level of each one-hot block."""
    centred = X - X.mean(0)
    return X[:, abs(np.linalg.qr(centred, "r").diagonal()) > 1e-8 * np.linalg.norm(centred, axis=0)].copy()


def _summary(name):
    X, y = data.load(name)
    X = _independent_columns(X)

    def statsmodels():
        from statsmodels.discrete.discrete_model import Logit, MNLogit

        model, terms = Logit if y.max() == 1 else MNLogit, np.column_stack([np.ones(len(X)), X])

        def summarise():
            peer, start = model(y, terms, check_rank=False), None
            if model is MNLogit:  # its Newton steps have no line search, and from zero they diverge on letter
                start = peer.fit(method="lbfgs", maxiter=50, disp=False, skip_hessian=True).params.ravel("F")
            fit = peer.fit(start, disp=False)
            return fit.params.T, fit.bse.T

        return summarise

    def ours():
        summary = fastlogit.LogisticRegression(C=np.inf).fit(X, y).summary(X, y)
        return summary.coef, summary.std_err

    return Race(ours, {"statsmodels": statsmodels})


def gaussian_race(X, y, covariance="diagonal"):
    peers = {"GaussianNB": GaussianNB()}
    if covariance == "full":  # "eigen" refuses constant columns, and does what "lsqr" does and more
        peers = {f"LDA {solver}": LinearDiscriminantAnalysis(solver) for solver in ("lsqr", "svd")}
    return fit_race(fastlogit.GaussianClassifier(covariance), peers, X, y)


_GRADIENTS = [
    (500_000, 4, 2), (500_000, 4, 3), (100_000, 16, 26), (100_000, 100, 2), (20_000, 100, 100),
    (60_000, 784, 10), (10_000, 768, 100), (1000, 12_288, 2), (1000, 12_288, 10),
]  # fmt: skip

GROUPS = [
    Group(
        "loops",
        "Against NumPy, and a Python loop timed on the first rows and scaled up",
        [
            case(f"{function} {on} {dtype}", _loop, function, dtype, sample=dtype == "float32")
            for function, on in [
                ("softmax", "1,000 x 1,000"),
                ("cross_entropy", "1,000 x 1,000"),
                ("loss_and_grad", data.label("mnist")),
                ("sgd_epoch", data.label("mnist")),
            ]
            for dtype in DTYPES
        ],
        ("loop",),
    ),
    Group(
        "gradient",
        "loss_and_grad, by rows x columns x classes",
        [
            case(f"{shape_name(shape)} {dtype}", gradient_race, shape, dtype, sample=shape[2] in (3, 26))
            for shape in _GRADIENTS
            for dtype in DTYPES
        ],
        ("NumPy",),
    ),
    Group(
        "sgd",
        "One shuffled epoch of SGD",
        [
            case(
                f"{data.label(name)}{remark} {dtype}",
                _epoch,
                name,
                dtype,
                bool(remark),
                sample=name == "news20",
            )
            for name, remark in [("mnist", ""), ("mnist", " odd or even"), ("imdb", ""), ("news20", "")]
            for dtype in DTYPES
        ],
    ),
    Group(
        "sgd-default",
        "A default SGD fit on raw pixels, against ten full-batch gradient steps",
        [case(f"{data.label('mnist')} uint8", _default_sgd, sample=True)],
        ("NumPy float64",),
    ),
    Group(
        "hashed",
        "Chunks of 256 rows, 2**20 hashed columns, 20 classes",
        [case(method, _hashed, method, sample=True) for method in ("partial_fit", "predict")],
    ),
    Group(
        "predict",
        "predict_proba",
        [
            case(f"{data.label('mnist')}{remark} {dtype}", _predict, rows, dtype, sample=dtype == "float64")
            for rows, remark in [(1, ", one row"), (None, "")]
            for dtype in DTYPES
        ],
    ),
    Group(
        "summary",
        "An unpenalised fit and its standard errors",
        [case(data.label(name), _summary, name, sample=name == "flights") for name in ("flights", "letter")],
    ),
    Group(
        "gaussian",
        "GaussianClassifier.fit",
        [
            case(
                f"{data.label('mnist')} {covariance}",
                lambda covariance: gaussian_race(*data.load("mnist"), covariance),
                covariance,
                sample=True,
            )
            for covariance in ("diagonal", "full")
        ],
    ),
]
