"""Stable keys for the Python values that observations and abstractions are made of."""

import array
import contextlib
import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from planrl.jit.hashing import bytes_key, extend_key, text_key

_text_key = functools.lru_cache(4096)(text_key)

# Past this, a float cannot tell neighbouring integers apart.
_EXACT = 2**53


def value_key(value: Any) -> int:
    """Return a key that equal values share, whether they are NumPy's types or Python's."""
    if isinstance(value, int | np.integer | np.bool_):
        number = int(value)
        fits = -(2**63) <= number < 2**64
        return (number + 2**63) % 2**64 - 2**63 if fits else text_key(hex(number))
    if isinstance(value, np.ndarray):
        kind = value.dtype.kind
        if value.ndim == 0 or kind not in "biuf":
            return value_key(value.tolist())
        if kind != "f" and value.itemsize == 8 and not _are_exact(value):
            return items_key(value.size, value.flat)
        # Adding 0.0 gives one type, and turns -0.0 into 0.0.
        return bytes_key((value + np.float64(0.0)).tobytes())
    if isinstance(value, tuple | list):
        with contextlib.suppress(TypeError, OverflowError):
            numbers = array.array("d", value)
            if not numbers or -_EXACT < min(numbers) <= max(numbers) < _EXACT:
                return bytes_key(numbers.tobytes())
        return items_key(len(value), value)
    if isinstance(value, float | np.floating):
        return value_key(int(value)) if value.is_integer() else _text_key(float(value).hex())
    if isinstance(value, Mapping):
        return value_key(set(map(value_key, value.items())))
    if isinstance(value, set | frozenset):
        return items_key(0, sorted(map(value_key, value)))
    return _text_key(str(value))


def _are_exact(integers: NDArray[Any]) -> bool:
    return bool(integers.min(initial=0) > -_EXACT and integers.max(initial=0) < _EXACT)


def items_key(key: int, items: Iterable[Any]) -> int:
    """Extend `key` by each item's key in turn."""
    for item in items:
        key = extend_key(key, value_key(item))
    return key


def never_recurs(value: Any) -> bool:
    """Whether `value` is unlikely ever to be met again: it has a fraction, or an object that
    is known only by its address.
    """
    if isinstance(value, Mapping):
        return never_recurs(list(value.values()))
    if isinstance(value, tuple | list):
        return any(map(never_recurs, value))
    if isinstance(value, float | np.floating | np.ndarray):
        numbers = np.asarray(value)
        return numbers.dtype.kind == "f" and bool(np.any(numbers != np.round(numbers)))
    return isinstance(value, Iterator) or repr(value) == object.__repr__(value)
