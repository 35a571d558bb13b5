"""The planners by name, behind one interface."""

from collections.abc import Callable
from typing import Protocol

from planrl.errors import InputError
from planrl.jit import Int32s
from planrl.planning.budget import DEFAULT_BUDGET, Budget
from planrl.planning.search.greedy import Greedy
from planrl.planning.search.optimal import Optimal
from planrl.planning.task import Task

_FACTORIES: dict[str, Callable[[Task, Budget], "Planner"]] = {
    "auto": Greedy,
    "greedy": Greedy,
    "astar": Optimal,
}
PLANNERS = tuple(_FACTORIES)


class Planner(Protocol):
    """Built once for a task, and then asked for any number of plans."""

    def solve(self, state: Int32s, goal: Int32s) -> Int32s | None:
        """Return a plan as operator ids, or None if it is proved that there is none.

        The result depends only on the arguments and on the task's costs as they are now.
        """


def make_planner(name: str, task: Task, budget: Budget = DEFAULT_BUDGET) -> Planner:
    if name not in _FACTORIES:
        raise InputError(f"unknown planner {name!r}")
    return _FACTORIES[name](task, budget)
