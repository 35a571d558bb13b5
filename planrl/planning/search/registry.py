"""What a search remembers: the states it has seen, and the paths that led to them."""

import numpy as np

from planrl.jit import Bools, Floats, Int32s, Ints, IntTable, kernel
from planrl.jit.hashing import sequence_key
from planrl.planning.search.meter import Buffer, Meter
from planrl.planning.search.states import contains, copy, wide

NO_STEP = -1


class Registry(Buffer):
    """Numbers distinct rows of bits from 0, through an open-addressed table of numbers plus 1.

    The other columns are the searches' to use; one that is never written takes no real memory.
    """

    size: int
    states: IntTable
    last_steps: Int32s
    links: Int32s
    path_costs: Floats
    estimates: Floats
    closed: Bools
    slots: Int32s

    def __init__(self, meter: Meter, word_count: int, columns: tuple[str, ...]) -> None:
        super().__init__(meter, ("states", *columns), states=np.zeros((0, word_count)))

    def _resize(self, capacity: int) -> None:
        # The slots come first, so that running out of memory leaves the registry as it was.
        slots = self._meter.zeros((2 * capacity,), np.int32)
        super()._resize(capacity)
        self._meter.claim(-self.slots.nbytes)
        self.slots = slots


@kernel
def _slot_of(registry: Registry, state: Ints) -> int:
    """Return the slot that holds `state`, or the empty one where it belongs."""
    slots, states = registry.slots, registry.states
    mask = len(slots) - 1
    slot = sequence_key(wide(0), state) & mask
    while slots[slot]:
        seen = states[slots[slot] - 1]
        if contains(seen, state) and contains(state, seen):
            break
        slot = (slot + 1) & mask
    return slot


@kernel
def register(registry: Registry, state: Ints) -> int:
    """Return the number of `state`, which is the old `size` if the state is new."""
    if registry.size == registry.capacity:
        registry.grow()
        for node in range(registry.size):
            registry.slots[_slot_of(registry, registry.states[node])] = node + 1
    slot = _slot_of(registry, state)
    if registry.slots[slot] == 0:
        copy(state, registry.states[registry.size])
        registry.size += 1
        registry.slots[slot] = registry.size
    return wide(registry.slots[slot]) - 1


@kernel
def forget(registry: Registry) -> None:
    """Empty the registry, in time that depends on its size and not on its capacity."""
    # Newest first, so that no removal cuts the probe sequence of a state that is still there.
    while registry.size:
        registry.size -= 1
        registry.slots[_slot_of(registry, registry.states[registry.size])] = 0


class Trail(Buffer):
    """Paths as a tree of steps, each an operator that follows a `previous` step or NO_STEP."""

    size: int
    operators: Int32s
    previous: Int32s
    path: Int32s

    def __init__(self, meter: Meter) -> None:
        super().__init__(meter, ("operators", "previous", "path"))

    def plan(self, start: int) -> Int32s | None:
        """Return the path that `trace` wrote from `start` on; None if that is negative."""
        return self.path[start : self.size].copy() if start >= 0 else None


@kernel
def extend(trail: Trail, previous: int, operator: np.uint32) -> int:
    """Add a step, and return its number."""
    if trail.size == trail.capacity:
        trail.grow()
    trail.operators[trail.size], trail.previous[trail.size] = operator, previous
    trail.size += 1
    return trail.size - 1


@kernel
def trace(trail: Trail, step: int) -> int:
    """Write the operators that lead up to `step` to `path[start:size]`, and return the start."""
    start = trail.size
    while step != NO_STEP:
        start -= 1
        trail.path[start] = trail.operators[step]
        step = trail.previous[step]
    return start
