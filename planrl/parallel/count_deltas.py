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


class _TrackedCounts(Struct):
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
        self._amounts = _TrackedCounts(
            tallies=tallies, sent=tallies.own.copy(), ranking=self.ranking, fit=self._fit
        )
        self.ranking.resize(len(tallies.own))
        self.changes.drain()

    def encode_sync(self, max_entries: int) -> FloatTable:
        return _unsent(self._amounts, max_entries)

    def apply_merged(self, merged: FloatTable, own_offer: FloatTable) -> None:
        _add(self._amounts, merged, 1.0)
        _add(self._amounts, own_offer, -1.0)

    def slots_of(self, rows: FloatTable) -> Ints:
        return _slots(self._amounts, rows)

    def encode_broadcast(self, max_entries: int) -> FloatTable:
        return self.encode_sync(max_entries)

    def apply_broadcast(self, rows: FloatTable) -> None:
        _add(self._amounts, rows, 1.0)

    def shared(self) -> Floats:
        self._fit()
        return self._amounts.sent[: len(self._amounts.tallies)]

    def _fit(self) -> None:
        """Catch up with a table that has grown."""
        table, capacity = self._amounts, len(self._amounts.tallies.own)
        if len(table.sent) < capacity:
            table.sent = resized(table.sent, capacity)
            self.ranking.resize(capacity)


@kernel(allocates=True)
def _unsent(table: _TrackedCounts, max_entries: int) -> FloatTable:
    tallies, journal = table.tallies, table.tallies.changes
    if len(table.sent) < len(tallies.own):
        table.fit()
    slots = journal.slots[: journal.length]
    journal.length = 0
    for slot in slots:
        journal.listed[slot] = False
        if max_entries != EVERYTHING:
            known = table.sent[slot, 0] + tallies.others[slot, 0]
            push(table.ranking, slot, (tallies.own[slot, 0] - table.sent[slot, 0]) / (known + 0.5))
    if max_entries != EVERYTHING:
        slots = take_highest(table.ranking, max_entries)

    width = tallies.events.shape[1]
    rows = np.empty((len(slots), width + table.sent.shape[1]))
    keys = rows.view(np.int64)
    for row, slot in enumerate(slots):
        for column in range(width):
            keys[row, column] = tallies.events[slot, column]
        for column in range(table.sent.shape[1]):
            rows[row, width + column] = tallies.own[slot, column] - table.sent[slot, column]
            table.sent[slot, column] = tallies.own[slot, column]
    return rows


@kernel(allocates=True)
def _slots(table: _TrackedCounts, rows: FloatTable) -> Ints:
    events, width = rows.view(np.int64), table.tallies.events.shape[1]
    slots = np.empty(len(rows), np.int64)
    for row in range(len(rows)):
        slots[row] = row_of(table.tallies, events[row, :width])
    if len(table.sent) < len(table.tallies.own):
        table.fit()
    return slots


@kernel(allocates=True)
def _add(table: _TrackedCounts, rows: FloatTable, sign: float) -> None:
    slots = _slots(table, rows)
    others, width = table.tallies.others, table.tallies.events.shape[1]
    for row, slot in enumerate(slots):
        for column in range(others.shape[1]):
            others[slot, column] += sign * rows[row, width + column]
        note(table.tallies.arrivals, slot)
