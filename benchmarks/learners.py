"""Times Sarsa and QLearning beside C, JAX and NumPy.

    python benchmarks/learners.py [--quality [TASK ...]]

Times are CPU time: the best of three rounds, or for short jobs five, in which the learners take
turns. JAX and gcc are optional. --quality instead scores the default settings on the tasks of
learner_quality.py.
"""

import argparse
import functools
import importlib.util
import shutil
import statistics
import tempfile
import time

import gymnasium
import learner_peers as peers
import numpy as np
from learner_quality import TRIALS, quality

import planrl
from planrl.agents.tasks import TASKS

C_RUNS = {"mountain-car": 100, "pole": 40, "acrobot": 100}
CLASSIC_CONTROL = ["MountainCar-v0", "CartPole-v1", "Acrobot-v1"]


def seconds(work, *arguments):
    started = time.process_time()
    work(*arguments)
    return time.process_time() - started


def best_of_each(*timings):
    """Take turns, so that a busy spell on the machine slows all alike."""
    return np.min([[timing() for timing in timings] for _ in range(5)], axis=0)


def run_task(name, steps, runs):
    """Return steps a second and the mean greedy episode, as sarsa.c does."""
    task, total, lengths = TASKS[name], 0.0, []
    env = task.env()
    task.agent(0, env=env).learn(1)
    for seed in range(runs):
        agent = task.agent(seed, env=env)
        total += seconds(agent.learn, steps)
        lengths.append(planrl.evaluate(agent, episodes=1).mean_length)
    return steps * runs / total, statistics.mean(lengths)


def beside_c():
    print("SARSA(lambda), million steps a second (mean greedy episode)")
    ratios = []
    for name, task in TASKS.items():
        runs = C_RUNS.get(name, 3)
        with tempfile.TemporaryDirectory() as folder:
            learners = [functools.partial(run_task, name)]
            if name in C_RUNS and shutil.which("gcc"):
                learners.append(peers.build_sarsa_c(name, folder))
            rounds = [[learn(task.steps, runs) for learn in learners] for _ in range(3)]
        (speed, length), *others = map(max, zip(*rounds, strict=True))
        line = f"  {name:<14}planrl {speed / 1e6:5.1f} ({length:,.1f})"
        for c_speed, c_length in others:
            ratios.append(speed / c_speed)
            line += f"   sarsa.c {c_speed / 1e6:5.1f} ({c_length:,.1f})   {ratios[-1]:.2f}x"
            line += f"   by round: {', '.join(f'{ours[0] / c[0]:.2f}' for ours, c in rounds)}"
        print(line)
    if ratios:
        print(f"  geometric mean {statistics.geometric_mean(ratios):.2f}x")
    else:
        print("  sarsa.c skipped: gcc is not installed")


def beside_jax():
    print("Q-learning on Taxi's table, million steps a second")
    env = planrl.compile_table(gymnasium.make("Taxi-v4"))
    for steps in 1_000_000, 10_000_000:
        print(f"  {steps:>10,} steps  {time_taxi(env, steps)}")


def time_taxi(env, steps):
    def ours():
        return seconds(planrl.QLearning(env, 0, **peers.TAXI_RATES).learn, steps)

    if not importlib.util.find_spec("jax"):
        return f"planrl {steps / best_of_each(ours)[0] / 1e6:.1f}   JAX skipped: not installed"
    draw, learn = peers.prepare_jax_taxi(steps)
    own, drawing, scanning = best_of_each(
        ours, lambda: seconds(draw), lambda: seconds(learn, draw())
    )
    whole = drawing + scanning
    return (
        f"planrl {steps / own / 1e6:.1f}   JAX {steps / whole / 1e6:.1f}   {whole / own:.2f}x   "
        f"(its scan alone, given its random numbers: {steps / scanning / 1e6:.1f}, "
        f"{scanning / own:.2f}x)"
    )


class Tape(gymnasium.Wrapper):
    """Records a run, to play it again with no learner."""

    def __init__(self, env):
        super().__init__(env)
        self.episodes = []

    def reset(self, *, seed=None, options=None):
        self.episodes.append((seed, []))
        return super().reset(seed=seed)

    def step(self, action):
        self.episodes[-1][1].append(action)
        return super().step(action)

    def replay(self):
        for seed, actions in self.episodes:
            self.env.reset(seed=seed)
            for action in actions:
                self.env.step(action)


def on_python_environments(steps=30_000):
    print("Python environments, microseconds a step")
    loops = {"MountainCar-v0": peers.numpy_mountain_car, "Taxi-v4": peers.numpy_taxi}
    for name in [*CLASSIC_CONTROL, "Taxi-v4", "FrozenLake-v1", "Blackjack-v1"]:
        learner = planrl.Sarsa if name in CLASSIC_CONTROL else planrl.QLearning
        ours, bare = time_with_and_without(learner, name, steps) / steps * 1e6
        line = f"  {name:<16}{learner.__name__:<10}{ours:5.1f}   the environment alone {bare:5.1f}"
        line += f"   overhead {ours / bare - 1:4.0%}"
        if name in loops:
            line += f"   NumPy loop {seconds(loops[name], steps) / steps * 1e6:.1f}"
        print(line)


def time_with_and_without(learner, name, steps):
    tape = learner(Tape(gymnasium.make(name)), 0).learn(steps).env
    return best_of_each(
        lambda: seconds(learner(gymnasium.make(name), 0).learn, steps),
        lambda: seconds(tape.replay),
    )


def main():
    beside_c()
    beside_jax()
    on_python_environments()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quality", nargs="*", choices=TRIALS, metavar="TASK")
    names = parser.parse_args().quality
    main() if names is None else quality(names)
