"""Merges a large table of which much has changed, by going through it in order.

The result has the bits that `WeightDeltas` would give. Offers are folded and adopted a block of
slots at a time, so nothing but the table and the messages passes through main memory.

Past a seventh of the table an offer is *dense*: it has no keys, a row for each statistic, and a
column for each slot.

Loops count in unsigned integers, since Numba's test for a negative index stops their vectorising.
"""

import numpy as np

from planrl.agents.keys import Journal
from planrl.jit import FloatTable, Ints, Struct, kernel
from planrl.parallel import merge
from planrl.parallel.merge import GROUP_MEAN, MAX, MIN, VISIT_COUNT, accumulate, neutral
from planrl.parallel.weight_changes import SCAN_SHARE, Weights, check, is_sound, offer_of
from planrl.parallel.weight_deltas import WeightDeltas

_DENSE_SHARE = 1 / 7
_BLOCK_SLOTS = 256


class _Offer(Struct):
    rows: FloatTable  # dense, or else lifted and sorted by slot
    is_dense: bool
    rows_folded: int


class _Offers(Struct):
    offers: list[_Offer]
    count: int


class DenseDeltas(WeightDeltas):
    """For the methods that send every change, on a table of fixed size that outgrows the cache."""

    def encode_sync(self, most: int) -> FloatTable:
        share = self.changes.length / self._size
        if share <= SCAN_SHARE:
            return super().encode_sync(most)
        if share <= _DENSE_SHARE:
            offer = offer_of(self._weights, _in_slot_order(self.changes))
        else:
            offer = _dense_offer(self._weights, self._empty_dense_offer())
        self.changes.listed[:], self.changes.length = False, 0
        return offer

    def entries(self, rows: FloatTable) -> int:
        return self._size if self._is_dense(rows) else len(rows)

    def combine(self, offers: list[FloatTable]) -> FloatTable:
        if sum(map(self.entries, offers)) <= _DENSE_SHARE * self._size:
            return super().combine(offers)
        return _fold_all(self._weights, self._in_order(offers), self._empty_dense_offer())

    def apply_offers(self, offers: list[FloatTable], offered: FloatTable, most: int) -> int:
        entries = sum(map(self.entries, offers))
        if entries <= 2 * SCAN_SHARE * self._size:
            return super().apply_offers(offers, offered, most)
        _adopt_all(self._weights, self._in_order(offers))
        return min(entries, self._size)

    def compile_kernels(self) -> None:
        super().compile_kernels()
        offer = _dense_offer(self._weights, self._empty_dense_offer())
        offer_of(self._weights, _in_slot_order(self.changes))
        self.apply_offers([self.combine([offer])], offer, 0)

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
def _dense_offer(own: Weights, offer: FloatTable) -> FloatTable:
    """Fill in `offer`. A slot that has not changed gets the neutral statistics."""
    rule, sound = own.rule, True
    for first in range(0, offer.shape[1], _BLOCK_SLOTS):
        block = slice(first, first + _BLOCK_SLOTS)
        weights, references = own.estimates.weights[block], own.references[block]
        visits, listed = own.estimates.visits[block], own.estimates.changes.listed[block]
        for row, statistic in enumerate(own.statistics):
            values, nothing = offer[row][block], neutral(statistic)
            for slot in range(np.uint64(len(values))):
                value = merge.lift(rule, statistic, weights[slot] - references[slot], visits[slot])
                values[slot] = value if listed[slot] else nothing
        for slot in range(np.uint64(len(weights))):
            sound &= is_sound(weights[slot])
            visits[slot] = 0.0
    check(sound)
    return offer


@kernel(allocates=True)
def _fold_all(own: Weights, offers: _Offers, folded: FloatTable) -> FloatTable:
    _fold_block(offers, own.statistics, 0, folded, folded.shape[1])
    return folded


@kernel(allocates=True)
def _adopt_all(own: Weights, offers: _Offers) -> None:
    size, block = len(own.references), np.zeros((merge.MOST_STATISTICS, _BLOCK_SLOTS))
    for first in range(0, size, _BLOCK_SLOTS):
        slots = min(_BLOCK_SLOTS, size - first)
        _fold_block(offers, own.statistics, first, block, slots)
        # With a constant rule, each copy of the loop can use vector instructions.
        if own.rule == VISIT_COUNT:
            _adopt_block(own, VISIT_COUNT, first, block, slots)
        elif own.rule == GROUP_MEAN:
            _adopt_block(own, GROUP_MEAN, first, block, slots)
        else:
            _adopt_block(own, MIN if own.rule == MIN else MAX, first, block, slots)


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
        slot = np.uint64(keys[count, 0] - first)
        for row, statistic in enumerate(statistics):
            block[row, slot] = accumulate(statistic, block[row, slot], rows[count, 1 + row])
        count += 1
    return count


@kernel(forceinline=True)
def _adopt_block(own: Weights, rule: int, first: int, block: FloatTable, slots: int) -> None:
    weights, references = own.estimates.weights[first:], own.references[first:]
    agents, limit, summaries = own.agents, own.limit, (block[0], block[1], block[2])
    for slot in range(np.uint64(slots)):
        summary = summaries[0][slot], summaries[1][slot], summaries[2][slot]
        change = merge.finalize(rule, summary, agents)
        weights[slot], references[slot] = merge.adopt(
            rule, weights[slot], references[slot], change, limit
        )
