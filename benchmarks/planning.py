"""Times `planrl.plan` beside pyperplan and Fast Downward, and has unified-planning check each plan.

    python benchmarks/planning.py [FOLDER] [--optimal]

FOLDER has an expected.csv with the columns domain_file, problem_file and optimal_cost. Without it,
problems are generated. Fast Downward is left out unless `up-fast-downward` is installed.
"""

import argparse
import csv
import importlib.util
import itertools
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import planrl
from planrl.planning import Solution, Text, ground, read

LIMIT_SECONDS = 60

PLANRL = "from planrl.commands import main; main()"
PYPERPLAN = """
import sys, time
from pyperplan.planner import HEURISTICS, SEARCHES, search_plan
start = time.perf_counter()
assert search_plan(*sys.argv[1:], SEARCHES["gbf"], HEURISTICS["hff"]) is not None
print(time.perf_counter() - start)
"""

BLOCKS = """(define (domain d)
  (:predicates (on ?x ?y) (down ?x) (clear ?x) (free) (held ?x))
  (:action lift :parameters (?x) :precondition (and (clear ?x) (down ?x) (free))
    :effect (and (held ?x) (not (down ?x)) (not (clear ?x)) (not (free))))
  (:action drop :parameters (?x) :precondition (held ?x)
    :effect (and (down ?x) (clear ?x) (free) (not (held ?x))))
  (:action stack :parameters (?x ?y) :precondition (and (held ?x) (clear ?y))
    :effect (and (on ?x ?y) (clear ?x) (free) (not (held ?x)) (not (clear ?y))))
  (:action unstack :parameters (?x ?y) :precondition (and (on ?x ?y) (clear ?x) (free))
    :effect (and (held ?x) (clear ?y) (not (on ?x ?y)) (not (clear ?x)) (not (free)))))"""

COURIER = """(define (domain d)
  (:predicates (van ?p) (road ?p ?q) (waits ?x ?p) (aboard ?x))
  (:action drive :parameters (?p ?q) :precondition (and (van ?p) (road ?p ?q))
    :effect (and (van ?q) (not (van ?p))))
  (:action load :parameters (?x ?p) :precondition (and (van ?p) (waits ?x ?p))
    :effect (and (aboard ?x) (not (waits ?x ?p))))
  (:action unload :parameters (?x ?p) :precondition (and (van ?p) (aboard ?x))
    :effect (and (waits ?x ?p) (not (aboard ?x)))))"""

FUELLED_COURIER = """(define (domain d)
  (:predicates (van ?p) (road ?p ?q) (waits ?x ?p) (aboard ?x) (pump ?p)) (:functions (fuel) (tank))
  (:action drive :parameters (?p ?q) :precondition (and (van ?p) (road ?p ?q) (>= (fuel) 1))
    :effect (and (van ?q) (not (van ?p)) (decrease (fuel) 1)))
  (:action fill :parameters (?p) :precondition (and (van ?p) (pump ?p))
    :effect (assign (fuel) (tank)))
  """ + COURIER[COURIER.index("(:action load") :]


class Case(NamedTuple):
    domain: Path
    problem: Path
    optimal_cost: float | None = None


class Timing(NamedTuple):
    """Seconds of reading, grounding and search, and seconds for the whole process."""

    planning: float
    process: float


def problem_text(objects: Iterable[str], initial: Iterable[str], goal: Iterable[str]) -> str:
    return (
        f"(define (problem p) (:domain d) (:objects {' '.join(objects)})\n"
        f"(:init {' '.join(initial)})\n(:goal (and {' '.join(goal)})))"
    )


def blocks(count: int) -> str:
    """Turn one random tower into another."""
    names, rng = [f"b{index}" for index in range(count)], random.Random(count)
    start, end = rng.sample(names, count), rng.sample(names, count)
    before, after = ([f"(on {a} {b})" for a, b in itertools.pairwise(t)] for t in (start, end))
    return problem_text(names, [*before, f"(free) (clear {start[0]}) (down {start[-1]})"], after)


def courier(place_count: int, parcel_count: int, fuel: int = 0) -> str:
    """Carry parcels between random places on a one-way ring road, with a pump every `fuel`."""
    places, rng = [f"p{index}" for index in range(place_count)], random.Random(place_count)
    parcels = [f"x{index}" for index in range(parcel_count)]
    roads = [f"(road {a} {b})" for a, b in itertools.pairwise([*places, places[0]])]
    before, after = ([f"(waits {x} {rng.choice(places)})" for x in parcels] for _ in range(2))
    if fuel:
        before += [f"(= (fuel) 0) (= (tank) {fuel})", *(f"(pump {p})" for p in places[::fuel])]
    return problem_text(places + parcels, ["(van p0)", *roads, *before], after)


def generated_cases(folder: Path) -> list[Case]:
    problems = {f"blocks-{count}": (BLOCKS, blocks(count)) for count in (6, 9, 12)}
    problems |= {f"courier-{n}": (COURIER, courier(2 * n, n)) for n in (4, 12, 24)}
    cases = [Case(folder / f"{name}-domain.pddl", folder / f"{name}.pddl") for name in problems]
    for case, (domain, problem) in zip(cases, problems.values(), strict=True):
        case.domain.write_text(domain)
        case.problem.write_text(problem)
    return cases


def listed_cases(folder: Path) -> list[Case]:
    with (folder / "expected.csv").open(newline="") as file:
        return [
            Case(
                folder / row["domain_file"],
                folder / row["problem_file"],
                float(row["optimal_cost"]) if row["optimal_cost"] else None,
            )
            for row in csv.DictReader(file)
        ]


def is_valid(case: Case, solution: Solution) -> bool:
    from unified_planning.engines.plan_validator import SequentialPlanValidator
    from unified_planning.io import PDDLReader

    # Its reader takes neither `either` nor a variable repeated in a declaration; no action changes.
    head, keyword, actions = case.domain.read_text().partition("(:action")
    head = re.sub(r"(\?\w+) \1\b", r"\1 \1-2", re.sub(r"\(either[^)]*\)", "object", head))
    with warnings.catch_warnings(action="ignore"):
        problem = PDDLReader().parse_problem_string(
            head + keyword + actions, case.problem.read_text()
        )
        validator = SequentialPlanValidator()
        validator.skip_checks = True
        result = validator.validate(problem, solution.to_unified_planning(problem))
    return bool(result.status.name == "VALID")


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(*arguments, **options), time.perf_counter() - start


def run(command: Sequence[str | Path], case: Case, pattern: str) -> Timing | None:
    """Run a planner, and add up the seconds that `pattern` finds in its output."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, *command, case.domain, case.problem]
        options = {"cwd": folder, "capture_output": True, "text": True, "timeout": LIMIT_SECONDS}
        try:
            result, seconds = timed(subprocess.run, command, check=True, **options)
        except subprocess.SubprocessError:
            return None
    return Timing(sum(map(float, re.findall(pattern, result.stdout))), seconds)


def fast_downward(case: Case) -> Timing | None:
    package = importlib.util.find_spec("up_fast_downward")
    if not (package and package.origin):
        return None
    driver = Path(package.origin).parent / "downward" / "fast-downward.py"
    return run(
        [driver, "--alias", "lama-first"], case, r"(?:Done! \[.* CPU, |Total time: )([\d.]+)s"
    )


def compare(cases: list[Case]) -> None:
    print(f"{'ms planning / whole process':36}{'planrl':>18}{'pyperplan':>18}{'Fast Downward':>18}")
    planrl.plan(*cases[0][:2])
    rows, valid = [], 0
    for case in cases:
        runs = [timed(planrl.plan, case.domain, case.problem) for _ in range(3)]
        valid += is_valid(case, runs[0][0])
        whole = run(["-c", PLANRL, "plan"], case, "$^")
        assert whole, f"planrl failed on {case.problem}"
        ours = Timing(statistics.median(seconds for _, seconds in runs), whole.process)
        rows.append((ours, run(["-c", PYPERPLAN], case, r".+"), fast_downward(case)))
        cells = [f"{t.planning * 1e3:.1f} / {t.process * 1e3:.0f}" if t else "-" for t in rows[-1]]
        print(f"{name_of(case):36}" + "".join(f"{cell:>18}" for cell in cells), flush=True)
    print(f"Valid plans: {valid} of {len(cases)}")
    summarise("pyperplan, where it takes over 1 s", [(a, b) for a, b, _ in rows if b and b[0] > 1])
    summarise("Fast Downward", [(a, b) for a, _, b in rows if b])


def summarise(peer: str, pairs: list[tuple[Timing, Timing]]) -> None:
    if not pairs:
        return
    print(f"Beside {peer} ({len(pairs)} problems, geometric means):")
    for field in Timing._fields:
        ours, theirs = (
            statistics.geometric_mean(getattr(timing, field) for timing in timings)
            for timings in zip(*pairs, strict=True)
        )
        print(f"  {field}: {ours * 1e3:.1f} ms against {theirs * 1e3:.1f}, {theirs / ours:.2f}x")


def check_optimal(cases: list[Case]) -> None:
    known = [case for case in cases if case.optimal_cost is not None]
    matched = wrong = 0
    for case in known:
        try:
            solution, seconds = timed(
                planrl.plan, *case[:2], optimal=True, time_limit=LIMIT_SECONDS
            )
        except planrl.LimitError as error:
            print(f"{name_of(case):36} {error}")
            continue
        right = solution.cost == case.optimal_cost and is_valid(case, solution)
        matched, wrong = matched + right, wrong + (not right)
        print(f"{name_of(case):36} cost {solution.cost:>4} in {seconds:6.2f} s", flush=True)
    print(f"Optimal: {matched} of {len(known)} match, {wrong} differ")


def check_scaling() -> None:
    """A ring road is the worst case for grounding: each round reaches just one more place."""
    for size in (10_000, 100_000):
        problem, reading = timed(read, Text("domain", COURIER), Text("problem", courier(size, 1)))
        print(
            f"{size:,} facts: read in {reading:.2f} s, ground in {timed(ground, problem)[1]:.2f} s"
        )


def name_of(case: Case) -> str:
    return f"{case.problem.parent.name}/{case.problem.stem}"[-35:]


def main(arguments: Sequence[str] = ()) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--optimal", action="store_true", help="check the known optimal costs")
    options = parser.parse_args(arguments)
    if options.optimal and not options.folder:
        parser.error("--optimal needs a folder with known costs")
    with tempfile.TemporaryDirectory() as scratch:
        if options.folder:
            cases = listed_cases(options.folder.resolve())
        else:
            (folder := Path(scratch, "generated")).mkdir()
            cases = generated_cases(folder)
        if options.optimal:
            check_optimal(cases)
        else:
            compare(cases)
            check_scaling()


if __name__ == "__main__":
    main(sys.argv[1:])
