"""Follows a plan as in thesis 7.2: keep it while it works, or else repair it, or else replan."""

from collections.abc import Callable

import numpy as np

from planrl.agents.planq.classic.planning import PlanMaker
from planrl.agents.planq.transition import IDLE
from planrl.agents.symbolic.labelling import listed
from planrl.agents.symbolic.renumbering import Renumbering
from planrl.agents.symbolic.symbolic_state import (
    IN_PROGRESS,
    SUCCEEDED,
    SymbolicState,
    begin_attempt,
    goal_holds,
    has_nothing_to_do,
    key_after,
    outcome,
    preconditions_hold,
)
from planrl.jit import Struct, kernel
from planrl.planning.plans import (
    Plan,
    group_by_schema,
    is_needless,
    reaches_goal,
    repair_by_dropping,
    repair_by_one_step,
)


class Executor(Struct):
    """The operator under way is `symbolic.running`. It is IDLE at the goal and in a dead end."""

    symbolic: SymbolicState
    plan: Plan
    steps: int  # of the attempt under way
    last_schema: int
    predicted_key: int  # of the atoms after the running operator, from which the rest will work
    dead_end: bool  # no plan is known. An operator may still run, to look around
    is_learner: bool  # only the learner repairs a plan by making it longer
    replan: Callable[[], bool]
    look_around: Callable[[int], None]

    def __init__(self, plan_maker: PlanMaker) -> None:
        super().__init__(replan=self._replan, look_around=self._look_around)
        self.plan_maker, self.is_learner = plan_maker, plan_maker.is_learner
        self.symbolic = plan_maker.observer.symbolic
        self.plan = self._new_plan()

    def reground(self, renumbering: Renumbering) -> None:
        """Follow `symbolic` to its new task. The plan is checked after the next update."""
        steps = renumbering.survivors(self.plan.remaining())
        self.plan, self.predicted_key = self._new_plan(), 0
        self.plan.adopt(steps[:0] if self.symbolic.running == IDLE else steps)
        self.plan_maker.origin = self.plan_maker.origin and self.plan_maker.state()

    def _new_plan(self) -> Plan:
        symbolic = self.symbolic
        plan = Plan(symbolic.operators.strips)
        if symbolic.is_extended:
            plan.extend(symbolic.extended.transitions, symbolic.extended.state)
        return plan

    def _replan(self) -> bool:
        if (steps := self.plan_maker.plan()) is not None:
            self.plan.adopt(steps)
        return steps is not None

    def _look_around(self, running: int) -> None:
        if (operator := self.plan_maker.look_around(running)) != IDLE:
            self.plan.adopt(np.array([operator], np.int32))


@kernel
def forget_episode(executor: Executor) -> None:
    """Make the next update and `select_operator` begin afresh."""
    executor.symbolic.continuing, executor.symbolic.running, executor.steps = False, IDLE, 0


@kernel(forceinline=True)
def monitor_step(executor: Executor, terminated: bool) -> int:
    """Count a step, and return the running operator's status as of the latest update."""
    executor.steps += 1
    operator = executor.symbolic.running
    return IN_PROGRESS if operator == IDLE else outcome(executor.symbolic, operator, terminated)


@kernel(forceinline=True)
def outlasts_preconditions(symbolic: SymbolicState) -> bool:
    """Whether the running operator has an invariant, and has lost its preconditions."""
    operators, operator = symbolic.operators, symbolic.running
    if operator == IDLE or not operators.has_invariant[operators.schemas[operator]]:
        return False
    return not preconditions_hold(symbolic, operator)


@kernel(forceinline=True)
def select_operator(executor: Executor, status: int, overdue: bool) -> None:
    """Choose the operator for the next step. `steps` returns to 0 when an attempt begins.

    The running one goes on until it ends, or a change of the atoms or the goal spoils the plan.
    """
    labeller = executor.symbolic.labeller
    if status != IN_PROGRESS or overdue or labeller.atoms_changed or labeller.goal_changed:
        _move_on(executor, status, overdue)


@kernel
def _move_on(executor: Executor, status: int, overdue: bool) -> None:
    symbolic = executor.symbolic
    executor.plan.position += status == SUCCEEDED
    if not (status == SUCCEEDED and _is_as_predicted(executor)):
        _update_plan(executor, symbolic.running != IDLE and status == IN_PROGRESS, overdue)
    operator = _next_operator(executor)
    if status != IN_PROGRESS or overdue or operator != symbolic.running:
        executor.steps = 0
        begin_attempt(symbolic, operator)
    if operator != IDLE:
        executor.predicted_key = key_after(symbolic, operator)
        executor.last_schema = symbolic.operators.schemas[operator]


@kernel(forceinline=True)
def _is_as_predicted(executor: Executor) -> bool:
    """Whether the rest of the plan is sure to work. The key covers atoms, but not numbers."""
    symbolic = executor.symbolic
    if symbolic.is_extended or symbolic.labeller.goal_changed or executor.dead_end:
        return False
    return symbolic.key == executor.predicted_key and not goal_holds(symbolic)


@kernel
def _update_plan(executor: Executor, under_way: bool, overdue: bool) -> None:
    symbolic, plan = executor.symbolic, executor.plan
    holds, goal = symbolic.holds, listed(symbolic.labeller.goal)
    was_dead_end, executor.dead_end = executor.dead_end, False
    if goal_holds(symbolic):
        plan.position = plan.length
        return
    same_goal = not symbolic.labeller.goal_changed
    works = same_goal and reaches_goal(plan, holds, goal, under_way)
    if same_goal and not overdue:
        if works or repair_by_dropping(plan, holds, goal):
            return
        applicable = listed(symbolic.applicable)
        if executor.is_learner and repair_by_one_step(plan, holds, goal, applicable):
            return
    if executor.replan():
        group_by_schema(plan, symbolic.operators.schemas, executor.last_schema)
    elif not works:  # Between two operators' preconditions, only the old plan may work.
        executor.dead_end, plan.position = True, plan.length
        goes_on = was_dead_end and under_way and not overdue
        executor.look_around(symbolic.running if goes_on else IDLE)


@kernel
def _next_operator(executor: Executor) -> int:
    """Pass over the steps whose effects hold already, or whose gains have come by other means."""
    symbolic, plan = executor.symbolic, executor.plan
    goal = listed(symbolic.labeller.goal)
    while plan.position < plan.length:
        operator = int(plan.steps[plan.position])
        is_done = has_nothing_to_do(symbolic, operator)
        if not (is_done or (symbolic.is_extended and is_needless(plan, symbolic.holds, goal))):
            return operator
        plan.position += 1
    return IDLE
