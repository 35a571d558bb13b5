"""Sets of atoms as rows of bits, and the operators that apply in them.

Every state also holds one atom of our own, number `atom_count`. It is the precondition of operators
that have none, so that they need no special case.
"""

import weakref
from collections.abc import Callable
from typing import Annotated, Any, cast

import numpy as np
from numba import types
from numpy.typing import NDArray

from planrl.jit import Int32s, Ints, Struct, kernel
from planrl.planning.task import Strips, Task, item_rows, row_starts, transpose

# Unsigned, since Numba tests every signed index for wrapping round.
Ids = Annotated[NDArray[np.uint32], types.uint32[::1]]

# Kernels widen what they pass as `int`, or each narrower type and constant would compile a copy.
wide = cast(Callable[[Any], int], np.int64)

_DE_BRUIJN = 0x03F79D71B4CB0A89
_BIT_OF_WINDOW = np.argsort([(_DE_BRUIJN << bit) >> 58 & 63 for bit in range(64)]).astype(np.uint8)


class IndexedOperators(Struct):
    """A task's operators, indexed for search.

    `consumers` are the operators that need each atom. `watchers` files each operator once, under
    its rarest precondition, in runs that share the next rarest: one test of `guards[i]` rules out
    everything up to `run_ends[i]`.
    """

    count: int
    atom_count: int
    word_count: int
    precondition_starts: Ids
    preconditions: Ids
    add_starts: Ids
    add_effects: Ids
    delete_starts: Ids
    delete_effects: Ids
    adder_starts: Ids
    adders: Ids
    consumer_starts: Ids
    consumers: Ids
    watcher_starts: Ids
    watchers: Ids
    guards: Ids
    run_ends: Ids

    def __init__(self, strips: Strips) -> None:
        is_free = np.diff(strips.precondition_starts) == 0
        starts = strips.precondition_starts + np.concatenate([[0], np.cumsum(is_free)])
        atoms = np.insert(
            strips.preconditions, strips.precondition_starts[:-1][is_free], strips.atom_count
        )
        super().__init__(
            count=strips.operator_count,
            atom_count=strips.atom_count + 1,
            word_count=strips.atom_count // 64 + 1,
            precondition_starts=starts,
            preconditions=atoms,
            add_starts=strips.add_starts,
            add_effects=strips.add_effects,
            delete_starts=strips.delete_starts,
            delete_effects=strips.delete_effects,
        )
        self.consumer_starts, self.consumers = self._by_atom(starts, atoms)
        self.adder_starts, self.adders = self._by_atom(strips.add_starts, strips.add_effects)

    def _by_atom(self, starts: Int32s, atoms: Int32s) -> tuple[Ids, Ids]:
        starts, operators = transpose(starts, atoms, self.atom_count)
        return starts.view("u4"), operators.view("u4")

    def file_watchers(self, starts: Int32s, rarest_first: Int32s) -> None:
        watched = rarest_first[starts[:-1]].astype(np.int64)
        guards = rarest_first[np.minimum(starts[:-1] + 1, starts[1:] - 1)]
        keys = watched * self.atom_count + guards
        order = np.argsort(keys, kind="stable")
        self.watcher_starts = row_starts(watched, self.atom_count).view("u4")
        self.watchers, self.guards = order.astype("u4"), guards[order].astype("u4")
        self.run_ends = np.searchsorted(keys[order], keys[order], side="right").astype("u4")


_INDEXED: weakref.WeakKeyDictionary[Strips, IndexedOperators] = weakref.WeakKeyDictionary()


def indexed_operators(task: Task) -> IndexedOperators:
    """Return a task's operators, ready for `find_applicable`. All its searches share them."""
    if (operators := _INDEXED.get(task.strips)) is None:
        operators = IndexedOperators(task.strips)
        starts, atoms = operators.precondition_starts.view("i4"), operators.preconditions.view("i4")
        order = np.lexsort((_density(task)[atoms], item_rows(starts)))
        operators.file_watchers(starts, atoms[order])
        _INDEXED[task.strips] = operators
    return operators


def _density(task: Task) -> NDArray[np.float64]:
    """Guess how often each atom holds, by the share of its predicate's atoms that hold at first."""
    ids: dict[str, int] = {}
    predicates = np.array([ids.setdefault(atom[0], len(ids)) for atom in task.atoms], np.int64)
    holding = np.bincount(predicates[task.initial], minlength=len(ids))
    return np.append(((holding + 1) / np.bincount(predicates))[predicates], 1.0)


@kernel
def holds(state: Ints, atom: np.uint32) -> bool:
    return bool(state[atom >> 6] >> (atom & 63) & 1)


@kernel
def include(state: Ints, atom: np.uint32) -> None:
    state[atom >> 6] |= np.int64(1) << (atom & 63)


@kernel
def exclude(state: Ints, atom: np.uint32) -> None:
    state[atom >> 6] &= ~(np.int64(1) << (atom & 63))


@kernel
def lowest_atom(word_index: int, bits: int) -> np.uint32:
    """Return the atom of the lowest bit that is set in word `word_index` of a state."""
    return np.uint32(64 * word_index + _BIT_OF_WINDOW[(bits & -bits) * _DE_BRUIJN >> 58 & 63])


@kernel
def copy(source: Ints, target: Ints) -> None:
    for index in range(len(source)):
        target[index] = source[index]


@kernel
def empty(state: Ints | Int32s) -> None:
    # Loops such as this compile several times faster than assigning to a slice.
    for index in range(len(state)):
        state[index] = 0


@kernel
def contains(state: Ints, subset: Ints) -> bool:
    for index in range(len(subset)):
        if subset[index] & ~state[index]:
            return False
    return True


@kernel
def count_missing(state: Ints, wanted: Ints) -> int:
    count = 0
    for index in range(len(wanted)):
        bits = wanted[index] & ~state[index]
        while bits:
            bits &= bits - 1
            count += 1
    return count


@kernel
def pack(operators: IndexedOperators, atoms: Int32s, state: Ints) -> None:
    """Overwrite `state` with the set of `atoms`."""
    empty(state)
    include(state, np.uint32(operators.atom_count - 1))
    for atom in atoms:
        if not 0 <= atom < operators.atom_count - 1:
            raise IndexError("an atom id is out of range")
        include(state, np.uint32(atom))


@kernel(inline="always")
def needed_by(operators: IndexedOperators, operator: np.uint32) -> Ids:
    starts = operators.precondition_starts
    return operators.preconditions[starts[operator] : starts[operator + 1]]


@kernel(inline="always")
def added_by(operators: IndexedOperators, operator: np.uint32) -> Ids:
    starts = operators.add_starts
    return operators.add_effects[starts[operator] : starts[operator + 1]]


@kernel(inline="always")
def deleted_by(operators: IndexedOperators, operator: np.uint32) -> Ids:
    starts = operators.delete_starts
    return operators.delete_effects[starts[operator] : starts[operator + 1]]


@kernel
def is_applicable(operators: IndexedOperators, operator: np.uint32, state: Ints) -> bool:
    # Ranges run and compile faster than the slices above, so the busiest kernels use them.
    starts = operators.precondition_starts
    for at in range(starts[operator], starts[operator + 1]):
        if not holds(state, operators.preconditions[at]):
            return False
    return True


@kernel
def apply(operators: IndexedOperators, operator: np.uint32, state: Ints) -> None:
    """Change `state` in place."""
    for at in range(operators.delete_starts[operator], operators.delete_starts[operator + 1]):
        exclude(state, operators.delete_effects[at])
    for at in range(operators.add_starts[operator], operators.add_starts[operator + 1]):
        include(state, operators.add_effects[at])


@kernel
def find_applicable(operators: IndexedOperators, state: Ints, applicable: Ids) -> int:
    """List the operators that apply in `applicable`, and return how many there are."""
    starts, guards, run_ends = operators.watcher_starts, operators.guards, operators.run_ends
    count = 0
    for index in range(operators.word_count):
        bits = state[index]
        while bits:
            atom = lowest_atom(index, bits)
            bits &= bits - 1
            run, end = starts[atom], starts[atom + 1]
            while run < end:
                if holds(state, guards[run]):
                    for at in range(run, run_ends[run]):
                        operator = operators.watchers[at]
                        if is_applicable(operators, operator, state):
                            applicable[count] = operator
                            count += 1
                run = run_ends[run]
    return count
