"""How the default learner spends an attempt: it explores for a while, and then gets the job done.

An operator that explored until it knew everything would keep the later ones from ever running.
"""

from planrl.agents.planq.costs import SEARCHED, count_failure, count_success
from planrl.agents.planq.experience import NONE
from planrl.agents.planq.exploring import exploring_action
from planrl.agents.planq.monitor import IDLE, Monitor
from planrl.agents.planq.replay import Replay
from planrl.agents.planq.sweeping import expected_steps, greedy_action
from planrl.agents.symbolic.perception import FAILED, SUCCEEDED
from planrl.agents.symbolic.senses import listed
from planrl.jit import Struct, UInts, kernel

# An attempt that knows a way explores for this many steps, plus twice the way's length.
_EXPLORING_STEPS = 50
# One that knows none asks this often whether another operator would do.
_SEARCHING_STEPS = 100
# Following the best way takes too long after this many steps, plus three times its length.
_SPARE_STEPS = 10


class Behaviour(Struct):
    replay: Replay
    knows_a_way: bool
    greedy_steps: int  # in a row, in this attempt
    allowed_steps: float


@kernel
def choose_action(behaviour: Behaviour, monitor: Monitor, rng: UInts) -> int:
    """Return the next action, or NONE if there is nothing to aim for and nothing left to try."""
    replay, operator = behaviour.replay, monitor.operator
    if operator == IDLE:
        return _explore_for_any(replay, rng)
    state = replay.states[operator]
    value = replay.values.values[state]
    behaviour.knows_a_way = value > 0
    steps_left = expected_steps(value, replay.values.gamma)
    streak = behaviour.greedy_steps if monitor.attempt_steps else 0
    behaviour.greedy_steps = 0
    if not behaviour.knows_a_way:
        replay.costs.troubles[operator, SEARCHED] += 1.0
    if monitor.attempt_steps < _EXPLORING_STEPS + 2 * steps_left:
        action = exploring_action(replay.explorer, state, rng)
        # An operator that no plan uses may only look dear because it has not found its best way.
        action = _explore_for_any(replay, rng) if action == NONE else action
        if action != NONE or not behaviour.knows_a_way:
            return action
    if streak == 0:
        behaviour.allowed_steps = _SPARE_STEPS + 3 * steps_left
    behaviour.greedy_steps = streak + 1
    return greedy_action(replay.values, state, rng)


@kernel
def _explore_for_any(replay: Replay, rng: UInts) -> int:
    for operator in listed(replay.trainees):
        action = exploring_action(replay.explorer, replay.states[operator], rng)
        if action != NONE:
            return action
    return NONE


@kernel
def judge_step(behaviour: Behaviour, monitor: Monitor, standing: int, now: int) -> bool:
    """Charge the running operator for a failure or a delay. Return whether to think again."""
    costs = behaviour.replay.costs
    if standing == SUCCEEDED:
        count_success(costs, monitor.operator)
        return False
    if not behaviour.knows_a_way:
        return standing == FAILED or monitor.attempt_steps % _SEARCHING_STEPS == 0
    steps = behaviour.greedy_steps
    let_down = steps > 0 and (standing == FAILED or steps > behaviour.allowed_steps)
    if let_down:
        count_failure(costs, monitor.operator, max(steps, int(behaviour.allowed_steps)), now)
    return let_down
