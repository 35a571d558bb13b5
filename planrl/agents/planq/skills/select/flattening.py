"""Any observation, or what a view returns, as a flat list of integer variables with names."""

import contextlib
import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from planrl.agents.symbolic.value_keys import value_key
from planrl.jit import Ints

# The entries of a larger array are joined, in runs of neighbours, into this many variables.
MOST_PER_ARRAY = 256


def flatten(value: Any) -> Ints:
    """Whole numbers stay as they are, a fraction gives its bits, and anything else its key."""
    if (array := _as_numbers(value)) is None:
        parts = [flatten(part) for _, part in _parts(value)]
        return np.concatenate(parts) if parts else np.array([value_key(value)])
    array = array.ravel()
    if array.dtype.kind == "f":
        array = array.astype(np.float64)
        whole = (array == np.rint(array)) & (np.abs(array) < 2**53)
        array = np.where(whole, np.where(whole, array, 0).astype(np.int64), array.view(np.int64))
    if len(array) <= MOST_PER_ARRAY:
        return array.astype(np.int64)
    starts, factors = _runs(len(array))
    return np.add.reduceat(array.astype(np.int64) * factors, starts)


def names_of(value: Any, name: str) -> list[str]:
    """Name the variables that `flatten` gives, as Python would index a value called `name`."""
    if (array := _as_numbers(value)) is None:
        names = [each for key, part in _parts(value) for each in names_of(part, name + key)]
        return names or [name]
    if array.size > MOST_PER_ARRAY:
        starts = _runs(array.size)[0].tolist()
        ends = [*starts[1:], array.size]
        return [f"{name}.flat[{start}:{end}]" for start, end in zip(starts, ends, strict=True)]
    if array.ndim == 1 and hasattr(value, "_fields"):
        return [f"{name}.{field}" for field in value._fields]
    return [f"{name}{list(index) or ''}" for index in np.ndindex(array.shape)]


def _as_numbers(value: Any) -> NDArray[Any] | None:
    # NumPy refuses parts of unlike shapes.
    with contextlib.suppress(ValueError):
        if (array := np.asarray(value)).dtype.kind in "biuf":
            return array
    return None


def _parts(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        yield from ((f"[{key!r}]", value[key]) for key in sorted(value, key=str))
    elif isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim):
        fields = [f".{field}" for field in getattr(value, "_fields", ())]
        yield from zip(fields or [f"[{index}]" for index in range(len(value))], value, strict=True)


@functools.lru_cache(16)
def _runs(size: int) -> tuple[Ints, Ints]:
    """Return where each run starts, and factors that make its sum a key, which is saved."""
    factors = np.cumprod(np.full(size, 0x9E3779B97F4A7C15, np.uint64)).view(np.int64)
    return np.arange(MOST_PER_ARRAY) * size // MOST_PER_ARRAY, factors
