"""Values an operator in a symbolic state, by what each exit of its table's graph leads to."""

import functools
import math

import numpy as np

from planrl.agents.planq.cost_scale import TOLERANCE, CostScale
from planrl.agents.planq.skills.interface import CostToGo, SkillModel
from planrl.agents.planq.skills.table.classes import NO_WAY, OperatorClasses
from planrl.agents.planq.skills.table.exits import Exits
from planrl.agents.planq.skills.table.family import Family
from planrl.agents.planq.skills.table.transitions import Transitions
from planrl.agents.planq.skills.table.values import EXIT, Block, TableValues, solve
from planrl.agents.planq.symbols.events import DEATH, UNEXPLAINED, Symbols, is_success
from planrl.agents.planq.symbols.graph import State
from planrl.jit import Floats, Ints, entry_point

# After n tries an action's hope is k / (k + n^_HOPE_POWER), where k is the mean number of tries
# times (_CHANCE_HOPE * the share of retried actions that have shown chance + _LEAST_HOPE).
_CHANCE_HOPE, _LEAST_HOPE, _HOPE_POWER = 0.3, 0.1, 1.5
# Work is estimated from counts at these rates. Timing it would make runs with one seed differ.
_BACKUPS_PER_MICROSECOND, _ROWS_PER_MICROSECOND, _MICROSECONDS_PER_BLOCK = 30, 2, 40
# The work of a block whose `option_weight` is 1.
_USUAL_BLOCK_MICROSECONDS = 100
# Solved blocks are kept for reuse up to so many edges in all, which take about 100 MB.
_MOST_KEPT_EDGES = 1 << 21
_NO_HOPES = np.zeros(0)


class TableModel(SkillModel):
    """`greedy` has every state's value if only a success counts. `fallback` adds any optimism."""

    def __init__(self, graph: Transitions, scale: CostScale, aliased: Ints, explores: bool) -> None:
        self.transitions, self.horizon, self.explores = graph, scale.horizon, explores
        varies = graph.varies.reshape(-1, graph.action_count).any(axis=1)
        self.is_certain = not varies.any()
        self._is_ambiguous = varies & np.isin(graph.schemas, aliased)
        tried, retried = graph.tries > 0, graph.tries > 1
        chance = (graph.varies | graph.is_noisy).sum() / max(retried.sum(), 1)
        mean_tries = graph.tries[tried].mean() if tried.any() else 1
        self._optimism = (_CHANCE_HOPE * chance + _LEAST_HOPE) * mean_tries
        self._family = functools.cache(self._make_family)
        self._entries = functools.cache(self._entries_of)
        self._blocks: dict[object, TableValues] = {}
        self._kept_edges = 0

        # Values spread back from a success, so later solves begin with the states nearest to one.
        self._priority = np.zeros(graph.state_count)
        self.greedy = self._solve_alone(is_optimistic=False)
        self._priority = self.greedy.values
        self.greedy.dynamics.order = np.argsort(-self._priority, kind="stable")
        self.fallback = self._solve_alone(is_optimistic=True) if explores else self.greedy
        self._classes = OperatorClasses(graph, self.fallback.values, self.horizon, explores)

        kinds = {change.kind for event in graph.events for change in event}
        self.is_uniform = self._classes.are_shared and kinds.isdisjoint(UNEXPLAINED)

        self.work = 10 * _MICROSECONDS_PER_BLOCK + len(graph.rows.steps[0]) // _ROWS_PER_MICROSECOND
        self.work += self.greedy.work + self.fallback.work
        shares = np.diff(graph.family_starts) / max(graph.state_count, 1)
        family_work = self.fallback.work * float(shares @ shares)
        self.option_weight = max(1.0, family_work / _USUAL_BLOCK_MICROSECONDS)

    def usual_costs(self, symbols: Symbols) -> Floats:
        return self._classes.usual_costs(symbols)

    def family_of(self, symbols: Symbols, operator: int) -> Family | None:
        own_class = self._classes.class_of(symbols, operator)
        return None if own_class is None else self._entries(own_class)[0]

    def solve(self, state: State, operator: int, cost_to_go: CostToGo) -> TableValues:
        symbols = cost_to_go.symbols
        success = cost_to_go.value(symbols.graph.apply(state, operator))
        own_class = self._classes.class_of(symbols, operator)
        if own_class is None:
            cost = self._classes.cost_without_class(symbols, operator)
            return TableValues(success * math.exp(-cost / self.horizon), success)
        family, entries, weights = self._entries(own_class)
        present = symbols.context(state) & self.transitions.pooling.conditions
        counts, tries = self.transitions.pooling.pooled(present)
        counts, tries = counts[family.edges], tries[family.pairs]
        exits = Exits(family, counts, state, operator, cost_to_go, self.explores)
        worths, capped, exact = exits.worths()
        # Exits whose values differ by less than the tolerance give the same block.
        rounded = np.rint(np.log(np.append(worths, success) + 1e-300) * (self.horizon / TOLERANCE))
        key = own_class, present, rounded.tobytes(), capped.tobytes(), exact.tobytes()
        self.work += _MICROSECONDS_PER_BLOCK
        if key not in self._blocks:
            block = Block(dynamics=family.dynamics, counts=counts, tries=tries, success=success)
            block.worths, block.capped, block.exact = worths, capped, exact
            _solve(block, self._hopes(tries))
            typical = self._typical(block.values[entries], weights) or success * math.exp(-NO_WAY)
            self._kept_edges += len(counts)
            if self._kept_edges > _MOST_KEPT_EDGES:
                self._blocks, self._kept_edges = {}, len(counts)
            self._blocks[key] = TableValues(typical, success, block)
            self.work += block.work
        return self._blocks[key]

    def solved(self, like: Block, more_tries: Floats | None) -> Block:
        """Return a block like another, with the hopes that more tries leave, or with none.

        The worths still have the old hopes in them, so none is exact any longer.
        """
        block = Block(dynamics=like.dynamics, counts=like.counts, tries=like.tries)
        block.success, block.worths, block.capped = like.success, like.worths, like.capped
        block.exact = np.zeros_like(like.exact)
        hopes = _NO_HOPES if more_tries is None else self._hopes(like.tries + more_tries)
        return _solve(block, hopes)

    def _hopes(self, tries: Floats) -> Floats:
        if not self.explores:
            return _NO_HOPES
        return np.asarray(self._optimism / (self._optimism + tries**_HOPE_POWER))

    def _typical(self, values: Floats, weights: Floats) -> float:
        """Return the best entry's value for a learner, or else the mean of those with a way."""
        if self.explores:
            return float(values.max())
        return float(values @ weights / max(float(weights @ (values > 0)), 1.0))

    def _solve_alone(self, is_optimistic: bool) -> Block:
        """Solve every state for its operator alone: any other exit but a death is as staying."""
        graph = self.transitions
        dynamics = self._family(range(graph.state_count)).dynamics
        dies = np.array([event == DEATH for event in graph.events], np.bool_)[graph.edge_events]
        succeeds = np.array([*map(is_success, graph.events)], np.bool_)[graph.edge_events]
        is_exit = graph.targets == EXIT
        block = Block(dynamics=dynamics, counts=graph.counts, tries=graph.tries, success=1.0)
        block.worths = np.where(is_exit, np.where(dies, 0.0, 1.0), np.inf)
        block.capped, block.exact = is_exit & ~(dies | succeeds), np.zeros_like(is_exit)
        return _solve(block, self._hopes(graph.tries) if is_optimistic else _NO_HOPES)

    def _make_family(self, states: range) -> Family:
        return Family(self.transitions, states, self.horizon, self._priority, self._is_ambiguous)

    def _entries_of(self, own_class: int) -> tuple[Family, Ints, Floats]:
        """Return a class's family, the states of it in which the class has begun, and how often."""
        states, counts = self._classes.entries(own_class)
        starts = self.transitions.family_starts
        position = np.searchsorted(starts, states[0], side="right")
        family = self._family(range(starts[position - 1], starts[position]))
        return family, states - family.first, counts


def _solve(block: Block, hopes: Floats) -> Block:
    block.hopes, block.values = hopes, np.zeros(len(block.dynamics.queue))
    block.work = _MICROSECONDS_PER_BLOCK + entry_point(solve)(block) // _BACKUPS_PER_MICROSECOND
    return block
