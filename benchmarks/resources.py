"""Cases for memory and for the start of a new process."""

import os
import subprocess
import sys
import tempfile
import tracemalloc
from functools import partial

import numpy as np
from sklearn import linear_model

import fastlogit
from fastlogit._demo import vectorised

from . import data
from .arrays import array_race
from .case import OURS, Group, Race, Score, case
from .models import epoch_race, fit_race, named, parameters, ready


def extra_bytes(call):
    """The peak that Python and NumPy allocate in a warm call, beyond the array that it returns."""
    call()
    tracemalloc.start()
    try:
        result = call()
        return max(tracemalloc.get_traced_memory()[1] - getattr(result, "nbytes", 0), 1)
    finally:
        tracemalloc.stop()


class HeapRace(Race):
    def run(self, with_peers=True):
        # PyTorch and JAX allocate out of the tracer's sight.
        traced = [name for name in self.peers if with_peers and name not in ("PyTorch", "JAX", "copy")]
        scores = {OURS: Score(extra_bytes(self.ours))}
        return scores | {name: Score(extra_bytes(self.peers[name]())) for name in traced}


def _heap(name, build, *arguments, **options):
    def traced():
        race = build(*arguments)
        return HeapRace(race.ours, race.peers)

    return case(name, traced, **options)


def _gradient(raw):
    X, y = data.pixels()[:2] if raw else named("mnist", "float32")
    arguments = X, y, *parameters(X, 10, 0.01)
    return Race(
        partial(fastlogit.loss_and_grad, *arguments), {"NumPy": ready(vectorised.loss_and_grad, *arguments)}
    )


def _fit(name, C=1.0, l1_ratio=0.0):
    X, y = data.load(name)
    # Its memory peaks in the first steps.
    theirs = linear_model.LogisticRegression(C=C, l1_ratio=l1_ratio, max_iter=12)
    peers = {} if l1_ratio else {"lbfgs": theirs}
    return fit_race(fastlogit.LogisticRegression(C, l1_ratio=l1_ratio), peers, X, y)


def _search():
    return fit_race(fastlogit.LogisticRegressionCV(np.geomspace(1e-3, 1, 3)), {}, *data.load("adult"))


def _mapped():
    X, y = data.dense(500_000, 100, 2)
    with tempfile.TemporaryFile() as file:  # the mapping outlives the file's name and handle
        mapped = np.memmap(file, X.dtype, "w+", shape=X.shape)
    mapped[:] = X
    return fit_race(fastlogit.LogisticRegression(), {"lbfgs": linear_model.LogisticRegression()}, mapped, y)


_SOFTMAX = {
    OURS: "import numpy, fastlogit; fastlogit.softmax(numpy.ones((4, 10), 'float32'))",
    "PyTorch": "import torch; torch.softmax(torch.ones(4, 10), -1)",
}
_FIT = (
    "import numpy; from {} import LogisticRegression; "
    "LogisticRegression().fit(numpy.random.default_rng(0).random((150, 4)), numpy.arange(150) % 3)"
)
_FITS = {OURS: _FIT.format("fastlogit"), "scikit-learn": _FIT.format("sklearn.linear_model")}


class StartRace(Race):
    def __init__(self, programs, is_cached):
        self.program, self.is_cached = programs[OURS], is_cached
        peers = {
            name: ready(self._start, program, True) for name, program in programs.items() if name != OURS
        }
        super().__init__(partial(self._start, self.program, is_cached), peers, same_result=False)

    @staticmethod
    def _start(program, is_cached):
        with tempfile.TemporaryDirectory() as empty:
            environment = os.environ | ({} if is_cached else {"NUMBA_CACHE_DIR": empty})
            subprocess.run([sys.executable, "-c", program], env=environment, check=True)


_MNIST = data.label("mnist")
GROUPS = [
    Group(
        "memory",
        "Peak heap beyond the inputs and the output",
        [
            _heap("softmax 10,000 x 1,000", array_race, "softmax", (10_000, 1000), "float32", sample=True),
            _heap("softmax 10,000 x 1,000 axis 0", array_race, "softmax", (10_000, 1000), "float32", 0),
            _heap("logsumexp 10,000 x 1,000", array_race, "logsumexp", (10_000, 1000), "float32"),
            _heap("cross_entropy 1,000,000 x 10", array_race, "cross_entropy", (1_000_000, 10), "float32"),
            _heap(f"loss_and_grad {_MNIST} float32", _gradient, False),
            _heap(f"loss_and_grad {_MNIST} uint8", _gradient, True),
            _heap(f"SGD epoch {_MNIST} uint8", lambda: epoch_race(*data.pixels()[:2])),
            _heap(f"L2 fit {_MNIST} (X is 376 MB)", _fit, "mnist"),
            _heap(f"L1 fit {data.label('adult')} (X is 28 MB)", _fit, "adult", 1.0, 1.0),
            _heap(f"L1 fit {data.label('imdb')} (X is about 40 MB)", _fit, "imdb", 1.0, 1.0),
            _heap(f"CV {data.label('adult')} (X is 28 MB)", _search),
            _heap("L2 fit on a memory map of 400 MB", _mapped),
        ],
        unit="bytes",
    ),
    Group(
        "start-up",
        "A new process: the import and a first call",
        [
            case("softmax, cached", StartRace, _SOFTMAX, True, sample=True),
            case("softmax, empty cache", StartRace, _SOFTMAX, False),
            case("small fit, cached", StartRace, _FITS, True),
            case("small fit, empty cache", StartRace, _FITS, False),
        ],
    ),
]
