"""Rewrites a domain for objects that are not known yet, so that one grounding serves many labels.

Each type gets anonymous *slots* for objects, and the label's static facts become atoms that no
operator changes. A slot is in use while PRESENT holds of it. A schema with too many instances is
ground only for the static facts that the scope lists, which is the usual pruning.
"""

import dataclasses
import math
from collections.abc import Iterable

from planrl.agents.symbolic.scope import Scope
from planrl.planning.grounding.expansion import literals
from planrl.planning.grounding.normal_form import split_rule
from planrl.planning.pddl.model import (
    EQUALS,
    Formula,
    Junction,
    Literal,
    Parameter,
    Problem,
    Quantified,
    Schema,
    When,
    changed_predicates,
)

# No name in PDDL has a space.
PRESENT, _POSSIBLE = "the label names", "possibly "

MOST_UNPRUNED = 40_000
"""Instances of one schema. Unused ones slow plans; with pruning, new facts cost a grounding."""


def slot_names(kind: str, capacity: int) -> list[str]:
    return [f"{kind} {index}" for index in range(capacity)]


def with_slots(domain: Problem, scope: Scope) -> tuple[Problem, frozenset[str]]:
    """Return the problem to ground, and the predicates of which only `scope.facts` may hold."""
    objects = dict(domain.objects)
    for kind, capacity in sorted(scope.capacities):
        objects |= dict.fromkeys(slot_names(kind, capacity), (kind,))
    problem = dataclasses.replace(
        domain,
        objects=objects,
        initial=[(_POSSIBLE + name, *args) for name, *args in sorted(scope.facts)],
        _members={},
    )
    derived = {rule.name for rule in domain.rules}
    effects = [effect for schema in domain.schemas for effect in schema.effects]
    static = domain.predicates.keys() - derived - set(changed_predicates(effects))
    pruning: set[str] = set()

    def rewritten(schema: Schema) -> Schema:
        given = [
            atom
            for atom, positive in literals(schema.preconditions)
            if positive and atom[0] != EQUALS and atom[0] not in derived
        ]
        # An atom that holds names only objects that are present.
        named = {term for atom in given for term in atom}
        guards = _presence(each for each in schema.parameters if each.name not in named)
        if math.prod(len(problem.members(kind)) for _, kind in schema.parameters) > MOST_UNPRUNED:
            pruned = [atom for atom in given if atom[0] in static and atom[1:]]
            guards += [Literal((_POSSIBLE + name, *args)) for name, *args in pruned]
            pruning.update(atom[0] for atom in pruned)
        return schema._replace(
            preconditions=(*map(_condition, schema.preconditions), *guards),
            effects=tuple(map(_effect, schema.effects)),
        )

    problem.schemas = list(map(rewritten, domain.schemas))
    problem.rules = [rewritten(way) for rule in domain.rules for way in split_rule(rule)]
    return problem, frozenset(pruning)


def _presence(parameters: Iterable[Parameter], positive: bool = True) -> list[Literal]:
    return [Literal((PRESENT, name), positive) for name, _ in parameters]


def _condition(formula: Formula) -> Formula:
    """Let quantifiers range over the slots that are in use."""
    if isinstance(formula, Junction):
        return formula._replace(parts=tuple(map(_condition, formula.parts)))
    if isinstance(formula, Quantified):
        exists = not formula.universal
        parts = (*_presence(formula.parameters, exists), _condition(formula.body))
        return formula._replace(body=Junction(exists, parts))
    return formula


def _effect(formula: Formula) -> Formula:
    if isinstance(formula, Junction):
        return formula._replace(parts=tuple(map(_effect, formula.parts)))
    if isinstance(formula, When):
        return When(_condition(formula.condition), _effect(formula.effect))
    if isinstance(formula, Quantified) and not _only_deletes(formula.body):
        in_use = Junction(True, tuple(_presence(formula.parameters)))
        return formula._replace(body=When(in_use, _effect(formula.body)))
    return formula


def _only_deletes(effect: Formula) -> bool:
    """Such an effect does no harm to a slot that is not in use."""
    if isinstance(effect, Junction):
        return all(map(_only_deletes, effect.parts))
    return isinstance(effect, Literal) and not effect.positive
