"""Values an operator in a symbolic state, by what each exit of its table's graph leads to."""

import functools
import math
from dataclasses import dataclass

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

NO_WAY = 10.0
"""An operator that knows no way costs this many horizons, and so is a last resort."""

# After n tries an action's hope is k / (k + n^2). k is the first number times the share of retried
# actions that have shown chance, plus the second, and grows with the mean tries.
_CHANCE_HOPE, _LEAST_HOPE = 1.0, 0.1
_HOPE_POWER = 2.0
_BACKUPS_PER_MICROSECOND, _ROWS_PER_MICROSECOND, _MICROSECONDS_PER_BLOCK = 30, 2, 40


@dataclass(frozen=True)
class TableValues(Values):
    block: Block | None = None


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

    def _handovers(
        self, group: int, name: int, first: int, end: int
    ) -> tuple[Ints, Ints, Floats, Bools]:
        """Say in which states from `first` up to `end` an operator has begun after a group's edges.

        Returns the edge, the state and the probability of each, and which edges have none.
        """
        graph, edges = self._graph, self.groups[group][2]
        rows = np.flatnonzero(graph.handover_names == name)
        places, states = (
            positions_of(graph.handover_edges[rows], edges + self.edges.start),
            graph.handover_states[rows],
        )
        kept = (places >= 0) & (first <= states) & (states < end)
        places, counts = places[kept], graph.handover_counts[rows[kept]]
        totals = np.bincount(places, counts, len(edges))
        return places, states[kept] - first, counts / totals[places], totals == 0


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
        chance = transitions.varies.sum() / max(retried.sum(), 1)
        self._optimism = (_CHANCE_HOPE * chance + _LEAST_HOPE) * (
            transitions.tries[tried].mean() if tried.any() else 1
        )
        self._family, self._blocks = functools.cache(self._make_family), dict[object, TableValues]()
        self.greedy = self._alone(False)
        """Every state's value if only a success counts, with no optimism."""
        self.fallback = self._alone(True) if explores else self.greedy
        self._list_classes()

    def hopes(self, tries: Floats) -> Floats:
        return np.asarray(
            self._optimism / (self._optimism + tries**_HOPE_POWER) if self.explores else tries[:0]
        )

    def solved(self, like: Block, more_tries: Floats | None) -> Block:
        """Return a block like another, with the hopes that more tries leave, or with none."""
        hopes = like.tries[:0] if more_tries is None else self.hopes(like.tries + more_tries)
        self.work += _MICROSECONDS_PER_BLOCK
        return self._solved(
            like.dynamics, like.counts, like.worths, like.capped, like.tries, hopes, like.success
        )

    def usual_costs(self, symbols: Symbols) -> Floats:
        operators = symbols.operators
        by_schema = [self._schema_cost(symbols, schema) for schema in range(len(operators.names))]
        classes = np.append(self._classes, -1)[positions_of(operators.keys, self._names)]
        return np.where(
            classes < 0,
            np.array(by_schema)[operators.schemas],
            np.append(self._class_costs, 0)[classes],
        )

    def solve(self, state: State, operator: int, cost_to_go: CostToGo) -> TableValues:
        symbols = cost_to_go.symbols
        success = cost_to_go.value(symbols.graph.apply(state, operator))
        schema = int(symbols.operators.schemas[operator])
        own_class = self._class_of.get(symbols.names.ground(operator))
        if own_class is None and symbols.names.are_interchangeable:
            own_class = self._commonest_class(int(symbols.operators.schema_keys[schema]))
        if own_class is None:
            return TableValues(
                success * math.exp(-self._schema_cost(symbols, schema) / self.horizon), success
            )
        family, entries, weights = self._entries(own_class)
        present = symbols.context(state) & self.transitions.conditions
        counts, tries = self.transitions.pooled(present)
        counts, tries = counts[family.edges], tries[family.pairs]
        worths, capped = self._worths(family, state, operator, cost_to_go)
        # Exits whose values differ by less than the tolerance give the same block.
        rounded = np.rint(np.log(np.append(worths, success) + 1e-300) * (self.horizon / TOLERANCE))
        key = own_class, present, rounded.tobytes(), capped.tobytes()
        self.work += _MICROSECONDS_PER_BLOCK
        if key not in self._blocks:
            block = self._solved(
                family.dynamics, counts, worths, capped, tries, self.hopes(tries), success
            )
            typical = self._typical(block.values[entries], weights) or success * math.exp(-NO_WAY)
            self._blocks[key] = TableValues(typical, success, block)
        return self._blocks[key]

    def _worths(
        self, family: Family, state: State, operator: int, cost_to_go: CostToGo
    ) -> tuple[Floats, Bools]:
        symbols, distance = cost_to_go.symbols, cost_to_go.distance
        worths, capped = (
            np.ones(len(family.dynamics.targets)),
            np.zeros(len(family.dynamics.targets), np.bool_),
        )
        for group, (event, is_exit, edges) in enumerate(family.groups):
            after = symbols.replay(
                state, event if is_exit else symbols.without_gains(event), operator
            )
            if after is None:
                worths[edges] = 0.0
            elif after == state and not is_success(event):
                worths[edges], capped[edges] = (1e200 if is_exit else 1.0), is_exit
            elif not is_exit:
                # The attempt goes on. No gain counts, since that is for another operator to aim at.
                with_it, without = (
                    distance(symbols.graph.apply(s, operator)) for s in (after, state)
                )
                if with_it > without:
                    worths[edges] = math.exp((without - with_it) / self.horizon)
            else:
                options = cost_to_go.options(after)
                worths[edges] = (
                    functools.reduce(
                        np.maximum, [self._after(family, group, after, o, symbols) for o in options]
                    )
                    if options
                    else cost_to_go.value(after)
                )
                capped[edges] = not is_success(event) and distance(after) >= distance(state)
        return worths, capped

    def _after(
        self, family: Family, group: int, state: State, option: Option, symbols: Symbols
    ) -> Floats | float:
        """Return an option's value after each exit of a group, by where it has begun after those."""
        values, name = option.values, symbols.applicable(state).get(option.operator)
        if not isinstance(values, TableValues) or values.block is None or name is None:
            return option.factor * values.typical
        first, known = values.block.dynamics.first, values.block.values
        places, states, probabilities, is_unseen = family.handovers(
            group, name, first, first + len(known)
        )
        expected = np.bincount(places, probabilities * known[states], len(is_unseen))
        return option.factor * np.where(is_unseen, values.typical, expected)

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
        self.work += entry_point(solve)(block) // _BACKUPS_PER_MICROSECOND
        return block

    def _alone(self, is_optimistic: bool) -> Block:
        """Solve every state for its operator alone: any other exit but a death is as staying."""
        graph, dynamics = self.transitions, self._family(0, self.transitions.state_count).dynamics
        dies, succeeds = (
            np.array([test(event) for event in graph.events], np.bool_)[graph.edge_events]
            for test in (DEATH.__eq__, is_success)
        )
        hopes = self.hopes(graph.tries) if is_optimistic else np.zeros(0)
        return self._solved(
            dynamics, graph.counts, 1.0 - dies, ~(dies | succeeds), graph.tries, hopes, 1.0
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
        self._entries, self._schema_costs = functools.cache(self._entries_of), dict[int, float]()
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

    def _schema_cost(self, symbols: Symbols, schema: int) -> float:
        """Return the cost of an operator that has never been applicable, by its schema's."""
        graph, operators = self.transitions, symbols.operators
        if (key := int(operators.schema_keys[schema])) not in self._schema_costs:
            rows = graph.schemas[graph.entry_states] == key
            if weight := self._entry_weights[rows].sum():
                cost = self._entry_costs[rows].sum() / weight
            else:
                # One whose effects have only ever come with another's takes no steps of its own.
                followers = {
                    c.name for event in graph.events for c in event if c.kind == Kind.FOLLOWER
                }
                own = np.flatnonzero(operators.schemas == schema).tolist() if followers else []
                is_free = not rows.any() and any(
                    symbols.names.of(each) in followers for each in own
                )
                cost = 0.0 if is_free else 1.0 if self.explores else NO_WAY * self.horizon
            self._schema_costs[key] = float(cost)
        return self._schema_costs[key]
