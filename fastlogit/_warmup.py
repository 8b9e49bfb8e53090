"""Fills the compile cache."""

import numpy as np

from ._inputs.arrays import DOUBLE, INDEX, SINGLE
from ._kernels import (
    checks,
    cholesky,
    columns,
    conversion,
    helpers,
    hessian,
    lasso,
    losses,
    model,
    moments,
    packing,
    predictions,
    products,
    sgd,
    sigmoid,
    softmax,
)
from ._kernels.signatures import DENSE

_REALS = SINGLE, DOUBLE
_INDICES = np.dtype(np.int32), INDEX
_STORED = [
    np.dtype(name)
    for name in ("bool", "uint8", "int8", "uint16", "int16", "int32", "int64", "float16", *_REALS)
]
_BY_REAL = [
    softmax.normalize, softmax.normalize_in_pieces, sigmoid.transform, sigmoid.binary_loss,
    losses.cross_entropy, products.add_product, cholesky.factor, cholesky.solve,
]  # fmt: skip
_ON_ROWS = model.derivatives, predictions.predictions, moments.group_grams, sgd.descend


def warmup() -> None:
    """Compile the kernels for all usual inputs into the disk cache, as when building a container image.

    The cache serves only the processor model that filled it.
    """
    helpers.stand_by[()]
    hessian.assemble[DOUBLE]
    conversion.to_halves[SINGLE]
    lasso.coordinate_descent[DOUBLE]
    products.multiply[DOUBLE]
    sparse = [(values, indices) for values in _REALS for indices in _INDICES]
    storages = [DENSE, *sparse]
    for indices in _INDICES:
        checks.csr_faults[DOUBLE, (DOUBLE, indices)]
    for values, indices in sparse:
        columns.count_kept[values, (values, indices)]
        columns.copy_kept[values, (values, indices)]
    for storage in storages:
        moments.statistics[DOUBLE, storage]
        moments.class_sums[DOUBLE, storage]
        moments.weighted_sums[DOUBLE, storage]
    for real in _REALS:
        for kernel in _BY_REAL:
            kernel[real]
        conversion.unpack[real, DENSE]
        for stored in _STORED:
            packing.pack[real, stored]
        for storage in storages:
            for kernel in _ON_ROWS:
                kernel[real, storage]
