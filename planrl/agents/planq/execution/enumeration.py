"""Exact distances, for a task whose reachable states are few enough to list."""

import copy
import math
from collections.abc import Hashable

import numpy as np

from planrl.agents.planq.cost_scale import TOLERANCE
from planrl.agents.planq.execution.distances import Distances
from planrl.agents.planq.symbols.events import Symbols
from planrl.agents.planq.symbols.graph import Goal, State, StateGraph
from planrl.garbage import collector_paused
from planrl.jit import Bools, Floats, Int32s, Ints, entry_point, kernel


class ReachableStates:
    """All states that operators lead to from those that were added, until there are too many."""

    def __init__(self, graph: StateGraph, most_states: int) -> None:
        self._graph, self._most_states = graph, most_states
        self.is_small = most_states > 0
        self.numbers: dict[State, int] = {}
        self.roots: list[State] = []  # those that brought new states
        self._edges: list[int] = []  # the target, the source and the operator of each
        self._truths: dict[int, Bools] = {}
        self._arrivals: tuple[Ints, Ints, Ints] | None = None

    def add(self, root: State) -> bool:
        """Return whether the state is listed now."""
        if root in self.numbers or not self.is_small:
            return root in self.numbers
        self.roots = [*self.roots, root]
        known, fresh = self.numbers, {root: len(self.numbers)}
        edges: list[int] = []
        queue = [root]
        with collector_paused():
            for source, state in enumerate(queue, len(known)):
                for operator, successor in self._graph.successors(state).items():
                    number = fresh.get(successor)
                    if number is None:
                        number = known.get(successor)
                    if number is None:
                        number = fresh[successor] = len(known) + len(fresh)
                        queue.append(successor)
                    edges += number, source, operator
                if len(known) + len(fresh) > self._most_states:
                    self.is_small = False
                    return False
        known |= fresh
        self._edges += edges
        return True

    def distances(self, goal: Goal, costs: Floats) -> list[float]:
        """Return the distance of each state, by its number."""
        count = len(self.numbers)
        true, false = self._graph.literals(goal)
        if self._arrivals is None or len(self._arrivals[0]) != count + 1:
            edges = np.array(self._edges, np.int64).reshape(-1, 3)
            targets, sources, operators = edges[np.argsort(edges[:, 0], kind="stable")].T.copy()
            self._arrivals = np.searchsorted(targets, np.arange(count + 1)), sources, operators
        starts, sources, operators = self._arrivals
        queued = np.ones(count, np.bool_)
        for atom in true | false:
            queued &= self._holds(atom) == (atom in true)
        distances, queue = np.where(queued, 0.0, np.inf), np.argsort(~queued, kind="stable")
        entry_point(spread_distances)(starts, sources, costs[operators], distances, queue, queued)
        return distances.tolist()  # type: ignore[no-any-return]

    def copy(self) -> "ReachableStates":
        other = copy.copy(self)
        other.numbers = dict(self.numbers)
        other._edges = list(self._edges)
        other._truths = dict(self._truths)
        return other

    def _holds(self, atom: int) -> Bools:
        if len(self._truths.get(atom, ())) != len(self.numbers):
            self._truths[atom] = np.array([atom in atoms for atoms, _ in self.numbers], np.bool_)
        return self._truths[atom]


@kernel
def spread_distances(
    starts: Ints, sources: Ints, costs: Floats, distances: Floats, queue: Ints, queued: Bools
) -> None:
    """Run Bellman-Ford backwards from the `queued` states, which come first in `queue`."""
    head = size = 0
    for is_queued in queued:
        size += is_queued
    while size:
        state = queue[head]
        head, size = (head + 1) % len(queue), size - 1
        queued[state] = False
        for edge in range(starts[state], starts[state + 1]):
            source, distance = sources[edge], distances[state] + costs[edge]
            if distance < distances[source]:
                distances[source] = distance
                if not queued[source]:
                    queue[(head + size) % len(queue)], queued[source] = source, True
                    size += 1


class ExactDistances(Distances):
    def __init__(
        self, symbols: Symbols, goal: Goal, costs: Floats, states: ReachableStates
    ) -> None:
        super().__init__(symbols, goal, costs)
        self._states, self._distances = states, states.distances(goal, costs)
        self._next: dict[State, int] = {}

    def of(self, state: State) -> float:
        number = self._states.numbers.get(state)
        if number is None or number >= len(self._distances):
            if not self._states.add(state):
                # The task has just proved too large. The next decision will ask the planner.
                return max((each for each in self._distances if each < math.inf), default=math.inf)
            self._distances = self._states.distances(self.goal, self.costs)
            number = self._states.numbers[state]
        return self._distances[number]

    def plan(self, state: State) -> Int32s:
        steps = []
        while 0 < self.of(state) < math.inf and state in self._states.numbers:
            successors = self.graph.successors(state)
            if state not in self._next:
                self._next[state] = min(
                    successors, key=lambda each: self.costs[each] + self.of(successors[each])
                )
            steps.append(self._next[state])
            state = successors[steps[-1]]
        return np.array(steps, np.int32)

    def choices(self, state: State) -> list[int]:
        """Leave out the operators into dead ends, and those that no plan after them needs."""
        distance, found = self.of(state), []
        for operator, successor in self.graph.successors(state).items():
            if self.of(successor) < distance - TOLERANCE / 2 or self.is_needed(state, operator):
                found.append(operator)
        return found

    def surroundings(self, state: State, is_certain: bool) -> Hashable:
        distance, costs = self.of(state), self.costs
        successors = self.graph.successors(state)
        changes = [(each, self.of(after) - distance) for each, after in successors.items()]
        if is_certain:
            return tuple([change < -costs[operator] / 2 for operator, change in changes])
        return tuple([round(min(change, 1e9)) for _, change in changes])

    def repeats(self, state: State, operator: int) -> int:
        schemas, count = self.symbols.operators.schemas, 0
        while True:
            successors = self.graph.successors(state)
            step = next((each for each in successors if schemas[each] == schemas[operator]), None)
            if step is None or self.of(state) - self.of(successors[step]) <= self.costs[step] / 2:
                return count
            state, count = successors[step], count + 1
