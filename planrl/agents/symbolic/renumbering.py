"""Carries what is kept by operator or by atom from one ground task to another."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from planrl.agents.symbolic.operators import Operators
from planrl.jit import Int32s, Ints
from planrl.jit.arrays import Scalar
from planrl.planning.task import item_rows

ABSENT = -1


class Matching:
    """Pairs items by their names. `sources` gives each new one's old number, or ABSENT."""

    def __init__(self, old: Sequence[Hashable], new: Sequence[Hashable]) -> None:
        numbers = {name: number for number, name in enumerate(_distinct(old))}
        self.sources = np.array([numbers.get(name, ABSENT) for name in _distinct(new)], np.int64)
        self._kept = np.flatnonzero(self.sources != ABSENT)
        # One more entry, so that ABSENT stays ABSENT.
        self._targets = np.full(len(old) + 1, ABSENT)
        self._targets[self.sources[self._kept]] = self._kept

    def carry(self, rows: NDArray[Scalar], fill: Any = 0) -> NDArray[Scalar]:
        """Return an array with a row for each new item: the row that it had, or `fill`."""
        carried = np.full((len(self.sources), *rows.shape[1:]), fill, rows.dtype)
        carried[self._kept] = rows[self.sources[self._kept]]
        return carried

    def renumber(self, ids: Any) -> Any:
        """Return the new numbers of one old id or an array of them, ABSENT for any that is gone."""
        return self._targets[ids]

    def survivors(self, ids: Int32s | Ints) -> Int32s:
        """Return the new numbers of those that remain, in order."""
        renumbered = self._targets[ids]
        return np.asarray(renumbered[renumbered != ABSENT], np.int32)


class Renumbering(Matching):
    """Matches the operators of two tasks, and also their `atoms` and their `schemas`."""

    def __init__(self, old: Operators, new: Operators) -> None:
        super().__init__(old.identities, new.identities)
        self.old, self.new = old, new
        self.atoms = Matching(old.task.atoms, new.task.atoms)
        self.schemas = Matching(old.schema_keys.tolist(), new.schema_keys.tolist())

    def carry_literals(self, amounts: NDArray[Scalar], starts: str, atoms: str) -> NDArray[Scalar]:
        """Carry an array that runs beside `Strips` fields such as add_starts and add_effects."""
        old, new = self.old.strips, self.new.strips
        noted = np.flatnonzero(amounts)
        wanted = self.renumber(item_rows(getattr(old, starts))[noted]) << 32
        wanted |= self.atoms.renumber(getattr(old, atoms)[noted])
        # Rows are sorted, and so these are too.
        pairs = item_rows(getattr(new, starts)).astype(np.int64) << 32 | getattr(new, atoms)
        found, carried = np.isin(wanted, pairs), np.zeros(len(pairs), amounts.dtype)
        carried[np.searchsorted(pairs, wanted[found])] = amounts[noted[found]]
        return carried


def _distinct(names: Sequence[Hashable]) -> Sequence[Hashable]:
    """The cases of one operator share its name, and are told apart by their order."""
    if len(set(names)) == len(names):
        return names
    seen: Counter[Hashable] = Counter()
    numbered: list[Hashable] = []
    for name in names:
        numbered.append((name, seen[name]) if seen[name] else name)
        seen[name] += 1
    return numbered
