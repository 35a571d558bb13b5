"""Counts the problems that `planrl.plan` solves within a limit, beside a peer's recorded results.

    python benchmarks/planning_coverage.py FOLDER [--seconds 10]

FOLDER has a peer.csv with four columns: domain file, problem file, and the peer's cost (or, if the
column's name says so, plan length) and seconds, both empty where it failed. Times are CPU seconds
for reading, grounding and search. unified-planning validates each plan, if it can read the files.
"""

import argparse
import csv
import math
import signal
import statistics
import sys
import time
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from numba.core import event
from planning import Case, is_valid, name_of

import planrl
from planrl.planning import Solution


class Result(NamedTuple):
    cost: float
    seconds: float


def solve(case: Case, limit: float) -> tuple[Solution | None, float]:
    """Plan within `limit` CPU seconds, and again if any of them went to compiling."""

    def stop(*_: object) -> None:
        if not compiling.buffer:
            raise planrl.LimitError

    signal.signal(signal.SIGPROF, stop)
    start = time.process_time()
    with event.install_recorder("numba:compile") as compiling:
        signal.setitimer(signal.ITIMER_PROF, limit)
        try:
            solution = planrl.plan(case.domain, case.problem, time_limit=10 * limit)
        except (planrl.LimitError, planrl.UnsolvableError):
            solution = None
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    return solve(case, limit) if compiling.buffer else (solution, time.process_time() - start)


def verdict(case: Case, solution: Solution) -> str:
    try:
        return "valid" if is_valid(case, solution) else "INVALID"
    except Exception:  # Its reader fails in many ways, on derived predicates among others.
        return "unchecked"


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=float, default=10)
    parser.add_argument("--no-validation", action="store_true", help="it takes many minutes")
    options = parser.parse_args(arguments)
    warnings.simplefilter("ignore")
    with (options.folder / "peer.csv").open(newline="") as file:
        header, *rows = csv.reader(file)
    verdicts, pairs = [], []
    for domain, problem, *theirs in rows:
        case = Case(options.folder / domain, options.folder / problem)
        solution, seconds = solve(case, options.seconds)
        cost = math.nan
        if solution:
            cost = len(solution.steps) if "length" in header[2] else solution.cost
            verdicts.append("unchecked" if options.no_validation else verdict(case, solution))
            if theirs[0]:
                pairs.append((Result(cost, seconds), Result(*map(float, theirs))))
        outcome = verdicts[-1] if solution else "unsolved"
        print(
            f"{name_of(case):36}{cost:>10g}{seconds:7.2f} s {outcome:10} peer:", *theirs, flush=True
        )
    print(f"Solved: {len(verdicts)} of {len(rows)}; the peer, {sum(bool(row[2]) for row in rows)}")
    print(", ".join(f"{verdicts.count(name)} {name}" for name in sorted(set(verdicts))))
    for index, field in enumerate(Result._fields if pairs else ()):
        ratio = statistics.geometric_mean(ours[index] / peer[index] for ours, peer in pairs)
        print(f"Our {field} over the peer's, in geometric mean where both succeed: {ratio:.3f}")


if __name__ == "__main__":
    main(sys.argv[1:])
