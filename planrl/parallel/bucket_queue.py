"""A priority queue of slots, so that finding the largest changes never means a scan of them all.

Slots are filed in buckets by the leading bits of their priority: 16 buckets for each power of two.
Filing and taking cost constant time; priorities within 6% of each other may come out in any order.
"""

import numpy as np

from planrl.jit import Int32s, Ints, Struct, kernel, resized

_DROPPED_BITS = 19
_BUCKETS = 1 << (31 - _DROPPED_BITS)


class BucketQueue(Struct):
    """Each bucket is a doubly linked list. Links hold slot + 1, so that zero means none."""

    heads: Int32s  # by bucket
    buckets: Int32s  # by slot; 0 for a slot that is not filed
    before: Int32s
    after: Int32s
    count: int
    top: int  # no bucket above this one is in use
    floor: int  # `rebuild` has left out the buckets below this one

    def __init__(self) -> None:
        super().__init__(heads=np.zeros(_BUCKETS, np.int32))

    def resize(self, capacity: int) -> None:
        """Make room for slots below `capacity`."""
        self.buckets = resized(self.buckets, capacity)
        self.before, self.after = resized(self.before, capacity), resized(self.after, capacity)

    def contents(self) -> tuple[Ints, Ints]:
        """Return the slots in an order that `refill` preserves, and their buckets."""
        buckets = self.buckets.astype(np.int64)
        slots = take_highest(self, self.count)[::-1].copy()
        self.refill(slots, buckets[slots])
        return slots, buckets[slots]

    def refill(self, slots: Ints, buckets: Ints) -> None:
        """File what `contents` returned."""
        _refill(self, slots, buckets.clip(0, _BUCKETS - 1))


@kernel(forceinline=True)
def push(ranking: BucketQueue, slot: int, priority: float) -> None:
    """File `slot` under a new priority. One of zero, or below the floor, takes it out."""
    bucket = bucket_of(priority)
    _move(ranking, slot, bucket if bucket >= ranking.floor else 0)


@kernel(forceinline=True)
def bucket_of(priority: float) -> int:
    """Return the bucket for a priority of that size."""
    bits = np.float32(abs(priority)).view(np.int32)
    return max(int(bits >> _DROPPED_BITS), 1) if priority else 0


@kernel(allocates=True)
def rebuild(ranking: BucketQueue, wanted: int) -> None:
    """File afresh the `wanted` highest of the `buckets` that the caller has written, and ties."""
    buckets, sizes = ranking.buckets, np.zeros((_BUCKETS, 4), np.int32)
    for slot in range(len(buckets)):
        # Neighbours count in different columns, so that none has to wait for the one before.
        sizes[np.uint32(buckets[slot]), slot & 3] += 1
    floor = _BUCKETS
    while floor > 1 and wanted > 0:
        floor -= 1
        for size in sizes[floor]:  # Loading a kernel that calls `sum` would import SciPy.
            wanted -= size
    ranking.heads[:], ranking.count, ranking.top = 0, 0, 0
    ranking.floor = floor if floor > 1 else 0
    for slot in range(len(buckets)):
        bucket, buckets[slot] = buckets[slot], 0
        if bucket >= floor:
            _move(ranking, slot, bucket)


@kernel(allocates=True)
def take_highest(ranking: BucketQueue, max_entries: int) -> Ints:
    """Take out and return the slots of highest priority."""
    slots = np.empty(min(max_entries, ranking.count), np.int64)
    for position in range(len(slots)):
        while not ranking.heads[ranking.top]:
            ranking.top -= 1
        slots[position] = ranking.heads[ranking.top] - 1
        _move(ranking, slots[position], 0)
    return slots


@kernel
def _refill(ranking: BucketQueue, slots: Ints, buckets: Ints) -> None:
    for position in range(len(slots)):
        _move(ranking, slots[position], buckets[position])


@kernel
def _move(ranking: BucketQueue, slot: int, bucket: int) -> None:
    heads, before, after = ranking.heads, ranking.before, ranking.after
    old_bucket = ranking.buckets[slot]
    if bucket == old_bucket:
        return
    ranking.buckets[slot] = bucket
    if old_bucket:
        if before[slot]:
            after[before[slot] - 1] = after[slot]
        else:
            heads[old_bucket] = after[slot]
        if after[slot]:
            before[after[slot] - 1] = before[slot]
        ranking.count -= 1
    if bucket:
        before[slot], after[slot] = 0, heads[bucket]
        if heads[bucket]:
            before[heads[bucket] - 1] = slot + 1
        heads[bucket] = slot + 1
        ranking.count += 1
        ranking.top = max(ranking.top, bucket)
