"""Runs shards on Dask. Blocks stay on the workers; only coefficients and sums travel."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any

import dask
import dask.array as da
import numpy as np
from dask.sizeof import sizeof

from ._design import Design
from ._inputs.arrays import is_lazy
from ._inputs.matrices import check_column_types
from ._shard import add
from ._threads import serial

FAN_IN = 8  # results that one task adds up

# So that a scheduler brings the work to a shard, and not the shard to the work.
sizeof.register(Design)(lambda design: sizeof(design.X))


class _Call:
    """A function and its extra arguments, opaque to Dask, which would search them for collections."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._function, self._arguments = function, arguments

    def __call__(self, *blocks: Any) -> Any:
        with serial():  # Dask already runs a task on each core
            return self._function(*blocks, *self._arguments)


def _sum(*results: Any) -> Any:
    return reduce(add, results)


def _client() -> Any:
    with suppress(KeyError, ValueError):
        return sys.modules["distributed"].get_client()
    return None


def _apply(call: _Call, *blocks: Any) -> Any:
    return call(*blocks)


class DaskShards:
    """With a cluster, shards are kept on its workers. Without, each round reads them afresh, block by block."""

    def __init__(self, parts: list[Any]) -> None:
        self._parts, self._futures = parts, list[Any]()

    def map(self, function: Callable[..., Any], *arguments: Any) -> "DaskShards":
        call = dask.delayed(_Call(function, *arguments), traverse=False)
        return DaskShards([dask.delayed(_apply)(call, part) for part in self._futures or self._parts])

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        client = _client()
        if client is None:
            results, run = self.map(function, *arguments)._parts, lambda *group: dask.delayed(_sum)(*group)
        else:
            self._futures = self._futures or client.compute(self._parts)
            results = client.map(_Call(function, *arguments), self._futures, pure=False)
            run = lambda *group: client.submit(_sum, *group, pure=False)  # noqa: E731
        while len(results) > FAN_IN:
            results = [run(*results[start : start + FAN_IN]) for start in range(0, len(results), FAN_IN)]
        return _sum(*(dask.compute(*results) if client is None else client.gather(results)))


def _with_known_chunks(array: Any) -> Any:
    if hasattr(array, "to_dask_array"):
        return array.to_dask_array(lengths=True)
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _row_blocks(array: Any, lengths: Any = None) -> list[Any]:
    chunks = {axis: -1 for axis in range(1, array.ndim) if len(array.chunks[axis]) > 1}
    chunks |= {0: lengths} if lengths and lengths != array.chunks[0] else {}
    return list((array.rechunk(chunks) if chunks else array).to_delayed().ravel())


def _blocks_and_lengths(X: Any, needs_lengths: bool) -> tuple[list[Any], tuple[Any, ...]]:
    if X.ndim != 2:
        raise ValueError(f"X must be 2-D, with a row for each sample, but has {X.ndim} dimension(s)")
    if hasattr(X, "map_partitions"):
        check_column_types(X.columns, X.dtypes)
        lengths = X.map_partitions(len).compute() if needs_lengths else [np.nan] * X.npartitions
        blocks = X.to_delayed()
        return blocks, tuple(lengths)
    X = _with_known_chunks(X) if needs_lengths else X
    return _row_blocks(X), X.chunks[0]


def aligned_blocks(
    build: Callable[..., Any], X: Any, *, lazily: bool = False, **companions: Any
) -> list[Any]:
    """build(rows of X, the same rows of each companion, the first row's number), for each block with rows."""
    blocks, lengths = _blocks_and_lengths(
        X, not lazily or any(value is not None for value in companions.values())
    )
    bounds = [(start, stop) for start, stop in pairwise(accumulate(lengths, initial=0)) if start != stop]
    blocks = [block for block, length in zip(blocks, lengths, strict=True) if length != 0]
    if not blocks and not lazily:
        raise ValueError("X has no rows")
    columns = [blocks]
    for name, value in companions.items():
        if not is_lazy(value) and np.ndim(value) == 0:
            columns.append([value] * len(blocks))
            continue
        value = _with_known_chunks(value) if is_lazy(value) else np.asarray(value)
        if value.shape[0] != sum(lengths):
            raise ValueError(
                f"X and {name} have inconsistent numbers of samples: X has {sum(lengths)} rows, but {name} has "
                f"shape {value.shape}"
            )
        sizes = tuple(stop - start for start, stop in bounds)
        columns.append(
            _row_blocks(value, sizes) if is_lazy(value) else [value[start:stop] for start, stop in bounds]
        )
    firsts = [0 if np.isnan(start) else int(start) for start, _ in bounds]
    return [
        dask.delayed(_apply)(_Call(build, first), *parts)
        for first, *parts in zip(firsts, *columns, strict=True)
    ]


def lazy_rows(function: Callable[..., np.ndarray], X: Any, offset: Any, meta: np.ndarray) -> Any:
    """A Dask array of function(rows of X, their offsets, the first row's number), which is like `meta`."""
    parts = aligned_blocks(function, X, lazily=True, offset=offset)
    lengths = [length for length in _blocks_and_lengths(X, offset is not None)[1] if length != 0]
    arrays = [
        da.from_delayed(part, (n, *meta.shape[1:]), meta=meta) for part, n in zip(parts, lengths, strict=True)
    ]
    return da.concatenate(arrays) if arrays else da.from_array(meta)
