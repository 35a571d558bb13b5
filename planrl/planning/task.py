"""The ground task that every planner takes: STRIPS with costs and no negative conditions."""

import functools
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from planrl.jit import Floats, Int32s, Ints, Struct
from planrl.planning.pddl.model import Atom

Operator: TypeAlias = tuple[str, tuple[str, ...]]

# The name of operators that finish a step or note that part of a goal holds. No plan shows them.
HELPER: Operator = ("", ())
# Holds while helpers finish a step. No name in PDDL has a space.
BUSY: Atom = ("in a chain",)


class Strips(Struct):
    """Operators as sorted rows of atom ids: o's add effects are
    `add_effects[add_starts[o] : add_starts[o + 1]]`. No row both adds and deletes an atom.

    The atoms from `positive_count` on are complements, each true when another atom is false.
    `complement` gives an atom's opposite, or -1.
    """

    atom_count: int
    positive_count: int
    operator_count: int
    precondition_starts: Int32s
    preconditions: Int32s
    add_starts: Int32s
    add_effects: Int32s
    delete_starts: Int32s
    delete_effects: Int32s
    complement: Int32s
    costs: Floats


@dataclass(eq=False)
class Task:
    """A `Strips` with its names. A state or a goal is a sorted int32 array of atom ids."""

    atoms: list[Atom]
    operators: list[Operator]
    static_predicates: frozenset[str]
    initial: Int32s
    goal: Int32s
    strips: Strips

    @functools.cached_property
    def atom_ids(self) -> dict[Atom, int]:
        return {atom: index for index, atom in enumerate(self.atoms)}

    def state(self, atoms: Iterable[Atom]) -> Int32s:
        """Return the state in which just `atoms` hold, in a task grounded `from_any_state`.

        Atoms that the task lacks are left out.
        """
        holds = np.zeros(len(self.atoms), np.bool_)
        holds[[self.atom_ids[atom] for atom in atoms if atom in self.atom_ids]] = True
        first = self.strips.positive_count
        holds[first:] = ~holds[self.strips.complement[first:]]
        return np.flatnonzero(holds).astype(np.int32)


def operator_rows(strips: Strips) -> Iterator[tuple[list[int], list[int], list[int]]]:
    """Yield each operator's preconditions, add effects and delete effects."""

    def rows(starts: Int32s, atoms: Int32s) -> Iterator[list[int]]:
        return (atoms[start:end].tolist() for start, end in itertools.pairwise(starts))

    return zip(
        rows(strips.precondition_starts, strips.preconditions),
        rows(strips.add_starts, strips.add_effects),
        rows(strips.delete_starts, strips.delete_effects),
        strict=True,
    )


def row_starts(rows: Ints | Int32s, row_count: int) -> Int32s:
    """Return where each row would start if items, which lie in `rows`, were sorted by row."""
    starts = np.zeros(row_count + 1, np.int32)
    np.cumsum(np.bincount(rows, minlength=row_count), out=starts[1:])
    return starts


def item_rows(starts: Int32s) -> Int32s:
    """Return the row of each item: the inverse of `row_starts`."""
    return np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts))


def transpose(starts: Int32s, items: Int32s, item_count: int) -> tuple[Int32s, Int32s]:
    """Turn each operator's atoms into each atom's operators, in rising order."""
    return row_starts(items, item_count), item_rows(starts)[np.argsort(items, kind="stable")]
