"""Shares tallies. They are always added, and each amount is sent once, by whoever counted it.

Where a message cannot hold them all, the rows go first that raise the group's count by the largest
factor: an event that nobody has reported matters more than one more of a common one.
"""

from collections.abc import Callable

import numpy as np

from planrl.agents.keys import note
from planrl.agents.knowledge import Tallies, row_of
from planrl.jit import Floats, FloatTable, Ints, Struct, kernel, resized
from planrl.parallel.bucket_queue import BucketQueue, push, take_highest
from planrl.parallel.deltas import EVERYTHING, DeltaTracker
from planrl.parallel.merge import TOTAL


class _Amounts(Struct):
    tallies: Tallies
    sent: FloatTable  # the part of `tallies.own` that the group has
    ranking: BucketQueue
    fit: Callable[[], None]


class CountDeltas(DeltaTracker):
    """What the members of a group start with is taken to be known to all."""

    needs_learning = False

    def __init__(self, tallies: Tallies) -> None:
        self.changes, self.ranking = tallies.changes, BucketQueue()
        self.statistics = np.full(tallies.own.shape[1], TOTAL, np.int64)
        self._amounts = _Amounts(
            tallies=tallies, sent=tallies.own.copy(), ranking=self.ranking, fit=self._fit
        )
        self.ranking.resize(len(tallies.own))
        self.changes.drain()

    def encode_sync(self, most: int) -> FloatTable:
        return _unsent(self._amounts, most)

    def apply_merged(self, merged: FloatTable, offered: FloatTable) -> None:
        _add(self._amounts, merged, 1.0)
        _add(self._amounts, offered, -1.0)

    def slots_of(self, rows: FloatTable) -> Ints:
        return _slots(self._amounts, rows)

    def encode_broadcast(self, most: int) -> FloatTable:
        return self.encode_sync(most)

    def apply_broadcast(self, rows: FloatTable) -> None:
        _add(self._amounts, rows, 1.0)

    def shared(self) -> Floats:
        self._fit()
        return self._amounts.sent[: len(self._amounts.tallies)]

    def _fit(self) -> None:
        """Catch up with a table that has grown."""
        own, capacity = self._amounts, len(self._amounts.tallies.own)
        if len(own.sent) < capacity:
            own.sent = resized(own.sent, capacity)
            self.ranking.resize(capacity)


@kernel(allocates=True)
def _unsent(own: _Amounts, most: int) -> FloatTable:
    tallies, journal = own.tallies, own.tallies.changes
    if len(own.sent) < len(tallies.own):
        own.fit()
    slots = journal.slots[: journal.length]
    journal.length = 0
    for slot in slots:
        journal.listed[slot] = False
        if most != EVERYTHING:
            known = own.sent[slot, 0] + tallies.others[slot, 0]
            push(own.ranking, slot, (tallies.own[slot, 0] - own.sent[slot, 0]) / (known + 0.5))
    if most != EVERYTHING:
        slots = take_highest(own.ranking, most)

    width = tallies.events.shape[1]
    rows = np.empty((len(slots), width + own.sent.shape[1]))
    keys = rows.view(np.int64)
    for row, slot in enumerate(slots):
        for column in range(width):
            keys[row, column] = tallies.events[slot, column]
        for column in range(own.sent.shape[1]):
            rows[row, width + column] = tallies.own[slot, column] - own.sent[slot, column]
            own.sent[slot, column] = tallies.own[slot, column]
    return rows


@kernel(allocates=True)
def _slots(own: _Amounts, rows: FloatTable) -> Ints:
    events, width = rows.view(np.int64), own.tallies.events.shape[1]
    slots = np.empty(len(rows), np.int64)
    for row in range(len(rows)):
        slots[row] = row_of(own.tallies, events[row, :width])
    if len(own.sent) < len(own.tallies.own):
        own.fit()
    return slots


@kernel(allocates=True)
def _add(own: _Amounts, rows: FloatTable, sign: float) -> None:
    slots = _slots(own, rows)
    others, width = own.tallies.others, own.tallies.events.shape[1]
    for row, slot in enumerate(slots):
        for column in range(others.shape[1]):
            others[slot, column] += sign * rows[row, width + column]
        note(own.tallies.arrivals, slot)
