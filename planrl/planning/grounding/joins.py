"""Hash joins that find the arguments for which a conjunction of patterns holds.

A pattern is an atom with variables. A table holds ground atoms, and only grows. A partial match is
a row: the query's constants, followed by the values of the variables that are bound so far.
"""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from planrl.planning.grounding.size import check_size
from planrl.planning.pddl.model import Atom

Row: TypeAlias = tuple[str, ...]
_Picker: TypeAlias = Callable[[Row], Row]


def is_variable(term: str) -> bool:
    return term[0] == "?"


class AtomTable:
    """Atoms in the order of their arrival, with indexes that catch up when they are used."""

    def __init__(self, atoms: Iterable[Atom] = ()) -> None:
        self.atoms = list(atoms)
        self._indexes: dict[_Shape, tuple[int, dict[Row, list[Row]]]] = {}
        self._variety: dict[int, tuple[int, int]] = {}

    def fan_out(self, known: Iterable[int]) -> float:
        """Estimate how many atoms match given values at the `known` positions."""
        size, keys = len(self.atoms), 1
        for position in known:
            counted, variety = self._variety.get(position, (0, 1))
            if size > 2 * counted:
                variety = len(set(map(operator.itemgetter(position), self.atoms)))
                self._variety[position] = size, variety
            keys *= variety
        return max(1.0, size / keys)

    def index(self, shape: "_Shape") -> dict[Row, list[Row]]:
        covered, index = self._indexes.get(shape) or (0, {})
        if covered < len(self.atoms):
            key, value, repeats = shape
            atoms = self.atoms[covered:]
            for first, second in repeats:
                atoms = [atom for atom in atoms if atom[first] == atom[second]]
            for atom in atoms:
                index.setdefault(key(atom), []).append(value(atom))
            self._indexes[shape] = len(self.atoms), index
        return index


class Pattern(NamedTuple):
    """Item i + 1 of an atom in `table` must (or, unless `positive`, must not) match `terms[i]`."""

    table: AtomTable
    terms: tuple[str, ...]
    positive: bool = True


class _Shape(NamedTuple):
    """The parts of an atom that are looked up and read, and positions that must be equal."""

    key: _Picker
    value: _Picker
    repeats: tuple[tuple[int, int], ...]


class _Step(NamedTuple):
    pattern: Pattern
    shape: _Shape
    key: _Picker
    binds: bool


class Query:
    """A fixed order in which to join `patterns`, starting from `first` if that is given.

    The order suits the tables as they are now. `work` counts the partial matches made so far.
    """

    def __init__(
        self, variables: Sequence[str], patterns: Sequence[Pattern], first: int | None = None
    ) -> None:
        terms = dict.fromkeys(term for pattern in patterns for term in pattern.terms)
        self._constants = tuple(term for term in terms if not is_variable(term))
        self._slots = {term: slot for slot, term in enumerate(self._constants)}
        self.work = 0
        pending = [(pattern, {*filter(is_variable, pattern.terms)}) for pattern in patterns]
        self._steps = [] if first is None else [self._step(pending.pop(first)[0])]
        while pending:
            # Tests bind nothing, so all that are ready can go at once.
            bound = self._slots.keys()
            chosen = [at for at, (_, own) in enumerate(pending) if own <= bound]
            chosen = chosen or [self._narrowest(pending)]
            self._steps += [self._step(pending.pop(at)[0]) for at in reversed(chosen)]
        self._arguments = picker(*(self._slots[variable] for variable in variables))

    def run(self, news: AtomTable | None = None) -> list[Row]:
        """Return the variables' values in each match. `news` stands in for the first table."""
        rows = [self._constants]
        for pattern, shape, key, binds in self._steps:
            index = (news or pattern.table).index(shape)
            news = None
            if binds:
                rows = _extend(rows, list(map(index.get, map(key, rows))))
            else:
                rows = [row for row in rows if (key(row) in index) == pattern.positive]
            self.work += len(rows)
            if not rows:
                break
        return list(map(self._arguments, rows))

    def stream(self) -> Iterator[Row]:
        """Yield the matches one by one: slower than `run`, for a caller who needs only a few."""
        pending = [(0, self._constants)]
        while pending:
            depth, row = pending.pop()
            if depth == len(self._steps):
                yield self._arguments(row)
                continue
            pattern, shape, key, binds = self._steps[depth]
            found = pattern.table.index(shape).get(key(row), [])
            if binds:
                pending += [(depth + 1, row + more) for more in reversed(found)]
            elif bool(found) == pattern.positive:
                pending.append((depth + 1, row))

    def _narrowest(self, pending: list[tuple[Pattern, set[str]]]) -> int:
        """Return the index of the pattern that is likely to make the fewest rows."""
        bound = self._slots.keys()
        # Joins go before products. A unary pattern soon becomes a test, if a wider one goes first.
        kinds = [(not p.positive, bound.isdisjoint(own), len(own) == 1) for p, own in pending]
        best = min(kinds)
        candidates = [at for at, kind in enumerate(kinds) if kind == best]

        def width(index: int) -> tuple[float, int]:
            (table, terms, _), own = pending[index]
            known = [at for at, term in enumerate(terms, 1) if term in bound]
            return table.fan_out(known), len(own - bound)

        return min(candidates, key=width) if candidates[1:] else candidates[0]

    def _step(self, pattern: Pattern) -> _Step:
        known, repeats = [], []
        fresh: dict[str, int] = {}
        for position, term in enumerate(pattern.terms, 1):
            if term in self._slots:
                known.append(position)
            elif fresh.setdefault(term, position) != position:
                repeats.append((fresh[term], position))
        key = picker(*(self._slots[pattern.terms[position - 1]] for position in known))
        for term in fresh:
            self._slots[term] = len(self._slots)
        shape = _Shape(picker(*known), picker(*fresh.values()), tuple(repeats))
        return _Step(pattern, shape, key, bool(fresh))


def substitution(
    variables: Sequence[str], lifted: Atom
) -> Callable[[Iterable[Row]], Iterator[Atom]]:
    """Return a function that makes of `lifted` one ground atom for each row of values."""
    slots = {variable: slot for slot, variable in enumerate(variables, len(lifted))}
    pick = picker(*(slots.get(term, position) for position, term in enumerate(lifted)))
    return lambda rows: map(pick, map(lifted.__add__, rows))


def _extend(rows: list[Row], matches: list[list[Row] | None]) -> list[Row]:
    check_size(sum(map(len, filter(None, matches))) * (len(rows[0]) + 1))
    return [row + more for row, found in zip(rows, matches, strict=True) if found for more in found]


@functools.lru_cache(maxsize=4096)  # Equal shapes are then equal keys, and share an index.
def picker(*positions: int) -> _Picker:
    if len(positions) > 1:
        return operator.itemgetter(*positions)
    return operator.itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))
