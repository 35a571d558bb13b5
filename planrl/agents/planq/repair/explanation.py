"""Tells which operators a change of the atoms amounts to, whichever one the agent was running."""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from planrl.agents.planq.repair.evidence import Leg, State
from planrl.agents.planq.repair.logic import Binding, Logic, unify
from planrl.planning.pddl.model import EQUALS, Formula, Literal, Schema, all_literals

_MOST_BINDINGS, _REMEMBERED_CHANGES = 1000, 4096


class Match(NamedTuple):
    """An operator that could have started, some of whose effects came about."""

    name: str
    binding: Binding
    came: frozenset[Literal]
    missed: frozenset[Literal]  # the effects that do not hold after the change


class Occurrence(NamedTuple):
    """One part of a change, with the `matches` that explain it equally well.

    `grounds` are the states in which it may have started: there are two if the rest of the change
    may have come first, as when a deed is done on arrival.
    """

    matches: list[Match]
    grounds: tuple[State, ...]
    after: State

    @property
    def name(self) -> str | None:
        """The schema, if only one could have done it."""
        names = {match.name for match in self.matches}
        return names.pop() if len(names) == 1 else None

    @property
    def is_complete(self) -> bool:
        return not self.matches[0].missed


class Explanation(NamedTuple):
    occurrences: list[Occurrence]
    residue: frozenset[Literal]  # what no operator explains


class Explainer:
    """An operator that is `guarded` by an invariant may have started long before its effects come.

    So it is matched from the origin of its own attempt. At other times it excuses any of its
    effects, and that is evidence of nothing.
    """

    def __init__(self, logic: Logic, schemas: Iterable[Schema], guarded: Collection[str]) -> None:
        self._logic, self.guarded = logic, guarded
        self.schemas = {schema.name: schema for schema in schemas}
        self._known: dict[tuple[str, State, State, State], Explanation] = {}
        self._variants: dict[object, Explainer] = {}

    def replacing(self, schema: Schema) -> "Explainer":
        """Return the explainer of a domain that has this version of one schema."""
        if (key := schema[:4]) not in self._variants:
            schemas = self.schemas | {schema.name: schema}
            self._variants[key] = Explainer(self._logic, schemas.values(), self.guarded)
        return self._variants[key]

    def origin_of(self, leg: Leg) -> State:
        """Return the state in which the preconditions of a leg's operator had to hold."""
        return leg.origin if leg.operator and leg.operator[0] in self.guarded else leg.before

    def explain(self, leg: Leg) -> Explanation:
        running = leg.operator[0] if leg.operator and leg.operator[0] in self.guarded else ""
        key = running, self.origin_of(leg), leg.before, leg.after
        if key not in self._known:
            if len(self._known) == _REMEMBERED_CHANGES:
                self._known.clear()
            self._known[key] = self._explain(*key)
        return self._known[key]

    def occurrences(self, legs: Iterable[Leg], name: str) -> Iterator[tuple[Leg, Occurrence]]:
        """Yield the occurrences that only the schema `name` explains."""
        for leg in legs:
            for occurrence in self.explain(leg).occurrences:
                if occurrence.name == name:
                    yield leg, occurrence

    def _explain(self, running: str, origin: State, before: State, after: State) -> Explanation:
        changes = self._logic.changes(before, after)
        matches: list[Match] = []
        excused: set[Literal] = set()
        simplest = math.inf  # the effects of a schema that explains the whole change
        for schema in sorted(self.schemas.values(), key=lambda schema: len(schema.effects)):
            name, start = schema.name, origin if schema.name == running else before
            if name in self.guarded:
                excused |= _like(all_literals(schema.effects), changes)
            if len(schema.effects) <= simplest and (name == running or name not in self.guarded):
                matches += (found := list(self._matches(schema, start, after, changes)))
                if any(match.came == changes and not match.missed for match in found):
                    simplest = len(schema.effects)

        parts, rest = [], changes
        while matches := [match for match in matches if match.came & rest]:
            best = max(matches, key=_fit)
            parts.append([m for m in matches if (_fit(m), m.came) == (_fit(best), best.came)])
            rest -= best.came
        residue = changes.difference(excused, *(p[0].came for p in parts if not p[0].missed))
        occurrences = []
        for part in parts:
            start = origin if part[0].name == running else before
            others = changes - rest - part[0].came | (excused - part[0].came)
            grounds = (start, _changed(start, others)) if others else (start,)
            occurrences.append(Occurrence(part, grounds, after))
        return Explanation(occurrences, residue)

    def _matches(
        self, schema: Schema, start: State, after: State, changes: frozenset[Literal]
    ) -> Iterator[Match]:
        logic = self._logic
        for binding in itertools.islice(
            self._bindings(schema, start, after, changes), _MOST_BINDINGS
        ):
            effects = _net(logic.effects(schema.effects, binding, start))
            missed = frozenset(e for e in effects if (e.atom in after) != e.positive)
            came = frozenset(e for e in effects - missed if (e.atom in start) != e.positive)
            if came & changes and any(
                all(logic.holds(condition, binding, state) for condition in schema.preconditions)
                for state in (start, _changed(after, [Literal(a, not true) for a, true in came]))
            ):
                yield Match(schema.name, binding, came, missed)

    def _bindings(
        self, schema: Schema, start: State, after: State, changes: frozenset[Literal]
    ) -> Iterator[Binding]:
        """Yield the arguments under which one of the changes is an effect, each once."""
        logic, variables, seen = self._logic, schema.variables, set()
        anchors = [
            {variable: name for variable, name in found.items() if variable in variables}
            for effect in all_literals(schema.effects)
            for change in sorted(changes)
            if effect.positive == change.positive
            and (found := unify(effect.atom, change.atom, {})) is not None
        ]
        if not anchors:
            return
        either = start | after
        atoms = logic.atoms(either)
        needed = [c.atom for c in schema.preconditions if _is_plain(c, logic)]  # type: ignore[union-attr]
        for anchor in map(dict, dict.fromkeys(tuple(sorted(each.items())) for each in anchors)):
            for joined in logic.join(needed, anchor, atoms):
                for binding in logic.extensions(schema.parameters, joined, either):
                    args = tuple(binding[variable] for variable in variables)
                    if args not in seen:
                        seen.add(args)
                        if all(
                            logic.fits(binding[v], kind, either) for v, kind in schema.parameters
                        ):
                            yield dict(zip(variables, args, strict=True))


def _is_plain(condition: Formula, logic: Logic) -> bool:
    """Whether a condition is an atom that a label or the problem would list."""
    if not isinstance(condition, Literal):
        return False
    return (
        condition.positive
        and condition.atom[0] != EQUALS
        and condition.atom[0] not in logic.derived
    )


def _fit(match: Match) -> tuple[int, int]:
    return len(match.came) - len(match.missed), -len(match.missed)


def _net(effects: Iterable[Literal]) -> frozenset[Literal]:
    """An atom that is both added and deleted ends up true."""
    given = set(effects)
    return frozenset(e for e in given if e.positive or Literal(e.atom) not in given)


def _like(effects: Iterable[Literal], changes: Collection[Literal]) -> set[Literal]:
    return {
        change
        for effect in effects
        for change in changes
        if effect.positive == change.positive and unify(effect.atom, change.atom, {}) is not None
    }


def _changed(state: State, changes: Collection[Literal]) -> State:
    return state.difference(atom for atom, _ in changes) | {atom for atom, true in changes if true}
