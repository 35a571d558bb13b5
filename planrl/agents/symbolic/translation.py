"""Turns the facts of a label and a goal into the atoms and values of a ground task."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from planrl.agents.symbolic.comparisons import forms_of
from planrl.agents.symbolic.facts import Fact
from planrl.agents.symbolic.live_task import LiveTask
from planrl.agents.symbolic.operators import Operators
from planrl.errors import InputError
from planrl.jit import Floats, Int32s
from planrl.planning.pddl.model import Atom, to_pddl

_REMEMBERED_LABELS = 4096

Items = frozenset[Any]


class Translator(ABC):
    """Grounds a wider task whenever a label or a goal names something that this one lacks."""

    def __init__(self, live: LiveTask) -> None:
        self._live = live
        self._operators: Operators | None = None
        """The task by which the last label was numbered."""

    @abstractmethod
    def translate(self, label: Items, goal: Items | None, follows_on: bool) -> None:
        """Write both into the labeller. If this `follows_on`, the step to here is learned from."""

    def _interpret_goal(self, goal: Collection[Fact]) -> tuple[Int32s, Floats]:
        """Return the goal's atoms, and values that are 0 but for its bounds."""
        live, forms = self._live, forms_of(goal)
        operators, atoms, missing = live.operators, set(), set()
        for form in forms:
            if form in operators.later_goals:
                atoms.update(operators.later_goals[form])
            elif form in operators.task.atom_ids:
                atoms.add(operators.task.atom_ids[form])
            elif form not in operators.static_facts:
                missing.add(form)
        if missing:
            live.check_goals(missing)
            live.reground(operators.scope._replace(goals=operators.scope.goals | missing))
            return self._interpret_goal(goal)
        return np.array(sorted(atoms), np.int32), self._values(forms)

    def _values(self, given: Mapping[Atom, Any]) -> Floats:
        ids = self._live.operators.variable_ids
        values = np.zeros(len(ids))
        for variable, value in given.items():
            if value and variable in ids:
                values[ids[variable]] = value
        return values


def note_number(numbers: dict[Atom, Any], fact: Fact) -> None:
    if (first := numbers.setdefault(fact.atom, fact.other)) != fact.other:
        least, most = sorted([first, fact.other])
        raise InputError(f"label gives {to_pddl(fact.atom)} as both {least:g} and {most:g}")


class FixedObjects(Translator):
    """For a model with a problem file. Its labels recur, and so are remembered whole."""

    def __init__(self, live: LiveTask) -> None:
        super().__init__(live)
        self._label = functools.lru_cache(_REMEMBERED_LABELS)(self._read_label)
        self._goal = functools.lru_cache(_REMEMBERED_LABELS)(self._read_goal)
        self._last_goal: Items | None = None
        self._bounds: Floats | float = 0.0

    def translate(self, label: Items, goal: Items | None, follows_on: bool) -> None:
        live, labeller = self._live, self._live.labeller
        if live.operators is not self._operators:
            self._label.cache_clear()
            self._goal.cache_clear()
            self._operators, self._last_goal = live.operators, None
        if goal is not self._last_goal:
            self._last_goal = None
            atoms, self._bounds = self._goal(goal)
            if live.operators is not self._operators:
                self.translate(label, goal, follows_on)
                return
            labeller.goal.set(atoms)
            self._last_goal = goal
        atoms, values = self._label(label)
        labeller.atoms.set(atoms)
        if len(values):
            np.add(values, self._bounds, out=labeller.values)

    def _read_label(self, label: Items) -> tuple[Int32s, Floats]:
        operators, facts = self._live.operators, self._live.groundings.reader.read("label", label)
        atoms = {fact.atom for fact in facts if not fact.symbol}
        numbers: dict[Atom, Any] = {}
        for fact in facts:
            if fact.symbol:
                note_number(numbers, fact)
        static = [atom for atom in atoms if atom[0] in operators.task.static_predicates]
        static += [term for term in numbers if term[0] in operators.static_functions]
        if static:
            raise InputError(
                f"label returned {to_pddl(min(static))}, but {min(static)[0]} is static: no "
                "operator changes it, and the problem's :init lists its facts. Remove it from one "
                "or the other"
            )
        ids = operators.task.atom_ids
        known = sorted([ids[atom] for atom in atoms if atom in ids])
        return np.array(known, np.int32), self._values(numbers)

    def _read_goal(self, goal: Items) -> tuple[Int32s, Floats]:
        return self._interpret_goal(self._live.groundings.reader.read("goal", goal))
