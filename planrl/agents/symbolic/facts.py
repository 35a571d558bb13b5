"""Reads what a label or a goal function returns, and says what is wrong with it."""

import contextlib
import functools
import math
import numbers
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from planrl.agents.symbolic.model import Model
from planrl.errors import InputError
from planrl.planning.pddl.model import EQUALS, OBJECT, Atom, Problem, Signatures, to_pddl

SYMBOLS = "<", "<=", EQUALS, ">=", ">"

_REMEMBERED_FACTS = 1 << 15


Claims = tuple[tuple[str, frozenset[str]], ...]


class Fact(NamedTuple):
    """One item of a label or a goal, in lower case: an atom, or a function term compared."""

    atom: Atom
    claims: Claims
    """Each object that only the label declares, with the types that it could have."""
    symbol: str = ""
    other: float | Atom = 0.0

    def __str__(self) -> str:
        if not self.symbol:
            return to_pddl(self.atom)
        other = f"{self.other:g}" if isinstance(self.other, float) else to_pddl(self.other)
        return to_pddl((self.symbol, to_pddl(self.atom), other))

    def renamed(self, names: Mapping[str, str]) -> "Fact":
        other = self.other if isinstance(self.other, float) else rename(self.other, names)
        return Fact(rename(self.atom, names), (), self.symbol, other)


def rename(atom: Atom, names: Mapping[str, str]) -> Atom:
    return (atom[0], *[names.get(term, term) for term in atom[1:]])


def atom_set(source: str, answer: Any) -> frozenset[Any]:
    """Return what a label or goal function gave as a set, not yet checked."""
    if type(answer) is set or type(answer) is frozenset:
        return frozenset(answer)
    if isinstance(answer, str) or not isinstance(answer, Iterable):
        raise InputError(f"{source} must return a set of atoms, found {answer!r}")
    if isinstance(answer, Mapping):
        return frozenset(atom for atom, holds in answer.items() if holds)
    items = list(answer)
    try:
        return frozenset(items)
    except TypeError:
        return frozenset(map(_hashable, items))


def _hashable(item: Any) -> Any:
    if isinstance(item, tuple | list):
        return tuple(map(_hashable, item))
    return item if isinstance(item, str | numbers.Real | np.bool_) else str(item)


class FactReader:
    """Checks each distinct item once."""

    def __init__(self, model: Model, problem: Problem) -> None:
        self._problem, self._declares_objects = problem, model.objects_from_label
        self._readers = {
            source: functools.lru_cache(_REMEMBERED_FACTS)(functools.partial(self._read, source))
            for source in ("label", "goal")
        }
        self._types = functools.cache(lambda kind: frozenset(problem.descendants(kind)))
        self._derived = {rule.name for rule in problem.rules}
        types: Signatures = {name: ((name,),) for name in problem.subtypes}
        self._predicates = (types if self._declares_objects else {}) | problem.predicates

    def read(self, source: str, items: Collection[Any]) -> list[Fact]:
        """Return the items of the "label" or the "goal", or say which the PDDL does not know."""
        try:
            return list(map(self._readers[source], items))
        except InputError:
            # Name the same fault whatever the order of the set.
            for item in sorted(items, key=repr):
                try:
                    self._readers[source](item)
                except InputError as error:
                    raise InputError(f"{source} returned {item!r}{error}") from None
            raise

    def _read(self, source: str, item: Any) -> Fact:
        atom = _words(item)
        if atom and atom[0] in SYMBOLS:
            return self._read_comparison(source, item)
        if atom[:1] == ("not",):
            raise InputError(", but can give only atoms that hold")
        if atom and atom[0] not in self._predicates and atom[0] in self._problem.functions:
            term = atom[: 1 + len(self._problem.functions[atom[0]])]
            example = EQUALS if source == "label" else ">=", term, 1
            raise InputError(f", but {atom[0]} is a function, which is given as in {example!r}")
        claims = self._check(atom, self._predicates)
        if source == "label" and atom[0] in self._derived:
            raise InputError(f", but {atom[0]} is derived, and follows from the other atoms")
        return Fact(atom, claims)

    def _read_comparison(self, source: str, item: Any) -> Fact:
        is_goal, functions = source == "goal", self._problem.functions
        if isinstance(item, tuple) and len(item) == 3 and (is_goal or item[0] == EQUALS):
            symbol, term, other = item[0], _words(item[1]), item[2]
            claims = self._check(term, functions)
            if is_goal and isinstance(other, tuple):
                return Fact(
                    term, claims + self._check(_words(other), functions), symbol, _words(other)
                )
            if _is_finite(other):
                return Fact(term, claims, symbol, float(other))
        form = "(symbol, term, number or term)" if is_goal else "('=', term, number)"
        example = ">=" if is_goal else "=", ("wood",), 3
        raise InputError(f": expected {form} with a finite number, such as {example!r}")

    def _check(self, atom: Atom, signatures: Signatures) -> Claims:
        """Return the claims of an atom whose predicate, arity and declared objects are right."""
        problem, claims = self._problem, []
        kinds = signatures.get(atom[0], ()) if atom and self._declares_objects else ()
        for name, kind in zip(atom[1:], kinds, strict=False):
            if name not in problem.objects:
                claims.append((name, self._types(kind)))
        # `ObjectTypes` checks that the claims of different facts agree.
        if not 0 < len(claims) == len(kinds) == len(atom) - 1:
            scope = {name: OBJECT for name, _ in claims}
            if fault := problem.find_fault(atom, signatures, scope, to_pddl(atom)):
                raise InputError(f": {fault.message}")
        return tuple(claims)


def _is_finite(value: Any) -> bool:
    with contextlib.suppress(OverflowError):
        return isinstance(value, numbers.Real | np.bool_) and math.isfinite(value)
    return False


def _words(item: Any) -> Atom:
    # ("holding") without its comma is a string.
    return tuple([str(part).lower() for part in (item if isinstance(item, tuple) else (item,))])
