"""Scores the defaults of Sarsa and QLearning, after one call of `learn` and after 100."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass

import gymnasium
import learner_tasks as tasks

import planrl
import planrl.envs

PIECES = 100


@dataclass
class Trial:
    learner: type
    make: Callable  # takes an offset, if there are `offsets`
    episodes: int = 100
    steps: int = 200_000
    seeds: int = 10
    offsets: tuple = ()
    endless: bool = False


def registered(learner, name, **settings):
    return name, Trial(learner, lambda: gymnasium.make(name), **settings)


def table(name, **options):
    def make():
        return planrl.compile_table(gymnasium.make(name, **options))

    return " ".join([name, *options]), Trial(planrl.QLearning, make, episodes=10_000)


TRIALS = dict(
    [
        table("Taxi-v4"),
        table("FrozenLake-v1"),
        table("FrozenLake8x8-v1"),
        table("CliffWalking-v1"),
        table("CliffWalkingSlippery-v1"),
        registered(planrl.QLearning, "Blackjack-v1", episodes=20_000, seeds=3),
        ("inventory", Trial(planrl.QLearning, tasks.inventory, offsets=(100, -100), endless=True)),
        table("Taxi-v4", is_rainy=True),
        ("machines", Trial(planrl.QLearning, tasks.machines, offsets=(100, -100), endless=True)),
        ("queues", Trial(planrl.QLearning, tasks.queues, offsets=(100, -100), endless=True)),
        registered(planrl.Sarsa, "MountainCar-v0", seeds=3),
        registered(planrl.Sarsa, "CartPole-v1", episodes=20, seeds=3),
        registered(planrl.Sarsa, "Acrobot-v1", seeds=3),
        ("wide_cart_pole", Trial(planrl.Sarsa, tasks.wide_cart_pole, 20, 50_000, seeds=3)),
        ("continuous_car", Trial(planrl.Sarsa, tasks.continuous_car, seeds=3)),
        ("pendulum", Trial(planrl.Sarsa, tasks.pendulum, seeds=3, offsets=(100, -100))),
        ("battery", Trial(planrl.Sarsa, tasks.battery, 2000, offsets=(100, -100))),
        registered(planrl.Sarsa, "planrl/GridHigh-v0", episodes=10, steps=2_000_000, seeds=5),
        registered(planrl.Sarsa, "LunarLander-v3", steps=1_000_000, seeds=3),
        ("thermostat", Trial(planrl.Sarsa, tasks.thermostat, 1000, offsets=(100, -100))),
        ("puddles", Trial(planrl.Sarsa, tasks.puddles, 1000)),
        ("docking", Trial(planrl.Sarsa, tasks.docking, 1000)),
    ]
)


def score(trial, seed, pieces, *offset):
    """Return the mean greedy return without the offset or, in an endless task, that of a step."""
    agent = trial.learner(trial.make(*offset), seed)
    for _ in range(pieces):
        agent.learn(trial.steps // pieces)
    if trial.endless:
        return planrl.evaluate(agent, trial.make(), 1, max_steps=200_000).mean_return / 200_000
    return planrl.evaluate(agent, trial.make(), trial.episodes).mean_return


def quality(names):
    print("Median over the seeds (worst)")
    for name in names or TRIALS:
        trial = TRIALS[name]
        columns = {"one call": [1], f"{PIECES} calls": [PIECES]}
        columns |= {f"offset {offset:+}": [1, offset] for offset in trial.offsets}
        print(f"  {name:<25}", end="")
        try:
            for title, arguments in columns.items():
                scores = [score(trial, seed, *arguments) for seed in range(trial.seeds)]
                print(f"{title} {statistics.median(scores):.4g} ({min(scores):.4g})", end="   ")
        except gymnasium.error.DependencyNotInstalled as error:
            print(f"skipped: {error}", end="")
        print(flush=True)
