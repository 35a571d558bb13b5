"""Grounds a problem: finds each schema's arguments, instantiates it, and prunes the result."""

from collections.abc import Collection, Sequence

import numpy as np

from planrl.errors import InputError
from planrl.planning.budget import DEFAULT_BUDGET, Budget
from planrl.planning.grounding.assembly import Assembly
from planrl.planning.grounding.bindings import Matcher, find_bindings
from planrl.planning.grounding.cost_bounds import bound_costs
from planrl.planning.grounding.costs import ActionCosts, with_varying_costs
from planrl.planning.grounding.expansion import Expander, is_strips
from planrl.planning.grounding.facts import Facts
from planrl.planning.grounding.goals import compile_goal, goal_parts
from planrl.planning.grounding.joins import Row
from planrl.planning.grounding.normal_form import split_effects, split_rule
from planrl.planning.grounding.pruning import prune
from planrl.planning.grounding.rows import RowWriter
from planrl.planning.grounding.size import check_expansion, naming_place
from planrl.planning.grounding.stages import chain, split
from planrl.planning.pddl.model import (
    Atom,
    Comparison,
    Formula,
    Literal,
    Problem,
    Schema,
    Update,
    mentioned,
)
from planrl.planning.task import BUSY, HELPER, Task


def ground(
    problem: Problem,
    from_any_state: bool = False,
    observed: Collection[str] = frozenset(),
    budget: Budget = DEFAULT_BUDGET,
    extended: bool = False,
    also: Sequence[Formula] = (),
) -> Task:
    """Return the ground task, with operators ordered by schema and then by their arguments.

    Args:
        problem: As `read` returns it.
        from_any_state: Let only static facts rule operators out, and prune nothing, so that the
            task serves any state and goal. Each operator then has one cost: that in the initial
            state, without conditional costs, and at least 0.
        observed: Predicates and functions that are not static, though no action changes them.
        budget: Limits the time and the memory.
        extended: Keep `or` and `when` in the task's `extension`, and do not compile them to STRIPS.
            A problem with numeric fluents or derived predicates is always ground in this way, and
            so is one with costs that are negative or depend on the state.
        also: Atoms and comparisons for the `later_goals` of a task `from_any_state`.

    Raises:
        InputError: For a negative action cost, or a goal that `from_any_state` does not allow.
        LimitError: If the task is too large, or the budget runs out.

    Example:
        task = ground(read("domain.pddl", "problem.pddl"), from_any_state=True)
    """
    if not from_any_state:
        problem = with_varying_costs(problem)
    extended = extended or bool(problem.features) or any(isinstance(f, Comparison) for f in also)
    grounder = _Grounder(Facts(problem, observed), not from_any_state, extended, budget)
    task = grounder.extend(also) if extended or grounder.has_gains else grounder.compile(also)
    if not from_any_state:
        bound_costs(task := prune(task), budget)
        return task
    if task.operators[-1:] == [HELPER]:
        raise InputError(f"problem {problem.name}: replanning needs a goal without or and exists")
    return task


def ground_with_undefined(problem: Problem, budget: Budget) -> Task:
    """Return an unpruned task with the operators that read a number that never has a value."""
    facts = Facts(problem, ())
    facts.assigned.update(atom[0] for formula in problem.formulas for atom in mentioned(formula))
    return _Grounder(facts, reachable_only=True, extended=True, budget=budget).extend(())


class _Grounder:
    """Finds the arguments of every action, effect and rule, and then writes them out."""

    def __init__(self, facts: Facts, reachable_only: bool, extended: bool, budget: Budget) -> None:
        self._facts, self._reachable_only, self._budget = facts, reachable_only, budget
        self._assembly = Assembly()
        weights = facts.problem.weights if reachable_only else {}
        self._writer = RowWriter(facts, self._assembly, budget, weights)
        self._costs: dict[Matcher, ActionCosts] = {}
        self._effects: dict[Matcher, list[Matcher]] = {}
        for schema in facts.problem.schemas:
            bare, nested = split_effects(schema)
            place = f"action {schema.name}"
            costs = ActionCosts(schema, facts, in_full=reachable_only)
            needed = _needed_values(bare, facts) + costs.static_terms
            action = Matcher(bare, facts, place, reachable_only, needed, costs)
            self._costs[action] = costs
            self._effects[action] = [
                Matcher(effect, facts, place, reachable_only, owner=action)
                for effect in nested
                if reachable_only or extended
            ]
        self._rules = [
            Matcher(way, facts, f"the rule for {rule.name}", reachable_only)
            for rule in facts.problem.rules
            for way in split_rule(rule)
        ]
        effects = [effect for group in self._effects.values() for effect in group]
        find_bindings([*self._effects, *effects, *self._rules], facts, budget)

    @property
    def has_gains(self) -> bool:
        """Whether some cost is negative, which only an extension can hold."""
        return any(costs.any_varies for costs in self._costs.values())

    def extend(self, also: Sequence[Formula]) -> Task:
        """Return a task whose extension holds whatever is not STRIPS."""
        writer, operators = self._writer, {}
        for action in self._effects:
            with naming_place(action.place):
                operators[action] = writer.add_operators(action, self._costs[action])
        for action, effects in self._effects.items():
            with naming_place(action.place):
                for effect in effects:
                    writer.add_conditional_effects(effect, operators[action])
        for rule in self._rules:
            writer.add_rules(rule)
        goal = writer.add_goal(self._parts(self._facts.problem.goal))
        later = self._add_later_goals(also)
        writer.write_rules(all_derived=not self._reachable_only)
        return _with_later_goals(writer.extend(self._finish(goal)), later)

    def compile(self, also: Sequence[Formula]) -> Task:
        """Return a STRIPS task, in which an instance may have several operators."""
        for schema, action in zip(self._facts.problem.schemas, self._effects, strict=True):
            with naming_place(action.place):
                if is_strips(schema := schema._replace(preconditions=action.schema.preconditions)):
                    self._writer.add_operators(action, self._costs[action])
                else:
                    self._add_cases(schema, action.rows(), self._costs[action])
        goal = compile_goal(self._parts(self._facts.problem.goal), self._assembly)
        later = self._add_later_goals(also)
        return _with_later_goals(self._finish(goal + self._assembly.make_exclusive(BUSY)), later)

    def _parts(self, goal: tuple[Formula, ...]) -> tuple[Formula, ...]:
        return goal_parts(goal, self._facts, self._reachable_only)

    def _add_later_goals(self, also: Sequence[Formula]) -> list[list[Literal]]:
        return [self._writer.add_goal(self._parts((formula,))) for formula in also]

    def _add_cases(self, schema: Schema, rows: list[Row], costs: ActionCosts) -> None:
        expander, size = Expander(schema, self._facts), 0
        check_expansion(expander.size(len(rows)))
        for row, cost in self._budget.watch(zip(rows, costs.fixed(rows), strict=True)):
            instance = expander.instantiate(row)
            stages = split(instance) if self._reachable_only else [instance]
            for is_step, case in chain(stages, (schema.name, *row)):
                check_expansion(size := size + case.size)
                label = ((schema.name, row), cost) if is_step else (HELPER, 0)
                self._assembly.add_operator(*label, case.preconditions.items(), case.effects)

    def _finish(self, goal: list[Literal]) -> Task:
        facts, in_goal = self._facts, {literal.atom for literal in goal}
        initial = [atom for atom in facts.initial if atom[0] in facts.fluents or atom in in_goal]
        static = frozenset(facts.problem.predicates) - facts.fluents
        return self._assembly.finish(initial, goal, static)


def _with_later_goals(task: Task, goals: list[list[Literal]]) -> Task:
    task.later_goals = [np.array([task.atom_ids[a] for a, _ in goal], np.int32) for goal in goals]
    return task


def _needed_values(action: Schema, facts: Facts) -> list[Atom]:
    """Return the function terms without whose initial value an action can never apply."""
    return [
        term
        for formula in action.preconditions + action.effects
        if isinstance(formula, Comparison | Update)
        for term in mentioned(formula)
        if term[0] not in facts.assigned
    ]
