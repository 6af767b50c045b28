"""exp and log for the kernels' inner loops, accurate to a few units in the last place.

numba calls the C library once per number. These have no call and no branch, so LLVM can run them
on several numbers at once. The series are summed as trees (Estrin), so few steps wait for others.
"""

import math

import numpy as np

from pgmgnn.runtime.compiled import inlined

_LN2_HIGH = 0.6931471803691238
_LN2_LOW = 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # adding this leaves the nearest integer in a float's low bits
_SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(14))
_ATANH_SERIES = tuple(2 / power for power in range(1, 20, 2))


@inlined
def exp_of_negative(x: float) -> float:
    """For x <= 0, -inf included. A result under 1e-307 becomes 0."""
    rounded = np.float64(x * (1 / math.log(2)) + _ROUNDER)
    twos = rounded - _ROUNDER
    rest = x - twos * _LN2_HIGH - twos * _LN2_LOW
    c = _EXP_SERIES
    square = rest * rest
    fourth = square * square
    low = (c[2] + c[3] * rest) + square * (c[4] + c[5] * rest)
    middle = (c[6] + c[7] * rest) + square * (c[8] + c[9] * rest)
    high = (c[10] + c[11] * rest) + square * (c[12] + c[13] * rest)
    series = 1 + (rest + square * (low + fourth * (middle + fourth * high)))
    scale = np.int64((rounded.view(np.int64) + 1023) << 52).view(np.float64)
    return series * scale if x > -707 else 0.0


@inlined
def log_of_positive(x: float) -> float:
    """For finite x above 1e-307. Below that the result is finite, and meaningless."""
    bits = np.float64(x).view(np.int64)
    twos = (bits - _SQRT_HALF_BITS) >> 52
    mantissa = np.int64(bits - (twos << 52)).view(np.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    c = _ATANH_SERIES
    square = ratio * ratio
    fourth = square * square
    eighth = fourth * fourth
    low = (c[0] + c[1] * square) + fourth * (c[2] + c[3] * square)
    middle = (c[4] + c[5] * square) + fourth * (c[6] + c[7] * square)
    series = low + eighth * (middle + eighth * (c[8] + c[9] * square))
    return twos * math.log(2) + series * ratio
