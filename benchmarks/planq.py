"""Times `planrl planq` on the thesis' grids, with first-run compiling, memory and the slowest plan.

python benchmarks/planq.py
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
COMMANDS = [
    "--nr 40",
    "--nr 70",
    "--nr 1000",
    "--nr 70 --encoding adjacency",
    "--nr 40 --classic --steps 100000 --planner greedy",
    "--nr 40 --classic --steps 100000 --planner graphplan",
    "--nr 40 --classic --steps 100000 --planner pyperplan",
    "--nr 40 --steps 100000",
]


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
    for options in COMMANDS:
        runs = [run(f"planq --json {options}") for _ in range(3)]
        output, seconds, megabytes = sorted(runs, key=lambda each: each[1])[1]
        slowest = statistics.median(json.loads(each[0])["slowest_plan_seconds"] for each in runs)
        print(
            f"  planq {options:<53}{seconds:5.2f} s {megabytes:4.0f} MB   optimality "
            f"{json.loads(output)['optimality']:.3f}   slowest plan {slowest * 1e3:.2f} ms"
        )


def main(arguments=()):
    argparse.ArgumentParser(description=__doc__).parse_args(arguments)
    whole_processes()


if __name__ == "__main__":
    main(sys.argv[1:])
