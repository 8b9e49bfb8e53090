"""The error bounds that `_kernels/elementary.py` states."""

import mpmath
import numpy as np
import pytest
from buffers import REALS
from numpy.testing import assert_array_equal

from fastlogit._kernels import elementary
from fastlogit._kernels.jit import kernel
from fastlogit._kernels.signatures import Reals, RealsOut2
from fastlogit._kernels.simd import at, emitter, lanes, load_part, store_part

BOUND = 4  # ulp
EXACT = {
    "exp": mpmath.exp,
    "log": mpmath.log,
    "log1p": mpmath.log1p,
    "sigmoid": lambda x: 1 / (1 + mpmath.exp(-x)),
    "mirrored sigmoid": lambda x: 1 / (1 + mpmath.exp(x)),
    "softplus": lambda x: mpmath.log1p(mpmath.exp(x)),
    "mirrored softplus": lambda x: mpmath.log1p(mpmath.exp(-x)),
    "logit": lambda p: mpmath.log(p / (1 - p)),
}


@emitter
def every_function(x):
    logs = elementary.log(x), elementary.log1p(x)
    pairs = elementary.sigmoid_pair(x) + elementary.softplus_pair(x)
    return elementary.exp(x), *logs, *pairs, elementary.logit(x)


class Uncached(kernel):
    """The disk cache would not notice an edit to this file."""

    def _compiled(self, key, **flags):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("fastlogit._kernels.cache._folders", list)
            return super()._compiled(key, **flags)


@Uncached
def evaluate_all(x: Reals, on_vectors: RealsOut2, on_scalars: RealsOut2):
    for i in range(0, x.size, lanes(x)):
        for row, vector in enumerate(every_function(load_part(at(x, i), x.size - i, 0.5))):
            store_part(at(on_vectors, row, i), x.size - i, vector)
    for i in range(x.size):
        for row, value in enumerate(every_function(x[i])):
            on_scalars[row, i] = value


def evaluate(name, x):
    results = np.empty((2, len(EXACT), x.size), x.dtype)
    evaluate_all[x.dtype](x, *results)
    on_vectors, on_scalars = results[:, list(EXACT).index(name)]
    assert_array_equal(on_vectors, on_scalars)
    return on_vectors


def arguments(name, dtype, rng, count=1500):
    """Points of every magnitude, and crowds of them where the methods change or cancel."""
    info = np.finfo(dtype)
    sizes = np.exp2(rng.uniform(info.minexp - info.nmant, info.maxexp - 1, count))
    small = np.exp2(rng.uniform(-info.nmant, 0, count))
    unit = rng.uniform(0, 1, count)
    edges = [info.smallest_subnormal, info.tiny, info.max, 0.25, 0.5, 0.75, 1, 1.5, 2.0**64]
    if name == "log":
        parts = [sizes, 1 + small, 1 - small, 4 * unit, edges]
    elif name == "log1p":
        parts = [sizes, -sizes, small, -small, small - 1, 4 * unit - 1, edges]
    elif name == "logit":
        parts = [sizes, 1 - small, 0.5 + small / 2, 0.5 - small / 2, unit, edges]
    else:
        halfway = (rng.integers(0, -info.minexp, count) + 0.5 + (unit - 0.5) / 50) * np.log(2)
        positive = np.concatenate([sizes[sizes < 1e4], unit * -np.log(info.tiny), 5 * unit, halfway])
        parts = [-positive] if name == "exp" else [-positive, positive]
    x = np.concatenate(parts).astype(dtype)
    lowest, highest = {"log": (0, np.inf), "log1p": (-1, np.inf), "logit": (0, 1)}.get(name, (-1e4, 1e4))
    return x[(x > lowest) & (x < highest)]


def errors_in_ulp(name, x):
    info = np.finfo(x.dtype)
    with mpmath.workprec(120):
        for point, result in zip(x.tolist(), evaluate(name, x).tolist(), strict=True):
            exact = EXACT[name](mpmath.mpf(point))
            if abs(exact) < float(info.tiny):
                assert abs(result) <= info.tiny
            else:
                yield float(mpmath.ldexp(abs(result - exact), info.nmant + 1 - mpmath.frexp(exact)[1]))


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("name", EXACT)
def test_error_bound(name, dtype, rng):
    assert np.max(list(errors_in_ulp(name, arguments(name, dtype, rng)))) <= BOUND


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("exp", {0: 1, -np.inf: 0, -1e30: 0, -800: 0}),
        ("log", {1: 0, 0: -np.inf, np.inf: np.inf, -1: np.nan, -1e-40: np.nan, -np.inf: np.nan}),
        ("log1p", {0: 0, -1: -np.inf, np.inf: np.inf, -2: np.nan, -1e30: np.nan, -np.inf: np.nan}),
        ("sigmoid", {0: 0.5, np.inf: 1, -np.inf: 0, 1e30: 1, -1e30: 0}),
        ("mirrored sigmoid", {0: 0.5, np.inf: 0, -np.inf: 1}),
        ("softplus", {np.inf: np.inf, -np.inf: 0, 2.0**100: 2.0**100}),
        ("mirrored softplus", {np.inf: 0, -np.inf: np.inf}),
        ("logit", {0: -np.inf, 0.5: 0, 1: np.inf, -1e-30: np.nan, -1e30: np.nan, -np.inf: np.nan}),
        ("logit", {1.001: np.nan, 2: np.nan, 1e30: np.nan, np.inf: np.nan}),
    ],
)
def test_special_values(name, values, dtype):
    assert_array_equal(evaluate(name, np.array([*values, np.nan], dtype)), [*values.values(), np.nan])


@pytest.mark.parametrize("dtype", REALS)
def test_exp_underflows_to_zero(dtype):
    x = np.log(np.finfo(dtype).tiny) - np.linspace(np.log(2), 50, 1000, dtype=dtype)
    assert not evaluate("exp", x).any()
