"""The table of cases as asv benchmarks, a class for each group.

Peers' kernels are timed where installed. Finding when a peer's solver arrives is slow, so the ratios to the
fastest peer are tracked only when FASTLOGIT_RATIOS is set.
"""

import os
import warnings
from contextlib import ExitStack

from .case import OURS, installed
from .report import measure
from .resources import extra_bytes
from .table import GROUPS

_LIBRARIES = "SciPy", "PyTorch", "JAX"
_TIMED_PEERS = {
    "loops": ("loop", "NumPy"),
    "softmax": _LIBRARIES,
    "cross-entropy": _LIBRARIES,
    "and-grad": _LIBRARIES,
    "one-row": _LIBRARIES,
    "gradient": ("NumPy", "PyTorch", "JAX"),
    "sgd": ("SGDClassifier",),
    "predict": ("scikit-learn",),
}
_EMPTY_CACHE = """
import os, tempfile
folder = tempfile.TemporaryDirectory()
os.environ["NUMBA_CACHE_DIR"] = folder.name
"""


class _Cases:
    timeout, rounds, repeat, min_run_count, warmup_time = 600, 1, (1, 10, 0.3), 1, 0

    def setup(self, name, contender=OURS):
        warnings.simplefilter("ignore")
        self._stack = ExitStack()
        self.race = self._stack.enter_context(self.cases[name].race())
        self.call = self.race.ours if contender == OURS else self.race.peers[contender]()

    def teardown(self, *_):
        self._stack.close()


class _Time(_Cases):
    """asv sets up again before each sample, so the warm call is kept for the life of the process."""

    _warm = None

    def setup(self, *key):
        if self._warm != key:
            super().setup(*key)
            self.call()
            self._warm = key

    def teardown(self, *_):
        pass

    def time_call(self, *_):
        self.call()


class _Gap(_Cases):
    def track_gap(self, _):
        return self.race.facts()["gap"]

    track_gap.unit = "relative gap"


class _Accuracy(_Cases):
    def track_accuracy(self, _):
        return self.race.facts()["test accuracy"]

    track_accuracy.unit = "share correct"


class _Cluster(_Cases):
    number, repeat = 3, 1

    def setup(self, name):
        super().setup(name)
        self.call()

    def time_call(self, _):
        self.call()

    def track_rounds(self, _):
        return self.race.facts()["rounds"]

    def track_traffic(self, _):
        return self.race.facts()["bytes"]

    track_rounds.unit, track_traffic.unit = "rounds", "bytes"


class _Memory(_Cases):
    def peakmem_process(self, _):
        self.call()

    def track_extra(self, _):
        return extra_bytes(self.call)

    track_extra.unit = "bytes"


class _Start(_Cases):
    number, repeat = 1, (1, 3, 5.0)

    def setup(self, name):
        super().setup(name)
        if self.race.is_cached:
            self.call()

    def timeraw_first_call(self, _):
        return self.race.program, "" if self.race.is_cached else _EMPTY_CACHE


class _Ratio:
    timeout = 1200

    def track_ratio(self, name):
        warnings.simplefilter("ignore")
        return measure(self.cases[name])["ratio"] or float("nan")

    track_ratio.unit = "times the best peer"


def _publish(group, base, suffix="", cases=None, contenders=None):
    name, cases = (
        group.name.title().replace("-", "") + suffix,
        {case.name: case for case in cases or group.cases},
    )
    axes = {"case": list(cases)} | ({"contender": contenders} if contenders else {})
    attributes = {"cases": cases, "param_names": list(axes), "params": list(axes.values())}
    globals()[name] = type(name, (base,), attributes | {"__module__": __name__})


for _group in GROUPS.values():
    if _group.name == "dask":
        _publish(_group, _Cluster, cases=_group.cases[:1])
    elif _group.name in ("memory", "start-up"):
        _publish(_group, _Memory if _group.name == "memory" else _Start)
    else:
        _publish(_group, _Time, contenders=[OURS, *filter(installed, _TIMED_PEERS.get(_group.name, ()))])
    if _group.name.startswith(("fit", "l1", "cv")):
        _publish(_group, _Gap, "Gap")
    if _group.name == "sgd-default":
        _publish(_group, _Accuracy, "Accuracy")
    if os.environ.get("FASTLOGIT_RATIOS"):
        _publish(_group, _Ratio, "Ratio")
