"""Grounds a problem: finds each schema's arguments, instantiates it, and prunes the result."""

import functools
from collections.abc import Collection

import numpy as np

from planrl.errors import InputError
from planrl.jit import Floats
from planrl.planning.budget import DEFAULT_BUDGET, Budget
from planrl.planning.grounding.assembly import Assembly
from planrl.planning.grounding.bindings import find_bindings
from planrl.planning.grounding.expansion import cases, is_strips, literals
from planrl.planning.grounding.facts import Facts
from planrl.planning.grounding.goals import ground_goal
from planrl.planning.grounding.joins import Row, substitution
from planrl.planning.grounding.pruning import prune
from planrl.planning.grounding.size import TooLarge, check_expansion
from planrl.planning.pddl.model import (
    Arithmetic,
    Cost,
    FunctionTerm,
    Problem,
    Schema,
    spell,
)
from planrl.planning.task import HELPER, Task

_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}


def ground(
    problem: Problem,
    from_any_state: bool = False,
    observed: Collection[str] = frozenset(),
    budget: Budget = DEFAULT_BUDGET,
) -> Task:
    """Return the ground task, with operators ordered by schema and then by their arguments.

    With `from_any_state`, only static facts rule operators out, and nothing is pruned: the task
    serves any state and goal. `observed` predicates are not static, though no action changes them.
    """
    facts, assembly = Facts(problem, observed), Assembly()
    bindings = find_bindings(facts, not from_any_state, budget)
    for schema, rows in budget.watch(zip(problem.schemas, bindings, strict=True)):
        add = _add_instances if is_strips(schema) else _add_cases
        add(schema, rows, facts, assembly, budget)
    goal = ground_goal(facts, assembly)
    in_goal = {literal.atom for literal in goal}
    initial = [atom for atom in facts.initial if atom[0] in facts.fluents or atom in in_goal]
    task = assembly.finish(initial, goal, frozenset(problem.predicates) - facts.fluents)
    if from_any_state and task.operators[-1:] == [HELPER]:
        raise InputError(f"problem {problem.name}: replanning needs a goal without or and exists")
    return task if from_any_state else prune(task)


def _add_instances(
    schema: Schema, rows: list[Row], facts: Facts, assembly: Assembly, budget: Budget
) -> None:
    costs = _costs(schema, rows, facts.problem)
    operators = assembly.add_operators([(schema.name, row) for row in rows], costs)
    for effect, formulas in ((False, schema.preconditions), (True, schema.effects)):
        for atom, positive in budget.watch(literals(formulas)):
            if atom[0] in facts.fluents:
                atoms = substitution(schema.variables, atom)(rows)
                assembly.link(operators, atoms, effect=effect, positive=positive)


def _add_cases(
    schema: Schema, rows: list[Row], facts: Facts, assembly: Assembly, budget: Budget
) -> None:
    costs = _costs(schema, rows, facts.problem)
    size = 0
    try:
        for row, cost in budget.watch(zip(rows, costs, strict=True)):
            for preconditions, effects in cases(schema, row, facts):
                check_expansion(size := size + len(preconditions) + len(effects))
                assembly.add_operator((schema.name, row), cost, preconditions.items(), effects)
    except TooLarge as error:
        error.place = f"action {schema.name}"
        raise


def _costs(schema: Schema, rows: list[Row], problem: Problem) -> list[float]:
    """Return each instance's cost, which is 1 unless the problem minimises total-cost."""

    def evaluate(cost: Cost) -> Floats:
        if isinstance(cost, FunctionTerm):
            terms = substitution(schema.variables, cost.atom)(rows)
            return np.array([problem.function_values[term] for term in terms])
        if isinstance(cost, Arithmetic):
            return functools.reduce(_ARITHMETIC[cost.symbol], map(evaluate, cost.operands))
        return np.full(len(rows), cost)

    with np.errstate(all="ignore"):
        costs = evaluate(Arithmetic("+", (0.0, *schema.costs)) if problem.minimises_cost else 1.0)
    if len(wrong := np.flatnonzero(~np.isfinite(costs) | (costs < 0))):
        operator = spell((schema.name, *rows[wrong[0]]))
        raise schema.source.error(
            f"expected a cost of at least 0, found {costs[wrong[0]]:g} for {operator}"
        )
    return list(map(float, costs))
