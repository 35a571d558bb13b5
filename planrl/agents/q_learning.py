"""Tabular Q-learning (Watkins 1989; Grounds 2007, section 2.4).

Q(s, a) += alpha * (reward + gamma * max Q(next state, .) - Q(s, a))
"""

import math
from typing import Any, cast

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.centring import Centring, centred, follow_update, is_searching
from planrl.agents.choice import Query, steady_action, steps_to_hold
from planrl.agents.flat import FlatAgent
from planrl.agents.keys import find
from planrl.agents.knowledge import Estimates, Knowledge, is_known, move_towards, slot_of
from planrl.agents.memory import recall_scalars, scalars
from planrl.agents.ranking import Ranking, any_best, refresh, revise
from planrl.agents.rates import MOST_WEIGHTS
from planrl.agents.symbolic import keyed_q
from planrl.domains.adapter import Env
from planrl.domains.simulator import Simulator, plays_on, reset, step
from planrl.domains.spaces import Flattener, ObservationError
from planrl.errors import InputError
from planrl.jit import Floats, Ints, Struct, UInts, entry_point, grown, kernel
from planrl.jit.hashing import extend_key
from planrl.jit.rng import two_tickets

# Observations are held as floats, which from here on no longer tell neighbours apart.
_EXACT = 2.0**53

# Where no episode ends early, random actions keep the agent in states that a good policy avoids, so
# there are fewer. They are held, to reach the far states in which a wrong policy would be stranded.
_CENTRED_EPSILON, _LONGEST_HOLD = 0.2, 30

# Early in a run, an automatic step size is this number over the reversals of the TD error's sign.
_REVERSALS = 50

# The maximum turns the noise of larger steps into values that are too high, which the small steps
# that follow cannot bring down again. A group's merges add up its members' noise.
_LARGEST_NOISY_STEP = 0.5

_SAVED = "untried_last steps_to_hold held_action"


class _Values(Estimates):
    """With Kesten's counts: errors that keep their sign mean a value is still on its way."""

    reversals: Floats  # 1 more than their number, with the last error's sign; 0 before the first

    def _resize(self, capacity: int) -> None:
        self.reversals = grown(self.reversals, capacity)
        super()._resize(capacity)


class _Table(Struct):
    """The value of an action in a state is at slot state * action_count + action.

    Where there are too many states to number, a state is a key, and only those met take room.
    """

    estimates: _Values
    ranking: Ranking
    keyed: bool
    by_key: keyed_q.KeyedQ  # the same estimates
    choices: Ints  # 0, 1, ...
    low: Ints  # by column of the observation
    extents: Ints
    action_count: int
    rng: UInts
    alpha: float
    adapts: bool  # the step size, to each value's reversals
    epsilon: float
    holds: bool  # random actions, while rewards are centred
    held_action: int
    steps_to_hold: int
    gamma: float
    centring: Centring
    untried_last: bool
    ties: UInts  # scratch


class QLearning(FlatAgent):
    """Q-learning with a table of the observations, which must be discrete.

    Args:
        env: Where to learn.
        seed: Fixes agent and environment.
        rank: The agent's place in its group.
        alpha: The first step size. By default each value has its own, which shrinks with noise.
        epsilon: The first rate of random actions, by default 1. While rewards are centred it is
            0.2, and they are held for a while.
        gamma: The discount.
        initial_weight: Every value at first. By default rewards are centred instead, unless both
            `alpha` and `epsilon` are given.

    Example:
        agent = QLearning(gymnasium.make("Taxi-v4"), seed=0).learn(200_000)
    """

    _FORMAT_1_DEFAULTS = (("alpha", 0.4), ("epsilon", 1.0))

    def __init__(
        self,
        env: Env,
        seed: int | None = None,
        *,
        rank: int = 0,
        alpha: float | None = None,
        epsilon: float | None = None,
        gamma: float = 0.995,
        initial_weight: float | None = None,
    ) -> None:
        given = {
            "alpha": alpha,
            "epsilon": epsilon,
            "gamma": gamma,
            "initial_weight": initial_weight,
        }
        super().__init__(env, seed, rank, given, alpha=1.0, epsilon=1.0)
        low, extents = _ranges(self.simulator.source.flattener)
        actions = len(self.actions)
        size = math.prod(extents.astype(np.float64).tolist()) * actions
        keyed, by_key = size > MOST_WEIGHTS, keyed_q.KeyedQ(actions)
        by_key.table = _Values(None if keyed else int(size), self.rates.initial_weight)
        self._table = _Table(
            estimates=by_key.table,
            ranking=Ranking(np.zeros(0) if keyed else by_key.table.weights, actions),
            keyed=keyed,
            by_key=by_key,
            choices=np.arange(actions),
            low=low,
            extents=extents,
            action_count=actions,
            rng=self.rng,
            alpha=self.rates.alpha,
            adapts=alpha is None,
            epsilon=self.rates.epsilon,
            holds=epsilon is None,
            gamma=self.rates.gamma,
            centring=self.centring,
            untried_last=True,
            ties=np.zeros(1),
        )

    def advance(self, steps: int, total: int) -> None:
        entry_point(_learn)(self._table, self.simulator, steps, total)

    def act(self, observation: Any) -> int:
        return self.actions[self._query.answer(_answer, self._table, observation)]

    def play(self, simulator: Simulator, steps: int) -> None:
        entry_point(_play)(self._table, simulator, steps)

    def knowledge(self) -> tuple[Knowledge, ...]:
        return (self._table.estimates,)

    def memory(self) -> NamedArrays:
        values = self._table.estimates
        slots = np.flatnonzero(values.reversals)
        own = {"reversed": values.keys_of(slots), "reversals": values.reversals[slots]}
        return super().memory() | scalars(self._table, _SAVED) | cast(NamedArrays, own)

    def recall(self, memory: Arrays) -> None:
        super().recall(memory)
        recall_scalars(self._table, "untried_last", memory)
        if "held_action" in memory:
            recall_scalars(self._table, "steps_to_hold", memory)
            held = memory.take("held_action", np.int64, below=len(self.actions))
            self._table.held_action = held.item()
        if self._table.adapts:
            values = self._table.estimates
            keys = memory.take("reversed", np.int64, (None,), None if values.keyed else len(values))
            slots = values.slots_of(keys)
            values.reversals[slots] = memory.take("reversals", np.float64, slots.shape)


def _ranges(space: Flattener) -> tuple[Ints, Ints]:
    """Return each column's least value, and how many it takes."""
    if not space.discrete.all():
        raise InputError(
            f"Q-learning needs discrete observations, found {space.space}; "
            "Sarsa takes continuous ones"
        )
    low, high = np.clip([space.low, space.high], -_EXACT, _EXACT).astype(np.int64)
    return low, high - low + 1


@kernel(forceinline=True)
def _state(table: _Table, observation: Floats, keyed: bool) -> np.uint64:
    state = 0
    for column in range(np.uint64(len(table.extents))):
        value, extent = observation[column], table.extents[column]
        digit = int(value) - table.low[column] if abs(value) < _EXACT else -1
        if not (0 <= digit < extent and value == np.floor(value)):
            # `Flattener.check` names the other causes.
            raise ObservationError("an observation is too large to tell apart: 2^53 or more")
        state = extend_key(state, digit) if keyed else state * extent + digit
    return np.uint64(np.int64(state))


@kernel
def _learn(table: _Table, simulator: Simulator, steps: int, total: int) -> None:
    table.untried_last |= steps > 0
    # With constant flags, each copy of the loop loses the others' branches.
    if table.keyed:
        _loop(table, simulator, steps, total, True, True)
    elif table.centring.possible:
        _loop(table, simulator, steps, total, False, True)
    else:
        _loop(table, simulator, steps, total, False, False)
    scale = table.alpha * max(0.0, 1.0 - simulator.steps / total)
    table.estimates.step_size = math.sqrt(scale) if table.adapts else scale


@kernel(forceinline=True)
def _loop(
    table: _Table, simulator: Simulator, steps: int, total: int, keyed: bool, centres: bool
) -> None:
    per_step = 1.0 / total
    table.ranking.edition += 1
    state = _enter(table, simulator.state, keyed) if simulator.running else np.uint64(0)
    for _ in range(steps):
        decay = max(0.0, 1.0 - simulator.steps * per_step)
        if not simulator.running:
            reset(simulator)
            state = _enter(table, simulator.state, keyed)
            table.steps_to_hold = 0
        action = _choose(table, state, decay, keyed, centres)
        step(simulator, action)
        next_state = state
        target = centred(table.centring, simulator) if centres else simulator.reward
        if not simulator.terminated:
            next_state = _enter(table, simulator.state, keyed)
            target += table.gamma * _top(table, next_state, keyed)
        _update(table, state, action, target, decay, keyed, centres)
        state = next_state


@kernel(forceinline=True)
def _enter(table: _Table, observation: Floats, keyed: bool) -> np.uint64:
    state = _state(table, observation, keyed)
    if not keyed:
        refresh(table.ranking, state)
    return state


@kernel(forceinline=True)
def _key(state: np.uint64) -> int:
    return int(np.int64(state))


@kernel(forceinline=True)
def _top(table: _Table, state: np.uint64, keyed: bool) -> float:
    if keyed:
        return keyed_q.best_value(table.by_key, _key(state), table.choices)
    return float(table.ranking.top[state])


@kernel(forceinline=True)
def _choose(table: _Table, state: np.uint64, decay: float, keyed: bool, centres: bool) -> int:
    holds = centres and table.centring.active and table.holds
    if holds and table.steps_to_hold:
        table.steps_to_hold -= 1
        return table.held_action
    coin, ticket = two_tickets(table.rng)
    if coin < (_CENTRED_EPSILON if holds else table.epsilon) * decay * 2.0**32:
        action = (ticket * table.action_count) >> 32
        # While it searches, the greedy action is the least tried, and leads further than a hold.
        if holds and not is_searching(table.centring):
            table.held_action, table.steps_to_hold = action, steps_to_hold(table.rng, _LONGEST_HOLD)
        return action
    if keyed:
        return keyed_q.choose(table.by_key, _key(state), table.choices, 0.0, table.rng)
    return any_best(table.ranking, state, ticket)


@kernel(forceinline=True)
def _update(
    table: _Table,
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
    if table.adapts:
        step_size = _kesten(values, slot, target - before, step_size)
    move_towards(values, slot, target, step_size)
    if centres:
        follow_update(table.centring, values.weights[slot] - before)
    if not keyed:
        revise(table.ranking, state, action, before)


@kernel(forceinline=True)
def _kesten(values: _Values, slot: Any, error: float, scale: float) -> float:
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
def _act(table: _Table, observation: Floats) -> int:
    state, estimates = _key(_state(table, observation, table.keyed)), table.estimates
    values = table.by_key.values
    for action in range(table.action_count):
        if table.keyed:
            slot = find(estimates.index, extend_key(state, action))
        else:
            slot = state * table.action_count + action
        if slot >= 0 and is_known(estimates, slot):
            values[action] = estimates.weights[slot]
        else:
            values[action] = -np.inf if table.untried_last else estimates.initial_weight
    return steady_action(values, observation[: len(table.extents)], table.ties)


@kernel
def _answer(table: _Table, query: Query) -> int:
    return _act(table, query.row)


@kernel
def _play(table: _Table, simulator: Simulator, steps: int) -> None:
    for _ in range(steps):
        if not plays_on(simulator):
            return
        step(simulator, _act(table, simulator.state))
