"""A* that can be paused, with any admissible heuristic or none.

The heuristic runs once per expansion and never on a successor. It returns h for the state and
leaves in `spare_costs` what it did not use of each operator's cost. Applying o can then save at
most the part that it did use, so a successor is queued with the estimate

    h - (cost(o) - spare_cost(o)).

Most operators are not used at all, and their successors wait unevaluated in the next f-layer.
"""

import math

import numpy as np

from planrl.jit import Floats, Int32s, Struct, kernel
from planrl.planning.budget import DEFAULT_BUDGET, Budget
from planrl.planning.search.core import (
    NO_PLAN,
    Search,
    advance_state,
    as_ids,
    last_cost,
    restart,
    tolerance_for,
)
from planrl.planning.search.heuristic import Heuristic, HeuristicMaker
from planrl.planning.search.meter import tick
from planrl.planning.search.queue import PAYLOAD_BITS, PAYLOAD_MASK, Queue, clear, pop, push
from planrl.planning.search.registry import NO_STEP, extend, register, trace
from planrl.planning.search.states import contains, copy, find_applicable, wide
from planrl.planning.task import Task

_NOT_FOUND = -2
_UNLIMITED = 2**62
_SUCCESSOR_WORK = 16


class AStar(Struct):
    """Looks for plans that cost less than `ceiling`, which falls with each one that it finds."""

    search: Search
    queue: Queue
    is_informed: bool
    heuristic: Heuristic
    ceiling: float
    rounding: float  # costs within this ratio are equal
    last_step: int
    finished: bool

    def __init__(
        self, task: Task, budget: Budget = DEFAULT_BUDGET, heuristic: HeuristicMaker | None = None
    ) -> None:
        search = Search(task, budget, ("last_steps", "path_costs", "estimates", "closed"))
        super().__init__(search=search, queue=Queue(search.meter))
        if heuristic:
            self.is_informed, self.heuristic = True, heuristic(task, search)

    def start(self, state: Int32s, goal: Int32s, below: float = math.inf) -> None:
        self.rounding = 1 + tolerance_for(self.search.strips.costs)
        _start(self, as_ids(state), as_ids(goal), float(below))

    def advance(self, work: int = _UNLIMITED) -> Int32s | None:
        """Search on for about this much work. Once `finished`, return the cheapest plan, if any."""
        return self.search.trail.plan(_advance(self, work))


@kernel
def _start(astar: AStar, state: Int32s, goal: Int32s, below: float) -> None:
    restart(astar.search, state, goal)
    astar.ceiling, astar.finished = below, False


@kernel
def _queue_root(astar: AStar) -> None:
    search, registry = astar.search, astar.search.registry
    clear(astar.queue)
    astar.last_step = _NOT_FOUND
    if astar.ceiling > 0 and contains(search.state, search.goal):
        astar.ceiling, astar.last_step = 0.0, NO_STEP
    root = register(registry, search.state)
    registry.last_steps[root], registry.closed[root] = NO_STEP, False
    registry.path_costs[root] = registry.estimates[root] = 0.0
    _enqueue(astar, root)


@kernel
def _advance(astar: AStar, work: int) -> int:
    search, queue, registry = astar.search, astar.queue, astar.search.registry
    last_work = search.meter.work + work
    if registry.size == 0:
        _queue_root(astar)
    while queue.size:
        node = pop(queue) & PAYLOAD_MASK
        if queue.key * astar.rounding >= astar.ceiling:
            break
        if registry.closed[node]:
            continue
        paused = search.meter.work >= last_work
        if paused or registry.path_costs[node] + registry.estimates[node] > queue.key:
            _enqueue(astar, node)
            if paused:
                return NO_PLAN
            continue
        registry.closed[node] = True
        copy(registry.states[node], search.state)
        estimate, spare_costs = 0.0, search.strips.costs
        if astar.is_informed:
            heuristic = astar.heuristic
            estimate, spare_costs = heuristic.evaluate(heuristic, search), heuristic.spare_costs
        _expand(astar, node, estimate, spare_costs)
    astar.finished = True
    return NO_PLAN if astar.last_step == _NOT_FOUND else trace(search.trail, astar.last_step)


@kernel
def _expand(astar: AStar, node: int, estimate: float, spare_costs: Floats) -> None:
    search, registry = astar.search, astar.search.registry
    operators, successor = search.operators, search.successor
    known = registry.estimates[node] = max(registry.estimates[node], estimate)
    path_cost, step = registry.path_costs[node], wide(registry.last_steps[node])
    count = find_applicable(operators, search.state, search.applicable)
    tick(search.meter, (count + 1) * (_SUCCESSOR_WORK + operators.word_count))
    for index in range(count):
        operator = search.applicable[index]
        cost = search.strips.costs[operator]
        left = max(max(known, estimate + spare_costs[operator]) - cost, 0.0)
        if not (path_cost + cost + left) * astar.rounding < astar.ceiling:
            continue
        copy(search.state, successor)
        advance_state(search, operator, successor)
        if search.is_extended:
            # The task's cost, which the heuristic has read, may be only a lower bound.
            left = max(estimate + spare_costs[operator] - cost, 0.0)
            cost = last_cost(search, operator)
            left = max(left, known - cost)
            if not (path_cost + cost + left) * astar.rounding < astar.ceiling:
                continue
        if contains(successor, search.goal):
            astar.ceiling, astar.last_step = path_cost + cost, extend(search.trail, step, operator)
            continue
        size = registry.size
        child = register(registry, successor)
        if child == size:
            registry.path_costs[child], registry.estimates[child] = np.inf, 0.0
        registry.estimates[child] = max(registry.estimates[child], left)
        if (path_cost + cost) * astar.rounding < registry.path_costs[child]:
            registry.last_steps[child] = extend(search.trail, step, operator)
            registry.path_costs[child], registry.closed[child] = path_cost + cost, False
            _enqueue(astar, child)


@kernel
def _enqueue(astar: AStar, node: int) -> None:
    """Queue by f = g + h; among equals, the state nearest to the goal goes first."""
    estimate = astar.search.registry.estimates[node]
    total = astar.search.registry.path_costs[node] + estimate
    tie_breaker = wide(estimate / total * 2**30) if 0 < estimate < np.inf else 0
    push(astar.queue, total, (tie_breaker << PAYLOAD_BITS) + node)
