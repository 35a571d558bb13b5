"""Keeps one observer's `ValueFunction` in step with what is learned, and with its task."""

import functools
from collections.abc import Callable

from planrl.agents.planq.engine import PlanningEffort
from planrl.agents.planq.execution.prices import Snapshot
from planrl.agents.planq.execution.value_function import Task, ValueFunction
from planrl.agents.planq.skills.interface import Policy
from planrl.agents.symbolic.groundings import REMEMBERED_TASKS
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.operators import Operators

Tasks = Callable[[Operators], Task]


def remembered_tasks(planner: str, objects_from_label: bool) -> Tasks:
    """Return a function that gives what is known of a ground task, and keeps the latest."""
    make = functools.partial(Task, planner=planner, objects_from_label=objects_from_label)
    return functools.lru_cache(REMEMBERED_TASKS)(make)


class ActingTasks:
    """Gives actors copies of the learner's tasks, so that acting never changes learning."""

    def __init__(self, learner: "Valuation", new_task: Callable[[Operators], Task]) -> None:
        self._learner, self._new_task = learner, new_task
        self._copy = functools.lru_cache(REMEMBERED_TASKS)(self._make)

    def __call__(self, operators: Operators) -> Task:
        return self._copy(operators)

    def _make(self, operators: Operators) -> Task:
        learner = self._learner
        if learner.observer.operators is operators:
            return learner.tasks(operators).copy()
        return self._new_task(operators)


class Valuation:
    def __init__(
        self,
        observer: Observer,
        tasks: Tasks,
        effort: PlanningEffort,
        shares_envelopes: bool = True,
    ) -> None:
        self.observer, self.tasks, self._effort = observer, tasks, effort
        self._shares_envelopes = shares_envelopes
        self.snapshot: Snapshot | None = None
        self.policies: list[Policy] = []
        self._function: ValueFunction | None = None

    def adopt(self, snapshot: Snapshot) -> None:
        pairs = zip(snapshot.skills, snapshot.models, strict=True)
        self.policies = [skill.policy(model, self.observer) for skill, model in pairs]
        self.snapshot, self._function = snapshot, None

    def invalidate(self, *_: object) -> None:
        """Note that the observer has another task, or other names for its objects."""
        self._function = None

    def current(self) -> ValueFunction:
        if self._function is None:
            assert self.snapshot
            observer = self.observer
            task = self.tasks(observer.operators)
            self._function = ValueFunction(
                self.snapshot, task, observer, self.policies, self._effort, self._shares_envelopes
            )
        return self._function
