"""The `over all` conditions of durative actions, as the invariants of their operators."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from planrl.jit import Bools, Int32s, Struct, kernel
from planrl.planning.grounding.expansion import literals
from planrl.planning.pddl.model import Literal, Problem, Schema, mentioned
from planrl.planning.task import Task


class OverAll(Struct):
    """Operator o needs each of `atoms[starts[o] : starts[o + 1]]` to be as `truths` says."""

    starts: Int32s
    atoms: Int32s
    truths: Bools

    def __init__(self, problem: Problem, task: Task) -> None:
        rows = list(_ground_literals(problem, task)) if problem.durative else []
        super().__init__(
            starts=np.cumsum([0, *map(len, rows)]),
            atoms=[atom for row in rows for atom, _ in row],
            truths=[truth for row in rows for _, truth in row],
        )


def with_invariant_rules(problem: Problem) -> Problem:
    """Return a problem whose invariants are literals. Anything else gets a derived predicate."""
    durative, rules = dict(problem.durative), list(problem.rules)
    for schema in problem.schemas:
        action = durative.get(schema.name)
        if action and (others := [c for c in action.invariant if not isinstance(c, Literal)]):
            terms = {term for other in others for atom in mentioned(other) for term in atom}
            parameters = tuple(each for each in schema.parameters if each.name in terms)
            name = f"over all of {schema.name}"  # No name in PDDL has a space.
            head = Literal((name, *(variable for variable, _ in parameters)))
            rules.append(Schema(name, parameters, tuple(others), (head,), (), schema.source))
            durative[schema.name] = action._replace(invariant=(*literals(action.invariant), head))
    return dataclasses.replace(problem, durative=durative, rules=rules)


def _ground_literals(problem: Problem, task: Task) -> Iterator[list[tuple[int, bool]]]:
    """Leave out static facts, which are no atoms of the task, and hold if the operator exists."""
    variables = {schema.name: schema.variables for schema in problem.schemas}
    for name, args in task.operators:
        action, binding = problem.durative.get(name), dict(zip(variables[name], args, strict=True))
        conditions = literals(action.invariant if action else ())
        ground = [(tuple(map(binding.get, atom, atom)), truth) for atom, truth in conditions]
        yield [(task.atom_ids[atom], truth) for atom, truth in ground if atom in task.atom_ids]


@kernel
def over_all_holds(over_all: OverAll, holds: Bools, operator: int) -> bool:
    for at in range(over_all.starts[operator], over_all.starts[operator + 1]):
        if holds[over_all.atoms[at]] != over_all.truths[at]:
            return False
    return True
