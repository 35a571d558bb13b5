"""Grounds a problem: finds each schema's arguments, instantiates it, and prunes the result."""

import functools
from collections.abc import Collection, Iterable, Iterator

import numpy as np

from planrl.jit import Floats
from planrl.planning.budget import DEFAULT_BUDGET, Budget
from planrl.planning.grounding.assembly import Assembly
from planrl.planning.grounding.bindings import Facts, Instances, find_bindings, literals
from planrl.planning.grounding.joins import Row
from planrl.planning.grounding.pruning import prune
from planrl.planning.pddl.model import (
    Arithmetic,
    Cost,
    Formula,
    FunctionTerm,
    Junction,
    Literal,
    Problem,
    Schema,
    spell,
)
from planrl.planning.task import Task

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
    for schema in problem.schemas:
        formulas = schema.preconditions + schema.effects + problem.goal
        if len(literals(formulas)) < len(formulas):
            raise schema.source.error("quantifiers, disjunction and when are not supported yet")
    changed = (name for schema in problem.schemas for name in _changed_predicates(schema.effects))
    facts = Facts(problem, frozenset([*changed, *observed]))
    assembly = Assembly()
    bindings = find_bindings(facts, not from_any_state, budget)
    for schema, rows in zip(problem.schemas, bindings, strict=True):
        _instantiate(schema, rows, facts, assembly)
        budget.check_time()
    # A static goal that fails stays, as an atom that nothing changes, so that it can be named.
    goal = [
        literal
        for literal in literals(problem.goal)
        if literal.atom[0] in facts.fluents or (literal.atom in facts.holds) != literal.positive
    ]
    in_goal = {literal.atom for literal in goal}
    initial = [atom for atom in facts.holds if atom[0] in facts.fluents or atom in in_goal]
    task = assembly.finish(initial, goal, frozenset(problem.predicates) - facts.fluents)
    return task if from_any_state else prune(task)


def _changed_predicates(effects: Iterable[Formula]) -> Iterator[str]:
    for effect in effects:
        if isinstance(effect, Literal):
            yield effect.atom[0]
        else:
            yield from _changed_predicates(
                effect.parts if isinstance(effect, Junction) else [effect[-1]]
            )


def _instantiate(schema: Schema, rows: list[Row], facts: Facts, assembly: Assembly) -> None:
    instances = Instances([parameter.name for parameter in schema.parameters], rows)
    costs = _costs(schema, rows, instances, facts.problem)
    operators = assembly.add_operators([(schema.name, row) for row in rows], costs)
    for effect, formulas in ((False, schema.preconditions), (True, schema.effects)):
        for atom, positive in literals(formulas):
            if atom[0] in facts.fluents:
                assembly.link(operators, instances.atoms(atom), effect=effect, positive=positive)


def _costs(schema: Schema, rows: list[Row], instances: Instances, problem: Problem) -> Floats:
    """Return each instance's cost, which is 1 unless the problem minimises total-cost."""

    def evaluate(cost: Cost) -> Floats:
        if isinstance(cost, FunctionTerm):
            return np.array([problem.function_values[term] for term in instances.atoms(cost.atom)])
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
    return costs
