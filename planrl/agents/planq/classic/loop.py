"""The thesis' loop: an operator acts, the plan moves on, and that operator learns."""

from collections.abc import Callable

from planrl.agents.planq.attempts import Attempts, count_ending, note_effects
from planrl.agents.planq.classic.executor import (
    Executor,
    forget_episode,
    monitor_step,
    select_operator,
)
from planrl.agents.planq.classic.skill import QLearner, explore, is_served, update
from planrl.agents.planq.skills.interface import DEFAULT_DEADLINE
from planrl.agents.planq.transition import IDLE, Ending
from planrl.agents.symbolic.symbolic_state import (
    FAILED,
    IN_PROGRESS,
    SUCCEEDED,
    state_key,
    update_symbolic_state,
)
from planrl.domains.simulator import Simulator, reset, try_step
from planrl.jit import Struct, UInts, kernel
from planrl.jit.rng import integer

# After this many steps in a row with no operator to run, a new episode is begun.
_MOST_IDLE_STEPS = 20


class Loop(Struct):
    """Its Python functions are the `ClassicEngine`'s methods of the same names."""

    simulator: Simulator
    executor: Executor
    learner: QLearner
    attempts: Attempts
    rng: UInts
    idle_steps: int  # in a row
    deadline: int  # as in `Attempt`
    explored: bool  # likewise

    note_start: Callable[[], None]
    has_other_skills: bool  # if not, the remaining functions are never called
    begin_others: Callable[[], None]
    choose_other: Callable[[float], int]
    teach_others: Callable[[int, int, int, bool], None]


@kernel
def learn_steps(loop: Loop, steps: int, total: int) -> None:
    simulator, executor, learner = loop.simulator, loop.executor, loop.learner
    symbolic, end = executor.symbolic, simulator.steps + steps
    while simulator.steps < end:
        if not simulator.running:
            _begin_episode(loop)
        if executor.steps == 0:
            loop.deadline, loop.explored = DEFAULT_DEADLINE, False
        loop.idle_steps = loop.idle_steps + 1 if symbolic.running == IDLE else 0

        state, progress = 0, min(1.0, simulator.steps / total)
        if is_served(learner, symbolic, symbolic.running):
            state = state_key(symbolic, symbolic.running)
            action = explore(learner, state, progress, loop.rng)
        elif loop.has_other_skills:
            action = loop.choose_other(progress)
        else:
            action = integer(loop.rng, simulator.action_count)
        action = try_step(simulator, action, loop.rng)
        update_symbolic_state(symbolic)

        operator = symbolic.running  # The update may have ground the task again.
        status = _judge_and_move_on(loop, operator)
        if is_served(learner, symbolic, operator):
            update(learner, symbolic, operator, state, action, status)
        if loop.has_other_skills:
            goes_on = status == IN_PROGRESS and executor.steps > 0 and simulator.running
            loop.teach_others(operator, action, status, not goes_on)
        if loop.idle_steps >= _MOST_IDLE_STEPS:
            simulator.running = False


@kernel
def _begin_episode(loop: Loop) -> None:
    reset(loop.simulator)
    loop.idle_steps = 0
    loop.note_start()
    forget_episode(loop.executor)
    update_symbolic_state(loop.executor.symbolic)
    select_operator(loop.executor, IN_PROGRESS, False)
    if loop.has_other_skills:
        loop.begin_others()


@kernel(forceinline=True)
def _judge_and_move_on(loop: Loop, operator: int) -> int:
    """Choose the next operator, and return the status of the one that took the last step.

    Only the next plan shows whether that step led into a dead end, which is a failure.
    """
    simulator, executor, symbolic = loop.simulator, loop.executor, loop.executor.symbolic
    status = monitor_step(executor, simulator.terminated)
    steps, had_plan = executor.steps, not executor.dead_end
    overdue = operator != IDLE and status == IN_PROGRESS and steps >= loop.deadline
    if simulator.running:
        select_operator(executor, status, overdue)
    if operator == IDLE:
        return status
    if symbolic.labeller.atoms_changed or steps == 1:
        note_effects(loop.attempts, symbolic, operator)
    if status == FAILED:
        ending = Ending.TERMINATED if simulator.terminated else Ending.BROKE
    elif had_plan and executor.dead_end and not symbolic.labeller.goal_changed:
        ending, status = Ending.DEAD_END, FAILED
    elif status == SUCCEEDED:
        ending = Ending.ACHIEVED
        is_left_idle = simulator.running and symbolic.running == IDLE and not executor.dead_end
        loop.attempts.idle_episodes[0] += is_left_idle
    elif overdue or not simulator.running:
        ending = Ending.TIMED_OUT
    else:
        return status
    count_ending(loop.attempts, symbolic, operator, ending.value, steps, not loop.explored)
    return status
