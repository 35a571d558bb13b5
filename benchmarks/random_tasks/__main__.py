"""Scores PlanQ's default settings on random tasks, against value iteration.

    python -m benchmarks.random_tasks
    python -m benchmarks.random_tasks --families rooms --skills view --first 7 --count 1 --json
    python -m benchmarks.random_tasks --steps 10000 100000
    python -m benchmarks.random_tasks --families courier workshop places --count 60

The gap is a policy's excess cost as a share of the optimal cost. A task is named
family/skill/number. CPU seconds cover learning and scoring at all the budgets, and any compiling.
"""

import argparse
import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
from benchmarks.random_tasks.families import DEFAULT_FAMILIES, FAMILIES
from benchmarks.random_tasks.scoring import numbered_tasks, score
from benchmarks.random_tasks.summary import summary_lines

SKILLS = list(dict.fromkeys(skill for family in FAMILIES.values() for skill in family.skills))


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    defaults = [family.family for family in DEFAULT_FAMILIES]
    parser.add_argument("--families", nargs="+", choices=list(FAMILIES), default=defaults)
    parser.add_argument("--skills", nargs="+", choices=SKILLS, default=SKILLS)
    parser.add_argument("--first", type=int, default=0, help="the first task number of each row")
    parser.add_argument("--count", type=int, default=400, help="tasks in all, spread over the rows")
    parser.add_argument("--steps", type=int, nargs="+", default=[10_000], help="budgets to score")
    parser.add_argument("--json", action="store_true", help="print a line as each task ends")
    options = parser.parse_args(arguments)
    if options.first < 0 or options.count < 1 or min(options.steps) < 0:
        parser.error("--count must be at least 1, and --first and --steps at least 0")
    rows = [
        (family, skill)
        for name, family in FAMILIES.items()
        for skill in family.skills
        if name in options.families and skill in options.skills
    ]
    if not rows:
        parser.error("none of these families has any of these skills")

    budgets, results = sorted(set(options.steps)), []
    each, extra = divmod(options.count, len(rows))
    for row, (family, skill) in enumerate(rows):
        for number, task in numbered_tasks(family, options.first, each + (row < extra)):
            results.append(score(task, number, skill, budgets))
            if options.json:
                print(json.dumps({"steps": budgets, **asdict(results[-1])}), flush=True)
    if not options.json:
        print("\n".join(summary_lines(results, budgets)).rstrip())


if __name__ == "__main__":
    main(sys.argv[1:])
