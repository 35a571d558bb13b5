"""FF's relaxed plan (Hoffmann and Nebel 2001): a plan for the task without its delete effects.

Each atom is reached by its cheapest supporter under h_add (Keyder and Geffner 2008):

    h(atom) = 0 in the state, else min over its adders o of cost(o) + sum of h over pre(o)
"""

import numpy as np

from planrl.jit import Floats, Int32s, Ints, kernel
from planrl.planning.search.core import ROUNDING, Search
from planrl.planning.search.frontier import Frontier, reach, seed, settle
from planrl.planning.search.heuristic import Heuristic
from planrl.planning.search.meter import tick
from planrl.planning.search.states import (
    IndexedOperators,
    empty,
    holds,
    include,
    lowest_atom,
    wide,
)

# h_add can double at each step. Capped, it never overflows and calls a reachable atom unreachable.
_MAX_COST = 1e300
# What these take beside looking at one consumer, which is a quarter of the meter's unit.
_SETTLE_WORK, _FIRE_WORK = 16, 5


class Relaxation(Heuristic):
    """The advised plan puts each supporter before the operators that need it, one goal at a time.

    With no `costs` of its own, it reads those of the search's task.
    """

    operators: IndexedOperators
    costs: Floats
    frontier: Frontier
    supporters: Int32s
    stack: Ints

    def __init__(
        self, search: Search, operators: IndexedOperators, costs: Floats | None = None
    ) -> None:
        super().__init__(
            operators,
            evaluate=_relax,
            operators=operators,
            costs=np.zeros(0) if costs is None else costs,
            frontier=Frontier(operators, search.meter),
            supporters=np.zeros(operators.atom_count),
            stack=np.zeros(
                operators.count + len(operators.preconditions) + operators.atom_count + 1
            ),
        )


@kernel
def _relax(relaxation: Relaxation, search: Search) -> float:
    """Find a relaxed plan from `search.state`, and return its length."""
    stack = relaxation.stack
    for index in range(relaxation.length):
        relaxation.repeats[relaxation.plan[index]] = 0
    relaxation.length = goal_count = 0
    for index in range(len(relaxation.subgoals)):
        bits = search.goal[index] & ~search.state[index]
        while bits:
            stack[goal_count] = lowest_atom(index, bits)
            goal_count += 1
            bits &= bits - 1
    seed(relaxation.frontier, search.state)
    if not _explore(relaxation, search, goal_count):
        return np.inf
    empty(relaxation.subgoals)
    for index in range(goal_count):
        _support(relaxation, search, stack[index], goal_count)
    return float(relaxation.length)


@kernel
def _explore(relaxation: Relaxation, search: Search, goals_left: int) -> bool:
    """Settle atoms in order of cost, as Dijkstra's algorithm does, until the goal's are settled."""
    operators, frontier = relaxation.operators, relaxation.frontier
    costs = relaxation.costs if len(relaxation.costs) else search.strips.costs
    unmet, atom_costs, supporters = frontier.unmet, frontier.costs, relaxation.supporters
    need_starts, needs = operators.precondition_starts, operators.preconditions
    add_starts, adds = operators.add_starts, operators.add_effects
    work = operators.count // 4 + operators.atom_count
    while goals_left:
        found = settle(frontier)
        if found < 0:
            break
        atom = np.uint32(found)
        settled = atom_costs[atom]
        work += _SETTLE_WORK + wide(
            operators.consumer_starts[atom + 1] - operators.consumer_starts[atom]
        )
        goals_left -= holds(search.goal, atom) and not holds(search.state, atom)
        for at in range(operators.consumer_starts[atom], operators.consumer_starts[atom + 1]):
            operator = operators.consumers[at]
            unmet[operator] -= 1
            if unmet[operator]:
                continue
            work += _FIRE_WORK
            cost = costs[operator]
            for need in range(need_starts[operator], need_starts[operator + 1]):
                cost += atom_costs[needs[need]]
            cost = cost if cost < _MAX_COST else _MAX_COST
            for add in range(add_starts[operator], add_starts[operator + 1]):
                added = adds[add]
                best = atom_costs[added]
                if cost * ROUNDING < best:
                    supporters[added] = operator
                    reach(frontier, added, cost)
                elif cost <= best * ROUNDING and best > settled and operator < supporters[added]:
                    # One rule for all ties keeps a route to one operator for as long as it can.
                    supporters[added] = operator
    tick(search.meter, work // 4)
    return goals_left == 0


@kernel
def _support(relaxation: Relaxation, search: Search, goal: int, bottom: int) -> None:
    """Append the supporters of `goal`, depth first. On the stack, ~o stands for operator o."""
    stack = relaxation.stack
    starts, needs = relaxation.operators.precondition_starts, relaxation.operators.preconditions
    stack[bottom], size = goal, bottom + 1
    while size > bottom:
        size -= 1
        top = stack[size]
        if top < 0:
            relaxation.plan[relaxation.length] = ~top
            relaxation.length += 1
        elif not holds(search.state, np.uint32(top)):
            include(relaxation.subgoals, np.uint32(top))
            operator = relaxation.supporters[top]
            if not relaxation.repeats[operator]:
                relaxation.repeats[operator] = 1
                stack[size] = ~operator
                size += 1
                for at in range(starts[operator], starts[operator + 1]):
                    stack[size] = needs[at]
                    size += 1
