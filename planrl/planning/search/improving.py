"""Makes a plan cheaper, in some milliseconds or a part of the time that it took to find."""

import contextlib
from collections.abc import Iterator

from planrl.errors import LimitError
from planrl.jit import Int32s
from planrl.planning.budget import Budget
from planrl.planning.notices import notify
from planrl.planning.numeric import nearest_float
from planrl.planning.pddl.model import Number
from planrl.planning.search.astar import AStar
from planrl.planning.search.exactness import check_rounding, exact_cost
from planrl.planning.search.gains import Unbounded, cheapest_with_gains
from planrl.planning.search.lmcut import LandmarkCut
from planrl.planning.search.neighbourhood import Neighbourhood
from planrl.planning.search.portfolio import Portfolio
from planrl.planning.search.shortening import shorten
from planrl.planning.task import Task

_ASTAR_WORK = 2**18
_SECOND_OPINION_WORK = 2**20
_LEAST_NEIGHBOURHOOD_WORK, _MOST_NEIGHBOURHOOD_WORK = 2**17, 2**23
# Where gains have no end, a plan would otherwise grow for as long as the work lasts.
_MOST_STEPS_FOR_GAINS = 100


def improve(task: Task, plan: Int32s, finder: Portfolio, budget: Budget, thorough: bool) -> Int32s:
    """Remove needless steps and, if `thorough`, search for a cheaper plan."""
    # There is a plan in hand, so a limit reached while improving it is no failure.
    with contextlib.suppress(LimitError):
        for cheaper in _ever_cheaper(task, plan, finder, budget):
            plan = cheaper
            if not thorough:
                break
    return plan


def _ever_cheaper(task: Task, plan: Int32s, finder: Portfolio, budget: Budget) -> Iterator[Int32s]:
    search = finder.first.search
    work = search.meter.work

    def cost_of(plan: Int32s) -> Number:
        return exact_cost(task, plan, search)

    def shortened(plan: Int32s) -> Int32s:
        # Leaving out a step may lose a gain, or make later steps dearer.
        shorter = min(shorten(search, task.initial, task.goal, plan), plan, key=cost_of)
        check_rounding(task, search, task.initial, shorter)
        return shorter

    yield (plan := shortened(plan))
    if task.extension and task.extension.may_gain:
        yield min(plan, shortened(_with_gains(task, plan, budget)), key=cost_of)
        return
    # Even a perfect search evaluates a state for each step.
    if len(plan) * len(task.strips.preconditions) <= _ASTAR_WORK:
        astar = AStar(task, budget, LandmarkCut)
        astar.start(task.initial, task.goal, below=nearest_float(cost_of(plan) * task.cost_unit))
        if (cheapest := astar.advance(_ASTAR_WORK)) is not None:
            yield shortened(cheapest)
        if astar.finished:
            return
    # Looking ahead finds plans fast, and often long ones.
    if work < _SECOND_OPINION_WORK:
        finder.first.looks_ahead = False
        other = finder.first.attempt(task.initial, task.goal, _SECOND_OPINION_WORK)
        finder.first.looks_ahead = True
        if other is not None:
            yield (plan := min(plan, shortened(other), key=cost_of))
    work = min(_LEAST_NEIGHBOURHOOD_WORK + work // 2, _MOST_NEIGHBOURHOOD_WORK)
    nearby = Neighbourhood(task, budget).improve(task.initial, task.goal, plan, work)
    yield min(plan, shortened(nearby), key=cost_of)


def _with_gains(task: Task, plan: Int32s, budget: Budget) -> Int32s:
    """Return the best plan through the states around `plan`, where a step may have a gain."""
    graph = Neighbourhood(task, budget)
    graph.spread(task.initial, task.goal, plan, _MOST_NEIGHBOURHOOD_WORK, _MOST_STEPS_FOR_GAINS)
    try:
        best = cheapest_with_gains(task, graph)
    except Unbounded as error:
        notify(str(error))
        return plan
    return plan if best is None else best
