"""Runs a `SymbolicModel`'s functions for the kernels, and says what is wrong with their answers."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from planrl.agents.symbolic.labelling import Labeller
from planrl.agents.symbolic.model import SymbolicModel
from planrl.agents.symbolic.operators import Operators
from planrl.agents.symbolic.value_keys import items_key, never_recurs, value_key
from planrl.errors import InputError, UnsolvableError
from planrl.jit import Int32s
from planrl.planning.pddl.model import Atom, Problem, spell

_REMEMBERED_LABELS = 4096
_REMEMBERED_VIEWS = 1 << 18


def atom_set(source: str, answer: Any) -> frozenset[Any]:
    """Return what a label or goal function gave as a set, not yet checked."""
    if type(answer) is set:
        return frozenset(answer)
    if isinstance(answer, str) or not isinstance(answer, Iterable):
        raise InputError(f"{source} must return a set of atoms, found {answer!r}")
    if isinstance(answer, Mapping):
        return frozenset(atom for atom, holds in answer.items() if holds)
    return frozenset(tuple(map(str, atom)) if isinstance(atom, list) else atom for atom in answer)


def checked_atoms(source: str, given: frozenset[Any], problem: Problem) -> frozenset[Atom]:
    """Return the atoms in lower case, or say which one the PDDL does not know."""
    atoms = set()
    for item in sorted(given, key=repr):
        # ("holding") without its comma is a string.
        parts = item if isinstance(item, tuple) else (item,)
        atom = tuple(str(part).lower() for part in parts)
        if atom[:1] == ("not",):
            raise InputError(f"{source} returned {item!r}, but can give only atoms that hold")
        try:
            problem.check_atom(atom)
        except InputError as error:
            raise InputError(f"{source} returned {item!r}: {error}") from None
        atoms.add(atom)
    return frozenset(atoms)


class _State(frozenset[Atom]):
    """The label's atoms. `in` finds the static facts too, which may be too many to copy."""

    static: frozenset[Atom]

    def __contains__(self, atom: object) -> bool:
        return super().__contains__(atom) or atom in self.static


class PythonLabeller:
    """Fills `labeller` from whatever `observe` returns."""

    def __init__(self, model: SymbolicModel, operators: Operators) -> None:
        self.model, self.operators, self.task = model, operators, operators.task
        self.observe: Callable[[], Any] = lambda: None
        self.views: dict[tuple[str, Any], int] = {}
        """The key of each (operator name, abstract state) met lately."""
        self._label: frozenset[Any] | None = None
        self._goal: frozenset[Any] | None = None
        static = self.task.static_predicates
        self._static = frozenset(atom for atom in model.problem.initial if atom[0] in static)
        self._state = _State()
        self._meaning = functools.lru_cache(_REMEMBERED_LABELS)(self._interpret_label)
        self._goal_ids = functools.lru_cache(_REMEMBERED_LABELS)(self._interpret_goal)
        self.labeller = labeller = Labeller(operators)
        labeller.in_python, labeller.has_goal = True, model.goal is not None
        labeller.python_read, labeller.python_view = self._read, self.view_key
        labeller.invariant_holds = self._invariant_holds
        labeller.python_fingerprint = lambda: value_key(self.observe())

    def _read(self) -> None:
        labeller, observation = self.labeller, self.observe()
        label = atom_set("label", self.model.label(observation))
        labeller.atoms_changed = changed = label != self._label
        if changed:
            atoms, self._state = self._meaning(label)
            labeller.atoms.set(atoms)
            self._label = label
        if self.model.goal:
            goal = atom_set("goal", self.model.goal(observation))
            labeller.goal_changed = changed = goal != self._goal
            if changed:
                labeller.goal.set(self._goal_ids(goal))
                self._goal = goal

    def _interpret_label(self, label: frozenset[Any]) -> tuple[Int32s, _State]:
        """Return the atoms as ids, and as invariants take them."""
        atoms = checked_atoms("label", label, self.model.problem)
        for atom in sorted(atoms):
            if atom[0] in self.task.static_predicates:
                raise InputError(
                    f"label returned {spell(atom)}, but {atom[0]} is static: no operator changes "
                    "it, and the problem's :init lists its facts. Remove it from one or the other"
                )
        ids = sorted(self.task.atom_ids[atom] for atom in atoms if atom in self.task.atom_ids)
        state = _State(atoms)
        state.static = self._static
        return np.array(ids, np.int32), state

    def _invariant_holds(self, operator: int) -> bool:
        name, args = self.task.operators[operator]
        return bool(self.model.invariant[name](self._state, args))

    def _interpret_goal(self, goal: frozenset[Any]) -> Int32s:
        ids = []
        for atom in sorted(checked_atoms("goal", goal, self.model.problem)):
            if atom in self.task.atom_ids:
                ids.append(self.task.atom_ids[atom])
            elif atom not in self._static:
                raise UnsolvableError(
                    f"no plan reaches the goal {spell(atom)}: no operator adds it"
                )
        return np.array(sorted(ids), np.int32)

    def view_key(self, operator: int) -> int:
        name, args = self.task.operators[operator]
        view_of, observation = self.model.abstraction.get(name), self.observe()
        view = (value_key(observation), *args) if view_of is None else view_of(observation, args)
        try:
            return self.views[name, view]
        except (KeyError, TypeError):
            return self._new_view_key(operator, view)

    def _new_view_key(self, operator: int, view: Any) -> int:
        name, _ = self.task.operators[operator]
        several = isinstance(view, tuple | list | Iterator) or np.ndim(view)
        items = tuple(view) if several else (view,)
        abstracted = name in self.model.abstraction
        if view is None or never_recurs(items if abstracted else self.observe()):
            found = f"its abstraction returned {view!r}" if abstracted else "it has no abstraction"
            raise InputError(
                f"operator {name} needs whole numbers to learn from, and {found}. Give it an "
                "abstraction that returns a tuple of ints, or a planrl.Tiled one for floats"
            )
        key = items_key(self.operators.schema_keys[self.operators.schemas[operator]], items)
        if len(self.views) == _REMEMBERED_VIEWS:
            self.views.clear()
        if all(isinstance(item, int | str | np.generic) for item in items):
            self.views[name, items if several else view] = key
        return key
