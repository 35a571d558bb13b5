"""Finds the least that each operator can cost, where costs depend on the state.

Heuristics read that bound, and A* is right only if no operator can cost less than nothing.
"""

from fractions import Fraction

from planrl.planning.budget import Budget
from planrl.planning.grounding.ranges import Ranges, step_of
from planrl.planning.numeric import common_denominator
from planrl.planning.pddl.arithmetic import Linear
from planrl.planning.task import SURCHARGE, Change, Task


def bound_costs(task: Task, budget: Budget) -> None:
    """Set the task's costs to their lower bounds, and leave the rest to its priced changes."""
    extension = task.extension
    if not (extension and extension.has_prices):
        return
    steps = [step_of(change) for change in extension.changes if change.price]
    ranges = Ranges(extension, extension.values, steps, budget)
    changes = list(map(_in_whole_numbers, extension.changes))
    for operator, group in budget.watch(extension.changes_by_operator.items()):
        if priced := [(change, change.price) for change in group if change.price]:
            fixed = task.exact_costs[operator]
            least = ranges.least_total(operator, Linear({}, fixed), priced)
            extension.may_gain |= least < 0
            if (bound := max(least, 0)) != fixed:
                assert not isinstance(bound, float)
                task.exact_costs[operator], task.strips.costs[operator] = bound, bound
                changes.append(Change(operator, SURCHARGE, Linear({}, 1), False, fixed - bound))
    extension.values[SURCHARGE] = 0
    task.extension = extension.with_changes(changes)


def _in_whole_numbers(change: Change) -> Change:
    """Move a surcharge's fractions into its price, where they cannot make the state inexact."""
    if change.variable != SURCHARGE:
        return change
    factor = common_denominator([*change.amount.weights.values(), change.amount.constant])
    return change._replace(amount=change.amount.times(factor), price=Fraction(change.price, factor))
