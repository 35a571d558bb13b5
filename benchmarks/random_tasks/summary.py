"""Writes the results as a table for each budget, with the misses by name."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby

from benchmarks.random_tasks.scoring import Result

TOLERANCE = 0.05


def summary_lines(results: Sequence[Result], budgets: Sequence[int]) -> Iterator[str]:
    for stage, steps in enumerate(budgets):
        yield f"After {steps:,} steps"
        yield f"{'':<16}{'tasks':>6}{f'within {TOLERANCE:.0%}':>11}{'worst gap':>11}{'CPU s':>8}"
        for (family, skill), group in groupby(results, lambda each: (each.family, each.skill)):
            yield _row(f"{family}/{skill}", list(group), stage)
        yield _row("total", results, stage)
        misses = [result for result in results if _gap(result, stage) > TOLERANCE]
        yield f"Misses: {_names(misses, stage)}"
        if stage:
            worse = [result for result in misses if _gap(result, 0) <= TOLERANCE]
            yield f"Within {TOLERANCE:.0%} at {budgets[0]:,} steps only: {_names(worse, stage)}"
        yield ""
    yield from (f"{result.name} raised {result.error}" for result in results if result.error)


def _gap(result: Result, stage: int) -> float:
    return result.gaps[stage] if stage < len(result.gaps) else math.inf


def _row(title: str, results: Sequence[Result], stage: int) -> str:
    gaps = [_gap(result, stage) for result in results]
    within = sum(gap <= TOLERANCE for gap in gaps) / len(gaps)
    seconds = sum(result.cpu_seconds for result in results)
    return f"{title:<16}{len(gaps):>6}{within:>11.1%}{max(gaps):>11.1%}{seconds:>8.1f}"


def _names(results: Sequence[Result], stage: int) -> str:
    return ", ".join(f"{each.name} ({_gap(each, stage):.1%})" for each in results) or "none"
