"""Tells `act` that a new episode has begun, when nothing else can.

`act` never sees an episode's last observation. If nothing at the next one's start ends the subtask
that was running, it would simply run on. So a learner notes the keys of the states in which
episodes begin, and may note which kinds of subtask it has seen running through each. Under any
other kind, such a state means a new episode.
"""

import numpy as np

from planrl.jit import IntTable, kernel

_KEY, _KINDS = range(2)  # the latter as bits
_ROWS = 1021
_BITS = 62
_IN_USE = 1 << _BITS


def make_starts() -> IntTable:
    """Return an empty table. A start whose row is taken goes unnoticed."""
    return np.zeros((_ROWS, 2), np.int64)


@kernel
def note_start(starts: IntTable, key: int) -> None:
    row = starts[key % _ROWS]
    if not row[_KINDS]:
        row[_KEY], row[_KINDS] = key, _IN_USE


@kernel
def note_running(starts: IntTable, key: int, kind: int) -> None:
    if begins_again(starts, key, kind):
        starts[key % _ROWS, _KINDS] |= 1 << kind % _BITS


@kernel
def begins_again(starts: IntTable, key: int, kind: int) -> bool:
    row = starts[key % _ROWS]
    return bool(row[_KINDS] and row[_KEY] == key and not row[_KINDS] & 1 << kind % _BITS)
