"""Linear SARSA(lambda) with replacing traces (Grounds 2007, section 4.2), at O(1) a step.

The textbook loop does, for every weight i at every step,

    w[i] += c * e[i];  e[i] *= gamma * lambda,  where c = alpha * td_error / tilings.

All traces fade by one factor, so we keep its running product F and the sum S of c * F, and hold

    e[i] = traces[i] * F,  w[i] = weights[i] + traces[i] * S

(the idea of Wiering and Schmidhuber's fast online Q(lambda)). A step touches only the active tiles.
S is folded into the weights when an episode begins, when F gets small, and by `flush_traces`.
"""

from typing import Any

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.choice import best_action, epsilon_greedy
from planrl.agents.hyperparameters import Hyperparameters, check_room
from planrl.agents.knowledge import Estimates, note_visit
from planrl.agents.saved_fields import fields, load_totals
from planrl.agents.tiles import Tilings, encode
from planrl.domains.masks import Mask, apply_mask
from planrl.errors import DivergenceError
from planrl.jit import Float32s, Floats, Int32s, Ints, Struct, UInts, isolated, kernel, simd

# Below this a trace is dropped. It also bounds the digits that weights[i] loses to traces[i] * S.
_FAINTEST = 1e-8

# No true value passes 1 / (1 - gamma) times the largest reward. But a member of a group may hold
# values from rewards that it has yet to meet, so only the end of a run is held near to that.
_DIVERGED, _DIVERGED_AT_END, _END = 1e9, 100.0, 0.1

_BLOCK = 4  # actions are valued this many at a time

# Large arrays all begin at one place in a page, so a slot's weight, trace and visits would contend
# for one set of the processor's cache. Shifting them by this many numbers saves up to a tenth.
_STAGGER = 136

_SAVED = "fade pending largest_reward"


class SarsaRule(Struct):
    """The weights and traces of one learner. The weight of an action in a tile is at slot
    tile * action_count + action of `estimates`, and is true only after `flush_traces`.
    """

    tilings: Tilings
    estimates: Estimates
    action_count: int
    rng: UInts
    mask: Mask  # for `begin` and `follow`

    step_size: float  # alpha / tilings
    epsilon: float
    gamma: float
    trace_decay: float  # gamma * lambda
    decay: float  # scales alpha and epsilon; the caller lowers it from 1 to 0
    largest_reward: float
    halving_visits: float  # h: after n visits a weight's step is sqrt(h / (h + n)); 0 for always 1

    traces: Floats
    traced: Ints  # the slots whose trace is not zero, then spare room
    traced_count: int
    fade: float  # F
    pending: float  # S

    tiles: Ints  # of the last point given to `begin` or `follow`
    action: int  # chosen there
    values: Floats  # scratch, by action
    padded_values: Floats  # the same memory, with room for a whole last block
    next_tiles: Int32s  # scratch
    steps: Float32s  # scratch, by tiling

    def __init__(
        self, tilings: Tilings, action_count: int, rng: UInts, rates: Hyperparameters
    ) -> None:
        size, count = tilings.size * action_count, tilings.count
        check_room(size, f"{tilings.size:,} tiles x {action_count} actions")
        super().__init__(
            tilings=tilings,
            estimates=Estimates(size, rates.initial_weight),
            action_count=action_count,
            rng=rng,
            mask=Mask(action_count),
            step_size=rates.alpha / count,
            epsilon=rates.epsilon,
            gamma=rates.gamma,
            trace_decay=rates.gamma * rates.lambda_,
            decay=1.0,
            largest_reward=max(1.0, abs(rates.initial_weight) * count),
            traces=isolated(size + _STAGGER)[_STAGGER:],
            traced=isolated(size + 1, np.int64),
            fade=1.0,
            tiles=isolated(count, np.int64),
            padded_values=isolated(action_count + _BLOCK),
            next_tiles=isolated(len(tilings.starts), np.int32),
            steps=isolated(count, np.float32),
        )
        self.values = self.padded_values[:action_count]
        self.estimates.visits = isolated(size + 2 * _STAGGER)[2 * _STAGGER :]

    def state_dict(self) -> NamedArrays:
        """Return all but `estimates`."""
        return self.saved_traces() | self.saved_step()

    def load_state_dict(self, saved: Arrays) -> None:
        """Take `state_dict()` back into a new rule."""
        self.load_traces(saved)
        self.load_step(saved)

    def saved_step(self) -> NamedArrays:
        """Return the tiles and the action of the step under way."""
        return fields(self, "tiles action")

    def load_step(self, saved: Arrays) -> None:
        """Take back `saved_step()`."""
        self.tiles[:] = saved.take("tiles", np.int64, self.tiles.shape, self.tilings.size)
        self.action = saved.take("action", np.int64, below=self.action_count).item()

    def saved_traces(self) -> NamedArrays:
        """Return what the weights still lack. Flushing the traces would change a run's rounding."""
        traced = self.traced[: self.traced_count]
        return {"traced": traced, "traces": self.traces[traced]} | fields(self, _SAVED)

    def load_traces(self, saved: Arrays) -> None:
        """Take `saved_traces()` back into a new rule."""
        traced = saved.take("traced", np.int64, (None,), len(self.traces))
        self.traces[traced] = saved.take("traces", np.float64, traced.shape)
        if np.count_nonzero(self.traces) != len(traced):
            raise saved.damaged("a trace is zero or listed twice")
        self.traced[: len(traced)], self.traced_count = traced, len(traced)
        load_totals(self, _SAVED, saved)
        if not _FAINTEST <= self.fade <= 1.0:
            raise saved.damaged("fade is out of range")


@kernel
def begin(rule: SarsaRule, point: Floats) -> int:
    """Clear the traces, and return an episode's first action."""
    cut_traces(rule)
    rule.action = _choose(rule, point)
    for tiling in range(len(rule.tiles)):
        rule.tiles[tiling] = rule.next_tiles[tiling]
    return rule.action


@kernel(forceinline=True)
def follow(rule: SarsaRule, reward: float, point: Floats, terminated: bool) -> int:
    """Learn from the last action's outcome, and return the next action (none if `terminated`)."""
    # Choosing comes first, since the environment waits for that alone.
    next_action, next_value = 0, 0.0
    if not terminated:
        next_action = _choose(rule, point)
        next_value = rule.values[next_action]
    update(rule, reward, next_value, next_action)
    return next_action


@kernel(forceinline=True)
def update(rule: SarsaRule, reward: float, next_value: float, next_action: int) -> float:
    """Learn from the last action, and move on to the point last given to `evaluate`.

    With `halving_visits`, `find_step_sizes` must come first.
    Returns how far the value of the last action has moved.
    """
    target = reward + rule.gamma * next_value
    if rule.halving_visits > 0.0:
        value, steps = _leave_tiles(rule, True)
    else:
        value, steps = _leave_tiles(rule, False)
    td_error = target - value
    rule.action = next_action
    _check(rule, reward, abs(target) + abs(td_error))
    rule.pending += rule.step_size * rule.decay * rule.fade * td_error
    rule.fade *= rule.trace_decay
    if rule.fade < _FAINTEST:
        _fold(rule, rule.fade)
    return rule.step_size * rule.decay * steps * td_error


@kernel(forceinline=True)
def cut_traces(rule: SarsaRule) -> None:
    """Keep what follows from reaching the actions taken so far."""
    _fold(rule, 0.0)


@kernel
def greedy(rule: SarsaRule, point: Floats, rng: UInts) -> tuple[int, float]:
    """Return the best action and its value, breaking ties by `rng`. Learns nothing."""
    evaluate(rule, point)
    action = best_action(rule.values, rng)
    return action, rule.values[action]


@kernel
def flush_traces(rule: SarsaRule) -> None:
    """Make the weights and their journal true, so that others may read and write them."""
    _fold(rule, rule.fade)


@kernel(forceinline=True)
def _check(rule: SarsaRule, reward: float, magnitude: float) -> None:
    if abs(reward) > rule.largest_reward:
        rule.largest_reward = abs(reward)
    late_and_large = rule.decay < _END and (
        magnitude * (1.0 - rule.gamma) > _DIVERGED_AT_END * rule.largest_reward
    )
    if late_and_large or not magnitude < _DIVERGED * rule.largest_reward:
        raise DivergenceError("the weights have diverged; try a lower alpha")


@kernel(forceinline=True)
def _choose(rule: SarsaRule, point: Floats) -> int:
    evaluate(rule, point)
    apply_mask(rule.values, rule.mask)
    return epsilon_greedy(rule.values, rule.epsilon * rule.decay, rule.rng)


@kernel(forceinline=True)
def evaluate(rule: SarsaRule, point: Floats) -> None:
    """Put the tiles of `point` in `rule.next_tiles`, and each action's value in `rule.values`."""
    encode(rule.tilings, point, rule.next_tiles)
    weights, traces, count = rule.estimates.weights, rule.traces, rule.action_count
    tiles, first = rule.next_tiles, 0
    while first < count:
        weight_sum, trace_sum = simd.zeros(_BLOCK), simd.zeros(_BLOCK)
        for tiling in range(np.uint64(len(rule.tiles))):
            slot = int(tiles[tiling]) * count + first
            weight_sum += simd.load(weights, slot, count - first, _BLOCK)
            trace_sum += simd.load(traces, slot, count - first, _BLOCK)
        simd.store(rule.padded_values, first, weight_sum + trace_sum * rule.pending)
        first += _BLOCK


@kernel(forceinline=True)
def find_step_sizes(rule: SarsaRule) -> None:
    """Put the step size of each weight of the action taken in `rule.steps`, for `update`."""
    steps, visits, tiles = rule.steps, rule.estimates.visits, rule.tiles
    action, action_count, halving = rule.action, rule.action_count, np.float32(rule.halving_visits)
    for tiling in range(np.uint64(len(steps))):
        steps[tiling] = visits[np.uint64(tiles[tiling] * action_count + action)]
    # On its own and in single precision, this loop takes eight square roots at a time.
    for tiling in range(np.uint64(len(steps))):
        steps[tiling] = np.sqrt(halving / (halving + steps[tiling]))


@kernel(forceinline=True)
def _leave_tiles(rule: SarsaRule, adapts: bool) -> tuple[float, float]:
    """Move on to `next_tiles`, and return the value of the action taken and the sum of its traces.

    Its weights get e[i] = 1, or their own step if the rule `adapts`, and weights[i] makes up for
    that so that w[i] stays as it is.
    """
    weights, visits = rule.estimates.weights, rule.estimates.visits
    traces, traced, count = rule.traces, rule.traced, rule.traced_count
    tiles, next_tiles = rule.tiles, rule.next_tiles
    action, action_count = rule.action, rule.action_count
    unit, pending, value = 1.0 / rule.fade, rule.pending, 0.0
    own_steps, steps = rule.steps, 0.0
    for tiling in range(np.uint64(len(tiles))):
        # Numba tests a signed index for being negative at each use.
        slot = np.uint64(tiles[tiling] * action_count + action)
        tiles[tiling] = next_tiles[tiling]
        weight, trace = weights[slot], traces[slot]
        traced[np.uint64(count)] = slot
        count += trace == 0.0
        value += weight + trace * pending
        step = float(own_steps[tiling]) if adapts else 1.0
        full, steps = unit * step, steps + step
        weights[slot], traces[slot] = weight + (trace - full) * pending, full
        visits[slot] += 1.0
    rule.traced_count = count
    return value, steps


@kernel
def _fold(rule: SarsaRule, fade: float) -> None:
    """Move S into the weights and `fade` into the traces, so that S = 0 and F = 1."""
    weights, traces, traced = rule.estimates.weights, rule.traces, rule.traced
    pending, kept, listed = rule.pending, np.uint64(0), rule.estimates.changes.listed
    for position in range(np.uint64(rule.traced_count)):
        slot: Any = np.uint64(traced[position])
        trace = traces[slot]
        weights[slot] += trace * pending
        if not listed[slot]:
            note_visit(rule.estimates, slot)
        is_kept = trace * fade >= _FAINTEST
        traces[slot], traced[kept] = trace * fade * is_kept, slot
        kept += np.uint64(is_kept)
    rule.traced_count, rule.fade, rule.pending = int(kept), 1.0, 0.0
