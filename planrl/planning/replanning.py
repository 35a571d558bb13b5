"""Many plans for one ground task, under costs that change."""

import numpy as np

from planrl.jit import Floats, Int32s
from planrl.planning.planners import make_planner
from planrl.planning.task import Task

CACHED_PLANS = 1024

# A cost that any other way will beat.
INFEASIBLE_COST = 1e9


class Replanner:
    """Asks a planner, and remembers its latest answers. Several may share a task.

    Planners read the task's costs, so each replanner puts its own there before it asks.
    """

    def __init__(self, task: Task, planner: str, costs: Floats) -> None:
        self.task, self._strips = task, task.strips
        self.costs = costs.copy()
        self._planner = make_planner(planner, task)
        self._answers: dict[tuple[bytes, bytes, tuple[int, ...]], Int32s | None] = {}
        # Load or compile the search now, so that no plan waits.
        self._planner.solve(task.initial, task.goal[:0])

    def set_costs(self, costs: Floats) -> None:
        if not np.array_equal(costs, self.costs):
            self.costs[:] = costs
            self._answers.clear()

    def solve(self, state: Int32s, goal: Int32s, blocked: tuple[int, ...] = ()) -> Int32s | None:
        """Return a plan, which the caller must not change, or None if there is none.

        A planner that heeds costs uses the `blocked` operators only as a last resort.
        """
        answers, question = self._answers, (state.tobytes(), goal.tobytes(), blocked)
        if question in answers:
            return answers[question]
        costs = self.costs
        if blocked:
            costs = costs.copy()
            costs[list(blocked)] += INFEASIBLE_COST
        if self._strips.costs is not costs:
            self._strips.costs = costs
        if len(answers) == CACHED_PLANS:
            answers.clear()
        plan = answers[question] = self._planner.solve(state, goal)
        return plan

    def state_after(self, state: Int32s, operator: int) -> Int32s:
        """Return `state` with the operator's effects, whether or not its preconditions hold."""
        strips = self._strips
        added = strips.add_effects[slice(*strips.add_starts[operator : operator + 2])]
        deleted = strips.delete_effects[slice(*strips.delete_starts[operator : operator + 2])]
        return np.union1d(np.setdiff1d(state, deleted), added)
