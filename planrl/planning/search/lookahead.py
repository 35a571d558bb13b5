"""Runs as much of a relaxed plan as really applies (after Vidal 2004).

Where deletes do not get in the way, as on a map, that is the whole plan and no search is needed.
"""

import numpy as np

from planrl.jit import Int32s, Struct, kernel
from planrl.planning.search.core import Search, take_step
from planrl.planning.search.heuristic import Heuristic
from planrl.planning.search.meter import tick
from planrl.planning.search.states import (
    Ids,
    IndexedOperators,
    copy,
    empty,
    holds,
    is_applicable,
)

# An estimate may ask for billions of steps, where a search would find a short way.
_MAX_REPEATS = 1000


class Lookahead(Struct):
    """`demand` counts, for each atom, the `waiting` operators that need it."""

    waiting: Ids
    demand: Int32s

    def __init__(self, operators: IndexedOperators) -> None:
        super().__init__(waiting=np.zeros(operators.count), demand=np.zeros(operators.atom_count))


@kernel
def look_ahead(lookahead: Lookahead, search: Search, guide: Heuristic, step: int) -> int:
    """Go from `search.state`, reached by `step`, to `search.successor`; return the last step.

    An operator that deletes what another still needs waits until nothing else applies.
    """
    operators, state, waiting = search.operators, search.successor, lookahead.waiting
    copy(search.state, state)
    count = guide.length
    empty(lookahead.demand)
    for index in range(count):
        waiting[index] = guide.plan[index]
        _change_demand(lookahead, operators, waiting[index], 1)
    stuck = False
    while count:
        tick(search.meter, count)
        kept, may_spoil = 0, stuck
        for index in range(count):
            operator = waiting[index]
            runs = 0
            while runs < guide.repeats[operator] and is_applicable(operators, operator, state):
                if runs == 0:
                    _change_demand(lookahead, operators, operator, -1)
                    if not may_spoil and _spoils(lookahead, search, operator):
                        _change_demand(lookahead, operators, operator, 1)
                        break
                step, runs, may_spoil = take_step(search, operator, state, step), runs + 1, False
                if runs == _MAX_REPEATS:
                    break
            waiting[kept] = operator
            kept += runs == 0
        if stuck and kept == count:
            break
        stuck, count = kept == count, kept
    return step


@kernel
def _change_demand(
    lookahead: Lookahead, operators: IndexedOperators, operator: np.uint32, change: int
) -> None:
    starts = operators.precondition_starts
    for at in range(starts[operator], starts[operator + 1]):
        lookahead.demand[operators.preconditions[at]] += change


@kernel
def _spoils(lookahead: Lookahead, search: Search, operator: np.uint32) -> bool:
    starts = search.operators.delete_starts
    for at in range(starts[operator], starts[operator + 1]):
        atom = search.operators.delete_effects[at]
        if holds(search.successor, atom) and (lookahead.demand[atom] or holds(search.goal, atom)):
            return True
    return False
