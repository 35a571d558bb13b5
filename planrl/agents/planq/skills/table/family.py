"""The part of a table's graph that one operator can reach, laid out for `values.solve`."""

import functools
import math
from typing import NamedTuple

import numpy as np

from planrl.agents.planq.cost_scale import TOLERANCE
from planrl.agents.planq.skills.table.indices import positions_of
from planrl.agents.planq.skills.table.transitions import Transitions
from planrl.agents.planq.skills.table.values import EXIT, Dynamics
from planrl.agents.planq.symbols.events import Event
from planrl.jit import Bools, Floats, Ints
from planrl.jit.hashing import extend_key


class Handovers(NamedTuple):
    """Where an operator has begun after some origins: each a state, an action and an event."""

    origins: Ints
    states: Ints
    probabilities: Floats
    variety: Ints  # by origin: in how many states the operator has begun after it
    origins_by_edge: Ints


class Family:
    """A range of states that no edge leaves but by an exit. High `priority` is backed up first."""

    def __init__(
        self, graph: Transitions, states: range, horizon: float, priority: Floats, ambiguous: Bools
    ) -> None:
        first, end, count, actions = states.start, states.stop, len(states), graph.action_count
        starts = graph.edge_starts[first * actions : end * actions + 1]
        self._graph, self.first = graph, first
        self.pairs = slice(first * actions, end * actions)
        self.edges = edges = slice(starts[0], starts[-1])
        is_exit = graph.targets[edges] == EXIT
        sources = graph.pairs[edges] // actions - first
        targets = np.where(is_exit, EXIT, graph.targets[edges] - first)
        moves = ~is_exit & (targets != sources)
        links = np.unique(targets[moves] * count + sources[moves])
        arrivals, predecessors = np.divmod(links, max(count, 1))
        self.dynamics = Dynamics(
            first=first,
            action_count=actions,
            edge_starts=starts - starts[0],
            targets=targets,
            discounts=graph.discounts[edges],
            step_discount=math.exp(-1 / horizon),
            source_starts=np.searchsorted(arrivals, np.arange(count + 1)),
            sources=predecessors,
            order=np.argsort(-priority[first:end], kind="stable"),
            is_ambiguous=ambiguous[first:end],
            tolerance=TOLERANCE / horizon,
            queue=np.zeros(count, np.int64),
            queued=np.zeros(count, np.bool_),
        )
        self.is_ambiguous = ambiguous[first + sources]
        """By edge: whether its state's outcomes vary, under a view that merges unlike states."""
        self._group_codes = 2 * graph.edge_events[edges] + is_exit
        self.handovers = functools.cache(self._handovers)

    @functools.cached_property
    def groups(self) -> list[tuple[Event, bool, Ints]]:
        """Each event, whether it is an exit, and its edges. Plain steps are left out."""
        groups = []
        for code in np.unique(self._group_codes).tolist():
            event, is_exit = self._graph.events[code // 2], bool(code % 2)
            if event or is_exit:
                groups.append((event, is_exit, np.flatnonzero(self._group_codes == code)))
        return groups

    def could_be_aimed_at(self, edges: Ints, counts: Floats) -> Bools:
        """Tell whether each edge has about half its pair's count, or could be had by retrying."""
        dynamics = self.dynamics
        pairs = self._graph.pairs[self.edges] - self.pairs.start
        states = pairs // dynamics.action_count
        may_stay = np.bincount(pairs, dynamics.targets == states)[pairs[edges]] > 0
        is_likely = 2.1 * counts[edges] > np.bincount(pairs, counts)[pairs[edges]]
        return np.asarray(may_stay | is_likely | self.is_ambiguous[edges])

    def _handovers(
        self, group: int, own_names: tuple[int, int], next_name: int, first: int, end: int
    ) -> Handovers:
        """Say in which states, `first` up to `end`, the next operator has begun after a group."""
        graph = self._graph
        edges = self.groups[group][2] + self.edges.start
        origins, by_edge = np.unique(graph.edge_origins[edges], return_inverse=True)
        wanted = [next_name, *(extend_key(name, next_name) for name in own_names)]
        rows = np.flatnonzero(np.isin(graph.handover_names, wanted))
        found = positions_of(graph.handover_origins[rows], origins)
        states = graph.handover_states[rows]
        kept = (found >= 0) & (first <= states) & (states < end)
        found, counts = found[kept], graph.handover_counts[rows[kept]]
        totals = np.bincount(found, counts, len(origins))
        states = states[kept] - first
        distinct = np.unique(found * (end - first) + states) // (end - first)
        variety = np.bincount(distinct, minlength=len(origins))
        return Handovers(found, states, counts / totals[found], variety, by_edge)
