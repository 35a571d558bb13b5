"""Says which of a table's steps count in a symbolic state.

Each pair of an abstract state and an action has *conditions*, and a step of it counts wherever the
context agrees with that step's on them. They are those that the PDDL gives for the pair's events,
and any other atoms that its outcome is seen to depend on, such as a gate being open.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from planrl.agents.planq.skills.table.experience import TableExperience
from planrl.agents.planq.skills.table.indices import first_alike
from planrl.agents.planq.symbols.events import Event, conditions
from planrl.jit import Bools, Floats, Ints
from planrl.planning.task import positions_in, row_starts

# In any one context, a pair's steps in all contexts together count as this many steps.
_PRIOR_WEIGHT = 0.01


class Steps(NamedTuple):
    """By row of a table's tallies."""

    pairs: Ints
    edges: Ints
    contexts: Ints  # keys; 0 where none was recorded, and such a step counts in every context
    counts: Floats
    tries: Floats  # the counts, without the repeats by several operators


class Pooling:
    """`edge_pairs` and `edge_events` give each edge's pair and its position in `events`.

    `operator_names` are never learned as conditions. Which operators apply tells where the agent
    is, and it is for the view to say which places are alike.
    """

    def __init__(
        self,
        steps: Steps,
        edge_pairs: Ints,
        edge_events: Ints,
        events: list[Event],
        pair_count: int,
        experience: TableExperience,
        operator_names: Ints,
    ) -> None:
        self._steps, self._edge_pairs, self._pair_count = steps, edge_pairs, pair_count
        self._experience = experience
        self.counts, self.tries = self._totals(steps.counts, steps.tries)
        """By edge and by pair, in all contexts together."""
        by_event = [conditions(event) for event in events]
        starts = np.cumsum([0, *map(len, by_event)], dtype=np.int32)
        edges, positions = positions_in(starts, edge_events)
        names = np.array([name for names in by_event for name in names], np.int64)
        self._ask(edge_pairs[edges], names[positions])
        pairs, learned = self._telling_names(operator_names)
        if len(pairs):
            self._ask(np.append(edge_pairs[edges], pairs), np.append(names[positions], learned))
        self.conditions = frozenset(self._names.tolist())
        self.pooled = functools.cache(self._pooled)
        """Returns the counts by edge and the tries by pair, where these conditions are present."""

    def _ask(self, pairs: Ints, names: Ints) -> None:
        """Give the pairs these conditions, and note for each step which of them were present."""
        self._names, numbers = np.unique(names, return_inverse=True)
        count = max(len(self._names), 1)
        pairs, numbers = np.divmod(np.unique(pairs * count + numbers), count)
        rows, positions = positions_in(row_starts(pairs, self._pair_count), self._steps.pairs)
        is_known = self._steps.contexts[rows] != 0
        self._rows, self._asked = rows[is_known], numbers[positions[is_known]]
        contexts = self._steps.contexts[self._rows]
        self._was_present = self._experience.are_in(self._names[self._asked], contexts)

    def _telling_names(self, excluded: Ints) -> tuple[Ints, Ints]:
        """Return the pairs whose outcome depends on a name besides their conditions, and the names.

        A *cell* holds the steps of one pair that agree on its conditions. The name that best splits
        a cell is taken if the gain in log-likelihood pays for the further frequencies (Schwarz
        1978), and for having picked it from all the names.
        """
        steps, agreed = self._steps, self._steps.pairs.copy()
        # Names are hashes, so this sum serves as a hash of the pair and its conditions.
        np.add.at(agreed, self._rows, self._names[self._asked] * self._was_present)
        rows = np.flatnonzero((steps.contexts != 0) & (steps.tries > 0))
        cells = first_alike(agreed[rows])
        is_mixed = _varies(steps.edges[rows], cells) & _varies(steps.contexts[rows], cells)
        rows, cells = rows[is_mixed], rows[cells[is_mixed]]  # A cell is known by its first row.
        if not len(rows):
            return rows, rows
        found, names = self._experience.names_in(steps.contexts[rows])
        is_atom = ~np.isin(names, excluded)
        found, (names, numbers) = found[is_atom], np.unique(names[is_atom], return_inverse=True)
        codes = cells * len(self._edge_pairs) + steps.edges[rows]
        _, firsts, outcomes = np.unique(codes, return_index=True, return_inverse=True)
        tries, count = steps.tries[rows], max(len(names), 1)
        # The log-likelihood of a split is that of splitting each outcome, less that of the cell.
        splits, by_outcome = _splits(outcomes, tries, found, numbers, count)
        splits = cells[firsts[splits // count]] * count + splits % count
        distinct, by_cell = _splits(cells, tries, found, numbers, count)
        gains = np.bincount(np.searchsorted(distinct, splits), by_outcome, len(distinct)) - by_cell
        owners = distinct // count
        frequencies = np.bincount(cells[firsts])[owners] - 1
        price = frequencies / 2 * np.log(np.bincount(cells, tries)[owners]) + np.log(2 * count)
        telling = np.flatnonzero(gains > price)
        telling = telling[np.argsort(-gains[telling], kind="stable")]
        best = telling[np.unique(owners[telling], return_index=True)[1]]
        return steps.pairs[owners[best]], names[distinct[best] % count]

    def _pooled(self, present: frozenset[int]) -> tuple[Floats, Floats]:
        if not self.conditions:
            return self.counts, self.tries
        is_present = np.array([name in present for name in self._names.tolist()])
        agrees = np.ones(len(self._steps.counts))
        agrees[self._rows[is_present[self._asked] != self._was_present]] = 0.0
        counts, tries = self._totals(agrees * self._steps.counts, agrees * self._steps.tries)
        # The steps in all contexts are the prior, and all there is if none in this one was tried.
        totals = np.bincount(self._edge_pairs, self.counts)[self._edge_pairs]
        return counts + _PRIOR_WEIGHT * self.counts / totals, tries

    def _totals(self, counts: Floats, tries: Floats) -> tuple[Floats, Floats]:
        steps, size = self._steps, self._pair_count
        by_edge = np.bincount(steps.edges, counts, len(self._edge_pairs)).astype(np.float64)
        is_tried = np.bincount(steps.pairs, counts, size) > 0
        by_pair = np.maximum(np.bincount(steps.pairs, tries, size), is_tried, dtype=np.float64)
        return by_edge, by_pair


def _varies(values: Ints, firsts: Ints) -> Bools:
    """Tell for each item whether the values differ among the items that have the same first one."""
    return np.bincount(firsts, values != values[firsts], len(values))[firsts] > 0


def _splits(
    groups: Ints, tries: Floats, rows: Ints, names: Ints, name_count: int
) -> tuple[Ints, Floats]:
    """Split each group of rows by each name that is present in some. `rows` has `names`.

    Return group * name_count + name, in order, and the log-likelihood of the tries falling on the
    sides that they did.
    """
    codes, numbers = np.unique(groups[rows] * name_count + names, return_inverse=True)
    present = np.bincount(numbers, tries[rows], len(codes))
    totals = np.bincount(groups, tries)[codes // name_count]
    sides = _times_log(present) + _times_log(totals - present)
    return codes, sides - _times_log(totals)


def _times_log(counts: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(counts * np.log(np.maximum(counts, 1.0)))
