"""The table and the kernels of Q-learning (Watkins 1989; Grounds 2007, section 2.4).

Q(s, a) += alpha * (reward + gamma * max Q(next state, .) - Q(s, a))
"""

import math
from typing import Any

import numpy as np

from planrl.agents.argmax_cache import ArgmaxCache, any_best, refresh, revise
from planrl.agents.centring import centred, follow_update, is_seeking_reward
from planrl.agents.choice import (
    UNTRIED,
    any_action,
    best_action,
    steady_action,
    steps_to_hold,
)
from planrl.agents.discount import note_termination
from planrl.agents.flat_learner import FlatLearner
from planrl.agents.keys import find
from planrl.agents.knowledge import Estimates, count_visit, is_known, slot_of, weight_of
from planrl.agents.mask_predictor import (
    MaskPredictor,
    is_often_forbidden,
    predicts_mask,
    train_predictor,
)
from planrl.domains.masks import Mask, allows_any, apply_mask, forbids
from planrl.domains.simulator import Simulator, reset, step
from planrl.domains.spaces import ObservationError
from planrl.jit import Floats, Ints, UInts, kernel, resized
from planrl.jit.hashing import extend_key
from planrl.jit.rng import two_uint32

# Observations are held as floats, which from here on no longer tell neighbours apart.
EXACT = 2.0**53

# Where no episode ends early, random actions keep the agent in states that a good policy avoids, so
# there are fewer. They are held, to reach the far states in which a wrong policy would be stranded.
_CENTRED_EPSILON, _LONGEST_HOLD = 0.2, 30

# Early in a run, an automatic step size is this number over the reversals of the TD error's sign.
_REVERSALS = 50

# The maximum turns the noise of larger steps into values that are too high, which the small steps
# that follow cannot bring down again. A group's merges add up its members' noise.
_LARGEST_NOISY_STEP = 0.5


class QValues(Estimates):
    """With Kesten's counts: errors that keep their sign mean a value is still on its way."""

    reversals: Floats  # 1 more than their number, with the last error's sign; 0 before the first
    predictor: MaskPredictor

    def __init__(self, size: int | None, initial_weight: float) -> None:
        self._predictor = MaskPredictor(0, 1)
        super().__init__(size, initial_weight)
        self.predictor = self._predictor

    def _resize(self, capacity: int) -> None:
        self._predictor.resize(capacity)
        self.reversals = resized(self.reversals, capacity)
        super()._resize(capacity)


class QTable(FlatLearner):
    """The value of an action in a state is at slot state * action_count + action.

    Where there are too many states to number, a state is a key, and only those met take room.
    """

    estimates: QValues
    cache: ArgmaxCache
    keyed: bool
    low: Ints  # by column of the observation
    extents: Ints
    action_count: int
    rng: UInts
    alpha: float
    adapts: bool  # whether each value has a step size of its own, by its reversals
    epsilon: float
    held_action: int
    gamma: float


@kernel(forceinline=True)
def _state(table: QTable, observation: Floats, keyed: bool) -> np.uint64:
    state = 0
    for column in range(np.uint64(len(table.extents))):
        value, extent = observation[column], table.extents[column]
        digit = int(value) - table.low[column] if abs(value) < EXACT else -1
        if not (0 <= digit < extent and value == np.floor(value)):
            # `Flattener.check` names the other causes.
            raise ObservationError("an observation is too large to tell apart: 2^53 or more")
        state = extend_key(state, digit) if keyed else state * extent + digit
    return np.uint64(np.int64(state))


@kernel
def learn(table: QTable, simulator: Simulator, steps: int, total: int) -> None:
    """Take `steps` steps, with rates that fall to zero at step `total`."""
    table.gamma = table.discount.gamma
    # With constant flags, each copy of the loop loses the others' branches.
    if table.keyed or simulator.may_mask:
        _loop(table, simulator, steps, total, True, True)
    elif table.centring.possible:
        _loop(table, simulator, steps, total, False, True)
    else:
        _loop(table, simulator, steps, total, False, False)
    scale = table.alpha * max(0.0, 1.0 - simulator.steps / total)
    table.estimates.step_size = math.sqrt(scale) if table.adapts else scale


@kernel(forceinline=True)
def _loop(
    table: QTable, simulator: Simulator, steps: int, total: int, general: bool, centres: bool
) -> None:
    """Only the `general` loop copes with keys and masks, for which it scans a state's values."""
    per_step, keyed, mask = 1.0 / total, general and table.keyed, simulator.mask
    table.cache.version += 1
    state = _enter(table, simulator.state, keyed) if simulator.running else np.uint64(0)
    has_values = False  # whether `table.values` are those of `state`
    for _ in range(steps):
        decay = max(0.0, 1.0 - simulator.steps * per_step)
        if not simulator.running:
            reset(simulator)
            state = _enter(table, simulator.state, keyed)
            table.steps_to_hold, has_values = 0, False
        scans = keyed or (general and mask.is_given)
        if scans:
            if not has_values:
                _look_up(table, state, mask)
            if mask.is_given:
                _learn_mask(table, state, mask)
        action = _choose(table, state, decay, scans, centres)
        step(simulator, action)
        next_state = state
        target = centred(table.centring, simulator) if centres else simulator.reward
        if simulator.terminated:
            table.gamma = note_termination(table.discount, simulator)
        else:
            next_state = _enter(table, simulator.state, keyed)
            if keyed or (general and mask.is_given):
                target += table.gamma * _look_up(table, next_state, mask)
            else:
                target += table.gamma * table.cache.top[next_state]
        _update(table, state, action, target, decay, keyed, centres)
        # A keyed table may call Python to grow, and a signal handler may then act.
        state, has_values = next_state, next_state != state and not keyed


@kernel(forceinline=True)
def _enter(table: QTable, observation: Floats, keyed: bool) -> np.uint64:
    state = _state(table, observation, keyed)
    if not keyed:
        refresh(table.cache, state)
    return state


@kernel(forceinline=True)
def _key(state: np.uint64) -> int:
    return int(np.int64(state))


@kernel(forceinline=True)
def _slot(table: QTable, state: np.uint64, action: int) -> int:
    """Return the slot of a value, or -1 if a keyed table does not hold it."""
    if table.keyed:
        return find(table.estimates.index, extend_key(_key(state), action))
    return _key(state) * table.action_count + action


@kernel
def _look_up(table: QTable, state: np.uint64, mask: Mask) -> float:
    """Put a state's values in `table.values`, under the mask, and return the best."""
    values, weights, entries = table.values, table.estimates.weights, mask.entries
    count, keyed, is_given, top = np.uint64(len(values)), table.keyed, mask.is_given, -np.inf
    for action in range(count):
        if keyed:
            value = weight_of(table.estimates, extend_key(_key(state), action))
        else:
            value = weights[state * count + action]
        values[action] = value = -np.inf if is_given & (entries[action] <= 0.0) else value
        top = max(top, value)
    return top


@kernel
def _learn_mask(table: QTable, state: np.uint64, mask: Mask) -> None:
    """Learn which actions are forbidden in `state`."""
    predictor, count = table.estimates.predictor, table.action_count
    if not table.keyed and predicts_mask(predictor, _key(state) * count, mask.entries):
        return
    for action in range(count):
        predictor.slots[0] = _slot(table, state, action)
        if predictor.slots[0] >= 0:
            train_predictor(predictor, forbids(mask, action))


@kernel(forceinline=True)
def _choose(table: QTable, state: np.uint64, decay: float, scans: bool, centres: bool) -> int:
    holds = centres and table.centring.active and table.holds_actions
    if holds and table.steps_to_hold:
        table.steps_to_hold -= 1
        if not (scans and table.values[table.held_action] == -np.inf):
            return table.held_action
        table.steps_to_hold = 0
    coin, bits = two_uint32(table.rng)
    explores = coin < (_CENTRED_EPSILON if holds else table.epsilon) * decay * 2.0**32
    random_action = (bits * table.action_count) >> 32
    if not (scans or holds):
        # A branch on a coin is often mispredicted, so arithmetic picks one of the two.
        best = any_best(table.cache, state, bits)
        return best + ((random_action - best) & -int(explores))
    if not explores:
        return best_action(table.values, table.rng) if scans else any_best(table.cache, state, bits)
    action = any_action(table.values, table.rng) if scans else random_action
    # In a search for rewards, the greedy action is the least tried, and leads further than a hold.
    if holds and not is_seeking_reward(table.centring):
        table.held_action, table.steps_to_hold = action, steps_to_hold(table.rng, _LONGEST_HOLD)
    return action


@kernel(forceinline=True)
def _update(
    table: QTable,
    state: np.uint64,
    action: int,
    target: float,
    decay: float,
    keyed: bool,
    centres: bool,
) -> None:
    values = table.estimates
    if keyed:
        slot: Any = np.uint64(slot_of(values, extend_key(_key(state), action)))
    else:
        slot = state * np.uint64(table.action_count) + np.uint64(action)
    before, step_size = values.weights[slot], table.alpha * decay
    if target == before:
        # Where nothing is left to chance most steps come to this, and so skip the arithmetic.
        count_visit(values, slot)
        if table.adapts:
            values.reversals[slot] = max(abs(values.reversals[slot]), 1.0)
        return
    if table.adapts:
        step_size = _kesten(values, slot, target - before, step_size)
    values.weights[slot] = after = before + step_size * (target - before)
    count_visit(values, slot)
    if centres:
        follow_update(table.centring, after - before)
    if not keyed and after != before:
        revise(table.cache, state, action, before, after)


@kernel(forceinline=True)
def _kesten(values: QValues, slot: Any, error: float, scale: float) -> float:
    """Return scale * min(cap, scale * h / (1 + n)) after n reversals of an error (Kesten 1958).

    So early steps are large, to go a long way, and late ones small, to average out noise. Before
    the first reversal there is no sign of noise, and the step is sqrt(scale).
    """
    signed = values.reversals[slot]
    # This error's own reversal counts from the next update on, so the division need not wait.
    count: float = max(abs(signed), 1.0)
    values.reversals[slot] = math.copysign(count + (error * signed < 0.0), error)
    share = min(_LARGEST_NOISY_STEP, _REVERSALS * scale / count)
    # A branch between the two would often be mispredicted.
    return max(scale * share, math.sqrt(scale) * (count == 1.0))


@kernel
def act(table: QTable, observation: Floats, mask: Mask) -> int:
    """Return the greedy action, as `FlatLearner` describes."""
    state = _state(table, observation, table.keyed)
    estimates, values, predictor = table.estimates, table.values, table.estimates.predictor
    predicts = predictor.has_seen_masks and not mask.is_given
    for action in range(table.action_count):
        slot = _slot(table, state, action)
        if slot >= 0 and is_known(estimates, slot):
            values[action] = estimates.weights[slot]
        else:
            values[action] = UNTRIED
        if predicts:
            predictor.slots[0] = slot
            table.learned_mask.entries[action] = slot < 0 or not is_often_forbidden(predictor)
    if predicts:
        table.learned_mask.is_given = allows_any(table.learned_mask.entries)
        apply_mask(values, table.learned_mask)
    apply_mask(values, mask)
    return steady_action(values, observation[: len(table.extents)], table.tie_rng)


@kernel
def act_as_in_format_1(table: QTable, observation: Floats, mask: Mask) -> int:
    """Return the action of the largest value, be it the initial one of an untried action."""
    _look_up(table, _state(table, observation, table.keyed), mask)
    return steady_action(table.values, observation[: len(table.extents)], table.tie_rng)
