"""Shares weights, by the rules of `planrl.parallel.rules`."""

import math
from collections.abc import Callable

import numpy as np

from planrl.agents.keys import note
from planrl.agents.knowledge import Estimates, slot_of
from planrl.errors import DivergenceError
from planrl.jit import Floats, FloatTable, Ints, Struct, grown, kernel
from planrl.parallel import rules
from planrl.parallel.ranking import Ranking, file, take_highest
from planrl.parallel.rules import OVERWRITE, VISIT_COUNT, conclude, summarise, update
from planrl.parallel.settings import Group
from planrl.parallel.shares import EVERYTHING, Share


class _Weights(Struct):
    estimates: Estimates
    references: Floats
    ranking: Ranking
    fit: Callable[[], None]

    agents: int
    rule: int
    statistics: Ints
    limit: float  # a merged weight is adopted only above this
    update: int
    tolerance: float


class WeightShare(Share):
    """The members of a group start from the same weights, which are the first references."""

    def __init__(self, estimates: Estimates, group: Group) -> None:
        rule = rules.ALL_REDUCE_RULES.get(group.method, rules.COMBINATION_RULES[group.combination])
        self.changes, self.ranking = estimates.changes, Ranking()
        self.statistics = np.array(rules.STATISTICS[rule], np.int64)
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
            update=OVERWRITE if group.method == "abs-async" else rules.UPDATE_RULES[group.update],
            tolerance=group.tolerance,
        )
        self.ranking.resize(len(estimates.weights))
        estimates.visits[self.changes.drain()] = 0.0

    def offer(self, most: int) -> FloatTable:
        changes = _changes(self._weights, most)
        return changes if self._direct else _summaries(self._weights, changes)

    def combine(self, rows: FloatTable) -> FloatTable:
        # What is sent directly is never folded on the way, so it goes in the shorter form.
        return super().combine(_summaries(self._weights, rows) if self._direct else rows)

    def adopt(self, merged: FloatTable, offered: FloatTable) -> None:
        _adopt(self._weights, merged, offered)

    def shorten(self, rows: FloatTable, most: int) -> FloatTable:
        if len(rows) <= most:
            return rows
        # By a threshold, not by argpartition, whose choice among ties differs between processors.
        sizes = _sizes(self._weights, rows)
        threshold = np.partition(sizes, -most)[-most]
        kept = sizes > threshold
        kept[np.flatnonzero(sizes == threshold)[: most - kept.sum()]] = True
        return np.compress(kept, rows, axis=0)

    def announce(self, most: int) -> FloatTable:
        return _announce(self._weights, most)

    def hear(self, rows: FloatTable) -> None:
        _hear(self._weights, rows)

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
    journal, weights = own.estimates.changes, own.estimates.weights
    changed = journal.slots[: journal.length]
    journal.length = 0
    for slot in changed:
        journal.listed[slot] = False
        _check(weights[slot])
        if most != EVERYTHING:
            change = abs(weights[slot] - own.references[slot])
            file(own.ranking, slot, change if change > own.tolerance * abs(weights[slot]) else 0.0)
    return changed if most == EVERYTHING else take_highest(own.ranking, most)


@kernel(forceinline=True)
def _check(weight: float) -> None:
    # The bound leaves room to square a change.
    if not abs(weight) < 1e100:
        raise DivergenceError("the weights have diverged; try a lower alpha")


@kernel(forceinline=True)
def _key(own: _Weights, slot: int) -> int:
    return int(own.estimates.index.keys[slot]) if own.estimates.keyed else slot


@kernel(forceinline=True)
def _slot(own: _Weights, key: int) -> int:
    if not own.estimates.keyed:
        return key
    slot = slot_of(own.estimates, key)
    if slot >= len(own.references):
        own.fit()
    return slot


@kernel(allocates=True)
def _changes(own: _Weights, most: int) -> FloatTable:
    """Rows are (key, change), and then the visits if the rule needs them."""
    slots = _select(own, most)
    rows = np.empty((len(slots), 3 if own.rule == VISIT_COUNT else 2))
    keys, weights, visits = rows.view(np.int64), own.estimates.weights, own.estimates.visits
    for row, slot in enumerate(slots):
        keys[row, 0] = _key(own, slot)
        rows[row, -1] = visits[slot]
        rows[row, 1] = weights[slot] - own.references[slot]
        visits[slot] = 0.0
    return rows


@kernel(allocates=True)
def _summaries(own: _Weights, changes: FloatTable) -> FloatTable:
    rule, statistics = own.rule, own.statistics
    rows = np.empty((len(changes), 1 + len(statistics)))
    for row in range(len(changes)):
        rows[row, 0] = changes[row, 0]
        for column, statistic in enumerate(statistics):
            rows[row, 1 + column] = summarise(rule, statistic, changes[row, 1], changes[row, -1])
    return rows


@kernel
def _adopt(own: _Weights, merged: FloatTable, offered: FloatTable) -> None:
    keys = merged.view(np.int64)
    for row in range(len(merged)):
        slot = _slot(own, keys[row, 0])
        weight = own.references[slot] + conclude(own.rule, merged[row, 1:], own.agents)
        own.references[slot] = weight
        if weight > own.limit:
            own.estimates.weights[slot] = weight
        file(own.ranking, slot, 0.0)
    # An offer that was left out on the way is still a change, to be offered again.
    for key in offered.view(np.int64)[:, 0]:
        slot = _slot(own, key)
        weight = own.estimates.weights[slot]
        if weight != own.references[slot] and weight > own.limit:
            note(own.estimates.changes, slot)


@kernel(allocates=True)
def _sizes(own: _Weights, rows: FloatTable) -> Floats:
    sizes = np.empty(len(rows))
    for row in range(len(rows)):
        sizes[row] = abs(conclude(own.rule, rows[row, 1:], own.agents))
    return sizes


@kernel(allocates=True)
def _announce(own: _Weights, most: int) -> FloatTable:
    """Rows are (key, weight, change); `OVERWRITE` needs no change."""
    slots = _select(own, most)
    rows = np.empty((len(slots), 2 if own.update == OVERWRITE else 3))
    keys, weights = rows.view(np.int64), own.estimates.weights
    for row, slot in enumerate(slots):
        keys[row, 0] = _key(own, slot)
        rows[row, -1] = weights[slot] - own.references[slot]
        rows[row, 1] = own.references[slot] = weights[slot]
    return rows


@kernel
def _hear(own: _Weights, rows: FloatTable) -> None:
    keys = rows.view(np.int64)
    for row in range(len(rows)):
        slot = _slot(own, keys[row, 0])
        weights, references = own.estimates.weights, own.references
        weights[slot], references[slot] = update(
            own.update, weights[slot], references[slot], rows[row, -1], rows[row, 1]
        )
        if own.ranking.buckets[slot]:
            note(own.estimates.changes, slot)  # its own change may have shrunk
