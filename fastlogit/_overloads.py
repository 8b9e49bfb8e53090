"""Lets users call the array functions inside their own `@njit` code, on the same kernels.

Numba's overloads take no keyword-only marker, so these signatures differ from the public ones in that.
Their arguments are Numba types, and it insists that an overload and its implementation be annotated alike.

An implementation's code must follow from its name and its argument types alone. Those are all that its symbol
holds, so two closures from one factory could be mistaken for each other in a user's disk cache.
"""
# mypy: allow-untyped-defs

import math
from functools import partial
from typing import Any

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.extending import overload, register_jitable

from ._inputs.arrays import DOUBLE
from ._inputs.targets import sum_slack
from ._kernels.elementary import logit, sigmoid_pair, softplus_pair
from ._kernels.jit import routine
from ._kernels.losses import cross_entropy
from ._kernels.sigmoid import LOG_SIGMOID, LOGIT, SIGMOID, binary_loss, transform
from ._kernels.signatures import SOLO
from ._kernels.softmax import LOG_SOFTMAX, LOGSUMEXP, SOFTMAX, normalize
from .functional import losses, sigmoid, softmax

_EXACT = {"fastmath": False, "error_model": "numpy"}
_SLACK = sum_slack(DOUBLE)
_overload, _jitable = partial(overload, jit_options=_EXACT), register_jitable(**_EXACT)
_normalize, _transform = routine(normalize.function), routine(transform.function)
_cross_entropy, _binary_loss = routine(cross_entropy.function), routine(binary_loss.function)


def _real(kind: types.Type) -> Any:
    element = kind.dtype if isinstance(kind, types.Array) else kind
    if not isinstance(element, types.Float | types.Integer | types.Boolean):
        raise TypingError(f"fastlogit needs a real number or an array of them, not {kind}")
    return np.float32 if element == types.float32 else np.float64


def _real_of_array(kind: types.Type) -> Any:
    if not getattr(kind, "ndim", 0):
        raise TypingError(f"fastlogit needs an array with at least one axis here, not {kind}")
    return _real(kind)


def _absent(kind: Any) -> bool:
    return kind is None or isinstance(kind, types.NoneType | types.Omitted)


def _flat(x: Any, real: Any) -> Any:
    """A flat contiguous array of `real`; empty for None."""


@_overload(_flat)
def _flat_overload(x, real):
    if _absent(x):
        return lambda x, real: np.empty(0, real)
    _real(x)
    if not isinstance(x, types.Array):
        return lambda x, real: np.full(1, x, real)
    if x.dtype == real.dtype:
        return lambda x, real: x.ravel()
    return lambda x, real: x.ravel().astype(real)


def _room(source: Any, shape: Any, out: Any) -> Any:
    """Where a kernel that reads `source` can write its flat result: in `out` itself, if that is safe."""


@_overload(_room)
def _room_overload(source, shape, out):
    if _absent(out):
        return lambda source, shape, out: np.empty(source.size, source.dtype)
    is_writable = isinstance(out, types.Array) and out.mutable
    if not is_writable or (out.dtype, out.ndim) != (source.dtype, len(shape)):
        raise TypingError(f"out must be a writable {len(shape)}-D array of {source.dtype}, not {out}")

    def room(source, shape, out):
        if out.shape != shape:
            raise ValueError("out must have the shape of the input")
        if 0 < abs(np.int64(out.ctypes.data) - np.int64(source.ctypes.data)) < source.nbytes:
            return np.empty(source.size, source.dtype)
        return out.ravel()  # a copy, unless `out` is contiguous

    return room


def _delivered(result: Any, shape: Any, out: Any) -> Any:
    """The array to return, once a kernel has filled the `_room`."""


@_overload(_delivered)
def _delivered_overload(result, shape, out):
    if _absent(out):
        return lambda result, shape, out: result.reshape(shape)

    def deliver(result, shape, out):
        if result.ctypes.data != out.ctypes.data:
            for i in range(result.size):
                out.flat[i] = result[i]
        return out

    return deliver


@_jitable
def _extents(x: Any, axis: int | None, temperature: float) -> tuple[int, int, int]:
    """The shape of `x` as (outer, classes, inner)."""
    if not 1e-30 < temperature < 1e30:
        raise ValueError("temperature must lie between 1e-30 and 1e30")
    if axis is None:
        return 1, x.size, 1
    if not -x.ndim <= axis < x.ndim:
        raise ValueError("axis is out of bounds")
    outer = inner = 1
    for other in range(x.ndim):
        outer *= x.shape[other] if other < axis % x.ndim else 1
        inner *= x.shape[other] if other > axis % x.ndim else 1
    return outer, x.shape[axis], inner


@_jitable
def _normalized(function: int, x: Any, real: Any, axis: int | None, temperature: float, out: Any) -> Any:
    _, classes, inner = _extents(x, axis, temperature)
    source = _flat(x, real)
    result = _room(source, x.shape, out)
    if x.size:
        _normalize(SOLO, source, classes * inner, result, classes, inner, np.float64(temperature), function)
    return _delivered(result, x.shape, out)


@_jitable
def _smooth_maxima(x: Any, real: Any, axis: int | None, temperature: float) -> np.ndarray:
    outer, classes, inner = _extents(x, axis, temperature)
    result = np.full(outer * inner, -math.inf, real)
    if x.size:
        source, function = _flat(x, real), np.int64(LOGSUMEXP)
        _normalize(SOLO, source, classes * inner, result, classes, inner, np.float64(temperature), function)
    return result


@_overload(softmax.softmax)
def _softmax(x, axis=-1, temperature=1.0, out=None):
    real = _real_of_array(x)
    return lambda x, axis=-1, temperature=1.0, out=None: _normalized(SOFTMAX, x, real, axis, temperature, out)


@_overload(softmax.log_softmax)
def _log_softmax(x, axis=-1, temperature=1.0, out=None):
    real = _real_of_array(x)

    def compute(x, axis=-1, temperature=1.0, out=None):
        return _normalized(LOG_SOFTMAX, x, real, axis, temperature, out)

    return compute


@_overload(softmax.logsumexp)
def _logsumexp(x, axis=-1, temperature=1.0):
    real = _real_of_array(x)
    if x.ndim == 1 or _absent(axis):
        return lambda x, axis=-1, temperature=1.0: _smooth_maxima(x, real, axis, temperature)[0]
    if x.ndim == 2:
        return lambda x, axis=-1, temperature=1.0: _smooth_maxima(x, real, axis, temperature)
    raise TypingError("inside compiled code, logsumexp takes one or two dimensions, or axis=None")


@_jitable
def _transformed(function: int, x: Any, real: Any, out: Any) -> Any:
    source = _flat(x, real)
    result = _room(source, x.shape, out)
    _transform(SOLO, source, result, function, source.size, 0)
    return _delivered(result, x.shape, out)


def _is_scalar(x: types.Type, out: Any) -> bool:
    if not isinstance(x, types.Array) and not _absent(out):
        raise TypingError("out needs an array as the input")
    return not isinstance(x, types.Array)


@_overload(sigmoid.sigmoid)
def _sigmoid(x, out=None):
    real = _real(x)
    if _is_scalar(x, out):
        return lambda x, out=None: sigmoid_pair(real(x))[0]
    return lambda x, out=None: _transformed(SIGMOID, x, real, out)


@_overload(sigmoid.log_sigmoid)
def _log_sigmoid(x, out=None):
    real = _real(x)
    if _is_scalar(x, out):
        return lambda x, out=None: -softplus_pair(real(x))[1]
    return lambda x, out=None: _transformed(LOG_SIGMOID, x, real, out)


@_overload(sigmoid.logit)
def _logit(p, out=None):
    real = _real(p)
    if _is_scalar(p, out):
        return lambda p, out=None: logit(real(p))
    return lambda p, out=None: _transformed(LOGIT, p, real, out)


@_jitable
def _spread(weights: Any, real: Any, shape: tuple[int, ...], size: int, leading: bool) -> np.ndarray:
    """A weight for each of `size` cells, from weights that match the first or last axes of `shape`."""
    if weights is None:
        return np.empty(0, real)
    given, own, whole = _flat(weights, real), (*np.shape(weights), 0), (*shape, 0)  # () cannot be indexed
    skipped = 0 if leading else len(whole) - len(own)
    for axis in range(len(own) - 1):
        if len(own) > len(whole) or own[axis] != whole[skipped + axis]:
            raise ValueError("weights do not fit the shape of logits")
    for weight in given:
        if not 0 <= weight < math.inf:
            raise ValueError("weights must be finite and not negative")
    spread = np.empty(size, real)
    for i in range(size):
        spread[i] = given[i // (size // given.size) if leading else i % given.size]
    return spread


def _reduction(kind: Any) -> str:
    """The result's type depends on the reduction, so it must be a constant."""
    name = kind if isinstance(kind, str) else getattr(kind, "literal_value", getattr(kind, "value", None))
    if name not in ("mean", "sum", "none"):
        raise TypingError("reduction must be the constant 'mean', 'sum' or 'none'")
    return name


@_jitable
def _mean(total: float, weight: float, each: np.ndarray, shape: tuple[int, ...]) -> Any:
    return each.dtype.type(total / weight if weight else math.nan)


@_jitable
def _sum(total: float, weight: float, each: np.ndarray, shape: tuple[int, ...]) -> Any:
    return each.dtype.type(total)


@_jitable
def _each(total: float, weight: float, each: np.ndarray, shape: tuple[int, ...]) -> Any:
    return each.reshape(shape)


def _reducer(reduction: str, is_single: bool) -> Any:
    return {"mean": _mean, "sum": _sum, "none": _sum if is_single else _each}[reduction]


@_overload(losses.cross_entropy, prefer_literal=True)
def _cross_entropy_overload(
    logits, target, sample_weight=None, class_weight=None, label_smoothing=0.0, ignore_index=None,
    reduction="mean",
):  # fmt: skip
    real, name = _real_of_array(logits), _reduction(reduction)
    reduce, keeps = _reducer(name, logits.ndim == 1), name == "none"
    is_soft = getattr(target, "ndim", 0) == logits.ndim
    if not is_soft and isinstance(getattr(target, "dtype", target), types.Float):
        raise TypingError("inside compiled code, class indices must be integers")
    if is_soft and not _absent(ignore_index):
        raise TypingError("ignore_index needs class indices")

    def compute(
        logits, target, sample_weight=None, class_weight=None, label_smoothing=0.0, ignore_index=None,
        reduction="mean",
    ):  # fmt: skip
        shape, classes = logits.shape[:-1], logits.shape[-1]
        if not 0 < classes < 2**31:
            raise ValueError("logits needs 1 to 2**31 - 1 classes on its last axis")
        if not 0 <= label_smoothing <= 1:
            raise ValueError("label_smoothing must be in [0, 1]")
        if is_soft:
            fits, labels, soft = np.shape(target) == logits.shape, _flat(None, np.int64), _flat(target, real)
        else:
            fits, labels, soft = np.shape(target) == shape, _flat(target, np.int64), _flat(None, real)
        if not fits:
            raise ValueError("target must hold a class index or probabilities for each row of logits")
        rows, ignored = logits.size // classes, _flat(ignore_index, np.int64)
        by_row = _spread(sample_weight, real, shape, rows, True)
        by_class = _spread(class_weight, real, (classes,), classes, True)
        each = np.empty(rows if keeps else 0, real)
        total, weight, invalid = _cross_entropy(
            SOLO, _flat(logits, real), classes, classes, 1, labels, soft, by_row, by_class,
            np.float64(label_smoothing), ignored.size > 0, ignored.sum(), _SLACK, 1.0, each, each[:0],
        )  # fmt: skip
        if invalid:
            raise ValueError("target holds a class index out of range, or probabilities that do not sum to 1")
        return reduce(total, weight, each, shape)

    return compute


@_overload(losses.binary_cross_entropy_with_logits, prefer_literal=True)
def _binary_overload(logits, target, sample_weight=None, pos_weight=None, reduction="mean"):
    real, name = _real(logits), _reduction(reduction)
    reduce, keeps = _reducer(name, not getattr(logits, "ndim", 0)), name == "none"

    def compute(logits, target, sample_weight=None, pos_weight=None, reduction="mean"):
        shape, x = np.shape(logits), _flat(logits, real)
        if np.shape(target) != shape:
            raise ValueError("target must have the shape of logits")
        weights = _spread(sample_weight, real, shape, x.size, True)
        positive = _spread(pos_weight, real, shape, x.size, False)
        each = np.empty(x.size if keeps else 0, real)
        total, invalid = _binary_loss(SOLO, x, _flat(target, real), weights, positive, 1.0, each, each[:0])
        if invalid:
            raise ValueError("target must lie between 0 and 1")
        total_weight = 0.0 if weights.size else float(x.size)
        for weight in weights:
            total_weight += weight
        return reduce(total, total_weight, each, shape)

    return compute
