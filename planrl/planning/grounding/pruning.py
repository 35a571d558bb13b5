"""Drops the operators and atoms that cannot matter between a task's initial state and its goal."""

import collections
import dataclasses
import itertools
from collections.abc import Mapping
from typing import TypeAlias

import numpy as np

from planrl.jit import Bools, Int32s, Ints, Struct, kernel
from planrl.planning.grounding.ranges import Ranges
from planrl.planning.pddl.arithmetic import Inequality
from planrl.planning.pddl.model import Atom, Number
from planrl.planning.relaxed_task import RelaxedTask
from planrl.planning.task import (
    NO_OWNER,
    SURCHARGE,
    Change,
    Extension,
    Strips,
    Task,
    first_rows,
    item_rows,
    rows_of,
    transpose,
)

_Rows: TypeAlias = tuple[Int32s, Int32s]
_NEVER = np.iinfo(np.int32).max


class _Closure(Struct):
    """An operator fires once `unmet` more of the atoms that trigger it are marked, and then marks
    its consequences."""

    trigger_starts: Int32s
    triggered: Int32s
    consequence_starts: Int32s
    consequences: Int32s
    unmet: Int32s
    marked: Bools
    pending: Int32s


@kernel
def _close(closure: _Closure, pending_count: int) -> None:
    while pending_count:
        pending_count -= 1
        atom = closure.pending[pending_count]
        for at in range(closure.trigger_starts[atom], closure.trigger_starts[atom + 1]):
            operator = closure.triggered[at]
            closure.unmet[operator] -= 1
            if closure.unmet[operator] == 0:
                starts = closure.consequence_starts
                for consequence in closure.consequences[starts[operator] : starts[operator + 1]]:
                    if not closure.marked[consequence]:
                        closure.marked[consequence] = True
                        closure.pending[pending_count] = consequence
                        pending_count += 1


def _spread(
    marked: Bools, triggers: _Rows, results: _Rows, unmet: Int32s | Ints
) -> tuple[Bools, Bools]:
    """Return the atoms that are marked in the end, and the operators that fired."""
    marked[results[1][unmet[item_rows(results[0])] == 0]] = True
    seeds = np.flatnonzero(marked)
    closure = _Closure(unmet=unmet, marked=marked, pending=np.resize(seeds, len(marked)))
    closure.trigger_starts, closure.triggered = transpose(*triggers, len(marked))
    closure.consequence_starts, closure.consequences = results
    _close(closure, len(seeds))
    return closure.marked, closure.unmet <= 0


def _mask(ids: Int32s | list[int], count: int) -> Bools:
    mask = np.zeros(count, np.bool_)
    mask[ids] = True
    return mask


def reachable(strips: Strips, state: Int32s) -> tuple[Bools, Bools]:
    """Return the atoms and the operators that `state` reaches if nothing is ever deleted."""
    return _spread(
        _mask(state, strips.atom_count),
        triggers=(strips.precondition_starts, strips.preconditions),
        results=(strips.add_starts, strips.add_effects),
        unmet=np.diff(strips.precondition_starts),
    )


def relevant_to(
    strips: Strips, goal: Int32s, atoms: Bools, operators: Bools
) -> tuple[Bools, Bools]:
    """Return those of the `atoms` and `operators` that may help to reach `goal`."""
    return _spread(
        _mask(goal, strips.atom_count) & atoms,
        triggers=(strips.add_starts, strips.add_effects),
        results=_restrict(strips.precondition_starts, strips.preconditions, atoms),
        unmet=np.where(operators, 1, _NEVER),
    )


def unreachable_goals(task: Task, state: Int32s, goal: Int32s) -> list[Atom]:
    """Return the atoms of `goal` that `state` cannot reach even if nothing were ever deleted."""
    reached, _ = reachable(RelaxedTask(task).rows if task.extension else task.strips, state)
    return [task.atoms[atom] for atom in goal[~reached[goal]]]


def is_out_of_range(task: Task, state: Int32s, values: Mapping[Atom, Number], goal: Int32s) -> bool:
    """Whether `goal` needs a comparison that no state reachable from this one can meet."""
    assert task.extension
    tests, rows = task.extension.inequalities, RelaxedTask(task).rows
    ranges = Ranges(task.extension, values, [test.margin for test in tests.values()])
    possible = ~_mask(
        [a for a, test in tests.items() if not ranges.may_hold(test)], rows.atom_count
    )
    rows.add_starts, rows.add_effects = _restrict(rows.add_starts, rows.add_effects, possible)
    met = [atom for atom, test in tests.items() if test.holds(values)]
    return not reachable(rows, np.array([*state, *met], np.int32))[0][goal].all()


def prune(task: Task) -> Task:
    """Keep what is reachable from the initial state and relevant to the goal, and the goal."""
    if task.extension:
        return _prune_extended(task, task.extension)
    strips = task.strips
    _, possible = reachable(strips, task.initial)
    varies = ~_mask(task.initial, strips.atom_count) | _deleted(strips, possible)
    return _subtask(task, strips, *relevant_to(strips, task.goal, varies, possible))


def _deleted(strips: Strips, operators: Bools) -> Bools:
    atoms = strips.delete_effects[operators[item_rows(strips.delete_starts)]]
    return _mask(atoms, strips.atom_count)


def _prune_extended(task: Task, extension: Extension) -> Task:
    rows, owners, values = extension.rows, extension.owners, extension.values
    relaxed = RelaxedTask(task).rows
    possible = reachable(relaxed, task.initial)[1][: rows.operator_count]
    changes = [change for change in extension.changes if possible[change.row]]
    changing = {change.variable for change in changes}
    constants = {variable: value for variable, value in values.items() if variable not in changing}
    extension = dataclasses.replace(
        extension,
        changes=[change._replace(amount=change.amount.given(constants)) for change in changes],
        inequalities={
            atom: Inequality(margin.given(constants), strict)
            for atom, (margin, strict) in extension.inequalities.items()
            if not changing.isdisjoint(margin.weights)
        },
    )
    losable = _deleted(rows, possible) | _mask(list(extension.inequalities), rows.atom_count)
    always, _ = _spread(
        _mask(task.initial, rows.atom_count) & ~losable,
        triggers=(rows.precondition_starts, rows.preconditions),
        results=_restrict(rows.add_starts, rows.add_effects, ~losable),
        unmet=np.where(owners == NO_OWNER, np.diff(rows.precondition_starts), _NEVER),
    )
    relevant, useful, variables = _relevance(task, extension, relaxed, possible, ~always)
    useful[owners[useful & (owners != NO_OWNER)]] = True
    pruned = _subtask(task, rows, relevant, useful)
    row_ids, atom_ids = _new_ids(useful), _new_ids(relevant)
    extension = Extension(
        pruned.strips,
        owners=np.where(owners == NO_OWNER, NO_OWNER, row_ids[owners])[useful],
        levels=extension.levels[useful],
        inequalities={
            int(atom_ids[a]): x for a, x in extension.inequalities.items() if relevant[a]
        },
        changes=[
            change._replace(
                row=int(row_ids[change.row]),
                variable=change.variable if change.variable in variables else SURCHARGE,
            )
            for change in extension.changes
            if change.variable in variables or change.price
        ],
        values={variable: values[variable] for variable in variables if variable in values},
    )
    if len(pruned.operators) < len(extension.owners) or variables or extension.changes:
        pruned.strips, pruned.extension = (
            first_rows(pruned.strips, len(pruned.operators)),
            extension,
        )
    return pruned


def _relevance(
    task: Task, extension: Extension, relaxed: Strips, possible: Bools, varies: Bools
) -> tuple[Bools, Bools, dict[Atom, int]]:
    """Return the atoms, rows and variables that the goal depends on.

    Conditions of effects and rules matter when they are false too, so here a row is useful if it
    changes something relevant in any way. Variables count as further atoms, and each inequality as
    a further row, which leads from its atom to its variables. One more atom stands for the cost of
    a plan, which priced changes write.
    """
    rows, atom_count = extension.rows, extension.rows.atom_count
    ids = {variable: atom_count + index for index, variable in enumerate(extension.variables)}
    tests = list(enumerate(extension.inequalities.items(), rows.operator_count))
    writes = [(change.row, ids[change.variable]) for change in extension.changes]
    cost = atom_count + len(ids)
    writes += [(change.row, cost) for change in extension.changes if change.price]
    writes += [(row, atom) for row, (atom, _) in tests]
    reads = [(change.row, ids[v]) for change in extension.changes for v in change.amount.weights]
    reads += [(row, ids[v]) for row, (_, test) in tests for v in test.margin.weights]
    needs = first_rows(relaxed, rows.operator_count)
    row_count = rows.operator_count + len(tests)

    def merged(pairs: list[tuple[int, int]], *parts: _Rows) -> _Rows:
        owners, items = np.array(pairs, np.int32).reshape(-1, 2).T
        return rows_of(
            np.concatenate([owners, *(item_rows(starts) for starts, _ in parts)]),
            np.concatenate([items, *(atoms for _, atoms in parts)]),
            row_count,
        )

    seeds = [*task.goal[varies[task.goal]], *(ids[v] for v in _may_block(extension))]
    # What an assignment costs depends on the value that it replaces.
    seeds += [
        ids[change.variable] for change in extension.changes if change.price and change.assigns
    ]
    relevant, useful = _spread(
        _mask([*seeds, cost], cost + 1),
        triggers=merged(
            writes, (rows.add_starts, rows.add_effects), (rows.delete_starts, rows.delete_effects)
        ),
        results=merged(reads, _restrict(needs.precondition_starts, needs.preconditions, varies)),
        unmet=np.where(np.append(possible, np.ones(len(tests), np.bool_)), 1, _NEVER),
    )
    variables = {variable: index for variable, index in ids.items() if relevant[index]}
    return relevant[:atom_count], useful[: rows.operator_count], variables


def _may_block(extension: Extension) -> list[Atom]:
    """Return the variables whose changes may clash, or may read a number that has no value."""

    def slot(change: Change) -> tuple[int, Atom]:
        return extension.owners[change.row], change.variable

    counts = collections.Counter(map(slot, extension.changes))
    return [
        change.variable
        for change in extension.changes
        if (change.assigns and counts[slot(change)] > 1)
        or any(variable not in extension.values for variable in change.reads)
    ]


def _new_ids(kept: Bools) -> Int32s:
    return np.where(kept, np.cumsum(kept) - 1, -1).astype(np.int32)


def _subtask(task: Task, strips: Strips, relevant: Bools, useful: Bools) -> Task:
    new_ids = _new_ids(relevant)
    return Task(
        list(itertools.compress(task.atoms, relevant.tolist())),
        list(itertools.compress(task.operators, useful.tolist())),
        task.static_predicates,
        initial=new_ids[task.initial[relevant[task.initial]]],
        goal=new_ids[task.goal[relevant[task.goal]]],
        strips=_subset(strips, new_ids, useful),
        exact_costs=list(itertools.compress(task.exact_costs, useful.tolist())),
    )


def _restrict(starts: Int32s, atoms: Int32s, kept: Bools) -> tuple[Int32s, Int32s]:
    """Return rows with only the `kept` atoms."""
    keep = kept[atoms]
    return np.concatenate([[0], np.cumsum(keep)])[starts].astype(np.int32), atoms[keep]


def _subset(strips: Strips, new_ids: Int32s, operators: Bools) -> Strips:
    kept = new_ids >= 0

    def rows(starts: Int32s, atoms: Int32s) -> tuple[Int32s, Int32s]:
        starts, atoms = _restrict(starts, atoms, kept)
        sizes = np.diff(starts)
        new_starts = np.concatenate([[0], np.cumsum(sizes[operators])]).astype(np.int32)
        return new_starts, new_ids[atoms[np.repeat(operators, sizes)]]

    subset = Strips(
        atom_count=kept.sum(),
        positive_count=kept[: strips.positive_count].sum(),
        operator_count=operators.sum(),
        complement=np.append(new_ids, -1)[strips.complement[kept]],
        costs=strips.costs[operators],
    )
    subset.precondition_starts, subset.preconditions = rows(
        strips.precondition_starts, strips.preconditions
    )
    subset.add_starts, subset.add_effects = rows(strips.add_starts, strips.add_effects)
    subset.delete_starts, subset.delete_effects = rows(strips.delete_starts, strips.delete_effects)
    return subset
