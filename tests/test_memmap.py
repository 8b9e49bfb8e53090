"""Memory-mapped X is read where it lies."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import assert_same_model, each_estimator, problem

from fastlogit import GaussianClassifier, LogisticRegression, SGDLogisticRegression, loss_and_grad, sgd_epoch

ROWS, COLUMNS = 640_000, 100  # enough rows to outweigh the workspaces of fixed size


def mapped(array, path):
    np.save(path, array)
    return np.load(path, mmap_mode="r")


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """256 MB, with a far-off column."""
    folder, random = tmp_path_factory.mktemp("mapped"), np.random.default_rng(0)
    X = random.random((ROWS, COLUMNS), np.float32)
    y = (4 * X[:, :3] + random.gumbel(size=(ROWS, 3))).argmax(1)
    X[:, 5] += 1000
    yield mapped(X, folder / "X.npy"), mapped(y, folder / "y.npy")
    if sys.platform != "win32":
        (folder / "X.npy").unlink()


@each_estimator
@pytest.mark.parametrize(("dtype", "order"), [(float, "C"), (np.float32, "F"), (np.uint8, "C")])
def test_same_as_in_memory(make, dtype, order, tmp_path):
    X, y = problem(classes=3)
    arrays = (20 * X + 100).astype(dtype, order=order), y, 1.0 + y
    files = [mapped(array, tmp_path / f"{i}.npy") for i, array in enumerate(arrays)]
    model = make().fit(*files)
    assert_same_model(model, make().fit(*arrays), 0)
    assert type(model.predict_proba(files[0])) is np.ndarray
    assert_allclose(model.predict_proba(files[0]), model.predict_proba(arrays[0]), rtol=0)


@each_estimator
def test_a_bad_value_is_found(make, tmp_path):
    X, y = problem(50_000)
    X[-1, 1] = np.nan
    with pytest.raises(ValueError, match="row 49999, column 1"):
        make().fit(mapped(X, tmp_path / "X.npy"), y)


def fitted(X, y):
    return LogisticRegression().fit(X[:1000], y[:1000])


CALLS = {
    "fit": lambda X, y: LogisticRegression(class_weight="balanced").fit(X, y),
    "summary": lambda X, y: LogisticRegression(np.inf).fit(X, y == 1).summary(X, y == 1, cov_type="robust"),
    "gaussian": lambda X, y: GaussianClassifier("full").fit(X, y),
    "sgd": lambda X, y: SGDLogisticRegression(max_epochs=2, tol=None).fit(X, y),
    "partial_fit": lambda X, y: SGDLogisticRegression().partial_fit(X, y, [0, 1, 2]),
    "sgd_epoch": lambda X, y: sgd_epoch(X, y, np.zeros((3, COLUMNS)), learning_rate=1e-7),
    "loss_and_grad": lambda X, y: loss_and_grad(X, y, np.zeros((3, COLUMNS))),
    "predict_proba": lambda X, y: fitted(X, y).predict_proba(X),
    "score": lambda X, y: fitted(X, y).score(X, y),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=list(CALLS))
def test_the_heap_holds_a_few_numbers_a_row(call, large):
    call(*large)  # loads the kernels
    tracemalloc.start()
    try:
        call(*large)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8 * 8 * ROWS


LIMITED = """
import re, resource, sys
from pathlib import Path
import numpy as np
from fastlogit import LogisticRegression, SGDLogisticRegression, set_num_threads

def run(X, y):
    models = LogisticRegression(), SGDLogisticRegression(max_epochs=2, tol=None, random_state=0)
    return [model.fit(X, y).score(X, y) for model in models]

X, y = (np.load(path, mmap_mode="r") for path in sys.argv[1:])
set_num_threads(2)
run(X[:50_000], y[:50_000])  # the kernels and the threads' stacks are not part of the allowance
used = 1024 * int(re.search(r"VmData:\\s*(\\d+)", Path("/proc/self/status").read_text())[1])
resource.setrlimit(resource.RLIMIT_DATA, (used + X.nbytes // 4, resource.getrlimit(resource.RLIMIT_DATA)[1]))
try:
    np.array(X)
except MemoryError:
    print(*run(X, y))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limit on private memory")
def test_a_file_four_times_the_allowed_heap(large):
    command = [sys.executable, "-c", LIMITED, *(str(array.filename) for array in large)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert result.stdout, "the limit let a copy of X through"
    models = LogisticRegression(), SGDLogisticRegression(max_epochs=2, tol=None, random_state=0)
    expected = [model.fit(*large).score(*large) for model in models]
    assert_allclose(np.array(result.stdout.split(), float), expected, atol=1e-4)
