"""Tabular Q-learning (Watkins 1989; Grounds 2007, section 2.4).

Q(s, a) += alpha * (reward + gamma * max Q(next state, .) - Q(s, a))
"""

import math
from typing import Any

import numpy as np

from planrl.agents.base import Agent
from planrl.agents.choice import Query, best_action
from planrl.agents.knowledge import Estimates, Knowledge, move_towards
from planrl.agents.ranking import Ranking, any_best, rank, refresh
from planrl.agents.rates import Rates, check_room, spelled
from planrl.domains.adapter import Env
from planrl.domains.simulator import Simulator, reset, step
from planrl.domains.spaces import Flattener, ObservationError
from planrl.errors import InputError
from planrl.jit import Floats, Ints, Struct, UInts, kernel
from planrl.jit.rng import two_tickets


class _Table(Struct):
    """The value of an action in a state is at slot state * action_count + action."""

    estimates: Estimates
    ranking: Ranking
    low: Ints  # by column of the observation
    extents: Ints
    action_count: int
    rng: UInts
    alpha: float
    epsilon: float
    gamma: float


class QLearning(Agent):
    """Q-learning with a table of every observation, which must be discrete."""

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
        extents = _extents(space)
        states, actions = math.prod(extents), len(self.actions)
        check_room(states * actions, f"{spelled(states)} states x {actions} actions")
        estimates = Estimates(states * actions, self.rates.initial_weight)
        self._table = _Table(
            estimates=estimates,
            ranking=Ranking(estimates.weights, actions),
            low=space.low,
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


def _extents(space: Flattener) -> list[int]:
    """Return how many values each column takes."""
    extents = space.high - space.low + 1
    if not (space.discrete & np.isfinite(extents)).all():
        raise InputError(
            f"Q-learning needs discrete, bounded observations, found {space.space}; "
            "Sarsa takes continuous ones"
        )
    return [int(extent) for extent in extents]


@kernel(forceinline=True)
def _state(table: _Table, observation: Floats) -> int:
    state = 0
    for column, extent in enumerate(table.extents):
        value = observation[column]
        digit = int(value) - table.low[column] if abs(value) < 2.0**53 else -1
        if not (np.uint64(digit) < np.uint64(extent) and value == np.floor(value)):
            raise ObservationError("an observation is outside its space")
        state = state * extent + digit
    return state


@kernel
def _learn(table: _Table, simulator: Simulator, steps: int, total: int) -> None:
    ranking, weights, per_step = table.ranking, table.estimates.weights, 1.0 / total
    ranking.edition += 1
    state = _enter(table, simulator.state) if simulator.running else np.uint64(0)
    for _ in range(steps):
        decay = max(0.0, 1.0 - simulator.steps * per_step)
        if not simulator.running:
            reset(simulator)
            state = _enter(table, simulator.state)
        action = _choose(table, state, table.epsilon * decay)
        step(simulator, action)
        next_state, target = state, simulator.reward
        if not simulator.terminated:
            next_state = _enter(table, simulator.state)
            target += table.gamma * ranking.top[next_state]
        slot: Any = state * np.uint64(table.action_count) + np.uint64(action)
        before = weights[slot]
        move_towards(table.estimates, slot, target, table.alpha * decay)
        if weights[slot] != before:
            rank(ranking, state)
        state = next_state


@kernel(forceinline=True)
def _enter(table: _Table, observation: Floats) -> np.uint64:
    state = np.uint64(_state(table, observation))
    refresh(table.ranking, state)
    return state


@kernel(forceinline=True)
def _choose(table: _Table, state: np.uint64, epsilon: float) -> int:
    coin, ticket = two_tickets(table.rng)
    if coin < epsilon * 2.0**32:
        return (ticket * table.action_count) >> 32
    return any_best(table.ranking, state, ticket)


@kernel
def _act(table: _Table, observation: Floats, rng: UInts) -> int:
    slot = _state(table, observation) * table.action_count
    return best_action(table.estimates.weights[slot : slot + table.action_count], rng)


@kernel
def _play(table: _Table, simulator: Simulator, steps: int) -> None:
    for _ in range(steps):
        if not simulator.running:
            return
        step(simulator, _act(table, simulator.state, simulator.rng))
