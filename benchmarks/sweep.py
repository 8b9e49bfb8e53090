"""Cases on inputs that no kernel was tuned for."""

from importlib.util import find_spec

import numpy as np
from scipy import sparse

from . import data
from .arrays import array_case
from .case import Group, case, shape_name
from .fits import race_to_gap
from .models import epoch_race, gaussian_race, gradient_race, predict_race
from .peers import BINARY


def _arrays():
    shapes = [(1, 1000), (7, 17), (50_001, 17), (30_001, 33), (4001, 257), (10_000_000, 3)]
    for function in "softmax", "logsumexp", "cross_entropy":
        for index, shape in enumerate(shapes):
            yield array_case(function, shape, "float64" if index % 2 == 0 else "float32")
    changes = {
        "column-major": np.asfortranarray,
        "every other column": lambda x: x[:, ::2],
        "all but a column": lambda x: x[:, 1:],
        "underflowing": lambda x: 100 * x,
    }
    for remark, change in changes.items():
        for function in "softmax", "log_softmax", "sigmoid", "cross_entropy", BINARY:
            if function != BINARY or remark == "underflowing":
                sample = function == "softmax"
                yield array_case(function, (30_001, 33), "float32", remark, change=change, sample=sample)
    yield array_case("softmax", (30_001, 33), "int64")
    yield array_case("softmax", (3, 300_001), "float64", "axis 0", axis=0)
    yield array_case("softmax", (300_001, 3), "float64", "axis 0", axis=0)
    yield array_case("cross_entropy", (30_001, 33), "float32", "class weights", weighted=True)


def _thinned(X):
    return sparse.csr_matrix(np.where(np.quantile(X[:1000], 0.95) < X, X, 0))


def _gradients():
    shapes = [
        (1, 7, 3),
        (10_000_000, 1, 3),
        (100_001, 7, 17),
        (20_001, 7, 257),
        (1001, 5001, 33),
        (2001, 33, 1000),
    ]
    for shape in shapes:
        for dtype in ("float32", "float64") if shape[0] < 1e7 else ("float64",):  # the peers' sums drift
            yield case(f"loss_and_grad {shape_name(shape)} {dtype}", gradient_race, shape, dtype)
    for remark, options in {
        "column-major": {"change": np.asfortranarray},
        "uint8": {"change": lambda X: abs(X).astype("uint8")},
        "CSR": {"change": _thinned},
        "CSC": {"change": lambda X: _thinned(X).tocsc()},
        "underflowing": {"scale": 100.0},
    }.items():
        name = f"loss_and_grad 20,001 x 257 x 17 {remark}"
        yield case(name, gradient_race, (20_001, 257, 17), "float32", **options)


def _frame(X):
    import pandas as pd

    return pd.DataFrame(X).add_prefix("x")


_FORMS = {
    "float64": np.asarray,
    "float32": lambda X: X.astype("float32"),
    "int64": lambda X: np.rint(2 * X).astype("int64"),
    "column-major": np.asfortranarray,
    "CSR": _thinned,
    "CSC": lambda X: _thinned(X).tocsc(),
} | ({"DataFrame": _frame} if find_spec("pandas") else {})


def _estimator_race(call, shape, form):
    X, y = data.dense(*shape)
    X = _FORMS.get(form, np.asarray)(X)
    names = np.array([f"class {k:04}" for k in range(shape[2])]) if form == "string labels" else None
    labels = y if names is None else names[y]
    weights = np.random.default_rng(3).permutation(np.linspace(0, 2, len(y))) if form == "weights" else None
    if call == "fit":  # the peers are spared the conversions
        return race_to_gap(
            np.asarray(X) if form == "DataFrame" else X, y, weights=weights, inputs=(X, labels)
        )
    if call == "SGD epoch":
        return epoch_race(X, labels, sample_weight=weights)
    if call == "Gaussian fit":
        return gaussian_race(X, labels, "full" if form == "full" else "diagonal")
    return predict_race(X, shape[2], call, 500.0 if form == "underflowing" else 1.0, names)


def _estimators():
    usual = 20_001, 33, 3
    odd = [(1_000_001, 1, 2), (10_001, 7, 17), (5001, 7, 257), (501, 5001, 3)]
    dense_forms = [form for form in _FORMS if not form.startswith("CS")]
    for call, forms in {
        "fit": [*_FORMS, "string labels", "weights"],
        "SGD epoch": [*_FORMS, "string labels", "weights"],
        "predict_proba": [*_FORMS, "underflowing"],
        "Gaussian fit": dense_forms,
    }.items():
        for shape, form in [(usual, form) for form in forms] + [(shape, "float64") for shape in odd]:
            name = f"{call} {shape_name(shape)} {form}"
            yield case(name, _estimator_race, call, shape, form, sample=form == "DataFrame")
    for shape in usual, (5001, 7, 257), (501, 1001, 3):
        yield case(f"Gaussian fit {shape_name(shape)} full", _estimator_race, "Gaussian fit", shape, "full")
    for call, form in [
        ("predict", "string labels"),
        ("predict_log_proba", "float64"),
        ("decision_function", "float64"),
    ]:
        yield case(f"{call} {shape_name(usual)} {form}", _estimator_race, call, usual, form)


GROUPS = [
    Group("sweep-arrays", "Odd inputs: array functions", list(_arrays()), ("copy",)),
    Group("sweep-gradient", "Odd inputs: the gradient", list(_gradients())),
    Group("sweep-estimators", "Odd inputs: estimators", list(_estimators())),
]
