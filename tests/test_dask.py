"""Dask input, on the default scheduler and on worker processes."""

import os
import re
import signal
from collections import Counter
from types import SimpleNamespace

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, wait
from numpy.testing import assert_allclose, assert_array_equal
from problems import assert_same_model, each_estimator, problem
from scipy import sparse

import fastlogit
from fastlogit import GaussianClassifier, LogisticRegression, LogisticRegressionCV, SGDLogisticRegression
from fastlogit._dask import FAN_IN, DaskShards
from fastlogit._samples import blocks_of

X, y = problem(600, 4, 3)
X, y = np.where(abs(X) < 0.4, 0, X)[y.argsort()], np.sort(y)  # so that blocks miss classes
WEIGHTS = np.arange(600) % 3 / 2
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(d=X[:, 3] > 0, label=np.array(["x", "y", "z"])[y])
UNEVEN = (0, 1, 250, 0, 349, 0)


@pytest.fixture(scope="module")
def workers():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    options["scheduler_kwargs"]["dashboard_address"] = "127.0.0.1:0"  # its plain HTTP server
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def cluster(workers):
    with Client(workers.scheduler.address) as client:
        client.wait_for_workers(2, timeout=60)
        yield client


@pytest.fixture(params=["local", "cluster"])
def scheduler(request):
    return request.getfixturevalue("cluster") if request.param == "cluster" else None


anywhere = pytest.mark.usefixtures("scheduler")


@pytest.fixture
def rounds(monkeypatch):
    """The name of each round's function, and what to do before it."""
    log, total = SimpleNamespace(names=[], before=lambda: None), DaskShards.total

    def logged(shards, function, *arguments):
        log.names.append(function.__name__)
        log.before()
        return total(shards, function, *arguments)

    monkeypatch.setattr(DaskShards, "total", logged)
    return log


def chunked(array, rows=200):
    return da.from_array(array, (rows, *array.shape[1:]))


def unknown(array, rows=200):
    """With chunk sizes that have to be computed; the last is 0."""
    return chunked(np.concatenate([array, array[:rows]]), rows)[chunked(np.arange(600 + rows) < 600, rows)]


def generated(rows, columns, classes, blocks):
    """Made on the workers."""
    random = da.random.default_rng(0)
    lazy = random.normal(size=(rows, columns), chunks=(rows // blocks, -1))
    coef = np.random.default_rng(0).normal(size=(columns, classes)) / np.sqrt(columns)
    noise = random.gumbel(size=(rows, classes), chunks=(rows // blocks, -1))
    return lazy, lazy.map_blocks(
        lambda rows, noise: (rows @ coef + noise).argmax(1), noise, drop_axis=1, dtype=int
    )


FORMS = {
    "one block": lambda: (chunked(X, 600), chunked(y, 600), chunked(WEIGHTS, 600)),
    "uneven and empty": lambda: (chunked(X, UNEVEN), chunked(y, UNEVEN), chunked(WEIGHTS, UNEVEN)),
    "chunked differently": lambda: (chunked(X, 170), chunked(y, UNEVEN), chunked(WEIGHTS, 45)),
    "unknown": lambda: (unknown(X), unknown(y, 150), chunked(WEIGHTS)),
    "split columns": lambda: (da.from_array(X, (300, 3)), da.from_array(np.eye(3)[y], (250, 2)), WEIGHTS),
    "y in memory": lambda: (chunked(X), y.tolist(), pd.Series(WEIGHTS)),
    "a tree of sums": lambda: (chunked(X, 600 // (FAN_IN + 1)), y, WEIGHTS),
    "CSR": lambda: (chunked(X, UNEVEN).map_blocks(sparse.csr_array), y, WEIGHTS),
    "CSC with split columns": lambda: (da.from_array(X, (300, 3)).map_blocks(sparse.csc_matrix), y, WEIGHTS),
    "frames": lambda: [dd.from_array(array, rows) for array, rows in [(X, 250), (y, 170), (WEIGHTS, 600)]],
}


@anywhere
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_model_in_memory(form):
    data = FORMS[form]()
    for make in (LogisticRegression, GaussianClassifier):
        model, expected = make().fit(*data), make().fit(X, y, WEIGHTS)
        assert_same_model(model, expected)
    assert model.score(*data) == pytest.approx(expected.score(X, y, WEIGHTS))
    assert_allclose(model.predict_proba(data[0]).compute(), expected.predict_proba(X), atol=1e-8)


@anywhere
@pytest.mark.parametrize("dtype", ["string", "category"])
def test_a_filtered_frame_with_named_columns_and_labels(dtype):
    frames = [FRAME, dd.from_pandas(FRAME, npartitions=4)]
    kept = [frame[frame.label != "x"].astype({"label": dtype}) for frame in frames]
    expected, model = (LogisticRegression().fit(frame[list("abcd")], frame.label) for frame in kept)
    assert_same_model(model, expected)
    assert model.feature_names_in_.tolist() == list("abcd")
    assert_array_equal(
        model.predict(kept[1][list("abcd")]).compute(), expected.predict(kept[0][list("abcd")])
    )
    with pytest.raises(ValueError, match="same order"):
        model.predict(kept[1][list("bacd")])
    with pytest.raises(ValueError, match="column 'label'"):
        model.fit(kept[1], kept[1].label)


@anywhere
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_far_columns_offsets_class_weights_and_the_summary(convert):
    far, offset = X + np.array([0, 0, 1e4, 0]), np.sin(X[:, :3])
    here, there = (
        (far, y, WEIGHTS, offset),
        (chunked(far).map_blocks(convert), y, WEIGHTS, chunked(offset, 70)),
    )
    expected, model = (
        LogisticRegression(np.inf, class_weight="balanced").fit(*data) for data in (here, there)
    )
    assert_same_model(model, expected, 1e-7)
    summary, wanted = model.summary(*there), expected.summary(*here)
    assert_allclose(summary.to_frame(), wanted.to_frame(), rtol=1e-6)
    assert summary.null_log_likelihood == pytest.approx(wanted.null_log_likelihood)
    assert_allclose(model.predict_proba(there[0], there[3]), expected.predict_proba(far, offset), atol=1e-7)
    assert_same_model(GaussianClassifier("full").fit(*there[:3]), GaussianClassifier("full").fit(*here[:3]))


@anywhere
@pytest.mark.parametrize("kind", ["float32", "sparse"])
def test_problems_too_large_for_newton(kind):
    if kind == "sparse":
        matrix = sparse.random_array((2000, 20_000), density=3e-4, format="csr", random_state=0)
        labels, lazy = np.arange(2000) % 3, da.from_array(matrix, (700, -1), asarray=False)
    else:
        matrix, labels = problem(6000, 100, 6)
        matrix = (matrix + 3 * matrix[:, :1]).astype(np.float32)
        lazy = chunked(matrix, 2500)
    model, expected = (
        LogisticRegression().fit(lazy, labels),
        LogisticRegression(tol=1e-10).fit(matrix, labels),
    )
    l2 = 1 / len(labels)
    reached, *_ = fastlogit.loss_and_grad(matrix, labels, model.coef_, model.intercept_, l2=l2)
    assert reached == pytest.approx(expected.objective_, rel=1e-6)


@anywhere
def test_separation_is_noticed_across_blocks():
    with pytest.warns(UserWarning, match="separation"):
        assert not LogisticRegression(np.inf).fit(chunked(X), X[:, 0] > X[:, 1] + 0.01).converged_


@anywhere
@pytest.mark.parametrize("form", ["one block", "chunked differently", "unknown", "CSR", "frames"])
def test_loss_and_grad(form):
    lazy, labels, weights = FORMS[form]()
    parameters = X[:3], np.ones(3)
    results = fastlogit.loss_and_grad(lazy, labels, *parameters, sample_weight=weights, l2=0.1)
    expected = fastlogit.loss_and_grad(X, y, *parameters, sample_weight=WEIGHTS, l2=0.1)
    for result, wanted in zip(results, expected, strict=True):
        assert_allclose(result, wanted, atol=1e-12)


def refuse(*_, **__):
    raise AssertionError("something was computed")


@each_estimator
@pytest.mark.parametrize("method", ["decision_function", "predict", "predict_proba", "predict_log_proba"])
@pytest.mark.parametrize("labels", [y == 1, FRAME.label], ids=["binary", "text"])
def test_predictions_are_lazy(make, method, labels):
    predict, single = getattr(make().fit(X, labels), method), X.astype(np.float32)
    for rows, lazy in [
        (single, chunked(single, UNEVEN)),
        (X, dd.from_array(X, 250)),
        (X[:0], chunked(X[:0])),
    ]:
        with dask.config.set(scheduler=refuse):
            result, expected = predict(lazy), predict(rows)
        assert isinstance(result, da.Array)
        assert (result.dtype, result.shape[1:]) == (expected.dtype, expected.shape[1:])
        if method == "predict":
            assert_array_equal(result.compute(), expected)
        else:
            assert_allclose(result.compute(), expected, atol=1e-5)


def test_a_lazy_prediction_is_of_the_model_at_that_time():
    model = SGDLogisticRegression().partial_fit(X, y, [0, 1, 2])
    lazy, expected = model.predict_proba(chunked(X)), model.predict_proba(X)
    model.coef_ += 1 + X[:3]
    model.intercept_ += [0, 1, 2]
    assert_allclose(lazy.compute(), expected)


def spoiled(array, value):
    array = array.astype(float)
    array[450] = value
    return array


BAD = {
    "NaN in X": (spoiled(X, np.nan), y, WEIGHTS),
    "NaN in y": (X, spoiled(y, np.nan), WEIGHTS),
    "continuous y": (X, spoiled(y, 0.5), WEIGHTS),
    "bad shares": (X, spoiled(np.eye(3)[y], 0.5), WEIGHTS),
    "negative weight": (X, y, spoiled(WEIGHTS, -1)),
    "no weight": (X, y, 0 * WEIGHTS),
    "one class": (X, 0 * y, WEIGHTS),
    "short y": (X, y[1:], WEIGHTS),
}


@anywhere
@pytest.mark.parametrize("make", [LogisticRegression, GaussianClassifier])
@pytest.mark.parametrize("data", BAD.values(), ids=list(BAD))
def test_a_remote_error_is_the_local_one(make, data):
    with pytest.raises(ValueError) as local:
        make().fit(*data)
    with pytest.raises(ValueError, match=re.escape(str(local.value))):
        make().fit(*map(chunked, data))


@anywhere
def test_errors_in_prediction_and_of_shape():
    model = LogisticRegression().fit(X, y)
    with pytest.raises(ValueError, match="NaN at row 450, column 0"):
        model.predict(chunked(spoiled(X, np.nan))).compute()
    for call in (model.predict, lambda rows: model.fit(rows, y)):
        with pytest.raises(ValueError, match="must be 2-D"):
            call(chunked(X[:, 0]))
    with pytest.raises(ValueError, match="no rows"):
        model.fit(chunked(X[:0]), y[:0])


@pytest.mark.parametrize(
    "call",
    [
        LogisticRegression(l1_ratio=0.5).fit,
        LogisticRegressionCV().fit,
        SGDLogisticRegression().fit,
        lambda X, y: SGDLogisticRegression().partial_fit(X, y, [0, 1, 2]),
        lambda X, y: fastlogit.sgd_epoch(X, y, np.zeros((3, 4)), learning_rate=0.1),
        lambda X, _: fastlogit.softmax(X),
        fastlogit.cross_entropy,
    ],
    ids=["L1", "CV", "SGD", "partial_fit", "sgd_epoch", "softmax", "cross_entropy"],
)
@pytest.mark.parametrize("convert", [chunked, dd.from_array])
def test_what_is_not_supported_says_so(call, convert):
    with dask.config.set(scheduler=refuse), pytest.raises(TypeError, match="Dask"):
        call(convert(X), convert(y))


@anywhere
def test_a_task_uses_one_thread():
    assert blocks_of(chunked(X), y).total(lambda _: [fastlogit.get_num_threads()]) == [1, 1, 1]


@pytest.mark.parametrize("has_known_chunks", [True, False])
def test_a_cluster_runs_the_graph_once(cluster, tmp_path, has_known_chunks):
    def load(block):
        with (tmp_path / "log").open("a") as log:
            log.write(f"{block[0, 0]}\n")
        return block

    table = chunked(np.column_stack([np.arange(600), X, y])).map_blocks(load, meta=np.empty((0, 0)))
    table = table if has_known_chunks else table[table[:, 0] >= 0]
    model = LogisticRegression(class_weight="balanced").fit(table[:, 1:-1], table[:, -1])
    assert_same_model(model, LogisticRegression(class_weight="balanced").fit(X, y))
    assert list(Counter((tmp_path / "log").read_text().split()).values()) == [1, 1, 1]


def bytes_sent(dask_worker):
    return sum(transfer["total"] for transfer in dask_worker.transfer_outgoing_log)


def test_few_rounds_and_no_block_travels(cluster, rounds):
    lazy, labels = dask.persist(*generated(160_000, 50, 2, blocks=4))
    wait([lazy, labels])
    before = sum(cluster.run(bytes_sent).values())
    model = LogisticRegression().fit(lazy, labels)
    assert len(rounds.names) <= model.n_iter_ + 5 < 15  # labels, survey, sample, start, check
    GaussianClassifier().fit(lazy, labels)
    assert model.score(lazy, labels) > 0.6
    assert 0 < sum(cluster.run(bytes_sent).values()) - before < lazy.nbytes / 40  # a tenth of a block


def test_a_worker_killed_during_the_fit(cluster, rounds):
    lazy, labels = generated(4000, 5, 3, blocks=8)
    expected, processes = LogisticRegression().fit(*dask.compute(lazy, labels)), cluster.run(os.getpid)
    killed = []

    def kill_the_fullest():
        if len(rounds.names) == 4:
            held = cluster.has_what()
            killed.append(processes[max(held, key=lambda worker: len(held[worker]))])
            os.kill(killed[0], getattr(signal, "SIGKILL", signal.SIGTERM))

    rounds.before = kill_the_fullest
    assert_same_model(LogisticRegression().fit(lazy, labels), expected)
    assert killed[0] not in cluster.run(os.getpid).values()
