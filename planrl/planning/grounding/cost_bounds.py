"""Finds the least that each operator can cost, where costs depend on the state.

Heuristics read that bound, and A* is right only if no operator can cost less than nothing. The
bounds come from a range for each variable, which holds in every reachable state by induction.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from planrl.planning.budget import Budget
from planrl.planning.numeric import common_denominator
from planrl.planning.pddl.arithmetic import Linear
from planrl.planning.pddl.model import Atom, Number
from planrl.planning.task import SURCHARGE, Change, Extension, Task

_Bound: TypeAlias = Number | float
_ZERO = Linear({}, 0)


class _Side(NamedTuple):
    """A variable times a `sign` of 1 or -1. An upper bound is a lower one on the negative."""

    variable: Atom
    sign: int


def bound_costs(task: Task, budget: Budget) -> None:
    """Set the task's costs to their lower bounds, and leave the rest to its priced changes."""
    extension = task.extension
    if not (extension and extension.has_prices):
        return
    ranges = _Ranges(extension, budget)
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


def _step(change: Change) -> Linear:
    """Return how much a change adds to its variable."""
    return change.amount.plus(Linear({change.variable: -1}, 0)) if change.assigns else change.amount


class _Ranges:
    """Lower bounds on the sides of the variables that costs depend on."""

    def __init__(self, extension: Extension, budget: Budget) -> None:
        self._extension, self._budget = extension, budget
        self._writers: defaultdict[Atom, dict[int, list[Change]]] = defaultdict(dict)
        for operator, changes in extension.changes_by_operator.items():
            for change in changes:
                self._writers[change.variable].setdefault(operator, []).append(change)
        sides = [_Side(variable, sign) for variable in self._read_by_costs() for sign in (1, -1)]
        # Guess that no variable changes its sign, and drop each guess that is not proved.
        self._bounds: dict[_Side, _Bound] = {s: 0 for s in sides if self._initial(s) >= 0}
        while wrong := [side for side in self._bounds if self._bound_after_a_step(side) < 0]:
            for side in wrong:
                del self._bounds[side]
        for side in sides:
            self._bounds[side] = self._bound_after_a_step(side)

    def least_total(
        self, operator: int, base: Linear, changes: Iterable[tuple[Change, Number]]
    ) -> _Bound:
        """Bound `base` plus the steps of an operator's changes, each times the factor beside it."""
        total: _Bound = 0
        for change, factor in changes:
            step = _step(change).times(factor)
            if change.row == operator and not change.assigns:
                base = base.plus(step)
            else:  # It may not take place, or may repeat another assignment.
                total += min(self._least(step, {operator, change.row}), 0)
        return total + self._least(base, {operator})

    def _read_by_costs(self) -> list[Atom]:
        priced = [change for change in self._extension.changes if change.price]
        found = list(dict.fromkeys(v for change in priced for v in _step(change).weights))
        seen = set(found)
        for variable in found:
            changes = [change for group in self._writers[variable].values() for change in group]
            fresh = sorted({v for change in changes for v in change.amount.weights} - seen)
            found += fresh
            seen.update(fresh)
        return found

    def _initial(self, side: _Side) -> _Bound:
        values = self._extension.values
        return side.sign * values[side.variable] if side.variable in values else math.inf

    def _bound_after_a_step(self, side: _Side) -> _Bound:
        """Return a bound that holds in every state, given that the present bounds do."""
        (variable, sign), bound = side, self._initial(side)
        for operator, changes in self._budget.watch(self._writers[variable].items()):
            increases = [(change, sign) for change in changes if not change.assigns]
            if self.least_total(operator, _ZERO, increases) < 0:
                after = self.least_total(operator, Linear({variable: sign}, 0), increases)
                bound = min(bound, after)
            for change in (change for change in changes if change.assigns):
                bound = min(bound, self._least(change.amount.times(sign), {operator, change.row}))
            if bound == -math.inf:
                break
        # A variable that never has a value needs no bound, and infinities must not cancel.
        return 0 if bound == math.inf else bound

    def _least(self, form: Linear, rows: Iterable[int]) -> _Bound:
        """Bound a form where `rows` apply. For a precondition m >= 0, form >= form - k m."""
        best = _least_within(form, self._bounds)
        strips, inequalities = self._extension.rows, self._extension.inequalities
        for row in rows if form.weights else ():
            start, end = strips.precondition_starts[row : row + 2]
            for atom in filter(inequalities.__contains__, strips.preconditions[start:end].tolist()):
                margin = inequalities[atom].margin
                for variable, weight in margin.weights.items():
                    if weight * form.weights.get(variable, 0) > 0:
                        rest = form.plus(margin.times(-Fraction(form.weights[variable], weight)))
                        best = max(best, _least_within(rest, self._bounds))
        return best


def _least_within(form: Linear, bounds: Mapping[_Side, _Bound]) -> _Bound:
    total: _Bound = form.constant
    for variable, weight in form.weights.items():
        if weight:
            sign = 1 if weight > 0 else -1
            bound = bounds.get(_Side(variable, sign), -math.inf)
            if bound == -math.inf:
                return bound
            total += sign * weight * bound
    return total
