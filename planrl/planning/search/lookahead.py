"""Runs as much of a relaxed plan as really applies (after Vidal 2004).

Where deletes do not get in the way, as on a map, that is the whole plan and no search is needed.
"""

import numpy as np

from planrl.jit import Int32s, Struct, kernel
from planrl.planning.search.core import Search, take_step
from planrl.planning.search.meter import tick
from planrl.planning.search.relaxation import Relaxation
from planrl.planning.search.states import (
    Ids,
    Operators,
    copy,
    deleted_by,
    holds,
    is_applicable,
    needed_by,
)


class Lookahead(Struct):
    """`demand` counts, for each atom, the `waiting` operators that need it."""

    waiting: Ids
    demand: Int32s

    def __init__(self, operators: Operators) -> None:
        super().__init__(waiting=np.zeros(operators.count), demand=np.zeros(operators.atom_count))


@kernel
def look_ahead(lookahead: Lookahead, search: Search, relaxation: Relaxation, step: int) -> int:
    """Go from `search.state`, reached by `step`, to `search.successor`; return the last step.

    An operator that deletes what another still needs waits until nothing else applies.
    """
    operators, state, waiting = search.operators, search.successor, lookahead.waiting
    copy(search.state, state)
    count = relaxation.length
    lookahead.demand[:] = 0
    for index in range(count):
        waiting[index] = relaxation.plan[index]
        _change_demand(lookahead, operators, waiting[index], np.int32(1))
    stuck = False
    while count:
        tick(search.meter, count)
        kept, may_spoil = 0, stuck
        for index in range(count):
            operator = waiting[index]
            if is_applicable(operators, operator, state):
                _change_demand(lookahead, operators, operator, np.int32(-1))
                if may_spoil or not _spoils(lookahead, search, operator):
                    step = take_step(search, operator, state, step)
                    may_spoil = False
                    continue
                _change_demand(lookahead, operators, operator, np.int32(1))
            waiting[kept] = operator
            kept += 1
        if stuck and kept == count:
            break
        stuck, count = kept == count, kept
    return step


@kernel
def _change_demand(
    lookahead: Lookahead, operators: Operators, operator: np.uint32, change: np.int32
) -> None:
    for atom in needed_by(operators, operator):
        lookahead.demand[atom] += change


@kernel
def _spoils(lookahead: Lookahead, search: Search, operator: np.uint32) -> bool:
    for atom in deleted_by(search.operators, operator):
        if holds(search.successor, atom) and (lookahead.demand[atom] or holds(search.goal, atom)):
            return True
    return False
