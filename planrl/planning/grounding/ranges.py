"""Finds a range for each numeric variable, which holds in every reachable state by induction."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from planrl.planning.budget import DEFAULT_BUDGET, Budget
from planrl.planning.pddl.arithmetic import Inequality, Linear
from planrl.planning.pddl.model import Atom, Number
from planrl.planning.task import Change, Extension

_Bound: TypeAlias = Number | float
_ZERO = Linear({}, 0)


class _Side(NamedTuple):
    """A variable times a `sign` of 1 or -1. An upper bound is a lower one on the negative."""

    variable: Atom
    sign: int


def step_of(change: Change) -> Linear:
    """Return how much a change adds to its variable."""
    return change.amount.plus(Linear({change.variable: -1}, 0)) if change.assigns else change.amount


class Ranges:
    """Lower bounds on the sides of the variables that `forms` depend on, starting from `values`."""

    def __init__(
        self,
        extension: Extension,
        values: Mapping[Atom, Number],
        forms: Iterable[Linear],
        budget: Budget = DEFAULT_BUDGET,
    ) -> None:
        self._extension, self._values, self._budget = extension, values, budget
        self._writers: defaultdict[Atom, dict[int, list[Change]]] = defaultdict(dict)
        for operator, changes in extension.changes_by_operator.items():
            for change in changes:
                self._writers[change.variable].setdefault(operator, []).append(change)
        self._denominator = functools.cache(self._find_denominator)
        sides = [_Side(variable, sign) for variable in self._read_by(forms) for sign in (1, -1)]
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
            step = step_of(change).times(factor)
            if change.row == operator and not change.assigns:
                base = base.plus(step)
            else:  # It may not take place, or may repeat another assignment.
                total += min(self._least(step, {operator, change.row}), 0)
        return total + self._least(base, {operator})

    def may_hold(self, inequality: Inequality) -> bool:
        most = -_least_within(inequality.margin.times(-1), self._bounds)
        return most > 0 if inequality.strict else most >= 0

    def _read_by(self, forms: Iterable[Linear]) -> list[Atom]:
        found = list(dict.fromkeys(variable for form in forms for variable in form.weights))
        seen = set(found)
        for variable in found:
            changes = [change for group in self._writers[variable].values() for change in group]
            fresh = sorted({v for change in changes for v in change.amount.weights} - seen)
            found += fresh
            seen.update(fresh)
        return found

    def _initial(self, side: _Side) -> _Bound:
        values = self._values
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
                margin = self._tightened(inequalities[atom])
                for variable, weight in margin.weights.items():
                    if weight * form.weights.get(variable, 0) > 0:
                        rest = form.plus(margin.times(-Fraction(form.weights[variable], weight)))
                        best = max(best, _least_within(rest, self._bounds))
        return best

    def _tightened(self, inequality: Inequality) -> Linear:
        """Return a form that is at least 0 where the inequality holds: x < 4 may mean x <= 3."""
        margin = inequality.margin
        if not inequality.strict:
            return margin
        parts = [margin.constant]
        for variable, weight in margin.weights.items():
            if (denominator := self._denominator(variable)) is None:
                return margin
            parts.append(Fraction(weight, denominator))
        return margin.plus(Linear({}, Fraction(-1, math.lcm(*(p.denominator for p in parts)))))

    def _find_denominator(self, variable: Atom) -> int | None:
        """Return a factor that makes each value of a variable whole, if its changes are fixed."""
        amounts = [change.amount for group in self._writers[variable].values() for change in group]
        if any(amount.weights for amount in amounts):
            return None
        numbers = [self._values.get(variable, 0), *(amount.constant for amount in amounts)]
        return math.lcm(*(number.denominator for number in numbers))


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
