"""Tells `act` that a new episode has begun, when nothing else can.

`act` never sees an episode's last observation. If the next episode has the same goal, and the last
operator's invariant holds at its start, that operator would simply run on. So the learner notes the
atoms with which episodes begin, and which schemas it has seen running through each such state.
Under any other schema, those atoms mean a new episode.
"""

import numpy as np

from planrl.agents.symbolic.perception import Perception, atoms_key
from planrl.jit import IntTable, kernel

_KEY, _SCHEMAS = range(2)  # the latter as bits
_ROWS = 509
_BITS = 62
_IN_USE = 1 << _BITS


def make_starts() -> IntTable:
    """Return an empty table. A start whose row is taken goes unnoticed."""
    return np.zeros((_ROWS, 2), np.int64)


@kernel
def _row(starts: IntTable, perception: Perception, adding: bool) -> int:
    key = atoms_key(perception, perception.atoms)
    row = key % _ROWS
    if adding and not starts[row, _SCHEMAS]:
        starts[row, _KEY], starts[row, _SCHEMAS] = key, _IN_USE
    return row if starts[row, _SCHEMAS] and starts[row, _KEY] == key else -1


@kernel
def note_start(starts: IntTable, perception: Perception) -> None:
    _row(starts, perception, True)


@kernel
def note_running(starts: IntTable, perception: Perception, operator: int) -> None:
    row = _row(starts, perception, False)
    if row >= 0:
        starts[row, _SCHEMAS] |= 1 << perception.operators.schemas[operator] % _BITS


@kernel
def begins_again(starts: IntTable, perception: Perception, operator: int) -> bool:
    row = _row(starts, perception, False)
    schema_bit = 1 << perception.operators.schemas[operator] % _BITS
    return row >= 0 and not starts[row, _SCHEMAS] & schema_bit
