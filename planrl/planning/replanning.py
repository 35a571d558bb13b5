"""Many plans for one ground task, under costs that change."""

import functools

import numpy as np

from planrl.jit import Floats, Int32s
from planrl.planning.planners import make_planner
from planrl.planning.search.astar import CheaperPlans
from planrl.planning.task import Task

CACHED_PLANS = 1024

# A cost that any other way will beat.
UNWORKABLE = 1e6

# Of two plans with one cost, the shorter has fewer places to go wrong. Exact in binary.
_TIE_BREAK = 2.0**-10

# An exact search cannot stall the agent: it follows short plans only, and gives up early.
_LONGEST_PLAN_TO_IMPROVE = 16
_EXPANSIONS_TO_IMPROVE = 5000


class Replanner:
    """Asks a planner, and remembers its latest answers. Several may share a task.

    With `cheapest`, a bounded A* looks for a cheaper plan than the planner's.
    """

    def __init__(self, task: Task, planner: str, cheapest: bool) -> None:
        self.task = task
        self.costs = task.strips.costs.copy()
        self._planner = make_planner(planner, task)
        self._cheaper = CheaperPlans(task) if cheapest else None
        self._cached = functools.lru_cache(CACHED_PLANS)(self._search)
        # Load or compile the searches now, and let the A* grow its tables, so that no plan waits.
        self._planner.solve(task.initial, task.goal[:0])
        if self._cheaper:
            everything = np.arange(len(task.atoms), dtype=np.int32)
            self._cheaper.find(task.initial, everything, np.inf, _EXPANSIONS_TO_IMPROVE // 8)

    def set_costs(self, costs: Floats) -> None:
        if not np.array_equal(costs, self.costs):
            self.costs[:] = costs
            self._cached.cache_clear()

    def solve(self, state: Int32s, goal: Int32s, shunned: tuple[int, ...] = ()) -> Int32s | None:
        """Return a plan, which the caller must not change, or None if there is none.

        A planner that heeds costs uses the `shunned` operators only as a last resort.
        """
        return self._cached(state.tobytes(), goal.tobytes(), shunned)

    def _search(
        self, state_bytes: bytes, goal_bytes: bytes, shunned: tuple[int, ...]
    ) -> Int32s | None:
        state, goal = (np.frombuffer(bytearray(ids), np.int32) for ids in (state_bytes, goal_bytes))
        strips = self.task.strips
        costs = self.costs
        if shunned:
            costs = costs.copy()
            costs[list(shunned)] += UNWORKABLE
        declared, strips.costs = strips.costs, costs
        try:
            plan = self._planner.solve(state, goal)
            if self._cheaper is None or plan is None or len(plan) > _LONGEST_PLAN_TO_IMPROVE:
                return plan
            strips.costs = costs = costs + _TIE_BREAK
            cheaper = self._cheaper.find(
                state, goal, below=costs[plan].sum(), max_expansions=_EXPANSIONS_TO_IMPROVE
            )
            return plan if cheaper is None else cheaper
        finally:
            strips.costs = declared
