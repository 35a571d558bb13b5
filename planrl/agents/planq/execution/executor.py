"""Follows a plan: decides which operator runs, and when the plan must be repaired or made anew."""

from collections.abc import Callable
from typing import Annotated, Self

from planrl.agents.planq.execution.tabu import (
    TabuList,
    break_chain,
    clear_tabu,
    closes_circle,
    note_visit,
)
from planrl.agents.planq.skills.interface import ANYWHERE, IDLE, Attempt, Policy
from planrl.agents.symbolic.labelling import listed
from planrl.agents.symbolic.renumbering import Renumbering
from planrl.agents.symbolic.symbolic_state import (
    FAILED,
    IN_PROGRESS,
    SUCCEEDED,
    SymbolicState,
    begin_attempt,
    goal_holds,
    has_nothing_to_do,
    key_after,
    outcome,
    whole_key,
)
from planrl.jit import COMPILED, Bools, Ints, Struct, kernel
from planrl.planning.plans import (
    Plan,
    group_by_schema,
    is_needless,
    reaches_goal,
    repair_by_dropping,
    repair_by_one_step,
)

# The deadline of a skill that sets none, as in the thesis' learner.
LONGEST_ATTEMPT = 1000


class PlanExecutor(Struct):
    symbolic: SymbolicState
    plan: Plan
    attempt: Attempt  # its operator is IDLE when the goal holds, and in a dead end
    policies: list[Policy]  # by skill
    skills: Ints  # by operator

    last_schema: int
    skipped: Bools  # by schema: whether an operator's effects have held when its turn came
    undoes_goals: Bools  # by schema: whether the learner has seen it end a plan short of the goal
    dead_end: bool  # no plan is known. An operator may still run, to look around
    trapped: bool  # the last step led to that, and neither the goal nor news did
    was_broken: bool  # the last step spoiled the rest of the plan, though the operator could go on
    improvised: bool  # the plan is not the best by its costs, and so is not to be revised
    is_learner: bool  # it is told of new episodes, and an extra step may stand in for a new plan
    heeds_news: bool  # it replans for a new object, or a new atom that no operator adds
    tabu: TabuList
    predicted_key: int  # of the atoms after the running operator, from which the rest will work
    stuck: bool  # set before a forced replan if the running operator knows no way from here
    is_on_course: bool  # set by an actor if the last step went as the running skill foresaw
    now: int  # the steps learned from
    discoveries: int  # of all the skills

    # replan(forced): put a new plan in `plan`, and say if there is one.
    replan: Callable[[bool], bool]
    # improve(): put a cheaper plan there, if there is one, and say so.
    improve: Callable[[], bool]
    # look_around(under_way): in a dead end, put there an operator that may show something new.
    look_around: Callable[[bool], None]
    # revise(is_new): improve the plan before its next operator begins, and return where to end.
    revise: Annotated[Callable[[Self, bool], int], COMPILED]
    # A method, so that it is compiled once and not into each loop.
    select_next: Annotated[Callable[[Self, int, bool], None], COMPILED]

    def __init__(self, **fields: object) -> None:
        super().__init__(select_next=_select_next, **fields)
        self.plan, self.tabu = self._new_plan(), TabuList(len(self.skills))

    def reground(self, renumbering: Renumbering, skills: Ints) -> None:
        """Follow `symbolic` to its new task. The plan is checked after the next update."""
        attempt, steps = self.attempt, renumbering.survivors(self.plan.remaining())
        attempt.operator = renumbering.renumber(attempt.operator)
        self.plan, self.skills, self.predicted_key = self._new_plan(), skills, 0
        self.plan.adopt(steps[:0] if attempt.operator == IDLE else steps)
        self.skipped = renumbering.schemas.carry(self.skipped)
        self.undoes_goals = renumbering.schemas.carry(self.undoes_goals)
        self.tabu.reground(renumbering)

    def restart(self) -> None:
        """Forget what `forget_episode` does, and also what an actor keeps across episodes."""
        forget_episode(self)
        forget_chain(self)
        self.plan.position, self.last_schema, self.dead_end = self.plan.length, 0, False
        self.skipped[:] = False

    def _new_plan(self) -> Plan:
        symbolic = self.symbolic
        plan = Plan(symbolic.operators.strips)
        if symbolic.is_extended:
            plan.extend(symbolic.extended.transitions, symbolic.extended.state)
        return plan


@kernel
def keep_plan(executor: PlanExecutor, is_new: bool) -> int:
    """The `revise` of the thesis, whose plans are the planner's."""
    return ANYWHERE


@kernel
def forget_episode(executor: PlanExecutor) -> None:
    """Make the next update and `select_operator` begin afresh."""
    executor.symbolic.continuing, executor.symbolic.running = False, IDLE
    executor.attempt.operator, executor.attempt.steps, executor.stuck = IDLE, 0, False


@kernel
def is_guarded(executor: PlanExecutor) -> bool:
    """Whether the running operator has an invariant, and so may outlast its preconditions."""
    operators, operator = executor.symbolic.operators, executor.attempt.operator
    return operator != IDLE and bool(operators.has_invariant[operators.schemas[operator]])


@kernel(forceinline=True)
def monitor_step(executor: PlanExecutor, terminated: bool) -> int:
    """Count a step, and return the running operator's status as of the latest update."""
    executor.attempt.steps += 1
    if executor.attempt.operator == IDLE:
        return IN_PROGRESS
    return outcome(executor.symbolic, executor.attempt.operator, terminated)


@kernel(forceinline=True)
def select_operator(executor: PlanExecutor, status: int, force_replan: bool) -> None:
    """Choose the operator for the next step.

    The running one goes on until it ends, or a change of the atoms or the goal spoils the plan
    (thesis 7.2). The attempt's `steps` return to 0 when a new one begins.
    """
    labeller = executor.symbolic.labeller
    if status != IN_PROGRESS or force_replan or labeller.atoms_changed or labeller.goal_changed:
        executor.select_next(executor, status, force_replan)


@kernel
def _select_next(executor: PlanExecutor, status: int, force_replan: bool) -> None:
    symbolic, plan, attempt = executor.symbolic, executor.plan, executor.attempt
    plan.position += status == SUCCEEDED
    force_replan |= _track_circles(executor, status)
    is_new = executor.trapped = executor.improvised = executor.was_broken = False
    has_news = executor.heeds_news and symbolic.has_news
    if force_replan or has_news or not _went_as_predicted(executor, status):
        is_new = _update_plan(executor, status, force_replan)
    operator, ended = _next_operator(executor), status != IN_PROGRESS or force_replan
    if executor.improvised:
        attempt.ending = ANYWHERE
    elif operator != IDLE and (ended or is_new or has_news or operator != attempt.operator):
        attempt.ending = executor.revise(executor, is_new)
        operator = _next_operator(executor)
    if ended or operator != attempt.operator:
        begin(executor, operator)
    executor.stuck = False
    if operator != IDLE:
        executor.predicted_key = key_after(symbolic, operator)
        executor.last_schema = symbolic.operators.schemas[operator]


@kernel(forceinline=True)
def _went_as_predicted(executor: PlanExecutor, status: int) -> bool:
    """Whether the rest of the plan is still needed, and sure to work.

    The predicted key covers only atoms, so a task with numbers is always checked.
    """
    symbolic = executor.symbolic
    if symbolic.is_extended or symbolic.labeller.goal_changed or executor.dead_end:
        return False
    return (
        status == SUCCEEDED and symbolic.key == executor.predicted_key and not goal_holds(symbolic)
    )


@kernel(forceinline=True)
def begin(executor: PlanExecutor, operator: int) -> None:
    attempt = executor.attempt
    attempt.operator, attempt.steps, attempt.cost, attempt.waste = operator, 0, 0.0, 0.0
    attempt.exploring = attempt.searching = attempt.began_searching = False
    attempt.deadline, attempt.may_explore = LONGEST_ATTEMPT, True
    begin_attempt(executor.symbolic, operator)
    note_visit(executor.tabu, whole_key(executor.symbolic), operator)


@kernel(forceinline=True)
def _track_circles(executor: PlanExecutor, status: int) -> bool:
    """Extend or end the chain of successes. Return whether it is back in one of its states."""
    symbolic, tabu, plan = executor.symbolic, executor.tabu, executor.plan
    tabu.returns = 0
    if symbolic.labeller.goal_changed or goal_holds(symbolic):
        break_chain(tabu)
        clear_tabu(tabu)
    elif status == FAILED:
        forget_chain(executor)
    elif status == SUCCEEDED and not executor.dead_end:
        if plan.position == plan.length:
            # To an actor, a won episode looks like a last step that undoes part of the goal.
            schema = symbolic.operators.schemas[executor.attempt.operator]
            executor.undoes_goals[schema] |= executor.is_learner
            if not executor.undoes_goals[schema]:
                forget_chain(executor)
        return closes_circle(tabu, whole_key(symbolic))
    return False


@kernel
def forget_chain(executor: PlanExecutor) -> None:
    """Something unforeseen has happened. For all that an actor knows, that was a reset."""
    break_chain(executor.tabu)
    if not executor.is_learner:
        clear_tabu(executor.tabu)


@kernel
def _next_operator(executor: PlanExecutor) -> int:
    """Pass over the steps whose effects hold already, or whose gains have come by other means."""
    symbolic, plan = executor.symbolic, executor.plan
    while plan.position < plan.length:
        operator = int(plan.steps[plan.position])
        if has_nothing_to_do(symbolic, operator):
            executor.skipped[symbolic.operators.schemas[operator]] = True
        elif not (
            symbolic.is_extended
            and is_needless(plan, symbolic.holds, listed(symbolic.labeller.goal))
        ):
            return operator
        plan.position += 1
    return IDLE


@kernel
def _update_plan(executor: PlanExecutor, status: int, force_replan: bool) -> bool:
    """Leave in `plan` steps that reach the goal, by the cheapest means: keep, repair or replan.

    Return whether they are other steps than before.
    """
    symbolic, plan = executor.symbolic, executor.plan
    holds, goal = symbolic.holds, listed(symbolic.labeller.goal)
    under_way = executor.attempt.operator != IDLE and status == IN_PROGRESS
    was_dead_end, executor.dead_end = executor.dead_end, False
    if goal_holds(symbolic):
        plan.position = plan.length
        return False
    same_goal = not symbolic.labeller.goal_changed
    has_news = executor.heeds_news and symbolic.has_news
    works = same_goal and reaches_goal(plan, holds, goal, under_way)
    executor.was_broken = under_way and same_goal and not (works or has_news)
    if under_way and not (works or executor.is_on_course):
        forget_chain(executor)
    if same_goal and not force_replan:
        if works:
            return has_news and executor.improve()
        if not has_news and (
            repair_by_dropping(plan, holds, goal)
            or (
                executor.is_learner
                and repair_by_one_step(plan, holds, goal, listed(symbolic.applicable))
            )
        ):
            return True
    if executor.replan(force_replan):
        if not executor.improvised:
            group_by_schema(plan, symbolic.operators.schemas, executor.last_schema)
        return True
    # Between two operators' preconditions no new plan can start, yet the old one may work.
    if not works:
        executor.dead_end = executor.improvised = True
        executor.trapped = same_goal and not (was_dead_end or has_news)
        plan.position = plan.length
        executor.look_around(was_dead_end and under_way and not force_replan)
    return False
