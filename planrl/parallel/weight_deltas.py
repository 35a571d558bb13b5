"""Shares weights, by the rules of `planrl.parallel.merge`."""

import math
from collections.abc import Callable

import numpy as np

from planrl.agents.keys import note
from planrl.agents.knowledge import Estimates, slot_of
from planrl.errors import DivergenceError
from planrl.jit import Bools, Floats, FloatTable, Ints, Struct, grown, kernel
from planrl.parallel import merge
from planrl.parallel.bucket_queue import BucketQueue, push, take_highest
from planrl.parallel.deltas import EVERYTHING, DeltaTracker
from planrl.parallel.merge import COMPOSE, OVERWRITE, VISIT_COUNT, compose, finalize, lift, update
from planrl.parallel.settings import Group

# In a table that outgrows the processor's cache, slots in random order miss it every time. Past
# this share of changed slots it is quicker to find them again, in order, by a scan.
_CACHED_SLOTS, _DENSE_SHARE = 2**17, 0.02


class _Weights(Struct):
    estimates: Estimates
    references: Floats
    ranking: BucketQueue
    fit: Callable[[], None]

    agents: int
    rule: int
    statistics: Ints
    limit: float  # a merged weight is adopted only above this
    update: int
    tolerance: float


class WeightDeltas(DeltaTracker):
    """The members of a group start from the same weights, which are the first references."""

    def __init__(self, estimates: Estimates, group: Group) -> None:
        rule = merge.ALL_REDUCE_RULES.get(group.method, merge.COMBINATION_RULES[group.combination])
        self.changes, self.ranking = estimates.changes, BucketQueue()
        self.statistics = np.array(merge.STATISTICS[rule], np.int64)
        self.needs_learning = group.selects
        self._direct = group.topology == "direct"
        self._weights = _Weights(
            estimates=estimates,
            references=estimates.weights.copy(),
            ranking=self.ranking,
            fit=self._fit,
            agents=group.agents,
            rule=rule,
            statistics=self.statistics,
            limit=_limit(group, estimates.initial_weight),
            update=OVERWRITE if group.method == "abs-async" else merge.UPDATE_RULES[group.update],
            tolerance=group.tolerance,
        )
        self.ranking.resize(len(estimates.weights))
        estimates.visits[self.changes.drain()] = 0.0

    def encode_sync(self, most: int) -> FloatTable:
        changes = _changes(self._weights, most)
        return changes if self._direct else _summaries(self._weights, changes)

    def combine(self, rows: FloatTable) -> FloatTable:
        # What is sent directly is never folded on the way, so it goes in the shorter form.
        return super().combine(_summaries(self._weights, rows) if self._direct else rows)

    def slots_of(self, rows: FloatTable) -> Ints:
        return _slots(self._weights, rows)

    def apply_merged(self, merged: FloatTable, offered: FloatTable) -> None:
        _apply_merged(self._weights, merged, offered)

    def shorten(self, rows: FloatTable, most: int) -> FloatTable:
        if len(rows) <= most:
            return rows
        # By a threshold, not by argpartition, whose choice among ties differs between processors.
        sizes = np.abs(_merged_changes(self._weights, rows))
        threshold = np.partition(sizes, -most)[-most]
        kept = sizes > threshold
        kept[np.flatnonzero(sizes == threshold)[: most - kept.sum()]] = True
        return np.compress(kept, rows, axis=0)

    def encode_broadcast(self, most: int) -> FloatTable:
        return _encode_broadcast(self._weights, most)

    def apply_broadcast(self, rows: FloatTable) -> None:
        _apply_broadcast(self._weights, rows)

    def shared(self) -> Floats:
        self._fit()
        return self._weights.references[: len(self._weights.estimates)]

    def _fit(self) -> None:
        """Catch up with a table that has grown."""
        own, capacity = self._weights, len(self._weights.estimates.weights)
        if len(own.references) < capacity:
            own.references = grown(own.references, capacity, own.estimates.initial_weight)
            self.ranking.resize(capacity)


def _limit(group: Group, initial_weight: float) -> float:
    """Below the limit a weight only marks where its own agent has explored (Grounds 4.4.2)."""
    if group.method != "max":
        return -math.inf
    if group.limit is not None:
        return group.limit
    return 2 * initial_weight if initial_weight > 0 else -math.inf


@kernel(allocates=True)
def _select(own: _Weights, most: int) -> Ints:
    """Empty the journal, and return the slots to send."""
    if len(own.references) < len(own.estimates.weights):
        own.fit()
    journal, weights, references = own.estimates.changes, own.estimates.weights, own.references
    changed, listed = journal.slots[: journal.length], journal.listed
    journal.length = 0
    if len(listed) > _CACHED_SLOTS and len(changed) > _DENSE_SHARE * len(listed):
        _list_in_order(listed, changed)
    backlog, tolerance, count = own.ranking.count > 0, own.tolerance, 0
    for slot in changed:
        listed[slot] = False
        _check(weights[slot])
        if backlog:
            push(own.ranking, slot, 0.0)
        changed[count] = slot
        matters = abs(weights[slot] - references[slot]) > tolerance * abs(weights[slot])
        count += matters | (most == EVERYTHING)
    if most == EVERYTHING or (count <= most and not backlog):
        return changed[:count]
    for slot in changed[:count]:
        push(own.ranking, slot, weights[slot] - references[slot])
    return take_highest(own.ranking, most)


@kernel
def _list_in_order(listed: Bools, slots: Ints) -> None:
    """Overwrite `slots` with the same slots, sorted."""
    count = slot = 0
    while count < len(slots):
        slots[count] = slot
        count += listed[slot]
        slot += 1


@kernel(forceinline=True)
def _check(weight: float) -> None:
    # The bound leaves room to square a change.
    if not abs(weight) < 1e100:
        raise DivergenceError("the weights have diverged; try a lower alpha")


@kernel(allocates=True)
def _rows_for(own: _Weights, slots: Ints, width: int) -> FloatTable:
    """Return rows in which only the keys are filled in."""
    rows = np.empty((len(slots), width))
    keys, keyed, by_slot = rows.view(np.int64), own.estimates.keyed, own.estimates.index.keys
    for row, slot in enumerate(slots):
        keys[row, 0] = by_slot[slot] if keyed else slot
    return rows


@kernel(allocates=True)
def _slots(own: _Weights, rows: FloatTable) -> Ints:
    """This may replace the arrays, so take them afterwards."""
    keys, keyed = rows.view(np.int64), own.estimates.keyed
    slots = np.empty(len(rows), np.int64)
    for row in range(len(rows)):
        slots[row] = slot_of(own.estimates, keys[row, 0]) if keyed else keys[row, 0]
    if len(own.references) < len(own.estimates.weights):
        own.fit()
    return slots


@kernel(allocates=True)
def _changes(own: _Weights, most: int) -> FloatTable:
    """Rows are (key, change), and then the visits if the rule needs them."""
    slots = _select(own, most)
    counts_visits = own.rule == VISIT_COUNT
    rows = _rows_for(own, slots, 3 if counts_visits else 2)
    weights, references, visits = own.estimates.weights, own.references, own.estimates.visits
    for row, slot in enumerate(slots):
        rows[row, 1] = weights[slot] - references[slot]
        if counts_visits:
            rows[row, 2] = visits[slot]
        visits[slot] = 0.0
    return rows


@kernel(allocates=True)
def _summaries(own: _Weights, changes: FloatTable) -> FloatTable:
    rule, rows = own.rule, np.empty((len(changes), 1 + len(own.statistics)))
    for row in range(len(changes)):
        rows[row, 0] = changes[row, 0]
    for column, statistic in enumerate(own.statistics):
        for row in range(len(changes)):
            visits = changes[row, 2] if rule == VISIT_COUNT else 0.0
            rows[row, 1 + column] = lift(rule, statistic, changes[row, 1], visits)
    return rows


@kernel(allocates=True)
def _merged_changes(own: _Weights, rows: FloatTable) -> Floats:
    rule, agents, changes = own.rule, own.agents, np.empty(len(rows))
    for row in range(len(rows)):
        changes[row] = finalize(rule, rows[row, 1:], agents)
    return changes


@kernel(allocates=True)
def _apply_merged(own: _Weights, merged: FloatTable, offered: FloatTable) -> None:
    slots, changes = _slots(own, merged), _merged_changes(own, merged)
    weights, references, buckets = own.estimates.weights, own.references, own.ranking.buckets
    limit, backlog = own.limit, own.ranking.count > 0
    for row, slot in enumerate(slots):
        references[slot] += changes[row]
        if references[slot] > limit:
            weights[slot] = references[slot]
        if backlog and buckets[slot]:
            push(own.ranking, slot, 0.0)
    # An offer that was left out on the way is still a change, to be offered again.
    for slot in _slots(own, offered):
        if weights[slot] != references[slot] and weights[slot] > limit:
            note(own.estimates.changes, slot)


@kernel(allocates=True)
def _encode_broadcast(own: _Weights, most: int) -> FloatTable:
    """Rows are (key, weight, change); `OVERWRITE` needs no change."""
    slots = _select(own, most)
    has_changes = own.update != OVERWRITE
    rows = _rows_for(own, slots, 3 if has_changes else 2)
    weights, references, visits = own.estimates.weights, own.references, own.estimates.visits
    for row, slot in enumerate(slots):
        if has_changes:
            rows[row, 2] = weights[slot] - references[slot]
        rows[row, 1] = references[slot] = weights[slot]
        visits[slot] = 0.0
    return rows


@kernel(allocates=True)
def _apply_broadcast(own: _Weights, rows: FloatTable) -> None:
    slots = _slots(own, rows)
    rule, weights, references = own.update, own.estimates.weights, own.references
    visits, agents = own.estimates.visits, own.agents
    for row, slot in enumerate(slots):
        weight, reference, remote_weight = weights[slot], references[slot], rows[row, 1]
        remote_change = 0.0 if rule == OVERWRITE else rows[row, 2]
        if rule == COMPOSE:
            moved = compose(weight, reference, remote_change, remote_weight, visits[slot], agents)
        else:
            moved = update(rule, weight, reference, remote_change, remote_weight)
        weights[slot], references[slot] = moved
    for slot in slots[: len(slots) if own.ranking.count else 0]:
        if own.ranking.buckets[slot]:
            note(own.estimates.changes, slot)  # its own change may have shrunk
