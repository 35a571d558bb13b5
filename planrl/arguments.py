"""Checks of numeric arguments, made once at the boundary since kernels check nothing."""

import math
import numbers
from typing import Any, cast

from planrl.errors import InputError

_LARGEST_COUNT = 2**63 - 1


def check_int(name: str, value: Any, least: int = 0, most: float = _LARGEST_COUNT) -> int:
    """Return `value` as an int, or say what is wrong with the argument called `name`."""
    if type(value) is int and least <= value <= most:  # the tests below take a microsecond
        return value
    if not isinstance(value, numbers.Real) or value % 1 != 0 or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, found {value!r}")
    exact = math.floor(cast(float, value))
    if exact > most:
        raise InputError(f"{name} must be at most {most:,}, found {value!r}")
    return exact


def check_float(name: str, value: Any, least: float = -math.inf, most: float = math.inf) -> float:
    """Return `value` as a finite float, or say what is wrong with the argument called `name`."""
    if isinstance(value, numbers.Real) and math.isfinite(value) and least <= float(value) <= most:
        return float(value)
    bounded = math.isfinite(least) or math.isfinite(most)
    expected = f"a number from {least:g} to {most:g}" if bounded else "a finite number"
    raise InputError(f"{name} must be {expected}, found {value!r}")
