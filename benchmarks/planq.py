"""Times PlanQ and HSMQ through each interface, with start-up, first-run compiling and memory.

    python benchmarks/planq.py [--quality]

--quality instead scores the default settings on the region grid and the examples, over 10 seeds.
"""

import argparse
import importlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np

import planrl
from planrl.experiments.regions import RegionSetup

ROOT = Path(__file__).parents[1]
SEEDS = range(10)
COMMANDS = [
    "--nr 40",
    "--nr 70",
    "--nr 1000",
    "--nr 70 --encoding adjacency",
    "--nr 40 --classic --steps 100000 --planner greedy",
    "--nr 40 --classic --steps 100000 --planner graphplan",
    "--nr 40 --classic --steps 100000 --planner pyperplan",
    "--nr 40 --steps 1000000",
    "--nr 40 --steps 10000000",
]


def example(name):
    sys.path.insert(0, str(ROOT / "examples" / name))
    return importlib.import_module(name)


def run(arguments, **environment):
    """Return a command's output, its seconds by the clock, and its peak memory in MB."""
    started = time.perf_counter()
    command = [sys.executable, ROOT / "cli.py", *arguments.split()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment) as process:
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    return output, time.perf_counter() - started, usage.ru_maxrss / 1024


def whole_processes():
    print("Whole processes, median of 3")
    with tempfile.TemporaryDirectory() as cold:
        print(
            f"  first run of planq --nr 40  {run('planq --nr 40', NUMBA_CACHE_DIR=cold)[1]:.1f} s"
        )
    print(f"  --help  {statistics.median(run('--help')[1] for _ in range(3)):.2f} s")
    for options in COMMANDS:
        runs = [run(f"planq --json {options}") for _ in range(3)]
        output, seconds, megabytes = sorted(runs, key=lambda each: each[1])[1]
        slowest = statistics.median(json.loads(each[0])["slowest_plan_seconds"] for each in runs)
        print(
            f"  planq {options:<53}{seconds:5.2f} s {megabytes:4.0f} MB   optimality "
            f"{json.loads(output)['optimality']:.3f}   slowest plan {slowest * 1e3:.2f} ms"
        )


def microseconds_a_step(advance, steps):
    advance(1)
    started = time.process_time()
    advance(steps)
    return (time.process_time() - started) / steps * 1e6


def step_rates():
    print("Million steps a second on the region grid, at nr = 6 and 40")
    for name, options in [
        ("PlanQ", {}),
        ("classic", {"classic": True}),
        ("HSMQ", {"agent": "hsmq"}),
    ]:
        agents = [RegionSetup(nr, **options).make_agent(0) for nr in (6, 40)]
        print(f"  {name:<9}", *(f"{1 / microseconds_a_step(a.learn, 10**6):5.1f}" for a in agents))

    def step_alone(steps):
        for step in range(steps):
            if any(env.step(step % 4)[2:4]):
                env.reset()

    env, model = gymnasium.make("Taxi-v4"), example("taxi").model
    env.reset(seed=0)
    print("Microseconds a step on Gymnasium's Taxi, with a Python model")
    print(f"  env.step alone  {microseconds_a_step(step_alone, 50_000):.1f}")
    for kind in (planrl.PlanQ, planrl.HSMQ):
        agent = kind(env, model, seed=0)
        print(f"  {kind.__name__:<16}{microseconds_a_step(agent.learn, 50_000):.1f}")


def report(title, figures):
    least, median, most = np.quantile(list(figures), [0, 0.5, 1])
    print(f"  {title:<48}median {median:.4g}, from {least:.4g} to {most:.4g}")


def exact_taxi_return(agent):
    """The greedy policy's mean return over all 300 starts, from Gymnasium's transition table."""
    env = agent.env.unwrapped
    onward, rewards = np.zeros((500, 500)), np.zeros(500)
    for state in range(500):
        _, _, passenger, destination = env.decode(state)
        outcomes = env.P[state][agent.act(state)] if passenger != destination else []
        for chance, after, reward, done in outcomes:
            rewards[state] += chance * reward
            onward[state, after] += chance * (not done)
    values = np.zeros(500)
    for _ in range(200):
        values = rewards + onward @ values
    return env.initial_state_distrib @ values


def trained(make_env, model, steps):
    return [planrl.PlanQ(make_env(), model, seed=seed).learn(steps) for seed in SEEDS]


def quality():
    print("PlanQ with default settings, over 10 seeds")
    for nr in (6, 40, 200):
        setup = RegionSetup(nr)
        scores = (setup.optimality(setup.make_agent(seed).learn(2000), seed) for seed in SEEDS)
        report(f"region grid, nr={nr}, 2,000 steps: optimality", scores)
    taxi, office, doorkey, rooms = map(example, ["taxi", "office", "doorkey", "rooms"])
    for rainy, steps in [(False, 1500), (False, 3000), (True, 20_000)]:
        agents = trained(
            lambda rainy=rainy: gymnasium.make("Taxi-v4", is_rainy=rainy), taxi.model, steps
        )
        report(
            f"Taxi{' in the rain' * rainy}, {steps:,} steps: return", map(exact_taxi_return, agents)
        )
    for steps in (2000, 8000):
        played = [
            planrl.evaluate(a, episodes=4) for a in trained(office.OfficeWorld, office.model, steps)
        ]
        optimal = (int(sum(each.returns * (each.lengths == [15, 29, 29, 30]))) for each in played)
        report(f"Office World, {steps:,} steps: optimal errands", optimal)
    agents = trained(doorkey.make_env, doorkey.model, 50_000)
    for size in (8, 16):
        played = (
            planrl.evaluate(a, doorkey.make_env(size), episodes=200, seed=10**6) for a in agents
        )
        report(
            f"DoorKey {size}x{size}, 50,000 steps on 8x8: solved",
            (p.terminated.mean() for p in played),
        )
    played = (
        planrl.evaluate(a, episodes=200) for a in trained(rooms.make_env, rooms.model, 30_000)
    )
    report("continuous rooms, 30,000 steps: arrivals", (each.terminated.mean() for each in played))


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quality", action="store_true")
    if parser.parse_args(arguments).quality:
        quality()
    else:
        whole_processes()
        step_rates()


if __name__ == "__main__":
    main(sys.argv[1:])
