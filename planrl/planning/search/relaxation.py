"""FF's relaxed plan (Hoffmann and Nebel 2001): a plan for the task without its delete effects.

Each atom is reached by its cheapest supporter under h_add (Keyder and Geffner 2008):

    h(atom) = 0 in the state, else min over its adders o of cost(o) + sum of h over pre(o)
"""

import numpy as np

from planrl.jit import Bools, Int32s, Ints, Struct, kernel
from planrl.planning.search.core import ROUNDING, Search
from planrl.planning.search.frontier import Frontier, reach, seed, settle
from planrl.planning.search.states import Ids, holds, needed_by, wide

# h_add can double at each step. Capped, it never overflows and calls a reachable atom unreachable.
_MAX_COST = 1e300


class Relaxation(Struct):
    """`plan[:length]` puts each supporter before the operators that need it, one goal at a time."""

    frontier: Frontier
    supporters: Int32s
    stack: Ints
    length: int
    plan: Ids
    in_plan: Bools

    def __init__(self, search: Search) -> None:
        operators = search.operators
        super().__init__(
            frontier=Frontier(search),
            supporters=np.zeros(operators.atom_count),
            stack=np.zeros(operators.count + len(operators.preconditions) + 1),
            **{name: np.zeros(operators.count) for name in ("plan", "in_plan")},
        )


@kernel
def relax(relaxation: Relaxation, search: Search, goal: Int32s) -> bool:
    """Find a relaxed plan from `search.state`, and return whether there is one."""
    seed(relaxation.frontier, search.state)
    _explore(relaxation, search, len(goal))
    for index in range(relaxation.length):
        relaxation.in_plan[relaxation.plan[index]] = False
    relaxation.length = 0
    for atom in goal:
        if relaxation.frontier.costs[atom] == np.inf:
            return False
        _support(relaxation, search, wide(atom))
    return True


@kernel
def _explore(relaxation: Relaxation, search: Search, goal_count: int) -> None:
    """Settle atoms in order of cost, as Dijkstra's algorithm does, until the goal's are settled."""
    operators, frontier, costs = search.operators, relaxation.frontier, search.strips.costs
    unmet, atom_costs, supporters = frontier.unmet, frontier.costs, relaxation.supporters
    # Ranges over these, and not `needed_by`: slices make this loop two thirds slower.
    need_starts, needs = operators.precondition_starts, operators.preconditions
    add_starts, adds = operators.add_starts, operators.add_effects
    goals_left = goal_count + 1  # The atom that always holds is in every goal.
    while goals_left:
        found = settle(frontier)
        if found < 0:
            break
        atom = np.uint32(found)
        settled = atom_costs[atom]
        goals_left -= holds(search.goal, atom)
        for at in range(operators.consumer_starts[atom], operators.consumer_starts[atom + 1]):
            operator = operators.consumers[at]
            unmet[operator] -= 1
            if unmet[operator]:
                continue
            cost = costs[operator]
            for need in range(need_starts[operator], need_starts[operator + 1]):
                cost += atom_costs[needs[need]]
            cost = min(cost, _MAX_COST)
            for add in range(add_starts[operator], add_starts[operator + 1]):
                added = adds[add]
                best = atom_costs[added]
                if cost * ROUNDING < best:
                    supporters[added] = operator
                    reach(frontier, added, cost)
                elif cost <= best * ROUNDING and best > settled and operator < supporters[added]:
                    # One rule for all ties keeps a route to one operator for as long as it can.
                    supporters[added] = operator


@kernel
def _support(relaxation: Relaxation, search: Search, goal: int) -> None:
    """Append the supporters of `goal`, depth first. On the stack, ~o stands for operator o."""
    operators, stack = search.operators, relaxation.stack
    stack[0], size = goal, 1
    while size:
        size -= 1
        top = stack[size]
        if top < 0:
            relaxation.plan[relaxation.length] = ~top
            relaxation.length += 1
            continue
        operator = relaxation.supporters[top]
        if not holds(search.state, np.uint32(top)) and not relaxation.in_plan[operator]:
            relaxation.in_plan[operator] = True
            stack[size] = ~operator
            size += 1
            for atom in needed_by(operators, np.uint32(operator)):
                stack[size] = atom
                size += 1
