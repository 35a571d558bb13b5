"""Tells `act` that a new episode has begun, when nothing else can.

`act` never sees an episode's last observation. If nothing at the next one's start ends the subtask
that was running, it would simply run on. So a learner notes the keys of the states in which
episodes begin.
"""

import numpy as np

from planrl.jit import IntTable, kernel

_KEY, _USE = range(2)
_ROWS = 1021
_IN_USE = 1 << 62  # as saved files have it


def make_starts() -> IntTable:
    """Return an empty table. A start whose row is taken goes unnoticed."""
    return np.zeros((_ROWS, 2), np.int64)


@kernel
def note_start(starts: IntTable, key: int) -> None:
    row = starts[key % _ROWS]
    if not row[_USE]:
        row[_KEY], row[_USE] = key, _IN_USE


@kernel
def is_start(starts: IntTable, key: int) -> bool:
    row = starts[key % _ROWS]
    return bool(row[_USE] and row[_KEY] == key)
