"""A plan as users get it: its steps by name, its exact cost, and the times of durative actions."""

import math
from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from planrl.jit import Int32s
from planrl.planning.budget import DEFAULT_BUDGET
from planrl.planning.numeric import nearest_float
from planrl.planning.pddl.arithmetic import linearise
from planrl.planning.pddl.durative import SEPARATION
from planrl.planning.pddl.model import Atom, Number, Problem
from planrl.planning.search.core import Search
from planrl.planning.search.exactness import exact_cost, replay
from planrl.planning.task import HELPER, Task


class Timing(NamedTuple):
    """When a step starts, and how long it lasts. One that is not durative lasts 0."""

    start: Fraction
    duration: Fraction


@dataclass(frozen=True)
class Solution:
    """A plan. Each step is an action's name followed by its arguments.

    `cost` is by how much the plan worsens the metric, and so is negative for a gain. If the domain
    has durative actions, `schedule` has a `Timing` for each step, and `durative` their names.
    """

    steps: tuple[Atom, ...]
    cost: float
    unit_costs: bool
    schedule: tuple[Timing, ...] = ()
    durative: frozenset[str] = frozenset()

    @property
    def plan(self) -> list[str]:
        """The steps as PDDL writes them."""
        return [f"({' '.join(step)})" for step in self.steps]

    def __str__(self) -> str:
        """Write the plan in the planning competition's format."""
        lines = self.plan
        for index, (start, duration) in enumerate(self.schedule):
            lasts = f" [{_decimal(duration)}]" * (self.steps[index][0] in self.durative)
            lines[index] = f"{_decimal(start)}: {lines[index]}{lasts}"
        kind = "unit" if self.unit_costs else "general"
        return "\n".join([*lines, f"; cost = {self.cost} ({kind} cost)"])

    def to_unified_planning(self, problem: Any) -> Any:
        """Return the plan over a unified-planning problem's own actions.

        It is a `TimeTriggeredPlan` if the problem has durative actions, else a `SequentialPlan`.
        """
        from planrl.planning.bridges.up_problem import up_plan

        return up_plan(self.steps, self.schedule, problem)


def solution_of(problem: Problem, task: Task, plan: Int32s) -> Solution:
    operators = [task.operators[index] for index in plan]
    steps = tuple(
        (name, *arguments) for name, arguments in operators if (name, arguments) != HELPER
    )
    cost = exact_cost(task, plan)
    states: Iterable[Mapping[Atom, Number]] = [{}] * len(steps)
    if task.extension and problem.durative:
        search = Search(task, DEFAULT_BUDGET, ())
        states = (values for values, _ in replay(task.extension, search, task.initial, plan))
    return Solution(
        steps=steps,
        cost=int(cost) if cost.denominator == 1 else nearest_float(cost),
        unit_costs=not problem.minimises_cost,
        schedule=tuple(_schedule(problem, steps, states)) if problem.durative else (),
        durative=frozenset(problem.durative),
    )


def _schedule(
    problem: Problem, steps: Iterable[Atom], states: Iterable[Mapping[Atom, Number]]
) -> Iterator[Timing]:
    """A step may need what the last one has just done, so PDDL wants some time between them."""
    variables = {schema.name: schema.variables for schema in problem.schemas}
    start = Fraction(0)
    for (name, *arguments), values in zip(steps, states, strict=False):
        duration = Fraction(0)
        if action := problem.durative.get(name):
            binding = dict(zip(variables[name], arguments, strict=True))
            known = ChainMap(dict(values), problem.function_values)
            duration += linearise(action.duration, binding, known, ()).constant
        yield Timing(start, duration)
        start = (math.ceil((start + duration) / SEPARATION) + 1) * SEPARATION


def _decimal(number: Fraction) -> str:
    return np.format_float_positional(nearest_float(number), min_digits=3)
