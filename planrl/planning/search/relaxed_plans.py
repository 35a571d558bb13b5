"""The relaxed-plan heuristic in the form that suits a task, with and without regard to costs."""

import numpy as np

from planrl.planning.search.core import Search
from planrl.planning.search.extended_relaxation import ExtendedRelaxation
from planrl.planning.search.heuristic import Heuristic
from planrl.planning.search.relaxation import Relaxation
from planrl.planning.task import Task


def relaxed_plan(task: Task, search: Search) -> Heuristic:
    """The length of a relaxed plan of cheap operators."""
    if not task.extension:
        return Relaxation(search, search.operators)
    # A metric often leaves most actions free, and their number must count for something.
    costs = task.strips.costs
    least = costs[costs > 0].min() if costs.any() else 1.0
    return ExtendedRelaxation(task, search, cost_weight=1, step_price=least, advises_all=False)


def short_relaxed_plan(task: Task, search: Search) -> Heuristic:
    """The length of a relaxed plan of few operators, whatever they cost."""
    if not task.extension:
        return Relaxation(search, search.operators, np.ones(len(task.operators)))
    return ExtendedRelaxation(task, search, cost_weight=0, step_price=1, advises_all=True)
