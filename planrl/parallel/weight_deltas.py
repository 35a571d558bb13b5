"""Shares weights, by the rules of `planrl.parallel.merge`."""

import math

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.keys import note
from planrl.agents.knowledge import Estimates
from planrl.jit import Floats, FloatTable, Ints, kernel, resized
from planrl.parallel import merge
from planrl.parallel.bucket_queue import BucketQueue, push
from planrl.parallel.deltas import EVERYTHING, DeltaTracker
from planrl.parallel.merge import COMPOSE, OVERWRITE, VISIT_COUNT
from planrl.parallel.settings import GroupConfig
from planrl.parallel.weight_changes import TrackedWeights, offer_of, rows_for, select, slots_for

_LEAST_STEP_SIZE = 1e-100
_TABLED_VISITS = 64


class WeightDeltas(DeltaTracker):
    """The members of a group start from the same weights, which are the first references."""

    def __init__(self, estimates: Estimates, group: GroupConfig) -> None:
        rule = merge.ALL_REDUCE_RULES.get(group.method, merge.COMBINATION_RULES[group.combination])
        self.changes, self.ranking = estimates.changes, BucketQueue()
        self.statistics = np.array(merge.STATISTICS[rule], np.int64)
        self.needs_learning = group.selects
        self._weights = TrackedWeights(
            estimates=estimates,
            references=estimates.weights.copy(),
            ranking=self.ranking,
            fit=self._fit,
            agents=group.agents,
            rule=rule,
            statistics=self.statistics,
            is_direct=group.topology == "direct",
            limit=_limit(group, estimates.initial_weight),
            update=OVERWRITE if group.method == "abs-async" else merge.UPDATE_RULES[group.update],
            tolerance=group.tolerance,
        )
        self.ranking.resize(len(estimates.weights))
        estimates.visits[self.changes.drain()] = 0.0

    def encode_sync(self, max_entries: int) -> FloatTable:
        return _encode_sync(self._weights, max_entries)

    def lifted(self, offer: FloatTable) -> FloatTable:
        return _summaries(self._weights, offer) if self._weights.is_direct else offer

    def slots_of(self, rows: FloatTable) -> Ints:
        return slots_for(self._weights, rows)

    def apply_merged(self, merged: FloatTable, own_offer: FloatTable) -> None:
        _apply_merged(self._weights, merged, own_offer)

    def shorten(self, rows: FloatTable, max_entries: int) -> FloatTable:
        if max_entries == EVERYTHING or len(rows) <= max_entries:
            return rows
        # By a threshold, not by argpartition, whose choice among ties differs between processors.
        sizes = np.abs(_merged_changes(self._weights, rows))
        threshold = np.partition(sizes, -max_entries)[-max_entries]
        kept = sizes > threshold
        kept[np.flatnonzero(sizes == threshold)[: max_entries - kept.sum()]] = True
        return np.compress(kept, rows, axis=0)

    def encode_broadcast(self, max_entries: int) -> FloatTable:
        return _encode_broadcast(self._weights, max_entries)

    def apply_broadcast(self, rows: FloatTable) -> None:
        _apply_broadcast(self._weights, rows)

    def shared(self) -> Floats:
        self._fit()
        return self._weights.references[: len(self._weights.estimates)]

    def compile_kernels(self) -> None:
        super().compile_kernels()
        self.shorten(np.ones((2, 1 + len(self.statistics))), 1)

    def state_dict(self) -> NamedArrays:
        table = self._weights
        composing = table.drift, table.earlier_step_size, table.estimates.step_size
        return {**super().state_dict(), "composing": np.array(composing)}

    def load_state_dict(self, saved: Arrays) -> None:
        super().load_state_dict(saved)
        if "composing" in saved:  # format 1 has none
            table, composing = self._weights, saved.take("composing", np.float64, (3,))
            table.drift, table.earlier_step_size, table.estimates.step_size = composing

    def _fit(self) -> None:
        """Catch up with a table that has grown."""
        table, capacity = self._weights, len(self._weights.estimates.weights)
        if len(table.references) < capacity:
            table.references = resized(table.references, capacity, table.estimates.initial_weight)
            self.ranking.resize(capacity)


def _limit(group: GroupConfig, initial_weight: float) -> float:
    """Below the limit a weight only marks where its own agent has explored (Grounds 4.4.2)."""
    if group.method != "max":
        return -math.inf
    if group.limit is not None:
        return group.limit
    return 2 * initial_weight if initial_weight > 0 else -math.inf


@kernel(allocates=True)
def _encode_sync(table: TrackedWeights, max_entries: int) -> FloatTable:
    return offer_of(table, select(table, max_entries))


@kernel(allocates=True)
def _summaries(table: TrackedWeights, changes: FloatTable) -> FloatTable:
    rule, rows = table.rule, np.empty((len(changes), 1 + len(table.statistics)))
    for row in range(len(changes)):
        rows[row, 0] = changes[row, 0]
    for column, statistic in enumerate(table.statistics):
        for row in range(len(changes)):
            visits = changes[row, 2] if rule == VISIT_COUNT else 0.0
            rows[row, 1 + column] = merge.lift(rule, statistic, changes[row, 1], visits)
    return rows


@kernel(allocates=True)
def _merged_changes(table: TrackedWeights, rows: FloatTable) -> Floats:
    rule, agents, changes = table.rule, table.agents, np.empty(len(rows))
    for row in range(len(rows)):
        changes[row] = merge.finalize(rule, rows[row, 1:], agents)
    return changes


@kernel(allocates=True)
def _apply_merged(table: TrackedWeights, merged: FloatTable, own_offer: FloatTable) -> None:
    slots, changes = slots_for(table, merged), _merged_changes(table, merged)
    weights, references = table.estimates.weights, table.references
    buckets = table.ranking.buckets
    limit, backlog = table.limit, table.ranking.count > 0
    for row, slot in enumerate(slots):
        weights[slot], references[slot] = merge.adopt(
            table.rule, weights[slot], references[slot], changes[row], limit
        )
        if backlog and buckets[slot]:
            push(table.ranking, slot, 0.0)
    # An offer that was left out on the way is still a change, to be offered again.
    for slot in slots_for(table, own_offer):
        if weights[slot] != references[slot] and weights[slot] > limit:
            note(table.estimates.changes, slot)


@kernel(allocates=True)
def _encode_broadcast(table: TrackedWeights, max_entries: int) -> FloatTable:
    """Rows are (key, weight, change). `OVERWRITE` needs no change.

    For `COMPOSE` the change is divided by the largest step size with which it was made, and each
    recipient multiplies it by its own. Otherwise the coarse steps of an agent that lags behind
    would spoil the fine ones with which another ends its run.
    """
    slots = select(table, max_entries)
    has_changes, scale = table.update != OVERWRITE, 1.0
    if table.update == COMPOSE:
        scale /= max(table.earlier_step_size, table.estimates.step_size, _LEAST_STEP_SIZE)
        table.earlier_step_size = table.estimates.step_size
    rows = rows_for(table, slots, 3 if has_changes else 2)
    weights, references = table.estimates.weights, table.references
    visits = table.estimates.visits
    for row in range(np.uint64(len(slots))):
        slot = np.uint64(slots[row])
        if has_changes:
            rows[row, 2] = scale * (weights[slot] - references[slot])
        rows[row, 1] = references[slot] = weights[slot]
        visits[slot] = 0.0
    return rows


@kernel(allocates=True)
def _apply_broadcast(table: TrackedWeights, rows: FloatTable) -> None:
    slots = slots_for(table, rows)
    rule, weights, references = table.update, table.estimates.weights, table.references
    if rule == COMPOSE:
        _compose(table, rows, slots)
    else:
        for row, slot in enumerate(slots):
            remote_change = 0.0 if rule == OVERWRITE else rows[row, 2]
            weights[slot], references[slot] = merge.update(
                rule, weights[slot], references[slot], remote_change, rows[row, 1]
            )
    for slot in slots[: len(slots) if table.ranking.count else 0]:
        if table.ranking.buckets[slot]:
            note(table.estimates.changes, slot)  # its own change may have shrunk


@kernel(allocates=True)
def _compose(table: TrackedWeights, rows: FloatTable, slots: Ints) -> None:
    weights, references = table.estimates.weights, table.references
    visits = table.estimates.visits
    step_size = table.estimates.step_size
    table.drift = merge.follow_drift(table.drift, rows[:, 2])
    drift, agents = table.drift, table.agents

    # Most weights have had few visits, and a lookup is several times as fast as a power.
    tabled = np.empty(min(_TABLED_VISITS, len(slots) // 4))
    for count in range(len(tabled)):
        tabled[count] = merge.retention(step_size, float(count), drift, agents)
    for row in range(np.uint64(len(slots))):
        slot = np.uint64(slots[row])
        if visits[slot] < len(tabled):
            retained = tabled[np.uint64(visits[slot])]
        else:
            retained = merge.retention(step_size, visits[slot], drift, agents)
        weights[slot], references[slot] = merge.compose(
            weights[slot], references[slot], step_size * rows[row, 2], rows[row, 1], retained
        )
