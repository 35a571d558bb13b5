"""Scores an agent's greedy policy."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from planrl.agents.base import Agent
from planrl.arguments import check_int
from planrl.domains.adapter import Env, episode_limit
from planrl.domains.episode_log import record
from planrl.domains.key_order import in_key_order, key_order
from planrl.domains.normalization import normalizing_as
from planrl.domains.shapes import (
    OBSERVATION_SHAPE,
    Shapes,
    declared_shape,
    may_vary,
    observed_shape,
)
from planrl.domains.simulator import Simulator, reset
from planrl.errors import InputError
from planrl.jit import Bools, Floats, Ints
from planrl.jit.rng import make_rng

# A task may have no end, and a greedy policy may loop. Unless a longer episode is known to end,
# one counts as endless at this length.
_ENDLESS_STEPS = 100_000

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
            none within 100,000 steps, nor within a time limit or twice the longest episode that
            has ended, it is scored on its first 10,000 steps and marked as `cut`.
        watch: Called after every reset and step.

    Returns:
        An `Evaluation`: the arrays `returns`, `lengths`, `terminated` and `cut`, by episode, and
        `mean_return`, `mean_length` and `reward_per_step`.

    Raises:
        InputError: The environment's actions or observations are not the agent's.

    Example:
        planrl.evaluate(agent, gymnasium.make("Taxi-v4"), episodes=20).mean_return
    """
    if not isinstance(agent, Agent):
        raise InputError(f"expected an agent first, found {agent!r}")
    env = agent.env if env is None else env
    seeds = np.random.SeedSequence(check_int("seed", seed, most=np.inf))
    arranged = in_key_order(env, key_order(agent.simulator.source.flattener.space))
    simulator = agent.simulator_of(arranged, seeds)
    episodes = check_int("episodes", episodes, least=1, most=10**8)
    if max_steps is None:
        cut_at = max(_SAMPLE_STEPS, episode_limit(env) or 0)
    else:
        cut_at = check_int("max_steps", max_steps, least=1)
    log, cut, awaits_end = simulator.log, np.zeros(episodes, np.bool_), max_steps is None
    log.keep = episodes
    with simulator.in_use(), normalizing_as(env, agent.env):
        while log.count < episodes:
            reset(simulator)
            if not log.count and env is not agent.env:
                _check_shape(agent, env, simulator.observe())
            if watch:
                watch(simulator)
            simulator.episodes_wanted = 0 if watch else episodes
            is_going = _play_until(cut_at, agent, simulator, watch)
            totals = simulator.episode_return, simulator.episode_steps
            if is_going and awaits_end:
                simulator.episodes_wanted = 0
                if _play_until(_endless_length(agent, env, simulator), agent, simulator, watch):
                    # The episodes that follow do not depend on how long that search was.
                    simulator.rng[:], awaits_end = make_rng(seeds.spawn(1)[0]), False
                    simulator.source.reseed()
                else:
                    is_going, totals = False, (simulator.episode_return, simulator.episode_steps)
                    cut_at = max(cut_at, 2 * simulator.episode_steps)
            if simulator.running:
                cut[log.count] = is_going
                record(log, simulator.steps, *totals, False)
    played = log.latest(episodes)
    return Evaluation(played.returns, played.lengths, played.terminated, cut)


def _check_shape(agent: Agent, env: Env, observation: Any) -> None:
    """Refuse an observation that no key of the agent's tables could stand for."""
    signature, space = agent.signature(), env.observation_space
    if OBSERVATION_SHAPE not in signature:
        return
    own = Shapes(signature[OBSERVATION_SHAPE], declared_shape(agent.env.observation_space))
    found = Shapes(None if may_vary(space) else observed_shape(observation), declared_shape(space))
    if shapes := own.conflict(found):
        raise InputError(
            f"expected {OBSERVATION_SHAPE} {shapes[0]}, found {shapes[1]}: an operator or subtask "
            "with no abstraction has learned from whole observations"
        )


def _endless_length(agent: Agent, env: Env, simulator: Simulator) -> int:
    """Return the length at which the episode under way in `simulator` counts as endless."""
    learning = agent.simulator
    if env is agent.env and not learning.episodes and learning.episode_steps >= _ENDLESS_STEPS:
        return 0  # learning has searched for an end already
    return max(_ENDLESS_STEPS, 2 * learning.log.longest, 2 * simulator.log.longest)


def _play_until(
    step: int, agent: Agent, simulator: Simulator, watch: Callable[[Simulator], None] | None
) -> bool:
    """Play on until the episode has that many steps, and tell whether it is still going."""
    while simulator.running and (remaining := step - simulator.episode_steps) > 0:
        before = simulator.steps
        agent.play(simulator, min(remaining, 1 if watch else _BURST_STEPS))
        if simulator.steps == before:
            return False  # the agent has nothing to do, as when its goal already holds
        if watch:
            watch(simulator)
    return simulator.running
