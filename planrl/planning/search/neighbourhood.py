"""Finds the cheapest plan through the states near a given one (Nakhost and Müller 2010).

Breadth-first search spreads from all of the plan's states at once, for as long as its work lasts.
Dijkstra's algorithm then finds the cheapest way through the graph that it has seen.
"""

import numpy as np

from planrl.jit import Floats, Int32s, Struct, kernel
from planrl.planning.budget import Budget
from planrl.planning.search.core import (
    NO_PLAN,
    Search,
    advance_state,
    as_ids,
    last_cost,
    restart,
    tolerance_for,
)
from planrl.planning.search.meter import Buffer, tick
from planrl.planning.search.queue import Queue, clear, pop, push
from planrl.planning.search.registry import NO_STEP, extend, register, trace
from planrl.planning.search.states import Ids, contains, copy, find_applicable, wide
from planrl.planning.task import Task

_SUCCESSOR_WORK = 16
_ANY_DEPTH = 2**62


class _Edges(Buffer):
    size: int
    operators: Ids
    ends: Int32s
    costs: Floats


class Neighbourhood(Struct):
    """The registry's `links` hold where each of the first `expanded` states' edges stop."""

    search: Search
    edges: _Edges
    queue: Queue
    expanded: int

    def __init__(self, task: Task, budget: Budget) -> None:
        search = Search(task, budget, ("last_steps", "path_costs", "links"))
        edges = _Edges(search.meter, ("operators", "ends", "costs"))
        super().__init__(search=search, edges=edges, queue=Queue(search.meter))

    def improve(self, state: Int32s, goal: Int32s, plan: Int32s, work: int) -> Int32s:
        """Return the cheapest plan that was seen, or `plan` if the work ran out before its end."""
        self.spread(state, goal, plan, work)
        rounding = 1 + tolerance_for(self.edges.costs[: self.edges.size])
        cheapest = self.search.trail.plan(_cheapest(self, rounding))
        return plan if cheapest is None else cheapest

    def spread(
        self, state: Int32s, goal: Int32s, plan: Int32s, work: int, depth: int = _ANY_DEPTH
    ) -> None:
        """List the states up to `depth` steps from those of a plan, or as many as `work` allows."""
        restart(self.search, as_ids(state), as_ids(goal))
        _spread(self, plan.astype(np.uint32), work, depth)

    @property
    def is_whole(self) -> bool:
        """Whether the graph has every state that can be reached."""
        return self.expanded == self.search.registry.size


@kernel
def _spread(graph: Neighbourhood, plan: Ids, work: int, depth: int) -> None:
    search, edges, registry = graph.search, graph.edges, graph.search.registry
    register(registry, search.state)
    for operator in plan:
        advance_state(search, operator, search.state)
        register(registry, search.state)
    graph.expanded = edges.size = 0
    layer_end = registry.size
    while graph.expanded < registry.size and search.meter.work < work:
        if graph.expanded == layer_end:
            layer_end, depth = registry.size, depth - 1
            if depth == 0:
                break
        copy(registry.states[graph.expanded], search.state)
        count = find_applicable(search.operators, search.state, search.applicable)
        tick(search.meter, (count + 1) * (_SUCCESSOR_WORK + len(search.state)))
        for index in range(count):
            if edges.size == edges.capacity:
                edges.grow()
            operator = edges.operators[edges.size] = search.applicable[index]
            copy(search.state, search.successor)
            advance_state(search, operator, search.successor)
            edges.costs[edges.size] = last_cost(search, operator)
            edges.ends[edges.size] = register(registry, search.successor)
            edges.size += 1
        registry.links[graph.expanded] = edges.size
        graph.expanded += 1


@kernel
def _cheapest(graph: Neighbourhood, rounding: float) -> int:
    search, edges, registry, queue = graph.search, graph.edges, graph.search.registry, graph.queue
    path_costs, last_steps = registry.path_costs, registry.last_steps
    for node in range(registry.size):
        path_costs[node] = np.inf
    path_costs[0], last_steps[0] = 0.0, NO_STEP
    clear(queue)
    push(queue, 0.0, wide(0))
    while queue.size:
        node = pop(queue)
        if contains(registry.states[node], search.goal):
            return trace(search.trail, wide(last_steps[node]))
        if node >= graph.expanded or queue.key > path_costs[node]:
            continue
        for edge in range(registry.links[node - 1] if node else 0, registry.links[node]):
            operator, end = edges.operators[edge], wide(edges.ends[edge])
            cost = path_costs[node] + edges.costs[edge]
            is_of_use = end < graph.expanded or contains(registry.states[end], search.goal)
            if is_of_use and cost * rounding < path_costs[end]:
                path_costs[end] = cost
                last_steps[end] = extend(search.trail, wide(last_steps[node]), operator)
                push(queue, cost, end)
    return NO_PLAN
