"""A priority queue of (key, item) pairs, least first.

Pairs that arrive in rising order, as nearly all do when costs are equal, wait in a plain first-in,
first-out lane. Only the others pay for the binary heap.
"""

from planrl.jit import Floats, Ints, kernel
from planrl.planning.search.meter import Buffer, Meter
from planrl.planning.search.states import wide

# Items are (tie-breaker << PAYLOAD_BITS) + payload.
PAYLOAD_BITS = 32
PAYLOAD_MASK = 2**PAYLOAD_BITS - 1


class Queue(Buffer):
    """`key` is that of the pair last popped."""

    size: int
    key: float
    lane_start: int
    lane_end: int
    lane_keys: Floats
    lane_items: Ints
    heap_size: int
    heap_keys: Floats
    heap_items: Ints

    def __init__(self, meter: Meter) -> None:
        super().__init__(meter, ("lane_keys", "lane_items", "heap_keys", "heap_items"))


@kernel
def clear(queue: Queue) -> None:
    queue.size = queue.lane_start = queue.lane_end = queue.heap_size = 0


@kernel
def _before(key: float, item: int, other_key: float, other_item: int) -> bool:
    return (key < other_key) | ((key == other_key) & (item < other_item))


@kernel
def push(queue: Queue, key: float, item: int) -> None:
    if queue.lane_start == queue.lane_end:
        queue.lane_start = queue.lane_end = 0
    end, at = queue.lane_end, queue.heap_size
    if end == queue.capacity or at == queue.capacity:
        queue.grow()
    queue.size += 1
    keys, items = queue.lane_keys, queue.lane_items
    if end and _before(key, item, keys[end - 1], items[end - 1]):
        keys, items = queue.heap_keys, queue.heap_items
        queue.heap_size = at + 1
        while at and _before(key, item, keys[(at - 1) >> 1], items[(at - 1) >> 1]):
            keys[at], items[at] = keys[(at - 1) >> 1], items[(at - 1) >> 1]
            at = (at - 1) >> 1
    else:
        queue.lane_end, at = end + 1, end
    keys[at], items[at] = key, item


@kernel
def pop(queue: Queue) -> int:
    """Remove the least pair of a queue that is not empty, and return its item."""
    queue.size -= 1
    keys, items, start = queue.heap_keys, queue.heap_items, queue.lane_start
    if start < queue.lane_end:
        key, item = queue.lane_keys[start], queue.lane_items[start]
        if queue.heap_size == 0 or _before(key, item, keys[0], items[0]):
            queue.lane_start, queue.key = start + 1, key
            return wide(item)
    queue.key, least = keys[0], items[0]
    size = queue.heap_size = queue.heap_size - 1
    key, item = keys[size], items[size]
    at, child = 0, 1
    while child < size:
        child += _before(keys[child + 1], items[child + 1], keys[child], items[child])
        if not _before(keys[child], items[child], key, item):
            break
        keys[at], items[at] = keys[child], items[child]
        at, child = child, 2 * child + 1
    keys[at], items[at] = key, item
    return wide(least)
