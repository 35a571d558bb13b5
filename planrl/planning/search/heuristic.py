"""The one interface through which searches use heuristics.

A search calls `evaluate` by its address. So it is compiled once for all heuristics, and a heuristic
that no task needs is never compiled. `GoalCount` is a complete example.
"""

from collections.abc import Callable
from typing import Annotated, Any, Self, TypeAlias

import numpy as np

from planrl.jit import COMPILED, Floats, Ints, Struct, kernel
from planrl.planning.search.core import Search
from planrl.planning.search.states import Ids, IndexedOperators, count_missing
from planrl.planning.task import Task

HELPFUL = -1


class Heuristic(Struct):
    """`evaluate(heuristic, search)` is a kernel that estimates the distance from `search.state`.

    That and `search.goal` are sets of atoms as rows of bits, for the functions of `states.py`. A
    subclass may add fields, annotated as `int`, `float` or an array type of `planrl.jit`.

    The estimate is infinite only if no plan goes on from there. The kernel may also leave advice:

    - `plan[:length]` are the operators that it expects to run, in a likely order.
    - `repeats` says how often. For any other operator it is 0, or HELPFUL if that is worth trying
      early too.
    - `subgoals` are the atoms that the plan needs and the state lacks.
    - `spare_costs` is how much of each operator's cost the estimate did not count. A* reads it.
    """

    evaluate: Annotated[Callable[[Self, Search], float], COMPILED]
    length: int
    plan: Ids
    repeats: Ints
    subgoals: Ints
    spare_costs: Floats

    def __init__(self, advised: IndexedOperators, /, **fields: Any) -> None:
        super().__init__(
            subgoals=np.zeros(advised.word_count, np.int64),
            plan=np.zeros(advised.count, np.uint32),
            repeats=np.zeros(advised.count, np.int64),
            spare_costs=np.zeros(advised.count),
            **fields,
        )


HeuristicMaker: TypeAlias = Callable[[Task, Search], Heuristic]


class GoalCount(Heuristic):
    """The number of the goal's atoms that are false."""

    def __init__(self, task: Task, search: Search) -> None:
        super().__init__(search.operators, evaluate=_count_goals)


@kernel
def _count_goals(heuristic: GoalCount, search: Search) -> float:
    return float(count_missing(search.state, search.goal))
