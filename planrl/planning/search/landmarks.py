"""Counts the landmarks that a path has yet to reach (Richter, Helmert and Westphal 2008).

A landmark is an atom that every plan makes true. Labels find those of the task without deletes
(Zhu and Givan 2003): what every way to an atom must pass is

    label(atom) = {atom} + the intersection, over its adders o, of the labels of pre(o)

A landmark that was reached counts again while it is false, if it is a goal or if every first adder
of an unreached landmark needs it.
"""

import numpy as np

from planrl.jit import Bools, Ints, IntTable, kernel
from planrl.planning.relaxed_task import RelaxedTask
from planrl.planning.search.core import Search
from planrl.planning.search.heuristic import Heuristic
from planrl.planning.search.meter import Buffer, tick
from planrl.planning.search.states import (
    Ids,
    IndexedOperators,
    added_by,
    copy,
    count_missing,
    empty,
    holds,
    include,
    lowest_atom,
    needed_by,
)
from planrl.planning.task import Task

# The labels take a bit for each pair of atoms. With more atoms, the goals are the only landmarks.
_MAX_LABELLED_ATOMS = 20_000


class _Unreached(Buffer):
    """The landmarks that the path to each node has not passed."""

    rows: IntTable


class LandmarkCount(Heuristic):
    """A landmark's row of `needs` has the landmarks that all its first adders need."""

    operators: IndexedOperators
    unreached: _Unreached
    landmarks: Ints
    labels: IntTable
    needs: IntTable
    scratch: Ints
    unmet: Ints
    is_labelled: Bools
    is_waiting: Bools
    waiting: Ids

    def __init__(self, task: Task, search: Search) -> None:
        operators = IndexedOperators(RelaxedTask(task).rows) if task.extension else search.operators
        atoms, words = operators.atom_count, operators.word_count
        by_atom = atoms * (atoms <= _MAX_LABELLED_ATOMS), words
        super().__init__(
            search.operators,
            evaluate=_estimate,
            operators=operators,
            unreached=_Unreached(search.meter, ("rows",), rows=np.zeros((0, words))),
            unmet=np.zeros(operators.count),
            **{name: search.meter.zeros(by_atom, np.int64) for name in ("labels", "needs")},
            **{name: np.zeros(words) for name in ("landmarks", "scratch")},
            **{name: np.zeros(atoms) for name in ("is_labelled", "is_waiting", "waiting")},
        )


@kernel
def _estimate(count: LandmarkCount, search: Search) -> float:
    while search.node >= count.unreached.capacity:
        count.unreached.grow()
    unreached, wanted = count.unreached.rows[search.node], count.scratch
    empty(wanted)
    if search.parent < 0:
        _find_landmarks(count, search)
        copy(count.landmarks, unreached)
    else:
        copy(count.unreached.rows[search.parent], unreached)
        # A look-ahead takes many steps from one node to the next.
        step, trail = search.registry.last_steps[search.node], search.trail
        while step != search.registry.last_steps[search.parent]:
            for atom in added_by(search.operators, np.uint32(trail.operators[step])):
                include(wanted, atom)
            step = trail.previous[step]
        for index in range(len(unreached)):
            unreached[index] &= ~wanted[index]
    for index in range(len(unreached)):
        unreached[index] &= ~search.state[index]
        wanted[index] = unreached[index] | search.goal[index]
    for index in range(len(unreached) if len(count.labels) else 0):
        bits = unreached[index]
        while bits:
            tick(search.meter, 1 + len(wanted) // 32)
            _unite(wanted, count.needs[lowest_atom(index, bits)])
            bits &= bits - 1
    return float(count_missing(search.state, wanted))


@kernel
def _unite(atoms: Ints, more: Ints) -> None:
    for index in range(len(atoms)):
        atoms[index] |= more[index]


@kernel
def _intersect(atoms: Ints, others: Ints) -> bool:
    """Return whether any atom was lost."""
    lost = 0
    for index in range(len(atoms)):
        lost |= atoms[index] & ~others[index]
        atoms[index] &= others[index]
    return lost != 0


@kernel
def _find_landmarks(count: LandmarkCount, search: Search) -> None:
    operators, labels, landmarks = count.operators, count.labels, count.landmarks
    copy(search.goal[: len(landmarks)], landmarks)
    if len(labels) == 0:
        return
    _label(count, search)
    for atom in range(operators.atom_count):
        if holds(search.goal, np.uint32(atom)):
            _unite(landmarks, labels[atom])
    needs = count.needs
    for atom in range(operators.atom_count):
        copy(landmarks, needs[atom])
        if not holds(landmarks, np.uint32(atom)):
            continue
        for at in range(operators.adder_starts[atom], operators.adder_starts[atom + 1]):
            empty(count.scratch)
            is_first = count.unmet[operators.adders[at]] == 0
            for need in needed_by(operators, operators.adders[at]):
                include(count.scratch, need)
                is_first &= not holds(labels[need], np.uint32(atom))
            if is_first:
                _intersect(needs[atom], count.scratch)


@kernel
def _label(count: LandmarkCount, search: Search) -> None:
    """Pass labels on until none shrinks. `waiting` is a ring of the atoms whose labels changed."""
    operators, labels, label = count.operators, count.labels, count.scratch
    waiting, is_waiting, unmet = count.waiting, count.is_waiting, count.unmet
    for operator in range(operators.count):
        unmet[operator] = len(needed_by(operators, np.uint32(operator)))
    head = tail = 0
    for index in range(operators.atom_count):
        atom = np.uint32(index)
        count.is_labelled[atom], is_waiting[atom] = False, holds(search.state, atom)
        for word in range(len(label)):
            labels[atom, word] = 0 if is_waiting[atom] else -1
        if is_waiting[atom]:
            include(labels[atom], atom)
            waiting[tail] = atom
            tail += 1
    while head < tail:
        atom = waiting[head % len(waiting)]
        head += 1
        is_new, count.is_labelled[atom], is_waiting[atom] = (
            not count.is_labelled[atom],
            True,
            False,
        )
        for at in range(operators.consumer_starts[atom], operators.consumer_starts[atom + 1]):
            consumer = operators.consumers[at]
            unmet[consumer] -= is_new
            if unmet[consumer]:
                continue
            tick(search.meter, 1 + len(label) // 8)
            empty(label)
            for need in needed_by(operators, consumer):
                _unite(label, labels[need])
            for added in added_by(operators, consumer):
                include(label, added)
            for added in added_by(operators, consumer):
                is_lost = _intersect(labels[added], label)
                if (is_lost or not count.is_labelled[added]) and not is_waiting[added]:
                    waiting[tail % len(waiting)], is_waiting[added] = added, True
                    tail += 1
