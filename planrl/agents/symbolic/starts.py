"""A set of the observations with which episodes have begun, by key, that kernels can ask.

Where a caller of `act` does not say that an episode begins, such an observation is the sign of a
reset. The set has a fixed size, since starts may never recur.
"""

import numpy as np

from planrl.jit import IntTable, kernel

_KEY, _USE = range(2)
_ROWS = 1021
_IN_USE = 1 << 62  # as saved files have it
_MOST_PROBES = 16


def make_starts() -> IntTable:
    """Return an empty set. Once it is nearly full, further starts go unnoticed."""
    return np.zeros((_ROWS, 2), np.int64)


@kernel
def note_start(starts: IntTable, key: int) -> None:
    row = starts[_row_of(starts, key)]
    if not row[_USE]:
        row[_KEY], row[_USE] = key, _IN_USE


@kernel
def is_start(starts: IntTable, key: int) -> bool:
    row = starts[_row_of(starts, key)]
    return bool(row[_USE] and row[_KEY] == key)


@kernel
def _row_of(starts: IntTable, key: int) -> int:
    """Probe linearly for the key or a free row. If there is neither, return one that is taken."""
    row = key % _ROWS
    for _ in range(_MOST_PROBES):
        if not starts[row, _USE] or starts[row, _KEY] == key:
            break
        row = (row + 1) % _ROWS
    return row
