"""Finds the cheapest way to complete an operator on the present map.

A* grows a graph outwards from the agent, as if every chance went the best way. Value iteration then
solves that graph, in which a node that was not expanded is worth nothing. The graph doubles until
all that is outside it is too far away to matter. Where no action has two ways to go, that is the
plain A* search, and one sweep. The solution serves for as long as map and targets stay the same.

A learner's model soon changes again, so its search is an anytime one: on a large graph it answers
after a few sweeps, and goes on with them step by step. Values rise from 0, so that at any stage
their greedy policy leads to a finish.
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
# An anytime search pauses after the first number, and makes the second with each later answer.
_FIRST_BACKUPS, _BACKUPS_PER_ANSWER = 1 << 20, 1 << 16
# Each step of a learner pays for expanding this many nodes, or for this many backups.
_NODES_PER_STEP, _BACKUPS_PER_STEP = 256, 1 << 15


class MapSearch(MapExpander):
    is_solved: bool  # set it false when the map, the targets or a model has changed
    most_cost: float  # no dearer way is wanted
    frontier: float  # the least cost of a way through a node that was not expanded
    is_anytime: bool
    is_paused: bool  # whether value iteration has yet to converge, and is to go on
    backups_left: int
    backups: int  # those made at once, and not spread over later answers

    # The answer.
    cost: float
    choice: int
    action: int  # or NONE


@kernel
def advise(search: MapSearch, cell: int, pose: int) -> None:
    """Fill in the answer for a state."""
    graph, state = search.graph, cell * len(search.motion.poses) + pose
    node = int(graph.numbers[state]) - 1
    if search.is_solved and search.is_paused:
        search.backups_left += _BACKUPS_PER_ANSWER
        _iterate(search)
        if not search.is_paused and node != NONE and graph.nodes.values[node] > 0.0:
            # The true cost may call for a larger graph. To begin again would lose the values.
            _widen(search, node)
    if not (search.is_solved and node != NONE and _is_settled(search, node)):
        _solve(search, state)
        node = 0
    search.choice, search.cost = graph.nodes.best_choices[node], _cost(search, node)
    search.action = NONE if search.choice == NONE else graph.choices.actions[search.choice]


@kernel
def steps_to_pay(search: MapSearch) -> int:
    """Return how many steps should pass before a learner makes a search like the last by choice."""
    return search.graph.expanded.count // _NODES_PER_STEP + search.backups // _BACKUPS_PER_STEP


@kernel
def _cost(search: MapSearch, node: int) -> float:
    value = search.graph.nodes.values[node]
    if search.is_paused and value > 0:
        # The value is still far too low, so the cost with no bad luck is the better estimate.
        rest = search.least_finish - search.graph.nodes.path_costs[node]
        return float(max(rest, search.motion.step_cost))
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
    search.backups = 0
    clear_graph(graph)
    clear(search.queue)
    reach(search, node_of(graph, state), 0.0)
    _grow(search, np.inf, len(graph.numbers))
    _evaluate(search)
    _widen(search, 0)
    search.is_solved = True


@kernel
def _widen(search: MapSearch, node: int) -> None:
    """Double the graph until all that is outside it is too far away to matter to a node."""
    while search.frontier < min(_needed_frontier(search, node), search.most_cost):
        _grow(search, _needed_frontier(search, node), 2 * search.graph.expanded.count)
        _evaluate(search)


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
    sweep(search.graph, True)
    search.is_paused = False
    if search.has_chance:
        search.backups_left = allowed = _FIRST_BACKUPS if search.is_anytime else _MOST_BACKUPS
        _iterate(search)
        search.backups += allowed - search.backups_left


@kernel
def _iterate(search: MapSearch) -> None:
    graph, settled, rise = search.graph, TOLERANCE / search.motion.horizon, np.inf
    while rise >= settled and search.backups_left >= 2 * graph.edges.count:
        search.backups_left -= 2 * max(graph.edges.count, 1)
        rise = max(sweep(graph, False), sweep(graph, True))
    search.is_paused = search.is_anytime and rise >= settled
