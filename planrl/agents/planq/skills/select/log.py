"""Steps with the values of all their variables, from which a table can be made for any selection.

A list of values is a chain of pieces, each named by its key. The operators that watch one step
differ only in their arguments, which come first, so they share all but the first piece.
"""

import numpy as np

from planrl.agents.keys import find, note
from planrl.agents.knowledge import Tallies, row_of
from planrl.agents.planq.skills.table.transition_model import AMOUNTS
from planrl.jit import Bools, Ints, IntTable, Struct, kernel

# Columns of a step. Its target is the next values, FAILURE or SUCCESS.
SCHEMA, SOURCE, ACTION, TARGET, REMARKS = range(5)
# Bits of the remarks. The invariant was false at the start; or the episode was won by other means,
# and the target is what it would have been otherwise.
INACTIVE, INTERRUPTED = 1, 2
LEADING = len(AMOUNTS)
"""One more amount: how often this operator stood for all those of its schema."""

# Columns of a piece: the key of the next one, how many values there are from here on, and some.
_REST, LENGTH, _VALUES = range(3)
PIECE_SIZE = 8

# From half this many rows on, only a sample of the steps is logged.
MOST_ROWS = 1 << 18
_ABSENT = np.iinfo(np.int64).min


class Log(Struct):
    """Schemas are known by their keys. The steps and the pieces are shared in a group."""

    steps: Tallies
    pieces: Tallies
    # Where operators have begun: (schema, values, operator's key), and then (schema, values,
    # action) of the ending before, or zeros. A plain view has its state's key for the values.
    beginnings: Tallies
    most_rows: int
    piece: Ints  # scratch

    def __init__(self) -> None:
        super().__init__(
            steps=Tallies(event_width=REMARKS + 1, amount_width=LEADING + 1),
            pieces=Tallies(event_width=_VALUES + PIECE_SIZE),
            beginnings=Tallies(event_width=6),
            most_rows=MOST_ROWS,
            piece=np.zeros(_VALUES + PIECE_SIZE),
        )
        self._longest = self._measured = 0

    def longest(self) -> int:
        """Return the length of the longest list."""
        count = len(self.pieces)
        lengths = self.pieces.events[self._measured : count, LENGTH]
        self._longest, self._measured = int(lengths.max(initial=self._longest)), count
        return self._longest

    def values_of(self, keys: Ints) -> tuple[IntTable, Bools]:
        """Return the lists whose pieces have arrived, padded to one length, and which those are."""
        values, lengths = (
            np.full((len(keys), self.longest()), _ABSENT),
            np.zeros(len(keys), np.int64),
        )
        _recall_all(self, keys, values, lengths)
        return np.ascontiguousarray(values[lengths >= 0, : lengths.max(initial=0)]), lengths >= 0


@kernel
def rows_in(log: Log) -> int:
    return log.steps.index.count + log.pieces.index.count + log.beginnings.index.count


@kernel
def remember(log: Log, values: Ints) -> int:
    """Return the key of a list of values, and log it if it is new."""
    pieces, piece, key, end = log.pieces, log.piece, 0, len(values)
    while end or not key:
        start = max(end - PIECE_SIZE, 0)
        piece[_REST], piece[LENGTH] = key, len(values) - start
        for offset in range(PIECE_SIZE):
            piece[_VALUES + offset] = values[start + offset] if start + offset < end else 0
        row = row_of(pieces, piece)
        if pieces.own[row, 0] + pieces.others[row, 0] == 0:
            pieces.own[row, 0] = 1.0
            note(pieces.changes, row)
        key, end = pieces.index.keys[row], start
    return key


@kernel
def recall(log: Log, key: int, values: Ints) -> int:
    """Write out the list with this key. Return its length, or -1 if a piece has yet to arrive."""
    length = 0
    while key:
        row = find(log.pieces.index, key)
        if row < 0:
            return -1
        piece = log.pieces.events[row]
        count = (piece[LENGTH] - 1) % PIECE_SIZE + 1 if piece[LENGTH] else 0
        if length + count > len(values):
            return -1
        for offset in range(count):
            values[length + offset] = piece[_VALUES + offset]
        key, length = piece[_REST], length + count
    return length


@kernel
def _recall_all(log: Log, keys: Ints, values: IntTable, lengths: Ints) -> None:
    for index in range(len(keys)):
        lengths[index] = recall(log, keys[index], values[index])
