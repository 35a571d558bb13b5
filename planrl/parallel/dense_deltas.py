"""Merges a large table of which much has changed, by going through it in order.

The result has the bits that `WeightDeltas` would give. Offers are folded and adopted a block of
slots at a time, so nothing but the table and the messages passes through main memory.

Past some share of the table an offer is *dense*: it has no keys, a row for each statistic, and a
column for each slot.

Loops count in unsigned integers, since Numba's test for a negative index stops their vectorising.
"""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from planrl.agents.keys import Journal
from planrl.agents.knowledge import Estimates
from planrl.jit import Floats, FloatTable, Ints, Struct, kernel
from planrl.parallel import merge
from planrl.parallel.merge import GROUP_MEAN, MAX, MIN, VISIT_COUNT, accumulate, neutral
from planrl.parallel.settings import GroupConfig
from planrl.parallel.weight_changes import SCAN_SHARE, TrackedWeights, check, is_sound, offer_of
from planrl.parallel.weight_deltas import WeightDeltas

# A dense offer is quicker to make and to adopt than a far shorter one with keys, but not to copy.
_DENSE_SHARE_IF_COPIED, _DENSE_SHARE_IF_SHARED = 1 / 7, 1 / 40
_BLOCK_SLOTS = 4096

_Block = tuple[Floats, Floats]
"""The first statistic and the last, for each slot of a block."""


class _Offer(Struct):
    rows: FloatTable  # dense, or else lifted and sorted by slot
    is_dense: bool
    rows_folded: int


class _Offers(Struct):
    offers: list[_Offer]
    count: int


class DenseDeltas(WeightDeltas):
    """For the methods that send every change, on a table of fixed size that outgrows the cache."""

    def __init__(self, estimates: Estimates, group: GroupConfig) -> None:
        super().__init__(estimates, group)
        is_copied = group.network or group.transport in ("processes", "mpi")
        self._dense_share = _DENSE_SHARE_IF_COPIED if is_copied else _DENSE_SHARE_IF_SHARED

    def encode_sync(self, max_entries: int) -> FloatTable:
        share = self.changes.length / self._size
        if share <= SCAN_SHARE:
            return super().encode_sync(max_entries)
        if share <= self._dense_share:
            offer = offer_of(self._weights, _in_slot_order(self.changes))
        else:
            offer = _dense_offer(self._weights, next(self._buffers))
        self.changes.listed[:], self.changes.length = False, 0
        return offer

    def entries(self, rows: FloatTable) -> int:
        return self._size if self._is_dense(rows) else len(rows)

    def combine(self, offers: list[FloatTable]) -> FloatTable:
        if sum(map(self.entries, offers)) <= self._dense_share * self._size:
            return super().combine(offers)
        return _fold_all(self._weights, self._in_order(offers), self._empty_dense_offer())

    def apply_offers(
        self, offers: list[FloatTable], own_offer: FloatTable, max_entries: int
    ) -> int:
        entries = sum(map(self.entries, offers))
        if entries <= 2 * SCAN_SHARE * self._size:
            return super().apply_offers(offers, own_offer, max_entries)
        _adopt_all(self._weights, self._in_order(offers[:-1]), self._in_order(offers[-1:]))
        return min(entries, self._size)

    def compile_kernels(self) -> None:
        super().compile_kernels()
        offer = _dense_offer(self._weights, self._empty_dense_offer())
        offer_of(self._weights, _in_slot_order(self.changes))
        self.apply_offers([self.combine([offer])], offer, 0)

    @functools.cached_property
    def _buffers(self) -> Iterator[FloatTable]:
        """Two are enough, since no agent gets more than one merge ahead of another."""
        return itertools.cycle([self._empty_dense_offer(), self._empty_dense_offer()])

    @property
    def _size(self) -> int:
        return len(self.changes.listed)

    def _is_dense(self, offer: FloatTable) -> bool:
        return bool(offer.shape[1] == self._size)

    def _empty_dense_offer(self) -> FloatTable:
        # NumPy asks for huge pages, which are far quicker to fault in than Numba's.
        return np.empty((len(self.statistics), self._size))

    def _in_order(self, offers: list[FloatTable]) -> _Offers:
        ready = [
            _Offer(rows=offer, is_dense=True)
            if self._is_dense(offer)
            else _Offer(rows=_sorted_by_slot(self.lifted(offer)))
            for offer in offers
        ]
        return _Offers(offers=ready, count=len(ready))


def _sorted_by_slot(rows: FloatTable) -> FloatTable:
    slots = rows.view(np.int64)[:, 0]
    return rows if (slots[:-1] < slots[1:]).all() else rows[np.argsort(slots, kind="stable")]


@kernel(allocates=True)
def _in_slot_order(journal: Journal) -> Ints:
    slots, listed = journal.slots[: journal.length], journal.listed
    count = slot = np.uint64(0)
    while count < np.uint64(len(slots)):
        slots[count] = slot
        count += np.uint64(listed[slot])
        slot += np.uint64(1)
    return slots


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


@kernel(allocates=True)
def _fold_all(table: TrackedWeights, offers: _Offers, folded: FloatTable) -> FloatTable:
    _fold_block(offers, table.statistics, 0, folded, folded.shape[1])
    return folded


@kernel(allocates=True)
def _adopt_all(table: TrackedWeights, earlier: _Offers, last: _Offers) -> None:
    """Adopt the fold of the offers, whose `last` step is made on the way into the table."""
    size, scratch = len(table.references), np.empty((2, len(table.statistics), _BLOCK_SLOTS))
    for first in range(0, size, _BLOCK_SLOTS):
        slots = min(_BLOCK_SLOTS, size - first)
        left = _block_of(earlier, table.statistics, first, scratch[0], slots)
        right = _block_of(last, table.statistics, first, scratch[1], slots)
        # With a constant rule, each copy of the loop can use vector instructions.
        if table.rule == VISIT_COUNT:
            _adopt_block(table, VISIT_COUNT, first, left, right)
        elif table.rule == GROUP_MEAN:
            _adopt_block(table, GROUP_MEAN, first, left, right)
        else:
            _adopt_block(table, MIN if table.rule == MIN else MAX, first, left, right)


@kernel(allocates=True)
def _block_of(
    offers: _Offers, statistics: Ints, first: int, scratch: FloatTable, slots: int
) -> _Block:
    """Return the fold of the offers for a block. A lone dense offer is read where it lies."""
    if offers.count == 1 and offers.offers[0].is_dense:
        rows = offers.offers[0].rows
        return rows[0][first : first + slots], rows[-1][first : first + slots]
    _fold_block(offers, statistics, first, scratch, slots)
    return scratch[0][:slots], scratch[-1][:slots]


@kernel
def _fold_block(
    offers: _Offers, statistics: Ints, first: int, block: FloatTable, slots: int
) -> None:
    """Overwrite `block` with the dense fold of the offers, for `slots` slots from the `first`."""
    for row, statistic in enumerate(statistics):
        block[row][:slots] = neutral(statistic)
    for number in range(offers.count):
        offer = offers.offers[number]
        if offer.is_dense:
            for row, statistic in enumerate(statistics):
                folded, values = block[row], offer.rows[row][first:]
                for slot in range(np.uint64(slots)):
                    folded[slot] = accumulate(statistic, folded[slot], values[slot])
        else:
            offer.rows_folded += _fold_rows(
                offer.rows[offer.rows_folded :], statistics, first, block, slots
            )


@kernel(forceinline=True)
def _fold_rows(
    rows: FloatTable, statistics: Ints, first: int, block: FloatTable, slots: int
) -> int:
    """Fold the leading rows, as far as the block goes, and return their number."""
    keys, count = rows.view(np.int64), 0
    while count < len(rows) and keys[count, 0] < first + slots:
        count += 1
    for column, statistic in enumerate(statistics):
        folded = block[column]
        for row in range(np.uint64(count)):
            slot = np.uint64(keys[row, 0] - first)
            folded[slot] = accumulate(statistic, folded[slot], rows[row, 1 + column])
    return count


@kernel(forceinline=True)
def _adopt_block(table: TrackedWeights, rule: int, first: int, left: _Block, right: _Block) -> None:
    weights, references = table.estimates.weights[first:], table.references[first:]
    agents, limit = table.agents, table.limit
    one, other = table.statistics[0], table.statistics[-1]
    for slot in range(np.uint64(len(left[0]))):
        summary = (
            accumulate(one, left[0][slot], right[0][slot]),
            accumulate(other, left[1][slot], right[1][slot]),
            0.0,
        )
        change = merge.finalize(rule, summary, agents)
        weights[slot], references[slot] = merge.adopt(
            rule, weights[slot], references[slot], change, limit
        )
