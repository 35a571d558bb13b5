"""Tabular Q-learning (Watkins 1989; Grounds 2007, section 2.4).

Q(s, a) += alpha * (reward + gamma * max Q(next state, .) - Q(s, a))
"""

import math
from typing import Any, cast

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.centring import Centring, centred, follow_update
from planrl.agents.choice import steady_action
from planrl.agents.flat import FlatAgent
from planrl.agents.keys import find
from planrl.agents.knowledge import Estimates, Knowledge, is_known, move_towards, slot_of
from planrl.agents.memory import recall_scalars, scalars
from planrl.agents.ranking import Ranking, any_best, refresh, revise
from planrl.agents.rates import MOST_WEIGHTS
from planrl.agents.symbolic import keyed_q
from planrl.domains.adapter import Env
from planrl.domains.simulator import Simulator, reset, step
from planrl.domains.spaces import Flattener, ObservationError
from planrl.errors import InputError
from planrl.jit import Floats, Ints, Struct, UInts, grown, kernel
from planrl.jit.hashing import extend_key
from planrl.jit.rng import two_tickets

# Observations are held as floats, which from here on no longer tell neighbours apart.
_EXACT = 2.0**53

# Where no episode ends early, random actions keep the agent in states that a good policy avoids.
_CENTRED_EPSILON = 0.25

# An automatic step size is halved by this many reversals of the TD error's sign.
_HALVING_REVERSALS = 20

# The maximum turns the noise of larger steps into values that are too high, which the small steps
# that follow cannot bring down again. A group's merges add up its members' noise.
_LARGEST_NOISY_STEP = 0.5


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
    centred_epsilon: float  # while rewards are centred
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
        epsilon: The first rate of random actions, by default 1, or 0.25 while rewards are centred.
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
            centred_epsilon=_CENTRED_EPSILON if epsilon is None else self.rates.epsilon,
            gamma=self.rates.gamma,
            centring=self.centring,
            untried_last=True,
            ties=np.zeros(1),
        )

    def advance(self, steps: int, total: int) -> None:
        _learn(self._table, self.simulator, steps, total)

    def act(self, observation: Any) -> int:
        return self.actions[self._query.answer(_act, self._table, observation)]

    def play(self, simulator: Simulator, steps: int) -> None:
        _play(self._table, simulator, steps)

    def knowledge(self) -> tuple[Knowledge, ...]:
        return (self._table.estimates,)

    def memory(self) -> NamedArrays:
        values = self._table.estimates
        slots = np.flatnonzero(values.reversals)
        own = {"reversed": values.keys_of(slots), "reversals": values.reversals[slots]}
        return super().memory() | scalars(self._table, "untried_last") | cast(NamedArrays, own)

    def recall(self, memory: Arrays) -> None:
        super().recall(memory)
        recall_scalars(self._table, "untried_last", memory)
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
    for column, extent in enumerate(table.extents):
        value = observation[column]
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
    elif table.adapts or table.centring.possible:
        _loop(table, simulator, steps, total, False, True)
    else:
        _loop(table, simulator, steps, total, False, False)
    scale = table.alpha * max(0.0, 1.0 - simulator.steps / total)
    table.estimates.step_size = math.sqrt(scale) if table.adapts else scale


@kernel(forceinline=True)
def _loop(
    table: _Table, simulator: Simulator, steps: int, total: int, keyed: bool, automatic: bool
) -> None:
    per_step = 1.0 / total
    table.ranking.edition += 1
    state = _enter(table, simulator.state, keyed) if simulator.running else np.uint64(0)
    for _ in range(steps):
        decay = max(0.0, 1.0 - simulator.steps * per_step)
        if not simulator.running:
            reset(simulator)
            state = _enter(table, simulator.state, keyed)
        epsilon = table.centred_epsilon if automatic and table.centring.active else table.epsilon
        action = _choose(table, state, epsilon * decay, keyed)
        step(simulator, action)
        next_state = state
        target = centred(table.centring, simulator) if automatic else simulator.reward
        if not simulator.terminated:
            next_state = _enter(table, simulator.state, keyed)
            target += table.gamma * _top(table, next_state, keyed)
        _update(table, state, action, target, decay, keyed, automatic)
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
def _choose(table: _Table, state: np.uint64, epsilon: float, keyed: bool) -> int:
    if keyed:
        return keyed_q.choose(table.by_key, _key(state), table.choices, epsilon, table.rng)
    coin, ticket = two_tickets(table.rng)
    if coin < epsilon * 2.0**32:
        return (ticket * table.action_count) >> 32
    return any_best(table.ranking, state, ticket)


@kernel(forceinline=True)
def _update(
    table: _Table,
    state: np.uint64,
    action: int,
    target: float,
    decay: float,
    keyed: bool,
    automatic: bool,
) -> None:
    values = table.estimates
    if keyed:
        slot: Any = np.uint64(slot_of(values, extend_key(_key(state), action)))
    else:
        slot = state * np.uint64(table.action_count) + np.uint64(action)
    before, step_size = values.weights[slot], table.alpha * decay
    if automatic and table.adapts:
        step_size = _kesten(values, slot, target - before, step_size)
    move_towards(values, slot, target, step_size)
    if automatic:
        follow_update(table.centring, values.weights[slot] - before)
    if not keyed and values.weights[slot] != before:
        revise(table.ranking, state, action, before)


@kernel(forceinline=True)
def _kesten(values: _Values, slot: Any, error: float, scale: float) -> float:
    """Return scale * h / (h + n), capped, after n reversals of a value's error (Kesten 1958).

    Before the first there is no sign of noise to average out, so the step is sqrt(scale).
    """
    signed = values.reversals[slot]
    # This error's own reversal counts from the next update on, so the division need not wait.
    count: float = max(abs(signed), 1.0)
    values.reversals[slot] = math.copysign(count + (error * signed < 0.0), error)
    share = min(_LARGEST_NOISY_STEP, _HALVING_REVERSALS / (_HALVING_REVERSALS - 1.0 + count))
    return scale * share if count > 1.0 else math.sqrt(scale)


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
def _play(table: _Table, simulator: Simulator, steps: int) -> None:
    for _ in range(steps):
        if not simulator.running:
            return
        step(simulator, _act(table, simulator.state))
