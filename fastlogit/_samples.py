"""From the arguments of a fit to shards, by the same steps in memory and on Dask."""

from typing import Any, NamedTuple

import numpy as np

from ._design import Design
from ._inputs.arrays import is_lazy
from ._inputs.frames import column_names
from ._inputs.labels import Labels, as_labels, balancing_multipliers, class_multipliers
from ._inputs.matrices import as_matrix
from ._inputs.targets import as_offsets, as_row_weights, as_target, check_length
from ._shard import LocalShards, Shard, Shards


def design_of(X: Any, first_row: int = 0) -> Design:
    return Design(
        as_matrix(X), None, None, None, None if type(X) is np.ndarray else column_names(X), first_row
    )


def indexed_shard(X: Any, y: Any, sample_weight: Any, outputs: int, first_row: int = 0) -> Shard:
    """For y that already holds class indices or probabilities."""
    design = design_of(X, first_row)
    target = as_target(y, design.rows, outputs, first_row)
    return Shard(design, target, as_row_weights(sample_weight, design.rows, first_row))


class Block(NamedTuple):
    """Some rows of each argument, as the user gave them."""

    X: Any
    y: Any
    sample_weight: Any
    offset: Any
    first_row: int = 0

    def indexed(self, outputs: int) -> Shard:
        return indexed_shard(self.X, self.y, self.sample_weight, outputs, self.first_row)

    def labelled(self) -> "_Labelled":
        design = design_of(self.X, self.first_row)
        if not design.rows:
            raise ValueError(
                f"X has no rows: 0 sample(s) (shape={design.X.shape}) while a minimum of 1 is required"
            )
        labels = as_labels(self.y, self.first_row)
        check_length(labels.target, design.rows, "y")
        weights = as_row_weights(self.sample_weight, design.rows, self.first_row)
        return _Labelled(design, labels, weights, self.offset)


class _Labelled(NamedTuple):
    design: Design
    labels: Labels
    weights: np.ndarray | None
    offset: Any

    def contents(self) -> list[tuple[np.ndarray, int, bool]]:
        return [(self.labels.values, self.design.columns, self.design.is_sparse)]

    def shard(self, classes: np.ndarray) -> Shard:
        offsets = as_offsets(self.offset, self.design.rows, outputs_for(classes), self.design.first_row)
        return Shard(self.design, self.labels.recoded(classes), self.weights, offsets)


def outputs_for(classes: np.ndarray) -> int:
    """Rows of coefficients."""
    return len(classes) if len(classes) > 2 else 1


def blocks_of(X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Shards:
    if not is_lazy(X):
        return LocalShards(Block(X, y, sample_weight, offset))
    from ._dask import DaskShards
    from ._partitions import aligned_blocks

    return DaskShards(aligned_blocks(Block, X, y=y, sample_weight=sample_weight, offset=offset))


class Samples(NamedTuple):
    shards: Shards
    classes: np.ndarray
    columns: int
    names: np.ndarray | None
    is_sparse: bool

    @classmethod
    def of(
        cls, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, classes: Any = None
    ) -> "Samples":
        """`classes` defaults to the labels in y."""
        blocks = blocks_of(X, y, sample_weight, offset).map(Block.labelled)
        labels, columns, are_sparse = zip(*blocks.total(_Labelled.contents), strict=True)
        if classes is None:
            classes = labels[0] if len(labels) == 1 else as_labels(np.concatenate(labels)).values
        if len(classes) < 2:
            raise ValueError(f"a classifier needs at least 2 classes, but there is only 1 class: {classes}")
        return cls(
            blocks.map(_Labelled.shard, classes), classes, columns[0], column_names(X), any(are_sparse)
        )

    def class_totals(self) -> np.ndarray:
        return self.shards.total(Shard.class_totals, len(self.classes))

    def multipliers(self, class_weight: Any) -> np.ndarray:
        if isinstance(class_weight, str) and class_weight == "balanced":
            return balancing_multipliers(self.class_totals())
        return class_multipliers(class_weight, self.classes)

    def weighted(self, class_weight: Any) -> "Samples":
        if class_weight is None:
            return self
        return self._replace(shards=self.shards.map(Shard.reweighted, self.multipliers(class_weight)))
