"""Varies the constants that steer PlanQ's learning.

python benchmarks/planq_ablation.py [--seeds N] [CONSTANT ...]

A figure is the optimal cost over the policy's, as a mean over the seeds, so 1 is the best.
"""

import argparse
import importlib
import sys
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import gymnasium
import numpy as np
from gymnasium.envs.toy_text.frozen_lake import generate_random_map
from gymnasium.wrappers import TimeLimit

import planrl

sys.path.insert(0, str(Path(__file__).parents[1]))
worlds = importlib.import_module("benchmarks.planq_worlds")
quality = importlib.import_module("benchmarks.planq_quality")
fixtures = importlib.import_module("tests.agents.planq.worlds")

# Each has its module under planrl.agents.planq. Constants that kernels read cannot be varied here.
VARIANTS = {
    "_EXPLORING_STEPS": ("skills.table.explorer", (5, 1000)),
    "_CHANCE_HOPE": ("skills.table.model", (0.0, 3.0)),
    "_LEAST_HOPE": ("skills.table.model", (0.001, 1.0)),
    "_OPTIMISM": ("execution.prices", (0.0, 100.0)),
    "_MOST_OPTIONS": ("execution.value_function", (0,)),
    "_GROWTH": ("schedule", (1.0,)),
}


def terrain(seed, kinds, steps, **options):
    env = worlds.random_terrain(1000 + seed, 9, kinds, **options)
    agent = planrl.PlanQ(TimeLimit(env, 200), env.model(), seed=seed).learn(steps)
    return worlds.expected_return(env, 200) / worlds.expected_return(env, 200, agent.act)


def cheap_steps(seed):
    """Cells cost 0.01, 0.1 or 1, so the best way is far from the shortest."""
    return terrain(seed, "aab9", 2000, step=-0.01, tolls={"b": 0.09, "9": 0.99})


def crafting(seed):
    env = worlds.Craft(layout=100 + seed)
    agent = planrl.PlanQ(env, env.model(), seed=seed).learn(12_000)
    return env.fewest_steps() / quality.episodes(agent, env, 1)[1, 0]


def roads(seed):
    """A given skill drives. The short road has a risk of 15%, which is worth 41 steps."""
    env = fixtures.Roads({"sg": 4, "sa": 35, "ag": 35}, risk={"sg": 0.15})
    model = env.model(skills={"drive": lambda place, args: env.towns.index(args[1])})
    agents = (planrl.PlanQ(env, model, seed=10 * seed + each).learn(3000) for each in range(10))
    return np.mean([1 if len(agent.plan((0, 0, 0))) == 1 else 45 / 70 for agent in agents])


def lottery(seed):
    env = fixtures.Lottery(30)
    agent = planrl.PlanQ(env, worlds.reach_model(lambda cell: cell == 30), seed=seed).learn(5000)
    policies = SimpleNamespace(act=lambda cell: 2), agent
    best, own = (quality.episodes(each, TimeLimit(env, 200), 200)[1].mean() for each in policies)
    return best / own


def thin_ice(seed):
    """The chance of crossing a random slippery lake, over the best."""
    lake = gymnasium.make("FrozenLake-v1", desc=generate_random_map(6, 0.87, seed))
    model = worlds.reach_model(lambda cell: cell == 35)
    agent = planrl.PlanQ(planrl.compile_table(lake), model, seed=seed).learn(8000)
    return worlds.expected_return(lake, 200, agent.act) / worlds.expected_return(lake, 200)


def coarse_view(seed):
    """Solved layouts, where the view has four states."""
    env = worlds.Signposted("LavaCrossingS11N5")
    agent = planrl.PlanQ(env, env.model(), seed=seed).learn(3000)
    return np.mean(quality.episodes(agent, env, 10)[0] > 0)


TASKS = {
    "slippery": lambda seed: terrain(seed, "...#29", 4000, slip=0.25),
    "noisy": lambda seed: terrain(seed, "..#14", 4000, noise=2.0),
    "cheap steps": cheap_steps,
    "crafting": crafting,
    "roads": roads,
    "lottery": lottery,
    "thin ice": thin_ice,
    "coarse view": coarse_view,
}


def mean_scores(seeds):
    return [f"{np.mean([task(seed) for seed in range(seeds)]):.2f}" for task in TASKS.values()]


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("constants", nargs="*", metavar="CONSTANT", help=", ".join(VARIANTS))
    parser.add_argument("--seeds", type=int, default=4)
    options = parser.parse_args(arguments)

    def print_row(title):
        started, figures = time.process_time(), " | ".join(mean_scores(options.seeds))
        print(f"| {title} | {figures} | {time.process_time() - started:.0f} |", flush=True)

    mean_scores(1)  # So that no row pays for compiling.
    print(f"| Setting | {' | '.join(TASKS)} | Seconds |\n|{'---|' * (len(TASKS) + 2)}")
    print_row("the defaults")
    for name in options.constants or VARIANTS:
        module, values = VARIANTS[name]
        for value in values:
            with mock.patch(f"planrl.agents.planq.{module}.{name}", value):
                print_row(f"`{name}` {value:g}")


if __name__ == "__main__":
    main(sys.argv[1:])
