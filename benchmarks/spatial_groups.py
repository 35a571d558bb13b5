"""The steps that each agent needs before a level's next 20 layouts are solved, alone and in fours.

python benchmarks/spatial_groups.py [LEVEL ...]
"""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from benchmarks import worlds

BUDGETS = [round(25 * 2 ** (n / 2)) for n in range(16)]
LEVELS = ["MiniGrid-DoorKey-16x16-v0", "MiniGrid-KeyCorridorS6R3-v0"]


def steps_needed(levels, name, agents, seed):
    options = argparse.Namespace(
        agents=agents, seed=seed, shuffle_actions=True, steps=None, episodes=None, report=False
    )
    for steps in BUDGETS:
        agent, _ = worlds.train(lambda: levels.make_env(name, True), levels.model, options, steps)
        played = worlds.episodes(agent, levels.make_env(name, True, max_steps=150), options, 20)
        if all(total > 0 for _, total, _ in played):
            return steps
    return np.inf


if __name__ == "__main__":
    levels = worlds.example("minigrid", "levels")
    for name in sys.argv[1:] or LEVELS:
        for agents in (1, 4):
            needs = [steps_needed(levels, name, agents, seed) for seed in range(5)]
            print(f"{name}, {agents} agents: median {np.median(needs):.0f} of {needs}", flush=True)
