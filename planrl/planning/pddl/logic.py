"""Builds formulas from others: junctions, negations and substitutions."""

from collections.abc import Callable, Iterable
from typing import TypeAlias

from planrl.planning.pddl.model import (
    Arithmetic,
    Comparison,
    Expression,
    Formula,
    FunctionTerm,
    Junction,
    Literal,
    Quantified,
    When,
)

Condition: TypeAlias = Literal | Junction

TRUE, FALSE = Junction(True, ()), Junction(False, ())


def join(conjunctive: bool, parts: Iterable[Formula]) -> Condition:
    """Return the `and` or the `or` of the parts, without repeats or needless nesting."""
    kept: dict[Formula, None] = {}
    decisive = FALSE if conjunctive else TRUE
    for part in parts:
        if isinstance(part, Junction) and part.conjunctive == conjunctive:
            kept.update(dict.fromkeys(part.parts))
        elif part == decisive:
            return decisive
        else:
            kept[part] = None
    if len(kept) == 1 and isinstance(only := next(iter(kept)), Literal | Junction):
        return only
    return Junction(conjunctive, tuple(kept))


def negate(condition: Formula) -> Condition:
    if isinstance(condition, Literal):
        return Literal(condition.atom, not condition.positive)
    if isinstance(condition, Junction):
        return Junction(not condition.conjunctive, tuple(map(negate, condition.parts)))
    if isinstance(condition, Comparison):
        return Junction(True, (Comparison(condition.right, condition.left, not condition.strict),))
    assert isinstance(condition, Quantified)
    opposite = Quantified(not condition.universal, condition.parameters, negate(condition.body))
    return Junction(True, (opposite,))


def replace_terms(
    expression: Expression, replacement: Callable[[FunctionTerm], Expression]
) -> Expression:
    if isinstance(expression, FunctionTerm):
        return replacement(expression)
    if isinstance(expression, Arithmetic):
        operands = tuple(replace_terms(operand, replacement) for operand in expression.operands)
        return Arithmetic(expression.symbol, operands)
    return expression


def replace_leaves(formula: Formula, replacement: Callable[[Formula], Formula]) -> Formula:
    """Return a condition with each of its literals and comparisons replaced."""
    if isinstance(formula, Junction):
        parts = (replace_leaves(part, replacement) for part in formula.parts)
        return join(formula.conjunctive, parts)
    if isinstance(formula, Quantified):
        body = replace_leaves(formula.body, replacement)
        is_settled = body == (TRUE if formula.universal else FALSE)
        return body if is_settled else formula._replace(body=body)
    return replacement(formula)


def select_effects(
    effects: Iterable[Formula], is_wanted: Callable[[Formula], bool]
) -> tuple[Formula, ...]:
    """Return just the wanted literals and updates, each under its own `forall` and `when`."""
    kept: list[Formula] = []
    for effect in effects:
        match effect:
            case Junction(_, parts):
                kept += select_effects(parts, is_wanted)
            case Quantified(universal, parameters, body):
                if inner := select_effects([body], is_wanted):
                    kept.append(Quantified(universal, parameters, all_of(inner)))
            case When(condition, body):
                if inner := select_effects([body], is_wanted):
                    kept.append(When(condition, all_of(inner)))
            case _ if is_wanted(effect):
                kept.append(effect)
    return tuple(kept)


def all_of(parts: tuple[Formula, ...]) -> Formula:
    """Return a conjunction that keeps repeats, since two equal increases add up."""
    return parts[0] if len(parts) == 1 else Junction(True, parts)
