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


class Weights(Struct):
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
def select(own: Weights, most: int) -> Ints:
    """Empty the journal, and return the slots of the `most` largest changes."""
    if len(own.references) < len(own.estimates.weights):
        own.fit()
    journal, weights, references = own.estimates.changes, own.estimates.weights, own.references
    changed, listed = journal.slots[: journal.length], journal.listed
    journal.length = 0
    if (
        most != EVERYTHING
        and len(listed) > CACHED_SLOTS
        and len(changed) > SCAN_SHARE * len(listed)
    ):
        _rank_every_slot(own, most)
        return take_highest(own.ranking, most)
    backlog, tolerance, count = own.ranking.count + own.ranking.floor > 0, own.tolerance, 0
    for slot in changed:
        listed[slot] = False
        check(is_sound(weights[slot]))
        if backlog:
            push(own.ranking, slot, 0.0)
        changed[count] = slot
        count += _matters(weights[slot], references[slot], tolerance) | (most == EVERYTHING)
    if most == EVERYTHING or (count <= most and not backlog):
        return changed[:count]
    for slot in changed[:count]:
        push(own.ranking, slot, weights[slot] - references[slot])
    if own.ranking.floor and own.ranking.count < most:
        _rank_every_slot(own, most)
    return take_highest(own.ranking, most)


@kernel(allocates=True)
def _rank_every_slot(own: Weights, most: int) -> None:
    """File only the largest changes, but so many that sending them outlasts the cost of a scan."""
    weights, references, tolerance = own.estimates.weights, own.references, own.tolerance
    buckets, sound = own.ranking.buckets, True
    for slot in range(np.uint64(len(weights))):  # unsigned, so that the loop is vectorised
        weight, reference = weights[slot], references[slot]
        sound &= is_sound(weight)
        buckets[slot] = bucket_of(weight - reference) * _matters(weight, reference, tolerance)
    own.estimates.changes.listed[:] = False
    rebuild(own.ranking, max(most, int(SCAN_SHARE * len(weights))))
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
def offer_of(own: Weights, slots: Ints) -> FloatTable:
    """Return the changes to `slots`, for a synchronous merge.

    A row is a key and the rule's statistics or, if direct, the change and any visits that count.
    """
    rule, statistics, is_direct = own.rule, own.statistics, own.is_direct
    width = 2 + (rule == VISIT_COUNT) if is_direct else 1 + len(statistics)
    rows, sound = rows_for(own, slots, width), True
    weights, references, visits = own.estimates.weights, own.references, own.estimates.visits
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
def rows_for(own: Weights, slots: Ints, width: int) -> FloatTable:
    """Return rows in which only the keys are filled in."""
    rows = np.empty((len(slots), width))
    keys, keyed, by_slot = rows.view(np.int64), own.estimates.keyed, own.estimates.index.keys
    for row, slot in enumerate(slots):
        keys[row, 0] = by_slot[slot] if keyed else slot
    return rows


@kernel(allocates=True)
def slots_for(own: Weights, rows: FloatTable) -> Ints:
    """Return the slots of the rows' keys. This may replace the arrays, so take them afterwards."""
    keys, keyed = rows.view(np.int64), own.estimates.keyed
    slots = np.empty(len(rows), np.int64)
    for row in range(len(rows)):
        slots[row] = slot_of(own.estimates, keys[row, 0]) if keyed else keys[row, 0]
    if len(own.references) < len(own.estimates.weights):
        own.fit()
    return slots
