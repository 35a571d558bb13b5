"""Writes out quantifiers over their objects, and replaces static atoms by their truth."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from planrl.planning.grounding.facts import Facts
from planrl.planning.grounding.joins import Row, picker
from planrl.planning.pddl.arithmetic import Inequality
from planrl.planning.pddl.logic import FALSE, TRUE, Condition, join
from planrl.planning.pddl.model import (
    Arithmetic,
    Comparison,
    Formula,
    Junction,
    Literal,
    Quantified,
    Schema,
    When,
    mentioned,
)

Binding: TypeAlias = Mapping[str, str]
Result = TypeVar("Result")


class Instance(NamedTuple):
    """A schema with its arguments filled in. Its effects are grouped by their conditions."""

    precondition: Condition
    effects: dict[Condition, list[Literal]]


class Expander:
    """Makes the instances of one schema."""

    def __init__(self, schema: Schema, facts: Facts) -> None:
        self._preconditions = [Memo(simplify, f, schema, facts) for f in schema.preconditions]
        self._effects = [Memo(_changes, effect, schema, facts) for effect in schema.effects]

    def size(self, count: int) -> int:
        """Return the most parts that `count` instances make it write out."""
        return sum(memo.size(count) for memo in self._preconditions + self._effects)

    def instantiate(self, row: Row) -> Instance:
        groups: dict[Condition, list[Literal]] = {}
        for memo in self._effects:
            for condition, literal in memo.expand(row):
                groups.setdefault(condition, []).append(literal)
        return Instance(join(True, (memo.expand(row) for memo in self._preconditions)), groups)


class Memo(Generic[Result]):
    """A formula, written out just once for all instances that agree on the variables in it."""

    def __init__(
        self,
        write_out: Callable[[Formula, Binding, Facts], Result],
        formula: Formula,
        schema: Schema,
        facts: Facts,
    ) -> None:
        terms = {term for atom in mentioned(formula) for term in atom}
        self._used = {name: kind for name, kind in schema.parameters if name in terms}
        self.key = picker(*map(schema.variables.index, self._used))
        self._write_out, self._formula, self._facts = write_out, formula, facts
        self._size = expanded_size([formula], facts)
        self._most = math.prod(len(facts.problem.members(kind)) for kind in self._used.values())
        self._results: dict[Row, Result] = {}

    def size(self, count: int) -> int:
        return min(count, self._most) * self._size

    def expand(self, row: Row) -> Result:
        key = self.key(row)
        if key not in self._results:
            binding = dict(zip(self._used, key, strict=True))
            self._results[key] = self._write_out(self._formula, binding, self._facts)
        return self._results[key]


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
    if isinstance(formula, Comparison):
        margin = facts.linearise(Arithmetic("-", (formula.left, formula.right)), binding)
        inequality = Inequality(margin, formula.strict)
        if margin.weights:
            return Literal(facts.atom_of(inequality))
        return TRUE if inequality.holds({}) else FALSE
    assert isinstance(formula, Junction | Quantified)
    parts = (simplify(*part, facts) for part in _parts(formula, binding, facts))
    return join(formula[0], parts)


def literals(formulas: Iterable[Formula]) -> list[Literal]:
    return [formula for formula in formulas if isinstance(formula, Literal)]


def _changes(
    effect: Formula, binding: Binding, facts: Facts, condition: Condition = TRUE
) -> list[tuple[Condition, Literal]]:
    """Return each ground literal of an effect, after the condition on which it takes place."""
    if isinstance(effect, Literal):
        literal = _substitute(effect, binding)
        # Deleting an atom if it holds is the same as deleting it, and needs no cases.
        is_plain = not literal.positive and condition == Literal(literal.atom)
        return [(TRUE if is_plain else condition, literal)]
    if isinstance(effect, When):
        condition = join(True, [condition, simplify(effect.condition, binding, facts)])
        return [] if condition == FALSE else _changes(effect.effect, binding, facts, condition)
    assert isinstance(effect, Junction | Quantified)
    parts = _parts(effect, binding, facts)
    return [change for part in parts for change in _changes(*part, facts, condition)]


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
