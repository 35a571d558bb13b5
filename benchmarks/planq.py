"""Times PlanQ and HSMQ through each interface, with start-up, first-run compiling and memory.

python benchmarks/planq.py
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

import planrl
from planrl.experiments.regions import RegionSetup

ROOT = Path(__file__).parents[1]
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


def main(arguments=()):
    argparse.ArgumentParser(description=__doc__).parse_args(arguments)
    whole_processes()
    step_rates()


if __name__ == "__main__":
    main(sys.argv[1:])
