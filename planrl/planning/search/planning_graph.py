"""GraphPlan's planning graph (Blum and Furst 1997), stored once for all its levels.

Atoms and operators only ever appear, and mutexes only ever vanish. So the graph is the level at
which each operator appears, and the level at which each pair of atoms stops being mutex; an atom
appears when it pairs with itself. Operator mutexes are worked out from these when they are needed.
"""

import dataclasses

import numpy as np

from planrl.jit import Int32s, Ints, IntTable, Struct, kernel
from planrl.planning.search.core import Search
from planrl.planning.search.meter import tick
from planrl.planning.search.states import (
    Ids,
    IndexedOperators,
    added_by,
    copy,
    deleted_by,
    exclude,
    holds,
    include,
    is_applicable,
    lowest_atom,
    needed_by,
)
from planrl.planning.task import Strips, Task

NEVER = 2**31 - 1


def with_no_ops(task: Task) -> Task:
    """Put before the operators one for each atom, which carries it to the next level.

    The last of them needs nothing, and carries the atom that always holds.
    """
    strips, count = task.strips, task.strips.atom_count
    rising = np.arange(count + 1)
    extended = Strips(
        atom_count=count,
        operator_count=count + 1 + strips.operator_count,
        precondition_starts=np.concatenate([rising, count + strips.precondition_starts]),
        preconditions=np.concatenate([rising[:-1], strips.preconditions]),
        add_starts=np.concatenate([rising, count + 1 + strips.add_starts]),
        add_effects=np.concatenate([rising, strips.add_effects]),
        delete_starts=np.concatenate([np.zeros_like(rising), strips.delete_starts]),
        delete_effects=strips.delete_effects,
    )
    return dataclasses.replace(task, strips=extended)


class PlanningGraph(Struct):
    """Operators of level k lead from the atoms of level k to those of level k + 1.

    Row p of `partners` is the atoms that are not mutex with p at the last level, `depth`, and
    `changed_at[p]` is the level at which it last grew. Row o of `allowed` is the atoms that may be
    needed beside operator o.
    """

    depth: int
    operators: IndexedOperators
    operator_levels: Int32s
    pair_levels: Int32s
    changed_at: Int32s
    partners: IntTable
    next_partners: IntTable
    allowed: IntTable
    scratch: Ints

    def __init__(self, search: Search) -> None:
        operators, zeros = search.operators, search.meter.zeros
        atom_count, word_count = operators.atom_count, operators.word_count
        super().__init__(
            operators=operators,
            operator_levels=np.zeros(operators.count),
            pair_levels=zeros((atom_count**2,), np.int32),
            changed_at=np.zeros(atom_count),
            partners=zeros((atom_count, word_count), np.int64),
            next_partners=zeros((atom_count, word_count), np.int64),
            allowed=zeros((operators.count, word_count), np.int64),
            scratch=np.zeros(word_count),
        )


@kernel
def reset_graph(graph: PlanningGraph, search: Search) -> None:
    """Start again, with `search.state` as level 0."""
    graph.operator_levels[:] = NEVER
    graph.changed_at[:] = -1
    graph.depth = -1
    for atom in range(len(graph.partners)):
        graph.partners[atom][:] = 0
        graph.next_partners[atom][:] = 0
    count = 0
    for atom in range(len(graph.partners)):
        if holds(search.state, np.uint32(atom)):
            # The list of applicable operators is free, and has room for a no-op of each atom.
            search.applicable[count] = atom
            count += 1
    _pair_all(graph, search.applicable[:count], search.applicable[:count])
    _finish_level(graph)


@kernel
def grow(graph: PlanningGraph, search: Search) -> bool:
    """Add a level, and return whether it differs from the one before."""
    operators = graph.operators
    tick(search.meter, operators.count)
    for index in range(operators.count):
        operator = np.uint32(index)
        needs = needed_by(operators, operator)
        if not _any_changed(graph, needs):
            continue
        if graph.operator_levels[operator] == NEVER:
            if not coexist(graph, needs, needs, graph.depth):
                continue
            graph.operator_levels[operator] = graph.depth
            graph.allowed[operator][:] = 0
            _pair_all(graph, added_by(operators, operator), added_by(operators, operator))
        tick(search.meter, _pair_effects(graph, operator))
    return _finish_level(graph)


@kernel
def _pair_effects(graph: PlanningGraph, operator: np.uint32) -> int:
    """Pair the operator's effects with those of each that has just stopped being mutex with it.

    Such an operator must need an atom that is new in this one's `allowed`. Return the work done.
    """
    operators, allowed, known = graph.operators, graph.scratch, graph.allowed[operator]
    allowed[:] = -1
    for atom in needed_by(operators, operator):
        for index in range(len(allowed)):
            allowed[index] &= graph.partners[atom, index]
    for atom in deleted_by(operators, operator):
        exclude(allowed, atom)
    work = len(allowed)
    for index in range(len(allowed)):
        bits, known[index] = allowed[index] & ~known[index], allowed[index]
        while bits:
            atom = lowest_atom(index, bits)
            bits &= bits - 1
            for at in range(operators.consumer_starts[atom], operators.consumer_starts[atom + 1]):
                other = operators.consumers[at]
                work += 1
                if (
                    graph.operator_levels[other] != NEVER
                    and is_applicable(operators, other, allowed)
                    and not interfere(operators, operator, other)
                ):
                    _pair_all(graph, added_by(operators, operator), added_by(operators, other))
    return work


@kernel
def _any_changed(graph: PlanningGraph, atoms: Ids) -> bool:
    for atom in atoms:
        if graph.changed_at[atom] >= graph.depth:
            return True
    return False


@kernel
def _pair_all(graph: PlanningGraph, first: Ids, second: Ids) -> None:
    """Record that the atoms of `first` are not mutex with those of `second` at the next level."""
    level, atom_count = graph.depth + 1, graph.operators.atom_count
    for one in first:
        for other in second:
            if not holds(graph.next_partners[one], other):
                include(graph.next_partners[one], other)
                include(graph.next_partners[other], one)
                graph.pair_levels[one * atom_count + other] = level
                graph.pair_levels[other * atom_count + one] = level
                graph.changed_at[one] = graph.changed_at[other] = level


@kernel
def _finish_level(graph: PlanningGraph) -> bool:
    graph.depth += 1
    changed = False
    for atom in range(len(graph.partners)):
        if graph.changed_at[atom] == graph.depth:
            copy(graph.next_partners[atom], graph.partners[atom])
            changed = True
    return changed


@kernel
def pair_level(graph: PlanningGraph, one: np.uint32, other: np.uint32) -> int:
    """Return the first level at which two atoms are present and not mutex."""
    if not holds(graph.partners[one], other):
        return NEVER
    return int(graph.pair_levels[one * graph.operators.atom_count + other])


@kernel
def coexist(graph: PlanningGraph, first: Ids, second: Ids, level: int) -> bool:
    """Whether no atom of `first` is mutex with one of `second` at a level."""
    for one in first:
        for other in second:
            if pair_level(graph, one, other) > level:
                return False
    return True


@kernel
def interfere(operators: IndexedOperators, first: np.uint32, second: np.uint32) -> bool:
    """Whether either operator deletes what the other needs or adds."""
    return _spoils(operators, first, second) or _spoils(operators, second, first)


@kernel
def _spoils(operators: IndexedOperators, spoiler: np.uint32, other: np.uint32) -> bool:
    for atom in deleted_by(operators, spoiler):
        if among(atom, needed_by(operators, other)) or among(atom, added_by(operators, other)):
            return True
    return False


@kernel
def among(atom: np.uint32, atoms: Ids) -> bool:
    for other in atoms:
        if other == atom:
            return True
    return False
