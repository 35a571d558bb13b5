"""Compiles disjunction and conditional effects down to STRIPS, one instance at a time.

What depends on the state splits an instance into cases: one for each way to meet the precondition
and to decide every effect's condition.
"""

from typing import NamedTuple, TypeAlias

from planrl.planning.grounding.expansion import Instance, literals
from planrl.planning.grounding.size import check_expansion
from planrl.planning.pddl.logic import negate
from planrl.planning.pddl.model import Atom, Formula, Junction, Literal

Assignment: TypeAlias = dict[Atom, bool]


class Case(NamedTuple):
    preconditions: Assignment
    effects: tuple[Literal, ...]

    @property
    def size(self) -> int:
        return len(self.preconditions) + len(self.effects)


def cases(instance: Instance) -> list[Case]:
    """Return STRIPS operators that, between them, do just what the instance does."""
    found = [Case(assignment, ()) for assignment in satisfy(instance.precondition, [{}])]
    for condition, group in instance.effects.items():
        outcomes = (condition, tuple(group)), (negate(condition), ())
        found = [
            Case(assignment, case.effects + more)
            for case in found
            for outcome, more in outcomes
            for assignment in satisfy(outcome, [case.preconditions])
        ]
        check_expansion(sum(case.size for case in found))
    return found


def satisfy(condition: Formula, assignments: list[Assignment]) -> list[Assignment]:
    """Return the ways to extend any of `assignments` so that a simplified condition holds."""
    if isinstance(condition, Literal):
        return _require([condition], assignments)
    assert isinstance(condition, Junction)
    if condition.conjunctive:
        assignments = _require(literals(condition.parts), assignments)
        for part in condition.parts:
            assignments = assignments if isinstance(part, Literal) else satisfy(part, assignments)
        return assignments
    found: list[Assignment] = []
    size = 0
    for assignment in assignments:
        ways = [way for part in condition.parts for way in satisfy(part, [assignment])]
        found += [assignment] if assignment in ways else ways
        check_expansion(size := size + sum(map(len, ways)))
    return found


def _require(needed: list[Literal], assignments: list[Assignment]) -> list[Assignment]:
    extended = (assignment | dict(needed) | assignment for assignment in assignments)
    return [way for way in extended if all(way[atom] == positive for atom, positive in needed)]
