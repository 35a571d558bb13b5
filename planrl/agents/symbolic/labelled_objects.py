"""Translates the labels of a model with no problem file, which name its objects too.

Such labels seldom recur whole, so only what has changed since the last one is read.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from planrl.agents.symbolic.census import Census
from planrl.agents.symbolic.facts import Fact, rename
from planrl.agents.symbolic.live_task import LiveTask
from planrl.agents.symbolic.roster import Roster
from planrl.agents.symbolic.scope import Scope
from planrl.agents.symbolic.slots import MOST_UNPRUNED, PRESENT, with_slots
from planrl.agents.symbolic.translation import Items, Translator


class _Reading:
    """The facts that the label or the goal function gave last, by item."""

    def __init__(self, source: str, live: LiveTask) -> None:
        self._source, self._live = source, live
        self.items: Items = frozenset()
        self.facts: dict[Any, Fact] = {}

    def update(self, items: Items) -> tuple[dict[Any, Fact], dict[Any, Fact]]:
        """Return the facts that have gone, and those that are fresh."""
        if items is self.items:
            return {}, {}
        new, facts = items - self.items, self.facts
        fresh = dict(zip(new, self._live.groundings.reader.read(self._source, new), strict=True))
        gone = {item: facts.pop(item) for item in self.items - items}
        facts |= fresh
        self.items = items
        return gone, fresh


class LabelledObjects(Translator):
    def __init__(self, live: LiveTask) -> None:
        super().__init__(live)
        self._roster: Roster | None = None
        """The roster that the readings agree with. None after an error, or Ctrl-C."""

    def _start_over(self) -> None:
        live, roster = self._live, self._live.roster
        live.roster = Roster(live.operators.scope.capacities, roster.seating(), roster.homes)
        self._census, self._operators = Census(live.groundings.problem), None
        self._label, self._goal = _Reading("label", live), _Reading("goal", live)
        self._ids: dict[Any, int] = {}  # by item, and by (PRESENT, name)
        self._numbers: dict[Any, Fact] = {}

    def translate(self, label: Items, goal: Items | None, follows_on: bool) -> None:
        live, labeller = self._live, self._live.labeller
        if self._roster is not live.roster:
            self._start_over()
        self._roster = None
        (gone, fresh), (lost, wanted) = (
            self._label.update(label),
            self._goal.update(goal or frozenset()),
        )
        left, arrivals = self._census.update(
            [*gone.values(), *lost.values()],
            [*fresh.values(), *wanted.values()],
            (self._label.facts.values(), self._goal.facts.values()),
        )
        if left or arrivals or live.operators.pruning:
            self._seat(left, arrivals, fresh.values(), follows_on)
        if lost or wanted or live.operators is not self._operators:
            self._read_goal()
        if live.operators is self._operators:
            self._renumber([*gone, *[(PRESENT, name) for name in left]], fresh, arrivals)
        else:
            self._operators, self._ids, self._numbers = live.operators, {}, {}
            self._renumber(
                (), self._label.facts, [*live.roster.slots, *live.groundings.problem.objects]
            )
        labeller.atoms.set(np.array(sorted({*self._ids.values()}), np.int32))
        if self._numbers or len(self._bounds):
            given = [self._label.facts[item] for item in self._numbers]
            labeller.values[:] = self._label_values(self._numbers.values(), given) + self._bounds
        self._roster = live.roster

    def _seat(
        self, left: list[str], arrivals: dict[str, str], fresh: Iterable[Fact], follows_on: bool
    ) -> None:
        live, roster = self._live, self._live.roster
        if not arrivals.keys().isdisjoint(roster.slots):
            self._operators = None  # An object has changed its type, and so all its atoms.
        # A step must not seem to turn one object into another.
        roster.release(() if follows_on else left)
        renamed = roster.admit(arrivals, live.running_slots()) if arrivals else []
        roster.release(left if follows_on else ())
        scope, pruning = live.operators.scope, live.operators.pruning
        facts = fresh if self._operators is live.operators else self._label.facts.values()
        capacities = frozenset(roster.capacities.items())
        if capacities != scope.capacities or not self._atoms_of(pruning, facts) <= scope.facts:
            live.reground(self._wider_scope(scope._replace(capacities=capacities), follows_on))
        if renamed:
            live.on_renaming(renamed)

    def _wider_scope(self, scope: Scope, follows_on: bool) -> Scope:
        """Facts that have been seen stay in the scope, for as long as the task is small."""
        live = self._live
        _, pruning = with_slots(live.groundings.problem, scope._replace(facts=frozenset()))
        facts = self._atoms_of(pruning, self._label.facts.values())
        if follows_on:
            before = map(live.operators.task.atoms.__getitem__, live.symbolic.atoms.get().tolist())
            facts |= {atom for atom in before if atom[0] in pruning}
        if len(scope.facts) < MOST_UNPRUNED and len(live.operators.schemas) < MOST_UNPRUNED:
            return scope._replace(facts=scope.facts | facts)
        return Scope(scope.capacities, frozenset(facts))

    def _atoms_of(self, predicates: Collection[str], facts: Iterable[Fact]) -> set[tuple[str, ...]]:
        slots = self._live.roster.slots
        return {
            rename(f.atom, slots) for f in (facts if predicates else ()) if f.atom[0] in predicates
        }

    def _read_goal(self) -> None:
        live = self._live
        predicates = live.groundings.problem.predicates
        atoms, self._bounds = self._interpret_goal(
            fact.renamed(live.roster.slots)
            for fact in self._goal.facts.values()
            if fact.symbol or fact.atom[0] in predicates
        )
        live.labeller.goal.set(atoms)

    def _renumber(
        self, gone: Iterable[Any], fresh: Mapping[Any, Fact], names: Iterable[str]
    ) -> None:
        ids, slots, atom_ids = (
            self._ids,
            self._live.roster.slots,
            self._live.operators.task.atom_ids,
        )
        for key in gone:
            if ids.pop(key, None) is None:
                self._numbers.pop(key, None)
        for item, fact in fresh.items():
            if fact.symbol:
                self._numbers[item] = fact.renamed(slots)
            elif (atom := atom_ids.get(rename(fact.atom, slots))) is not None:
                ids[item] = atom
        for name in names:
            if (atom := atom_ids.get((PRESENT, slots.get(name, name)))) is not None:
                ids[PRESENT, name] = atom
