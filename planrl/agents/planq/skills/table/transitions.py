"""A table's experience as a graph over its present abstract states, as it stood at one moment.

An edge is a state, an action, the next state or an exit, and an event. States are numbered by
*family*: those that edges connect, or in which one ground operator has begun. So an operator need
only solve its own family.
"""

import functools
from typing import NamedTuple

import numpy as np

from planrl.agents.keys import KeyIndex
from planrl.agents.planq.cost_scale import CostScale
from planrl.agents.planq.skills.table import experience as column
from planrl.agents.planq.skills.table.abstraction import Abstraction, Projection
from planrl.agents.planq.skills.table.experience import TableExperience, rows_of
from planrl.agents.planq.skills.table.values import EXIT
from planrl.agents.planq.symbols.events import conditions
from planrl.jit import Floats, FloatTable, Ints, IntTable
from planrl.planning.task import positions_in

# In any one context, a pair's steps in all contexts together count as this many steps.
_PRIOR_WEIGHT = 0.01


class Rows(NamedTuple):
    """The events and the amounts of a table's tallies."""

    steps: tuple[IntTable, FloatTable]
    entries: tuple[IntTable, FloatTable]
    handovers: tuple[IntTable, FloatTable]

    @staticmethod
    def of(experience: TableExperience) -> "Rows":
        return Rows(*map(rows_of, experience.tables()[:3]))


class Transitions:
    """Edges are sorted by pair, which is state * action_count + action."""

    def __init__(
        self,
        rows: Rows,
        experience: TableExperience,
        abstraction: Abstraction,
        scale: CostScale,
        actions: int,
    ) -> None:
        self.given = rows
        counted = rows.steps[1][:, column.COUNT] > 0
        if not counted.all():
            rows = rows._replace(steps=(rows.steps[0][counted], rows.steps[1][counted]))
        (steps, _), (entries, entry_counts), (handovers, handover_counts) = rows
        self.rows, self.action_count, self._experience = rows, actions, experience
        recorded = [
            (steps, column.SCHEMA, column.SOURCE),
            (steps, column.SCHEMA, column.TARGET),
            (entries, column.SCHEMA, column.SOURCE),
            (handovers, column.SCHEMA, column.SOURCE),
            (handovers, column.NEXT_SCHEMA, column.NEXT_STATE),
        ]
        schemas = np.concatenate([table[:, schema] for table, schema, _ in recorded])
        keys = np.concatenate([table[:, key] for table, _, key in recorded])
        projection = abstraction.project(schemas, keys)
        ends = np.cumsum([len(table) for table, _, _ in recorded])[:-1]
        self.fine_sources = Projection(*(array[: ends[0]] for array in projection))
        self.fine_targets = Projection(*(array[ends[0] : ends[1]] for array in projection))
        self.entry_names, self.entry_counts = entries[:, column.GROUND_NAME], entry_counts[:, 0]
        numbers = self._number_states(schemas, projection.keys, ends)
        sources, targets, self.entry_states, origins, self.handover_states = np.split(numbers, ends)
        self._list_edges(sources * actions + steps[:, column.ACTION], targets, scale)
        # A handover is of all the edges with its state, action and event.
        pairs = origins * actions + handovers[:, column.ACTION]
        self.handover_origins = self._edge_codes(pairs, EXIT, handovers[:, column.EVENT])
        self.edge_origins = self._edge_codes(self.pairs, EXIT, self.event_keys[self.edge_events])
        self.handover_names = handovers[:, column.NEXT_NAME]
        self.handover_counts = handover_counts[:, 0]
        self._list_conditions()
        self.pooled = functools.cache(self._pooled)
        """Returns the counts by edge and the tries by pair, where these conditions are present."""

    def _number_states(self, schemas: Ints, keys: Ints, ends: Ints) -> Ints:
        """Number the states family by family, and return each key's number or EXIT."""
        is_state = (keys != column.FAILED) & (keys != column.SUCCEEDED)
        distinct, firsts, found = np.unique(keys[is_state], return_index=True, return_inverse=True)
        numbers = np.full(len(keys), EXIT)
        numbers[is_state] = found
        self.state_count = len(distinct)
        sources, targets, entered, _, _ = np.split(numbers, ends)
        goes_on = targets != EXIT
        # An edge links its two states, and an entry is linked to its operator's first entry.
        one_end = np.append(sources[goes_on], entered)
        other_end = np.append(targets[goes_on], entered[first_alike(self.entry_names)])
        families = components(len(distinct), one_end, other_end)
        order = np.argsort(families, kind="stable")
        starts = np.flatnonzero(np.diff(families[order], prepend=-1))
        self.family_starts = np.append(starts, len(order))
        self.schemas = schemas[is_state][firsts[order]]
        self.index = index_of(distinct[order])
        return np.asarray(np.append(np.argsort(order), EXIT)[numbers])

    def _list_edges(self, pairs: Ints, targets: Ints, scale: CostScale) -> None:
        steps, amounts = self.rows.steps
        self.event_keys = np.unique(steps[:, column.EVENT])
        self.events = [self._experience.event(key) for key in self.event_keys.tolist()]
        codes = self._edge_codes(pairs, targets, steps[:, column.EVENT])
        _, firsts, self._row_edges = np.unique(codes, return_index=True, return_inverse=True)
        self.pairs, self.targets = pairs[firsts], targets[firsts]
        self.edge_events = codes[firsts] % max(len(self.events), 1)
        pair_count = self.state_count * self.action_count
        self.edge_starts = np.searchsorted(self.pairs, np.arange(pair_count + 1))
        self.counts, measured, penalties, squares, distinct = (
            self._sum_by_edge(amounts[:, each]) for each in range(column.LEADING)
        )
        means = np.where(measured > 0, penalties / np.maximum(measured, 1), scale.unit)
        self.discounts = np.exp(-scale.costs(means) / scale.horizon)
        # Summing equal penalties leaves a variance that is only rounding.
        is_noisy = (means > 0) & (squares / np.maximum(measured, 1) > (1 + 1e-6) * means**2)
        self.is_noisy = np.bincount(self.pairs, is_noisy, pair_count) > 0
        self.tries = self._tries(distinct, self.counts)
        # Several outcomes in one context are chance. In different ones the PDDL may explain them.
        cells = first_alike(pairs * 1_000_003 + steps[:, column.CONTEXT])
        self.varies = np.zeros(pair_count, np.bool_)
        self.varies[pairs[targets != targets[cells]]] = True

    def _edge_codes(self, pairs: Ints, targets: Ints | int, event_keys: Ints) -> Ints:
        codes = (pairs * (self.state_count + 1) + targets - EXIT) * len(self.events)
        return np.asarray(codes + np.searchsorted(self.event_keys, event_keys))

    def _sum_by_edge(self, by_row: Floats) -> Floats:
        return np.asarray(np.bincount(self._row_edges, by_row, len(self.pairs)), np.float64)

    def _tries(self, distinct: Floats, counts: Floats) -> Floats:
        size = self.state_count * self.action_count
        is_tried = np.bincount(self.pairs, counts, size) > 0
        return np.maximum(np.bincount(self.pairs, distinct, size), is_tried)

    def _list_conditions(self) -> None:
        """Note for each step whether its context had each condition of the events at its pair."""
        by_event = [conditions(event) for event in self.events]
        self.conditions = frozenset().union(*by_event)
        self._names = np.array(sorted(self.conditions), np.int64)
        if not self.conditions:
            return
        starts = np.cumsum([0, *map(len, by_event)], dtype=np.int32)
        edges, positions = positions_in(starts, self.edge_events)
        names = np.searchsorted(self._names, [name for names in by_event for name in names])
        codes = np.unique(self.pairs[edges] * len(self._names) + names[positions])
        pairs, names = np.divmod(codes, len(self._names))
        starts = np.searchsorted(pairs, np.arange(len(self.tries) + 1)).astype(np.int32)
        rows, positions = positions_in(starts, self.pairs[self._row_edges])
        contexts = self.rows.steps[0][rows, column.CONTEXT]
        # A step whose context was not recorded counts in every context.
        known = contexts != 0
        self._rows, self._asked = rows[known], names[positions[known]]
        self._was_present = self._experience.are_in(self._names[self._asked], contexts[known])

    def _pooled(self, present: frozenset[int]) -> tuple[Floats, Floats]:
        if not self.conditions:
            return self.counts, self.tries
        amounts = self.rows.steps[1]
        is_present = np.array([name in present for name in self._names.tolist()])
        agrees = np.ones(len(amounts))
        agrees[self._rows[is_present[self._asked] != self._was_present]] = 0.0
        counts = self._sum_by_edge(agrees * amounts[:, column.COUNT])
        distinct = self._sum_by_edge(agrees * amounts[:, column.DISTINCT])
        tries = self._tries(distinct, counts)
        # The steps in all contexts are the prior, and all there is if none in this one was tried.
        totals = np.bincount(self.pairs, self.counts)[self.pairs]
        return counts + _PRIOR_WEIGHT * self.counts / totals, tries


def components(count: int, ends: Ints, other_ends: Ints) -> Ints:
    """Return for each of `count` items the least one that these links connect it to."""
    heads = np.arange(count)
    while len(ends):
        first, second = heads[ends], heads[other_ends]
        apart = first != second
        ends, other_ends = ends[apart], other_ends[apart]
        np.minimum.at(heads, np.maximum(first, second), np.minimum(first, second))
        while not np.array_equal(heads, higher := heads[heads]):
            heads = higher
    return heads


def first_alike(values: Ints) -> Ints:
    """Return for each value the position at which it first occurs."""
    _, firsts, numbers = np.unique(values, return_index=True, return_inverse=True)
    return firsts[numbers]


def positions_of(values: Ints, among: Ints) -> Ints:
    """Return where each value is in a sorted array, or -1."""
    positions = np.searchsorted(among, values)
    if not len(among):
        return positions - 1
    return np.where(np.append(among, 0)[positions] == values, positions, -1)


def index_of(keys: Ints, spare: int = 1) -> KeyIndex:
    """Return an index in which each key's slot is its position."""
    index = KeyIndex()
    index.keys, index.count = keys, len(keys)
    index.resize(len(keys) + spare)
    return index
