"""sigmoid, log_sigmoid and logit."""

import math

import numpy as np
import pytest
import scipy.special
from buffers import GUARD, LAYOUTS, NO_GROWTH, REALS, WRITABLE_LAYOUTS, fenced, guarded, memory_growth
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

from fastlogit import log_sigmoid, logit, sigmoid

REFERENCE = {
    sigmoid: scipy.special.expit,
    log_sigmoid: scipy.special.log_expit,
    logit: lambda p: np.where(p < 0.25, np.log(p / (1 - p)), 2 * np.arctanh(2 * p - 1)),
}
each_function = pytest.mark.parametrize("function", REFERENCE)
each_real = pytest.mark.parametrize("dtype", REALS)


def sample(function, shape, dtype, rng):
    return (rng.uniform(0.01, 0.99, shape) if function is logit else rng.normal(0, 8, shape)).astype(dtype)


def check(function, result, x):
    assert (result.shape, result.dtype.char) == (x.shape, x.dtype.char)
    assert_allclose(result, REFERENCE[function](x.astype(float)), rtol=4 * np.finfo(x.dtype).eps)


@each_real
@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (sigmoid, [800, -800, inf, -inf, nan, 0, -40], [1, 0, 1, 0, nan, 0.5, math.exp(-40)]),
        (log_sigmoid, [-800, 40, inf, -inf, nan], [-800, -math.exp(-40), 0, -inf, nan]),
        (logit, [0, 1, 0.5, -0.1, 1.1, inf, -inf, nan], [-inf, inf, 0, nan, nan, nan, nan, nan]),
    ],
)
def test_known_values(function, x, expected, dtype):
    assert_allclose(function(np.array(x, dtype)), expected, rtol=4 * np.finfo(dtype).eps)


@each_function
@each_real
def test_every_tail_stays_within_its_buffers(function, dtype, rng):
    for size in range(100):
        x = sample(function, size, dtype, rng)
        out, is_intact = guarded(size, dtype)
        check(function, function(fenced(x), out=out), x)
        check(function, function(fenced(x, at_end=False)), x)
        assert is_intact()


@each_function
@each_real
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(5, 1, 7), (3, 70_001)])
def test_layouts(function, dtype, layout, shape, rng):
    x = sample(function, shape, dtype, rng)
    given = LAYOUTS[layout](x)
    check(function, function(given), x)
    assert_array_equal(given, x)


@each_function
def test_broadcast_input(function, rng):
    x = np.broadcast_to(sample(function, (9, 1), float, rng), (4, 9, 5))
    check(function, function(x), x)


@each_function
@pytest.mark.parametrize("threads", [2, 5])
def test_threads_change_nothing(function, threads, set_threads, rng):
    x = sample(function, 400_003, np.float32, rng)
    set_threads(1)
    alone = function(x)
    set_threads(threads)
    assert_array_equal(function(x), alone)


@each_function
@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
def test_out(function, layout, rng):
    x = sample(function, (300, 301), np.float32, rng)
    out, same = WRITABLE_LAYOUTS[layout](np.zeros_like(x)), WRITABLE_LAYOUTS[layout](x)
    assert function(x, out=out) is out
    assert function(same, out=same) is same
    check(function, out, x)
    check(function, same, x)


@each_function
@pytest.mark.parametrize("view", [slice(1, None), slice(-2, None, -1)])
def test_overlapping_out(function, view, rng):
    memory = sample(function, 100_000, float, rng)
    x = memory[:-1].copy()
    check(function, function(memory[:-1], out=memory[view]), x)


@each_function
def test_bad_out_is_untouched(function):
    good = np.full(3, GUARD)
    for out in good[:2], good.astype(np.float32), LAYOUTS["read-only"](good):
        with pytest.raises((TypeError, ValueError), match="out"):
            function(np.ones(3), out=out)
        assert (out == GUARD).all()


@each_function
def test_result_types(function):
    assert type(function(0.25)) is type(function(1)) is type(function(np.array(0.25))) is np.float64
    assert type(function(np.float32(0.25))) is np.float32
    assert function(np.empty((0, 3), np.int8)).shape == (0, 3)
    assert function(0.25, out=np.empty(())) == function(0.25)
    for x in [0, 1], np.array([False, True]), np.array([0, 1], np.uint8):
        assert_array_equal(function(x), function(np.array([0.0, 1.0])), strict=True)


@each_function
def test_every_float16(function):
    x = np.arange(2**16, dtype=np.uint16).view(np.float16)
    x = x[~np.isnan(x)]
    assert_array_equal(function(x), function(x.astype(np.float32)).astype(np.float16), strict=True)


@each_function
@pytest.mark.parametrize("x", [1j, "1", np.ma.masked_equal([1.0], 1)])
def test_what_is_not_real_numbers(function, x):
    with pytest.raises(TypeError, match=r"complex|text|masked"):
        function(x)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8])
@pytest.mark.parametrize("layout", ["contiguous", "transposed", "strided"])
def test_only_the_output_grows(dtype, layout):
    assert memory_growth(sigmoid, lambda rows: [LAYOUTS[layout](np.zeros((2, rows), dtype))]) < NO_GROWTH


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(700, 31), (700, 33), (3, 30_001), (40, 5, 101)])
@pytest.mark.parametrize("layout", ["padded", "last of three"])
def test_rows_with_gaps_are_as_their_copy(dtype, shape, layout, rng):
    x = rng.normal(0, 3, shape).astype(dtype)
    np.testing.assert_array_equal(sigmoid(LAYOUTS[layout](x)), sigmoid(x))
