"""Turns a problem's metric into action costs: an action costs what it adds to the metric."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from planrl.planning.pddl.arithmetic import changing_functions, is_linear, linearise, non_linear
from planrl.planning.pddl.logic import select_effects
from planrl.planning.pddl.model import (
    TOTAL_COST,
    Arithmetic,
    Atom,
    Expression,
    Formula,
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

    With no metric, or only total-time, a durative action costs its duration. In a domain that has
    none, every action then costs 1.
    """
    changing = changing_functions(problem) | {TOTAL_COST, TOTAL_TIME}
    weights: dict[Atom, Number]
    weights = _weights(problem, metric, changing) if metric else {(TOTAL_TIME,): 1}
    problem.minimises_cost = bool(problem.durative) or weights != {(TOTAL_TIME,): 1}
    time_weight = weights.pop((TOTAL_TIME,), 0)
    problem.weights = weights
    assigned = {update.target[0] for update in all_updates(problem.formulas) if update.assigns}
    # What an assignment adds to the metric is found as it happens, and so are the other changes of
    # its function.
    summed = {term[0] for term in weights} - assigned
    for term in [term for term in problem.function_values if term[0] in summed and term[1:]]:
        problem.function_values[_weight_term(term)] = weights.get(term, 0)
    read = [*expressions(problem.formulas), *(d.duration for d in problem.durative.values())]
    is_read = TOTAL_COST in assigned or (TOTAL_COST,) in function_terms(read)
    if is_read:
        problem.function_values.setdefault((TOTAL_COST,), 0)
    for index, schema in enumerate(problem.schemas):
        duration = _duration(schema, problem)
        costs = [_weighted(duration, time_weight)] if time_weight else []
        costs += _increases(schema, weights, summed)
        if not all(is_linear(cost, changing) for cost in [*costs, duration]):
            raise non_linear(schema.source, schema.name)
        schema = schema._replace(costs=tuple(costs) if problem.minimises_cost else ())
        if not is_read and (updates := select_effects(schema.effects, changes_total_cost)):
            problem.cost_updates[schema.name] = list(updates)
            schema = schema._replace(effects=without_total_cost(schema.effects))
        problem.schemas[index] = schema


def changes_total_cost(effect: Formula) -> bool:
    return isinstance(effect, Update) and effect.target == (TOTAL_COST,)


def without_total_cost(effects: Iterable[Formula]) -> tuple[Formula, ...]:
    return select_effects(effects, lambda effect: not changes_total_cost(effect))


def _duration(schema: Schema, problem: Problem) -> Expression:
    if schema.name in problem.durative:
        return problem.durative[schema.name].duration
    return 0 if problem.durative else 1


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


def _increases(
    schema: Schema, weights: Mapping[Atom, Number], summed: Collection[str]
) -> Iterator[Expression]:
    for effect in schema.effects:
        if isinstance(effect, Update) and effect.target[0] in summed:
            target = effect.target
            weight = FunctionTerm(_weight_term(target)) if target[1:] else weights[target]
            yield _weighted(effect.amount, weight)


def _weighted(amount: Expression, weight: Expression) -> Expression:
    return amount if weight == 1 else Arithmetic("*", (amount, weight))
