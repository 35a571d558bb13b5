"""The heuristics that guide the searches for any plan."""

import numpy as np

from planrl.jit import kernel
from planrl.planning.search.core import Search
from planrl.planning.search.extended_relaxation import extended_relaxed_plan
from planrl.planning.search.heuristic import Advice, Heuristic, as_heuristic
from planrl.planning.search.relaxation import Relaxation, relax
from planrl.planning.search.states import count_missing
from planrl.planning.task import Task


def relaxed_plan(task: Task, search: Search) -> Heuristic:
    """The length of a relaxed plan of cheap operators."""
    if task.extension:
        # A metric often leaves most actions free, and their number must count for something.
        costs = task.strips.costs
        least = costs[costs > 0].min() if costs.any() else 1.0
        return extended_relaxed_plan(
            task, search, cost_weight=1, step_price=least, advises_all=False
        )
    relaxation = Relaxation(search, search.operators)
    return as_heuristic(relaxation, relax, relaxation.advice)


def short_relaxed_plan(task: Task, search: Search) -> Heuristic:
    """The length of a relaxed plan of few operators, whatever they cost."""
    if task.extension:
        return extended_relaxed_plan(task, search, cost_weight=0, step_price=1, advises_all=True)
    relaxation = Relaxation(search, search.operators, np.ones(len(task.operators)))
    return as_heuristic(relaxation, relax, relaxation.advice)


def goal_count(task: Task, search: Search) -> Heuristic:
    advice = Advice(search.operators)
    return as_heuristic(advice, _count_goals, advice)


@kernel
def _count_goals(advice: Advice, search: Search) -> float:
    return float(count_missing(search.state, search.goal))
