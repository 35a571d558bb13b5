"""Distances in a large task, from the planner's plans around one symbolic state.

A route is a plan from some state. Where it can, a state gets its route by a change to the root's,
so that a long plan is seldom searched for again.
"""

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from planrl.agents.planq.execution.distances import Distances
from planrl.agents.planq.symbols.events import Symbols
from planrl.agents.planq.symbols.graph import Goal, State
from planrl.jit import Floats, Int32s
from planrl.planning.plans import Plan, group_by_schema
from planrl.planning.replanning import Replanner

# Up to this length a plan is cheap enough to search for from every state that is asked about.
SHORT_PLAN = 16
# A step is brought forward from among so many.
_REORDERED_STEPS = 64
# So many operators that are not in the root's route are compared with it.
_MOST_ALTERNATIVES = 8
_NO_STEPS = np.zeros(0, np.int32)


class Hint(NamedTuple):
    """What is known of the way to the goal before a decision."""

    steps: Int32s | None = None  # the route so far
    is_valid: bool = False  # everything has gone as that route foresaw
    avoided: tuple[int, ...] = ()  # operators to use only as a last resort


class PlannedDistances(Distances):
    def __init__(
        self,
        symbols: Symbols,
        goal: Goal,
        costs: Floats,
        planner: Replanner,
        root: State,
        hint: Hint,
    ) -> None:
        super().__init__(symbols, goal, costs)
        self._planner, self._root, self._avoided = planner, root, hint.avoided
        self._schemas = symbols.operators.schemas
        self._distances: dict[State, float] = {}
        self.searches = 0
        kept = hint.steps if hint.is_valid else None
        # Searching again among interchangeable operators is quicker than checking a long route.
        if not (hint.is_valid or symbols.names.are_interchangeable):
            kept = self._still_useful(root, hint.steps)
        if kept is None or hint.avoided or (len(kept) <= SHORT_PLAN and not hint.is_valid):
            found = self._search(root)
            if kept is None or (found is not None and self._rank(found) < self._rank(kept)):
                kept = found
        self._routes = {root: kept}
        self.is_long = kept is not None and len(kept) > SHORT_PLAN

    def of(self, state: State) -> float:
        if state not in self._distances:
            if state in self._routes or not self._only_reorders:
                steps = self.route(state)
                distance = math.inf if steps is None else float(self.costs[steps].sum())
            else:
                # Off a long plan, the way back is taken to cost as much as the plan's next step.
                distance = self.of(self._root) + self.costs[self.plan(self._root)[0]]
            self._distances[state] = distance
        return self._distances[state]

    def route(self, state: State) -> Int32s | None:
        if state not in self._routes:
            self._routes[state] = self._search(state)
        return self._routes[state]

    def plan(self, state: State) -> Int32s:
        steps = self.route(state)
        return _NO_STEPS if steps is None else steps

    def after(self, state: State, operator: int) -> float:
        successor = self.graph.apply(state, operator)
        if successor not in self._routes:
            rest = self._without(state, operator)
            self._routes[successor] = self._search(successor, operator) if rest is None else rest
            self._distances.pop(successor, None)
        return self.of(successor)

    def choices(self, state: State) -> list[int]:
        """Return the route's steps that could come first and, at the root, others like them."""
        steps, applicable = self.plan(state), self.graph.successors(state)
        if self.symbols.names.are_interchangeable or not len(steps):
            return list(applicable) if len(steps) else []
        if self.is_long and state != self._root:
            return [int(steps[0])]
        upcoming = dict.fromkeys(steps[:_REORDERED_STEPS].tolist())
        found = [s for s in upcoming if s in applicable and self._without(state, s) is not None]
        if state == self._root and not self.is_long:
            schemas = {self._schemas[step] for step in found}
            added = frozenset().union(*(self.graph.effects(step).true for step in found))
            others = [each for each in applicable if each not in found]
            effects = self.graph.effects
            alike = [o for o in others if self._schemas[o] in schemas or added & effects(o).true]
            alike.sort(key=self.costs.item)
            found += [each for each in alike[:_MOST_ALTERNATIVES] if self.is_needed(state, each)]
        return found

    def surroundings(self, state: State, is_certain: bool) -> Hashable:
        schemas = np.bincount(self._schemas[self.plan(state)]).nonzero()[0].tobytes()
        if is_certain:
            return schemas
        successors = self.graph.successors
        neighbours = successors(state).values()
        has_ways_back = all(state in successors(each).values() for each in neighbours)
        return schemas if has_ways_back else None

    def repeats(self, state: State, operator: int) -> int:
        self.after(state, operator)
        schemas = self._schemas[self.plan(self.graph.apply(state, operator))]
        return 1 + int(np.append(schemas != self._schemas[operator], True).argmax())

    @property
    def _only_reorders(self) -> bool:
        return self.is_long and not self.symbols.names.are_interchangeable

    def _without(self, state: State, operator: int) -> Int32s | None:
        """Return the rest of a state's route, if one of its steps can be brought forward."""
        steps = self._routes.get(state)
        upcoming = [] if steps is None else steps[:_REORDERED_STEPS].tolist()
        if steps is None or operator not in upcoming:
            return None
        position = upcoming.index(operator)
        if position == 0:
            return steps[1:]
        passed, follow = upcoming[:position], self.graph.follow
        is_same = follow(state, [operator, *passed]) == follow(state, [*passed, operator])
        if not is_same or self.symbols.names.are_interchangeable:
            return None
        return np.delete(steps, position)

    def _still_useful(self, state: State, steps: Int32s | None) -> Int32s | None:
        """Drop the steps that no longer apply or come after the goal. None means it is missed."""
        kept = []
        for operator in () if steps is None else steps.tolist():
            if self.graph.meets(state, self.goal):
                break
            if self.graph.preconditions(operator).hold_in(state):
                before, state = state, self.graph.apply(state, operator)
                if state != before:
                    kept.append(operator)
        return np.array(kept, np.int32) if self.graph.meets(state, self.goal) else None

    def _rank(self, steps: Int32s) -> tuple[int, float]:
        return sum(step in self._avoided for step in steps.tolist()), self.costs[steps].sum()

    def _search(self, state: State, previous: int = 0) -> Int32s | None:
        """Steps of one schema are put together, since a change of skill usually costs steps."""
        if self.graph.meets(state, self.goal):
            return _NO_STEPS
        self.searches += 1
        self._planner.set_costs(self.costs)
        goal = np.array(sorted(self.goal), np.int32)
        steps = self._planner.solve(self.graph.for_planner(state), goal, self._avoided)
        if steps is None or not self.symbols.names.are_interchangeable:
            return steps
        plan = Plan(self.symbols.operators.strips)
        plan.adopt(steps)
        group_by_schema(plan, self._schemas, int(self._schemas[previous]))
        return plan.remaining()
