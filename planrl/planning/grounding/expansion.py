"""Compiles quantifiers, disjunction and conditional effects down to STRIPS, one instance at a time.

Quantifiers become conjunctions and disjunctions over objects, and static atoms are replaced by
their truth. What still depends on the state splits the instance into cases: one for each way to
meet the precondition and to decide every effect's condition.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from planrl.planning.grounding.facts import Facts
from planrl.planning.grounding.joins import Row
from planrl.planning.grounding.size import check_expansion
from planrl.planning.pddl.model import Atom, Formula, Junction, Literal, Quantified, Schema, When

Binding: TypeAlias = Mapping[str, str]
Condition: TypeAlias = Literal | Junction
Assignment: TypeAlias = dict[Atom, bool]

TRUE, FALSE = Junction(True, ()), Junction(False, ())


class Case(NamedTuple):
    preconditions: Assignment
    effects: tuple[Literal, ...]


def is_strips(schema: Schema) -> bool:
    return all(isinstance(formula, Literal) for formula in schema.preconditions + schema.effects)


def expanded_size(formulas: Iterable[Formula], facts: Facts) -> int:
    """Return how many parts the formulas have once their quantifiers are written out."""
    size = 0
    for formula in formulas:
        match formula:
            case Junction(_, parts):
                size += expanded_size(parts, facts)
            case Quantified(_, parameters, body):
                copies = math.prod(len(facts.problem.members(kind)) for _, kind in parameters)
                size += copies * expanded_size([body], facts)
            case When(condition, effect):
                size += expanded_size([condition, effect], facts)
        size += 1
    return size


def simplify(formula: Formula, binding: Binding, facts: Facts) -> Condition:
    """Return a ground condition with no quantifier and no static atom."""
    if isinstance(formula, Literal):
        literal = _substitute(formula, binding)
        if literal.atom[0] in facts.fluents:
            return literal
        return TRUE if facts.agrees_with(literal) else FALSE
    assert not isinstance(formula, When)
    parts = (simplify(*part, facts) for part in _parts(formula, binding, facts))
    return _join(formula[0], parts)


def possible_adds(schema: Schema, row: Row, facts: Facts) -> Iterator[Atom]:
    """Yield the atoms that an instance adds in some state that static facts allow."""
    precondition, effects = _instantiate(schema, row, facts)
    if precondition != FALSE:
        yield from (atom for group in effects.values() for atom, positive in group if positive)


def cases(schema: Schema, row: Row, facts: Facts) -> list[Case]:
    """Return STRIPS operators that, between them, do just what the instance does."""
    precondition, effects = _instantiate(schema, row, facts)
    found = [Case(assignment, ()) for assignment in satisfy(precondition, [{}])]
    for condition, group in effects.items():
        outcomes = (condition, tuple(group)), (_negate(condition), ())
        found = [
            Case(assignment, case.effects + more)
            for case in found
            for outcome, more in outcomes
            for assignment in satisfy(outcome, [case.preconditions])
        ]
        check_expansion(sum(len(case.preconditions) + len(case.effects) for case in found))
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


def literals(formulas: Iterable[Formula]) -> list[Literal]:
    return [formula for formula in formulas if isinstance(formula, Literal)]


def _require(needed: list[Literal], assignments: list[Assignment]) -> list[Assignment]:
    extended = (assignment | dict(needed) | assignment for assignment in assignments)
    return [way for way in extended if all(way[atom] == positive for atom, positive in needed)]


def _instantiate(
    schema: Schema, row: Row, facts: Facts
) -> tuple[Condition, dict[Condition, list[Literal]]]:
    """Return an instance's precondition, and its effects grouped by their conditions."""
    binding = dict(zip(schema.variables, row, strict=True))
    groups: dict[Condition, list[Literal]] = {}

    def collect(effect: Formula, binding: Binding, condition: Condition) -> None:
        if isinstance(effect, Literal):
            literal = _substitute(effect, binding)
            # Deleting an atom if it holds is the same as deleting it, and needs no cases.
            is_plain = not literal.positive and condition == Literal(literal.atom)
            groups.setdefault(TRUE if is_plain else condition, []).append(literal)
        elif isinstance(effect, When):
            condition = _join(True, [condition, simplify(effect.condition, binding, facts)])
            if condition != FALSE:
                collect(effect.effect, binding, condition)
        else:
            for part in _parts(effect, binding, facts):
                collect(*part, condition)

    collect(Junction(True, schema.effects), binding, TRUE)
    return simplify(Junction(True, schema.preconditions), binding, facts), groups


def _parts(
    formula: Junction | Quantified, binding: Binding, facts: Facts
) -> Iterator[tuple[Formula, Binding]]:
    if isinstance(formula, Junction):
        return ((part, binding) for part in formula.parts)
    choices = [
        [(name, member) for member in facts.problem.members(kind)]
        for name, kind in formula.parameters
    ]
    return ((formula.body, {**binding, **dict(more)}) for more in itertools.product(*choices))


def _substitute(literal: Literal, binding: Binding) -> Literal:
    return Literal(tuple([binding.get(term, term) for term in literal.atom]), literal.positive)


def _join(conjunctive: bool, parts: Iterable[Condition]) -> Condition:
    kept: dict[Formula, None] = {}
    for part in parts:
        if isinstance(part, Junction) and part.conjunctive == conjunctive:
            kept.update(dict.fromkeys(part.parts))
        elif part == (FALSE if conjunctive else TRUE):
            return part
        else:
            kept[part] = None
    if len(kept) == 1 and isinstance(only := next(iter(kept)), Literal | Junction):
        return only
    return Junction(conjunctive, tuple(kept))


def _negate(condition: Formula) -> Condition:
    if isinstance(condition, Literal):
        return Literal(condition.atom, not condition.positive)
    assert isinstance(condition, Junction)
    return Junction(not condition.conjunctive, tuple(map(_negate, condition.parts)))
