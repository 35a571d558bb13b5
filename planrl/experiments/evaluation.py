"""Scores an agent's greedy policy."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from planrl.agents.base import Agent
from planrl.arguments import whole
from planrl.domains.adapter import Env, episode_limit
from planrl.domains.simulator import Simulator, reset
from planrl.errors import InputError
from planrl.jit import Bools, Floats, Ints

# A greedy policy can loop, so episodes end here where the environment sets no limit of its own.
_DEFAULT_LIMIT = 10_000

# Python sees Ctrl-C between bursts.
_BURST_STEPS = 200_000


@dataclass(frozen=True)
class Evaluation:
    """One entry for each episode. One that is not `terminated` was cut off at a limit."""

    returns: Floats
    lengths: Ints
    terminated: Bools

    @property
    def mean_return(self) -> float:
        """The undiscounted return of an average episode."""
        return float(self.returns.mean())

    @property
    def mean_length(self) -> float:
        """The steps in an average episode."""
        return float(self.lengths.mean())

    def __repr__(self) -> str:
        return (
            f"Evaluation(episodes={len(self.returns)}, mean_return={self.mean_return:.6g}, "
            f"mean_length={self.mean_length:.6g})"
        )


def evaluate(
    agent: Agent,
    env: Env | None = None,
    episodes: int = 100,
    seed: int = 0,
    max_steps: int | None = None,
    *,
    watch: Callable[[Simulator], None] | None = None,
) -> Evaluation:
    """Play greedy episodes in `env`, by default the agent's own. The agent learns nothing.

    `max_steps` cuts each episode short. `watch` is called after every reset and step.
    """
    if not isinstance(agent, Agent):
        raise InputError(f"expected an agent first, found {agent!r}")
    env = agent.env if env is None else env
    simulator = agent.simulator_of(env, np.random.SeedSequence(whole("seed", seed, most=np.inf)))
    episodes = whole("episodes", episodes, least=1, most=10**8)
    if max_steps is None:
        max_steps = episode_limit(env) or _DEFAULT_LIMIT
    max_steps = whole("max_steps", max_steps, least=1)
    outcomes = np.zeros((episodes, 3))
    with simulator.in_use():
        for outcome in outcomes:
            _play_episode(agent, simulator, max_steps, watch)
            outcome[:] = simulator.episode_return, simulator.episode_steps, simulator.terminated
    returns, lengths, terminated = outcomes.T
    return Evaluation(returns.copy(), lengths.astype(np.int64), terminated.astype(np.bool_))


def _play_episode(
    agent: Agent, simulator: Simulator, max_steps: int, watch: Callable[[Simulator], None] | None
) -> None:
    reset(simulator)
    while True:
        if watch:
            watch(simulator)
        remaining = max_steps - simulator.episode_steps
        if not (simulator.running and remaining):
            return
        agent.play(simulator, min(remaining, 1 if watch else _BURST_STEPS))
        if remaining == max_steps - simulator.episode_steps:
            return  # the agent has nothing to do, as when its goal already holds
