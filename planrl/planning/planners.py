"""The planners by name, behind one interface."""

from typing import Protocol

from planrl.errors import InputError
from planrl.jit import Int32s
from planrl.planning.budget import DEFAULT_BUDGET, Budget
from planrl.planning.search.gains import Exhaustive
from planrl.planning.search.optimal import Optimal
from planrl.planning.search.portfolio import Portfolio
from planrl.planning.task import Task

PLANNERS = ("auto", "greedy", "astar", "graphplan", "pyperplan")
BLIND_TO_COSTS = ("graphplan", "pyperplan")
_ENGINE_PREFIX = "up:"


class Planner(Protocol):
    """Built once for a task, and then asked for any number of plans."""

    def solve(self, state: Int32s, goal: Int32s) -> Int32s | None:
        """Return a plan as operator ids, or None if it is proved that there is none.

        The result depends only on the arguments and on the task's costs as they are now.
        """


def check_planner_name(name: str) -> None:
    if name not in PLANNERS and not str(name).startswith(_ENGINE_PREFIX):
        raise InputError(f"expected a planner ({', '.join(PLANNERS)} or up:NAME), found {name!r}")


def check_features(name: str, features: list[str]) -> None:
    """Refuse what a planner cannot handle."""
    if features and name not in ("auto", "greedy", "astar"):
        raise InputError(f"{name} cannot handle {' or '.join(features)}: use auto, greedy or astar")


def make_planner(name: str, task: Task, budget: Budget = DEFAULT_BUDGET) -> Planner:
    """Return a `Planner`, which can be asked for any number of plans in one task.

    Args:
        name: One of PLANNERS, or "up:NAME" for a unified-planning engine.
        task: As `ground` returns it.
        budget: Limits the time, from when the budget was made, and the memory.

    Raises:
        InputError: There is no such planner, or it cannot handle the task.

    Example:
        operators = make_planner("greedy", task).solve(task.initial, task.goal)
    """
    check_planner_name(name)
    check_features(name, task.extension.features if task.extension else [])
    match name:
        case "auto" | "greedy":
            return Portfolio(task, budget)
        case "astar" if task.extension and task.extension.may_gain:
            return Exhaustive(task, budget)
        case "astar":
            return Optimal(task, budget)
        case "graphplan":
            from planrl.planning.search.graphplan import GraphPlan

            return GraphPlan(task, budget)
        case "pyperplan":
            from planrl.planning.bridges.pyperplan_search import Pyperplan

            return Pyperplan(task, budget)
    from planrl.planning.bridges.up_engine import UpEngine

    return UpEngine(name.removeprefix(_ENGINE_PREFIX), task, budget)
