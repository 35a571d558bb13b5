"""Cheapest plans: A* with landmark cuts and blind A* take turns, and the first to finish wins.

Either can be hundreds of times faster than the other, and which one cannot be told ahead. Turns are
measured in work and not in seconds, so the plan does not depend on the machine.
"""

import collections

from planrl.jit import Int32s
from planrl.planning.budget import DEFAULT_BUDGET, Budget, OutOfMemory
from planrl.planning.search.astar import AStar
from planrl.planning.search.lmcut import LandmarkCut
from planrl.planning.task import Task

_WORK_PER_TURN = 2**20


class Optimal:
    def __init__(self, task: Task, budget: Budget = DEFAULT_BUDGET) -> None:
        self._blind = AStar(task, budget.halved())
        self._informed = AStar(task, budget.halved())
        self._heuristic = LandmarkCut(self._informed.search)

    def solve(self, state: Int32s, goal: Int32s) -> Int32s | None:
        self._blind.start(state, goal)
        self._informed.start(state, goal)
        self._heuristic.aim_at(goal)
        runners = collections.deque([(self._informed, self._heuristic), (self._blind, None)])
        while True:
            astar, heuristic = runners.popleft()
            try:
                plan = astar.advance(heuristic, work=_WORK_PER_TURN)
            except OutOfMemory:
                if not runners:
                    raise
                continue
            if astar.finished:
                return plan
            runners.append((astar, heuristic))
