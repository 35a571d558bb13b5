"""Finds the cheapest way to complete an operator on the present map.

A* grows a graph outwards from the agent, as if every chance went the best way. Value iteration then
solves that graph, in which a node that was not expanded is worth nothing. The graph doubles until
all that is outside it is too far away to matter. Where no action has two ways to go, that is the
plain A* search, and one sweep. The solution serves for as long as map and targets stay the same.
"""

import math

import numpy as np

from planrl.agents.planq.cost_scale import TOLERANCE
from planrl.agents.planq.skills.spatial.expansion import MapExpander, expand, reach
from planrl.agents.planq.skills.spatial.graph import NONE, clear_graph, node_of, sweep
from planrl.jit import kernel
from planrl.planning.search.queue import clear, pop, push

# Value iteration stops after this many backups of an edge, whether or not it has converged.
_MOST_BACKUPS = 1 << 26


class MapSearch(MapExpander):
    is_solved: bool  # set it false when the map, the targets or a model has changed
    most_cost: float  # no dearer way is wanted
    frontier: float  # the least cost of a way through a node that was not expanded

    # The answer.
    cost: float
    choice: int
    action: int  # or NONE


@kernel
def advise(search: MapSearch, cell: int, pose: int) -> None:
    """Fill in the answer for a state."""
    graph, state = search.graph, cell * len(search.motion.poses) + pose
    node = int(graph.numbers[state]) - 1
    if not (search.is_solved and node != NONE and _is_settled(search, node)):
        _solve(search, state)
        node = 0
    search.choice, search.cost = graph.nodes.best_choices[node], _cost(search, node)
    search.action = NONE if search.choice == NONE else graph.choices.actions[search.choice]


@kernel
def _cost(search: MapSearch, node: int) -> float:
    value = search.graph.nodes.values[node]
    return -search.motion.horizon * math.log(value) if value > 0 else np.inf


@kernel
def _needed_frontier(search: MapSearch, node: int) -> float:
    """Bad luck leads away from the best path, so a graph with chance in it reaches twice as far."""
    cost = _cost(search, node) * (2.0 if search.has_chance else 1.0)
    return float(search.graph.nodes.path_costs[node] + cost - TOLERANCE)


@kernel
def _is_settled(search: MapSearch, node: int) -> bool:
    nodes = search.graph.nodes
    if nodes.first_choices[node] == NONE or _needed_frontier(search, node) > search.frontier:
        return False
    # One sweep finds only the values along the cheapest paths from the start.
    is_on_path = nodes.path_costs[node] + _cost(search, node) <= _cost(search, 0) + TOLERANCE
    return bool(search.has_chance or is_on_path)


@kernel
def _solve(search: MapSearch, state: int) -> None:
    graph = search.graph
    search.is_solved, search.has_chance, search.least_finish = False, False, search.most_cost
    clear_graph(graph)
    clear(search.queue)
    reach(search, node_of(graph, state), 0.0)
    radius, most_nodes = np.inf, len(graph.numbers)
    while True:
        _grow(search, radius, most_nodes)
        _evaluate(search)
        radius, most_nodes = _needed_frontier(search, 0), 2 * graph.expanded.count
        if search.frontier >= min(radius, search.most_cost):
            break
    search.is_solved = True


@kernel
def _grow(search: MapSearch, radius: float, most_nodes: int) -> None:
    """Expand the nodes within `radius` or, the first time, within the cheapest finish."""
    graph, queue, is_first = search.graph, search.queue, search.graph.expanded.count == 0
    while queue.size:
        node = pop(queue)
        if graph.nodes.first_choices[node] != NONE:
            continue
        limit = search.least_finish if is_first else min(radius, search.most_cost)
        if graph.expanded.count and (queue.key >= limit or graph.expanded.count >= most_nodes):
            search.frontier = queue.key
            push(queue, queue.key, node)
            return
        expand(search, node)
    search.frontier = np.inf


@kernel
def _evaluate(search: MapSearch) -> None:
    graph, settled, sweeps = search.graph, TOLERANCE / search.motion.horizon, 1
    sweep(graph, True)
    while search.has_chance and sweeps * graph.edges.count < _MOST_BACKUPS:
        sweeps += 2
        if max(sweep(graph, False), sweep(graph, True)) < settled:
            break
