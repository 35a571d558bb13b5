"""Translates the labels of a model with no problem file, which name its objects too.

Such labels seldom recur whole, so only what has changed since the last one is read.
"""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from planrl.agents.symbolic.facts import Fact, rename
from planrl.agents.symbolic.live_task import LiveTask
from planrl.agents.symbolic.object_types import ObjectTypes
from planrl.agents.symbolic.roster import Roster
from planrl.agents.symbolic.scope import Scope
from planrl.agents.symbolic.slots import PRESENT, with_slots
from planrl.agents.symbolic.translation import Items, Translator, note_number
from planrl.jit import Int32s
from planrl.planning.pddl.model import Atom

# Past this many facts or operators, a pruned task forgets the facts that no longer hold.
_MOST_KEPT = 10_000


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


class _Numbering:
    """The label's atoms and values in one ground task."""

    def __init__(self, live: LiveTask) -> None:
        self._operators, self._slots = live.operators, live.roster.slots
        self._ids: dict[Any, int] = {}  # by item, and by (PRESENT, name)
        self._counts = [0] * live.operators.strips.positive_count  # an atom has several spellings
        self._true: set[int] = set()
        self._numbers: dict[Atom, Any] = {}  # by term, over the label's names
        self.values = np.zeros(len(live.operators.variable_ids))

    def atoms(self) -> Int32s:
        atoms = np.fromiter(self._true, np.int32, len(self._true))
        atoms.sort()
        return atoms

    def add(self, facts: Mapping[Any, Fact], names: Iterable[str]) -> None:
        slots, operators = self._slots, self._operators
        atoms: list[tuple[Any, Atom]] = [((PRESENT, n), (PRESENT, slots.get(n, n))) for n in names]
        for item, fact in facts.items():
            if not fact.symbol:
                atoms.append((item, rename(fact.atom, slots)))
                continue
            note_number(self._numbers, fact)
            if (variable := operators.variable_ids.get(rename(fact.atom, slots))) is not None:
                self._ids[item], self.values[variable] = variable, fact.other
        atom_ids = operators.task.atom_ids
        for key, atom in atoms:
            if (number := atom_ids.get(atom)) is not None:
                self._ids[key] = number
                self._counts[number] += 1
                self._true.add(number)

    def remove(self, facts: Mapping[Any, Fact], names: Iterable[str]) -> None:
        keys = [(PRESENT, name) for name in names]
        for item, fact in facts.items():
            if not fact.symbol:
                keys.append(item)
                continue
            self._numbers.pop(fact.atom, None)
            if item in self._ids:
                self.values[self._ids.pop(item)] = 0.0
        for key in keys:
            if (number := self._ids.pop(key, None)) is not None:
                self._counts[number] -= 1
                if not self._counts[number]:
                    self._true.remove(number)


class LabelledObjects(Translator):
    def __init__(self, live: LiveTask) -> None:
        super().__init__(live)
        self._roster: Roster | None = None
        """The roster that the readings agree with. None after an error, or Ctrl-C."""
        self._numbering = _Numbering(live)

    def _start_over(self) -> None:
        live, roster = self._live, self._live.roster
        live.roster = Roster(live.operators.scope.capacities, roster.seating(), roster.homes)
        self._object_types, self._operators = ObjectTypes(live.groundings.problem), None
        self._label, self._goal = _Reading("label", live), _Reading("goal", live)

    def translate(self, label: Items, goal: Items | None, follows_on: bool) -> None:
        live = self._live
        if self._roster is not live.roster:
            self._start_over()
        self._roster = None
        gone, fresh = self._label.update(label)
        lost, wanted = self._goal.update(goal or frozenset())
        left, arrivals = self._object_types.update(
            [*gone.values(), *lost.values()],
            [*fresh.values(), *wanted.values()],
            (self._label.facts.values(), self._goal.facts.values()),
        )
        if left or arrivals or live.operators.pruning:
            self._assign_slots(left, arrivals, fresh.values(), follows_on)
        if lost or wanted or live.operators is not self._operators:
            self._read_goal()
        if live.operators is self._operators:
            self._numbering.remove(gone, left)
            self._numbering.add(fresh, arrivals)
        else:
            self._operators, self._numbering = live.operators, _Numbering(live)
            constants = live.groundings.problem.objects
            self._numbering.add(self._label.facts, [*live.roster.slots, *constants])
        live.labeller.atoms.set(self._numbering.atoms())
        if len(self._bounds):
            np.add(self._numbering.values, self._bounds, out=live.labeller.values)
        self._roster = live.roster

    def _assign_slots(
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
        live.symbolic.has_news = bool(arrivals)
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
        if max(len(scope.facts), len(live.operators.schemas)) < _MOST_KEPT:
            return scope._replace(facts=scope.facts | facts)
        return Scope(scope.capacities, frozenset(facts))

    def _atoms_of(self, predicates: Collection[str], facts: Iterable[Fact]) -> set[tuple[str, ...]]:
        slots = self._live.roster.slots
        return {
            rename(f.atom, slots) for f in (facts if predicates else ()) if f.atom[0] in predicates
        }

    def _read_goal(self) -> None:
        live = self._live
        predicates, slots = live.groundings.problem.predicates, live.roster.slots
        # The goal may state an object's type, which is nothing to achieve.
        facts = [f for f in self._goal.facts.values() if f.symbol or f.atom[0] in predicates]
        atoms, self._bounds = self._interpret_goal([fact.renamed(slots) for fact in facts])
        live.labeller.goal.set(atoms)
