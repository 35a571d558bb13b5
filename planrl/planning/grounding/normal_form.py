"""Rewrites schemas so that joins can do what would otherwise be tried for each tuple of objects."""

import itertools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from planrl.planning.grounding.expansion import literals
from planrl.planning.grounding.facts import Facts
from planrl.planning.grounding.joins import Pattern, Query
from planrl.planning.grounding.size import TooLarge
from planrl.planning.pddl.formulas import conjuncts
from planrl.planning.pddl.model import (
    Formula,
    Junction,
    Literal,
    Parameter,
    Quantified,
    Schema,
    When,
    mentioned,
)

# A condition with more alternatives than this stays whole, and is written out for each instance.
_MAX_ALTERNATIVES = 64


class Alternative(NamedTuple):
    """One way to meet a condition: some objects for `parameters` that meet all `conditions`."""

    parameters: tuple[Parameter, ...]
    conditions: tuple[Formula, ...]


def alternatives(condition: Formula) -> list[Alternative]:
    """Multiply out `or` and `exists`, outside any `forall`."""
    found = [Alternative((), (condition,))]
    match condition:
        case Quantified(False, parameters, body):
            found = [Alternative(parameters + more, parts) for more, parts in alternatives(body)]
        case Junction(False, parts):
            found = [way for part in parts for way in alternatives(part)]
        case Junction(True, parts):
            choices = list(map(alternatives, parts))
            if math.prod(map(len, choices)) <= _MAX_ALTERNATIVES:
                found = list(map(_merge, itertools.product(*choices)))
    return found


def _merge(ways: tuple[Alternative, ...]) -> Alternative:
    return Alternative(
        tuple(parameter for way in ways for parameter in way.parameters),
        tuple(condition for way in ways for condition in way.conditions),
    )


def split_rule(rule: Schema) -> Iterator[Schema]:
    """Yield a rule for each way to derive the atom."""
    for parameters, conditions in alternatives(Junction(True, rule.preconditions)):
        yield rule._replace(
            parameters=rule.parameters + parameters, preconditions=conjuncts(conditions)
        )


def split_effects(action: Schema) -> tuple[Schema, list[Schema]]:
    """Return an action without its `forall` and `when` effects, and a schema for each of those.

    Such a schema has the action's parameters, then the quantified ones, and its condition as its
    precondition.
    """
    bare, *nested = _scopes(action._replace(preconditions=()))
    return action._replace(effects=bare.effects), [scope for scope in nested if scope.effects]


def _scopes(scope: Schema) -> Iterator[Schema]:
    nested = [effect for effect in scope.effects if isinstance(effect, Quantified | When)]
    plain = [effect for effect in scope.effects if not isinstance(effect, Quantified | When)]
    yield scope._replace(effects=tuple(plain), costs=())
    for effect in nested:
        if isinstance(effect, When):
            inner = scope._replace(
                preconditions=scope.preconditions + conjuncts([effect.condition]),
                effects=conjuncts([effect.effect]),
            )
        else:
            inner = scope._replace(
                parameters=scope.parameters + effect.parameters, effects=conjuncts([effect.body])
            )
        yield from _scopes(inner)


def tabulate_static_choices(schema: Schema, facts: Facts) -> Schema:
    """Replace each static precondition with `or` or `exists` by a table of where it holds."""
    return schema._replace(
        preconditions=tuple(
            _tabulate(condition, schema, facts) or condition for condition in schema.preconditions
        )
    )


def _tabulate(condition: Formula, schema: Schema, facts: Facts) -> Literal | None:
    if isinstance(condition, Literal):
        return None
    terms = {term for atom in mentioned(condition) for term in atom}
    variables = [variable for variable in schema.variables if variable in terms]
    ways = alternatives(condition)
    if not all(_is_table(way.conditions, variables, facts) for way in ways):
        return None
    try:
        rows = [
            row
            for parameters, conditions in ways
            for row in Query(
                variables,
                [facts.pattern(literal) for literal in literals(conditions)]
                + [Pattern(facts.type_table(kind), (name,)) for name, kind in parameters],
            ).run()
        ]
    except TooLarge:
        return None  # The other preconditions may leave few enough instances to test one by one.
    return Literal((facts.add_table(rows), *variables))


def _is_table(conditions: Iterable[Formula], variables: list[str], facts: Facts) -> bool:
    """Whether the conditions are static literals, whose positive ones bind all the variables."""
    unbound = set(variables)
    for condition in conditions:
        if not isinstance(condition, Literal) or condition.atom[0] in facts.fluents:
            return False
        if condition.positive:
            unbound -= set(condition.atom)
    return not unbound
