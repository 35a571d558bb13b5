"""Counts the mistakes in a domain that PlanQ recovers from, and the repairs that it makes wrongly.

python benchmarks/repair.py typical    [--seeds N]
python benchmarks/repair.py mechanical [--seeds N] [--only PATTERN]
python benchmarks/repair.py further    [--seeds N] [--only PATTERN]
python benchmarks/repair.py correct    [--seeds N] [--only PATTERN]

A mistake is recovered from if the median run is optimal within 5 times the correct model's steps.
"""

import argparse
import contextlib
import functools
import importlib
import math
import re
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import gymnasium
import numpy as np

import planrl

sys.path.insert(0, str(Path(__file__).parents[1]))
quality = importlib.import_module("benchmarks.planq_quality")
worlds = importlib.import_module("benchmarks.repair_worlds")
others = importlib.import_module("benchmarks.repair_held_out")

BUDGET = 5


@dataclass(frozen=True)
class Task:
    make_env: Callable
    model: planrl.SymbolicModel
    is_optimal: Callable  # of an agent
    every: int  # the steps between two checks

    def steps_to_optimal(self, model, seed, most):
        """Return the steps, or infinity, and the agent's repairs."""
        agent = planrl.PlanQ(self.make_env(), model, seed=seed)
        while agent.steps < most:
            with contextlib.suppress(planrl.UnsolvableError):
                if self.is_optimal(agent.learn(min(self.every, most - agent.steps))):
                    return agent.steps, agent.report().repairs
        return math.inf, agent.report().repairs

    def usual_steps(self):
        runs = [self.steps_to_optimal(self.model, seed, 200_000)[0] for seed in range(10)]
        return int(statistics.median(runs))


def finishes(agent, env, steps, seed=None):
    """Whether the agent wins an episode within so many steps."""
    observation, _ = env.reset(seed=seed)
    agent.reset()
    for _ in range(steps):
        observation, reward, terminated, _, _ = env.step(agent.act(observation))
        if terminated:
            return reward != 0
    return False


def vault(**options):
    env = worlds.Vault(**options)
    make_env = functools.partial(worlds.Vault, **options)
    return Task(make_env, env.model(), lambda agent: finishes(agent, env, env.fewest_steps), 100)


def taxi():
    table = gymnasium.make("Taxi-v4").unwrapped
    after = np.array(
        [[table.P[state][action][0][1:] for action in range(6)] for state in range(500)]
    )
    values = np.zeros(500)
    for _ in range(40):
        values = (after[..., 1] + (1 - after[..., 2]) * values[after[..., 0]]).max(axis=1)

    def is_optimal(agent):
        for state in np.flatnonzero(table.initial_state_distrib).tolist():
            agent.reset()
            ended = False
            while not ended:
                _, following, reward, ended = table.P[state][agent.act(state)][0]
                if reward + (not ended) * values[following] < values[state]:
                    return False
                state = following
        return True

    return Task(lambda: gymnasium.make("Taxi-v4"), quality.example("taxi").model, is_optimal, 100)


def office():
    errands = quality.example("office")

    def is_optimal(agent):
        env = errands.OfficeWorld()
        return all(finishes(agent, env, steps) for steps in (15, 29, 29, 30))

    return Task(errands.OfficeWorld, errands.model, is_optimal, 100)


def doorkey():
    """The coarse views allow no optimal policy, so this asks for 30 new layouts, solved in time."""
    env = worlds.DoorKey()

    def is_optimal(agent):
        return all(finishes(agent, env, 100, seed=10**6 + layout) for layout in range(30))

    return Task(worlds.DoorKey, worlds.DoorKey.model(), is_optimal, 500)


def craft():
    env = quality.worlds.Craft()
    return exact(env, env.fewest_steps(), 500)


def post():
    return exact(others.Post(), others.Post.fewest_steps, 100)


def chests():
    return exact(others.Chests(), others.Chests.fewest_steps, 100)


def camp():
    """Chance rules out an exact check. The best policy takes about 28 steps."""

    def is_optimal(agent):
        env = others.Camp()
        return all(finishes(agent, env, 60, seed) for seed in range(20))

    return Task(others.Camp, others.Camp.model(), is_optimal, 100)


def exact(env, fewest_steps, every):
    return Task(type(env), env.model(), lambda agent: finishes(agent, env, fewest_steps), every)


def recovers(task, name, model, usual, seeds, briefly=False):
    """Whether the median run is optimal in time. `briefly`, stop as soon as that is decided."""
    started, runs, solved = time.process_time(), [], 0
    for seed in seeds:
        runs.append(task.steps_to_optimal(model, seed, BUDGET * usual))
        solved += runs[-1][0] < math.inf
        if briefly and (2 * solved > len(seeds) or 2 * (len(runs) - solved) >= len(seeds)):
            break
    is_recovered = 2 * solved > len(seeds)
    ratios = [steps / usual for steps, _ in runs]
    median = "" if briefly else f"{statistics.median(ratios):.1f} times the steps, the median of "
    print(
        f"{'ok  ' if is_recovered else 'MISS'} {name}: {median}"
        f"{' '.join(f'{ratio:.1f}' for ratio in ratios)} ({time.process_time() - started:.1f} s)"
    )
    for repair in runs[0][1]:
        print(f"       {repair}", flush=True)
    return is_recovered


def typical(seeds, only):
    usual = vault().usual_steps()
    print(f"The correct model is optimal after {usual:,} steps")
    for name, (changes, options) in worlds.TYPICAL_MISTAKES.items():
        if re.search(only, name):
            recovers(vault(**options), name, worlds.Vault().model(**changes), usual, seeds)


def mechanical(seeds, only):
    make_mistakes((taxi, office, doorkey, craft), seeds, only)


def further(seeds, only):
    make_mistakes((post, chests, camp), seeds, only)


def make_mistakes(task_makers, seeds, only):
    outcomes = []
    for make_task in task_makers:
        task, domain = make_task(), make_task.__name__
        mistakes = {
            f"{domain}: {name}": model for name, model in worlds.single_mistakes(task.model)
        }
        if mistakes := {name: model for name, model in mistakes.items() if re.search(only, name)}:
            usual = task.usual_steps()
            print(f"{domain}: the correct model is optimal after {usual:,} steps")
            outcomes += [recovers(task, *each, usual, seeds, True) for each in mistakes.items()]
    print(f"Recovered from {sum(outcomes)} of {len(outcomes)} mistakes")


def correct_models():
    """Yield a name, a maker of the environment, its correct model, and the steps to run."""
    for name, options in (
        ("vault, slippery", {"slip": 0.4}),
        ("vault, a stiff lock", {"luck": 0.1, "slip": 0.1}),
        ("vault, large", {"width": 31, "height": 21}),
    ):
        make_env = functools.partial(worlds.Vault, **options)
        yield name, make_env, make_env().model(), 20_000
    for make_task, steps in ((taxi, 5000), (office, 5000), (doorkey, 20_000), (craft, 20_000)):
        task = make_task()
        yield make_task.__name__, task.make_env, task.model, steps
    for make_task in (post, chests, camp):
        yield make_task.__name__, make_task().make_env, make_task().model, 5000
    rainy = functools.partial(gymnasium.make, "Taxi-v4", is_rainy=True, fickle_passenger=True)
    yield "taxi, rain and a fickle passenger", rainy, taxi().model, 10_000
    yield "places", quality.worlds.Places, quality.worlds.Places.model(), 5000
    yield "rooms", quality.example("rooms").make_env, quality.example("rooms").model, 10_000


def correct(seeds, only):
    """A repair counts even if it is withdrawn later."""
    outcomes = []
    for name, make_env, model, steps in correct_models():
        for seed in seeds if re.search(only, name) else ():
            agent, repairs = planrl.PlanQ(make_env(), model, seed=seed), {}
            while agent.steps < steps:
                repairs |= dict.fromkeys(agent.learn(250).report().repairs)
            outcomes.append(bool(repairs))
            for repair in repairs:
                print(f"{name}, seed {seed}: {repair}", flush=True)
    print(f"A false repair in {sum(outcomes)} of {len(outcomes)} runs")


def main(arguments=()):
    parts = {part.__name__: part for part in (typical, mechanical, further, correct)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument(
        "--only", default="", help="a regular expression for the names of the cases"
    )
    options = parser.parse_args(arguments)
    parts[options.part](range(options.seeds), options.only)


if __name__ == "__main__":
    main(sys.argv[1:])
