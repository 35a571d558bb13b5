"""Grounds a problem: finds each schema's arguments, instantiates it, and prunes the result."""

import functools
from collections.abc import Collection

import numpy as np

from planrl.errors import InputError
from planrl.jit import Floats
from planrl.planning.budget import DEFAULT_BUDGET, Budget
from planrl.planning.grounding.assembly import Assembly
from planrl.planning.grounding.bindings import find_bindings
from planrl.planning.grounding.expansion import Expander, is_strips, literals
from planrl.planning.grounding.facts import Facts
from planrl.planning.grounding.goals import ground_goal
from planrl.planning.grounding.joins import Row, substitution
from planrl.planning.grounding.pruning import prune
from planrl.planning.grounding.size import TooLarge, check_expansion
from planrl.planning.grounding.stages import chain, split
from planrl.planning.pddl.model import (
    Arithmetic,
    Cost,
    FunctionTerm,
    Problem,
    Schema,
    spell,
)
from planrl.planning.task import BUSY, HELPER, Task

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
    operators = _Operators(facts, assembly, budget, may_chain=not from_any_state)
    for schema, rows in budget.watch(zip(problem.schemas, bindings, strict=True)):
        operators.add(schema, rows)
    goal = ground_goal(facts, assembly) + assembly.make_exclusive(BUSY)
    in_goal = {literal.atom for literal in goal}
    initial = [atom for atom in facts.initial if atom[0] in facts.fluents or atom in in_goal]
    task = assembly.finish(initial, goal, frozenset(problem.predicates) - facts.fluents)
    if from_any_state and task.operators[-1:] == [HELPER]:
        raise InputError(f"problem {problem.name}: replanning needs a goal without or and exists")
    return task if from_any_state else prune(task)


class _Operators:
    """Puts the instances of schemas into an assembly."""

    def __init__(self, facts: Facts, assembly: Assembly, budget: Budget, may_chain: bool) -> None:
        self._facts, self._assembly, self._budget = facts, assembly, budget
        self._may_chain = may_chain

    def add(self, schema: Schema, rows: list[Row]) -> None:
        add = self._add_strips if is_strips(schema) else self._add_cases
        try:
            add(schema, rows, _costs(schema, rows, self._facts.problem))
        except TooLarge as error:
            error.place = f"action {schema.name}"
            raise

    def _add_strips(self, schema: Schema, rows: list[Row], costs: list[float]) -> None:
        operators = self._assembly.add_operators([(schema.name, row) for row in rows], costs)
        for effect, formulas in ((False, schema.preconditions), (True, schema.effects)):
            for atom, positive in self._budget.watch(literals(formulas)):
                if atom[0] in self._facts.fluents:
                    atoms = substitution(schema.variables, atom)(rows)
                    self._assembly.link(operators, atoms, effect=effect, positive=positive)

    def _add_cases(self, schema: Schema, rows: list[Row], costs: list[float]) -> None:
        expander, size = Expander(schema, self._facts), 0
        for row, cost in self._budget.watch(zip(rows, costs, strict=True)):
            instance = expander.instantiate(row)
            stages = split(instance) if self._may_chain else [instance]
            for is_step, case in chain(stages, (schema.name, *row)):
                check_expansion(size := size + case.size)
                label = ((schema.name, row), cost) if is_step else (HELPER, 0.0)
                self._assembly.add_operator(*label, case.preconditions.items(), case.effects)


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
