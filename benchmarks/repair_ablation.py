"""Varies each of repair's constants in turn, on the benchmark's further tasks and correct models.

python benchmarks/repair_ablation.py [--seeds N] [--only PATTERN]
"""

import argparse
import contextlib
import importlib
import math
import re
import statistics
import sys
from pathlib import Path
from unittest import mock

sys.path.insert(0, str(Path(__file__).parents[1]))
repair = importlib.import_module("benchmarks.repair")

# The constant, its other value, and whether that is less cautious, so that false repairs may come.
VARIANTS = (
    ("", None, True),
    ("MARGIN_BITS", 0.0, True),
    ("MARGIN_BITS", 10.0, False),
    ("LEAST_FAILURES", 2, True),
    ("LEAST_FAILURES", 12, False),
    ("_CASES_PER_EXCEPTION", 10**9, False),
    ("_USED_UP_BITS", 0.0, False),
    ("_ENOUGH_TRIES", math.inf, False),
    ("_NEEDED_WEIGHT", 1.0, False),
    ("_IDLE_WEIGHT", 25.0, False),
    ("_MOST_CREDIT", 128, False),
)


@contextlib.contextmanager
def changed(constant, value):
    modules = [module for name, module in sys.modules.items() if ".planq.repair." in name]
    with contextlib.ExitStack() as patches:
        for module in [module for module in modules if hasattr(module, constant)]:
            patches.enter_context(mock.patch.object(module, constant, value))
        yield


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--only", default="", help="a regular expression for the constants' names")
    options = parser.parse_args(arguments)
    seeds, cases = range(options.seeds), []
    for task in (repair.post(), repair.chests(), repair.camp()):
        usual = task.usual_steps()
        cases += [(task, model, usual) for _, model in repair.worlds.single_mistakes(task.model)]
    for constant, value, is_bolder in VARIANTS:
        if not re.search(options.only, constant):
            continue
        with changed(constant, value):
            ratios = [
                task.steps_to_optimal(model, seed, repair.BUDGET * usual)[0] / usual
                for task, model, usual in cases
                for seed in seeds
            ]
            mean = statistics.mean(min(ratio, repair.BUDGET) for ratio in ratios)
            name = f"{constant} = {value}" if constant else "the defaults"
            print(f"{name}: {ratios.count(math.inf)} of {len(ratios)} runs miss, mean {mean:.2f}")
            if is_bolder:
                repair.correct(seeds[:1], "")


if __name__ == "__main__":
    main(sys.argv[1:])
