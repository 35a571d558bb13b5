"""The one interface through which searches use heuristics.

A heuristic is a struct of its own design and a kernel `evaluate(struct, search)`. The kernel
returns an estimate for `search.state`, which is infinite only if no plan goes on from there, and
may fill in an `Advice`. A search calls the kernel by its address, so a heuristic that no task needs
is never compiled. A search takes a function that makes the heuristic:

    @kernel
    def _count_goals(advice: Advice, search: Search) -> float:
        return float(count_missing(search.state, search.goal))

    def goal_count(task: Task, search: Search) -> Heuristic:
        advice = Advice(search.operators)
        return as_heuristic(advice, _count_goals, advice)
"""

import functools
from collections.abc import Callable
from typing import Annotated, Any, Protocol, TypeAlias, TypeVar, cast

import numpy as np

from planrl.jit import COMPILED, Floats, Ints, Struct
from planrl.planning.search.core import Search
from planrl.planning.search.states import Ids, Operators
from planrl.planning.task import Task

Memory = TypeVar("Memory", bound=Struct)

HELPFUL = -1


class Advice(Struct):
    """What a heuristic found out beside its estimate.

    `plan[:length]` are the operators that it expects to run, in a likely order, and `repeats` says
    how often; for any other it is 0, or HELPFUL if that is worth trying early too. `subgoals` are
    the atoms that they need and the state lacks. A heuristic that never overestimates may say in
    `spare_costs` how much of each operator's cost its estimate did not count.
    """

    length: int
    plan: Ids
    repeats: Ints
    subgoals: Ints
    spare_costs: Floats

    def __init__(self, operators: Operators) -> None:
        super().__init__(
            subgoals=np.zeros(operators.word_count),
            **{name: np.zeros(operators.count) for name in ("plan", "repeats", "spare_costs")},
        )


class Heuristic(Protocol):
    """Kernels call `heuristic.evaluate(heuristic.memory, search)`."""

    memory: Any
    evaluate: Callable[[Any, Search], float]
    advice: Advice


HeuristicMaker: TypeAlias = Callable[[Task, Search], Heuristic]


def as_heuristic(
    memory: Memory, evaluate: Callable[[Memory, Search], float], advice: Advice
) -> Heuristic:
    holder = _holder_of(cast(type, type(memory)))
    return cast(Heuristic, holder(memory=memory, evaluate=evaluate, advice=advice))


@functools.cache
def _holder_of(memory: Any) -> type[Struct]:
    """Return the struct that has the fields of `Heuristic`, for one kind of memory."""
    evaluate = Annotated[Callable[[memory, Search], float], COMPILED]
    fields = {"memory": memory, "evaluate": evaluate, "advice": Advice}
    return type("Heuristic", (Struct,), {"__annotations__": fields})
