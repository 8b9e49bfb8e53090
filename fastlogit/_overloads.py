"""Lets users call the array functions inside their own `@njit` code, on the same kernels.

Numba's overloads take no keyword-only marker, so these signatures differ from the public ones in that alone.
Their arguments are Numba types, and it insists that an overload and its implementation be annotated alike.
"""
# mypy: allow-untyped-defs

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.extending import overload, register_jitable

from ._kernels import losses as loss_kernels
from ._kernels import sigmoid as sigmoid_kernels
from ._kernels import softmax as softmax_kernels
from ._kernels.elementary import logit, sigmoid_pair, softplus_pair
from ._kernels.jit import routine
from ._kernels.signatures import SOLO
from .functional import losses, sigmoid, softmax

_EXACT = {"fastmath": False, "error_model": "numpy"}
_jitable = register_jitable(**_EXACT)
_normalize = routine(softmax_kernels.normalize.function)
_transform = routine(sigmoid_kernels.transform.function)
_binary_loss = routine(sigmoid_kernels.binary_loss.function)
_cross_entropy = routine(loss_kernels.cross_entropy.function)


def _real(kind: types.Type) -> Any:
    element = getattr(kind, "dtype", kind)
    if not isinstance(element, types.Float | types.Integer | types.Boolean):
        raise TypingError(f"fastlogit needs real numbers or an array of them, not {kind}")
    return np.float32 if element == types.float32 else np.float64


def _absent(kind: Any) -> bool:
    return kind is None or isinstance(kind, types.NoneType | types.Omitted)


def _flat(x: Any, real: Any) -> Any:
    """A flat contiguous array of `real`; empty for None."""


@overload(_flat, jit_options=_EXACT)
def _flat_overload(x, real):
    if _absent(x):
        return lambda x, real: np.empty(0, real)
    if not isinstance(x, types.Array):
        return lambda x, real: np.full(1, x, real)
    if x.dtype == real.dtype:
        return lambda x, real: x.ravel()
    return lambda x, real: x.ravel().astype(real)


def _delivered(result: Any, out: Any) -> Any:
    """`result`, copied into `out` if there is one."""


@overload(_delivered, jit_options=_EXACT)
def _delivered_overload(result, out):
    if _absent(out):
        return lambda result, out: result
    if out.dtype != result.dtype or out.ndim != result.ndim:
        raise TypingError(f"out must be like {result}, not {out}")

    def copy(result, out):
        if out.shape != result.shape:
            raise ValueError("out must have the shape of the input")
        for i, value in enumerate(result.flat):
            out.flat[i] = value
        return out

    return copy


@_jitable
def _normalized(x: Any, real: Any, axis: int, temperature: float, function: int) -> np.ndarray:
    if not -x.ndim <= axis < x.ndim:
        raise ValueError("axis is out of bounds")
    if not 1e-30 < temperature < 1e30:
        raise ValueError("temperature must lie between 1e-30 and 1e30")
    axis %= x.ndim
    outer = inner = 1
    for other in range(x.ndim):
        outer *= x.shape[other] if other < axis else 1
        inner *= x.shape[other] if other > axis else 1
    result = np.empty(outer * inner if function == softmax_kernels.LOGSUMEXP else x.size, real)
    if x.size:
        _normalize(SOLO, _flat(x, real), result, x.shape[axis], inner, float(temperature), function)
    else:
        result.fill(-math.inf)
    return result


def _overload_softmax(public: Callable[..., Any], function: int) -> None:
    @overload(public, jit_options=_EXACT)
    def choose(x, axis=-1, temperature=1.0, out=None):
        real = _real(x)
        if isinstance(axis, types.NoneType):
            return lambda x, axis=-1, temperature=1.0, out=None: _delivered(
                _normalized(x.ravel(), real, 0, temperature, function).reshape(x.shape), out
            )
        return lambda x, axis=-1, temperature=1.0, out=None: _delivered(
            _normalized(x, real, axis, temperature, function).reshape(x.shape), out
        )


@overload(softmax.logsumexp, jit_options=_EXACT)
def _logsumexp(x, axis=-1, temperature=1.0):
    real, function = _real(x), softmax_kernels.LOGSUMEXP
    if isinstance(axis, types.NoneType):
        return lambda x, axis=-1, temperature=1.0: _normalized(x.ravel(), real, 0, temperature, function)[0]
    if x.ndim == 1:
        return lambda x, axis=-1, temperature=1.0: _normalized(x, real, axis, temperature, function)[0]
    if x.ndim == 2:
        return lambda x, axis=-1, temperature=1.0: _normalized(x, real, axis, temperature, function)
    raise TypingError("inside compiled code, logsumexp takes one or two dimensions, or axis=None")


def _overload_elementwise(public: Callable[..., Any], function: int, on_scalar: Callable[..., Any]) -> None:
    @overload(public, jit_options=_EXACT)
    def choose(x, out=None):
        real = _real(x)
        if not isinstance(x, types.Array):
            return lambda x, out=None: on_scalar(real(x))

        def on_array(x, out=None):
            result = np.empty(x.shape, real)
            _transform(SOLO, _flat(x, real), result.ravel(), function)
            return _delivered(result, out)

        return on_array


@_jitable
def _weights(weights: Any, real: Any, count: int) -> np.ndarray:
    flat = _flat(weights, real)
    if weights is not None and flat.size != count:
        raise ValueError("weights have the wrong length")
    for weight in flat:
        if not 0 <= weight < math.inf:
            raise ValueError("weights must be finite and not negative")
    return flat


def _reduction(kind: Any) -> str | None:
    """The result's type depends on the reduction, so it must be a constant. None asks Numba for that."""
    name = kind if isinstance(kind, str) else getattr(kind, "literal_value", getattr(kind, "value", None))
    if name not in ("mean", "sum", "none", None):
        raise TypingError("reduction must be the constant 'mean', 'sum' or 'none'")
    return name


def _reducer(reduction: str, is_single: bool) -> Callable[..., Any]:
    if reduction == "none" and not is_single:
        return _jitable(lambda total, weight, each, shape: each.reshape(shape))
    if reduction == "mean":
        return _jitable(lambda total, weight, each, shape: total / weight)
    return _jitable(lambda total, weight, each, shape: total)


@overload(losses.cross_entropy, jit_options=_EXACT, prefer_literal=True)
def _cross_entropy_overload(
    logits, target, sample_weight=None, class_weight=None, label_smoothing=0.0, ignore_index=None,
    reduction="mean",
):  # fmt: skip
    if (name := _reduction(reduction)) is None:
        return None
    real, reduce, keeps = _real(logits), _reducer(name, logits.ndim == 1), name == "none"
    is_soft = getattr(target, "ndim", 0) == logits.ndim
    if not is_soft and isinstance(getattr(target, "dtype", target), types.Float):
        raise TypingError("inside compiled code, class indices must be integers")

    def compute(
        logits, target, sample_weight=None, class_weight=None, label_smoothing=0.0, ignore_index=None,
        reduction="mean",
    ):  # fmt: skip
        shape, classes = logits.shape[:-1], logits.shape[-1]
        if classes == 0 or not 0 <= label_smoothing <= 1:
            raise ValueError("logits needs a class, and label_smoothing must be in [0, 1]")
        if is_soft:
            fits, labels, soft = np.shape(target) == logits.shape, _flat(None, np.int64), _flat(target, real)
        else:
            fits, labels, soft = np.shape(target) == shape, _flat(target, np.int64), _flat(None, real)
        if not fits or (is_soft and ignore_index is not None):
            raise ValueError(
                "target must hold a class index, or without ignore_index probabilities, for each row"
            )
        rows = logits.size // classes
        each = np.empty(rows if keeps else 0, real)
        total, weight, invalid = _cross_entropy(
            SOLO, _flat(logits, real), classes, labels, soft, _weights(sample_weight, real, rows),
            _weights(class_weight, real, classes), float(label_smoothing), ignore_index is not None,
            _flat(ignore_index, np.int64).sum(), 1e-4, 1.0, each, each[:0],
        )  # fmt: skip
        if invalid:
            raise ValueError("target holds a class index out of range, or probabilities that do not sum to 1")
        return reduce(real(total), real(weight), each, shape)

    return compute


@overload(losses.binary_cross_entropy_with_logits, jit_options=_EXACT, prefer_literal=True)
def _binary_overload(logits, target, sample_weight=None, pos_weight=None, reduction="mean"):
    if (name := _reduction(reduction)) is None:
        return None
    real, reduce, keeps = _real(logits), _reducer(name, not isinstance(logits, types.Array)), name == "none"

    def compute(logits, target, sample_weight=None, pos_weight=None, reduction="mean"):
        shape, x = np.shape(logits), _flat(logits, real)
        if np.shape(target) != shape:
            raise ValueError("target must have the shape of logits")
        weights = _spread(sample_weight, real, shape, x.size, True)
        each = np.empty(x.size if keeps else 0, real)
        total, invalid = _binary_loss(
            SOLO,
            x,
            _flat(target, real),
            weights,
            _spread(pos_weight, real, shape, x.size, False),
            1.0,
            each,
            each[:0],
        )
        if invalid:
            raise ValueError("target must lie between 0 and 1")
        weight = x.size if sample_weight is None else weights.astype(np.float64).sum()
        return reduce(real(total), real(weight), each, shape)

    return compute


@_jitable
def _spread(weights: Any, real: Any, shape: tuple[int, ...], size: int, leading: bool) -> np.ndarray:
    """One weight an element, from weights that line up with the leading or the trailing axes."""
    if weights is None:
        return np.empty(0, real)
    own = np.shape(weights)
    given = _weights(weights, real, np.asarray(weights).size)
    skipped = 0 if leading else len(shape) - len(own)
    if len(own) > len(shape) or list((*own, 0))[:-1] != list((*shape, 0))[skipped : skipped + len(own)]:
        raise ValueError("weights do not fit the shape of logits")
    spread = np.empty(size, real)
    for i in range(size):
        spread[i] = given[i // (size // given.size) if leading else i % given.size]
    return spread


_overload_softmax(softmax.softmax, softmax_kernels.SOFTMAX)
_overload_softmax(softmax.log_softmax, softmax_kernels.LOG_SOFTMAX)
_overload_elementwise(sigmoid.sigmoid, sigmoid_kernels.SIGMOID, routine(lambda x: sigmoid_pair(x)[0]))
_overload_elementwise(
    sigmoid.log_sigmoid, sigmoid_kernels.LOG_SIGMOID, routine(lambda x: -softplus_pair(x)[1])
)
_overload_elementwise(sigmoid.logit, sigmoid_kernels.LOGIT, routine(lambda p: logit(p)))
