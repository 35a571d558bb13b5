"""Studies of the five benchmark tasks."""

import functools
from typing import Any

import numpy as np

from planrl.agents.base import Agent
from planrl.agents.tasks import TASKS, Preset
from planrl.experiments.evaluation import evaluate
from planrl.experiments.studies import EPISODE_LENGTH, Study
from planrl.parallel.resolve import place
from planrl.parallel.settings import GroupConfig, LearningBudget

# The median episode at which a task counts as learned. Grid-low's is a round figure; the others
# are within 10% of what one agent converges to, and the thesis' own where it gives one.
TARGETS = {"mountain-car": 130, "pole": 18_000, "acrobot": 140, "grid-low": 200, "grid-high": 344}
_LONGER_IS_BETTER = ("pole",)

# Only the grid worlds are random. The other tasks' greedy episodes differ in nothing but ties.
_GRID_EPISODES = 10


def task_study(domain: str, budget: LearningBudget, group: GroupConfig, **changes: Any) -> Study:
    """Return a study of a task with any `changes`, scored by the length of a greedy episode."""
    group = place(group, budget)
    task = _suited_to(TASKS[domain], group.method).changed(**changes)
    env = functools.cache(task.env)  # made with the first agent, when rank 0 has done compiling
    episodes = _GRID_EPISODES if task.stride else 1

    def score(agent: Agent, seed: int) -> dict[str, float]:
        lengths = evaluate(agent, episodes=episodes, seed=seed).lengths
        return {
            "episode_length": float(lengths.mean()),
            "at_limit": float(np.any(lengths >= task.episode_limit)),
        }

    return Study(
        lambda seed, rank: task.agent(seed, rank, env()),
        score,
        budget,
        group,
        lower_is_better=domain not in _LONGER_IS_BETTER,
        target=None if task.map else TARGETS[domain],
        curve=EPISODE_LENGTH,
    )


def _suited_to(task: Preset, method: str) -> Preset:
    """Min needs values that fall, and max ones that rise from just above zero (Grounds 4.4)."""
    if method == "max":
        return task.changed(reward=task.rising_reward, initial_weight=task.initial_weight or 1e-8)
    return task.changed(reward=task.falling_reward) if method == "min" else task


def thesis_exchange(task: Preset) -> dict[str, int]:
    """Return the period and message size of Grounds 6.5, which suit exchanges that cost nothing."""
    return {"period": task.period, "message_size": task.message_size}
