"""Random numeric domains, in which the environment's actions are exactly the operators."""

from collections.abc import Sequence
from operator import eq, ge, gt, le, lt
from typing import NamedTuple, Self

import numpy as np

from benchmarks.random_tasks.task import Atoms, Outcome, State, Task

COMPARISONS = {"<": lt, "<=": le, "=": eq, ">=": ge, ">": gt}
MAX_VALUE = 7
MIN_PLAN_LENGTH = 3


class Term(NamedTuple):
    """A condition such as (>= (x0) 2), or an effect such as (increase (x0) 2)."""

    symbol: str
    variable: int
    number: int


class Operator(NamedTuple):
    preconditions: list[Term]
    effects: list[Term]


class Numeric(Task):
    """A state is a few counters that start at 0. There may be dead ends.

    In half the tasks the goal is a derived predicate. An inapplicable action wastes a step.
    """

    family = "numeric"
    skills = ("select",)
    step_limit = 60
    is_stochastic = False

    def __init__(self, rng: np.random.Generator) -> None:
        variables, self.action_count = int(rng.integers(2, 5)), int(rng.integers(3, 8))
        self.operators = [_draw_operator(rng, variables) for _ in range(self.action_count)]
        self.goal_conditions = [
            Term(str(rng.choice([">=", "="], p=[0.8, 0.2])), int(variable), int(rng.integers(1, 6)))
            for variable in rng.permutation(variables)[: rng.integers(1, 3)]
        ]
        is_derived = bool(rng.integers(2))
        self.starts, self.sizes = [(0,) * variables], [MAX_VALUE + 1] * variables
        self.schemas = [f"o{i}" for i in range(self.action_count)]
        self.traits = {"variables": variables, "derived_goal": is_derived}

        goal = _conjunction(self.goal_conditions)
        actions = "\n".join(
            f"(:action {name} :precondition {_conjunction(needs)} :effect {_conjunction(effects)})"
            for name, (needs, effects) in zip(self.schemas, self.operators, strict=True)
        )
        self.domain = f"""(define (domain d) (:predicates (won))
            (:functions {" ".join(f"(x{i})" for i in range(variables))})
            {f"(:derived (won) {goal})" if is_derived else ""} {actions})"""
        self.problem = f"""(define (problem p) (:domain d)
            (:init {" ".join(f"(= (x{i}) 0)" for i in range(variables))})
            (:goal {"(won)" if is_derived else goal}))"""

    @classmethod
    def generate(cls, number: int) -> Self | None:
        """Return the number's only draw, or None if it has no plan or a trivial one."""
        task = cls(np.random.default_rng(number))
        if not any(map(task.is_goal, task.transitions)):
            return None
        return task if task.solution.values[task.starts[0]] >= MIN_PLAN_LENGTH else None

    def outcomes(self, state: State, action: int) -> list[Outcome]:
        operator, values = self.operators[action], list(state)
        if _holds(operator.preconditions, state):
            for symbol, variable, amount in operator.effects:
                values[variable] += amount if symbol == "increase" else -amount
        return [Outcome(1.0, tuple(values), 1.0)]

    def is_goal(self, state: State) -> bool:
        return _holds(self.goal_conditions, state)

    def label(self, state: State) -> Atoms:
        return {("=", (f"x{i}",), int(value)) for i, value in enumerate(state)}


def _draw_operator(rng: np.random.Generator, variables: int) -> Operator:
    """Its first effect is a gain, and its preconditions keep every counter within its range."""
    preconditions: list[Term] = []
    effects: list[Term] = []
    if rng.integers(0, 2):
        symbol = str(rng.choice(list(COMPARISONS), p=[0.1, 0.1, 0.1, 0.5, 0.2]))
        preconditions.append(Term(symbol, int(rng.integers(variables)), int(rng.integers(0, 5))))
    for variable in rng.permutation(variables)[: rng.integers(1, 4)].tolist():
        amount = int(rng.integers(1, 4))
        if not effects or rng.choice([True, False], p=[0.25, 0.75]):
            effects.append(Term("increase", variable, amount))
            preconditions.append(Term("<=", variable, MAX_VALUE - amount))
        else:
            effects.append(Term("decrease", variable, amount))
            preconditions.append(Term(">=", variable, amount))
    return Operator(preconditions, effects)


def _holds(conditions: Sequence[Term], state: State) -> bool:
    return all(COMPARISONS[symbol](state[i], number) for symbol, i, number in conditions)


def _conjunction(terms: Sequence[Term]) -> str:
    return f"(and {' '.join(f'({symbol} (x{i}) {number})' for symbol, i, number in terms)})"
