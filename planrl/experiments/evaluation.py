"""Scores an agent's greedy policy."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from planrl.agents.base import Agent
from planrl.arguments import whole
from planrl.domains.adapter import Env, episode_limit
from planrl.domains.key_order import in_key_order, key_order
from planrl.domains.normalization import normalizing_as
from planrl.domains.simulator import Simulator, reset
from planrl.errors import InputError
from planrl.jit import Bools, Floats, Ints

# A task may have no end, and a greedy policy may loop. An episode counts as endless at this length.
_ENDLESS_STEPS = 1_000_000

# An endless episode is scored on this many steps, and the episodes after it get no more.
_SAMPLE_STEPS = 10_000

# Python sees Ctrl-C between bursts.
_BURST_STEPS = 200_000


@dataclass(frozen=True)
class Evaluation:
    """One entry for each episode. One that is not `terminated` was truncated, or else `cut`."""

    returns: Floats
    lengths: Ints
    terminated: Bools
    cut: Bools
    """Whether `evaluate` stopped the episode, which the environment had not ended."""

    @property
    def mean_return(self) -> float:
        """The undiscounted return of an average episode."""
        return float(self.returns.mean())

    @property
    def mean_length(self) -> float:
        """The steps in an average episode."""
        return float(self.lengths.mean())

    @property
    def reward_per_step(self) -> float:
        """The score of a task that has no end."""
        return float(self.returns.sum() / max(1, self.lengths.sum()))

    def __repr__(self) -> str:
        endless = f", cut={self.cut.sum()}, reward_per_step={self.reward_per_step:.6g}"
        return (
            f"Evaluation(episodes={len(self.returns)}, mean_return={self.mean_return:.6g}, "
            f"mean_length={self.mean_length:.6g}{endless if self.cut.any() else ''})"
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
    """Play greedy episodes. The agent learns nothing, and nor do normalizing wrappers.

    Args:
        agent: The agent to score.
        env: Where to play: by default the agent's own environment.
        episodes: How many to play.
        seed: Fixes the episodes.
        max_steps: Cuts each episode short. By default an episode is played to its end. If it has
            none within a million steps, it is scored on its first 10,000 and marked as `cut`.
        watch: Called after every reset and step.

    Raises:
        InputError: The environment's actions or observations are not the agent's.
    """
    if not isinstance(agent, Agent):
        raise InputError(f"expected an agent first, found {agent!r}")
    env = agent.env if env is None else env
    seeds = np.random.SeedSequence(whole("seed", seed, most=np.inf))
    arranged = in_key_order(env, key_order(agent.simulator.source.flattener.space))
    simulator = agent.simulator_of(arranged, seeds)
    outcomes = np.zeros((whole("episodes", episodes, least=1, most=10**8), 4))
    if max_steps is None:
        sample, patience = max(_SAMPLE_STEPS, episode_limit(env) or 0), _ENDLESS_STEPS
    else:
        sample = patience = whole("max_steps", max_steps, least=1)
    with simulator.in_use(), normalizing_as(env, agent.env):
        for outcome in outcomes:
            reset(simulator)
            if watch:
                watch(simulator)
            cut = _play_until(sample, agent, simulator, watch)
            outcome[:] = *_totals(simulator), cut
            if cut and not _play_until(patience, agent, simulator, watch):
                outcome[:] = *_totals(simulator), False
                sample = max(sample, min(2 * simulator.episode_steps, patience))
            elif cut:
                patience = sample
    returns, lengths, terminated, cuts = outcomes.T
    return Evaluation(returns.copy(), lengths.astype(np.int64), terminated != 0, cuts != 0)


def _totals(simulator: Simulator) -> tuple[float, int, bool]:
    return simulator.episode_return, simulator.episode_steps, simulator.terminated


def _play_until(
    step: int, agent: Agent, simulator: Simulator, watch: Callable[[Simulator], None] | None
) -> bool:
    """Play on until the episode has that many steps, and tell whether it is still going."""
    while simulator.running and (before := simulator.episode_steps) < step:
        agent.play(simulator, min(step - before, 1 if watch else _BURST_STEPS))
        if simulator.episode_steps == before:
            return False  # the agent has nothing to do, as when its goal already holds
        if watch:
            watch(simulator)
    return simulator.running
