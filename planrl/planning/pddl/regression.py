"""Regression: what must hold before some effects, for a condition to hold after them.

An atom holds afterwards if an effect adds it, or if it held and none deletes it (Rintanen 2008).
We work on lifted formulas, where two atoms are the same if their arguments are equal. Grounding
settles those equalities, so they cost the search nothing.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from planrl.errors import InputError
from planrl.planning.pddl.logic import FALSE, TRUE, join, negate, replace_leaves, replace_terms
from planrl.planning.pddl.model import (
    EQUALS,
    OBJECT,
    Arithmetic,
    Atom,
    Comparison,
    Expression,
    Formula,
    FunctionTerm,
    Junction,
    Literal,
    Parameter,
    Problem,
    Quantified,
    Schema,
    Type,
    Update,
    When,
    mentioned,
)

# Each update that may or may not reach a number doubles the cases of an expression that reads it.
_MAX_CASES = 1024


class SimpleEffect(NamedTuple):
    """`change` takes place for all objects for `parameters` that meet the `condition`."""

    parameters: tuple[Parameter, ...]
    condition: Formula
    change: Literal | Update

    @property
    def atom(self) -> Atom:
        """The atom or the function term that it changes."""
        return self.change[0]


class Case(NamedTuple):
    """An expression has this `value` where the `condition` holds."""

    condition: Formula
    value: Expression


def simple_effects(
    effect: Formula, parameters: tuple[Parameter, ...] = (), condition: Formula = TRUE
) -> Iterator[SimpleEffect]:
    match effect:
        case Junction(_, parts):
            for part in parts:
                yield from simple_effects(part, parameters, condition)
        case Quantified(_, more, body):
            yield from simple_effects(body, parameters + more, condition)
        case When(test, body):
            yield from simple_effects(body, parameters, join(True, [condition, test]))
        case Literal() | Update():
            yield SimpleEffect(parameters, condition, effect)


class Regression:
    """Regresses the formulas of one action through the `effects` that it has at its start."""

    def __init__(self, problem: Problem, schema: Schema, effects: list[SimpleEffect]) -> None:
        self._problem, self._schema, self._effects = problem, schema, effects
        self._types: dict[str, Type] = {**problem.objects, **dict(schema.parameters)}
        self._fresh = itertools.count()
        self._unfolding: list[str] = []

    def declare(self, parameters: Iterable[Parameter]) -> None:
        """Take note of the types of further variables."""
        self._types.update(parameters)

    def condition(self, condition: Formula) -> Formula:
        return replace_leaves(self._renamed(condition, {}), self._leaf)

    def cases(self, expression: Expression) -> list[Case]:
        """Return the values that an expression may have afterwards, in terms of those before."""
        if isinstance(expression, FunctionTerm):
            return self.updated(expression.atom, expression, self._effects)
        if not isinstance(expression, Arithmetic):
            return [Case(TRUE, expression)]
        found: list[Case] = []
        for choice in itertools.product(*map(self.cases, expression.operands)):
            conditions, values = zip(*choice, strict=True)
            found.append(Case(join(True, conditions), Arithmetic(expression.symbol, values)))
            self._check_size(found)
        return found

    def updated(self, term: Atom, value: Expression, effects: Iterable[SimpleEffect]) -> list[Case]:
        """Return what `effects` may make of a function term that has `value`."""
        cases = [Case(TRUE, value)]
        for parameters, test, update in self._matches(term, effects):
            if not isinstance(update, Update):
                continue
            if parameters:
                raise self._unsupported(f"changes {term[0]} for many objects and then uses it")
            changed = [
                Case(
                    join(True, [condition, test]),
                    update.amount if update.assigns else Arithmetic("+", (old, update.amount)),
                )
                for condition, old in cases
            ]
            unchanged = [Case(join(True, [other, negate(test)]), old) for other, old in cases]
            cases = [case for case in changed + unchanged if case.condition != FALSE]
            self._check_size(cases)
        return cases

    def reaches(self, atom: Atom, effects: Iterable[SimpleEffect]) -> Formula:
        """Return the condition on which one of `effects` changes an atom or a function term."""
        ways = [
            Quantified(False, parameters, condition) if parameters else condition
            for parameters, condition, _ in self._matches(atom, effects)
        ]
        return join(False, ways)

    def _leaf(self, leaf: Formula) -> Formula:
        if isinstance(leaf, Comparison):
            ways = [
                join(True, [test, other_test, Comparison(left, right, leaf.strict)])
                for test, left in self.cases(leaf.left)
                for other_test, right in self.cases(leaf.right)
            ]
            return join(False, ways)
        assert isinstance(leaf, Literal)
        holds = self._holds(leaf.atom)
        return holds if leaf.positive else negate(holds)

    def _holds(self, atom: Atom) -> Formula:
        rules = [rule for rule in self._problem.rules if rule.name == atom[0]]
        if rules and self._is_affected(atom[0]):
            return self._unfolded(atom, rules)
        added, deleted = (self.reaches(atom, setting(self._effects, to)) for to in (True, False))
        return join(False, [added, join(True, [Literal(atom), negate(deleted)])])

    def _is_affected(self, derived: str) -> bool:
        """Whether the effects change anything that a derived predicate depends on."""
        read, size = {derived}, 0
        while size < len(read):
            size = len(read)
            bodies = [r.preconditions for r in self._problem.rules if r.name in read]
            read |= {atom[0] for body in bodies for part in body for atom in mentioned(part)}
        return any(effect.atom[0] in read for effect in self._effects)

    def _unfolded(self, atom: Atom, rules: list[Schema]) -> Formula:
        if atom[0] in self._unfolding:
            raise self._unsupported(f"changes what the recursive {atom[0]} means and then needs it")
        self._unfolding.append(atom[0])
        ways = [
            way
            for rule in rules
            for way in simple_effects(
                rule.effects[0], rule.parameters, Junction(True, rule.preconditions)
            )
        ]
        holds = self.condition(self.reaches(atom, ways))
        self._unfolding.pop()
        return holds

    def _matches(self, atom: Atom, effects: Iterable[SimpleEffect]) -> Iterator[SimpleEffect]:
        """Yield the effects that may change `atom`, narrowed to the cases in which they do."""
        for effect in effects:
            if effect.atom[0] != atom[0]:
                continue
            names, kinds = {}, dict(effect.parameters)
            for own, term in zip(effect.atom[1:], atom[1:], strict=True):
                if own in kinds and own not in names and self._is_always_of(term, kinds[own]):
                    names[own] = term
            left = self._fresh_copies([p for p in effect.parameters if p.name not in names], names)
            change = self._renamed(effect.change, names)
            assert isinstance(change, Literal | Update)
            equalities = map(self._equality, change[0][1:], atom[1:])
            condition = join(True, [*equalities, self._renamed(effect.condition, names)])
            if condition != FALSE:
                yield SimpleEffect(left, condition, change)

    def _is_always_of(self, term: str, kind: Type) -> bool:
        return self._problem.descendants(kind).issuperset(self._types.get(term, OBJECT))

    def _equality(self, first: str, second: str) -> Formula:
        if first == second:
            return TRUE
        problem, types = self._problem, self._types
        if first in problem.objects and second in problem.objects:
            return FALSE
        if not problem.types_overlap(types.get(first, OBJECT), types.get(second, OBJECT)):
            return FALSE
        return Literal((EQUALS, *sorted([first, second])))

    def _fresh_copies(
        self, parameters: Iterable[Parameter], names: dict[str, str]
    ) -> tuple[Parameter, ...]:
        """Return new variables, and enter them in `names`. No name in PDDL has a space."""
        copies = []
        for name, kind in parameters:
            names[name] = f"{name} {next(self._fresh)}"
            copies.append(Parameter(names[name], kind))
        self.declare(copies)
        return tuple(copies)

    def _renamed(self, formula: Formula, names: Mapping[str, str]) -> Formula:
        """Return a copy with other terms. Its quantifiers get variables that no other one has."""

        def atom(old: Atom) -> Atom:
            return tuple([names.get(term, term) for term in old])

        def number(old: Expression) -> Expression:
            return replace_terms(old, lambda term: FunctionTerm(atom(term.atom)))

        match formula:
            case Literal(old, positive):
                return Literal(atom(old), positive)
            case Comparison(left, right, strict):
                return Comparison(number(left), number(right), strict)
            case Update(target, amount, assigns):
                return Update(atom(target), number(amount), assigns)
            case Junction(conjunctive, parts):
                return Junction(conjunctive, tuple(self._renamed(part, names) for part in parts))
        assert isinstance(formula, Quantified)
        inner = dict(names)
        parameters = self._fresh_copies(formula.parameters, inner)
        return Quantified(formula.universal, parameters, self._renamed(formula.body, inner))

    def _check_size(self, cases: list[Case]) -> None:
        if len(cases) > _MAX_CASES:
            raise self._unsupported(f"may change a number in over {_MAX_CASES} ways and uses it")

    def _unsupported(self, what: str) -> InputError:
        return self._schema.source.error(f"not supported: action {self._schema.name} {what}")


def setting(effects: Iterable[SimpleEffect], truth: bool) -> list[SimpleEffect]:
    """Return the effects that add an atom or, unless `truth`, that delete one."""
    return [e for e in effects if isinstance(e.change, Literal) and e.change.positive == truth]
