"""Numbers the atoms of ground operators and compiles negative conditions away.

An atom that some condition needs false gets a complement, which the atom's deleters add and its
adders delete. A set of (operator, atom) pairs is a sorted array of operator * 2**32 + atom.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from planrl.jit import Int32s, Ints
from planrl.planning.pddl.model import Atom, Literal, Number
from planrl.planning.task import Operator, Strips, Task, row_starts

_Literals: TypeAlias = Iterable[tuple[Atom, bool]]

_ATOM_BITS = 32
_ATOM_MASK = 2**_ATOM_BITS - 1


class Assembly:
    """Collects operators with their preconditions and effects, and then makes the task."""

    def __init__(self) -> None:
        self._operators: list[Operator] = []
        self._costs: list[Number] = []
        self._ids: defaultdict[Atom, int] = defaultdict(itertools.count().__next__)
        # By (is an effect, is positive): columns of operators, and of atoms.
        self._pairs: defaultdict[tuple[bool, bool], tuple[list[int], list[int]]]
        self._pairs = defaultdict(lambda: ([], []))

    def add_operators(self, operators: Sequence[Operator], costs: Iterable[Number]) -> range:
        """Return the ids of the new operators."""
        self._operators += operators
        self._costs += costs
        return range(len(self._operators) - len(operators), len(self._operators))

    def add_operator(
        self, name: Operator, cost: Number, preconditions: _Literals, effects: _Literals
    ) -> int:
        operator = self.add_operators([name], [cost])
        for effect, literals in ((False, preconditions), (True, effects)):
            for atom, positive in literals:
                self.link(operator, [atom], effect=effect, positive=positive)
        return operator[0]

    def ids(self, atoms: Iterable[Atom]) -> list[int]:
        """Return provisional ids, which makes the atoms part of the task."""
        return list(map(self._ids.__getitem__, atoms))

    def atoms_as_they_come(self) -> Iterator[Atom]:
        """Yield every atom, including those that are added meanwhile."""
        done = 0
        while fresh := list(itertools.islice(reversed(self._ids), len(self._ids) - done)):
            done += len(fresh)
            yield from reversed(fresh)

    def make_exclusive(self, lock: Atom) -> list[Literal]:
        """Bar each operator that does not need `lock` while it holds. Return the goal's bar."""
        if lock not in self._ids:
            return []
        operators, atoms = map(np.array, self._pairs[False, True])
        barred = np.setdiff1d(range(len(self._operators)), operators[atoms == self._ids[lock]])
        self.link(barred.tolist(), [lock] * len(barred), effect=False, positive=False)
        return [Literal(lock, False)]

    def delete_alongside(self, victims: Mapping[Literal, list[Atom]]) -> None:
        """Make every operator that has one of these effects delete its victims too."""
        if not victims:
            return
        by_id = {(self._ids[atom], positive): atoms for (atom, positive), atoms in victims.items()}
        for positive in (True, False):
            for operator, atom in list(zip(*self._pairs[True, positive], strict=True)):
                atoms = by_id.get((atom, positive), [])
                self.link([operator] * len(atoms), atoms, effect=True, positive=False)

    def link(
        self, operators: Iterable[int], atoms: Iterable[Atom], *, effect: bool, positive: bool
    ) -> None:
        """Make each atom a precondition or an `effect` of the operator beside it."""
        operator_column, atom_column = self._pairs[effect, positive]
        operator_column += operators
        atom_column += map(self._ids.__getitem__, atoms)

    def finish(
        self, initial: Sequence[Atom], goal: Sequence[Literal], static_predicates: frozenset[str]
    ) -> Task:
        initial_ids = [self._ids[atom] for atom in initial]
        wanted = [self._ids[atom] for atom, positive in goal if positive]
        unwanted = [self._ids[atom] for atom, positive in goal if not positive]
        atoms = sorted(self._ids)
        ranks = np.argsort(np.array([self._ids[atom] for atom in atoms], np.int64))
        negated = np.unique(ranks[self._pairs[False, False][1] + unwanted])
        complement = np.concatenate([np.full(len(atoms), -1), negated])
        complement[negated] = np.arange(len(atoms), len(complement))
        strips = self._strips(ranks, complement)
        atoms += [("not", *atoms[index]) for index in negated.tolist()]
        holds = ranks[initial_ids]
        return Task(
            atoms,
            self._operators,
            static_predicates,
            initial=_union(holds, complement[np.setdiff1d(negated, holds)]).astype(np.int32),
            goal=_union(ranks[wanted], complement[ranks[unwanted]]).astype(np.int32),
            strips=strips,
            exact_costs=self._costs,
        )

    def _strips(self, ranks: Ints, complement: Ints) -> Strips:
        def pairs(effect: bool, positive: bool) -> Ints:
            operators, atoms = (np.array(ids, np.int64) for ids in self._pairs[effect, positive])
            return _union(operators << _ATOM_BITS | ranks[atoms])

        def opposites(pairs: Ints) -> Ints:
            atoms = pairs & _ATOM_MASK
            return np.compress(complement[atoms] >= 0, pairs - atoms + complement[atoms])

        adds = pairs(True, True)
        deletes = np.setdiff1d(pairs(True, False), adds, assume_unique=True)
        strips = Strips(
            atom_count=len(complement),
            positive_count=len(ranks),
            operator_count=len(self._operators),
            complement=complement,
            costs=self._costs,
        )
        preconditions = _union(pairs(False, True), opposites(pairs(False, False)))
        strips.precondition_starts, strips.preconditions = self._rows(preconditions)
        strips.add_starts, strips.add_effects = self._rows(_union(adds, opposites(deletes)))
        strips.delete_starts, strips.delete_effects = self._rows(_union(deletes, opposites(adds)))
        return strips

    def _rows(self, pairs: Ints) -> tuple[Int32s, Int32s]:
        starts = row_starts(pairs >> _ATOM_BITS, len(self._operators))
        return starts, (pairs & _ATOM_MASK).astype(np.int32)


def _union(*arrays: Ints) -> Ints:
    # np.unique hashes before it sorts, which takes several times as long.
    merged = np.sort(np.concatenate(arrays))
    return np.compress(np.diff(merged, prepend=-1), merged)
