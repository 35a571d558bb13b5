"""Follows a plan: decides which operator runs, and when the plan must be mended or made anew."""

from collections.abc import Callable

from planrl.agents.planq.sweeping import Values, value_of
from planrl.agents.symbolic.operators import effects_hold
from planrl.agents.symbolic.perception import (
    IN_PROGRESS,
    SUCCEEDED,
    Perception,
    goal_holds,
    is_active,
    key_after,
    outcome,
    state_key,
)
from planrl.agents.symbolic.senses import listed
from planrl.jit import Struct, kernel
from planrl.planning.plans import (
    Plan,
    bring_forward,
    keep_to_one_kind,
    list_movable,
    mend_by_dropping,
    mend_by_one_step,
    reaches_goal,
)

IDLE = -1


class Monitor(Struct):
    """An attempt is one operator's run, from being chosen until it ends or is replaced."""

    perception: Perception
    plan: Plan
    operator: int  # IDLE when the goal holds, and in a dead end
    attempt_steps: int
    last_schema: int
    values: Values
    dead_end: bool
    takes_detours: bool  # whether an extra step back to the old plan may stand in for a new plan
    foreseen_key: int  # of the atoms after the running operator, from which the rest will work
    stuck: bool  # set before a rethink if the running operator knows no way from here
    # replan(rethink): put a new plan in `plan`, and say if there is one.
    replan: Callable[[bool], bool]


@kernel
def forget_episode(monitor: Monitor) -> None:
    """Make the next look and `proceed` begin afresh."""
    monitor.perception.continuing = False
    monitor.operator, monitor.stuck = IDLE, False


@kernel
def standing_after_step(monitor: Monitor, terminated: bool) -> int:
    """Count a step, and return the running operator's outcome as of the latest look."""
    monitor.attempt_steps += 1
    if monitor.operator == IDLE:
        return IN_PROGRESS
    return outcome(monitor.perception, monitor.operator, terminated)


@kernel
def proceed(monitor: Monitor, standing: int, rethink: bool) -> None:
    """Choose the operator for the next step, by the rules of thesis 7.2.

    `rethink` asks for a new plan even if the old one still works. `attempt_steps` returns to 0 when
    a new attempt begins.
    """
    perception, plan = monitor.perception, monitor.plan
    senses = perception.senses
    if standing == IN_PROGRESS and not (rethink or senses.atoms_changed or senses.goal_changed):
        return
    if standing == SUCCEEDED:
        plan.position += 1
    as_foreseen = standing == SUCCEEDED and perception.key == monitor.foreseen_key
    if rethink or senses.goal_changed or not as_foreseen or goal_holds(perception):
        _secure_plan(monitor, monitor.operator != IDLE and standing == IN_PROGRESS, rethink)
    operator = IDLE
    while operator == IDLE and plan.position < plan.length:
        operator = int(plan.steps[plan.position])
        if effects_hold(plan.strips, perception.holds, operator):
            operator = IDLE
            plan.position += 1
    if operator != monitor.operator or standing != IN_PROGRESS or rethink:
        monitor.attempt_steps = 0
        operator = operator if operator == IDLE else _nearest_first(monitor)
    monitor.operator, monitor.stuck = operator, False
    if operator != IDLE:
        monitor.foreseen_key = key_after(perception, operator)
        monitor.last_schema = perception.operators.schemas[operator]


@kernel
def _nearest_first(monitor: Monitor) -> int:
    """Of like steps that could come in any order, begin with the one that is best from here."""
    perception, plan = monitor.perception, monitor.plan
    schemas = perception.operators.schemas
    schema, alike = schemas[plan.steps[plan.position]], 0
    for operator in listed(perception.applicable):
        alike += schemas[operator] == schema
    # Tile-coded and classic learners leave these values empty.
    if alike > 1 and monitor.values.experience.tried[schema]:
        best, best_value = plan.position, 0.0
        for position in plan.movable[: list_movable(plan)]:
            operator = plan.steps[position]
            if schemas[operator] == schema and is_active(perception, operator):
                value = value_of(monitor.values, state_key(perception, operator))
                if value > best_value:
                    best, best_value = position, value
        bring_forward(plan, best, plan.position)
    return int(plan.steps[plan.position])


@kernel
def _secure_plan(monitor: Monitor, under_way: bool, rethink: bool) -> None:
    """Leave in `plan` steps that reach the goal, by the cheapest means: keep, mend or replan."""
    perception, plan = monitor.perception, monitor.plan
    holds, goal = perception.holds, listed(perception.senses.goal)
    monitor.dead_end = False
    if goal_holds(perception):
        plan.position = plan.length
        return
    same_goal = not perception.senses.goal_changed
    works = same_goal and reaches_goal(plan, holds, goal, under_way)
    if same_goal and not rethink:
        if works or mend_by_dropping(plan, holds, goal):
            return
        if monitor.takes_detours and mend_by_one_step(
            plan, holds, goal, listed(perception.applicable)
        ):
            return
    if monitor.replan(rethink):
        keep_to_one_kind(plan, perception.operators.schemas, monitor.last_schema)
    elif not works:
        # Between two operators' preconditions no new plan can start, yet the old one may work.
        monitor.dead_end = True
        plan.position = plan.length
