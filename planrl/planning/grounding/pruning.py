"""Drops the operators and atoms that cannot matter between a task's initial state and its goal."""

import itertools

import numpy as np

from planrl.jit import Bools, Int32s, Struct, kernel
from planrl.planning.pddl.model import Atom
from planrl.planning.task import Strips, Task, item_rows, transpose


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
    marked: Bools, triggers: tuple[Int32s, Int32s], results: tuple[Int32s, Int32s], unmet: Int32s
) -> tuple[Bools, Bools]:
    """Return the atoms that are marked in the end, and the operators that fired."""
    marked[results[1][unmet[item_rows(results[0])] == 0]] = True
    seeds = np.flatnonzero(marked)
    closure = _Closure(unmet=unmet, marked=marked, pending=np.resize(seeds, len(marked)))
    closure.trigger_starts, closure.triggered = transpose(*triggers, len(marked))
    closure.consequence_starts, closure.consequences = results
    _close(closure, len(seeds))
    return closure.marked, closure.unmet <= 0


def _mask(ids: Int32s, count: int) -> Bools:
    mask = np.zeros(count, np.bool_)
    mask[ids] = True
    return mask


def _reachable(strips: Strips, state: Int32s) -> tuple[Bools, Bools]:
    return _spread(
        _mask(state, strips.atom_count),
        triggers=(strips.precondition_starts, strips.preconditions),
        results=(strips.add_starts, strips.add_effects),
        unmet=np.diff(strips.precondition_starts),
    )


def unreachable_goals(task: Task, state: Int32s, goal: Int32s) -> list[Atom]:
    """Return the atoms of `goal` that `state` cannot reach even if nothing were ever deleted."""
    reached, _ = _reachable(task.strips, state)
    return [task.atoms[atom] for atom in goal[~reached[goal]]]


def prune(task: Task) -> Task:
    """Keep what is reachable from the initial state and relevant to the goal, and the goal."""
    strips = task.strips
    _, possible = _reachable(strips, task.initial)
    deleted = strips.delete_effects[possible[item_rows(strips.delete_starts)]]
    initial = _mask(task.initial, strips.atom_count)
    varies = ~initial | _mask(deleted, strips.atom_count)
    relevant, useful = _spread(
        _mask(task.goal, strips.atom_count) & varies,
        triggers=(strips.add_starts, strips.add_effects),
        results=_restrict(strips.precondition_starts, strips.preconditions, varies),
        unmet=np.where(possible, 1, np.iinfo(np.int32).max).astype(np.int32),
    )
    new_ids = np.where(relevant, np.cumsum(relevant) - 1, -1).astype(np.int32)
    return Task(
        list(itertools.compress(task.atoms, relevant.tolist())),
        list(itertools.compress(task.operators, useful.tolist())),
        task.static_predicates,
        initial=new_ids[initial & relevant],
        goal=new_ids[task.goal[relevant[task.goal]]],
        strips=_subset(strips, new_ids, useful),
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
