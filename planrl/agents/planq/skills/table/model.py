"""Values an operator in a symbolic state, by what each exit of its table's graph leads to."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from planrl.agents.planq.cost_scale import TOLERANCE, CostScale
from planrl.agents.planq.skills.interface import CostToGo, Option, SkillModel, Values
from planrl.agents.planq.skills.table.transitions import (
    Transitions,
    components,
    first_alike,
    positions_of,
)
from planrl.agents.planq.skills.table.values import EXIT, Block, Dynamics, solve
from planrl.agents.planq.symbols.events import DEATH, Event, Kind, Symbols, is_success
from planrl.agents.planq.symbols.graph import State
from planrl.jit import Bools, Floats, Ints, entry_point
from planrl.jit.hashing import extend_key

NO_WAY = 10.0
"""An operator that knows no way costs this many horizons, and so is a last resort."""

# After n tries an action's hope is k / (k + n^_HOPE_POWER). k is the mean tries, times a share: the
# first number times the share of retried actions that have shown chance, plus the second.
_CHANCE_HOPE, _LEAST_HOPE = 0.3, 0.1
_HOPE_POWER = 1.5
# The worth of an exit whose event cannot happen, and which so is worth as much as staying.
_UNLIMITED = 1e250
_BACKUPS_PER_MICROSECOND, _ROWS_PER_MICROSECOND, _MICROSECONDS_PER_BLOCK = 30, 2, 40
_USUAL_BLOCK_MICROSECONDS = 100


@dataclass(frozen=True)
class TableValues(Values):
    block: Block | None = None


class Handovers(NamedTuple):
    """Where an operator has begun after some origins: each a state, an action and an event."""

    origins: Ints
    states: Ints
    probabilities: Floats
    is_unseen: Bools  # by origin: whether the operator never has
    origins_by_edge: Ints


class Family:
    """The states from `first` up to `end`, with the edges of each event apart."""

    def __init__(self, model: "TableModel", first: int, end: int) -> None:
        graph, actions = model.transitions, model.transitions.action_count
        self.first, self.end, self.pairs = first, end, slice(first * actions, end * actions)
        starts = graph.edge_starts[first * actions : end * actions + 1]
        self.edges = edges = slice(starts[0], starts[-1])
        is_exit, sources = graph.targets[edges] == EXIT, graph.pairs[edges] // actions - first
        targets = np.where(is_exit, EXIT, graph.targets[edges] - first)
        moves = ~is_exit & (targets != sources)
        arrivals, origins = np.divmod(
            np.unique(targets[moves] * (end - first) + sources[moves]), max(end - first, 1)
        )
        self.dynamics = Dynamics(
            first=first,
            action_count=actions,
            edge_starts=starts - starts[0],
            targets=targets,
            discounts=graph.discounts[edges],
            step_discount=math.exp(-1 / model.horizon),
            source_starts=np.searchsorted(arrivals, np.arange(end - first + 1)),
            sources=origins,
            order=np.argsort(-model.nearness[first:end], kind="stable"),
            is_ambiguous=model.is_ambiguous[first:end],
            tolerance=TOLERANCE / model.horizon,
            queue=np.zeros(end - first, np.int64),
            queued=np.zeros(end - first, np.bool_),
        )
        self._graph, self._kinds = graph, 2 * graph.edge_events[edges] + is_exit
        self.handovers = functools.cache(self._handovers)

    @functools.cached_property
    def groups(self) -> list[tuple[Event, bool, Ints]]:
        """Each event, whether it is an exit, and its edges. Plain steps are left out."""
        found = [
            (self._graph.events[k // 2], bool(k % 2), k) for k in np.unique(self._kinds).tolist()
        ]
        return [
            (e, leaves, np.flatnonzero(self._kinds == k)) for e, leaves, k in found if e or leaves
        ]

    def could_be_aimed_at(self, edges: Ints, counts: Floats) -> Bools:
        """Tell whether each edge has half its pair's count, or could be waited for by retrying."""
        dynamics, pairs = self.dynamics, self._graph.pairs[self.edges] - self.pairs.start
        states = pairs // dynamics.action_count
        may_stay = np.bincount(pairs, dynamics.targets == states)[pairs[edges]] > 0
        is_likely = 2.1 * counts[edges] > np.bincount(pairs, counts)[pairs[edges]]
        return np.asarray(may_stay | is_likely | dynamics.is_ambiguous[states[edges]])

    def _handovers(self, group: int, names: tuple[int, int], first: int, end: int) -> Handovers:
        """Say in which states from `first` up to `end` an operator has begun after a group's edges."""
        graph, edges = self._graph, self.groups[group][2]
        origins, places = np.unique(
            graph.edge_origins[edges + self.edges.start], return_inverse=True
        )
        rows = np.flatnonzero(
            (graph.handover_names == extend_key(*names)) | (graph.handover_names == names[1])
        )
        found, states = (
            positions_of(graph.handover_origins[rows], origins),
            graph.handover_states[rows],
        )
        kept = (found >= 0) & (first <= states) & (states < end)
        found, counts = found[kept], graph.handover_counts[rows[kept]]
        totals = np.bincount(found, counts, len(origins))
        return Handovers(found, states[kept] - first, counts / totals[found], totals == 0, places)


class TableModel(SkillModel):
    """Operators that have begun in a common state form a class, and have the same usual cost."""

    def __init__(
        self, transitions: Transitions, scale: CostScale, aliased: Ints, explores: bool
    ) -> None:
        self.transitions, self.horizon, self.explores = transitions, scale.horizon, explores
        varies = transitions.varies.reshape(-1, transitions.action_count).any(axis=1)
        self.is_certain, self.is_ambiguous = (
            not varies.any(),
            varies & np.isin(transitions.schemas, aliased),
        )
        self.work = (
            10 * _MICROSECONDS_PER_BLOCK + len(transitions.rows.steps[0]) // _ROWS_PER_MICROSECOND
        )
        tried, retried = transitions.tries > 0, transitions.tries > 1
        chance = (transitions.varies | transitions.is_noisy).sum() / max(retried.sum(), 1)
        self._optimism = (_CHANCE_HOPE * chance + _LEAST_HOPE) * (
            transitions.tries[tried].mean() if tried.any() else 1
        )
        self._family, self._blocks = functools.cache(self._make_family), dict[object, TableValues]()
        self.nearness = np.zeros(transitions.state_count)
        self.greedy = self._alone(False)
        """Every state's value if only a success counts, with no optimism."""
        self.nearness = self.greedy.values
        self.greedy.dynamics.order = np.argsort(-self.nearness, kind="stable")
        self.fallback = self._alone(True) if explores else self.greedy
        self.work += self.greedy.work + self.fallback.work
        sizes = np.diff(transitions.family_starts) / max(transitions.state_count, 1)
        self.option_weight = max(
            1.0, self.fallback.work * (sizes @ sizes) / _USUAL_BLOCK_MICROSECONDS
        )
        self._list_classes()

    def hopes(self, tries: Floats) -> Floats:
        return np.asarray(
            self._optimism / (self._optimism + tries**_HOPE_POWER) if self.explores else tries[:0]
        )

    def solved(self, like: Block, more_tries: Floats | None) -> Block:
        """Return a block like another, with the hopes that more tries leave, or with none."""
        hopes = like.tries[:0] if more_tries is None else self.hopes(like.tries + more_tries)
        return self._solved(
            like.dynamics, like.counts, like.worths, like.capped, like.tries, hopes, like.success
        )

    def usual_costs(self, symbols: Symbols) -> Floats:
        operators = symbols.operators
        alike = symbols.names.are_interchangeable
        by_schema = np.array([self._schema_cost(k, alike) for k in operators.schema_keys.tolist()])
        costs, known = by_schema[operators.schemas], positions_of(operators.keys, self._names)
        for operator in np.flatnonzero(known < 0).tolist() if self._followers else ():
            costs[operator] *= symbols.names.of(operator) not in self._followers
        costs[known >= 0] = self._class_costs[self._classes[known[known >= 0]]]
        return np.asarray(costs)

    def solve(self, state: State, operator: int, cost_to_go: CostToGo) -> TableValues:
        symbols = cost_to_go.symbols
        success = cost_to_go.value(symbols.graph.apply(state, operator))
        schema_key = int(symbols.operators.schema_keys[symbols.operators.schemas[operator]])
        own_class = self._class_of.get(symbols.names.ground(operator))
        if own_class is None and symbols.names.are_interchangeable:
            own_class = self._commonest_class(schema_key)
        if own_class is None:
            cost = self._schema_cost(schema_key, symbols.names.are_interchangeable) * (
                symbols.names.of(operator) not in self._followers
            )
            return TableValues(success * math.exp(-cost / self.horizon), success)
        family, entries, weights = self._entries(own_class)
        present = symbols.context(state) & self.transitions.conditions
        counts, tries = self.transitions.pooled(present)
        counts, tries = counts[family.edges], tries[family.pairs]
        worths, capped = self._worths(family, counts, state, operator, cost_to_go)
        # Exits whose values differ by less than the tolerance give the same block.
        rounded = np.rint(np.log(np.append(worths, success) + 1e-300) * (self.horizon / TOLERANCE))
        key = own_class, present, rounded.tobytes(), capped.tobytes()
        self.work += _MICROSECONDS_PER_BLOCK
        if key not in self._blocks:
            block = self._solved(
                family.dynamics, counts, worths, capped, tries, self.hopes(tries), success
            )
            typical = self._typical(block.values[entries], weights) or success * math.exp(-NO_WAY)
            self._blocks[key], self.work = (
                TableValues(typical, success, block),
                self.work + block.work,
            )
        return self._blocks[key]

    def _worths(
        self, family: Family, counts: Floats, state: State, operator: int, cost_to_go: CostToGo
    ) -> tuple[Floats, Bools]:
        symbols, distance = cost_to_go.symbols, cost_to_go.distance
        size = len(family.dynamics.targets)
        worths, capped = np.full(size, np.inf), np.zeros(size, np.bool_)
        for group, (event, is_exit, edges) in enumerate(family.groups):
            after = symbols.replay(state, event, operator)
            if after is None:
                worths[edges] = 0.0
                continue
            if after == state and not is_success(event):
                # The event cannot happen here. Where its edges lead instead is known only by trying.
                if is_exit or (
                    event[0].kind == Kind.OPERATOR and event[0].name != symbols.names.of(operator)
                ):
                    worths[edges], capped[edges] = _UNLIMITED, True
                continue
            if not is_exit:
                done = symbols.graph.apply(after, operator)
                if distance(done) <= distance(symbols.graph.apply(state, operator)) + TOLERANCE:
                    continue
                if (
                    distance(after) == math.inf
                ):  # Only this operator's invariant leads on from there.
                    worths[edges] = cost_to_go.value(done)
                    continue
            if options := cost_to_go.options(after):
                values = [
                    self._after(family, group, operator, after, each, symbols) for each in options
                ]
                worths[edges] = functools.reduce(np.maximum, values)
            else:
                worths[edges] = cost_to_go.value(after)
            if not is_exit:
                capped[edges] = not options
            elif not is_success(event):
                capped[edges] = distance(after) >= distance(state) or (
                    event[0].kind == Kind.OPERATOR and family.could_be_aimed_at(edges, counts)
                )
        return worths, capped

    def _after(
        self,
        family: Family,
        group: int,
        operator: int,
        state: State,
        option: Option,
        symbols: Symbols,
    ) -> Floats | float:
        """Return an option's value after each exit of a group, by where it has begun after those."""
        values, name = option.values, symbols.applicable(state).get(option.operator)
        if not isinstance(values, TableValues) or values.block is None or name is None:
            return option.factor * values.typical
        first, known = values.block.dynamics.first, values.block.values
        origins, states, probabilities, is_unseen, by_edge = family.handovers(
            group, (symbols.names.of(operator), name), first, first + len(known)
        )
        expected = np.bincount(origins, probabilities * known[states], len(is_unseen))
        return option.factor * np.where(is_unseen, values.typical, expected)[by_edge]

    def _typical(self, values: Floats, weights: Floats) -> float:
        """A learner hopes for the best entry. Those with no known way are left out."""
        if self.explores:
            return float(values.max())
        return float(values @ weights / max(weights @ (values > 0), 1.0))

    def _solved(
        self,
        dynamics: Dynamics,
        counts: Floats,
        worths: Floats,
        capped: Bools,
        tries: Floats,
        hopes: Floats,
        success: float,
    ) -> Block:
        block = Block(
            dynamics=dynamics, counts=counts, worths=worths, capped=capped, tries=tries, hopes=hopes, success=success,
            values=np.zeros(len(dynamics.queue)),
        )  # fmt: skip
        block.work = _MICROSECONDS_PER_BLOCK + entry_point(solve)(block) // _BACKUPS_PER_MICROSECOND
        return block

    def _alone(self, is_optimistic: bool) -> Block:
        """Solve every state for its operator alone: any other exit but a death is as staying."""
        graph, dynamics = self.transitions, self._family(0, self.transitions.state_count).dynamics
        dies, succeeds = (
            np.array([test(event) for event in graph.events], np.bool_)[graph.edge_events]
            for test in (DEATH.__eq__, is_success)
        )
        hopes = self.hopes(graph.tries) if is_optimistic else np.zeros(0)
        is_exit = graph.targets == EXIT
        worths = np.where(is_exit, 1.0 - dies, np.inf)
        return self._solved(
            dynamics, graph.counts, worths, is_exit & ~(dies | succeeds), graph.tries, hopes, 1.0
        )

    def _make_family(self, first: int, end: int) -> Family:
        return Family(self, first, end)

    def _list_classes(self) -> None:
        graph = self.transitions
        self._names, operators = np.unique(graph.entry_names, return_inverse=True)
        self._classes = components(
            len(self._names), operators, operators[first_alike(graph.entry_states)]
        )
        self._class_of = dict(zip(self._names.tolist(), self._classes.tolist(), strict=True))
        self._entry_classes, values = (
            self._classes[operators],
            self.fallback.values[graph.entry_states],
        )
        self._entry_weights = graph.entry_counts * (values > 0)
        self._entry_costs = -self.horizon * np.log(values + (values == 0)) * self._entry_weights
        weights, costs = (
            np.bincount(self._entry_classes, each, len(self._names))
            for each in (self._entry_weights, self._entry_costs)
        )
        self._class_costs = np.where(
            weights > 0, costs / np.maximum(weights, 1e-9), NO_WAY * self.horizon
        )
        self._entries, self._schema_cost = (
            functools.cache(self._entries_of),
            functools.cache(self._mean_cost_of),
        )
        # An operator that was never applicable, and whose effects come with others', takes no steps.
        self._followers = {
            c.name for event in graph.events for c in event if c.kind == Kind.FOLLOWER
        }
        self._commonest_class = functools.cache(self._commonest_class_of)

    def _entries_of(self, own_class: int) -> tuple[Family, Ints, Floats]:
        graph, rows = self.transitions, np.flatnonzero(self._entry_classes == own_class)
        states = graph.entry_states[rows]
        position = np.searchsorted(graph.family_starts, states[0], side="right")
        family = self._family(*graph.family_starts[position - 1 : position + 1].tolist())
        return family, states - family.first, graph.entry_counts[rows]

    def _commonest_class_of(self, schema_key: int) -> int | None:
        classes = self._entry_classes[
            self.transitions.schemas[self.transitions.entry_states] == schema_key
        ]
        return int(np.bincount(classes).argmax()) if len(classes) else None

    def _mean_cost_of(self, schema_key: int, alike: bool) -> float:
        """Return the cost of an operator that has never been applicable, by its schema's."""
        rows = self.transitions.schemas[self.transitions.entry_states] == schema_key
        # A learner is optimistic, or else it might never go to where the operator applies.
        if (alike or not self.explores) and (weight := self._entry_weights[rows].sum()):
            return float(self._entry_costs[rows].sum() / weight)
        return 1.0 if self.explores else NO_WAY * self.horizon
