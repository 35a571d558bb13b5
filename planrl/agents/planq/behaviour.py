"""How the default learner spends an attempt: it explores for a while, and then gets the job done.

An operator that explored until it knew everything would keep the later ones from ever running. So
at first it tries only what could beat its best known way. When no operator has met such an action
for some time, it also tries what may help from other starts, and what other operators lack.
"""

from planrl.agents.planq.costs import EXPLORED, SEARCHED, count_failure, count_success
from planrl.agents.planq.experience import NONE
from planrl.agents.planq.exploring import exploring_action
from planrl.agents.planq.monitor import IDLE, Monitor
from planrl.agents.planq.replay import Replay
from planrl.agents.planq.sweeping import expected_steps, greedy_action
from planrl.agents.symbolic.perception import FAILED, SUCCEEDED
from planrl.agents.symbolic.senses import listed
from planrl.domains.simulator import Simulator
from planrl.jit import Struct, UInts, kernel
from planrl.jit.rng import integer

# An attempt that knows a way explores for this many steps, plus twice the way's length.
_EXPLORING_STEPS = 50
# One that knows none asks this often whether another operator would do.
_SEARCHING_STEPS = 100
# Following the best way takes too long after this many steps, plus three times its length.
_SPARE_STEPS = 10
_QUIET_STEPS = 200
_MOST_REPEATS = 16
# Attempts begin at a bar of 1, 2, 4, 8 or 16 tries: getting far may take a good model of the way.
_BARS = 5
# Once a way is known, exploring gets half of the steps at most; a first try pays for its journey.
_FIRST_TRY_STEPS = 20.0
_MOST_SURPLUS = 1000.0


class Behaviour(Struct):
    replay: Replay
    knows_a_way: bool
    may_explore: bool
    may_gain: bool  # whether the last search found an action that could beat the best known way
    greedy_steps: int  # in a row, in this attempt
    allowed_steps: float
    quiet_steps: int  # since an action was first tried for the running operator's sake
    surplus: float  # greedy steps less exploring ones; an attempt that begins in debt only exploits

    # The last exploring action, where and at what observation it was taken, and how often in a row.
    action: int
    state: int
    observation_key: int
    repeats: int


@kernel
def choose_action(behaviour: Behaviour, monitor: Monitor, rng: UInts) -> int:
    """Return the next action, or NONE if there is nothing to aim for and nothing left to try."""
    replay, operator = behaviour.replay, monitor.operator
    behaviour.quiet_steps += 1
    if operator == IDLE:
        return _explore_for_any(replay, rng)
    state = replay.states[operator]
    behaviour.knows_a_way = replay.values.values[state] > 0
    if not behaviour.knows_a_way:
        replay.costs.troubles[operator, SEARCHED] += 1.0
    if monitor.attempt_steps == 0:
        behaviour.repeats, behaviour.may_explore = 0, behaviour.surplus >= 0
        replay.explorer.first_bar = 1 << integer(rng, _BARS)
    if monitor.attempt_steps == 0 or not behaviour.knows_a_way:
        behaviour.greedy_steps = 0
    if behaviour.greedy_steps == 0:
        steps_left = expected_steps(replay.values.values[state], replay.values.gamma)
        patient = monitor.attempt_steps < _EXPLORING_STEPS + 2 * steps_left
        if not behaviour.knows_a_way or (patient and behaviour.may_explore):
            action = _explore(behaviour, state, rng)
            if monitor.attempt_steps == 0 and behaviour.knows_a_way and not behaviour.may_gain:
                replay.costs.troubles[operator, EXPLORED] = 1.0
            if action != NONE and behaviour.knows_a_way:
                first_try = replay.experience.tries[state, action] == 0
                behaviour.surplus += _FIRST_TRY_STEPS if first_try else -1.0
            if action != NONE or not behaviour.knows_a_way:
                return action
        behaviour.allowed_steps = _SPARE_STEPS + 3 * steps_left
    behaviour.greedy_steps += 1
    behaviour.surplus = min(behaviour.surplus + 1.0, _MOST_SURPLUS)
    return greedy_action(replay.values, state, rng)


@kernel
def _explore(behaviour: Behaviour, state: int, rng: UInts) -> int:
    """Explore. An action that is tried again goes on for as long as only the observation changes:
    under an abstraction such as "far away", one step of real progress looks like none.
    """
    replay = behaviour.replay
    unseen_change = state == behaviour.state and replay.observation_key != behaviour.observation_key
    if unseen_change and 0 < behaviour.repeats < _MOST_REPEATS:
        behaviour.repeats += 1
    else:
        behaviour.action = action = _seek(behaviour, state, rng)
        behaviour.repeats = action != NONE and replay.experience.tries[state, action] > 0
    behaviour.state, behaviour.observation_key = state, replay.observation_key
    return behaviour.action


@kernel
def _seek(behaviour: Behaviour, state: int, rng: UInts) -> int:
    replay = behaviour.replay
    action = exploring_action(replay.explorer, state, replay.values.values[state], rng)
    behaviour.may_gain = action != NONE
    if action != NONE and replay.experience.tries[state, action] == 0:
        behaviour.quiet_steps = 0
    if action != NONE or (behaviour.knows_a_way and behaviour.quiet_steps < _QUIET_STEPS):
        return action
    action = exploring_action(replay.explorer, state, 0.0, rng)
    return _explore_for_any(replay, rng) if action == NONE else action


@kernel
def _explore_for_any(replay: Replay, rng: UInts) -> int:
    for operator in listed(replay.trainees):
        action = exploring_action(replay.explorer, replay.states[operator], 0.0, rng)
        if action != NONE:
            return action
    return NONE


@kernel
def judge_step(behaviour: Behaviour, monitor: Monitor, standing: int, simulator: Simulator) -> bool:
    """Charge the running operator for a failure or a delay. Return whether to think again."""
    costs = behaviour.replay.costs
    if standing == SUCCEEDED:
        count_success(costs, monitor.operator)
        return False
    if not behaviour.knows_a_way:
        monitor.stuck = monitor.attempt_steps % _SEARCHING_STEPS == 0
        return standing == FAILED or monitor.stuck
    steps = behaviour.greedy_steps
    overdue = steps > (behaviour.allowed_steps if simulator.running else _SPARE_STEPS)
    let_down = overdue or (steps > 0 and standing == FAILED)
    if let_down:
        count_failure(costs, monitor.operator, steps, simulator.steps)
    return let_down
