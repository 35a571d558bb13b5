"""Sine and cosine that inline into a kernel, where the C library's cost a call and branches."""

import math

import numpy as np

from planrl.jit.cache import kernel

# Taylor series in x^2. On [-pi/2, pi/2] the first term left out is below 2e-17.
_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(11))
_COSINE = tuple((-1) ** n / math.factorial(2 * n) for n in range(11))
_PI_REMAINDER = 1.2246467991473532e-16  # pi - math.pi


@kernel(forceinline=True, fastmath={"contract"})
def sin_cos(angle: float) -> tuple[float, float]:
    """Return the sine and cosine of an angle within two turns of zero, to 1e-15."""
    half_turns = np.rint(angle * (1 / math.pi))
    rest = angle - half_turns * math.pi - half_turns * _PI_REMAINDER
    sign = 1.0 - 2.0 * abs(half_turns - 2.0 * np.rint(0.5 * half_turns))
    square = rest * rest
    return sign * rest * _series(_SINE, square), sign * _series(_COSINE, square)


@kernel(forceinline=True, fastmath={"contract"})
def small_sin_cos(angle: float) -> tuple[float, float]:
    """As `sin_cos` in half the time, for an angle within half a radian of zero."""
    square = angle * angle
    return angle * _short_series(_SINE, square), _short_series(_COSINE, square)


@kernel(forceinline=True, fastmath={"contract"})
def _short_series(c: tuple[float, ...], x: float) -> float:
    x2 = x * x
    low = (c[0] + c[1] * x) + (c[2] + c[3] * x) * x2
    return low + ((c[4] + c[5] * x) + c[6] * x2) * (x2 * x2)


@kernel(forceinline=True, fastmath={"contract"})
def _series(c: tuple[float, ...], x: float) -> float:
    """Sum c[n] x^n by Estrin's scheme, whose products do not wait for one another."""
    x2 = x * x
    x4 = x2 * x2
    low = (c[0] + c[1] * x) + (c[2] + c[3] * x) * x2
    middle = (c[4] + c[5] * x) + (c[6] + c[7] * x) * x2
    high = (c[8] + c[9] * x) + c[10] * x2
    return (low + middle * x4) + high * (x4 * x4)
