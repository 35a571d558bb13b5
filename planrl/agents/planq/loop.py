"""PlanQ's loop: a skill acts, the step is judged, the plan moves on, and every skill learns."""

from collections.abc import Callable

from planrl.agents.planq.cost_scale import CostScale, cost_of, note_penalty
from planrl.agents.planq.diagnostics import attempts
from planrl.agents.planq.diagnostics.attempts import Attempts
from planrl.agents.planq.execution.executor import (
    PlanExecutor,
    forget_episode,
    is_guarded,
    monitor_step,
    select_operator,
)
from planrl.agents.planq.execution.operator_costs import Outcomes, record_outcome
from planrl.agents.planq.skills.interface import IDLE, Attempt, Learner, Transition
from planrl.agents.symbolic.symbolic_state import (
    FAILED,
    IN_PROGRESS,
    INTERRUPTED,
    SUCCEEDED,
    preconditions_hold,
    reached_goal,
    update_symbolic_state,
)
from planrl.domains.simulator import Simulator, reset, step
from planrl.jit import Struct, UInts, kernel
from planrl.jit.rng import integer


class Loop(Struct):
    simulator: Simulator
    executor: PlanExecutor
    learners: list[Learner]  # by skill
    skill_count: int
    scale: CostScale
    outcomes: Outcomes
    attempts: Attempts
    transition: Transition
    ran: Attempt  # the attempt that took the step, kept while the executor begins the next
    rng: UInts

    # The thesis' learner ignores rewards, and fails an operator at any end of the episode.
    classic: bool
    idle_steps: int  # in a row, with no operator to run
    most_idle_steps: int  # before a new episode is begun

    on_new_episode: Callable[[], None]
    on_passing: Callable[[], None]  # the running operator goes on without its preconditions
    give_any_action: Callable[[], None]  # where actions have no numbers


@kernel
def train_steps(loop: Loop, steps: int, total: int) -> None:
    simulator, executor, transition = loop.simulator, loop.executor, loop.transition
    for _ in range(steps):
        if not simulator.running:
            _begin_episode(loop)
        transition.operator = executor.attempt.operator
        transition.action = _choose(loop, min(1.0, simulator.steps / total))
        step(simulator, transition.action)
        update_symbolic_state(executor.symbolic)
        _judge(loop)
        executor.now, executor.discoveries = simulator.steps, 0
        for skill in range(loop.skill_count):
            learner = loop.learners[skill]
            learner.learn(learner, transition, executor.attempt)
            executor.discoveries += learner.discoveries
        if loop.idle_steps >= loop.most_idle_steps:
            simulator.running = False


@kernel
def _begin_episode(loop: Loop) -> None:
    executor, loop.idle_steps = loop.executor, 0
    reset(loop.simulator)
    loop.on_new_episode()
    forget_episode(executor)
    update_symbolic_state(executor.symbolic)
    select_operator(executor, IN_PROGRESS, False)
    for skill in range(loop.skill_count):
        learner = loop.learners[skill]
        learner.begin_episode(learner, executor.attempt)


@kernel
def _choose(loop: Loop, progress: float) -> int:
    attempt = loop.executor.attempt
    if attempt.operator != IDLE:
        learner, loop.idle_steps = loop.learners[loop.executor.skills[attempt.operator]], 0
        return int(learner.choose(learner, attempt, progress))
    loop.idle_steps += 1
    if loop.simulator.action_count == 0:
        loop.give_any_action()
    return integer(loop.rng, loop.simulator.action_count)


@kernel
def _judge(loop: Loop) -> None:
    """Fill in the transition. The plan moves on first, since a dead end fails the operator."""
    simulator, executor, transition = loop.simulator, loop.executor, loop.transition
    symbolic, attempt, ran = executor.symbolic, executor.attempt, loop.ran
    _price_step(loop)
    status = monitor_step(executor, simulator.terminated)
    overdue = (
        attempt.operator != IDLE and status == IN_PROGRESS and attempt.steps >= attempt.deadline
    )
    ran.operator, ran.steps, ran.cost = attempt.operator, attempt.steps, attempt.cost
    ran.waste, ran.exploring, ran.searching = attempt.waste, attempt.exploring, attempt.searching
    if transition.won and status == FAILED:
        status = INTERRUPTED
    ended = status != IN_PROGRESS or overdue or not simulator.running
    if ran.operator != IDLE and ended and status != INTERRUPTED:
        record_outcome(
            loop.outcomes,
            ran,
            status == SUCCEEDED,
            status == IN_PROGRESS and not overdue,
            simulator.steps,
        )
    if simulator.running:
        executor.stuck = overdue and attempt.searching
        let_down = status == FAILED and not (attempt.exploring or loop.classic)
        select_operator(executor, status, overdue or let_down)
    transition.status, transition.last = status, ended or attempt.steps == 0
    transition.dropped = transition.last and not (ended or symbolic.labeller.goal_changed)
    if ran.operator == IDLE:
        return

    if symbolic.labeller.atoms_changed or ran.steps == 1:
        attempts.note_effects(loop.attempts, symbolic, ran.operator)
    goes_on = not transition.last and is_guarded(executor)
    if goes_on and not preconditions_hold(symbolic, ran.operator):
        loop.on_passing()
    # The plan's last operator is never interrupted by a win, unless its effects are wrong.
    was_last = executor.plan.position + 1 == executor.plan.length
    if status == FAILED or (status == INTERRUPTED and was_last):
        ending = attempts.TERMINATED if simulator.terminated else attempts.BROKE
    elif executor.dead_end:
        transition.status, transition.last, ending = FAILED, True, attempts.TRAPPED
    elif status == SUCCEEDED:
        ending = attempts.ACHIEVED
        loop.attempts.idle_episodes[0] += simulator.running and attempt.operator == IDLE
    elif ended and status == IN_PROGRESS:
        ending = attempts.TIMED_OUT
    else:
        return
    attempts.count_ending(loop.attempts, symbolic, ran, ending)


@kernel
def _price_step(loop: Loop) -> None:
    simulator, transition, attempt = loop.simulator, loop.transition, loop.executor.attempt
    transition.penalty, transition.terminated = -simulator.reward, simulator.terminated
    transition.won = (
        simulator.terminated and not loop.classic and reached_goal(loop.executor.symbolic)
    )
    # A fatal step is a failure whatever it costs, so its penalty does not set the scale.
    if not loop.classic and transition.won == transition.terminated:
        note_penalty(loop.scale, transition.penalty)
    transition.cost = 1.0 if loop.classic else cost_of(loop.scale, transition.penalty)
    attempt.cost += transition.cost
    attempt.waste += 0.0 if attempt.exploring else transition.cost
