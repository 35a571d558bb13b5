"""Works out what each instance of an action costs."""

import functools

import numpy as np

from planrl.jit import Floats
from planrl.planning.grounding.joins import Row, substitution
from planrl.planning.pddl.model import (
    Arithmetic,
    Expression,
    FunctionTerm,
    Problem,
    Schema,
    to_pddl,
)

_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}


def instance_costs(schema: Schema, rows: list[Row], problem: Problem) -> list[float]:
    """Return each instance's cost, which is 1 unless the problem has a metric."""

    def evaluate(cost: Expression) -> Floats:
        if isinstance(cost, FunctionTerm):
            terms = substitution(schema.variables, cost.atom)(rows)
            return np.array([problem.function_values[term] for term in terms], np.float64)
        if isinstance(cost, Arithmetic):
            return functools.reduce(_ARITHMETIC[cost.symbol], map(evaluate, cost.operands))
        return np.full(len(rows), float(cost))

    with np.errstate(all="ignore"):
        costs = evaluate(Arithmetic("+", (0, *schema.costs)) if problem.minimises_cost else 1)
    if len(wrong := np.flatnonzero(~np.isfinite(costs) | (costs < 0))):
        operator = to_pddl((schema.name, *rows[wrong[0]]))
        raise schema.source.error(
            f"expected a cost of at least 0, found {costs[wrong[0]]:g} for {operator}"
        )
    return list(map(float, costs))
