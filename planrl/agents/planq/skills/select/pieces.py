"""The lists of values that recorded keys stand for, in tallies that are saved and shared.

A list is a chain of pieces, each named by its key. The operators that record one step differ only
in their arguments, which come first, so they share all but the first piece.
"""

import numpy as np

from planrl.agents.archive import Arrays
from planrl.agents.keys import find, note
from planrl.agents.knowledge import Tallies, row_of
from planrl.agents.saved_fields import check_range
from planrl.jit import Bools, Ints, IntTable, Struct, kernel

# Columns of a piece: the key of the next one, how many values there are from here on, and some.
_REST, _LENGTH, _VALUES = range(3)
_PIECE_SIZE = 8
# A saved list that claims to be longer than this is damaged.
_MAX_LENGTH = 1 << 21
_PADDING = np.iinfo(np.int64).min


class ValueLists(Struct):
    pieces: Tallies
    piece: Ints  # scratch

    def __init__(self) -> None:
        width = _VALUES + _PIECE_SIZE
        super().__init__(pieces=Tallies(event_width=width), piece=np.zeros(width))

    def longest(self) -> int:
        """Return the length of the longest list."""
        return int(self.pieces.events[: len(self.pieces), _LENGTH].max(initial=0))

    def values_of(self, keys: Ints) -> tuple[IntTable, Bools]:
        """Return the lists that are known for some keys, padded to one length, and which are."""
        values = np.full((len(keys), self.longest()), _PADDING)
        lengths = np.zeros(len(keys), np.int64)
        _recall_all(self, keys, values, lengths)
        return np.ascontiguousarray(values[lengths >= 0, : lengths.max(initial=0)]), lengths >= 0

    def check(self, saved: Arrays) -> None:
        """Refuse pieces that were loaded from a damaged file."""
        check_range(saved, "pieces", self.pieces.events[:, _LENGTH], 0, _MAX_LENGTH)


@kernel
def remember(lists: ValueLists, values: Ints) -> int:
    """Return the key of a list of values, and store the list if it is new."""
    pieces, piece, key, end = lists.pieces, lists.piece, 0, len(values)
    while end or not key:
        start = max(end - _PIECE_SIZE, 0)
        piece[_REST], piece[_LENGTH] = key, len(values) - start
        for offset in range(_PIECE_SIZE):
            piece[_VALUES + offset] = values[start + offset] if start + offset < end else 0
        row = row_of(pieces, piece)
        if pieces.own[row, 0] + pieces.others[row, 0] == 0:
            pieces.own[row, 0] = 1.0
            note(pieces.changes, row)
        key, end = pieces.index.keys[row], start
    return key


@kernel
def recall(lists: ValueLists, key: int, values: Ints) -> int:
    """Write out the list with this key and return its length, or -1 if there is none.

    In a group, a list's pieces may arrive later than the steps that name it.
    """
    length = 0
    while True:
        row = find(lists.pieces.index, key)
        if row < 0:
            return -1
        piece = lists.pieces.events[row]
        count = (piece[_LENGTH] - 1) % _PIECE_SIZE + 1 if piece[_LENGTH] else 0
        if length + count > len(values):
            return -1
        for offset in range(count):
            values[length + offset] = piece[_VALUES + offset]
        key, length = piece[_REST], length + count
        if not key:
            return length


@kernel
def _recall_all(lists: ValueLists, keys: Ints, values: IntTable, lengths: Ints) -> None:
    for index in range(len(keys)):
        lengths[index] = recall(lists, keys[index], values[index])
