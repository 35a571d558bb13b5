"""Tracks which entries of one table have changed since they were last sent.

A tracker turns changes into rows for a message, and rows from a message into changes. A row is a
key of one or more integers, stored bit for bit among floats, and then what is said about that key.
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
    """Whether what arrives is only part of a solution, and spoils a policy that learns no more."""
    _places = np.zeros(0, np.int32)

    @abstractmethod
    def encode_sync(self, most: int) -> FloatTable:
        """Return the `most` largest changes, for a synchronous merge."""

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

    def apply_offers(self, offers: list[FloatTable], offered: FloatTable, most: int) -> int:
        """Take in the offers of the whole group, `most` entries at most, and return their number.

        A single offer has been folded and shortened already. `offered` is this agent's own.
        """
        merged = offers[0] if len(offers) == 1 else self.shorten(self.combine(offers), most)
        self.apply_merged(merged, offered)
        return len(merged)

    @abstractmethod
    def slots_of(self, rows: FloatTable) -> Ints:
        """Return the slots of the rows' keys, adding the new ones to the table."""

    @abstractmethod
    def apply_merged(self, merged: FloatTable, offered: FloatTable) -> None:
        """Take in the folded offers of the whole group, given this agent's own."""

    def shorten(self, rows: FloatTable, most: int) -> FloatTable:
        """Leave out all but `most` of some folded offers, if their owners can offer them again."""
        return rows

    @abstractmethod
    def encode_broadcast(self, most: int) -> FloatTable:
        """Return the `most` largest changes for a broadcast, and count them as shared."""

    @abstractmethod
    def apply_broadcast(self, rows: FloatTable) -> None:
        """Take in other agents' broadcasts, oldest first."""

    @abstractmethod
    def shared(self) -> Floats:
        """Return a view of what the group is known to hold, with one row for each slot."""

    def compile_kernels(self) -> None:
        """Make an exchange of every kind, so that no clock sees it compile. For a scratch table."""
        offered = self.encode_sync(EVERYTHING)
        self.apply_offers([offered, offered], offered, EVERYTHING)
        self.apply_broadcast(self.encode_broadcast(1))

    def state(self) -> NamedArrays:
        """Return what a checkpoint needs besides the agent."""
        shared = self.shared()
        slots, buckets = self.ranking.contents()
        floor = np.array(self.ranking.floor)
        return {"shared": shared, "ranked": slots, "buckets": buckets, "floor": floor}

    def restore(self, saved: Arrays) -> None:
        """Undo `state`, in a new tracker whose agent has been restored."""
        shared = self.shared()
        shared[...] = saved.take("shared", np.float64, shared.shape)
        slots = saved.take("ranked", np.int64, (None,), below=len(shared))
        self.ranking.refill(slots, saved.take("buckets", np.int64, slots.shape))
        if "floor" in saved:  # format 1 has none
            self.ranking.floor = saved.take("floor", np.int64).item()
