"""Finds the numbers with no value that stand between a problem's initial state and its goal.

The problem is ground again with the actions that such numbers rule out. With deletes ignored, we
then go backwards from the goal through what could be reached if every number had a value.
"""

import dataclasses

import numpy as np

from planrl.jit import Bools
from planrl.planning.budget import Budget
from planrl.planning.grounding.costs import with_varying_costs
from planrl.planning.grounding.definitions import DEFINED
from planrl.planning.grounding.grounder import ground_with_undefined
from planrl.planning.grounding.pruning import reachable, relevant_to
from planrl.planning.notices import silence
from planrl.planning.pddl.arithmetic import no_value
from planrl.planning.pddl.model import Comparison, Problem, Schema, to_pddl
from planrl.planning.relaxed_task import RelaxedTask
from planrl.planning.task import NO_OWNER, Task, item_rows


def undefined_numbers(problem: Problem, budget: Budget) -> list[str]:
    """Return a sentence for each such number, which names something that reads it."""
    if not (problem.minimises_cost or "numeric fluents" in problem.features):
        return []
    with silence():
        task = ground_with_undefined(_costs_as_conditions(with_varying_costs(problem)), budget)
    if not task.extension:
        return []
    relaxed, extension = RelaxedTask(task), task.extension
    missing = [index for index, atom in enumerate(task.atoms) if atom[0] == DEFINED]
    unknown = [
        atom
        for atom, inequality in extension.inequalities.items()
        if not inequality.margin.weights.keys() <= extension.values.keys()
    ]
    reached, _ = reachable(relaxed.rows, task.initial)
    hoped, possible = reachable(relaxed.rows, np.array([*task.initial, *missing, *unknown], "i4"))
    # If even the relaxed goal is out of reach, only what is out of reach can be the cause.
    suspects = hoped if reached[task.goal].all() else hoped & ~reached
    needed, useful = relevant_to(relaxed.rows, task.goal, suspects, possible)
    rows, readers = item_rows(relaxed.rows.precondition_starts), {}
    for atom in filter(needed.item, missing):
        users = relaxed.owners[rows[(relaxed.rows.preconditions == atom) & useful[rows]]]
        readers[task.atoms[atom][1]] = _name(task, int(users[0])) if len(users) else "the goal"
    if reached[task.goal].all():
        readers = (
            _read_by_effects(task, np.isin(extension.owners, relaxed.owners[useful])) | readers
        )
    return [f"{no_value(term)}, and {reader} reads it" for term, reader in readers.items()]


def _costs_as_conditions(problem: Problem) -> Problem:
    """Return a problem in which an action reads its cost and duration as it does other numbers."""

    def reading(schema: Schema) -> Schema:
        action = problem.durative.get(schema.name)
        numbers = [*schema.costs, *([action.duration] if action else [])]
        tests = [Comparison(number, number, strict=False) for number in numbers]
        return schema._replace(preconditions=(*schema.preconditions, *tests), costs=())

    return dataclasses.replace(problem, schemas=list(map(reading, problem.schemas)), durative={})


def _read_by_effects(task: Task, is_useful: Bools) -> dict[str, str]:
    """Whether a conditional effect reads a missing value is no precondition of its operator."""
    assert task.extension
    return {
        to_pddl(variable): _name(task, int(task.extension.owners[change.row]))
        for change in task.extension.changes
        if is_useful[change.row]
        for variable in change.reads
        if variable not in task.extension.values
    }


def _name(task: Task, operator: int) -> str:
    if operator == NO_OWNER:
        return "a rule"
    name, arguments = task.operators[operator]
    return to_pddl((name, *arguments))
