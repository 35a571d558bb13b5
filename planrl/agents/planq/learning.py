"""PlanQ's loop: act, look, judge the running operator, choose the next, and train."""

from collections.abc import Callable

from planrl.agents.planq import attempts, replay
from planrl.agents.planq.attempts import Attempts
from planrl.agents.planq.behaviour import Behaviour, choose_action, judge_step
from planrl.agents.planq.experience import NONE
from planrl.agents.planq.monitor import (
    IDLE,
    Monitor,
    forget_episode,
    proceed,
    standing_after_step,
)
from planrl.agents.symbolic import keyed_q
from planrl.agents.symbolic.perception import (
    FAILED,
    IN_PROGRESS,
    SUCCEEDED,
    look,
    reward_for,
    state_key,
)
from planrl.agents.symbolic.starts import note_running, note_start
from planrl.domains.simulator import Simulator, reset, step
from planrl.jit import Bools, Ints, IntTable, Struct, UInts, kernel
from planrl.jit.rng import integer

# After this many steps in a row with nothing to aim for and nothing to try, begin a new episode.
_AIMLESS_STEPS = 20
# The classic and the tile-coded learner cannot tell how long an attempt should take.
_LONGEST_ATTEMPT = 1000


class Skills(Struct):
    """The policies that carry operators out: classic or replayed, and tile-coded by schema."""

    actions: Ints  # 0, 1, ...
    continuous: Bools
    classic: bool
    q: keyed_q.KeyedQ  # the classic learner's


class Learner(Struct):
    simulator: Simulator
    monitor: Monitor
    skills: Skills
    behaviour: Behaviour
    attempts: Attempts
    starts: IntTable
    rng: UInts
    aimless_steps: int
    begin_episode: Callable[[], None]

    alpha: float
    gamma: float
    epsilon: float
    state_key: int  # where the classic learner took its last action

    tiled_action: Callable[[int, bool, float], int]  # (operator, first step, decay)
    tiled_learn: Callable[[int, float], None]  # (operator, reward): any reward ends the attempt


@kernel
def is_tiled(skills: Skills, monitor: Monitor, operator: int) -> bool:
    return operator != IDLE and skills.continuous[monitor.perception.operators.schemas[operator]]


@kernel
def learn(learner: Learner, steps: int, total: int) -> None:
    simulator, monitor = learner.simulator, learner.monitor
    for _ in range(steps):
        if not simulator.running:
            _begin_episode(learner)
        operator = monitor.operator
        action = _choose(learner, max(0.0, 1.0 - simulator.steps / total))
        step(simulator, action)
        look(monitor.perception)
        standing = _review(learner)
        _train(learner, operator, action, standing)
        if learner.aimless_steps >= _AIMLESS_STEPS:
            simulator.running = False


@kernel
def _begin_episode(learner: Learner) -> None:
    monitor = learner.monitor
    learner.aimless_steps = monitor.attempt_steps = 0
    learner.begin_episode()
    reset(learner.simulator)
    forget_episode(monitor)
    look(monitor.perception)
    note_start(learner.starts, monitor.perception.key)
    proceed(monitor, IN_PROGRESS, False)
    if not learner.skills.classic:
        replay.locate(learner.behaviour.replay, monitor.perception)
        replay.count_entries(learner.behaviour.replay, monitor.perception, True)


@kernel
def _choose(learner: Learner, decay: float) -> int:
    monitor, skills = learner.monitor, learner.skills
    action = NONE
    if is_tiled(skills, monitor, monitor.operator):
        action = learner.tiled_action(monitor.operator, monitor.attempt_steps == 0, decay)
    elif not skills.classic:
        action = choose_action(learner.behaviour, monitor, learner.rng)
    elif monitor.operator != IDLE:
        learner.state_key = state = state_key(monitor.perception, monitor.operator)
        epsilon = learner.epsilon * decay
        action = keyed_q.choose(skills.q, state, skills.actions, epsilon, learner.rng)
    learner.aimless_steps = learner.aimless_steps + 1 if action == NONE else 0
    return integer(learner.rng, len(skills.actions)) if action == NONE else action


@kernel
def _review(learner: Learner) -> int:
    """Judge the step and move the plan on. Return the outcome of the operator that ran."""
    simulator, monitor, perception = learner.simulator, learner.monitor, learner.monitor.perception
    operator = monitor.operator
    standing = standing_after_step(monitor, simulator.terminated)
    steps = monitor.attempt_steps
    if operator == IDLE:
        rethink = False
    elif learner.skills.classic or is_tiled(learner.skills, monitor, operator):
        rethink = steps == _LONGEST_ATTEMPT
    else:
        rethink = judge_step(learner.behaviour, monitor, standing, simulator)
    if simulator.running:
        proceed(monitor, standing, rethink)
    if operator == IDLE:
        return IN_PROGRESS

    if perception.senses.atoms_changed or steps == 1:
        attempts.note_effects(learner.attempts, perception, operator)
    if perception.senses.atoms_changed and standing == IN_PROGRESS:
        note_running(learner.starts, perception.key, perception.operators.schemas[operator])
    if standing == FAILED:
        ending = attempts.TERMINATED if simulator.terminated else attempts.BROKE
    elif monitor.dead_end:
        standing, ending = FAILED, attempts.TRAPPED
    elif standing == SUCCEEDED:
        ending = attempts.ACHIEVED
        learner.attempts.idle_episodes[0] += simulator.running and monitor.operator == IDLE
    elif rethink or not simulator.running or learner.aimless_steps >= _AIMLESS_STEPS:
        ending = attempts.TIMED_OUT
    else:
        return IN_PROGRESS
    attempts.count_ending(learner.attempts, perception, operator, ending, steps)
    return standing


@kernel
def _train(learner: Learner, operator: int, action: int, standing: int) -> None:
    simulator, monitor, skills = learner.simulator, learner.monitor, learner.skills
    perception, reward = monitor.perception, reward_for(standing)
    if is_tiled(skills, monitor, operator):
        learner.tiled_learn(operator, reward)
    elif skills.classic and operator != IDLE:
        target = reward
        if standing == IN_PROGRESS:
            next_state = state_key(perception, operator)
            target = learner.gamma * keyed_q.best_value(skills.q, next_state, skills.actions)
        keyed_q.update(skills.q, learner.state_key, action, target, learner.alpha)
    if skills.classic:
        return
    memory = learner.behaviour.replay
    replay.depart(memory)
    if not simulator.terminated:
        replay.locate(memory, perception)
    trapped = operator if monitor.dead_end else IDLE
    replay.train(memory, perception, action, simulator.terminated, trapped)
    if simulator.running and perception.senses.atoms_changed:
        replay.count_entries(memory, perception, False)
