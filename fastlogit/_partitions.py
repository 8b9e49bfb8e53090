"""Cuts Dask collections into blocks of the same rows."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import accumulate, pairwise
from operator import getitem
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from ._dask import Task, active_client
from ._inputs.arrays import is_lazy
from ._inputs.matrices import as_matrix


class _Partitions(NamedTuple):
    blocks: list[Any]
    edges: list[Any]  # each block's first row, then the end; NaN where unknown

    def rows(self, start: int, stop: int) -> Any:
        first, last = bisect_right(self.edges, start) - 1, bisect_left(self.edges, stop)
        if self.edges[first : last + 1] == [start, stop]:
            return self.blocks[first]
        cut = slice(start - self.edges[first], stop - self.edges[first])
        return Task((_joined, ()), (getitem, (cut,))).delayed(*self.blocks[first:last])


def _joined(*blocks: Any) -> np.ndarray:
    arrays = [np.asarray(block) for block in blocks if len(block)]
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _length(block: Any) -> int:
    return block.shape[0]


def _partitions(collections: dict[str, Any], needs_lengths: bool) -> dict[str, _Partitions]:
    """Unknown lengths are counted, if needed, in one round for all the collections."""
    blocks, lengths = {}, {}
    for name, value in collections.items():
        if isinstance(value, da.Array):
            value = value.rechunk(dict.fromkeys(range(1, value.ndim), -1))
            # Optimising would fuse the work that X and y share into each of them, to be done twice.
            blocks[name] = list(value.to_delayed(optimize_graph=False).ravel())
            lengths[name] = value.chunks[0]
        else:
            blocks[name] = value.to_delayed()
            lengths[name] = (math.nan,) * len(blocks[name])
    unknown = [name for name in lengths if math.isnan(sum(lengths[name]))]
    if unknown and needs_lengths:
        if active_client():  # keep what has to be computed for the count
            (blocks,) = dask.persist(blocks)
        count = Task((_length, ()))
        lengths |= dask.compute({name: list(map(count.delayed, blocks[name])) for name in unknown})[0]
    return {name: _Partitions(blocks[name], list(accumulate(lengths[name], initial=0))) for name in blocks}


def _aligned(X: Any, companions: dict[str, Any], needs_lengths: bool) -> list[tuple[Any, Any, list[Any]]]:
    """For each block of X that may have rows: its first row, its length, and those rows of every argument."""
    companions = {
        name: value if is_lazy(value) or value is None else np.asanyarray(value)
        for name, value in companions.items()
    }
    lazy = {name: value for name, value in companions.items() if is_lazy(value) and value.ndim}
    partitions = _partitions({"X": X} | lazy, needs_lengths)
    blocks, edges = partitions["X"]
    for name, value in companions.items():
        if not np.ndim(value):
            continue
        rows = partitions[name].edges[-1] if name in lazy else len(value)
        if rows != edges[-1]:
            raise ValueError(
                f"X and {name} have inconsistent numbers of samples: X has {edges[-1]} rows, "
                f"but {name} has shape {(rows, *value.shape[1:])}"
            )

    def rows_of(name: str, start: int, stop: int) -> Any:
        value = companions[name]
        if name in lazy:
            return partitions[name].rows(start, stop)
        return value[start:stop] if np.ndim(value) else value

    return [
        (start, stop - start, [block, *(rows_of(name, start, stop) for name in companions)])
        for block, (start, stop) in zip(blocks, pairwise(edges), strict=True)
        if stop - start != 0
    ]


def _stand_in(X: Any) -> np.ndarray:
    """X with no rows, once its shape and its columns' types are found fit."""
    if X.ndim != 2:
        raise ValueError(f"X must be 2-D, with a row for each sample, but has {X.ndim} dimension(s)")
    if isinstance(X, da.Array):
        return np.empty((0, X.shape[1]), X.dtype)
    return as_matrix(X._meta)


def aligned_blocks(build: Callable[..., Any], X: Any, **companions: Any) -> list[Any]:
    """build(rows of X, the same rows of each companion, the first row's number), for each block with rows."""
    _stand_in(X)
    if not (blocks := _aligned(X, companions, needs_lengths=True)):
        raise ValueError("X has no rows")
    task = Task((build, ()))
    return [task.delayed(*parts, start) for start, _, parts in blocks]


def lazy_rows(function: Callable[..., np.ndarray], X: Any, offset: Any) -> Any:
    """A Dask array of function(rows of X, their offsets, the first row's number, or 0 if that is unknown)."""
    meta, task, results = function(_stand_in(X), None, 0), Task((function, ())), []
    for start, length, parts in _aligned(X, {"offset": offset}, needs_lengths=offset is not None):
        result = task.delayed(*parts, 0 if math.isnan(start) else start)
        results.append(da.from_delayed(result, (length, *meta.shape[1:]), meta=meta))
    return da.concatenate(results) if results else da.from_array(meta, chunks=-1)
