"""Cases for the array functions and the losses."""

from functools import partial

import numpy as np
from scipy import special

import fastlogit

from . import data
from .case import Group, Race, case, shape_name
from .peers import BINARY, array_peers, memory_bound

DTYPES = "float32", "float64"
ALONG_AXIS = "softmax", "log_softmax", "logsumexp"
ELEMENTWISE = "sigmoid", "log_sigmoid", "logit", BINARY


def array_race(function, shape, dtype, axis=-1, change=np.asarray, soft=False, weighted=False):
    x = change(data.logits(shape, dtype))
    arrays, constants, options = [special.expit(x / 3) if function == "logit" else x], [], {}
    if function in ALONG_AXIS:
        constants = [axis]
    elif function.startswith(BINARY):
        arrays.append(np.resize(data.labels(1009, 2).astype(dtype), x.shape))
    elif function.startswith("cross_entropy"):
        arrays.append(special.softmax(x[::-1], 1) if soft else data.labels(*x.shape))
        options = {"class_weight": np.linspace(1, 2, x.shape[1], dtype=dtype)} if weighted else {}
    ours = partial(getattr(fastlogit, function), *arrays, *constants, **options)
    peers = array_peers(function, [*arrays, *options.values()], *constants)
    if x.dtype.kind != "f":
        peers = {"SciPy": peers["SciPy"]}  # the others refuse integers, or answer in float32
    return Race(ours, peers | memory_bound(x))


def array_case(function, shape, dtype, remark="", **options):
    name = f"{function.replace(BINARY, 'binary_cross_entropy')} {shape_name(shape)} {dtype} {remark}"
    return case(name.strip(), array_race, function, shape, dtype, **options)


_BY_CLASSES = [
    (500_000, 2), (100_000, 3), (60_000, 10), (30_000, 32), (10_000, 100), (1000, 1000), (100, 10_000),
    (256, 50_000),
]  # fmt: skip


def _by_classes(function, shapes=_BY_CLASSES):
    return [
        array_case(function, shape, dtype, sample=shape[1] in (3, 1000) and dtype == "float32")
        for shape in shapes
        for dtype in DTYPES
    ]


def _by_size():
    for shape in (10, 10, 10), (20, 50, 100), (100, 200, 500):
        for dtype in DTYPES:
            sample = shape[0] == 20 and dtype == "float32"
            for function in ALONG_AXIS:
                for axis in -1, 1, 0:
                    yield array_case(
                        function, shape, dtype, f"axis {axis}", axis=axis, sample=sample and axis == 1
                    )
            yield from (array_case(function, shape, dtype, sample=sample) for function in ELEMENTWISE)
    huge = 100_000, 1000
    yield from (array_case(function, huge, "float32") for function in ALONG_AXIS + ELEMENTWISE)
    yield array_case("softmax", huge, "float32", "axis 0", axis=0)
    yield from (array_case(function, huge, "float64") for function in ("softmax", "sigmoid"))


GROUPS = [
    Group("softmax", "Softmax, by number of classes", _by_classes("softmax"), ("copy",)),
    Group(
        "cross-entropy",
        "Cross-entropy, by number of classes",
        _by_classes("cross_entropy")
        + [array_case("cross_entropy", (10_000, 100), dtype, "soft targets", soft=True) for dtype in DTYPES],
        ("copy",),
    ),
    Group("arrays", "Each array function, by size and axis", list(_by_size()), ("copy",)),
    Group(
        "one-row",
        "A call on one row of 10",
        [
            array_case(function, (1, 10), "float32", sample=function == "softmax")
            for function in (*ALONG_AXIS, *ELEMENTWISE, "cross_entropy")
        ],
        ("PyTorch",),
    ),
    Group(
        "and-grad",
        "A loss and its gradient, against forward plus backward",
        _by_classes("cross_entropy_and_grad", [(100_000, 3), (60_000, 10), (1000, 1000), (256, 50_000)])
        + _by_classes(f"{BINARY}_and_grad", [(100, 10), (1000, 1000)]),
        ("copy",),
    ),
]
