"""Finds the operators that could be of use to the goal, so that a search need try no others."""

import weakref

import numpy as np

from planrl.agents.symbolic.labelling import listed
from planrl.agents.symbolic.operators import Operators
from planrl.agents.symbolic.symbolic_state import SymbolicState
from planrl.jit import Bools, Int32s, Ints, Struct, kernel
from planrl.planning.relaxed_task import RelaxedTask
from planrl.planning.search import states
from planrl.planning.task import NO_OWNER


class Achievers(Struct):
    """A task's operators or, if it is extended, the rows of its relaxation."""

    rows: states.IndexedOperators
    owners: Int32s  # by row
    may_be_lost: Bools  # by atom


_ACHIEVERS: weakref.WeakKeyDictionary[Operators, Achievers] = weakref.WeakKeyDictionary()


def _achievers(operators: Operators) -> Achievers:
    task, extension = operators.task, operators.task.extension
    may_be_lost = np.zeros(task.strips.atom_count + 1, np.bool_)
    may_be_lost[(extension.rows if extension else task.strips).delete_effects] = True
    if not extension:
        rows, owners = states.indexed_operators(task), np.arange(len(task.operators))
        return Achievers(rows=rows, owners=owners, may_be_lost=may_be_lost)
    rules = np.repeat(extension.owners == NO_OWNER, np.diff(extension.rows.add_starts))
    may_be_lost[[*extension.inequalities, *extension.rows.add_effects[rules]]] = True
    relaxed = RelaxedTask(task)
    rows = states.IndexedOperators(relaxed.rows)
    return Achievers(rows=rows, owners=relaxed.owners, may_be_lost=may_be_lost)


class Relevance(Struct):
    """An operator is relevant if `found_in` has the number of the latest `analysis`."""

    achievers: Achievers
    analysis: int
    found_in: Ints  # by operator
    wanted_in: Ints  # by atom
    queue: Ints

    def __init__(self, operators: Operators) -> None:
        if operators not in _ACHIEVERS:
            _ACHIEVERS[operators] = _achievers(operators)
        atom_count = operators.strips.atom_count + 1
        super().__init__(
            achievers=_ACHIEVERS[operators],
            found_in=np.zeros(len(operators.schemas)),
            wanted_in=np.zeros(atom_count),
            queue=np.zeros(atom_count),
        )


@kernel
def find_relevant(relevance: Relevance, symbolic: SymbolicState, longest: int) -> int:
    """Go back from the goal by up to `longest` operators, and return how many were looked at.

    An operator is passed over if it needs a false atom that only the label can give.
    """
    rows, queue, end, looked_at = relevance.achievers.rows, relevance.queue, 0, 0
    relevance.analysis += 1
    for atom in listed(symbolic.labeller.goal):
        end = _want(relevance, symbolic, states.wide(atom), end)
    position, layer_end, depth = 0, end, 0
    # A row of an extended task need not be a whole step.
    while position < end and (depth < longest or symbolic.is_extended):
        atom = queue[position]
        for row in rows.adders[rows.adder_starts[atom] : rows.adder_starts[atom + 1]]:
            looked_at += 1
            if _is_possible(rows, symbolic, row):
                if relevance.achievers.owners[row] != NO_OWNER:
                    relevance.found_in[relevance.achievers.owners[row]] = relevance.analysis
                for needed in states.needed_by(rows, row):
                    end = _want(relevance, symbolic, states.wide(needed), end)
        position += 1
        if position == layer_end:
            layer_end, depth = end, depth + 1
    return looked_at


@kernel(forceinline=True)
def is_relevant(relevance: Relevance, operator: int) -> bool:
    return bool(relevance.found_in[operator] == relevance.analysis)


@kernel(forceinline=True)
def _want(relevance: Relevance, symbolic: SymbolicState, atom: int, end: int) -> int:
    """Queue an atom, unless it has been or holds for good. Return the queue's new end."""
    if atom == len(symbolic.holds) or relevance.wanted_in[atom] == relevance.analysis:
        return end
    relevance.wanted_in[atom], relevance.queue[end] = relevance.analysis, atom
    return end + int(not symbolic.holds[atom] or relevance.achievers.may_be_lost[atom])


@kernel(forceinline=True)
def _is_possible(rows: states.IndexedOperators, symbolic: SymbolicState, row: np.uint32) -> bool:
    holds = symbolic.holds
    for at in range(rows.precondition_starts[row], rows.precondition_starts[row + 1]):
        atom = rows.preconditions[at]
        if atom < len(holds) and not holds[atom] and symbolic.operators.is_given[atom]:
            return False
    return True
