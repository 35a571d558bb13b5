"""pyperplan's greedy search with the FF heuristic, run on our ground task. It ignores costs."""

import logging
import sys
from typing import Any

import numpy as np
from pyperplan import task as pyperplan_task
from pyperplan.heuristics.relaxation import hFFHeuristic
from pyperplan.search import greedy_best_first_search

from planrl.jit import Int32s
from planrl.planning.budget import Budget
from planrl.planning.task import Task, operator_rows

# What pyperplan keeps for each state beside its atoms: a node, a queue entry and a table entry.
_NODE_BYTES = 400


class Pyperplan:
    def __init__(self, task: Task, budget: Budget) -> None:
        rows = enumerate(operator_rows(task.strips))
        operators = [pyperplan_task.Operator(index, *row) for index, row in rows]
        atoms = range(task.strips.atom_count)
        self._task = pyperplan_task.Task("task", atoms, frozenset(), frozenset(), operators)
        self._heuristic = hFFHeuristic(self._task)
        self._budget = budget

    def solve(self, state: Int32s, goal: Int32s) -> Int32s | None:
        self._task.initial_state = frozenset(state.tolist())
        self._task.goals = self._heuristic.goals = frozenset(goal.tolist())
        estimates: dict[frozenset[int], float] = {}

        def estimate(node: Any) -> float:
            if node.state not in estimates:
                self._budget.check_time()
                self._budget.check_memory(
                    len(estimates) * (sys.getsizeof(node.state) + _NODE_BYTES)
                )
                estimates[node.state] = self._heuristic(node)
            return estimates[node.state]

        # pyperplan logs to the root logger, which would configure it if it had no handler.
        logging.root.addHandler(silence := logging.NullHandler())
        try:
            plan = greedy_best_first_search(self._task, estimate)
        finally:
            logging.root.removeHandler(silence)
        return None if plan is None else np.array([step.name for step in plan], np.int32)
