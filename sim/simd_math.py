"""Float32 functions on lanes, good to a few parts in a million. They avoid the C library, which differs by machine."""

import math

import numpy as np

from .compiling import step
from .lanes import Lanes, bits_as, fma, lanes

LOG2_E = 1 / math.log(2)
_ROUNDER = 1.5 * 2**23  # adding it leaves a float32's nearest integer in the low bits


@step
def exp2(x: Lanes) -> Lanes:
    """Two to a power, which is held within ±100."""
    x = min(max(x, -100.0), 100.0)
    whole = x + _ROUNDER
    part = x - (whole - _ROUNDER)
    power = fma(fma(fma(fma(part, 0.009582853, 0.055906425), part, 0.24024099), part, 0.69312419), part, 1.0)
    return bits_as(bits_as(power, np.int32) + (bits_as(whole, np.int32) << 23), np.float32)


@step
def log2(x: Lanes) -> Lanes:
    """The logarithm of a positive number. Zero gives -127."""
    shifted = bits_as(x, np.int32) + (0x3F800000 - 0x3F3504F3)  # so that the mantissa lies between √½ and √2
    mantissa = bits_as((shifted & 0x7FFFFF) + 0x3F3504F3, np.float32)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    series = fma(fma(fma(square, 1 / 7, 1 / 5), square, 1 / 3), square, 1.0)
    return fma(ratio * (2 * LOG2_E), series, lanes((shifted >> 23) - 127, np.float32))


@step
def logistic2(x: Lanes) -> Lanes:
    """The logistic function of -x·ln 2. The hottest loops fold that factor into their coefficients."""
    return 1.0 / (1.0 + exp2(x))


@step
def circle(turn: Lanes) -> tuple[Lanes, Lanes]:
    """The cosine and sine of a share of a full turn, between -½ and ½."""
    half = turn * math.pi
    x = half * half
    sine = half * fma(fma(fma(fma(x, 2.6019e-6, -1.9807419e-4), x, 8.3330255e-3), x, -0.16666657), x, 1.0)
    cosine = fma(fma(fma(fma(x, 2.31539e-5, -1.3853704e-3), x, 4.1663585e-2), x, -0.49999905), x, 1.0)
    return fma(sine * sine, -2.0, 1.0), 2.0 * sine * cosine


@step
def clip(x: Lanes, low: float, high: float) -> Lanes:
    return min(max(x, low), high)
