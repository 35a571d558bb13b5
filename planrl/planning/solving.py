"""`plan`: from PDDL to a plan in one call."""

import contextlib
import math
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from planrl.errors import InputError, LimitError, UnsolvableError
from planrl.garbage import collector_paused
from planrl.jit import Int32s
from planrl.planning.budget import DEFAULT_MEMORY_MB, Budget
from planrl.planning.grounding.grounder import ground
from planrl.planning.grounding.pruning import unreachable_goals
from planrl.planning.notices import notify
from planrl.planning.pddl.model import Atom, Problem, to_pddl
from planrl.planning.pddl.reader import read
from planrl.planning.pddl.syntax import Source
from planrl.planning.planners import (
    BLIND_TO_COSTS,
    check_features,
    check_planner_name,
    make_planner,
)
from planrl.planning.search.improving import improve
from planrl.planning.search.portfolio import Portfolio
from planrl.planning.task import HELPER, Task

_MAX_GOALS_NAMED = 20


@dataclass(frozen=True)
class Solution:
    """A plan. Each step is an action's name followed by its arguments."""

    steps: tuple[Atom, ...]
    cost: float
    unit_costs: bool

    @property
    def plan(self) -> list[str]:
        """The steps as PDDL writes them."""
        return [f"({' '.join(step)})" for step in self.steps]

    def __str__(self) -> str:
        """Write the plan in the planning competition's format."""
        kind = "unit" if self.unit_costs else "general"
        return "\n".join([*self.plan, f"; cost = {self.cost} ({kind} cost)"])

    def to_unified_planning(self, problem: Any) -> Any:
        """Return the plan as a `SequentialPlan` over a unified-planning problem's own actions."""
        from planrl.planning.bridges.up_problem import sequential_plan

        return sequential_plan(self.steps, problem)


class NoPlanError(UnsolvableError):
    """`unreachable` has the goal atoms that not even a plan with no deletes reaches, if any."""

    def __init__(self, unreachable: list[Atom]) -> None:
        super().__init__(unreachable)
        self.unreachable = [textwrap.shorten(to_pddl(atom), 200) for atom in unreachable]

    def __str__(self) -> str:
        if not self.unreachable:
            return "unsolvable: the search proved that no sequence of actions reaches the goal"
        named = " ".join(self.unreachable[:_MAX_GOALS_NAMED])
        more = len(self.unreachable) - _MAX_GOALS_NAMED
        return f"unsolvable: no action can reach {named}" + (f" or {more} more" * (more > 0))


def plan(
    domain: Source | Any,
    problem: Source | None = None,
    *,
    planner: str = "auto",
    optimal: bool = False,
    time_limit: float | None = None,
    memory_limit: float = DEFAULT_MEMORY_MB,
) -> Solution:
    """Find a plan.

    Args:
        domain, problem: Two PDDL files, as paths or `Text`s. Or one unified-planning `Problem`.
        planner: auto, greedy, astar, graphplan, pyperplan, or up:NAME (a unified-planning engine).
        optimal: Whether the plan must be a cheapest one.
        time_limit: In seconds, not counting a first run's compiling.
        memory_limit: In megabytes, for grounding and then for search.

    Returns:
        A `Solution`, with the `plan` as PDDL strings, its `steps` as tuples, and its `cost`.

    Raises:
        InputError: The PDDL or an argument is faulty.
        UnsolvableError: It is proved that there is no plan.
        LimitError: A limit came first.

    Example:
        print(planrl.plan("domain.pddl", "problem.pddl", optimal=True).plan)
    """
    check_planner_name(planner)
    if optimal and planner not in ("auto", "astar"):
        raise InputError(f"{planner} does not promise the cheapest plan: use auto or astar")
    planner = "astar" if optimal else planner
    budget = Budget(time_limit, memory_limit)
    with budget.excusing_compilation(), _memory_as_a_limit():
        if problem is not None:
            with collector_paused():
                lifted = read(domain, problem)
            return _solve(lifted, planner, budget)
        from planrl.planning.bridges.up_problem import ConvertedProblem

        converted = ConvertedProblem(domain)
        try:
            solution = _solve(converted.problem, planner, budget)
        except NoPlanError as error:
            raise NoPlanError(list(map(converted.original_names, error.args[0]))) from None
        return replace(solution, steps=tuple(map(converted.original_names, solution.steps)))


def _solve(lifted: Problem, planner: str, budget: Budget) -> Solution:
    check_features(planner, lifted.features)
    if not lifted.minimises_cost and any(schema.costs for schema in lifted.schemas):
        notify(
            f"the domain's action costs are not used, as problem {lifted.name} has no "
            "(:metric minimize (total-cost)): every action costs 1"
        )
    with collector_paused():
        task = ground(lifted, budget=budget, extended=planner in ("auto", "greedy"))
    if planner in BLIND_TO_COSTS and lifted.minimises_cost:
        notify(f"{planner} does not use action costs: auto and astar do")
    operators = _search(task, planner, budget)
    steps = [task.operators[index] for index in operators]
    cost = math.fsum(task.strips.costs[operators])
    return Solution(
        steps=tuple((name, *arguments) for name, arguments in steps if (name, arguments) != HELPER),
        cost=int(cost) if cost.is_integer() else float(f"{cost:.15g}"),
        unit_costs=not lifted.minimises_cost,
    )


@contextlib.contextmanager
def _memory_as_a_limit() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise LimitError("the machine ran out of memory before a plan was found") from error


def _search(task: Task, name: str, budget: Budget) -> Int32s:
    if unreachable := unreachable_goals(task, task.initial, task.goal):
        raise NoPlanError(unreachable)
    planner = make_planner(name, task, budget)
    operators = planner.solve(task.initial, task.goal)
    if operators is None:
        raise NoPlanError([])
    if isinstance(planner, Portfolio):
        return improve(task, operators, planner, budget, thorough=name == "auto")
    return operators
