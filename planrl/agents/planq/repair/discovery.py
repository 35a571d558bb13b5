"""Makes an operator of the changes that no operator explains.

It is their least general generalisation (Plotkin 1970): its effects are what they all have in
common, and places that always held one object share a parameter. Its preconditions are what was
always true of those parameters. Whatever else it needs is found later, like any missing
precondition, since a guess that is too strict would never be put to the test.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from planrl.agents.planq.domain_learner import Repair
from planrl.agents.planq.repair.evidence import Leg, State
from planrl.agents.planq.repair.explanation import Explainer
from planrl.agents.planq.repair.logic import Logic, bind
from planrl.agents.planq.repair.repairs import MISSING_OPERATOR
from planrl.planning.pddl.model import Atom, Literal, Parameter, Problem, Schema, Type, to_pddl
from planrl.planning.pddl.syntax import Node
from planrl.planning.pddl.writer import write_action

# These bound the work of aligning changes, and the size of the ground task.
_MOST_EXAMPLES, _MOST_ALIGNMENTS, _MOST_INSTANCES = 32, 720, 10_000

Kind = tuple[str, bool]
"""A predicate, and whether its atoms become true."""

Column = tuple[str, ...]
"""The object at one place of an effect, in each example."""


class _Example(NamedTuple):
    changes: tuple[Literal, ...]
    before: State


class _Effect(NamedTuple):
    kind: Kind
    columns: tuple[Column, ...]


def discover(
    legs: Counter[Leg], explainer: Explainer, logic: Logic, read: Collection[str]
) -> Iterator[Repair]:
    """Yield an operator for each kind of unexplained change to the predicates that are `read`."""
    examples: defaultdict[Kind, Counter[_Example]] = defaultdict(Counter)
    for leg, count in legs.items():
        residue = logic.of_known_objects(explainer.explain(leg).residue, leg.before)
        changes = [change for change in residue if change.atom[0] in read]
        for kind in dict.fromkeys(map(_kind, changes)):
            examples[kind][_Example(tuple(changes), leg.before)] += count
    for kind in sorted(examples, key=lambda kind: (not kind[1], kind[0])):
        name = _name(kind, logic.problem)
        schema = _generalise(name, list(examples[kind])[:_MOST_EXAMPLES], logic)
        if schema:
            first = next(
                change for change in next(iter(examples[kind])).changes if _kind(change) == kind
            )
            seen = f"{to_pddl(first.atom)} {'came true' if first.positive else 'was lost'}"
            count = examples[kind].total()
            why = f"no operator explained {count} change{'s' * (count != 1)}, as when {seen}"
            yield Repair(MISSING_OPERATOR, name, write_action(schema, logic.problem), why)


def _kind(literal: Literal) -> Kind:
    return literal.atom[0], literal.positive


def possible_names(problem: Problem) -> list[str]:
    """Return every name that `discover` may give in this domain."""
    return [_name(kind, problem) for kind in itertools.product(problem.predicates, (True, False))]


def _name(kind: Kind, problem: Problem) -> str:
    name = f"{'achieve' if kind[1] else 'undo'}-{kind[0]}"
    while any(schema.name == name for schema in problem.schemas):
        name += "-too"
    return name


def _generalise(name: str, examples: list[_Example], logic: Logic) -> Schema | None:
    """Begin with the smallest change, in which the least has happened by coincidence."""
    first, *others = examples = sorted(examples, key=lambda example: len(example.changes))
    effects = [_Effect(_kind(c), tuple((name,) for name in c.atom[1:])) for c in first.changes]
    for count, example in enumerate(others, 2):
        options = list(itertools.islice(_alignments(effects, example), _MOST_ALIGNMENTS))
        fewest = min(len(_columns(option)) for option in options)
        effects = max(
            (option for option in options if len(_columns(option)) == fewest),
            key=lambda option: len(_schema(name, option, examples[:count], logic).preconditions),
        )
    schema = _schema(name, effects, examples, logic)
    tied = {
        term
        for condition in schema.preconditions
        if isinstance(condition, Literal) and condition.atom[0] in logic.static_by_predicate
        for term in condition.atom
    }
    free = [len(logic.members(k, first.before)) for v, k in schema.parameters if v not in tied]
    return schema if math.prod(free) <= _MOST_INSTANCES else None


def _alignments(effects: list[_Effect], example: _Example) -> Iterator[list[_Effect]]:
    """Yield each way to pair the effects with like changes. Those with no partner are dropped."""
    ways = []
    for kind in dict.fromkeys(effect.kind for effect in effects):
        own = [effect for effect in effects if effect.kind == kind]
        atoms = [change.atom for change in example.changes if _kind(change) == kind]
        size = min(len(own), len(atoms))
        pairings = (
            list(map(_extended, kept, partners))
            for kept in itertools.combinations(own, size)
            for partners in itertools.permutations(atoms, size)
        )
        ways.append(list(itertools.islice(pairings, _MOST_ALIGNMENTS)))
    return (list(itertools.chain(*parts)) for parts in itertools.product(*ways))


def _extended(effect: _Effect, atom: Atom) -> _Effect:
    pairs = zip(effect.columns, atom[1:], strict=True)
    return _Effect(effect.kind, tuple((*column, name) for column, name in pairs))


def _columns(effects: Iterable[_Effect]) -> list[Column]:
    return list(dict.fromkeys(column for effect in effects for column in effect.columns))


def _schema(name: str, effects: list[_Effect], examples: list[_Example], logic: Logic) -> Schema:
    varying = [c for c in _columns(effects) if len(set(c)) > 1 or c[0] not in logic.constants]
    variables = {c: f"?x{n + 1 if len(varying) > 1 else ''}" for n, c in enumerate(varying)}
    kinds: dict[str, Type] = {}
    literals = []
    for (predicate, positive), columns in effects:
        terms = [variables.get(column, column[0]) for column in columns]
        literals.append(Literal((predicate, *terms), positive))
        for term, kind in zip(terms, logic.predicates[predicate], strict=True):
            known = kinds.get(term, kind)
            kinds[term] = min(known, kind, key=lambda k: len(logic.problem.descendants(k)))
    parameters = tuple(Parameter(variable, kinds[variable]) for variable in variables.values())
    literals.sort(key=lambda literal: not literal.positive)
    schema = Schema(name, parameters, (), tuple(literals), (), Node())

    bindings = [{v: column[n] for column, v in variables.items()} for n in range(len(examples))]
    always = [
        Literal(atom)
        for atom in logic.true_atoms(bindings[0], examples[0].before)
        if (Literal(atom, False) in literals or not bindings[0].keys().isdisjoint(atom))
        and logic.is_well_typed(Literal(atom), schema)
        and all(
            logic.holds(Literal(bind(atom, binding)), {}, example.before)
            for binding, example in zip(bindings, examples, strict=True)
        )
    ]
    return schema._replace(preconditions=tuple(always))
