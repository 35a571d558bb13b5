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
from planrl.parallel.weight_changes import Weights, offer_of, rows_for, select, slots_for

_LEAST_STEP_SIZE = 1e-100
_TABLED_VISITS = 64


class WeightDeltas(DeltaTracker):
    """The members of a group start from the same weights, which are the first references."""

    def __init__(self, estimates: Estimates, group: GroupConfig) -> None:
        rule = merge.ALL_REDUCE_RULES.get(group.method, merge.COMBINATION_RULES[group.combination])
        self.changes, self.ranking = estimates.changes, BucketQueue()
        self.statistics = np.array(merge.STATISTICS[rule], np.int64)
        self.needs_learning = group.selects
        self._weights = Weights(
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

    def encode_sync(self, most: int) -> FloatTable:
        return _encode_sync(self._weights, most)

    def lifted(self, offer: FloatTable) -> FloatTable:
        return _summaries(self._weights, offer) if self._weights.is_direct else offer

    def slots_of(self, rows: FloatTable) -> Ints:
        return slots_for(self._weights, rows)

    def apply_merged(self, merged: FloatTable, offered: FloatTable) -> None:
        _apply_merged(self._weights, merged, offered)

    def shorten(self, rows: FloatTable, most: int) -> FloatTable:
        if most == EVERYTHING or len(rows) <= most:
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

    def compile_kernels(self) -> None:
        super().compile_kernels()
        self.shorten(np.ones((2, 1 + len(self.statistics))), 1)

    def state(self) -> NamedArrays:
        own = self._weights
        composing = own.drift, own.earlier_step_size, own.estimates.step_size
        return {**super().state(), "composing": np.array(composing)}

    def restore(self, saved: Arrays) -> None:
        super().restore(saved)
        if "composing" in saved:  # format 1 has none
            own, composing = self._weights, saved.take("composing", np.float64, (3,))
            own.drift, own.earlier_step_size, own.estimates.step_size = composing

    def _fit(self) -> None:
        """Catch up with a table that has grown."""
        own, capacity = self._weights, len(self._weights.estimates.weights)
        if len(own.references) < capacity:
            own.references = resized(own.references, capacity, own.estimates.initial_weight)
            self.ranking.resize(capacity)


def _limit(group: GroupConfig, initial_weight: float) -> float:
    """Below the limit a weight only marks where its own agent has explored (Grounds 4.4.2)."""
    if group.method != "max":
        return -math.inf
    if group.limit is not None:
        return group.limit
    return 2 * initial_weight if initial_weight > 0 else -math.inf


@kernel(allocates=True)
def _encode_sync(own: Weights, most: int) -> FloatTable:
    return offer_of(own, select(own, most))


@kernel(allocates=True)
def _summaries(own: Weights, changes: FloatTable) -> FloatTable:
    rule, rows = own.rule, np.empty((len(changes), 1 + len(own.statistics)))
    for row in range(len(changes)):
        rows[row, 0] = changes[row, 0]
    for column, statistic in enumerate(own.statistics):
        for row in range(len(changes)):
            visits = changes[row, 2] if rule == VISIT_COUNT else 0.0
            rows[row, 1 + column] = merge.lift(rule, statistic, changes[row, 1], visits)
    return rows


@kernel(allocates=True)
def _merged_changes(own: Weights, rows: FloatTable) -> Floats:
    rule, agents, changes = own.rule, own.agents, np.empty(len(rows))
    for row in range(len(rows)):
        changes[row] = merge.finalize(rule, rows[row, 1:], agents)
    return changes


@kernel(allocates=True)
def _apply_merged(own: Weights, merged: FloatTable, offered: FloatTable) -> None:
    slots, changes = slots_for(own, merged), _merged_changes(own, merged)
    weights, references, buckets = own.estimates.weights, own.references, own.ranking.buckets
    limit, backlog = own.limit, own.ranking.count > 0
    for row, slot in enumerate(slots):
        weights[slot], references[slot] = merge.adopt(
            own.rule, weights[slot], references[slot], changes[row], limit
        )
        if backlog and buckets[slot]:
            push(own.ranking, slot, 0.0)
    # An offer that was left out on the way is still a change, to be offered again.
    for slot in slots_for(own, offered):
        if weights[slot] != references[slot] and weights[slot] > limit:
            note(own.estimates.changes, slot)


@kernel(allocates=True)
def _encode_broadcast(own: Weights, most: int) -> FloatTable:
    """Rows are (key, weight, change). `OVERWRITE` needs no change.

    For `COMPOSE` the change is divided by the largest step size with which it was made, and each
    recipient multiplies it by its own. Otherwise the coarse steps of an agent that lags behind
    would spoil the fine ones with which another ends its run.
    """
    slots = select(own, most)
    has_changes, scale = own.update != OVERWRITE, 1.0
    if own.update == COMPOSE:
        scale /= max(own.earlier_step_size, own.estimates.step_size, _LEAST_STEP_SIZE)
        own.earlier_step_size = own.estimates.step_size
    rows = rows_for(own, slots, 3 if has_changes else 2)
    weights, references, visits = own.estimates.weights, own.references, own.estimates.visits
    for row in range(np.uint64(len(slots))):
        slot = np.uint64(slots[row])
        if has_changes:
            rows[row, 2] = scale * (weights[slot] - references[slot])
        rows[row, 1] = references[slot] = weights[slot]
        visits[slot] = 0.0
    return rows


@kernel(allocates=True)
def _apply_broadcast(own: Weights, rows: FloatTable) -> None:
    slots = slots_for(own, rows)
    rule, weights, references = own.update, own.estimates.weights, own.references
    if rule == COMPOSE:
        _compose(own, rows, slots)
    else:
        for row, slot in enumerate(slots):
            remote_change = 0.0 if rule == OVERWRITE else rows[row, 2]
            weights[slot], references[slot] = merge.update(
                rule, weights[slot], references[slot], remote_change, rows[row, 1]
            )
    for slot in slots[: len(slots) if own.ranking.count else 0]:
        if own.ranking.buckets[slot]:
            note(own.estimates.changes, slot)  # its own change may have shrunk


@kernel(allocates=True)
def _compose(own: Weights, rows: FloatTable, slots: Ints) -> None:
    weights, references, visits = own.estimates.weights, own.references, own.estimates.visits
    step_size = own.estimates.step_size
    own.drift = merge.follow_drift(own.drift, rows[:, 2])
    drift, agents = own.drift, own.agents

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
