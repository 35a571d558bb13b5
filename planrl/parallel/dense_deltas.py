"""Merges a large table of which much has changed, by going through it in order.

The result has the bits that `WeightDeltas` would give. Past some share of the table an offer is
*dense*: it has no keys, a row for each statistic, and a column for each slot.

Loops count in unsigned integers, since Numba's test for a negative index stops their vectorising.
"""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from planrl.agents.knowledge import Estimates
from planrl.jit import FloatTable, Ints, kernel
from planrl.parallel import merge
from planrl.parallel.merge import GROUP_MEAN, MAX, MIN, VISIT_COUNT, accumulate, neutral
from planrl.parallel.settings import GroupConfig
from planrl.parallel.weight_changes import SCAN_SHARE, TrackedWeights, check, is_sound, offer_of
from planrl.parallel.weight_deltas import WeightDeltas

# A dense offer is quicker to make and to adopt than a far shorter one with keys, but not to copy.
_DENSE_SHARE_IF_COPIED, _DENSE_SHARE_IF_SHARED = 1 / 7, 1 / 40


class DenseDeltas(WeightDeltas):
    """For the methods that send every change, on a table of fixed size that outgrows the cache."""

    def __init__(self, estimates: Estimates, group: GroupConfig) -> None:
        super().__init__(estimates, group)
        is_copied = group.network or group.transport in ("processes", "mpi")
        self._dense_share = _DENSE_SHARE_IF_COPIED if is_copied else _DENSE_SHARE_IF_SHARED
        self._size = len(estimates)

    def encode_sync(self, max_entries: int) -> FloatTable:
        share = self.changes.length / self._size
        if share <= SCAN_SHARE:
            return super().encode_sync(max_entries)
        if share <= self._dense_share:
            offer = offer_of(self._weights, np.flatnonzero(self.changes.listed))
        else:
            offer = _dense_offer(self._weights, next(self._buffers))
        self.changes.listed[:], self.changes.length = False, 0
        return offer

    def entries(self, rows: FloatTable) -> int:
        return self._size if self._is_dense(rows) else len(rows)

    def combine(self, offers: list[FloatTable]) -> FloatTable:
        return self._fold(offers) if self._need_dense(offers) else super().combine(offers)

    def apply_offers(
        self, offers: list[FloatTable], own_offer: FloatTable, max_entries: int
    ) -> int:
        if not self._need_dense(offers):
            return super().apply_offers(offers, own_offer, max_entries)
        # The last step of the fold is made on the way into the table, which saves a pass.
        earlier = self._fold(offers[:-1]) if offers[:-1] else self._nothing
        _adopt(self._weights, earlier, self._fold(offers[-1:]))
        return min(sum(map(self.entries, offers)), self._size)

    def compile_kernels(self) -> None:
        super().compile_kernels()
        sparse = offer_of(self._weights, np.flatnonzero(self.changes.listed))
        dense = _dense_offer(self._weights, self._neutral_offer())
        self.apply_offers([sparse, dense, dense], dense, 0)

    @functools.cached_property
    def _buffers(self) -> Iterator[FloatTable]:
        """Two are enough, since no agent gets more than one merge ahead of another."""
        return itertools.cycle([self._neutral_offer(), self._neutral_offer()])

    @functools.cached_property
    def _nothing(self) -> FloatTable:
        return self._neutral_offer()

    def _is_dense(self, offer: FloatTable) -> bool:
        return bool(offer.shape[1] == self._size)

    def _need_dense(self, offers: list[FloatTable]) -> bool:
        return sum(map(self.entries, offers)) > self._dense_share * self._size

    def _neutral_offer(self) -> FloatTable:
        # NumPy asks for huge pages, which are far quicker to fault in than Numba's.
        offer = np.empty((len(self.statistics), self._size))
        _clear(offer, self.statistics)
        return offer

    def _fold(self, offers: list[FloatTable]) -> FloatTable:
        """Return one dense offer for all of these."""
        if len(offers) == 1 and self._is_dense(offers[0]):
            return offers[0]
        folded = self._neutral_offer()
        for offer in offers:
            if self._is_dense(offer):
                _add_dense(folded, offer, self.statistics)
            else:
                _add_rows(folded, self.lifted(offer), self.statistics)
        return folded


@kernel(allocates=True)
def _dense_offer(table: TrackedWeights, offer: FloatTable) -> FloatTable:
    """Fill in `offer`. A slot that has not changed gets the neutral statistics."""
    weights, references, rule = table.estimates.weights, table.references, table.rule
    visits, listed, sound = table.estimates.visits, table.estimates.changes.listed, True
    # These rules have one statistic or two. A single pass lets all the arrays stream at once.
    one, other, ones, others = table.statistics[0], table.statistics[-1], offer[0], offer[-1]
    nothing = neutral(one), neutral(other)
    for slot in range(np.uint64(len(ones))):
        change, count = weights[slot] - references[slot], visits[slot]
        is_unchanged = not listed[slot]
        sound &= is_sound(weights[slot])
        lifted = merge.lift(rule, one, change, count), merge.lift(rule, other, change, count)
        ones[slot] = nothing[0] if is_unchanged else lifted[0]
        others[slot] = nothing[1] if is_unchanged else lifted[1]
        visits[slot] = 0.0
    check(sound)
    return offer


@kernel
def _clear(offer: FloatTable, statistics: Ints) -> None:
    for row, statistic in enumerate(statistics):
        offer[row][:] = neutral(statistic)


@kernel
def _add_dense(folded: FloatTable, offer: FloatTable, statistics: Ints) -> None:
    for row, statistic in enumerate(statistics):
        totals, values = folded[row], offer[row]
        for slot in range(np.uint64(len(totals))):
            totals[slot] = accumulate(statistic, totals[slot], values[slot])


@kernel
def _add_rows(folded: FloatTable, rows: FloatTable, statistics: Ints) -> None:
    keys = rows.view(np.int64)
    for column, statistic in enumerate(statistics):
        totals = folded[column]
        for row in range(np.uint64(len(rows))):
            slot = np.uint64(keys[row, 0])
            totals[slot] = accumulate(statistic, totals[slot], rows[row, 1 + column])


@kernel
def _adopt(table: TrackedWeights, left: FloatTable, right: FloatTable) -> None:
    """Take in two dense offers. With a constant rule, each copy of the loop is vectorised."""
    if table.rule == VISIT_COUNT:
        _adopt_by(VISIT_COUNT, table, left, right)
    elif table.rule == GROUP_MEAN:
        _adopt_by(GROUP_MEAN, table, left, right)
    else:
        _adopt_by(MIN if table.rule == MIN else MAX, table, left, right)


@kernel(forceinline=True)
def _adopt_by(rule: int, table: TrackedWeights, left: FloatTable, right: FloatTable) -> None:
    weights, references = table.estimates.weights, table.references
    agents, limit = table.agents, table.limit
    one, other = table.statistics[0], table.statistics[-1]
    left_ones, left_others, right_ones, right_others = left[0], left[-1], right[0], right[-1]
    for slot in range(np.uint64(len(references))):
        summary = (
            accumulate(one, left_ones[slot], right_ones[slot]),
            accumulate(other, left_others[slot], right_others[slot]),
            0.0,
        )
        change = merge.finalize(rule, summary, agents)
        weights[slot], references[slot] = merge.adopt(
            rule, weights[slot], references[slot], change, limit
        )
