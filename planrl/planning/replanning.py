"""Many plans for one ground task, under costs that change."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from planrl.errors import LimitError
from planrl.jit import Floats, Int32s
from planrl.planning.budget import DEFAULT_BUDGET, WorkLimit
from planrl.planning.planners import make_planner
from planrl.planning.task import Task

CACHED_PLANS = 1024

# A cost that any other way will beat.
INFEASIBLE_COST = 1e9

# About 0.2 s and 0.4 ms. Even the larger ends before the portfolio's later searches would join.
_MOST_WORK, _LEAST_WORK = 2**24, 2**15
NO_VALUES = np.zeros(0)


class State(NamedTuple):
    """The atoms that hold, and the values of the extension's variables times their unit."""

    atoms: Int32s
    values: Floats = NO_VALUES


class Replanner:
    """Asks a planner, and remembers its latest answers. Several may share a task.

    Planners read the task's costs, so each replanner puts its own there before it asks.

    A `limited` one gives up after a fixed amount of work. After it has given up n times in a row
    on one goal, it allows that goal 1 / (n + 1) as much.
    """

    def __init__(self, task: Task, planner: str, costs: Floats, limited: bool = False) -> None:
        self.task, self._strips = task, task.strips
        self.costs, self._given_costs = costs.copy(), costs
        self._work_limit = WorkLimit() if limited else None
        self._planner = make_planner(planner, task, self._work_limit or DEFAULT_BUDGET)
        self._answers: dict[tuple[bytes, bytes, bytes, tuple[int, ...]], Int32s | None] = {}
        self._given_up: Counter[bytes] = Counter()
        # Load or compile the search now, so that no plan waits.
        self._planner.solve(task.initial, task.goal[:0])

    def set_costs(self, costs: Floats) -> None:
        """Take costs that the caller will not change."""
        if costs is not self._given_costs and not np.array_equal(costs, self.costs):
            self.costs[:] = costs
            self._answers.clear()
        self._given_costs = costs

    def solve(self, state: State, goal: Int32s, blocked: tuple[int, ...] = ()) -> Int32s | None:
        """Return a plan, which the caller must not change, or None if none is found.

        A planner that heeds costs uses the `blocked` operators only as a last resort, and least of
        all those that are listed most often.
        """
        atoms, values = state
        answers = self._answers
        question = atoms.tobytes(), values.tobytes(), goal.tobytes(), blocked
        if question in answers:
            return answers[question]
        costs = self.costs
        if blocked:
            costs = costs.copy()
            np.add.at(costs, list(blocked), INFEASIBLE_COST)
        if self._strips.costs is not costs:
            self._strips.costs = costs
        if len(answers) == CACHED_PLANS:
            answers.clear()
        search = self._search_within_limit if self._work_limit else self._search
        plan = answers[question] = search(state, goal)
        return plan

    def _search(self, state: State, goal: Int32s) -> Int32s | None:
        if len(state.values):
            assert self.task.extension
            np.copyto(self.task.extension.start, state.values)  # type: ignore[arg-type]
        return self._planner.solve(state.atoms, goal)

    def _search_within_limit(self, state: State, goal: Int32s) -> Int32s | None:
        assert self._work_limit
        given_up, key = self._given_up, goal.tobytes()
        self._work_limit.renew(max(_MOST_WORK / (1 + given_up[key]), _LEAST_WORK))
        try:
            plan = self._search(state, goal)
        except LimitError:
            if len(given_up) == CACHED_PLANS:
                given_up.clear()
            given_up[key] += 1
            return None
        if plan is not None:
            given_up.pop(key, None)
        return plan
