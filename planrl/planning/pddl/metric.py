"""Turns a problem's metric into action costs: an action costs what it adds to the metric."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from planrl.planning.pddl.arithmetic import changing_functions, is_linear, linearise, varies
from planrl.planning.pddl.model import (
    TOTAL_COST,
    Arithmetic,
    Atom,
    Expression,
    FunctionTerm,
    Number,
    Origin,
    Problem,
    Schema,
    Update,
    all_updates,
    expressions,
    function_terms,
    to_pddl,
)

TOTAL_TIME = "total-time"


class Metric(NamedTuple):
    """What a plan should make as small as it can."""

    measure: Expression
    source: Origin


def set_costs(problem: Problem, metric: Metric | None) -> None:
    """Give each action its costs, and take total-cost out of the state unless something reads it.

    With no metric the costs are those of total-cost, and go unused.
    """
    changing = changing_functions(problem) | {TOTAL_COST, TOTAL_TIME}
    weights: dict[Atom, Number]
    weights = _weights(problem, metric, changing) if metric else {(TOTAL_TIME,): 1}
    problem.minimises_cost = weights != {(TOTAL_TIME,): 1}
    is_read = (TOTAL_COST,) in function_terms(expressions(problem.formulas))
    if not problem.minimises_cost:
        weights = {(TOTAL_COST,): 1}
    measured = {term[0] for term in weights if term[1:]}
    for term in [term for term in problem.function_values if term[0] in measured]:
        problem.function_values[_weight_term(term)] = weights.get(term, 0)
    if is_read:
        problem.function_values.setdefault((TOTAL_COST,), 0)
    for index, schema in enumerate(problem.schemas):
        effects = [
            effect
            for effect in schema.effects
            if is_read or not (isinstance(effect, Update) and effect.target == (TOTAL_COST,))
        ]
        problem.cost_updates[schema.name] = [e for e in schema.effects if e not in effects]
        costs = _costs(schema, weights, changing)
        problem.schemas[index] = schema._replace(effects=tuple(effects), costs=costs)


def _weights(problem: Problem, metric: Metric, changing: Collection[str]) -> dict[Atom, Number]:
    if not is_linear(metric.measure, changing):
        raise metric.source.error("non-linear metrics are not supported")
    weights = linearise(metric.measure, {}, problem.function_values, changing).weights
    for term in weights:
        if term not in problem.function_values and term[0] not in (TOTAL_COST, TOTAL_TIME):
            raise metric.source.error(f"the metric reads {to_pddl(term)}, which has no value")
    return weights


def _weight_term(term: Atom) -> Atom:
    """Return the static function term whose value is the weight of `term` in the metric."""
    return f"the weight of {term[0]}", *term[1:]


def _costs(
    schema: Schema, weights: Mapping[Atom, Number], changing: Collection[str]
) -> tuple[Expression, ...]:
    measured = {term[0] for term in weights}
    costs: list[Expression] = [weights[(TOTAL_TIME,)]] if TOTAL_TIME in measured else []
    for effect in schema.effects:
        for target, amount, assigns in all_updates([effect]):
            if target[0] not in measured:
                continue
            if assigns or varies(amount, changing) or not isinstance(effect, Update):
                is_nested = not isinstance(effect, Update)
                kind = "under forall or when" if is_nested else "that depend on the state"
                raise schema.source.error(
                    f"costs {kind} are not supported, found a change of {target[0]} "
                    f"in action {schema.name}"
                )
            weight = FunctionTerm(_weight_term(target)) if target[1:] else weights[target]
            costs.append(amount if weight == 1 else Arithmetic("*", (amount, weight)))
    return tuple(costs)
