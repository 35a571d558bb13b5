"""A table's experience as a graph over its present abstract states, as it stood at one moment.

An edge is a state, an action, the next state or an exit, and an event. States are numbered by
*family*: those that edges connect, or in which one ground operator has begun. So an operator need
only solve its own family.
"""

from typing import NamedTuple

import numpy as np

from planrl.agents.planq.cost_scale import CostScale
from planrl.agents.planq.skills.table import experience as column
from planrl.agents.planq.skills.table.abstraction import Abstraction, Projection
from planrl.agents.planq.skills.table.experience import TableExperience, rows_of
from planrl.agents.planq.skills.table.indices import components, first_alike, index_of
from planrl.agents.planq.skills.table.pooling import Pooling, Steps
from planrl.agents.planq.skills.table.values import EXIT
from planrl.jit import FloatTable, Ints, IntTable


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
        _, firsts, edges = np.unique(codes, return_index=True, return_inverse=True)
        self.pairs, self.targets = pairs[firsts], targets[firsts]
        self.edge_events = codes[firsts] % max(len(self.events), 1)
        pair_count = self.state_count * self.action_count
        self.edge_starts = np.searchsorted(self.pairs, np.arange(pair_count + 1))
        measured, penalties, squares = (
            np.bincount(edges, amounts[:, each], len(self.pairs))
            for each in (column.MEASURED, column.PENALTIES, column.SQUARES)
        )
        means = np.where(measured > 0, penalties / np.maximum(measured, 1), scale.unit)
        self.discounts = np.exp(-scale.costs(means) / scale.horizon)
        # Summing equal penalties leaves a variance that is only rounding.
        is_noisy = (means > 0) & (squares / np.maximum(measured, 1) > (1 + 1e-6) * means**2)
        self.is_noisy = np.bincount(self.pairs, is_noisy, pair_count) > 0
        contexts, counts = steps[:, column.CONTEXT], amounts[:, column.COUNT]
        by_row = Steps(pairs, edges, contexts, counts, amounts[:, column.DISTINCT])
        names = self.rows.entries[0][:, column.NAME]
        self.pooling = Pooling(
            by_row, self.pairs, self.edge_events, self.events, pair_count, self._experience, names
        )
        self.counts, self.tries = self.pooling.counts, self.pooling.tries
        # Several outcomes in one context are chance. In different ones the PDDL may explain them.
        cells = first_alike(pairs * 1_000_003 + contexts)
        self.varies = np.zeros(pair_count, np.bool_)
        self.varies[pairs[targets != targets[cells]]] = True

    def _edge_codes(self, pairs: Ints, targets: Ints | int, event_keys: Ints) -> Ints:
        codes = (pairs * (self.state_count + 1) + targets - EXIT) * len(self.events)
        return np.asarray(codes + np.searchsorted(self.event_keys, event_keys))
