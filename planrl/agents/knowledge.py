"""What an agent has learned, as flat arrays: all that merging and saving see of it.

Slots are private to an agent. What leaves it carries keys, which mean the same to every agent.
"""

from collections.abc import Callable

import numpy as np

from planrl.agents.keys import Journal, KeyIndex, find, insert, note
from planrl.jit import Bools, Floats, FloatTable, Ints, IntTable, Struct, kernel, resized
from planrl.jit.hashing import sequence_key

_FIRST_CAPACITY = 1024


class Estimates(Struct):
    """Weights with visit counts, which a merge rule combines.

    With a fixed `size`, a weight's key is its slot. Without one the table is `keyed`: it grows as
    keys arrive, and a weight that is not there yet has the initial value.
    """

    weights: Floats
    visits: Floats  # the learner only adds; whoever merges may clear them
    tried: Bools  # whether this learner has ever visited the slot
    initial_weight: float
    step_size: float  # at present a visit moves a value at most this share of the way to its target
    changes: Journal  # slots whose weight or visits the learner has changed
    keyed: bool
    index: KeyIndex
    grow: Callable[[], None]

    def __init__(self, size: int | None = None, initial_weight: float = 0.0) -> None:
        super().__init__(initial_weight=initial_weight, keyed=size is None, grow=self._grow)
        self.index, self.changes, self.step_size = KeyIndex(), Journal(), 1.0
        self._resize(_FIRST_CAPACITY if size is None else size)

    def __len__(self) -> int:
        return self.index.count if self.keyed else len(self.weights)

    def keys_of(self, slots: Ints) -> Ints:
        """Return the keys of `slots`."""
        return self.index.keys[slots] if self.keyed else slots

    def slots_of(self, keys: Ints) -> Ints:
        """Return the slots of `keys`, adding the new ones. That may replace the arrays."""
        if not self.keyed:
            return keys
        slots = np.array(keys, np.int64)
        _replace_keys_by_slots(self, slots)
        return slots

    def _grow(self) -> None:
        self._resize(2 * len(self.weights))

    def _resize(self, capacity: int) -> None:
        self.weights = resized(self.weights, capacity, self.initial_weight)
        self.visits = resized(self.visits, capacity)
        self.tried = resized(self.tried, capacity)
        self.changes.resize(capacity)
        if self.keyed:
            self.index.resize(capacity)


@kernel
def slot_of(estimates: Estimates, key: int) -> int:
    """Return the slot of `key` in a keyed table, adding it if it is new."""
    slot = find(estimates.index, key)
    if slot >= 0:
        return slot
    if estimates.index.count == len(estimates.index.keys):
        estimates.grow()
    return insert(estimates.index, key)


@kernel
def weight_of(estimates: Estimates, key: int) -> float:
    """Return the weight of `key` in a keyed table, adding nothing."""
    slot = find(estimates.index, key)
    return estimates.initial_weight if slot < 0 else float(estimates.weights[slot])


@kernel(forceinline=True)
def move_towards(estimates: Estimates, slot: int, target: float, step_size: float) -> None:
    """The tabular update w += step_size * (target - w), counted as one visit."""
    estimates.weights[slot] += step_size * (target - estimates.weights[slot])
    count_visit(estimates, slot)


@kernel(forceinline=True)
def count_visit(estimates: Estimates, slot: int) -> None:
    """Add one to the visits of `slot`, and note it."""
    estimates.visits[slot] += 1.0
    note_visit(estimates, slot)


@kernel(forceinline=True)
def note_visit(estimates: Estimates, slot: int) -> None:
    """List `slot` as changed, and mark it as tried."""
    if not estimates.changes.listed[slot]:
        note(estimates.changes, slot)
        estimates.tried[slot] = True


@kernel(forceinline=True)
def is_known(estimates: Estimates, slot: int) -> bool:
    """Tell whether a weight rests on experience, the learner's own or its group's."""
    return bool(estimates.tried[slot] or estimates.weights[slot] != estimates.initial_weight)


@kernel
def _replace_keys_by_slots(estimates: Estimates, keys: Ints) -> None:
    for position, key in enumerate(keys):
        keys[position] = slot_of(estimates, key)


class Tallies(Struct):
    """Counts of experience, which are only ever added.

    A row of `events` says what happened, in integers that mean the same to every agent. The same
    row of `own` holds this agent's amounts (a count first, then any sums), and of `others` the
    rest of the group's. Kept apart, nothing is counted twice (Kretchmar 2002, section 3).
    """

    events: IntTable
    own: FloatTable
    others: FloatTable
    changes: Journal  # rows whose own amounts the learner has raised
    arrivals: Journal  # rows raised from outside, for the learner to absorb
    index: KeyIndex
    grow: Callable[[], None]

    def __init__(self, event_width: int, amount_width: int = 1) -> None:
        super().__init__(events=np.zeros((0, event_width)), grow=self._grow)
        self.own = self.others = np.zeros((0, amount_width))
        self.index, self.changes, self.arrivals = KeyIndex(), Journal(), Journal()
        self._grow()

    def __len__(self) -> int:
        return self.index.count

    def add_others(self, events: IntTable, amounts: FloatTable) -> None:
        """Add amounts that other agents have counted. That may replace the arrays."""
        _add_others(self, np.ascontiguousarray(events), np.ascontiguousarray(amounts))

    def _grow(self) -> None:
        capacity = max(_FIRST_CAPACITY, 2 * len(self.events))
        self.events = resized(self.events, capacity)
        self.own, self.others = resized(self.own, capacity), resized(self.others, capacity)
        self.changes.resize(capacity)
        self.arrivals.resize(capacity)
        self.index.resize(capacity)


@kernel
def row_of(tallies: Tallies, event: Ints) -> int:
    """Return the row of `event`, adding it if it is new."""
    key = sequence_key(0, event)
    row = find(tallies.index, key)
    if row >= 0:
        return row
    if tallies.index.count == len(tallies.index.keys):
        tallies.grow()
    row = insert(tallies.index, key)
    for column, value in enumerate(event):
        tallies.events[row, column] = value
    return row


@kernel
def _add_others(tallies: Tallies, events: IntTable, amounts: FloatTable) -> None:
    for position in range(len(events)):
        row = row_of(tallies, events[position])
        for column in range(amounts.shape[1]):
            tallies.others[row, column] += amounts[position, column]
        note(tallies.arrivals, row)


Knowledge = Estimates | Tallies
