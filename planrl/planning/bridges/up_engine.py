"""Any installed unified-planning engine, run on our ground task as a propositional problem."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from unified_planning import model
from unified_planning.environment import get_environment

from planrl.errors import InputError, LimitError, PlanrlError
from planrl.jit import Floats, Int32s
from planrl.planning.budget import Budget
from planrl.planning.notices import notify
from planrl.planning.task import Task, operator_rows

# Engines add costs up in 32-bit integers, so this leaves room for a long plan.
_MAX_COST = 10**6


class UpEngine:
    def __init__(self, name: str, task: Task, budget: Budget) -> None:
        self._name, self._strips, self._budget = name, task.strips, budget
        self._engine = _make_engine(name)
        self._atoms = [model.Fluent(f"atom{index}") for index in range(task.strips.atom_count)]
        self._actions = [
            self._action(index, *row) for index, row in enumerate(operator_rows(task.strips))
        ]

    def solve(self, state: Int32s, goal: Int32s) -> Int32s | None:
        if np.isin(goal, state).all():
            return np.zeros(0, np.int32)
        problem = self._problem(state, goal)
        self._budget.check_time()
        seconds = self._budget.seconds_left
        result = self._engine.solve(problem, timeout=seconds if math.isfinite(seconds) else None)
        match result.status.name:
            case "SOLVED_SATISFICING" | "SOLVED_OPTIMALLY":
                names = [step.action.name for step in result.plan.actions]
                return np.array([int(name.removeprefix("operator")) for name in names], np.int32)
            case "UNSOLVABLE_PROVEN":
                return None
            case "TIMEOUT":
                raise self._budget.out_of_time()
            case "MEMOUT" | "UNSOLVABLE_INCOMPLETELY" as status:
                raise LimitError(f"the engine {self._name} gave up with the status {status}")
        raise PlanrlError(f"the engine {self._name} failed with the status {result.status.name}")

    def _action(self, index: int, needs: list[int], adds: list[int], deletes: list[int]) -> Any:
        action = model.InstantaneousAction(f"operator{index}")
        for atom in needs:
            action.add_precondition(self._atoms[atom])
        for atom in adds + deletes:
            action.add_effect(self._atoms[atom], atom in adds)
        return action

    def _problem(self, state: Int32s, goal: Int32s) -> Any:
        problem = model.Problem("task")
        for atom in self._atoms:
            problem.add_fluent(atom, default_initial_value=False)
        # Our names are distinct, and `add_actions` takes quadratic time to check that.
        problem.actions.extend(self._actions)
        for index in state:
            problem.set_initial_value(self._atoms[index], True)
        for index in goal:
            problem.add_goal(self._atoms[index])
        if (self._strips.costs != 1).any():
            self._add_costs(problem)
        return problem

    def _add_costs(self, problem: Any) -> None:
        """Give the engine whole numbers in the costs' proportions, since few take fractions."""
        costs, exact = _whole_numbers(self._strips.costs)
        metric = model.MinimizeActionCosts(dict(zip(self._actions, costs, strict=True)))
        problem.add_quality_metric(metric)
        if not self._engine.supports(problem.kind):
            problem.clear_quality_metrics()
            notify(f"the engine {self._name} does not use action costs: auto and astar do")
        elif not exact:
            notify(
                f"the engine {self._name} gets costs rounded to 1/{_MAX_COST:,} of the largest: "
                "astar uses them as they are"
            )


def _whole_numbers(costs: Floats) -> tuple[list[int], bool]:
    """Scale costs to whole numbers of at most _MAX_COST, and return whether that was exact."""
    shares = costs / (costs.max() or 1.0)
    scale = 1
    for share in np.unique(shares).tolist():
        scale = math.lcm(scale, Fraction(share).limit_denominator(_MAX_COST).denominator)
        if scale > _MAX_COST:
            scale = _MAX_COST
            break
    whole = np.rint(shares * scale)
    return whole.astype(int).tolist(), np.allclose(whole, shares * scale, rtol=1e-14, atol=0)


def _make_engine(name: str) -> Any:
    environment = get_environment()
    factory = environment.factory
    planners = [other for other in factory.engines if factory.engine(other).is_oneshot_planner()]
    if name not in planners:
        raise InputError(
            f"no unified-planning engine named {name!r} is installed (found: "
            f"{', '.join(planners) or 'none'}); engines are packages such as up-fast-downward"
        )
    # Engines print their credits to standard output, where the plan belongs.
    stream, environment.credits_stream = environment.credits_stream, None
    try:
        return factory.OneshotPlanner(name=name)
    finally:
        environment.credits_stream = stream
