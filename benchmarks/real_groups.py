"""Times two real agents beside one, by the clock.

    python benchmarks/real_groups.py [short_run] [grid_high] [python_simulator]

It needs two idle cores, and the mpi extra for the MPI rows. All three take about four minutes.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import gymnasium

import planrl

CLI = [sys.executable, str(Path(__file__).parents[1] / "cli.py")]
MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent) or shutil.which("mpiexec")

ROUNDS = 5

# The launcher, and the options.
ONE_AGENT = (), "--agents 1"
PAIRS = {"threads": ((), "--agents 2 --transport threads")}
if MPIEXEC:
    PAIRS["mpi"] = (MPIEXEC, "-n", "2"), ""


def printed(command, launcher, options):
    line = [*launcher, *CLI, *f"{command} {options} --processes 1 --json".split()]
    return json.loads(subprocess.run(line, check=True, stdout=subprocess.PIPE).stdout)


def short_run():
    print("Mountain Car, 90,000 steps each, 100 runs")
    for name, setup in {"one agent": ONE_AGENT, **PAIRS}.items():
        found = printed("parallel --method async --runs 100", *setup)
        low, high = found["confidence_interval"]
        print(
            f"  {name:9} episode {found['mean_episode_length']:.1f} ({low:.1f} to {high:.1f}), "
            f"{found['learn_seconds'] * 1e3:.1f} ms, {found['communication_share']:.0%} of it "
            "exchanging or waiting"
        )


def grid_high():
    """A search is quick beside the changes in a shared host's load, so the rivals take turns."""
    print(f"grid-high: the least time to the target, over 9 runs, in {ROUNDS} rounds")
    search, setups = (
        "budget --domain grid-high --seconds 1 --runs 9",
        {"one agent": ONE_AGENT, **PAIRS},
    )
    rounds = [
        {name: printed(search, *setup)["seconds"] for name, setup in setups.items()}
        for _ in range(ROUNDS)
    ]
    alone = statistics.median(each["one agent"] for each in rounds)
    for name in setups:
        times = [each[name] for each in rounds]
        median = statistics.median(times)
        print(
            f"  {name:9} {median * 1e3:.0f} ms ({min(times) * 1e3:.0f} to {max(times) * 1e3:.0f}), "
            f"{alone / median:.2f} times sooner"
        )


class Slow(gymnasium.Wrapper):
    """Taxi, as a simulator that takes 200 us of CPU a step."""

    def __init__(self):
        super().__init__(gymnasium.make("Taxi-v4"))

    def step(self, action):
        until = time.thread_time() + 200e-6
        while time.thread_time() < until:
            sum(range(200))
        return super().step(action)


def python_simulator():
    """One agent is stopped while its return still climbs steeply, so a small lead shows."""
    print("A Python simulator at 200 us a step: medians of 5 runs")
    taxi = planrl.compile_table(gymnasium.make("Taxi-v4"))
    for agents, sooner in [(1, 1.0), (2, 1.6), (2, 1.8)]:
        seconds, rates, returns = 5 / sooner, [], []
        for seed in range(5):
            training = planrl.train_group(
                lambda rank, seed=seed: planrl.QLearning(Slow(), seed, rank=rank),
                seconds=seconds,
                agents=agents,
            )
            rates.append(agents * training.steps / training.seconds)
            returns.append(planrl.evaluate(training.agent, taxi, episodes=500).mean_return)
        print(
            f"  {agents} for 5 s / {sooner}: {statistics.median(rates):,.0f} steps a second in "
            f"all, return {statistics.median(returns):.0f}"
        )


def main(*names):
    parts = {part.__name__: part for part in (short_run, grid_high, python_simulator)}
    for name in names or parts:
        parts[name]()
    print(f"Load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
