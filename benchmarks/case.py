"""What a case is, and how its contenders are timed."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import numpy as np

from fastlogit._demo import clock, tasks

from . import data

OURS = "fastlogit"
COPY = "copy"  # the memory bound: shown beside the peers, but not one of them

# The optional peers, by the first word of their names.
_PACKAGES = {
    "PyTorch": "torch",
    "JAX": "jax",
    "Snap": "snapml",
    "intelex": "sklearnex",
    "dask-ml": "dask_ml",
    "glum": "glum",
    "skglm": "skglm",
    "cyanure": "cyanure",
    "statsmodels": "statsmodels",
}


def installed(peer):
    package = _PACKAGES.get(peer.split()[0])
    return package is None or find_spec(package) is not None


class Score(NamedTuple):
    value: float  # seconds, or bytes
    is_bound: bool = False  # it had not arrived by then
    note: str = ""


class Case(NamedTuple):
    name: str
    build: Callable  # gives a Race, or a context manager for one
    is_sample: bool = False  # it stands for its group in the smoke run and in pytest

    @contextmanager
    def race(self):
        built = self.build()
        with built if isinstance(built, AbstractContextManager) else nullcontext(built) as race:
            yield race


def case(name, build, *arguments, sample=False, **options):
    return Case(name, partial(build, *arguments, **options), sample)


class Group(NamedTuple):
    name: str
    title: str
    cases: list[Case]
    beside: tuple[str, ...] = ()  # contenders with a column of their own
    unit: str = "seconds"


def shape_name(shape):
    return " x ".join(f"{length:,}" for length in shape)


def settle():
    if not data.tiny:
        clock.settle()


def timed(call, to_beat=math.inf):
    """The typical seconds of a call, and its result. One far behind `to_beat` is repeated less."""
    settle()
    first, result = clock.once(call)
    result = _excerpt(result)
    if first > 10 * clock.SLOW:
        return first, result
    second = clock.once(call)[0]
    if data.tiny or second > min(clock.SLOW, max(4 * to_beat, 0.05)):
        return min(first, second), result
    return clock.typical(call, 0.1), result


def _excerpt(result):
    """Enough to compare, without keeping a large output alive."""
    if isinstance(result, tuple):
        return tuple(map(_excerpt, result))
    values = np.asarray(result).ravel()
    return values[:: 1 + values.size // 100_000].copy()


@dataclass
class Race:
    """Calls that do the same work. A peer is a function that converts the inputs and returns its call."""

    ours: Callable
    peers: dict[str, Callable]
    same_result: bool = True
    multipliers: dict[str, float] = field(default_factory=dict)  # for a peer that does a part of the work
    facts: Callable[[], dict[str, float]] = dict  # what else to record about ours

    def __post_init__(self):
        self.peers = {name: prepare for name, prepare in self.peers.items() if installed(name)}

    def run(self, with_peers=True):
        seconds, expected = timed(self.ours)
        scores, best = {OURS: Score(seconds)}, math.inf
        for name, prepare in self.peers.items() if with_peers else ():
            seconds, result = timed(prepare(), best)
            differs = self.same_result and name != COPY and not tasks.agree(expected, result)
            scores[name] = Score(seconds * self.multipliers.get(name, 1), note="DISAGREES" * differs)
            best = best if name == COPY else min(best, scores[name].value)
        return scores
