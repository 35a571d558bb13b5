"""Cheapest plans where a step may cost less than nothing, as when it earns what is maximised.

No state can then be passed over, since a gain may lie beyond it. So the states are listed, and the
Bellman-Ford algorithm finds the cheapest way from each to the goal.
"""

import numpy as np

from planrl.errors import InputError, LimitError
from planrl.jit import Floats, Int32s, Ints, kernel
from planrl.planning.budget import DEFAULT_BUDGET, Budget
from planrl.planning.pddl.model import to_pddl
from planrl.planning.search.core import tolerance_for
from planrl.planning.search.exactness import check_rounding
from planrl.planning.search.meter import tick
from planrl.planning.search.neighbourhood import Neighbourhood
from planrl.planning.search.states import contains
from planrl.planning.task import Task

_FIRST_WORK = 2**18
_STEPS_NAMED = 10
_NO_EDGE = _NO_CYCLE = -1


class Unbounded(InputError):
    """Some steps improve the metric and can be repeated without end, so no plan is the best."""


class Exhaustive:
    """The search is repeated with ever more work, so that a cycle of gains is found early."""

    def __init__(self, task: Task, budget: Budget = DEFAULT_BUDGET) -> None:
        self._task, self._graph = task, Neighbourhood(task, budget)

    def solve(self, state: Int32s, goal: Int32s) -> Int32s | None:
        graph, work = self._graph, _FIRST_WORK
        while True:
            try:
                graph.spread(state, goal, state[:0], work)
                plan = cheapest_with_gains(self._task, graph)
            except LimitError as error:
                reason = "since an action may improve the metric, every state must be searched"
                raise LimitError(f"{error}; {reason} for the best plan") from error
            if graph.is_whole:
                return check_rounding(self._task, graph.search, state, plan)
            work *= 4


def cheapest_with_gains(task: Task, graph: Neighbourhood) -> Int32s | None:
    """Return the cheapest plan within a graph that has been spread, or raise `Unbounded`."""
    edges, count = graph.edges, graph.search.registry.size
    costs, lengths = np.full(count, np.inf), np.zeros(count, np.int64)
    choices, marks = np.full(count, _NO_EDGE, np.int64), np.zeros(count, np.int64)
    tolerance = tolerance_for(edges.costs[: edges.size])
    first = _sweep_until_settled(graph, costs, lengths, choices, marks, tolerance)
    node = max(first, 0)
    steps: list[int] = []
    while choices[node] != _NO_EDGE and not (steps and node == first):
        steps.append(int(edges.operators[choices[node]]))
        node = edges.ends[choices[node]]
    if first != _NO_CYCLE:
        cycle = [to_pddl((name, *args)) for name, args in map(task.operators.__getitem__, steps)]
        named = " ".join(cycle[:_STEPS_NAMED] + ["..."] * (len(cycle) > _STEPS_NAMED))
        raise Unbounded(f"no plan is the best: repeating {named} improves the metric without end")
    return np.array(steps, np.int32) if costs[0] < np.inf else None


@kernel
def _sweep_until_settled(
    graph: Neighbourhood, costs: Floats, lengths: Ints, choices: Ints, marks: Ints, tolerance: float
) -> int:
    """Fill in each state's cost to the goal, its steps and its first edge.

    Returns a state on a cycle of negative cost from which the goal can be reached, or _NO_CYCLE.
    """
    search, edges, registry = graph.search, graph.edges, graph.search.registry
    for node in range(registry.size):
        if contains(registry.states[node], search.goal):
            costs[node] = 0.0
    while True:
        tick(search.meter, edges.size + registry.size)
        is_settled = True
        for node in range(graph.expanded - 1, -1, -1):
            for edge in range(registry.links[node - 1] if node else 0, registry.links[node]):
                end = edges.ends[edge]
                if costs[end] == np.inf:
                    continue
                cost = edges.costs[edge] + costs[end]
                slack = tolerance * (abs(edges.costs[edge]) + abs(costs[end]))
                is_shorter = cost <= costs[node] and lengths[end] + 1 < lengths[node]
                if cost + slack < costs[node] or is_shorter:
                    costs[node], lengths[node], choices[node] = cost, lengths[end] + 1, edge
                    is_settled = False
        cycle = _find_cycle(edges.ends, choices, marks)
        if is_settled or cycle != _NO_CYCLE:
            return cycle


@kernel
def _find_cycle(ends: Int32s, choices: Ints, marks: Ints) -> int:
    """Follow the choices from each state in turn, and mark the way with that state."""
    for node in range(len(marks)):
        marks[node] = -1
    for first in range(len(marks)):
        node = first
        while marks[node] < 0 and choices[node] != _NO_EDGE:
            marks[node] = first
            node = ends[choices[node]]
        if marks[node] == first:
            return node
    return _NO_CYCLE
