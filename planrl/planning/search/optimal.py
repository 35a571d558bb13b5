"""Cheapest plans: A* with landmark cuts races blind A*.

Either can be hundreds of times faster than the other, and which one cannot be told ahead.
"""

from planrl.jit import Int32s
from planrl.planning.budget import DEFAULT_BUDGET, Budget
from planrl.planning.search.astar import AStar
from planrl.planning.search.exactness import check_rounding
from planrl.planning.search.lmcut import LandmarkCut
from planrl.planning.search.race import race
from planrl.planning.task import Task


class Optimal:
    def __init__(self, task: Task, budget: Budget = DEFAULT_BUDGET) -> None:
        half = budget.shared_by(2)
        self._runners = AStar(task, half, LandmarkCut), AStar(task, half)
        self._task = task

    def solve(self, state: Int32s, goal: Int32s) -> Int32s | None:
        for astar in self._runners:
            astar.start(state, goal)
        winner, plan = race(self._runners)
        return check_rounding(self._task, winner.search, state, plan)
