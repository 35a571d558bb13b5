"""Writes a problem's domain as standard PDDL, which stricter readers than ours take too."""

from collections.abc import Iterable, Iterator
from itertools import groupby

import numpy as np

from planrl.planning.pddl.model import (
    DURATION,
    EQUALS,
    OBJECT,
    TOTAL_COST,
    Arithmetic,
    Comparison,
    DurativeAction,
    Expression,
    Formula,
    FunctionTerm,
    Junction,
    Literal,
    Parameter,
    Problem,
    Quantified,
    Schema,
    Signatures,
    TimedConditions,
    TimedEffect,
    Type,
    Update,
    When,
    all_literals,
    function_terms,
    mentioned,
    to_pddl,
)
from planrl.planning.pddl.timed_formulas import TIMES

_WIDTH = 100


def write_domain(problem: Problem) -> str:
    """Return the text of a domain file, with just the requirements that it needs."""
    typed = len(problem.subtypes) > 1
    sections = [
        _listing("(:requirements", _requirements(problem)),
        _listing("(:types", _types(problem)),
        _listing(
            "(:constants", _typed(((c, problem.objects[c]) for c in constants(problem)), typed)
        ),
        _listing("(:predicates", _signatures(problem.predicates, typed)),
        _listing("(:functions", [f"{f} - number" for f in _signatures(_functions(problem), typed)]),
    ]
    bodies = [_rule(rule, problem) for rule in problem.rules]
    bodies += [write_action(schema, problem) for schema in problem.schemas]
    text = "\n\n".join(["\n".join(filter(None, sections)), *bodies])
    indented = "\n".join(line and f"  {line}" for line in text.split("\n"))
    return f"(define (domain {problem.domain_name})\n{indented})\n"


def write_action(schema: Schema, problem: Problem) -> str:
    if schema.name in problem.durative:
        return _durative_action(schema, problem)
    typed = len(problem.subtypes) > 1
    effects = [*schema.effects, *problem.cost_updates.get(schema.name, ())]
    parts = [
        f"(:action {schema.name}",
        f"  :parameters ({' '.join(_typed(schema.parameters, typed))})",
        _conjunction("  :precondition", schema.preconditions, problem),
        _conjunction("  :effect", effects, problem),
    ]
    return "\n".join(parts) + ")"


def _durative_action(schema: Schema, problem: Problem) -> str:
    action = _with_repairs(problem.durative[schema.name], schema)
    bounds = [f"({symbol} ?duration {_number(value)})" for symbol, value in action.bounds]
    parts = [
        f"(:durative-action {schema.name}",
        f"  :parameters ({' '.join(_typed(schema.parameters, len(problem.subtypes) > 1))})",
        _all_of("  :duration", bounds),
        _all_of("  :condition", _timed_conditions(action.conditions, problem)),
        _all_of("  :effect", [_timed_effect(effect, problem) for effect in action.effects]),
    ]
    return "\n".join(parts) + ")"


def _with_repairs(action: DurativeAction, schema: Schema) -> DurativeAction:
    """Carry over what a schema has gained or lost: conditions at the start, effects at the end."""
    old = action.as_read or schema
    needed = [condition for condition in schema.preconditions if condition not in old.preconditions]
    lost = {effect.atom for effect in all_literals(set(old.effects) - set(schema.effects))}
    kept = [
        e for e in action.effects if not (isinstance(e.effect, Literal) and e.effect.atom in lost)
    ]
    gained = [TimedEffect(True, effect) for effect in schema.effects if effect not in old.effects]
    conditions = action.conditions._replace(at_start=(*action.conditions.at_start, *needed))
    return action._replace(conditions=conditions, effects=(*kept, *gained))


def _timed_conditions(conditions: TimedConditions, problem: Problem) -> list[str]:
    return [
        f"({time} {write_formula(condition, problem)})"
        for time, part in zip(TIMES, conditions, strict=True)
        for condition in part
    ]


def _timed_effect(timed: TimedEffect, problem: Problem) -> str:
    text = f"(at {'end' if timed.at_end else 'start'} {write_formula(timed.effect, problem)})"
    if tests := _timed_conditions(timed.conditions, problem):
        text = f"(when {to_pddl(('and', *tests)) if tests[1:] else tests[0]} {text})"
    variables = " ".join(_typed(timed.parameters, len(problem.subtypes) > 1))
    return f"(forall ({variables}) {text})" if variables else text


def write_formula(formula: Formula, problem: Problem) -> str:
    """Return a condition or an effect on one line."""

    def nested(head: str, *parts: Formula) -> str:
        return f"({' '.join([head, *(write_formula(part, problem) for part in parts)])})"

    match formula:
        case Literal(atom, positive):
            return to_pddl(atom) if positive else f"(not {to_pddl(atom)})"
        case Junction(False, (Literal(premise, False), Literal(_, True) as conclusion)):
            return nested("imply", Literal(premise), conclusion)
        case Junction(conjunctive, parts):
            return nested("and" if conjunctive else "or", *parts)
        case Quantified(universal, parameters, body):
            variables = " ".join(_typed(parameters, len(problem.subtypes) > 1))
            return nested(f"{'forall' if universal else 'exists'} ({variables})", body)
        case When(condition, effect):
            return nested("when", condition, effect)
        case Comparison(left, right, strict):
            return f"({'>' if strict else '>='} {_number(left)} {_number(right)})"
        case Update(target, Arithmetic("-", (0, amount)), False):
            return f"(decrease {to_pddl(target)} {_number(amount)})"
        case Update(target, amount, assigns):
            return f"({'assign' if assigns else 'increase'} {to_pddl(target)} {_number(amount)})"
    raise AssertionError(formula)


def constants(problem: Problem) -> list[str]:
    """Return the objects that the domain declares, or uses though only the problem does."""
    used = {
        term for formula in _formulas(problem) for atom in mentioned(formula) for term in atom[1:]
    }
    used.update(problem.constants)
    return [name for name in problem.objects if name in used]


def _formulas(problem: Problem) -> list[Formula]:
    schemas = problem.schemas + problem.rules
    costs = [update for updates in problem.cost_updates.values() for update in updates]
    parts = [part for schema in schemas for part in schema.preconditions + schema.effects]
    timed = [f for action in problem.durative.values() for f in action.formulas]
    return [*parts, *costs, *timed]


def _number(expression: Expression) -> str:
    """PDDL has no exponents, and some readers take only two operands."""
    if expression == DURATION:
        return DURATION.atom[0]
    if isinstance(expression, FunctionTerm):
        return to_pddl(expression.atom)
    if isinstance(expression, Arithmetic):
        text, *others = map(_number, expression.operands)
        for other in others:
            text = f"({expression.symbol} {text} {other})"
        return text
    if isinstance(expression, int):
        return str(expression)
    return np.format_float_positional(float(expression), trim="-")


def _rule(rule: Schema, problem: Problem) -> str:
    head = to_pddl((rule.name, *_typed(rule.parameters, len(problem.subtypes) > 1)))
    return _conjunction(f"(:derived {head}", rule.preconditions, problem) + ")"


def _conjunction(opening: str, formulas: Iterable[Formula], problem: Problem) -> str:
    return _all_of(opening, [write_formula(formula, problem) for formula in formulas])


def _all_of(opening: str, parts: list[str]) -> str:
    if len(parts) == 1:
        return f"{opening} {parts[0]}"
    return _listing(f"{opening} (and", parts) or f"{opening} (and)"


def _listing(opening: str, items: Iterable[str]) -> str:
    """Return a list that wraps between its items, or nothing if it has none."""
    lines = [opening]
    for index, item in enumerate(items):
        if index and len(lines[-1]) + len(item) + 6 > _WIDTH:
            lines.append(" " * len(opening))
        lines[-1] += f" {item}"
    return "" if lines == [opening] else "\n".join(lines) + ")"


def _typed(named: Iterable[Parameter | tuple[str, Type]], typed: bool) -> Iterator[str]:
    for kind, group in groupby(named, key=lambda pair: pair[1]):
        yield from (name for name, _ in group)
        if typed:
            yield f"- {kind[0] if len(kind) == 1 else to_pddl(('either', *kind))}"


def _types(problem: Problem) -> Iterator[str]:
    """A type that is only named as a parent is declared too."""
    children = {child for below in problem.subtypes.values() for child in below}
    roots = [name for name in problem.subtypes if name not in children]
    for parent, below in problem.subtypes.items():
        below = [*below, *roots] if (parent,) == OBJECT else below
        if names := [name for name in dict.fromkeys(below) if (name,) != OBJECT]:
            yield f"{' '.join(names)} - {parent}"


def _signatures(signatures: Signatures, typed: bool) -> Iterator[str]:
    for name, kinds in signatures.items():
        variables = ["?x"] if len(kinds) == 1 else [f"?x{n + 1}" for n in range(len(kinds))]
        yield to_pddl((name, *_typed(zip(variables, kinds, strict=True), typed)))


def _functions(problem: Problem) -> Signatures:
    """The reader declares total-cost whether or not the domain has costs."""
    used = {atom[0] for formula in _formulas(problem) for atom in mentioned(formula)}
    used |= {TOTAL_COST} if problem.minimises_cost and len(problem.functions) == 1 else set()
    return {f: kinds for f, kinds in problem.functions.items() if f != TOTAL_COST or f in used}


def _requirements(problem: Problem) -> list[str]:
    needed = {":strips": True, ":typing": len(problem.subtypes) > 1}
    for schema in problem.schemas + problem.rules:
        needed |= dict.fromkeys(_needs(schema.preconditions, is_effect=False), True)
        needed |= dict.fromkeys(_needs(schema.effects, is_effect=True), True)
    for action in problem.durative.values():
        needed[":durative-actions"] = True
        if any(bound.symbol != EQUALS for bound in action.bounds):
            needed[":duration-inequalities"] = True
        conditions = [condition for part in action.conditions for condition in part]
        needed |= dict.fromkeys(_needs(conditions, is_effect=False), True)
        needed |= dict.fromkeys(_needs([e.untimed for e in action.effects], is_effect=True), True)
    needed[":derived-predicates"] = bool(problem.rules)
    needed[":action-costs"] = TOTAL_COST in _functions(problem)
    costs = [u.amount for us in problem.cost_updates.values() for u in us if isinstance(u, Update)]
    if problem.functions.keys() - {TOTAL_COST} - {term[0] for term in function_terms(costs)}:
        needed[":numeric-fluents"] = True
    return [name for name, is_needed in needed.items() if is_needed]


def _needs(formulas: Iterable[Formula], is_effect: bool) -> Iterator[str]:
    for formula in formulas:
        match formula:
            case Literal(atom, positive):
                yield from [":negative-preconditions"] * (not (positive or is_effect))
                yield from [":equality"] * (atom[0] == EQUALS)
            case Junction(conjunctive, parts):
                yield from [":disjunctive-preconditions"] * (not conjunctive)
                yield from _needs(parts, is_effect)
            case Quantified(universal, _, body):
                kind = "universal" if universal else "existential"
                yield ":conditional-effects" if is_effect else f":{kind}-preconditions"
                yield from _needs([body], is_effect)
            case When(condition, effect):
                yield ":conditional-effects"
                yield from _needs([condition], is_effect=False)
                yield from _needs([effect], is_effect=True)
            case _:
                yield ":numeric-fluents"
