"""Tells whether actions that overlap might solve a problem that has no plan without that.

Each durative action is split into a start, a check of its `over all` conditions and an end, between
which anything may run. Durations are ignored, and an action that overlaps itself may end any number
of times. So every temporal plan is a plan of this problem, and no plan here means none there.
"""

import dataclasses
from collections.abc import Iterator

from planrl.errors import LimitError
from planrl.planning.budget import Budget, WorkLimit
from planrl.planning.grounding.grounder import ground
from planrl.planning.grounding.pruning import unreachable_goals
from planrl.planning.notices import silence
from planrl.planning.pddl.arithmetic import changing_functions, varies
from planrl.planning.pddl.durative import always_meets_bounds, with_duration
from planrl.planning.pddl.formulas import conjuncts
from planrl.planning.pddl.logic import join
from planrl.planning.pddl.metric import without_total_cost
from planrl.planning.pddl.model import (
    DURATION,
    EQUALS,
    Atom,
    Comparison,
    DurativeAction,
    Formula,
    FunctionTerm,
    Literal,
    Problem,
    Schema,
    Update,
    When,
    mentioned,
)
from planrl.planning.search.portfolio import Portfolio

# A few seconds. Actions that overlap make far more states than the plain search has just seen.
_MOST_WORK = 2**28
# How many actions have started and must still end. No name in PDDL has a space.
_OPEN: Atom = ("open actions",)
_NO_PLAN = "no plan runs the durative actions one at a time"


def rule_out_concurrency(problem: Problem, budget: Budget) -> list[Atom]:
    """Prove that concurrency does not help a problem that has no sequential plan.

    Returns:
        The goal atoms that are out of reach even with deletes ignored, if there are any.

    Raises:
        LimitError: There is no such proof.
    """
    unknown = f"{_NO_PLAN}, and it is not known whether concurrency or other durations would help"
    changing = changing_functions(problem)
    if any(_needs_memory(action, changing) for action in problem.durative.values()):
        raise LimitError(unknown)
    limit = WorkLimit(within=budget)
    limit.renew(_MOST_WORK)
    try:
        with silence():
            task = ground(_overlapping(problem), budget=budget, extended=True)
        unreachable = unreachable_goals(task, task.initial, task.goal)
        if unreachable or Portfolio(task, limit).solve(task.initial, task.goal) is None:
            return unreachable
    except LimitError as error:
        raise LimitError(unknown) from error
    # The plan that was found may need no overlap, only a duration other than the chosen one.
    if not all(_is_fixed(each) or always_meets_bounds(each) for each in problem.durative.values()):
        raise LimitError(unknown)
    raise LimitError(
        f"{_NO_PLAN}: only concurrency could reach the goal, and planrl does not overlap actions"
    )


def _is_fixed(action: DurativeAction) -> bool:
    return any(bound.symbol == EQUALS for bound in action.bounds)


def _needs_memory(action: DurativeAction, changing: frozenset[str]) -> bool:
    """Whether what an action does depends on a choice, or on a state that has passed."""
    if any(e.at_end and (e.conditions.at_start or e.conditions.over_all) for e in action.effects):
        return True
    reads_duration = any(DURATION.atom in mentioned(formula) for formula in action.formulas)
    return reads_duration and (varies(action.duration, changing) or not _is_fixed(action))


def _overlapping(problem: Problem) -> Problem:
    return dataclasses.replace(
        problem,
        schemas=[part for schema in problem.schemas for part in _parts(schema, problem)],
        goal=(*problem.goal, Comparison(0, FunctionTerm(_OPEN), strict=False)),
        function_values={**problem.function_values, _OPEN: 0},
        cost_updates={n: u for n, u in problem.cost_updates.items() if n not in problem.durative},
        # The start keeps the action's name, and so still needs its duration to have a value.
        durative={name: action for name, action in problem.durative.items() if _is_fixed(action)},
    )


def _parts(schema: Schema, problem: Problem) -> Iterator[Schema]:
    if not (action := problem.durative.get(schema.name)):
        yield schema
        return
    running, checked, repeated = (
        Literal((f"{schema.name} is {word}", *schema.variables))
        for word in ("running", "checked", "repeated")
    )
    idle, unchecked, alone = (Literal(atom, False) for atom, _ in (running, checked, repeated))
    opens, closes = Update(_OPEN, 1, assigns=False), Update(_OPEN, -1, assigns=False)
    at_start, over_all, at_end = (
        conjuncts([with_duration(join(True, part), action.duration)]) for part in action.conditions
    )
    early, late = (_effects(action, is_end) for is_end in (False, True))
    if schema.name in problem.cost_updates:
        early, late = without_total_cost(early), without_total_cost(late)
    changing = changing_functions(problem)
    # A fixed cost with no value rules an action out, whatever else is running.
    costs = [cost for cost in schema.costs if _is_fixed(action) and not varies(cost, changing)]
    overlaps_itself = When(join(True, [running, alone]), join(True, [repeated, closes]))
    yield schema._replace(
        preconditions=at_start,
        effects=(*early, running, When(idle, opens), overlaps_itself),
        costs=tuple(costs),
    )
    free = schema._replace(costs=())
    yield free._replace(
        name=f"{schema.name} goes on", preconditions=(running, *over_all), effects=(checked,)
    )
    yield free._replace(
        name=f"{schema.name} ends",
        preconditions=(checked, *at_end),
        effects=(*late, When(alone, join(True, [idle, unchecked, closes]))),
    )


def _effects(action: DurativeAction, at_end: bool) -> tuple[Formula, ...]:
    effects = [effect.untimed for effect in action.effects if effect.at_end == at_end]
    return tuple(with_duration(effect, action.duration) for effect in effects)
