"""Kretchmar's bandit agent (2002, section 3): epsilon-greedy on the mean of everyone's rewards.

    Q(arm) = (own rewards + others' rewards) / (own pulls + others' pulls)

New trials go into the agent's own tally, and only that is shared, so no trial counts twice.
"""

from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from planrl.agents.base import Agent
from planrl.agents.choice import UNTRIED, ActionQuery, epsilon_greedy, steady_action
from planrl.agents.hyperparameters import check_room
from planrl.agents.keys import note
from planrl.agents.knowledge import Knowledge, Tallies
from planrl.arguments import check_float
from planrl.domains.adapter import Env
from planrl.domains.masks import Mask, apply_mask
from planrl.domains.simulator import Simulator, continue_playing, reset, step
from planrl.domains.spaces import ObservationError
from planrl.errors import InputError
from planrl.jit import Floats, Struct, UInts, entry_point, kernel

_PULLS, _REWARDS = range(2)


class _Arms(Struct):
    tallies: Tallies  # the row and the event of an arm are both bandit * arms + arm
    values: Floats  # scratch, by arm
    rng: UInts
    ties: UInts  # scratch
    epsilon: float


class BanditAgent(Agent):
    """Plays n-armed bandits. It takes each observation to be a bandit of its own.

    An arm never pulled is worth 0 while learning, and is the last choice of `act`.

    Args:
        env: Has Discrete observations from 0, and an action for each arm.
        seed: Fixes the agent and the environment. By default a random one.
        rank: The agent's place in a group.
        epsilon: The constant rate of exploration.

    Raises:
        InputError: The observations are of another kind.

    Example:
        BanditAgent(Bandits(arms=5, seed=1), seed=0).learn(200).values()
    """

    def __init__(
        self, env: Env, seed: int | None = None, *, rank: int = 0, epsilon: float = 0.1
    ) -> None:
        super().__init__(env, seed, rank)
        space, arms = env.observation_space, len(self.actions)
        if not isinstance(space, Discrete) or space.start:
            raise InputError(f"expected Discrete observations that start at 0, found {space}")
        rows = int(space.n) * arms
        check_room(rows, f"{space.n:,} bandits x {arms:,} arms")
        self.tallies = Tallies(event_width=1, amount_width=2)
        self.tallies.add_others(np.arange(rows)[:, None], np.zeros((rows, 2)))
        self.tallies.arrivals.drain()
        epsilon = check_float("epsilon", epsilon, 0, 1)
        self._arms = _Arms(
            tallies=self.tallies,
            values=np.zeros(arms),
            rng=self.rng,
            ties=np.zeros(1),
            epsilon=epsilon,
        )
        self._query = ActionQuery(self.simulator.source.flattener, self.actions)

    def values(self, bandit: int = 0) -> Floats:
        """Return the estimate of each arm's payoff."""
        values = np.zeros(len(self.actions))
        _evaluate(self._arms, np.array([bandit], np.float64), values)
        return values

    def advance(self, steps: int, total: int) -> None:
        entry_point(_learn)(self._arms, self.simulator, steps)

    def act(self, observation: Any, mask: Any = None) -> Any:
        mask = self.masks.for_act(observation, mask)
        return self.actions[self._query.answer(_answer, self._arms, observation, mask)]

    def play(self, simulator: Simulator, steps: int) -> None:
        entry_point(_play)(self._arms, simulator, steps)

    def knowledge(self) -> tuple[Knowledge, ...]:
        return (self.tallies,)

    def settings(self) -> dict[str, Any]:
        return {"epsilon": self._arms.epsilon}


@kernel(forceinline=True)
def _evaluate(arms: _Arms, observation: Floats, values: Floats) -> None:
    if not 0 <= observation[0] * len(values) < arms.tallies.index.count:
        raise ObservationError("an observation is outside its space")
    first = int(observation[0]) * len(values)
    own, others = arms.tallies.own[first:], arms.tallies.others[first:]
    for arm in range(len(values)):
        pulls = own[arm, _PULLS] + others[arm, _PULLS]
        values[arm] = (own[arm, _REWARDS] + others[arm, _REWARDS]) / max(pulls, 1.0)


@kernel
def _learn(arms: _Arms, simulator: Simulator, steps: int) -> None:
    for _ in range(steps):
        if not simulator.running:
            reset(simulator)
        _evaluate(arms, simulator.state, arms.values)
        apply_mask(arms.values, simulator.mask)
        arm = epsilon_greedy(arms.values, arms.epsilon, arms.rng)
        row = int(simulator.state[0]) * len(arms.values) + arm
        step(simulator, arm)
        arms.tallies.own[row, _PULLS] += 1.0
        arms.tallies.own[row, _REWARDS] += simulator.reward
        note(arms.tallies.changes, row)


@kernel
def _act(arms: _Arms, observation: Floats, mask: Mask) -> int:
    _evaluate(arms, observation, arms.values)
    first = int(observation[0]) * len(arms.values)
    for arm in range(len(arms.values)):
        if arms.tallies.own[first + arm, _PULLS] + arms.tallies.others[first + arm, _PULLS] == 0:
            arms.values[arm] = UNTRIED
    apply_mask(arms.values, mask)
    return steady_action(arms.values, observation[:1], arms.ties)


@kernel
def _answer(arms: _Arms, query: ActionQuery) -> int:
    return _act(arms, query.row, query.mask)


@kernel
def _play(arms: _Arms, simulator: Simulator, steps: int) -> None:
    for _ in range(steps):
        if not continue_playing(simulator):
            return
        step(simulator, _act(arms, simulator.state, simulator.mask))
