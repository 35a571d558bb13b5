"""The PDDL planner as PlanQ calls it, and the error for a goal with no plan."""

import functools
from collections.abc import Callable, Collection
from typing import Any

from planrl.agents.symbolic.groundings import REMEMBERED_TASKS
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.operators import Operators
from planrl.errors import LimitError, PlanrlError, UnsolvableError
from planrl.planning.pddl.model import to_pddl
from planrl.planning.replanning import Replanner

_ITEMS_SHOWN = 20

Replanners = Callable[[Operators], Replanner]


def replanners(planner: str) -> Replanners:
    """Return a function that gives each task's replanner, and keeps those of the latest tasks."""

    @functools.lru_cache(REMEMBERED_TASKS)
    def replanner(operators: Operators) -> Replanner:
        # Numbers make states without end, and a label may well give a task with no plan.
        limited = bool(operators.task.extension or operators.scope.capacities)
        return Replanner(operators.task, planner, operators.declared_costs, limited, thorough=True)

    return replanner


def no_plan_error(
    observer: Observer, has_given_up: bool, start: Collection[Any] | None = None
) -> PlanrlError:
    """Return an error that names the goal, and the label's items now or at some `start`.

    It is an `UnsolvableError` unless the search `has_given_up`, or concurrency might help.
    """
    python, read = observer.python, observer.groundings.reader.read
    goal, label = (
        [to_pddl(observer.atom(atom)) for atom in sorted(ids.get().tolist())]
        for ids in (observer.labeller.goal, observer.symbolic.atoms)
    )
    if python and (observer.operators.variable_ids or observer.roster.names):
        label = sorted(map(str, read("label", python.label or ())))
        goal = sorted(map(str, read("goal", python.goal))) if python.goal else goal
    if start is not None:
        label = sorted(map(str, read("label", start)))
    relabelled = sorted(observer.operators.relabelled)
    hint = f"; the label gives {', '.join(relabelled)}, so :init's facts of that are not used"
    task = (
        f"the goal {_listing(goal)} when the label gives "
        f"{_listing(label) or 'no atoms'}{hint if relabelled else ''}"
    )
    if has_given_up:
        return LimitError(f"the search reached its limit with no plan for {task}")
    if observer.groundings.problem.durative:
        return LimitError(f"with no concurrency, no plan reaches {task}")
    return UnsolvableError(f"no plan reaches {task}")


def _listing(items: list[str]) -> str:
    return " ".join(items[:_ITEMS_SHOWN] + ["..."] * (len(items) > _ITEMS_SHOWN))
