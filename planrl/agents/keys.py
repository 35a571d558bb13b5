"""Two structures under every table: slots for 64-bit keys, and a list of the slots that changed."""

import numpy as np

from planrl.jit import Bools, Ints, Struct, kernel, resized


class KeyIndex(Struct):
    """Gives keys the slots 0, 1, 2, ... in order of arrival. Keys must already be well mixed."""

    keys: Ints  # by slot; its length is the capacity
    count: int
    buckets: Ints  # slot + 1, or 0 if empty; open addressing, at most half full

    def __init__(self, capacity: int = 0) -> None:
        super().__init__()
        self.resize(capacity)

    def resize(self, capacity: int) -> None:
        """Make room for `capacity` keys."""
        buckets = np.zeros(1 << (2 * capacity - 1).bit_length(), np.int64)
        if self.count:
            _spread(self.keys[: self.count], buckets)
        self.buckets = buckets
        self.keys = resized(self.keys, capacity)


@kernel
def _spread(keys: Ints, buckets: Ints) -> None:
    for slot, key in enumerate(keys):
        buckets[_bucket(keys, buckets, key)] = slot + 1


@kernel
def _bucket(keys: Ints, buckets: Ints, key: int) -> int:
    """Return the bucket that holds `key`, or the empty one where it belongs."""
    mask = len(buckets) - 1
    bucket = key & mask
    while buckets[bucket] and keys[buckets[bucket] - 1] != key:
        bucket = (bucket + 1) & mask
    return bucket


@kernel
def find(index: KeyIndex, key: int) -> int:
    """Return the slot of `key`, or -1."""
    return int(index.buckets[_bucket(index.keys, index.buckets, key)] - 1)


@kernel
def insert(index: KeyIndex, key: int) -> int:
    """Give a new key the next slot. The caller has made room."""
    slot = index.count
    index.keys[slot] = key
    index.buckets[_bucket(index.keys, index.buckets, key)] = slot + 1
    index.count += 1
    return slot


class Journal(Struct):
    """The slots noted since the last `drain`, each listed once."""

    slots: Ints
    length: int
    listed: Bools

    def __init__(self, capacity: int = 0) -> None:
        super().__init__()
        self.resize(capacity)

    def resize(self, capacity: int) -> None:
        """Make room for slots below `capacity`."""
        self.slots, self.listed = resized(self.slots, capacity), resized(self.listed, capacity)

    def drain(self) -> Ints:
        """Return the slots and forget them."""
        slots = self.slots[: self.length].copy()
        self.listed[slots] = False
        self.length = 0
        return slots


@kernel
def note(journal: Journal, slot: int) -> None:
    """List `slot`, unless it is listed."""
    if not journal.listed[slot]:
        journal.listed[slot] = True
        journal.slots[np.uint64(journal.length)] = slot
        journal.length += 1
