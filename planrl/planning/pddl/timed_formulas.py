"""Reads the duration, the conditions and the effects of a durative action."""

from planrl.errors import InputError
from planrl.planning.pddl.formulas import COMPARISONS, FormulaReader, conjuncts
from planrl.planning.pddl.logic import all_of
from planrl.planning.pddl.model import (
    DURATION,
    Bound,
    Formula,
    Quantified,
    TimedConditions,
    TimedEffect,
)
from planrl.planning.pddl.syntax import Node, describe

_START, _OVER_ALL, _END = TIMES = "at start", "over all", "at end"


def read_bounds(node: Node, reader: FormulaReader) -> tuple[Bound, ...]:
    if not node or node.head == "and":
        parts = node.children(1, "a bound, such as (<= ?duration 5)")
        return tuple(bound for part in parts for bound in read_bounds(part, reader))
    if _time(node) == _START:
        return read_bounds(_body(node), reader)
    if node.head not in COMPARISONS or tuple(node[1:2]) != DURATION.atom:
        raise _expected("a duration such as (= ?duration 5)", node, reader)
    node.require_end(3)
    return (Bound(node.head, reader.number(node, 2)),)


def read_conditions(node: Node, reader: FormulaReader) -> TimedConditions:
    if time := _time(node):
        conditions = conjuncts([reader.condition(_body(node))])
        return TimedConditions(*(conditions if each == time else () for each in TIMES))
    if not node or node.head == "and":
        parts = [read_conditions(part, reader) for part in node.children(1, "a condition")]
        return _merged(*parts)
    if node.head == "forall":
        parameters, inner = reader.quantify(node)
        timed = read_conditions(node.child(2, "a condition"), inner)
        return TimedConditions(
            *((Quantified(True, parameters, all_of(body)),) if body else () for body in timed)
        )
    raise _expected("(at start ...), (over all ...) or (at end ...)", node, reader)


def read_effects(node: Node, reader: FormulaReader) -> tuple[TimedEffect, ...]:
    if (time := _time(node)) in (_START, _END):
        effects = conjuncts([reader.effect(_body(node))])
        return tuple(TimedEffect(time == _END, effect) for effect in effects)
    match node.head if node else "and":
        case "and":
            parts = node.children(1, "an effect")
            return tuple(effect for part in parts for effect in read_effects(part, reader))
        case "forall":
            parameters, inner = reader.quantify(node)
            body = read_effects(node.child(2, "an effect"), inner)
            return tuple(each._replace(parameters=parameters + each.parameters) for each in body)
        case "when":
            return _read_conditional_effects(node, reader)
        case "increase" | "decrease":
            reader.effect(node)  # This names a continuous effect, which needs no time.
    raise _expected("(at start ...) or (at end ...)", node, reader)


def _read_conditional_effects(node: Node, reader: FormulaReader) -> tuple[TimedEffect, ...]:
    node.require_end(3)
    tests = read_conditions(node.child(1, "a condition"), reader)
    body = read_effects(node.child(2, "an effect"), reader)
    if (tests.over_all or tests.at_end) and not all(effect.at_end for effect in body):
        raise node.error(f"in {reader.place}: an effect at start cannot have a later condition")
    return tuple(each._replace(conditions=_merged(tests, each.conditions)) for each in body)


def _merged(*parts: TimedConditions) -> TimedConditions:
    columns: list[tuple[tuple[Formula, ...], ...]] = list(zip(*parts, strict=True))
    return TimedConditions(*(sum(column, ()) for column in columns))


def _time(node: Node) -> str:
    """Return the time that a list opens with, or "". (at start b) is an atom, and has none."""
    if len(node) < 3 or not isinstance(node[2], Node):
        return ""
    return next((time for time in TIMES if node[:2] == time.split()), "")


def _body(node: Node) -> Node:
    node.require_end(3)
    return node.child(2, "a list")


def _expected(what: str, node: Node, reader: FormulaReader) -> InputError:
    return node.error(f"in {reader.place}: expected {what}, found {describe(node)}")
