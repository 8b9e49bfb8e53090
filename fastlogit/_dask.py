"""Runs shards on Dask. Blocks stay on the workers; only coefficients and sums travel."""

import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from itertools import count
from typing import Any

import dask
from dask.sizeof import sizeof

from ._design import Design
from ._shard import add
from ._threads import serial

FAN_IN = 16  # results that one task, or the client, adds up

# So that a scheduler brings the work to a shard, and not the shard to the work.
sizeof.register(Design)(lambda design: sizeof(design.X))

Step = tuple[Callable[..., Any], tuple[Any, ...]]


class Task:
    """Functions to apply in turn, each with its extra arguments, which Dask must not search or hash."""

    def __init__(self, *steps: Step) -> None:
        self._steps = steps
        self._name = f"{steps[-1][0].__name__.strip('_<>')}-{uuid.uuid4().hex}"
        self._calls = count()

    def __call__(self, *inputs: Any) -> Any:
        with serial():  # Dask already runs a task on each core
            for function, arguments in self._steps:
                inputs = (function(*inputs, *arguments),)
        return inputs[0]

    def _key(self) -> tuple[str, int]:
        """Dask groups tasks by this name. If rounds shared it, it would place them without regard to data."""
        return self._name, next(self._calls)

    def delayed(self, *inputs: Any) -> Any:
        return dask.delayed(self, name=self._name, traverse=False)(*inputs, dask_key_name=self._key())

    def mapped(self, client: Any, futures: list[Any]) -> list[Any]:
        return client.map(self, futures, key=[self._key() for _ in futures])

    def submitted(self, client: Any, *futures: Any) -> Any:
        return client.submit(self, *futures, key=self._key())


def active_client() -> Any:
    with suppress(KeyError, ValueError):
        return sys.modules["distributed"].get_client()
    return None


def _sum(*results: Any) -> Any:
    return reduce(add, results)


def _summed(results: list[Any], submit: Callable[..., Any]) -> list[Any]:
    """Few enough partial sums for the client. The tree's shape is fixed, so a fit repeats exactly."""
    while len(results) > FAN_IN:
        results = [submit(*results[start : start + FAN_IN]) for start in range(0, len(results), FAN_IN)]
    return results


class DaskShards:
    """A cluster keeps the shards on its workers. The local scheduler makes them anew in each round."""

    latency = 1e7

    def __init__(self, parts: list[Any], steps: tuple[Step, ...] = ()) -> None:
        self._parts, self._steps, self._client = parts, steps, active_client()

    def map(self, function: Callable[..., Any], *arguments: Any) -> "DaskShards":
        return DaskShards(self._parts, (*self._steps, (function, arguments)))

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """One round trip."""
        client, adder = self._client, Task((_sum, ()))
        if client is None:
            task = Task(*self._steps, (function, arguments))
            return _sum(*dask.compute(*_summed(list(map(task.delayed, self._parts)), adder.delayed)))
        if dask.is_dask_collection(self._parts[0]):
            self._parts = client.compute(self._parts)
        if self._steps:
            self._parts, self._steps = Task(*self._steps).mapped(client, self._parts), ()
        results = Task((function, arguments)).mapped(client, self._parts)
        return _sum(*client.gather(_summed(results, partial(adder.submitted, client))))
