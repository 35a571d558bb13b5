"""Many plans for one ground task, under costs that change."""

import contextlib
import functools
from collections import Counter
from typing import NamedTuple, TypeAlias

import numpy as np

from planrl.errors import LimitError
from planrl.jit import Floats, Int32s
from planrl.planning.budget import DEFAULT_BUDGET, Budget, WorkLimit
from planrl.planning.grounding.pruning import is_out_of_range
from planrl.planning.numeric import exact_values
from planrl.planning.planners import make_planner
from planrl.planning.task import Task

CACHED_PLANS = 1024

# A cost that any other way will beat.
INFEASIBLE_COST = 1e9

# About 0.2 s and 0.4 ms.
_MOST_WORK, _LEAST_WORK = 2**24, 2**15
# A thorough search may do 2**6 times the most work, so the whole portfolio gets some ten seconds.
_THOROUGH_DOUBLINGS = 6
_MOST_MEMORY_MB = 1024
NO_VALUES = np.zeros(0)

# The atoms, the values, the goal and the blocked operators.
_Question: TypeAlias = tuple[bytes, bytes, bytes, tuple[int, ...]]


class State(NamedTuple):
    """The atoms that hold, and the values of the extension's variables times their unit."""

    atoms: Int32s
    values: Floats = NO_VALUES


class Replanner:
    """Asks a planner, and remembers its latest answers. Several may share a task.

    Planners read the task's costs, so each replanner puts its own there before it asks.

    A `limited` one gives up after an amount of work, since a search among numbers may have no end.
    The first time for a goal, it tries a proof by the ranges of the numbers and then, if it is
    `thorough`, a long search. Each long search that finds no plan halves the next, so goals that
    cannot be settled waste a bounded time. After n failures in a row a goal gets 1 / (n + 1) of the
    work, but whenever n is a power of 2 an amount in proportion to n, which in the end finds any
    plan.
    """

    def __init__(
        self, task: Task, planner: str, costs: Floats, limited: bool = False, thorough: bool = False
    ) -> None:
        self.task, self._strips = task, task.strips
        self.costs, self._given_costs = costs.copy(), costs
        self._work_limit = WorkLimit(Budget(memory_mb=_MOST_MEMORY_MB)) if limited else None
        self._new_planner = functools.partial(
            make_planner, planner, task, self._work_limit or DEFAULT_BUDGET
        )
        self._planner = self._new_planner()
        self._answers: dict[_Question, Int32s | None] = {}
        self._fruitless_work: dict[_Question, float] = {}
        self._doublings = _THOROUGH_DOUBLINGS if thorough else 0
        # Both are by goal.
        self._given_up: Counter[bytes] = Counter()
        self._were_out_of_range: set[bytes] = set()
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
        if self._work_limit:
            return self._search_within_limit(state, goal, question)
        plan = answers[question] = self._search(state, goal)
        return plan

    @property
    def has_given_up(self) -> bool:
        """Whether a search for some goal was given up, and none has found it a plan since."""
        return bool(self._given_up)

    def _search(self, state: State, goal: Int32s) -> Int32s | None:
        if len(state.values):
            assert self.task.extension
            np.copyto(self.task.extension.start, state.values)  # type: ignore[arg-type]
        return self._planner.solve(state.atoms, goal)

    def _search_within_limit(
        self, state: State, goal: Int32s, question: _Question
    ) -> Int32s | None:
        key = goal.tobytes()
        if key in self._were_out_of_range and self._is_out_of_range(state, goal, question):
            return None
        failures = self._given_up[key]
        with contextlib.suppress(LimitError):
            return self._attempt(state, goal, question, _allowance(failures))
        if not failures and self._is_out_of_range(state, goal, question):
            return None
        if not failures and self._doublings:
            with contextlib.suppress(LimitError):
                return self._attempt_at_length(state, goal, question)
        if len(self._given_up) == CACHED_PLANS:
            self._given_up.clear()
        self._given_up[key] = failures + 1
        return None

    def _attempt(
        self, state: State, goal: Int32s, question: _Question, work: float
    ) -> Int32s | None:
        """Search with so much `work`, and raise `LimitError` if that does not settle it."""
        assert self._work_limit
        if work <= self._fruitless_work.get(question, 0):
            raise LimitError("as long a search has been given up before")
        self._work_limit.renew(work)
        try:
            plan = self._answers[question] = self._search(state, goal)
        except LimitError:
            if len(self._fruitless_work) == CACHED_PLANS:
                self._fruitless_work.clear()
            self._fruitless_work[question] = work
            raise
        if plan is not None:
            self._given_up.pop(goal.tobytes(), None)
        return plan

    def _attempt_at_length(self, state: State, goal: Int32s, question: _Question) -> Int32s | None:
        plan = None
        try:
            plan = self._attempt(state, goal, question, _MOST_WORK << self._doublings)
        finally:
            self._doublings = self._doublings - 1 if plan is None else _THOROUGH_DOUBLINGS
            # A planner keeps its buffers, which are now far larger than most searches need.
            self._planner = self._new_planner()
        return plan

    def _is_out_of_range(self, state: State, goal: Int32s, question: _Question) -> bool:
        """Try to prove that there is no plan. That takes longer than most searches do."""
        extension, key = self.task.extension, goal.tobytes()
        self._were_out_of_range.discard(key)
        if not (extension and len(state.values)):
            return False
        if not is_out_of_range(self.task, state.atoms, exact_values(extension, state.values), goal):
            return False
        if len(self._were_out_of_range) == CACHED_PLANS:
            self._were_out_of_range.clear()
        self._were_out_of_range.add(key)
        self._answers[question] = None
        return True


def _allowance(failures: int) -> float:
    is_power_of_two = failures.bit_count() == 1
    return max(_MOST_WORK / (1 + failures), _LEAST_WORK * (failures if is_power_of_two else 1))
