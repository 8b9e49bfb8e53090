"""softmax, log_softmax and logsumexp."""

import itertools
import math

import mpmath
import numpy as np
import pytest
import scipy.sparse
import scipy.special
from buffers import GUARD, LAYOUTS, NO_GROWTH, REALS, WRITABLE_LAYOUTS, fenced, guarded, memory_growth
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal

from fastlogit import log_sigmoid, log_softmax, logit, logsumexp, sigmoid, softmax

each_function = pytest.mark.parametrize("function", [softmax, log_softmax, logsumexp])
each_normalizer = pytest.mark.parametrize("function", [softmax, log_softmax])
each_real = pytest.mark.parametrize("dtype", REALS)


def check(function, result, x, axis=-1, temperature=1.0):
    """Compare with SciPy. Rounding a logit's distance from the top costs an ulp for each unit of it."""
    scaled = np.ascontiguousarray(x, np.float64) / temperature
    expected = getattr(scipy.special, function.__name__)(scaled, axis)
    error = np.finfo(result.dtype).eps * (8 + np.ptp(scaled))
    assert result.shape == expected.shape
    if function is softmax:
        assert_allclose(result, expected, rtol=error, atol=np.finfo(result.dtype).tiny)
    else:
        unit = temperature if function is logsumexp else 1
        assert_allclose(result, expected * unit, rtol=0, atol=2 * error * unit)


def on_every_path(function, line, dtype):
    """The results for `line` alone, as one row of many, and along a first axis, padded or not with -inf."""
    for classes in (len(line), 40, 300):
        padded = np.array([*line, *[-inf] * (classes - len(line))], dtype)
        for count, axis in itertools.product((1, 3, 70), (1, 0)):
            x = np.tile(np.linspace(0, 1, classes, dtype=dtype), (count, 1))
            x[count // 2] = padded
            result = function(x) if axis else function(x.T.copy(), 0).T
            assert np.isfinite(np.delete(result, count // 2, 0)).all()
            yield result[count // 2] if function is logsumexp else result[count // 2, : len(line)]


@each_real
@pytest.mark.parametrize(
    ("function", "line", "expected"),
    [
        (softmax, [1000, 1001, 1002], scipy.special.softmax([0, 1, 2])),
        (softmax, [-1000, -999, -998], scipy.special.softmax([0, 1, 2])),
        (log_softmax, [40, 0], [-math.exp(-40), -40]),
        (log_softmax, [20, 0], [-math.log1p(math.exp(-20)), -20 - math.exp(-20)]),
        (logsumexp, [0, -40], math.exp(-40)),
        (log_softmax, [1e8, 1e8], [-math.log(2)] * 2),
        (softmax, [3e38, -3e38], [1, 0]),
        (softmax, [0, -inf, 0], [0.5, 0, 0.5]),
        (log_softmax, [5, -inf], [0, -inf]),
        (logsumexp, [-inf, 5], 5),
        (softmax, [inf, 1, inf, -inf], [0.5, 0, 0.5, 0]),
        (log_softmax, [inf, 1, inf], [-math.log(2), -inf, -math.log(2)]),
        (logsumexp, [1, inf, inf], inf),
        (softmax, [-inf, -inf], [nan, nan]),
        (log_softmax, [-inf, -inf], [nan, nan]),
        (logsumexp, [-inf, -inf], -inf),
        (softmax, [7], [1]),
        (log_softmax, [7], [0]),
    ],
)
def test_known_values(function, line, expected, dtype):
    for result in on_every_path(function, line, dtype):
        assert_allclose(result, expected, rtol=4 * np.finfo(dtype).eps)


@each_function
@each_real
@pytest.mark.parametrize("background", [0, -inf, inf])
@pytest.mark.parametrize("classes", [1, 2, 5, 33, 131])
def test_nan_at_any_position(function, dtype, background, classes):
    x = np.zeros((classes, 2, classes), dtype)
    x[:, 0] = np.where(np.eye(classes), nan, background)
    for result in function(x), function(x.T.copy(), 0).T:
        assert np.isnan(result[:, 0]).all()
        assert np.isfinite(result[:, 1]).all()


@each_real
@pytest.mark.parametrize("spread", [1e-3, 1, 20])
def test_relative_accuracy_against_mpmath(dtype, spread, rng):
    x = (np.round(rng.uniform(-spread, spread, (40, 7)) * 2**16) / 2**16).astype(dtype)  # exact differences
    with mpmath.workprec(200):
        terms = np.vectorize(mpmath.exp)(x.astype(float))
        p = terms / terms.sum(1, keepdims=True)
        logs = np.vectorize(mpmath.log)(p)
    assert_allclose(softmax(x), p.astype(float), rtol=6 * np.finfo(dtype).eps)
    assert_allclose(log_softmax(x), logs.astype(float), rtol=6 * np.finfo(dtype).eps)


def tail_shapes():
    yield from ((rows, classes, 1) for rows in (1, 37) for classes in range(1, 163))
    yield from ((rows, classes, 1) for rows in range(1, 70) for classes in (2, 3, 5))
    yield from ((outer, classes, n) for outer, classes in ((1, 3), (35, 2), (2, 67)) for n in range(2, 70))


@each_function
@each_real
def test_every_tail_stays_within_its_buffers(function, dtype, rng):
    for shape in tail_shapes():
        x = rng.normal(0, 3, shape).astype(dtype)
        result = function(fenced(x), 1)
        check(function, result, x, 1)
        assert_array_equal(function(fenced(x, at_end=False), 1), result)
        if function is not logsumexp:
            out, is_intact = guarded(shape, dtype)
            check(function, function(x, 1, out=out), x, 1)
            assert is_intact(), shape


@each_function
@each_real
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_and_axes(function, dtype, layout, rng):
    x = rng.normal(0, 3, (5, 1, 34, 3)).astype(dtype)
    given = LAYOUTS[layout](x)
    for axis in [None, *range(-4, 4), (0,), (0, 2), (3, 0), (-1, -2), (0, 1, 2, 3), ()]:
        result = function(given, axis)
        assert result.dtype == dtype
        check(function, result, x, axis)
    assert_array_equal(given, x)


@each_function
@pytest.mark.parametrize("layout", ["contiguous", "rolled", "strided", "padded", "last of three", "swapped"])
@pytest.mark.parametrize("shape", [(70, 41, 53), (2, 3, 70_001), (140_001, 1, 2)])
def test_arrays_of_many_blocks(function, layout, shape, rng):
    x = rng.normal(0, 3, shape).astype(np.float32)
    for axis in [0, 1, 2, (0, 2), None]:
        check(function, function(LAYOUTS[layout](x), axis), x, axis)


@each_function
@pytest.mark.parametrize("axis", [0, 1, 2, (0, 2), None])
def test_broadcast_input(function, axis, rng):
    x = np.broadcast_to(rng.normal(size=(9, 1)), (4, 9, 5))
    check(function, function(x, axis), x, axis)


@each_function
@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("shape", [(20_001, 3, 1), (301, 257, 1), (3, 50_001, 1), (3, 11, 5001), (999, 7, 5)])
def test_any_number_of_threads(function, threads, shape, set_threads, rng):
    set_threads(threads)
    x = rng.normal(0, 3, shape).astype(np.float32)
    check(function, function(x, 1), x, 1)


@each_function
@each_real
@pytest.mark.parametrize("temperature", [0.3, 2, np.float32(8), 1e4])
@pytest.mark.parametrize("axis", [0, 1, None])
def test_temperature(function, dtype, temperature, axis, rng):
    x = rng.normal(size=(40, 9)).astype(dtype)
    check(function, function(x, axis, temperature=temperature), x, axis, float(temperature))


@each_real
def test_extreme_temperatures(dtype):
    x = np.array([1, 3, 3, -inf], dtype)
    for cold in (1e-29, 1e-50, 5e-324):
        assert_array_equal(softmax(x, temperature=cold), [0, 0.5, 0.5, 0])
        assert logsumexp(x, temperature=cold) == 3
    for hot in (1e29, 1e50, 1e308):
        assert_allclose(softmax(x, temperature=hot), [1 / 3, 1 / 3, 1 / 3, 0], rtol=1e-7)


@each_function
@pytest.mark.parametrize("temperature", [0, 0.0, -1.0, nan, inf])
def test_bad_temperature(function, temperature):
    with pytest.raises(ValueError, match="temperature"):
        function(np.ones(3), temperature=temperature)


@each_function
@pytest.mark.parametrize("axis", [2, -3, (0, 0), (0, 2)])
def test_bad_axis(function, axis):
    with pytest.raises(ValueError, match="axis"):
        function(np.ones((2, 3)), axis)


@pytest.mark.parametrize("axis", [0, 1, -1, -2, (0, 2), None])
@pytest.mark.parametrize("dtype", [np.float64, np.int8])
def test_keepdims(axis, dtype):
    x = np.arange(24, dtype=dtype).reshape(2, 3, 4)
    expected = scipy.special.logsumexp(x.astype(float), axis, keepdims=True)
    assert_allclose(logsumexp(x, axis, keepdims=True), expected, rtol=1e-15, strict=True)


@each_function
@pytest.mark.parametrize(
    "x",
    [
        np.array([1, 2, 3], np.uint8),
        np.array([-100, 100], np.int8),
        np.array([0, 2**63 + 2**11], np.uint64),
        np.array([1, 2], np.longdouble),
        np.array([1, 2.5], object),
        np.array([True, False]),
        [[1, 2], [3, 5]],
    ],
)
def test_other_numbers_count_as_float64(function, x):
    assert_array_equal(function(x), function(np.array(x, float)), strict=True)


@each_function
def test_float16_is_computed_wider(function, rng):
    for x in np.zeros(70_000, np.float16), rng.normal(size=(50, 9)).astype(np.float16):
        assert_array_equal(function(x), function(x.astype(np.float32)).astype(np.float16), strict=True)
    assert logsumexp(np.zeros(70_000, np.float16)) == np.float16(11.16)


@pytest.mark.parametrize("axis", [0, 1, None])
@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0, 0)])
@each_real
def test_empty(shape, axis, dtype):
    x = np.empty(shape, dtype)
    assert_array_equal(softmax(x, axis), x, strict=True)
    assert_array_equal(log_softmax(x, axis), x, strict=True)
    assert_array_equal(logsumexp(x, axis), x.sum(axis) - inf, strict=True)


def test_scalars():
    assert (softmax(3.0), log_softmax(3), logsumexp(np.float32(3))) == (1, 0, 3)
    assert type(logsumexp(np.ones(3, np.float32))) is np.float32
    assert type(logsumexp([1, 2])) is np.float64


@each_normalizer
@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
@pytest.mark.parametrize("shape", [(70, 3), (3, 200), (300, 301)])
@pytest.mark.parametrize("axis", [0, 1, None])
def test_out(function, layout, shape, axis, rng):
    x = rng.normal(size=shape).astype(np.float32)
    out, same = WRITABLE_LAYOUTS[layout](np.zeros_like(x)), WRITABLE_LAYOUTS[layout](x)
    assert function(x, axis, out=out) is out
    assert function(same, axis, out=same) is same
    check(function, out, x, axis)
    check(function, same, x, axis)


@each_normalizer
@pytest.mark.parametrize("view", [lambda m: m[1:], lambda m: m[:-1].T, lambda m: m[-2::-1], lambda m: m[:-1]])
def test_overlapping_out(function, view, rng):
    memory = rng.normal(size=(301, 300))
    x = memory[:-1].copy()
    check(function, function(memory[:-1], out=view(memory)), x)


@each_normalizer
def test_bad_out_is_untouched(function):
    good = np.full((2, 3), GUARD)
    for out in good.T, good[None], good.astype(np.float32), good.astype(int), LAYOUTS["read-only"](good):
        with pytest.raises((TypeError, ValueError), match="out"):
            function(np.ones((2, 3)), out=out)
        assert (out == GUARD).all()
    with pytest.raises(TypeError, match="out"):
        function([1.0], out=[0.0])


class Unviewable:
    def __array__(self, dtype=None, copy=None):
        raise RuntimeError("requires grad")


@each_function
@pytest.mark.parametrize(
    ("x", "message"),
    [
        (np.ones(2, complex), "complex.*real"),
        (["1", "2"], "text.*astype"),
        (np.array([1, "2"], object), "text.*astype"),
        (np.ma.masked_equal([1.0, 2.0], 1), "masked.*filled"),
        (scipy.sparse.eye_array(2), "sparse.*toarray"),
        (Unviewable(), "requires grad.*detach"),
    ],
)
def test_what_is_not_real_numbers(function, x, message):
    with pytest.raises(TypeError, match=message):
        function(x)


def test_tensors():
    torch = pytest.importorskip("torch")
    x = torch.linspace(-3, 3, 12).reshape(3, 4)
    assert_array_equal(softmax(x), softmax(x.numpy()), strict=True)
    for hidden in x.bfloat16(), x.clone().requires_grad_():
        with pytest.raises(TypeError, match="detach"):
            softmax(hidden)


@each_function
@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int8])
@pytest.mark.parametrize("layout", ["contiguous", "transposed", "reversed"])
@pytest.mark.parametrize("axis", [0, 1, (0, 2), None])
def test_only_the_output_grows(function, dtype, layout, axis):
    growth = memory_growth(function, lambda rows: (LAYOUTS[layout](np.zeros((rows, 2, 2), dtype)), axis))
    # A line passes whole through a buffer if the output cannot hold it as the kernel needs it.
    is_buffered = function is not logsumexp and axis != 1 and (dtype is np.float16 or axis == (0, 2))
    assert growth < NO_GROWTH + is_buffered * 2**18 * 4 * 8


def test_a_long_float32_line_is_summed_accurately(rng):
    x = rng.uniform(-1, 0, 2**22).astype(np.float32)
    check(softmax, softmax(x), x)


def test_more_than_2_to_the_31_elements():
    try:
        x = np.zeros((2**15 + 1, 2**16), np.float32)  # pages that are never written cost no memory
    except MemoryError:
        pytest.skip("cannot reserve the address space")
    x[-1, -1] = 22
    assert_allclose(logsumexp(x, None), math.log(x.size - 1 + math.exp(22)), rtol=2e-7)


@pytest.mark.parametrize("shape", [(1, 70_001, 1), (2, 30_001, 3), (3, 2001, 37), (1, 1500, 129)], ids=str)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("change", ["plain", "shifted", "masked", "confident", "nan", "inf", "empty"])
def test_lines_cut_into_pieces(shape, dtype, change, rng):
    x = rng.normal(size=shape).astype(dtype) + 1000 * (change == "shifted")
    x[0, : shape[1] * 2 // 3, 0] = -np.inf if change == "masked" else x[0, 0, 0]
    x[0, -5, 0] = {"confident": 80, "nan": np.nan, "inf": np.inf}.get(change, x[0, -5, 0])
    x[0, :, 0] = -np.inf if change == "empty" else x[0, :, 0]
    lines = np.ascontiguousarray(np.tile(np.moveaxis(x, 1, -1), (8, 1, 1)), float)  # too many to be cut
    for function in softmax, log_softmax, logsumexp:
        expected = function(lines, temperature=2.0)[: shape[0]]
        expected = np.moveaxis(expected, -1, 1) if expected.ndim == 3 else expected
        np.testing.assert_allclose(function(x, 1, temperature=2.0), expected, rtol=40 * np.finfo(dtype).eps)


def test_every_float16_is_read_and_rounded_as_numpy_would():
    x = np.tile(np.arange(2**16, dtype=np.uint16).view(np.float16), 2)[:-3]
    for function in sigmoid, log_sigmoid, logit:
        np.testing.assert_array_equal(function(x), function(x.astype(np.float32)).astype(np.float16))
    largest = np.full((1, 40), 65504, np.float16)
    assert logsumexp(largest, temperature=4.0) == 65504
    assert logsumexp(largest, temperature=5.0) == np.inf


@pytest.mark.parametrize("dtype", ["float16", "float32", ">f8", "int8"])
@pytest.mark.parametrize("view", [np.s_[:, :, ::2], np.s_[::-1], np.s_[:, 1:], np.s_[..., ::-1]], ids=str)
def test_large_views_are_as_their_copies(dtype, view, rng):
    x = (3 * rng.normal(size=(9, 301, 131))).astype(dtype)[view]
    np.testing.assert_array_equal(sigmoid(x), sigmoid(x.copy()))
    np.testing.assert_allclose(softmax(x), softmax(x.copy()), rtol=1e-6)


@pytest.mark.parametrize("function", [softmax, log_softmax, sigmoid])
@pytest.mark.parametrize("layout", ["contiguous", "transposed", "rolled", "padded", "strided"])
@pytest.mark.parametrize("shape", [(4, 5, 3), (40, 50, 3), (40, 50, 30)])
def test_a_result_lies_in_memory_as_its_input_does(function, layout, shape, rng):
    x = LAYOUTS[layout](rng.normal(size=shape))
    assert function(x).strides == np.empty_like(x).strides


@pytest.mark.parametrize("function", [softmax, log_softmax])
@pytest.mark.parametrize("length", [2**18 + 1, 2**19 + 3, 700_001])
@pytest.mark.parametrize("odd", [0, 90, inf, -inf, nan])
def test_a_long_line_into_a_strided_out(function, length, odd, rng):
    x = rng.normal(1000, 3, (2, length))
    x[0, [5, -1]] += odd
    out = LAYOUTS["strided"](x)
    assert_allclose(function(out, out=out), function(x), rtol=1e-14)


@pytest.mark.parametrize("function", [softmax, log_softmax, logsumexp])
def test_a_long_line_is_never_buffered_whole(function):
    def halves(rows):
        return (np.zeros(4 * rows, np.float16),)

    assert memory_growth(function, halves) < NO_GROWTH
    assert memory_growth(lambda x: function(x.reshape(2, 2, -1), (0, 2)), halves) < NO_GROWTH
