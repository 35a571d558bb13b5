"""Cheapest plans: A* with landmark cuts and blind A* take turns, and the first to finish wins.

Either can be hundreds of times faster than the other, and which one cannot be told ahead. Turns are
measured in work and not in seconds, so the plan does not depend on the machine.
"""

import math

from planrl.jit import Int32s
from planrl.planning.budget import DEFAULT_BUDGET, Budget, OutOfMemory
from planrl.planning.search.astar import AStar
from planrl.planning.search.lmcut import LandmarkCut
from planrl.planning.task import Task

_WORK_PER_TURN = 2**19


class Optimal:
    def __init__(self, task: Task, budget: Budget = DEFAULT_BUDGET) -> None:
        self._blind = AStar(task, budget.halved())
        self._informed = AStar(task, budget.halved())
        self._heuristic = LandmarkCut(self._informed.search)

    def solve(self, state: Int32s, goal: Int32s) -> Int32s | None:
        self._heuristic.aim_at(goal)
        runners = {self._informed: self._heuristic, self._blind: None}
        for astar in runners:
            astar.start(state, goal)
        while True:
            astar = min(runners, key=lambda runner: runner.search.meter.work)
            try:
                plan = astar.advance(runners[astar], work=_WORK_PER_TURN)
            except OutOfMemory:
                del runners[astar]
                if not runners:
                    raise
            else:
                if astar.finished:
                    return plan


def improve_briefly(task: Task, plan: Int32s, budget: Budget) -> Int32s:
    """Return a cheapest plan for the task if one turn of A* finds it, and otherwise `plan`."""
    # Even a perfect search evaluates a state for each step.
    if len(plan) * len(task.strips.preconditions) > _WORK_PER_TURN:
        return plan
    astar = AStar(task, budget)
    heuristic = LandmarkCut(astar.search)
    heuristic.aim_at(task.goal)
    astar.start(task.initial, task.goal, below=math.fsum(task.strips.costs[plan]))
    cheapest = astar.advance(heuristic, work=_WORK_PER_TURN)
    return plan if cheapest is None else cheapest
