"""Any observation, or what a view returns, as a flat list of integer variables with names."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from planrl.agents.symbolic.value_keys import value_key
from planrl.jit import Floats, Ints, kernel

# The entries of a larger array are joined, in runs of neighbours, into this many variables.
MOST_PER_ARRAY = 256


def flatten(value: Any) -> Ints:
    """Whole numbers stay as they are, a fraction gives its bits, and anything else its key."""
    if (array := _as_numbers(value)) is None:
        parts = [flatten(part) for _, part in _parts(value)]
        return np.concatenate(parts) if parts else np.array([value_key(value)])
    array = array.ravel()
    if array.dtype.kind == "f":
        floats, array = array.astype(np.float64), np.empty(len(array), np.int64)
        write_codes(floats, array)
    if len(array) <= MOST_PER_ARRAY:
        return array.astype(np.int64)
    starts, factors = _runs(len(array))
    return np.add.reduceat(array.astype(np.int64) * factors, starts)


@kernel
def write_codes(numbers: Floats, codes: Ints) -> None:
    """Write each whole number as it is, and each fraction as its bits."""
    for index, number in enumerate(numbers):
        is_whole = abs(number) < 2.0**53 and number == int(number)
        codes[index] = int(number) if is_whole else np.float64(number).view(np.int64)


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
    try:
        array = np.asarray(value)
    except ValueError:  # NumPy refuses parts of unlike shapes.
        return None
    return array if array.dtype.kind in "biuf" else None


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
