"""Tracks which entries of one table have changed since they were last sent.

A tracker turns changes into rows for a message, and rows from a message into changes. A row is a
key of one or more integers, stored bit for bit among floats, and then what is said about that key.
An *offer* is the rows that one agent brings to a synchronous merge, or the fold of several such.
"""

from abc import ABC, abstractmethod

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.keys import Journal
from planrl.jit import Floats, FloatTable, Ints
from planrl.parallel.bucket_queue import BucketQueue
from planrl.parallel.merge import fold

EVERYTHING = -1
"""As a message size: every change, however small."""


class DeltaTracker(ABC):
    """Every method costs time in proportion to the entries that changed or arrived."""

    changes: Journal
    ranking: BucketQueue
    statistics: Ints
    """How `merge.fold` combines the columns after the key."""
    needs_learning: bool
    """Whether the agent must go on learning after a merge. Selected weights do not fit the others
    until it has, so they would spoil the policy of an agent whose budget is spent."""
    _places = np.zeros(0, np.int32)

    @abstractmethod
    def encode_sync(self, max_entries: int) -> FloatTable:
        """Return the `max_entries` largest changes, for a synchronous merge."""

    def entries(self, rows: FloatTable) -> int:
        """Return how many entries an offer holds."""
        return len(rows)

    def lifted(self, offer: FloatTable) -> FloatTable:
        """Return an offer as rows of a key and the `statistics`."""
        return offer

    def combine(self, offers: list[FloatTable]) -> FloatTable:
        """Fold several agents' offers into one, with one row for each key."""
        rows = self.lifted(np.concatenate(offers))
        slots = self.slots_of(rows)
        if len(self._places) < len(self.ranking.buckets):
            self._places = np.zeros(len(self.ranking.buckets), np.int32)
        return fold(rows, slots, self._places, self.statistics)

    def apply_offers(
        self, offers: list[FloatTable], own_offer: FloatTable, max_entries: int
    ) -> int:
        """Take in up to `max_entries` of the whole group's offers, and return their number.

        A single offer has been folded and shortened already.
        """
        merged = offers[0] if len(offers) == 1 else self.shorten(self.combine(offers), max_entries)
        self.apply_merged(merged, own_offer)
        return len(merged)

    @abstractmethod
    def slots_of(self, rows: FloatTable) -> Ints:
        """Return the slots of the rows' keys, adding the new ones to the table."""

    @abstractmethod
    def apply_merged(self, merged: FloatTable, own_offer: FloatTable) -> None:
        """Take in the folded offers of the whole group, given this agent's own."""

    def shorten(self, rows: FloatTable, max_entries: int) -> FloatTable:
        """Cut some folded offers to `max_entries`, if their owners can offer the rest again."""
        return rows

    @abstractmethod
    def encode_broadcast(self, max_entries: int) -> FloatTable:
        """Return the `max_entries` largest changes for a broadcast, and count them as shared."""

    @abstractmethod
    def apply_broadcast(self, rows: FloatTable) -> None:
        """Take in other agents' broadcasts, oldest first."""

    @abstractmethod
    def shared(self) -> Floats:
        """Return a view of what the group is known to hold, with one row for each slot."""

    def compile_kernels(self) -> None:
        """Make an exchange of every kind, so that no clock sees it compile. For a scratch table."""
        own_offer = self.encode_sync(EVERYTHING)
        self.apply_offers([own_offer, own_offer], own_offer, EVERYTHING)
        self.apply_broadcast(self.encode_broadcast(1))

    def state_dict(self) -> NamedArrays:
        """Return what a checkpoint needs besides the agent."""
        shared = self.shared()
        slots, buckets = self.ranking.contents()
        floor = np.array(self.ranking.floor)
        return {"shared": shared, "ranked": slots, "buckets": buckets, "floor": floor}

    def load_state_dict(self, saved: Arrays) -> None:
        """Undo `state_dict`, in a new tracker whose agent has been restored."""
        shared = self.shared()
        shared[...] = saved.take("shared", np.float64, shared.shape)
        slots = saved.take("ranked", np.int64, (None,), below=len(shared))
        self.ranking.refill(slots, saved.take("buckets", np.int64, slots.shape))
        if "floor" in saved:  # format 1 has none
            self.ranking.floor = saved.take("floor", np.int64).item()
