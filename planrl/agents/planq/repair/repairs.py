"""What repairs make of a domain. Repairs are kept as PDDL text."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterable, Iterator

from planrl.agents.planq.domain_learner import Repair
from planrl.errors import InputError
from planrl.planning.pddl.formulas import FormulaReader
from planrl.planning.pddl.model import Formula, Problem, Schema
from planrl.planning.pddl.reader import read_action
from planrl.planning.pddl.syntax import Node, Text, parse
from planrl.planning.pddl.writer import write_formula

KINDS = MISSING_OPERATOR, WRONG_EFFECT, MISSING_EFFECT, MISSING_PRECONDITION = (
    "missing operator",
    "wrong effect",
    "missing effect",
    "missing precondition",
)


Repairs = tuple[Repair, ...]


def in_order(repairs: Iterable[Repair]) -> Repairs:
    """New operators come first, since they may have repairs of their own."""
    return tuple(sorted(repairs, key=lambda r: (KINDS.index(r.kind), r.operator, r.pddl)))


def repaired(problem: Problem, repairs: Iterable[Repair]) -> Problem:
    """Return a copy of `problem` with those of the repairs that fit it."""
    schemas = {schema.name: schema for schema in problem.schemas}
    schemas |= {schema.name: schema for _, schema in _applied(problem, repairs)}
    return dataclasses.replace(problem, schemas=list(schemas.values()))


def fitting(problem: Problem, repairs: Iterable[Repair]) -> Repairs:
    """Return the repairs that change something. The domain may have been edited since."""
    return tuple(repair for repair, _ in _applied(problem, repairs))


def versions(repairs: Iterable[Repair]) -> dict[str, str]:
    """Return by schema a text that differs for each set of repairs that needs its own skill."""
    texts: dict[str, str] = {}
    for repair in in_order(repair for repair in repairs if not repair.keeps_skill):
        texts[repair.operator] = f"{texts.get(repair.operator, '')} {repair.kind} {repair.pddl}"
    return texts


def formula_of(repair: Repair, schema: Schema, problem: Problem) -> Formula:
    reader = FormulaReader(problem, "a repair").within(schema.parameters)
    node = _parse(repair.pddl)
    return reader.condition(node) if repair.kind == MISSING_PRECONDITION else reader.effect(node)


def repair_of(kind: str, schema: Schema, formula: Formula, problem: Problem, why: str) -> Repair:
    return Repair(kind, schema.name, write_formula(formula, problem), why)


def _applied(problem: Problem, repairs: Iterable[Repair]) -> Iterator[tuple[Repair, Schema]]:
    schemas = {schema.name: schema for schema in problem.schemas}
    for repair in in_order(repairs):
        with contextlib.suppress(InputError):
            old = schemas.get(repair.operator)
            new = _changed(old, repair, problem)
            if new and new != old and new.name == repair.operator:
                schemas[new.name] = new
                yield repair, new


def _changed(schema: Schema | None, repair: Repair, problem: Problem) -> Schema | None:
    if repair.kind == MISSING_OPERATOR:
        return schema or read_action(_parse(repair.pddl), problem)
    if schema is None:
        return None
    formula = formula_of(repair, schema, problem)
    if repair.kind == WRONG_EFFECT:
        return schema._replace(effects=tuple(e for e in schema.effects if e != formula))
    if repair.kind == MISSING_EFFECT:
        return schema._replace(effects=(*schema.effects, *{formula} - set(schema.effects)))
    conditions = schema.preconditions
    return schema._replace(preconditions=(*conditions, *{formula} - set(conditions)))


@functools.lru_cache(256)
def _parse(pddl: str) -> Node:
    return parse(Text("a repair", pddl)).child(0, "a list")
