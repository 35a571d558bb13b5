"""Scores PlanQ's default settings over 10 seeds, through `act` alone.

python benchmarks/planq_quality.py [--seeds N] [NAME ...]
"""

import argparse
import importlib
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.wrappers import TimeLimit

import planrl
from planrl.experiments.regions import RegionSetup

sys.path.insert(0, str(ROOT := Path(__file__).parents[1]))
worlds = importlib.import_module("benchmarks.planq_worlds")


@dataclass(frozen=True)
class Case:
    make_agent: Callable  # from a seed
    steps: int
    measure: str
    score: Callable  # of the agent

    def scores(self, seeds):
        return [self.score(self.make_agent(seed).learn(self.steps)) for seed in seeds]


def example(name):
    sys.path.insert(0, str(ROOT / "examples" / name))
    return importlib.import_module(name)


def episodes(agent, env, count, seed=10**6):
    """Return the return, length and `terminated` of each episode of a plain Gymnasium loop."""
    outcomes = np.zeros((count, 3))
    for number, outcome in enumerate(outcomes):
        observation, ended = env.reset(seed=None if number else seed)[0], False
        agent.reset()
        while not ended:
            observation, reward, terminated, truncated, _ = env.step(agent.act(observation))
            outcome += reward, 1, terminated
            ended = terminated or truncated
    return outcomes.T


def planq(make_env, model):
    return lambda seed: planrl.PlanQ(make_env(), model, seed=seed)


def exact(make_env, model, steps, horizon, scale=1.0):
    def score(agent):
        return worlds.expected_return(agent.env, horizon, agent.act) / scale

    return Case(planq(lambda: TimeLimit(make_env(), horizon), model), steps, "exact return", score)


def toll(forced=False, scale=1.0):
    env = worlds.toll_road(forced, scale)
    return exact(lambda: env, env.model(), 5000, 500, scale)


def toy_text(name, goal, steps, horizon, **options):
    model = worlds.reach_model(lambda state: state == goal)
    return exact(lambda: gymnasium.make(name, **options), model, steps, horizon)


def exact_taxi_return(agent):
    def policy(state):
        _, _, passenger, destination = agent.env.unwrapped.decode(state)
        return agent.act(state) if passenger != destination else 0

    return worlds.expected_return(agent.env, 200, policy)


def taxi(steps, rainy=False):
    make_agent = planq(lambda: gymnasium.make("Taxi-v4", is_rainy=rainy), example("taxi").model)
    return Case(make_agent, steps, "exact return", exact_taxi_return)


def places(terminates):
    def score(agent):
        env, extra = worlds.Places(), 0
        for seed in range(200):
            extra += episodes(agent, env, 1, seed)[1, 0] - env.fewest
        return extra / 200

    make_agent = planq(lambda: worlds.Places(terminates), worlds.Places.model())
    return Case(make_agent, 5000, "steps over the fewest", score)


def craft(layout=0, steps=30_000):
    fewest = worlds.Craft(layout).fewest_steps()
    make_agent = planq(lambda: worlds.Craft(layout), worlds.Craft.model())
    measure = f"steps over the fewest, {fewest}"
    return Case(make_agent, steps, measure, lambda a: episodes(a, a.env, 2)[1].max() - fewest)


def paid(make_env, model, steps, count, make_test=None):
    def score(agent):
        returns, _, _ = episodes(agent, (make_test or make_env)(), count)
        return np.mean(returns > 0)

    return Case(planq(make_env, model), steps, "share solved", score)


def signposted(level):
    return paid(lambda: worlds.Signposted(level), worlds.Signposted.model(), 5000, 50)


def doorkey(size):
    door = example("doorkey")
    return paid(door.make_env, door.model, 50_000, 200, lambda: door.make_env(size))


def office():
    def score(agent):
        returns, lengths, _ = episodes(agent, agent.env, 4)
        return np.sum(returns * (lengths == [15, 29, 29, 30]))

    errands = example("office")
    return Case(planq(errands.OfficeWorld, errands.model), 2000, "optimal errands of 4", score)


def rooms():
    house = example("rooms")
    make_agent = planq(house.make_env, house.model)
    return Case(make_agent, 30_000, "arrivals", lambda a: episodes(a, a.env, 200)[2].mean())


def regions(nr):
    setup = RegionSetup(nr)
    return Case(setup.make_agent, 2000, "optimality", lambda a: setup.optimality(a, a.seed))


CASES = {
    "grid-6": lambda: regions(6),
    "grid-40": lambda: regions(40),
    "grid-200": lambda: regions(200),
    "taxi": lambda: taxi(1500),
    "taxi-rain": lambda: taxi(20_000, rainy=True),
    "office": office,
    "toll": toll,
    "toll-forced": lambda: toll(forced=True),
    "toll-x1000": lambda: toll(scale=1000),
    "toll-x0.001": lambda: toll(scale=0.001),
    "cliff": lambda: toy_text("CliffWalking-v1", 47, 30_000, 500, is_slippery=True),
    "lake": lambda: toy_text("FrozenLake8x8-v1", 63, 100_000, 200),
    "places": lambda: places(terminates=True),
    "places-truncated": lambda: places(terminates=False),
    "lava": lambda: signposted("LavaCrossingS9N2"),
    "craft": craft,
    "rooms": rooms,
    "doorkey-8": lambda: doorkey(8),
    "doorkey-16": lambda: doorkey(16),
}


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(CASES))
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args(arguments)
    for name in options.names or CASES:
        case, started = CASES[name](), time.process_time()
        least, median, most = np.quantile(case.scores(range(options.seeds)), [0, 0.5, 1])
        print(
            f"{name:<17}{case.steps:>8,} steps  {case.measure}: {median:.4g} "
            f"({least:.4g} to {most:.4g})  {time.process_time() - started:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    main(sys.argv[1:])
