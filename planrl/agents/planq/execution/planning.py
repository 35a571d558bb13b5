"""Answers an executor's calls for a plan, and times them."""

import functools
import math
import time
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from planrl.agents.planq.execution.executor import PlanExecutor
from planrl.agents.planq.skills.interface import ANYWHERE, UNKNOWN
from planrl.agents.symbolic.groundings import REMEMBERED_TASKS
from planrl.agents.symbolic.model import Args
from planrl.agents.symbolic.observer import Observer
from planrl.agents.symbolic.operators import Operators
from planrl.agents.symbolic.renumbering import Renumbering
from planrl.agents.symbolic.symbolic_state import is_active
from planrl.errors import UnsolvableError
from planrl.jit import Floats, Int32s
from planrl.planning.pddl.model import to_pddl
from planrl.planning.replanning import NO_VALUES, Replanner, State

_ITEMS_SHOWN = 20
# A learner with no plan runs each operator this often, before it acts at random and starts anew.
_MOST_LOOKS = 3

Replanners = Callable[[Operators], Replanner]


def replanners(planner: str) -> Replanners:
    """Return a function that gives each task's replanner, and keeps those of the latest tasks."""

    @functools.lru_cache(REMEMBERED_TASKS)
    def replanner(operators: Operators) -> Replanner:
        # Numbers make states without end, and a label may well give a task with no plan.
        limited = bool(operators.task.extension or operators.scope.capacities)
        return Replanner(operators.task, planner, operators.declared_costs, limited)

    return replanner


@dataclass
class PlanningEffort:
    """Plans made so far. One that was repaired in place is not counted."""

    plans: int = 0
    slowest_seconds: float = 0.0


class PlanMaker:
    """Becomes the executor's `replan`.

    `reprice(forced)` may `publish` new costs first. With `resumes`, a state from which no plan
    starts is taken for the middle of an operator.
    """

    def __init__(
        self,
        executor: PlanExecutor,
        observer: Observer,
        replanners: Replanners,
        reprice: Callable[[bool], None] | None = None,
        resumes: bool = False,
    ) -> None:
        self._replanners, self._reprice, self._resumes = replanners, reprice, resumes
        self._executor, self._observer, self._symbolic = executor, observer, executor.symbolic
        self._row_costs: Floats | None = None
        self.effort = PlanningEffort()
        self.origin: State | None = None
        """Where the episode's first plan began; None before that."""
        self._looks: Counter[tuple[str, Args]] = Counter()
        executor.replan, executor.improve = self._replan, self._improve
        executor.look_around = self._look_around
        self.on_hopeless: Callable[[], None] | None = None
        """If set, it is called in the place of raising UnsolvableError."""
        self._take_task()
        self._replanners(observer.operators)  # A planner that does not suit the task says so now.

    def publish(self, row_costs: Floats | None = None) -> None:
        """Take new costs, by row of the prices; or note that `learned_as` has changed."""
        self._row_costs = self._row_costs if row_costs is None else row_costs
        self._costs: Floats | None = None

    def reground(self, renumbering: Renumbering) -> None:
        self._take_task()
        self.origin = self.origin and self._state()

    def _take_task(self) -> None:
        symbolic, operators = self._symbolic, self._symbolic.operators
        self._operators, self._holds, self._goal = operators, symbolic.holds, symbolic.labeller.goal
        self._values = symbolic.extended.values if symbolic.is_extended else NO_VALUES
        self._atom_ids = np.arange(len(self._holds), dtype=np.int32)
        self._guarded = np.flatnonzero(operators.has_invariant[operators.schemas])
        self._costs = None

    def _state(self) -> State:
        values = self._values
        return State(self._atom_ids[self._holds], values.copy() if len(values) else values)

    def _replan(self, forced: bool) -> bool:
        started, state, goal = self._prepare(forced)
        steps = self._solve(state, goal)
        if steps is None and self._resumes:
            steps = self._resume(state, goal)
        elif steps is not None and self._executor.tabu.returns > 1:
            steps = self._leave_circle(steps, state, goal)
        if steps is not None:
            self._executor.plan.adopt(steps)
            self._looks.clear()
            if self.origin is None:
                self.origin = state
        elif self._symbolic.labeller.goal_changed:
            self._refuse_hopeless(goal)
        self._count_plan(started)
        return steps is not None

    def _improve(self) -> bool:
        started, state, goal = self._prepare(False)
        steps, plan = self._solve(state, goal), self._executor.plan
        is_better = steps is not None and self._cost_of(steps) < self._cost_of(plan.remaining())
        if steps is not None and is_better:
            plan.adopt(steps)
        self._count_plan(started)
        return is_better

    def _prepare(self, forced: bool) -> tuple[float, State, Int32s]:
        """Give the replanner its costs. Return the time, and what to ask it."""
        if self._reprice:
            self._reprice(forced)
        self.replanner = replanner = self._replanners(self._operators)
        started = time.perf_counter()
        if self._row_costs is not None:
            if self._costs is None:
                self._costs = self._row_costs[self._symbolic.learned_as]
            replanner.set_costs(self._costs)
        goal = self._goal.get().copy()
        goal.sort()
        return started, self._state(), goal

    def _count_plan(self, started: float) -> None:
        effort, seconds = self.effort, time.perf_counter() - started
        effort.plans += 1
        if seconds > effort.slowest_seconds:
            effort.slowest_seconds = seconds

    def _cost_of(self, steps: Int32s) -> tuple[int, float]:
        tabu = self._executor.tabu
        avoided = int(tabu.counts[steps].sum()) if tabu.is_any else 0
        return avoided, math.fsum(self.replanner.costs[steps].tolist())

    def _solve(self, state: State, goal: Int32s) -> Int32s | None:
        """Avoid what is tabu, and a first operator that is stuck or whose invariant is false."""
        symbolic, executor = self._symbolic, self._executor
        avoided = executor.tabu.operators()
        steps = self.replanner.solve(state, goal, avoided)
        if steps is None or not (len(self._guarded) or executor.stuck):
            return steps
        applicable = symbolic.applicable.get().tolist()

        def is_blocked(operator: int) -> bool:
            stuck = executor.stuck and operator == executor.attempt.operator
            return stuck or (len(self._guarded) > 0 and not is_active(symbolic, operator))

        if not any(first in applicable and is_blocked(first) for first in steps[:1].tolist()):
            return steps
        return self.replanner.solve(
            state, goal, (*avoided, *sorted(filter(is_blocked, applicable)))
        )

    def _leave_circle(self, steps: Int32s, state: State, goal: Int32s) -> Int32s:
        """Where every plan needs what is tabu, begin with some other operator all the same."""
        tabu, plans = self._executor.tabu, []
        if not tabu.counts[steps[0]]:
            return steps
        for first in self._startable():
            after = self.replanner.state_after(state, first)
            if (rest := self.replanner.solve(after, goal, tabu.operators())) is not None:
                plans.append(np.insert(rest, 0, first))
        self._executor.improvised = True
        return min(plans, key=lambda p: (tabu.counts[p[0]], self._cost_of(p)), default=steps)

    def _look_around(self, under_way: bool) -> None:
        """Objects not yet seen may bring a plan, so run the operator that has run least."""
        executor, looks, name_of = self._executor, self._looks, self._observer.operator
        if not self._observer.groundings.model.objects_from_label:
            return
        if self._symbolic.labeller.goal_changed or len(looks) > len(executor.skills):
            looks.clear()
        if under_way:
            executor.plan.adopt(np.array([executor.attempt.operator], np.int32))
        elif startable := self._startable():
            costs = self.replanner.costs
            operator = min(startable, key=lambda each: (looks[name_of(each)], costs[each]))
            if looks[name_of(operator)] < _MOST_LOOKS or not executor.is_learner:
                looks[name_of(operator)] += 1
                executor.plan.adopt(np.array([operator], np.int32))

    def _startable(self) -> list[int]:
        symbolic = self._symbolic
        return [op for op in symbolic.applicable.get().tolist() if is_active(symbolic, op)]

    def _resume(self, state: State, goal: Int32s) -> Int32s | None:
        """Return the cheapest plan that opens with an operator whose invariant holds."""
        executor, operators = self._executor, self._symbolic.operators
        least, best, seen = np.inf, None, set()
        for operator in self._guarded.tolist():
            group = operators.effect_groups[operator]
            if group in seen or not is_active(self._symbolic, operator):
                continue
            seen.add(group)
            rest = self.replanner.solve(self.replanner.state_after(state, operator), goal)
            policy = executor.policies[executor.skills[operator]]
            cost = policy.cost(policy, operator, ANYWHERE)
            cost = self.replanner.costs[operator] if cost == UNKNOWN else cost
            if rest is not None and cost + self.replanner.costs[rest].sum() < least:
                least = cost + self.replanner.costs[rest].sum()
                best = np.insert(rest, 0, operator)
        return best

    def _refuse_hopeless(self, goal: Int32s) -> None:
        """A goal that was out of reach from the start is a fault in the model, not a dead end.

        Objects and numbers that the label gives may yet change that.
        """
        may_change = self._observer.groundings.model.objects_from_label or len(self._values)
        if self.origin and (may_change or self.replanner.solve(self.origin, goal) is not None):
            return
        if self.on_hopeless:
            self.on_hopeless()
        elif not may_change:
            raise self.no_plan_error()

    def route_to(self, goal: Int32s) -> Int32s | None:
        """Return a plan from the present state to some other goal, if there is one."""
        return self._replanners(self._operators).solve(self._state(), np.sort(goal))

    def no_plan_error(self, start: Collection[Any] | None = None) -> UnsolvableError:
        """Return an error that names the goal, and the label's items now or at some `start`."""
        observer, python = self._observer, self._observer.python
        goal, label = (
            [to_pddl(observer.atom(atom)) for atom in sorted(ids.get().tolist())]
            for ids in (self._goal, self._symbolic.atoms)
        )
        if python and (len(self._values) or observer.roster.names):
            read = observer.groundings.reader.read
            label = sorted(map(str, read("label", python.label or ())))
            goal = sorted(map(str, read("goal", python.goal))) if python.goal else goal
        if start is not None:
            label = sorted(map(str, observer.groundings.reader.read("label", start)))
        relabelled = sorted(self._operators.relabelled)
        hint = f"; the label gives {', '.join(relabelled)}, so :init's facts of that are not used"
        return UnsolvableError(
            f"no plan reaches the goal {_listing(goal)} when the label gives "
            f"{_listing(label) or 'no atoms'}{hint if relabelled else ''}"
        )


def _listing(items: list[str]) -> str:
    return " ".join(items[:_ITEMS_SHOWN] + ["..."] * (len(items) > _ITEMS_SHOWN))
