"""Varies the thresholds by which variables are selected, on tasks of planq_selection.py.

python benchmarks/planq_selection_ablation.py [--seeds N] [CONSTANT ...]

A figure is the geometric mean of the steps needed, where a run that fails counts as 16,000.
"""

import argparse
import dataclasses
import importlib
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
selection = importlib.import_module("benchmarks.planq_selection")

# By module and name within `skills/select`.
VARIANTS = {
    "choice._MIN_SUCCESSES": (1, 64),
    "choice.MAX_PROBES": (0,),
    "control._CHANGES_PER_ODDS": (1, 64),
    "control._MIN_ODDS": (0.001,),
    "control._FEW_CHANGES": (1, 64),
    "control._FEW_PLACES": (0, 8),
    "search._MAX_LIKELY_ODDS": (3.0, 1e6),
    "search._UNLIKELY_ODDS": (3.0, 1e6),
    "search._MAX_PAIRED": (0,),
    "schedule._GROWTH_AFTER_CONFLICT": (1.0,),
}
TASKS = "lever", "key", "slippery-key", "gate", "two-lights", "kitchen", "taxi+3"
MAX_STEPS, STEPS_OF_A_FAILURE = 8000, 16_000


def mean_steps(name, seeds):
    case = dataclasses.replace(selection.CASES[name], most_steps=MAX_STEPS)
    steps = [min(case.run(seed, True)[0], STEPS_OF_A_FAILURE) for seed in range(seeds)]
    return np.exp(np.log(steps).mean())


def print_row(title, seeds):
    started = time.process_time()
    figures = " | ".join(f"{mean_steps(name, seeds).round(-1):,.0f}" for name in TASKS)
    print(f"| {title} | {figures} | {time.process_time() - started:.0f} |", flush=True)


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("constants", nargs="*", metavar="CONSTANT", help=", ".join(VARIANTS))
    parser.add_argument("--seeds", type=int, default=4)
    options = parser.parse_args(arguments)
    mean_steps(TASKS[0], 1)  # So that no row pays for compiling.
    print(f"| Setting | {' | '.join(TASKS)} | Seconds |\n|{'---|' * (len(TASKS) + 2)}")
    print_row("the defaults", options.seeds)
    for name in options.constants or VARIANTS:
        for value in VARIANTS[name]:
            with mock.patch(f"planrl.agents.planq.skills.select.{name}", value):
                print_row(f"`{name}` {value:g}", options.seeds)


if __name__ == "__main__":
    main(sys.argv[1:])
