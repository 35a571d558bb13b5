"""Lets searches take turns, so that the first to finish wins.

Turns are measured in work and not in seconds, so the plan does not depend on the machine.
"""

from collections.abc import Iterable
from typing import Protocol

from planrl.jit import Int32s
from planrl.planning.budget import OutOfMemory
from planrl.planning.search.core import Search

_WORK_PER_TURN = 2**19


class PausableSearch(Protocol):
    """A search that can be paused."""

    search: Search
    finished: bool

    def start(self, state: Int32s, goal: Int32s) -> None: ...

    def advance(self, work: int) -> Int32s | None:
        """Search on for about this much work. Once `finished`, return the plan, if there is one."""


def race(runners: Iterable[PausableSearch]) -> tuple[PausableSearch, Int32s | None]:
    """Return the first of the started searches to finish, and its plan.

    One that runs out of memory drops out, and the last to do so raises OutOfMemory.
    """
    work_before = {runner: runner.search.meter.work for runner in runners}
    while True:
        runner = min(work_before, key=lambda other: other.search.meter.work - work_before[other])
        try:
            plan = runner.advance(_WORK_PER_TURN)
        except OutOfMemory:
            del work_before[runner]
            if not work_before:
                raise
        else:
            if runner.finished:
                return runner, plan
