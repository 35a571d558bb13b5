"""Finds which objects a label and a goal name, and of which types they are."""

import itertools
from collections.abc import Collection, Iterable

from planrl.agents.symbolic.facts import Fact
from planrl.errors import InputError
from planrl.planning.pddl.model import Problem, to_pddl


class ObjectTypes:
    """Gives an object the widest type that all its facts allow. It can narrow, but not widen."""

    def __init__(self, problem: Problem) -> None:
        self._allowed: dict[str, frozenset[str]] = {}
        self._mentions: dict[str, int] = {}
        self._type_names = {
            frozenset(problem.descendants((name,))): name for name in problem.subtypes
        }
        self._below = {name: types for types, name in self._type_names.items()}

    def update(
        self, gone: Iterable[Fact], fresh: Iterable[Fact], facts: Iterable[Iterable[Fact]]
    ) -> tuple[list[str], dict[str, str]]:
        """Take in a change, after which the label and the goal have these `facts`.

        Return the names that have left, and the type of each that has come or has changed type.
        """
        mentions, allowed, changed = self._mentions, self._allowed, {}
        for fact in fresh:
            for name, types in fact.claims:
                mentions[name] = mentions.get(name, 0) + 1
                known = allowed.get(name)
                if known is None or not known <= types:
                    allowed[name] = changed[name] = types if known is None else known & types
        left = []
        for fact in gone:
            for name, _ in fact.claims:
                mentions[name] -= 1
                if not mentions[name]:
                    del mentions[name], allowed[name]
                    left.append(name)
        type_names = self._type_names
        return left, {
            name: type_names.get(changed[name]) or self._infer_afresh(name, facts)
            for name in sorted(changed)
        }

    def _infer_afresh(self, name: str, facts: Iterable[Iterable[Fact]]) -> str:
        """Judge by the present facts alone, since the name may have passed to another object."""
        claims = {
            types: fact.atom
            for fact in sorted(itertools.chain(*facts), key=lambda fact: fact.atom, reverse=True)
            for other, types in fact.claims
            if other == name
        }
        self._allowed[name] = allowed = frozenset.intersection(*claims)
        if allowed in self._type_names:
            return self._type_names[allowed]
        if allowed:
            first, *_ = widest = self._widest(allowed)
            raise InputError(
                f"{name} could be of type {' or '.join(widest)}; "
                f"let the label say which, as in {(first, name)!r}"
            )
        reasons = sorted(
            f"{to_pddl(atom)} makes it a {' or '.join(self._widest(types))}"
            for types, atom in claims.items()
            if "object" not in types
        )
        raise InputError(f"no type fits {name} in the label and the goal: {', and '.join(reasons)}")

    def _widest(self, types: Collection[str]) -> list[str]:
        below = self._below
        return sorted(
            name
            for name in types
            if name in below
            and not any(below.get(other, frozenset()) > below[name] for other in types)
        )
