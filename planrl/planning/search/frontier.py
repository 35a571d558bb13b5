"""Dijkstra's algorithm over atoms, as far as the heuristics have it in common."""

import numpy as np

from planrl.jit import Floats, Ints, Struct, kernel
from planrl.planning.search.meter import Meter
from planrl.planning.search.queue import PAYLOAD_BITS, PAYLOAD_MASK, Queue, clear, pop, push
from planrl.planning.search.states import Ids, IndexedOperators, lowest_atom, wide


class Frontier(Struct):
    """Each atom's cost so far, and how many of each operator's preconditions are still `unmet`."""

    queue: Queue
    arrivals: int
    costs: Floats
    precondition_counts: Ids
    unmet: Ids

    def __init__(self, operators: IndexedOperators, meter: Meter) -> None:
        super().__init__(
            queue=Queue(meter),
            costs=np.zeros(operators.atom_count),
            precondition_counts=np.diff(operators.precondition_starts),
            unmet=np.zeros(operators.count),
        )


@kernel
def seed(frontier: Frontier, state: Ints) -> None:
    """Start again, with the atoms of `state` at no cost."""
    unmet, counts = frontier.unmet, frontier.precondition_counts
    for operator in range(len(unmet)):
        unmet[operator] = counts[operator]
    costs = frontier.costs
    for atom in range(len(costs)):
        costs[atom] = np.inf
    frontier.arrivals = 0
    clear(frontier.queue)
    for index in range((len(costs) + 63) >> 6):
        bits = state[index]
        while bits:
            reach(frontier, lowest_atom(index, bits), 0.0)
            bits &= bits - 1


@kernel
def reach(frontier: Frontier, atom: np.uint32, cost: float) -> None:
    """Lower an atom's cost. Equal costs leave in order of arrival, which suits the queue's lane."""
    frontier.costs[atom] = cost
    frontier.arrivals += 1
    push(frontier.queue, cost, (frontier.arrivals << PAYLOAD_BITS) + wide(atom))


@kernel(forceinline=True)
def settle(frontier: Frontier) -> int:
    """Return the cheapest atom that is waiting, whose cost is now final; -1 if there is none."""
    while frontier.queue.size:
        atom = pop(frontier.queue) & PAYLOAD_MASK
        if frontier.queue.key <= frontier.costs[atom]:
            return wide(atom)
    return -1
