"""`plan`: from PDDL to a plan in one call."""

import contextlib
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from planrl.errors import InputError, LimitError, UnsolvableError
from planrl.garbage import collector_paused
from planrl.jit import Int32s
from planrl.planning.budget import DEFAULT_MEMORY_MB, Budget
from planrl.planning.concurrency import rule_out_concurrency
from planrl.planning.grounding.definitions import DEFINED
from planrl.planning.grounding.grounder import ground
from planrl.planning.grounding.pruning import unreachable_goals
from planrl.planning.grounding.undefined import undefined_numbers
from planrl.planning.notices import notify
from planrl.planning.numeric import make_costs_whole
from planrl.planning.pddl.arithmetic import changing_functions
from planrl.planning.pddl.model import TOTAL_COST, Atom, Problem, to_pddl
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
from planrl.planning.solution import Solution, solution_of
from planrl.planning.task import Task

_MAX_GOALS_NAMED, _MAX_NUMBERS_NAMED = 20, 5


class NoPlanError(UnsolvableError):
    """`unreachable` has the goal atoms that not even a plan with no deletes reaches, if any.

    `undefined` says which numbers with no value stand in the way.
    """

    def __init__(self, unreachable: list[Atom], undefined: Sequence[str] = ()) -> None:
        super().__init__(unreachable, undefined)
        self.unreachable = [textwrap.shorten(to_pddl(atom), 200) for atom in unreachable]
        self.undefined = [textwrap.shorten(sentence, 400) for sentence in undefined]

    def __str__(self) -> str:
        reason = "the search proved that no sequence of actions reaches the goal"
        if self.unreachable:
            named = " ".join(self.unreachable[:_MAX_GOALS_NAMED])
            more = len(self.unreachable) - _MAX_GOALS_NAMED
            reason = f"no action can reach {named}" + (f" or {more} more" * (more > 0))
        causes = self.undefined[:_MAX_NUMBERS_NAMED]
        if (more := len(self.undefined) - _MAX_NUMBERS_NAMED) > 0:
            causes.append(f"so it is with {more} more")
        return "; ".join([f"unsolvable: {reason}", *causes])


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
        With durative actions it has a `schedule` too.

    Raises:
        InputError: The PDDL or an argument is faulty, or `optimal` is asked of an unbounded metric.
        UnsolvableError: It is proved that there is no plan.
        LimitError: A limit came first, or only durative actions that overlap could reach the goal.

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
            unreachable = list(map(converted.original_names, error.args[0]))
            raise NoPlanError(unreachable, error.undefined) from None
        steps = tuple(map(converted.original_names, solution.steps))
        durative = frozenset(converted.original_names(tuple(solution.durative)))
        return replace(solution, steps=steps, durative=durative)


def _solve(lifted: Problem, planner: str, budget: Budget) -> Solution:
    check_features(planner, lifted.features)
    has_costs = lifted.cost_updates or TOTAL_COST in changing_functions(lifted)
    if has_costs and not lifted.weights:
        notify(
            f"the domain's action costs are not used, as problem {lifted.name} has no "
            "(:metric minimize (total-cost)): "
            f"every action costs {'its duration' if lifted.durative else 1}"
        )
    with collector_paused():
        task = ground(lifted, budget=budget, extended=planner in ("auto", "greedy"))
    make_costs_whole(task)
    if planner in BLIND_TO_COSTS and lifted.minimises_cost:
        notify(f"{planner} does not use action costs: auto and astar do")
    unreachable = unreachable_goals(task, task.initial, task.goal)
    operators = None if unreachable else _search(task, planner, budget)
    if operators is None:
        raise _no_plan(lifted, unreachable, budget)
    return solution_of(lifted, task, operators)


def _no_plan(lifted: Problem, unreachable: list[Atom], budget: Budget) -> NoPlanError:
    if lifted.durative:
        try:
            in_any_case = rule_out_concurrency(lifted, budget)
        except LimitError as error:
            causes = _undefined(lifted, budget)[:_MAX_NUMBERS_NAMED]
            raise LimitError("; ".join([str(error), *causes])) from error
        unreachable = [atom for atom in unreachable if atom in in_any_case]
    unreachable = [atom for atom in unreachable if atom[0] != DEFINED]
    return NoPlanError(unreachable, _undefined(lifted, budget))


def _undefined(lifted: Problem, budget: Budget) -> list[str]:
    """The result is in hand, so a limit reached while explaining it is no failure."""
    with contextlib.suppress(LimitError), collector_paused():
        return undefined_numbers(lifted, budget)
    return []


@contextlib.contextmanager
def _memory_as_a_limit() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise LimitError("the machine ran out of memory before a plan was found") from error


def _search(task: Task, name: str, budget: Budget) -> Int32s | None:
    planner = make_planner(name, task, budget)
    operators = planner.solve(task.initial, task.goal)
    if operators is not None and isinstance(planner, Portfolio):
        return improve(task, operators, planner, budget, thorough=name == "auto")
    return operators
