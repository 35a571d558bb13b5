"""Runs a `SymbolicModel`'s functions for the kernels, and says what is wrong with their answers."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from planrl.agents.symbolic.facts import atom_set
from planrl.agents.symbolic.labelled_objects import LabelledObjects
from planrl.agents.symbolic.live_task import LiveTask
from planrl.agents.symbolic.model import SymbolicModel
from planrl.agents.symbolic.translation import FixedObjects, Items
from planrl.agents.symbolic.value_keys import items_key, never_recurs, value_key
from planrl.errors import InputError
from planrl.planning.pddl.model import Atom

_REMEMBERED_STATES = 4096
_REMEMBERED_VIEWS = 1 << 18


class _State(frozenset[Any]):
    """The atoms and numbers. `in` finds the static facts too, which may be too many to copy."""

    static: frozenset[Atom]

    def __contains__(self, atom: object) -> bool:
        return super().__contains__(atom) or atom in self.static


class PythonLabeller:
    """Fills the labeller from whatever `observe` returns."""

    def __init__(self, model: SymbolicModel, live: LiveTask) -> None:
        self.model, self._live = model, live
        self.observe: Callable[[], Any] = lambda: None
        self.views: dict[tuple[str, Any], int] = {}
        """The key of each (operator name, abstract state) met lately."""
        self._first_update = np.inf
        self.label: Items | None = None
        self.goal: Items | None = None
        self._translator = (LabelledObjects if model.objects_from_label else FixedObjects)(live)
        self._translated_for: object = None
        self._keyed_for = live.groundings
        self._state: _State | None = None
        self._states: dict[Items | None, _State] = {}
        self.labeller = labeller = live.labeller
        labeller.in_python, labeller.has_goal = True, model.goal is not None
        labeller.python_read, labeller.python_view = self._read, self.view_key
        labeller.invariant_holds = self._invariant_holds
        labeller.python_fingerprint = lambda: value_key(self.observe())

    def begin_learning_episode(self) -> None:
        """Note that the next observation begins an episode that is learned from."""
        self._first_update = self._live.symbolic.updates + 1

    def _read(self) -> None:
        labeller, observation, live = self.labeller, self.observe(), self._live
        label, goal = atom_set("label", self.model.label(observation)), self.goal
        labeller.atoms_changed = changed = label is not self.label and label != self.label
        if self.model.goal:
            given = atom_set("goal", self.model.goal(observation))
            labeller.goal_changed = goal_changed = given != goal
            if goal_changed:
                # A goal may bring objects and bounds with it.
                labeller.atoms_changed |= self.model.objects_from_label or live.symbolic.is_extended
                goal, changed = given, True
        if changed or self._translated_for is not live.operators:
            self._translated_for = self._state = None
            self._translator.translate(label, goal, live.symbolic.updates > self._first_update)
            self.label, self.goal, self._translated_for = label, goal, live.operators

    def _invariant_holds(self, operator: int) -> bool:
        name, args = self._live.operator(operator)
        return bool(self.model.invariant[name](self.state(), args))

    def state(self) -> frozenset[Any]:
        """Return the label in lower case, with the atoms that are derived from it."""
        if self._state is None:
            if len(self._states) == _REMEMBERED_STATES or self.model.objects_from_label:
                self._states.clear()
            if self.label not in self._states:
                self._states[self.label] = self._make_state()
            self._state = self._states[self.label]
        return self._state

    def _make_state(self) -> _State:
        live = self._live
        facts = live.groundings.reader.read("label", self.label or ())
        items = [
            (fact.symbol, fact.atom, fact.other) if fact.symbol else fact.atom for fact in facts
        ]
        if derived := {rule.name for rule in live.groundings.problem.rules}:
            true = map(live.atom, live.symbolic.atoms.get().tolist())
            items += [atom for atom in true if atom[0] in derived]
        state = _State(items)
        state.static = live.operators.static_facts
        return state

    def view_key(self, operator: int) -> int:
        name, args = self._live.operator(operator)
        if self._keyed_for is not self._live.groundings:  # A schema may have another version.
            self.views, self._keyed_for = {}, self._live.groundings
        view_of, observation = self.model.abstraction.get(name), self.observe()
        view = (value_key(observation), *args) if view_of is None else view_of(observation, args)
        try:
            return self.views[name, view]
        except (KeyError, TypeError):
            return self._new_view_key(operator, view)

    def _new_view_key(self, operator: int, view: Any) -> int:
        operators = self._live.operators
        name, _ = operators.task.operators[operator]
        several = isinstance(view, tuple | list | Iterator) or np.ndim(view)
        items = tuple(view) if several else (view,)
        abstracted = name in self.model.abstraction
        if view is None or never_recurs(items if abstracted else self.observe()):
            found = f"its abstraction returned {view!r}" if abstracted else "it has no abstraction"
            raise InputError(
                f"operator {name} needs whole numbers to learn from, and {found}. Give it an "
                "abstraction that returns a tuple of ints, or a planrl.Tiled one for floats"
            )
        key = items_key(operators.schema_keys[operators.schemas[operator]], items)
        if len(self.views) == _REMEMBERED_VIEWS:
            self.views.clear()
        if all(isinstance(item, int | str | np.generic) for item in items):
            self.views[name, items if several else view] = key
        return key
