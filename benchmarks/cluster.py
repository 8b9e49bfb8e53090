"""Cases for Dask, on two worker processes of one thread each."""

import os
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from unittest import mock

import numpy as np
from scipy import special

import fastlogit

from . import data
from .arrival import FitRace
from .case import Group, Race, case
from .solvers import Problem

BLOCKS = 2


@contextmanager
def _on_workers(rows, columns):
    """X and y, here and on a cluster. Each side draws its own, which is quicker than sending them."""
    import dask.array as da
    from distributed import Client, wait

    rows, columns = data.shrunk(rows, columns if not data.tiny else 10)
    lazy = da.random.default_rng(0).standard_normal((rows, columns), chunks=(rows // BLOCKS, -1))
    X, rng = lazy.compute(scheduler="threads"), np.random.default_rng(1)
    y = (rng.random(rows) < special.expit(X @ rng.normal(0, 2 / columns**0.5, columns))).astype(int)
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    # Starting workers sets thread limits in this process's environment too.
    with mock.patch.dict(os.environ), Client(**settings, memory_limit=0) as client:
        remote = client.persist([lazy, da.from_array(y, chunks=lazy.chunks[:1])])
        wait(remote)
        yield (X, y), remote


def _fit(X, y):
    return fastlogit.LogisticRegression().fit(X, y).coef_


def _traffic(X, y):
    """The rounds of a fit, and the bytes of arguments and sums that they carry to and from all blocks."""
    from cloudpickle import dumps

    from fastlogit._dask import DaskShards

    sizes, total = [], DaskShards.total

    def counted(shards, function, *arguments):
        result = total(shards, function, *arguments)
        sizes.append(BLOCKS * len(dumps((arguments, result))))
        return result

    with mock.patch.object(DaskShards, "total", counted):
        _fit(X, y)
    return {"rounds": len(sizes), "bytes": sum(sizes)}


@contextmanager
def _against_memory(*shape):
    with _on_workers(*shape) as (local, remote):
        peers = {"fastlogit in memory": lambda: partial(_fit, *local)}
        yield Race(partial(_fit, *remote), peers, facts=partial(_traffic, *remote))


def _dask_ml(solver, X, y):
    import dask.array as da
    from dask_ml.linear_model import LogisticRegression
    from distributed import wait

    # It would otherwise append the intercept's column, and standardise, in every round.
    X = da.hstack([X, da.ones((len(y), 1), chunks=(X.chunks[0], 1))]).rechunk({1: -1}).persist()
    wait(X)
    settings = {"C": 1e30, "fit_intercept": False, "solver": solver, "solver_kwargs": {"normalize": False}}

    def fit(effort):
        iterations = effort - (solver == "newton")  # that one takes a step more than it is told to
        theta = LogisticRegression(**settings, tol=1e-14, max_iter=iterations).fit(X, y).coef_
        return theta[:-1], theta[-1]

    return fit


@contextmanager
def _against_dask_ml(*shape):
    """Without a penalty, since dask-ml's covers the intercept, and its Newton solver has none."""
    with _on_workers(*shape) as (local, remote):
        solvers = {
            f"dask-ml {name}": partial(_dask_ml, name, *remote) for name in ("lbfgs", "newton", "admm")
        }
        yield FitRace(Problem(*local, np.inf), solvers, inputs=remote)


_CASES = [
    case("1,000,000 x 200 against memory", _against_memory, 1_000_000, 200, sample=True),
    case("1,000,000 x 200 against dask-ml", _against_dask_ml, 1_000_000, 200),
]
GROUPS = [Group("dask", "A fit on two one-thread Dask workers", _CASES)] if find_spec("distributed") else []
