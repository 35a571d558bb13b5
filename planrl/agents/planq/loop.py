"""PlanQ's loop: a skill acts, the step is judged, the plan moves on, and every skill learns."""

from collections.abc import Callable

from planrl.agents.planq import attempts
from planrl.agents.planq.attempts import Attempts
from planrl.agents.planq.cost_scale import CostScale, cost_of, note_penalty
from planrl.agents.planq.execution.executor import (
    PlanExecutor,
    forget_episode,
    is_guarded,
    monitor_step,
    select_operator,
)
from planrl.agents.planq.execution.operator_costs import Prices, cost_of_way_back
from planrl.agents.planq.execution.outcomes import (
    Outcomes,
    record_outcome,
    record_setback,
    set_limits,
)
from planrl.agents.planq.execution.tabu import make_tabu
from planrl.agents.planq.skills.interface import IDLE, Learner, Transition
from planrl.agents.planq.watch import Watch, after_moving_on, before_moving_on, wander
from planrl.agents.symbolic.labelling import fingerprint
from planrl.agents.symbolic.symbolic_state import (
    FAILED,
    IN_PROGRESS,
    INTERRUPTED,
    SUCCEEDED,
    preconditions_hold,
    reached_goal,
    update_symbolic_state,
)
from planrl.domains.simulator import Simulator, reset, try_step
from planrl.jit import Struct, UInts, kernel
from planrl.jit.rng import integer


class Loop(Struct):
    simulator: Simulator
    executor: PlanExecutor
    learners: list[Learner]  # by skill
    skill_count: int
    scale: CostScale
    outcomes: Outcomes
    prices: Prices
    attempts: Attempts
    watch: Watch
    transition: Transition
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
    end = simulator.steps + steps
    while simulator.steps < end:
        if simulator.steps >= loop.watch.review_at:
            loop.watch.review()
        if not simulator.running:
            _begin_episode(loop)
        transition.operator = executor.attempt.operator
        transition.action = _choose(loop, min(1.0, simulator.steps / total))
        transition.action = try_step(simulator, transition.action, loop.rng)
        update_symbolic_state(executor.symbolic)
        overdue = _judge(loop)
        _move_on(loop, overdue)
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
    loop.watch.hopeless = loop.watch.steering = False
    select_operator(executor, IN_PROGRESS, False)
    after_moving_on(loop.watch, executor, attempts.UNCOUNTED, loop.simulator.steps, True)
    for skill in range(loop.skill_count):
        learner = loop.learners[skill]
        learner.begin_episode(learner, executor.attempt)


@kernel(forceinline=True)
def _choose(loop: Loop, progress: float) -> int:
    attempt = loop.executor.attempt
    if attempt.operator != IDLE:
        learner, loop.idle_steps = loop.learners[loop.executor.skills[attempt.operator]], 0
        if attempt.steps == 0 and not loop.classic:
            set_limits(loop.outcomes, attempt)
        return int(learner.choose(learner, attempt, progress))
    loop.idle_steps += 1
    if loop.simulator.action_count == 0:
        loop.give_any_action()
    loop.watch.wasted += loop.watch.hopeless
    if (loop.watch.hopeless or loop.watch.steering) and loop.watch.wanderings.size:
        return wander(loop.watch, fingerprint(loop.executor.symbolic.labeller), loop.rng)
    return integer(loop.rng, loop.simulator.action_count)


@kernel(forceinline=True)
def _judge(loop: Loop) -> bool:
    """Fill in the transition. Return whether the running operator is past its deadline."""
    simulator, executor, transition = loop.simulator, loop.executor, loop.transition
    attempt = executor.attempt
    _price_step(loop)
    status = monitor_step(executor, simulator.terminated)
    transition.status = INTERRUPTED if transition.won and status == FAILED else status
    is_running = attempt.operator != IDLE
    overdue = is_running and status == IN_PROGRESS and attempt.steps >= attempt.deadline
    transition.last = status != IN_PROGRESS or overdue or not simulator.running
    transition.dropped = transition.broke_plan = False
    if is_running and (executor.symbolic.labeller.atoms_changed or attempt.steps == 1):
        attempts.note_effects(loop.attempts, executor.symbolic, attempt.operator)
    return overdue


@kernel(forceinline=True)
def _move_on(loop: Loop, overdue: bool) -> None:
    """Let the plan go on, and tell the repairer. Its experiments choose their own operators."""
    executor, transition, watch = loop.executor, loop.transition, loop.watch
    labeller = executor.symbolic.labeller
    if transition.last or labeller.atoms_changed or labeller.goal_changed:
        before_moving_on(watch, executor, transition)
        verdict = attempts.UNCOUNTED if watch.steering else _choose_operator(loop, overdue)
        after_moving_on(watch, executor, verdict, loop.simulator.steps, False)
    goes_on = not transition.last and is_guarded(executor)
    if goes_on and not preconditions_hold(executor.symbolic, executor.attempt.operator):
        loop.on_passing()


@kernel
def _choose_operator(loop: Loop, overdue: bool) -> int:
    """Choose the next operator, and return the verdict on the attempt that took the last step.

    Only the next plan shows whether that attempt was dropped, or has led into a dead end.
    """
    simulator, executor, transition = loop.simulator, loop.executor, loop.transition
    attempt, status, ended = executor.attempt, transition.status, transition.last
    # Choosing may begin a new attempt, so the old one's figures are read first. An attempt is
    # earnest unless it left a known way in order to explore.
    steps, spent = attempt.steps, attempt.cost
    earnest = attempt.began_searching or attempt.waste == attempt.cost
    # A failure counts against the operator's price only if exploring was not to blame. Running out
    # of time may count too, so this is not `status == FAILED`.
    is_blamed = False
    if transition.operator != IDLE and ended and status != INTERRUPTED:
        truncated = status == IN_PROGRESS and not overdue
        is_blamed = record_outcome(
            loop.outcomes, attempt, status == SUCCEEDED, truncated, simulator.steps
        )
    executor.trapped = executor.was_broken = False
    if simulator.running:
        executor.stuck = overdue and attempt.searching
        was_greedy = not (attempt.exploring or loop.classic)
        if overdue and was_greedy:
            make_tabu(executor.tabu, attempt.operator, True)
        select_operator(executor, status, overdue or (status == FAILED and was_greedy))
    if is_blamed:
        setback = spent + cost_of_way_back(loop.prices, executor, transition.operator)
        fatal = executor.trapped or not simulator.running
        record_setback(loop.outcomes, transition.operator, setback, fatal)
    if transition.operator == IDLE:
        return attempts.UNCOUNTED
    transition.last, transition.broke_plan = ended or attempt.steps == 0, executor.was_broken
    transition.dropped = transition.last and not (ended or executor.symbolic.labeller.goal_changed)
    verdict = _verdict(loop, ended)
    if verdict == attempts.TRAPPED:
        transition.status, transition.last = FAILED, True
    if verdict != attempts.UNCOUNTED:
        attempts.count_ending(
            loop.attempts, executor.symbolic, transition.operator, verdict, steps, earnest
        )
    # The goal holds and yet the episode goes on, which the report points out.
    is_left_idle = simulator.running and attempt.operator == IDLE and not executor.dead_end
    loop.attempts.idle_episodes[0] += verdict == attempts.ACHIEVED and is_left_idle
    return verdict


@kernel
def _verdict(loop: Loop, ended: bool) -> int:
    """Return how the report counts the attempt that took the last step."""
    status, plan = loop.transition.status, loop.executor.plan
    # A win interrupts the plan's last operator only if that operator's effects are wrong.
    if status == FAILED or (status == INTERRUPTED and plan.position + 1 == plan.length):
        return attempts.TERMINATED if loop.simulator.terminated else attempts.BROKE
    if loop.executor.trapped:
        return attempts.TRAPPED
    if status == SUCCEEDED:
        return attempts.ACHIEVED
    return attempts.TIMED_OUT if ended and status == IN_PROGRESS else attempts.UNCOUNTED


@kernel(forceinline=True)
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
    attempt.waste += transition.cost if attempt.waste or not attempt.exploring else 0.0
