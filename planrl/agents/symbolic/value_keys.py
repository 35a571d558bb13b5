"""Stable keys for the Python values that observations and abstractions are made of."""

import functools
import hashlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from planrl.jit.hashing import extend_key, text_key

_text_key = functools.lru_cache(4096)(text_key)


def value_key(value: Any) -> int:
    """Return a key that equal values share, whether they are NumPy's types or Python's."""
    if isinstance(value, int | np.integer | np.bool_):
        return (int(value) + 2**63) % 2**64 - 2**63
    if isinstance(value, tuple | list):
        return items_key(len(value), value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        # Adding 0.0 gives one type, and turns -0.0 into 0.0.
        digest = hashlib.blake2b((value + np.float64(0.0)).tobytes(), digest_size=8).digest()
        return int.from_bytes(digest, "little", signed=True)
    if isinstance(value, float | np.floating):
        return value_key(int(value)) if value.is_integer() else _text_key(float(value).hex())
    if isinstance(value, Mapping):
        return value_key(set(map(value_key, value.items())))
    if isinstance(value, set | frozenset):
        return value_key(sorted(map(value_key, value)))
    return _text_key(str(value))


def items_key(key: int, items: Iterable[Any]) -> int:
    """Extend `key` by each item's key in turn."""
    for item in items:
        key = extend_key(key, value_key(item))
    return key


def has_fraction(value: Any) -> bool:
    """Whether any number in `value` is not whole, and so is unlikely ever to be met again."""
    if isinstance(value, Mapping):
        return has_fraction(list(value.values()))
    if isinstance(value, tuple | list):
        return any(map(has_fraction, value))
    if isinstance(value, float | np.floating | np.ndarray):
        array = np.asarray(value)
        return array.dtype.kind == "f" and bool(np.any(array != np.round(array)))
    return False
