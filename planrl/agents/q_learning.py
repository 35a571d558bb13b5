"""Tabular Q-learning (Watkins 1989; Grounds 2007, section 2.4).

Q(s, a) += alpha * (reward + gamma * max Q(next state, .) - Q(s, a))
"""

import math
from typing import Any

import numpy as np

from planrl.agents.base import Agent
from planrl.agents.choice import Query, best_action
from planrl.agents.knowledge import Estimates, Knowledge, move_towards
from planrl.agents.ranking import Ranking, any_best, refresh, revise
from planrl.agents.rates import MOST_WEIGHTS, Rates
from planrl.agents.symbolic import keyed_q
from planrl.domains.adapter import Env
from planrl.domains.simulator import Simulator, reset, step
from planrl.domains.spaces import Flattener, ObservationError
from planrl.errors import InputError
from planrl.jit import Floats, Ints, Struct, UInts, kernel
from planrl.jit.hashing import extend_key
from planrl.jit.rng import two_tickets

# Observations are held as floats, which from here on no longer tell neighbours apart.
_EXACT = 2.0**53


class _Table(Struct):
    """The value of an action in a state is at slot state * action_count + action.

    Where there are too many states to number, a state is a key, and only those met take room.
    """

    estimates: Estimates
    ranking: Ranking
    keyed: bool
    by_key: keyed_q.KeyedQ  # the same estimates
    choices: Ints  # 0, 1, ...
    low: Ints  # by column of the observation
    extents: Ints
    action_count: int
    rng: UInts
    alpha: float
    epsilon: float
    gamma: float


class QLearning(Agent):
    """Q-learning with a table of the observations, which must be discrete."""

    def __init__(
        self,
        env: Env,
        seed: int | None = None,
        *,
        rank: int = 0,
        alpha: float = 0.4,
        epsilon: float = 1.0,
        gamma: float = 0.995,
        initial_weight: float = 0.0,
    ) -> None:
        super().__init__(env, seed, rank)
        self.rates = Rates(alpha, epsilon, gamma, initial_weight=initial_weight)
        space = self.simulator.source.flattener
        low, extents = _ranges(space)
        actions = len(self.actions)
        size = math.prod(extents.astype(np.float64).tolist()) * actions
        keyed, by_key = size > MOST_WEIGHTS, keyed_q.KeyedQ(actions)
        by_key.table = Estimates(None if keyed else int(size), self.rates.initial_weight)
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
            epsilon=self.rates.epsilon,
            gamma=self.rates.gamma,
        )
        self._query = Query(space)

    def advance(self, steps: int, total: int) -> None:
        _learn(self._table, self.simulator, steps, total)

    def act(self, observation: Any) -> int:
        return self.actions[self._query.answer(_act, self._table, observation)]

    def play(self, simulator: Simulator, steps: int) -> None:
        _play(self._table, simulator, steps)

    def knowledge(self) -> tuple[Knowledge, ...]:
        return (self._table.estimates,)

    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self.rates).items() if name != "lambda_"}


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
    # With `keyed` a constant, each copy of the loop loses the other's branches.
    if table.keyed:
        _loop(table, simulator, steps, total, True)
    else:
        _loop(table, simulator, steps, total, False)


@kernel(forceinline=True)
def _loop(table: _Table, simulator: Simulator, steps: int, total: int, keyed: bool) -> None:
    per_step = 1.0 / total
    table.ranking.edition += 1
    state = _enter(table, simulator.state, keyed) if simulator.running else np.uint64(0)
    for _ in range(steps):
        decay = max(0.0, 1.0 - simulator.steps * per_step)
        if not simulator.running:
            reset(simulator)
            state = _enter(table, simulator.state, keyed)
        action = _choose(table, state, table.epsilon * decay, keyed)
        step(simulator, action)
        next_state, target = state, simulator.reward
        if not simulator.terminated:
            next_state = _enter(table, simulator.state, keyed)
            target += table.gamma * _top(table, next_state, keyed)
        if keyed:
            keyed_q.update(table.by_key, _key(state), action, target, table.alpha * decay)
        else:
            _update(table, state, action, target, table.alpha * decay)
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
def _update(table: _Table, state: np.uint64, action: int, target: float, step_size: float) -> None:
    slot: Any = state * np.uint64(table.action_count) + np.uint64(action)
    before = table.estimates.weights[slot]
    move_towards(table.estimates, slot, target, step_size)
    if table.estimates.weights[slot] != before:
        revise(table.ranking, state, action, before)


@kernel
def _act(table: _Table, observation: Floats, rng: UInts) -> int:
    state = _key(_state(table, observation, table.keyed))
    if table.keyed:
        return keyed_q.choose(table.by_key, state, table.choices, 0.0, rng)
    slot = state * table.action_count
    return best_action(table.estimates.weights[slot : slot + table.action_count], rng)


@kernel
def _play(table: _Table, simulator: Simulator, steps: int) -> None:
    for _ in range(steps):
        if not simulator.running:
            return
        step(simulator, _act(table, simulator.state, simulator.rng))
