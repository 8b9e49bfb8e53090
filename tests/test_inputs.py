"""What every estimator's fit accepts, and how it refuses the rest."""

import copy
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import ESTIMATORS, assert_same_model, each_estimator, problem
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning, NotFittedError

from fastlogit import (
    GaussianClassifier,
    LogisticRegression,
    SGDLogisticRegression,
    _descent,
    _design,
    _moments,
    _shard,
)

X, y = problem()
_, y3 = problem(classes=3)


def changed(array, index, value):
    array = array.astype(object if value is None else float)
    array[index] = value
    return array


LABELS = {
    "from one": y3 + 1,
    "signs": 2 * y - 1,
    "gaps": y3 * 10**12,
    "int8 extremes": np.array([-128, 0, 127], np.int8)[y3],
    "uint64": np.array([1, 2**63, 2**64 - 1], np.uint64)[y3],
    "bools": y == 1,
    "whole floats": y3 * 2.0 - 2,
    "float16": y3.astype(np.float16),
    "text": np.array(["a", "b", "c"])[y3],
    "bytes": np.array([b"a", b"b", b"c"])[y3],
    "objects": np.array(["a", "b", "c"], object)[y3],
    "list": [["a", "b", "c"][k] for k in y3],
    "pandas text": pd.Series(np.array(["a", "b", "c"])[y3]),
    "pandas category": pd.Series(pd.Categorical.from_codes(y3, ["z", "a", "m", "unused"])),
    "pandas numeric category": pd.Series(y3 + 5, dtype="category"),
    "pandas nullable": pd.Series(y3, dtype="Int64"),
    "pandas boolean": pd.Series(y == 1, dtype="boolean"),
    "polars text": pl.Series(np.array(["a", "b", "c"])[y3]),
    "polars category": pl.Series(np.array(["z", "a", "m"])[y3], dtype=pl.Categorical),
    "polars bools": pl.Series(y == 1),
}


@each_estimator
@pytest.mark.parametrize("labels", LABELS.values(), ids=list(LABELS))
def test_labels_come_back_in_their_own_kind(make, labels):
    classes, codes = np.unique(np.asarray(labels), return_inverse=True)
    model, plain = make().fit(X, labels), make().fit(X, codes)
    assert_same_model(model, plain)
    assert model.predict(X).dtype == classes.dtype
    assert_array_equal(model.predict(X), classes[plain.predict(X)])
    assert model.score(X, labels) == plain.score(X, codes)


@each_estimator
@pytest.mark.parametrize("labels", [y, y3], ids=["binary", "multinomial"])
@pytest.mark.parametrize("dtype", [bool, np.float32, float])
def test_one_hot_rows_are_labels(make, labels, dtype):
    rows = np.eye(labels.max() + 1, dtype=dtype)[labels]
    model = make().fit(X, rows)
    assert_array_equal(model.classes_, np.unique(labels))
    assert_same_model(model, make().fit(X, labels))
    assert model.score(X, rows) == model.score(X, labels)


@pytest.mark.parametrize("make", [LogisticRegression, GaussianClassifier])
def test_probability_rows_are_weighted_copies(make):
    rows = np.random.default_rng(1).dirichlet(np.ones(3), len(X))
    model = make().fit(X, rows)
    assert_same_model(model, make().fit(X.repeat(3, 0), np.tile(range(3), len(X)), rows.ravel()))
    assert model.score(X, rows) == model.score(X, rows.argmax(1))


@each_estimator
@pytest.mark.parametrize("column", [y[:, None], pd.DataFrame({"y": y}), pl.DataFrame({"y": y})])
def test_a_column_of_labels_warns(make, column):
    with pytest.warns(DataConversionWarning):
        model = make().fit(X, column)
    assert_same_model(model, make().fit(X, y))


NAMED = pd.DataFrame(X, columns=["a", "b", "c"])
BAD = {
    "continuous": (X, changed(y, 7, 0.5), "continuous.*row 7"),
    "one class": (X, 0 * y, "only 1 class"),
    "NaN in X": (changed(X, (17, 2), np.nan), y, "NaN at row 17, column 2"),
    "inf in X": (changed(X, (299, 0), -np.inf), y, "infinity at row 299, column 0"),
    "None in X": (changed(X, (17, 2), None), y, "NaN at row 17, column 2"),
    "NaN in float32": (changed(X, (0, 1), np.nan).astype(np.float32), y, "NaN at row 0, column 1"),
    "NaN in sparse": (sparse.csr_array(changed(X, (17, 2), np.nan)), y, "NaN at row 17, column 2"),
    "NaN in pandas": (NAMED.mask(NAMED.eq(X[5, 1])), y, "row 5, column 'b'"),
    "NA in pandas": (NAMED.assign(b=pd.array(changed(y, 5, None), "Int64")), y, "row 5, column 'b'"),
    "null in polars": (pl.DataFrame({"a": X[:, 0], "b": [1, None] * 150}), y, "row 1, column 'b'"),
    "null among bools": (pl.DataFrame({"b": [True, None] * 150}), y, "row 1, column 'b'"),
    "NaN in y": (X, changed(y, 9, np.nan), "NaN.*row 9"),
    "inf in y": (X, changed(y, 9, np.inf), "infinity.*row 9"),
    "None in y": (X, changed(y, 9, None), "missing.*row 9"),
    "NA in y": (X, pd.Series(changed(y, 9, None), dtype="Int64"), "missing.*row 9"),
    "null in y": (X, pl.Series(["a", "b", None] * 100), "missing.*row 2"),
    "masked y": (X, np.ma.array(y, mask=np.arange(300) == 4), "missing.*row 4"),
    "NaN among text": (X, ["a", "b", np.nan] * 100, "missing.*row 2"),
    "mixed labels": (X, ["a", 1] * 150, "mixes text"),
    "no y": (X, None, "y is None"),
    "short y": (X, y[:-1], "300 rows.*299"),
    "no rows": (X[:0], y[:0], "no rows"),
    "no columns": (X[:, :0], y, "0 feature"),
    "1-D X": (X[:, 0], y, "must be 2-D"),
    "sparse Series": (pd.Series(X[:, 0], dtype=pd.SparseDtype(float, 0)), y, "must be 2-D"),
    "3-D X": (X[:, :, None], y, "must be 2-D"),
    "3-D y": (X, y[:, None, None], "shape"),
    "rows off 1": (X, changed(np.eye(2)[y], 3, 0.4), r"y\[3\] sums to 0.8"),
    "negative share": (X, changed(np.eye(2)[y], 3, [-1, 2]), r"y\[3, 0\] is -1"),
    "complex": (X + 1j, y, "Complex"),
    "huge column": (X * [1, 1e200, 1], y, "column 1 of X is too large"),
}


@each_estimator
@pytest.mark.parametrize(("bad_X", "bad_y", "message"), BAD.values(), ids=list(BAD))
def test_bad_data_is_named_and_leaves_the_model_whole(make, bad_X, bad_y, message):
    model = make().fit(NAMED, y3)
    before = model.predict_proba(NAMED)
    with pytest.raises(ValueError, match=message):
        model.fit(bad_X, bad_y)
    assert_array_equal(model.predict_proba(NAMED), before)


@each_estimator
@pytest.mark.parametrize(
    ("bad_X", "message"),
    [(X.astype(str), "text"), (np.ma.array(X), "masked"), (X.astype("M8[s]"), "datetime")],
)
def test_arrays_of_other_things_are_refused(make, bad_X, message):
    model = make()
    with pytest.raises(TypeError, match=message):
        model.fit(bad_X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


@each_estimator
def test_an_interrupted_fit_leaves_the_model_whole(make, monkeypatch):
    model = make().fit(X, y3)
    if "warm_start" in model.get_params():
        model.set_params(warm_start=True)
    before, plan = copy.deepcopy(model), _design.plan

    def interrupt_at(call):
        calls = iter(range(call, -1, -1))

        def interrupting(*arguments, **options):
            if not next(calls):
                raise KeyboardInterrupt
            return plan(*arguments, **options)

        return interrupting

    for call in range(1 if isinstance(model, GaussianClassifier) else 3):  # that one takes a single pass
        interrupting = interrupt_at(call)
        for module in _design, _moments, _shard, _descent:
            monkeypatch.setattr(module, "plan", interrupting)
        with pytest.raises(KeyboardInterrupt):
            model.fit(-X, y3)
        assert_same_model(model, before, 0)


def test_a_warning_raised_as_an_error_leaves_the_model_whole():
    model = LogisticRegression().fit(X, y3)
    with warnings.catch_warnings(action="error"), pytest.raises(ConvergenceWarning):
        model.set_params(max_iter=0).fit(X, y)
    assert_same_model(model, LogisticRegression().fit(X, y3), 0)


WHOLE = np.round(X * 10 + 60)
COLUMNS = {"whole": WHOLE[:, 0].astype(int), "flag": X[:, 1] > 0, "real": X[:, 2]}
FRAMES = {
    "pandas": NAMED,
    "pandas mixed": pd.DataFrame(COLUMNS),
    "pandas nullable": pd.DataFrame(COLUMNS).convert_dtypes(),
    "pandas arrow": pd.DataFrame(COLUMNS).convert_dtypes(dtype_backend="pyarrow"),
    "pandas objects": pd.DataFrame(COLUMNS).astype(object),
    "pandas sparse": NAMED.astype(pd.SparseDtype(float, 0)),
    "pandas sparse ones": pd.DataFrame(X.round(), columns=list("abc")).astype(pd.SparseDtype(float, 1)),
    "pandas column called sparse": NAMED.rename(columns={"a": "sparse"}),
    "polars": pl.from_numpy(X),
    "polars mixed": pl.DataFrame(COLUMNS),
    "polars decimal": pl.from_numpy(WHOLE).cast(pl.Decimal(10, 2)),
}


@each_estimator
@pytest.mark.parametrize("frame", FRAMES.values(), ids=list(FRAMES))
def test_a_frame_is_its_numbers(make, frame):
    numbers = np.array(frame.to_numpy(), float)
    model, plain = make().fit(frame, y), make().fit(numbers, y)
    assert list(model.feature_names_in_) == list(frame.columns)
    assert_allclose(model.predict_proba(frame), plain.predict_proba(numbers), atol=1e-8)


@each_estimator
@pytest.mark.parametrize("frame", [NAMED, pl.from_pandas(NAMED)], ids=["pandas", "polars"])
def test_names_are_checked_at_prediction(make, frame):
    model = make().fit(frame, y)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[["b", "a", "c"]])
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X, y), "feature_names_in_")
    with pytest.warns(UserWarning, match="fitted without feature names"):
        model.predict(frame)


NOT_NUMBERS = {
    "text": NAMED.assign(b="1"),
    "objects": NAMED.assign(b=pd.Series(["1"] * 300, dtype=object)),
    "category": NAMED.assign(b=pd.Categorical(y)),
    "dates": NAMED.assign(b=pd.Timestamp(0)),
    "date objects": NAMED.assign(b=pd.Timestamp(0).date()),
    "polars text": pl.from_pandas(NAMED).with_columns(b=pl.lit("1")),
    "polars category": pl.from_pandas(NAMED).with_columns(b=pl.lit("1", pl.Categorical)),
}


@each_estimator
@pytest.mark.parametrize("frame", NOT_NUMBERS.values(), ids=list(NOT_NUMBERS))
def test_a_column_that_is_not_numbers_is_named(make, frame):
    with pytest.raises(ValueError, match="column 'b'"):
        make().fit(frame, y)
    with pytest.raises(ValueError, match="column 'b'"):
        make().fit(NAMED, y).predict(frame)


def unaligned(array):
    copy = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


LAYOUTS = {
    "list": np.ndarray.tolist,
    "column-major": np.asfortranarray,
    "strided": lambda array: array.repeat(2, -1)[..., ::2],
    "reversed": lambda array: array[::-1].copy()[::-1],
    "read-only": lambda array: np.broadcast_to(array, array.shape),
    "big-endian": lambda array: array.astype(">f8"),
    "unaligned": unaligned,
    "int64": lambda array: array.astype(int),
    "long double": lambda array: array.astype(np.longdouble),
}


@each_estimator
@pytest.mark.parametrize("convert", LAYOUTS.values(), ids=list(LAYOUTS))
def test_any_layout_is_as_its_clean_copy(make, convert):
    weights = 1.0 + y
    model = make().fit(convert(WHOLE), convert(y3), convert(weights))
    assert_same_model(model, make().fit(WHOLE, y3, weights))
    assert_allclose(model.predict_proba(convert(WHOLE)), model.predict_proba(WHOLE), rtol=1e-12)


THIN = np.where(abs(X) > 0.8, np.round(4 * X), 0)


def wide_indices(dense):
    matrix = sparse.csr_array(dense)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def unsorted(dense):
    mirror = sparse.csr_array(dense[:, ::-1])
    return sparse.csr_array((mirror.data, dense.shape[1] - 1 - mirror.indices, mirror.indptr), dense.shape)


def repeated(dense):
    matrix = sparse.csr_array(dense)
    pieces = np.column_stack([matrix.data + 1, -np.ones(matrix.nnz)]).ravel()
    return sparse.csr_array((pieces, matrix.indices.repeat(2), 2 * matrix.indptr), dense.shape)


def integers(dense):
    return sparse.csr_array(dense.astype(np.int8))


def big_endian(dense):
    matrix = sparse.csr_array(dense)
    matrix.data = matrix.data.astype(">f8")
    return matrix


@each_estimator
@pytest.mark.parametrize(
    "convert",
    [
        *(sparse.csr_array, sparse.csr_matrix, sparse.csc_array, sparse.coo_matrix, sparse.lil_array),
        *(sparse.dok_array, sparse.bsr_array, wide_indices, unsorted, repeated, integers, big_endian),
    ],
)
def test_sparse_is_as_dense_and_stays_unchanged(make, convert):
    matrix = convert(THIN)
    arrays = {name: value.copy() for name, value in vars(matrix).items() if isinstance(value, np.ndarray)}
    model = make().fit(matrix, y3)
    assert_same_model(model, make().fit(THIN, y3), 1e-7)
    assert_allclose(model.predict_proba(matrix), model.predict_proba(THIN), rtol=1e-12)
    for name, before in arrays.items():
        assert_array_equal(getattr(matrix, name), before)


@each_estimator
@pytest.mark.parametrize("convert", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize(("part", "value"), [("indices", 300), ("indices", -1), ("indptr", 10**6)])
def test_a_broken_sparse_matrix_is_refused(make, convert, part, value):
    matrix = convert(THIN)
    getattr(matrix, part)[1] = value
    with pytest.raises(ValueError, match=r"index out of range|indptr"):
        make().fit(matrix, y)
    with pytest.raises(ValueError, match=r"index out of range|indptr"):
        make().fit(THIN, y).predict(matrix)


@pytest.mark.parametrize(
    "model",
    [LogisticRegression(), LogisticRegression(class_weight="balanced"), GaussianClassifier("full")],
    ids=repr,
)
def test_integer_weights_are_repeated_rows(model):
    counts = np.random.default_rng(1).integers(4, size=len(X))
    assert_same_model(copy.copy(model).fit(X, y3, counts), model.fit(X.repeat(counts, 0), y3.repeat(counts)))


@pytest.mark.parametrize("name", ["logistic", "sgd"])
def test_class_weights_multiply_sample_weights(name):
    make, weights, labels = ESTIMATORS[name], 1.0 + y, np.array(["a", "b", "c"])[y3]
    model = make(class_weight={"a": 3, "c": 0.5}).fit(X, labels, weights)
    assert_same_model(model, make().fit(X, labels, weights * np.array([3, 1, 0.5])[y3]))


@pytest.mark.parametrize("name", ["logistic", "cv", "sgd"])
@pytest.mark.parametrize("class_weight", ["even", {0: -1}, {0: np.nan}, {"0": 2}, {0: 0, 1: 0}, [1, 2]])
def test_bad_class_weights_are_refused(name, class_weight):
    with pytest.raises(ValueError, match="weight"):
        ESTIMATORS[name](class_weight=class_weight).fit(X, y)


@each_estimator
@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (changed(y, 8, -1), r"sample_weight\[8\] is -1"),
        (changed(y, 8, np.nan), r"sample_weight\[8\] is nan"),
        (changed(y, 8, np.inf), r"sample_weight\[8\] is inf"),
        (0 * y, "zero weight"),
        (y[1:], "shape"),
        (np.full(300, 1e308), "sample_weight.*too large"),
    ],
)
def test_bad_weights_are_refused(make, weights, message):
    with pytest.raises(ValueError, match=message):
        make().fit(X, y, weights)


@each_estimator
def test_nan_is_found_in_a_row_without_weight(make):
    with pytest.raises(ValueError, match="row 17, column 2"):
        make().fit(changed(X, (17, 2), np.nan), y, np.arange(300) != 17)


def test_a_chunk_without_weight_changes_nothing():
    model = SGDLogisticRegression().partial_fit(X, y, [0, 1])
    assert_same_model(copy.deepcopy(model).partial_fit(X, y, sample_weight=0 * y), model, 0)


@each_estimator
@pytest.mark.parametrize("labels", [y, y3], ids=["binary", "multinomial"])
def test_a_class_without_weight_is_never_expected(make, labels):
    model = make().fit(X, labels, labels != 1)
    assert np.isfinite(model.coef_).all() and np.isfinite(model.intercept_).all()
    assert model.predict_proba(X)[:, 1].max() < 1e-6


@each_estimator
def test_an_id_column_as_y_is_refused_with_the_sizes(make):
    with pytest.raises(MemoryError, match=r"100,000 classes x 4,194,304 columns need about [\d,]+ GB"):
        make().fit(sparse.eye_array(100_000, 2**22, format="csr"), np.arange(100_000))


@pytest.mark.parametrize(
    "parameters",
    [
        *({"C": C} for C in (0, -1, np.nan, "1", 1e-320)),
        {"l1_ratio": 1.5},
        {"tol": 0},
        {"max_iter": 1.5},
        {"fit_intercept": "no"},
        {"warm_start": "no"},
        {"penalty_factor": [1, 1]},
        {"penalty_factor": [1, 1, -1]},
    ],
    ids=str,
)
def test_a_bad_parameter_is_named(parameters):
    with pytest.raises((TypeError, ValueError), match=f"^{next(iter(parameters))} (must|times)"):
        LogisticRegression(**parameters).fit(X, y)
