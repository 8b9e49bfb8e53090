"""exp, log and their relatives, on vectors or scalars. The tests assert each stated error bound."""

import math
from functools import reduce
from typing import NamedTuple

from .simd import (
    Value,
    Variable,
    absolute,
    any_lane,
    as_float,
    as_integer,
    emitter,
    fma,
    like,
    maximum,
    minimum,
    when,
    where,
)


class _Format(NamedTuple):
    mantissa_bits: int
    bias: int
    ln2_high: float  # short enough that its product with any exponent is exact
    ln2_low: float
    exp_series: tuple[float, ...]  # minimax for (exp(r) - 1) / r, |r| <= ln(2) / 2
    log_series: tuple[float, ...]  # minimax for (2 atanh(s) - 2 s) / s**3 in s**2, |s| <= 1 / 3


_FORMATS = {
    32: _Format(
        23, 127, 0.693359375, -2.1219444005469057e-4,
        (0.9999997448523797, 0.4999918973905978, 0.16667587565866615, 0.04189403892304449,
         0.008291224497655092),
        (0.6666642606197541, 0.4002109770287922, 0.28007582921028734, 0.2798755990971957),
    ),
    64: _Format(
        52, 1023, 0.6931471803691238, 1.9082149292705877e-10,
        (1.0, 0.500000000000001, 0.16666666666666288, 0.04166666666653343, 0.008333333333529726,
         0.0013888888942710019, 0.00019841269458017638, 2.480149406316124e-05, 2.7557618908687996e-06,
         2.7629908097948905e-07, 2.4991559597851337e-08),
        (0.6666666666666642, 0.4000000000012446, 0.28571428551334266, 0.22222223781125724,
         0.1818174985764845, 0.15386445202683727, 0.133023577033499, 0.12095927799116253,
         0.08381601354689258, 0.1694620213088052),
    ),
}  # fmt: skip


def _polynomial(x: Value, coefficients: tuple[float, ...]) -> Value:
    """By Horner's rule; for many terms in x**2, which halves the chain of steps that wait for each other."""
    terms = [like(coefficient, x) for coefficient in coefficients]
    if len(terms) > 6:
        terms, x = [fma(odd, x, even) for even, odd in zip(terms[::2], terms[1::2], strict=True)], x * x
    return reduce(lambda result, term: fma(result, x, term), terms[::-1])


@emitter
def exp(x: Value) -> Value:
    """Within 4 ulp for x <= 0, or NaN. Results under half the smallest normal float are exactly 0."""
    form = _FORMATS[x.bits]
    x = maximum(-form.bias * math.log(2), x)
    # Adding this rounds to an integer, and leaves the biased exponent of 2**n in the lowest bits.
    rounder = 1.5 * 2**form.mantissa_bits + form.bias
    rounded = fma(x, 1 / math.log(2), rounder)
    n = rounded - rounder
    r = fma(n, -form.ln2_low, fma(n, -form.ln2_high, x))
    return _polynomial(r, (1, *form.exp_series)) * as_float(as_integer(rounded) << form.mantissa_bits)


def _log1p_near_zero(x: Value) -> Value:
    """log(1 + x) = 2 atanh(s) with s = x / (2 + x), for -1/2 <= x <= 1."""
    s = x / (2 + x)
    # 2 s = x - s x, which leaves the leading term free of rounding error.
    return fma(s, fma(s * s, _polynomial(s * s, _FORMATS[x.bits].log_series), -x), x)


def _log_of_sum(offset: Value | float, x: Value) -> Value:
    """log(offset + x) for an offset of 0 or 1, without losing what the sum rounds away."""
    form = _FORMATS[x.bits]
    total = offset + x
    normal, lost, shift = Variable(total), Variable(x - (total - offset)), Variable(like(0, x))
    tiny, huge = total < 2.0 ** (1 - form.bias), total > 2.0**64
    with when(any_lane(tiny | huge), likely=False):
        # Move both ends of the range inwards, to where the power of 2 and its inverse are normal floats.
        normal.value = where(tiny, total * 2.0**64, where(huge, total * 2.0**-64, total))
        lost.value = where(huge, 0, lost.value)
        shift.value = where(tiny, like(64, x), where(huge, -64, shift.value))
        shift.value = where(total == math.inf, -total, shift.value)
        shift.value = where(total == 0, math.inf, where(total < 0, math.nan, shift.value))
        normal.value = where((total <= 0) | (total == math.inf), 1, normal.value)
    # Split into 2**exponent * mantissa, with the mantissa from 3/4 to 3/2.
    bits, one = as_integer(normal.value), as_integer(like(1, x))
    power = (bits + (1 << (form.mantissa_bits - 1))) & -(1 << form.mantissa_bits)
    whole = like(2.0**form.mantissa_bits, x)
    exponent = as_float((power >> form.mantissa_bits) | as_integer(whole)) - (whole + form.bias) - shift.value
    fraction = fma(lost.value, as_float(2 * one - power), as_float(bits - power + one) - 1)
    return fma(exponent, math.log(2), _log1p_near_zero(fraction))


@emitter
def log(x: Value) -> Value:
    """Within 4 ulp for every x."""
    return _log_of_sum(0, x)


@emitter
def log1p(x: Value) -> Value:
    """Within 4 ulp for every x."""
    return _log_of_sum(1, x)


@emitter
def sigmoid_pair(x: Value) -> tuple[Value, Value]:
    """sigmoid(x) and sigmoid(-x), each within 4 ulp."""
    small = exp(-absolute(x))
    return where(x < 0, small, 1) / (1 + small), where(x < 0, 1, small) / (1 + small)


@emitter
def softplus_pair(x: Value) -> tuple[Value, Value]:
    """log(1 + exp(x)) and log(1 + exp(-x)), each within 4 ulp."""
    excess = _log1p_near_zero(exp(-absolute(x)))
    return maximum(0, x) + excess, excess - minimum(0, x)


@emitter
def logit(p: Value) -> Value:
    """log(p / (1 - p)), within 4 ulp. From 1/4 up it is log1p((2 p - 1) / (1 - p)), whose top is exact."""
    upper = p >= 0.25
    return _log_of_sum(where(upper, like(1, p), 0), where(upper, fma(p, 2, -1), p) / (1 - p))
