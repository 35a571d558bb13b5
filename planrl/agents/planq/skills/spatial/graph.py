"""The part of the map that a search has reached, as a Markov decision process.

A node is a cell and a pose. A choice is an action at a node, and is worth its `gain` plus the sum
of its edges' weights times their nodes' values. A value is the expectation of exp(-cost / horizon)
over success, so -horizon * log(value) is a cost that includes the risk, as `cost_scale` has it.
"""

import numpy as np

from planrl.jit import Bools, Floats, Int32s, Ints, Struct, kernel
from planrl.planning.search.meter import Buffer, Meter

NONE = -1


class MapNodes(Buffer):
    count: int
    states: Ints  # cell * poses + pose
    path_costs: Floats  # from the start, with every chance going the best way
    values: Floats
    first_choices: Ints  # NONE until it is expanded
    last_choices: Ints  # one past the last
    best_choices: Ints


class Choices(Buffer):
    count: int
    actions: Ints
    gains: Floats
    stay_chances: Floats  # of ending where it began, which is folded into the gain and weights
    missed_states: Ints  # where a move that may finish leads if it does not, or NONE
    is_trial: Bools
    edge_ends: Ints  # where its edges end, and those of the next begin


class Edges(Buffer):
    count: int
    nodes: Ints
    weights: Floats


class Expanded(Buffer):
    count: int
    nodes: Ints


class Graph(Struct):
    numbers: Int32s  # by state: its node + 1, or 0
    nodes: MapNodes
    choices: Choices
    edges: Edges
    expanded: Expanded  # in order

    def __init__(self, meter: Meter) -> None:
        node = "states", "path_costs", "values", "first_choices", "last_choices", "best_choices"
        choice = "actions", "gains", "stay_chances", "missed_states", "is_trial", "edge_ends"
        super().__init__(
            nodes=MapNodes(meter, node),
            choices=Choices(meter, choice),
            edges=Edges(meter, ("nodes", "weights")),
            expanded=Expanded(meter, ("nodes",)),
        )


@kernel
def clear_graph(graph: Graph) -> None:
    for state in graph.nodes.states[: graph.nodes.count]:
        graph.numbers[state] = 0
    graph.nodes.count = graph.edges.count = graph.expanded.count = 0
    graph.choices.count, graph.choices.edge_ends[0] = 1, 0


@kernel(forceinline=True)
def node_of(graph: Graph, state: int) -> int:
    """Return the node of a state, adding it if it is new."""
    nodes, node = graph.nodes, int(graph.numbers[state]) - 1
    if node == NONE:
        if nodes.count == nodes.capacity:
            nodes.grow()
        node, nodes.count = nodes.count, nodes.count + 1
        graph.numbers[state], nodes.states[node] = node + 1, state
        nodes.path_costs[node], nodes.values[node] = np.inf, 0.0
        nodes.first_choices[node] = nodes.best_choices[node] = NONE
    return node


@kernel(forceinline=True)
def begin_choices(graph: Graph, node: int) -> None:
    """Give `node` the choices that are added from now on."""
    expanded = graph.expanded
    if expanded.count == expanded.capacity:
        expanded.grow()
    expanded.nodes[expanded.count], expanded.count = node, expanded.count + 1
    graph.nodes.first_choices[node] = graph.nodes.last_choices[node] = graph.choices.count


@kernel(forceinline=True)
def add_edge(graph: Graph, node: int, weight: float) -> None:
    """Add an edge to the next choice."""
    edges = graph.edges
    if edges.count == edges.capacity:
        edges.grow()
    edges.nodes[edges.count], edges.weights[edges.count] = node, weight
    edges.count += 1


@kernel(forceinline=True)
def add_choice(graph: Graph, node: int, action: int, gain: float) -> int:
    """Return the choice, whose other columns say that it is a plain move."""
    choices, choice = graph.choices, graph.choices.count
    if choice == choices.capacity:
        choices.grow()
    choices.actions[choice], choices.gains[choice] = action, gain
    choices.stay_chances[choice], choices.is_trial[choice] = 0.0, False
    choices.missed_states[choice] = NONE
    choices.edge_ends[choice] = graph.edges.count
    graph.nodes.last_choices[node] = choices.count = choice + 1
    return choice


@kernel
def sweep(graph: Graph, inwards: bool) -> float:
    """Back up every expanded node once. Return the largest factor by which a value rose, less 1."""
    nodes, choices, edges, count = graph.nodes, graph.choices, graph.edges, graph.expanded.count
    values, edge_ends, rise = nodes.values, choices.edge_ends, 0.0
    for index in range(count):
        node = graph.expanded.nodes[count - 1 - index if inwards else index]
        best, most = NONE, 0.0
        for choice in range(nodes.first_choices[node], nodes.last_choices[node]):
            value = choices.gains[choice]
            for edge in range(edge_ends[choice - 1], edge_ends[choice]):
                value += edges.weights[edge] * values[edges.nodes[edge]]
            if value > most:
                best, most = choice, value
        if most > values[node] * (1.0 + rise):
            rise = most / values[node] - 1.0
        values[node], nodes.best_choices[node] = most, best
    return float(rise)
