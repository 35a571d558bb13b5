"""Keeps the references of a table of weights, and selects the changes that are to be sent."""

from collections.abc import Callable

import numpy as np

from planrl.agents.knowledge import Estimates, slot_of
from planrl.errors import DivergenceError
from planrl.jit import Floats, FloatTable, Ints, Struct, kernel
from planrl.parallel.bucket_queue import BucketQueue, bucket_of, push, rebuild, take_highest
from planrl.parallel.deltas import EVERYTHING
from planrl.parallel.merge import VISIT_COUNT, lift

CACHED_SLOTS, SCAN_SHARE = 2**17, 0.01
"""In a table that outgrows the processor's cache, slots in random order miss it every time. Past
this share of changed slots it is quicker to scan the whole table."""

# This leaves room to square a change.
_LARGEST_WEIGHT = 1e100


class TrackedWeights(Struct):
    """All that the kernels of an exchange need. `planrl.parallel.merge` has the notation."""

    estimates: Estimates
    references: Floats
    ranking: BucketQueue  # the changes that have not fitted into a message yet
    fit: Callable[[], None]  # catches up with a table that has grown

    agents: int
    rule: int
    statistics: Ints
    is_direct: bool  # offers are then never folded on the way, and go in a shorter form
    limit: float  # a merged weight is adopted only above this
    update: int
    drift: float  # see `merge.follow_drift`
    earlier_step_size: float  # at the last broadcast
    tolerance: float


@kernel(allocates=True)
def select(table: TrackedWeights, max_entries: int) -> Ints:
    """Empty the journal, and return the slots of the `max_entries` largest changes."""
    if len(table.references) < len(table.estimates.weights):
        table.fit()
    journal, references = table.estimates.changes, table.references
    weights, tolerance = table.estimates.weights, table.tolerance
    changed, listed = journal.slots[: journal.length], journal.listed
    journal.length = 0
    if (
        max_entries != EVERYTHING
        and len(listed) > CACHED_SLOTS
        and len(changed) > SCAN_SHARE * len(listed)
    ):
        _rank_every_slot(table, max_entries)
        return take_highest(table.ranking, max_entries)
    backlog, count = table.ranking.count + table.ranking.floor > 0, 0
    for slot in changed:
        listed[slot] = False
        check(is_sound(weights[slot]))
        if backlog:
            push(table.ranking, slot, 0.0)
        changed[count] = slot
        count += _matters(weights[slot], references[slot], tolerance) | (max_entries == EVERYTHING)
    if max_entries == EVERYTHING or (count <= max_entries and not backlog):
        return changed[:count]
    for slot in changed[:count]:
        push(table.ranking, slot, weights[slot] - references[slot])
    if table.ranking.floor and table.ranking.count < max_entries:
        _rank_every_slot(table, max_entries)
    return take_highest(table.ranking, max_entries)


@kernel(allocates=True)
def _rank_every_slot(table: TrackedWeights, max_entries: int) -> None:
    """File only the largest changes, but so many that sending them outlasts the cost of a scan."""
    weights, references, tolerance = table.estimates.weights, table.references, table.tolerance
    buckets, sound = table.ranking.buckets, True
    for slot in range(np.uint64(len(weights))):  # unsigned, so that the loop is vectorised
        weight, reference = weights[slot], references[slot]
        sound &= is_sound(weight)
        buckets[slot] = bucket_of(weight - reference) * _matters(weight, reference, tolerance)
    table.estimates.changes.listed[:] = False
    rebuild(table.ranking, max(max_entries, int(SCAN_SHARE * len(weights))))
    check(sound)


@kernel(forceinline=True)
def _matters(weight: float, reference: float, tolerance: float) -> bool:
    return abs(weight - reference) > tolerance * abs(weight)


@kernel(forceinline=True)
def is_sound(weight: float) -> bool:
    """Tell whether a weight is fit to be sent."""
    return abs(weight) < _LARGEST_WEIGHT


@kernel(forceinline=True)
def check(sound: bool) -> None:
    """Raise unless the weights are `sound`."""
    if not sound:
        raise DivergenceError("the weights have diverged; try a lower alpha")


@kernel(allocates=True)
def offer_of(table: TrackedWeights, slots: Ints) -> FloatTable:
    """Return the changes to `slots`, for a synchronous merge.

    A row is a key and the rule's statistics or, if direct, the change and any visits that count.
    """
    rule, statistics, is_direct = table.rule, table.statistics, table.is_direct
    width = 2 + (rule == VISIT_COUNT) if is_direct else 1 + len(statistics)
    rows, sound = rows_for(table, slots, width), True
    weights, references = table.estimates.weights, table.references
    visits = table.estimates.visits
    for row in range(len(slots)):
        slot = np.uint64(slots[row])
        change, count = weights[slot] - references[slot], visits[slot]
        sound &= is_sound(weights[slot])
        visits[slot] = 0.0
        for column in range(1, width):
            short = change if column == 1 else count
            rows[row, column] = (
                short if is_direct else lift(rule, statistics[column - 1], change, count)
            )
    check(sound)
    return rows


@kernel(allocates=True)
def rows_for(table: TrackedWeights, slots: Ints, width: int) -> FloatTable:
    """Return rows in which only the keys are filled in."""
    rows = np.empty((len(slots), width))
    keys, keyed, by_slot = rows.view(np.int64), table.estimates.keyed, table.estimates.index.keys
    for row, slot in enumerate(slots):
        keys[row, 0] = by_slot[slot] if keyed else slot
    return rows


@kernel(allocates=True)
def slots_for(table: TrackedWeights, rows: FloatTable) -> Ints:
    """Return the slots of the rows' keys. This may replace the arrays, so take them afterwards."""
    keys, keyed = rows.view(np.int64), table.estimates.keyed
    slots = np.empty(len(rows), np.int64)
    for row in range(len(rows)):
        slots[row] = slot_of(table.estimates, keys[row, 0]) if keyed else keys[row, 0]
    if len(table.references) < len(table.estimates.weights):
        table.fit()
    return slots
