"""Some plan, soon: one cheap search, which two others join if it does not succeed at once.

Each of the three solves in a moment problems on which the other two stall. Most tasks never
need the last two, which are then not even imported.
"""

import functools

from planrl.jit import Int32s
from planrl.planning.budget import DEFAULT_BUDGET, Budget, OutOfMemory
from planrl.planning.search.exactness import check_rounding
from planrl.planning.search.greedy import Greedy
from planrl.planning.search.heuristic import GoalCount
from planrl.planning.search.race import PausableSearch, race
from planrl.planning.search.relaxed_plans import relaxed_plan, short_relaxed_plan
from planrl.planning.task import Task

# About a third of a second, and on a large task time for some hundreds of states.
_HEAD_START_WORK = 2**25
_HEAD_START_WORK_PER_OPERATOR = 100


class Portfolio:
    """`first` is the search that runs alone at the start."""

    def __init__(self, task: Task, budget: Budget = DEFAULT_BUDGET) -> None:
        self._task, self._budget = task, budget.shared_by(3)
        self.first = Greedy(task, self._budget, relaxed_plan, GoalCount)
        self._search = self.first.search
        self._head_start = _HEAD_START_WORK + _HEAD_START_WORK_PER_OPERATOR * len(task.operators)

    def solve(self, state: Int32s, goal: Int32s) -> Int32s | None:
        first = self.first
        try:
            plan = first.attempt(state, goal, self._head_start)
        except OutOfMemory:
            runners: list[PausableSearch] = []
        else:
            if plan is not None or first.finished:
                return check_rounding(self._task, self._search, state, plan)
            runners = [first]
        try:
            reinforcements = self._later_searches
        except OutOfMemory:
            if not runners:
                raise
            reinforcements = []
        for runner in reinforcements:
            runner.start(state, goal)
        winner, plan = race(reinforcements + runners)
        return check_rounding(self._task, winner.search, state, plan)

    @functools.cached_property
    def _later_searches(self) -> list[PausableSearch]:
        from planrl.planning.search.landmarks import LandmarkCount
        from planrl.planning.search.width import WidthSearch

        # Numbers make plateaus too wide to cross breadth first.
        has_numbers = bool(self._task.extension and self._task.extension.variables)
        return [
            WidthSearch(self._task, self._budget, short_relaxed_plan),
            Greedy(
                self._task,
                self._budget,
                short_relaxed_plan,
                LandmarkCount,
                allied=True,
                newest_first=has_numbers,
            ),
        ]
