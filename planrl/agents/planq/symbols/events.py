"""What a step did to the symbolic state, named so that it can be replayed in another state.

An event is a sequence of changes: the operators that the step amounted to, and then whatever they
leave unexplained. Its *conditions* are the names whose presence decides whether it can happen, and
a state's *context* is the set of names that are present there. Steps taken in two states are pooled
if their contexts agree on the conditions of the events that those steps have shown.
"""

import functools
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from planrl.agents.planq.symbols.graph import REMEMBERED_STATES, State, StateGraph
from planrl.agents.planq.symbols.names import OperatorNames
from planrl.agents.symbolic.operators import Operators
from planrl.agents.symbolic.renumbering import ABSENT
from planrl.jit.hashing import text_key

# A larger context is recorded as empty, since it would hardly ever recur.
_LARGEST_CONTEXT = 64


class Kind(IntEnum):
    OWN = 0  # the effects of the operator whose model has the event
    OPERATOR = 1  # another operator. Several in a row all explain the step, and any one is enough
    FOLLOWER = 2  # an operator whose effects came with the rest of the step, if it applies by then
    ADD = 3
    DELETE = 4
    INCREASE = 5  # by an amount of either sign, to a number that is not negative
    DEATH = 6  # the episode terminated short of the goal
    OVERDRAW = 7  # as INCREASE, to a negative number


class Change(NamedTuple):
    kind: int
    name: int = 0  # of an operator, an atom or a number
    amount: float = 0.0


Event = tuple[Change, ...]
NOTHING: Event = ()
SUCCESS: Event = (Change(Kind.OWN),)
DEATH: Event = (Change(Kind.DEATH),)
UNEXPLAINED = Kind.ADD, Kind.DELETE, Kind.INCREASE, Kind.OVERDRAW


def is_success(event: Event) -> bool:
    return event[:1] == SUCCESS


def is_unexplained(event: Event) -> bool:
    """Whether atoms or numbers changed, and no operator accounts for any of it."""
    return bool(event) and event[0].kind in UNEXPLAINED


def conditions(event: Event) -> list[int]:
    kinds = (Kind.ADD, Kind.DELETE) if is_unexplained(event) else (Kind.OPERATOR,)
    return [change.name for change in event if change.kind in kinds]


class Symbols:
    """The states of one ground task, with the names and events that lead between them."""

    def __init__(self, operators: Operators) -> None:
        self.operators, self.graph = operators, StateGraph(operators)
        self.names = OperatorNames(operators)
        remembered = functools.lru_cache(REMEMBERED_STATES)
        self.applicable = remembered(self._applicable)
        """Returns the name of each operator that applies in a state."""
        self.context, self.explain = remembered(self._context), remembered(self._explain)
        self.replay, self._by_others = remembered(self._replay), remembered(self._replay_of_others)
        atom_count = operators.strips.positive_count
        self._atom_names: list[int] = operators.atom_keys[:atom_count].tolist()
        self._variable_names = [text_key(" ".join(term)) for term in operators.variable_ids]

    def _applicable(self, state: State) -> dict[int, int]:
        return self.names.among(list(self.graph.successors(state)))

    def _context(self, state: State) -> frozenset[int]:
        """Name the applicable operators, and the atoms that operators set and clear one by one."""
        flags = [self._atom_names[atom] for atom in state.atoms & self._flags]
        context = frozenset([*self.applicable(state).values(), *flags])
        return context if len(context) <= _LARGEST_CONTEXT else frozenset()

    def _explain(self, before: State, after: State, own: int = ABSENT) -> Event:
        """Return the event that leads from one state to the other.

        `own` is an operator whose effects have come about. They may have done so as part of
        another operator's, and then the step amounted to that other one.
        """
        graph, names = self.graph, self.applicable(before)
        alike = [each for each, state in graph.successors(before).items() if state == after]
        others = tuple(Change(Kind.OPERATOR, names[each]) for each in alike if each != own)
        if own != ABSENT and graph.apply(before, own) == after:
            # Another operator with the same effects may be what made the step work.
            return SUCCESS + others
        if others or (before == after and own == ABSENT):
            return others
        changes = list(SUCCESS if own != ABSENT else NOTHING)
        state = before if own == ABSENT else graph.apply(before, own)
        while (follower := self._follower(state, after)) != ABSENT:
            kind = Kind.FOLLOWER if changes else Kind.OPERATOR
            changes.append(Change(kind, self.applicable(state)[follower]))
            state = graph.apply(state, follower)
        return (*changes, *self._difference(state, after))

    def _follower(self, state: State, after: State) -> int:
        """Return an operator all of whose changes to the atoms are among those that remain."""
        remaining = state.atoms ^ after.atoms
        if not remaining:
            return ABSENT
        for operator, successor in self.graph.successors(state).items():
            changed = state.atoms ^ successor.atoms
            numbers_agree = successor.numbers in (state.numbers, after.numbers)
            if changed and changed <= remaining and numbers_agree:
                return operator
        return ABSENT

    def _difference(self, state: State, after: State) -> list[Change]:
        derived, names = self.graph.derived_atoms, self._atom_names
        added, deleted = after.atoms - state.atoms - derived, state.atoms - after.atoms - derived
        changes = [Change(Kind.ADD, names[atom]) for atom in added]
        changes += [Change(Kind.DELETE, names[atom]) for atom in deleted]
        if state.numbers != after.numbers:
            old, new = np.frombuffer(state.numbers).tolist(), np.frombuffer(after.numbers).tolist()
            for name, before, value in zip(self._variable_names, old, new, strict=True):
                if value != before:
                    kind = Kind.OVERDRAW if value < 0 else Kind.INCREASE
                    changes.append(Change(kind, name, value - before))
        return sorted(changes)

    def _replay(self, state: State, event: Event, own: int) -> State | None:
        """Return the state after an event: the same if it cannot happen, or None for a death."""
        if event == DEATH:
            return None
        if is_success(event):
            return self._with_rest(self.graph.apply(state, own), event)
        first, after = self._by_others(state, event)
        return state if first == own != ABSENT else after

    def _replay_of_others(self, state: State, event: Event) -> tuple[int, State]:
        """Return the operator that a step other than a success amounts to, and the next state."""
        if is_unexplained(event):
            return ABSENT, self._with_rest(state, event)
        first = self._named(state, [name for kind, name, _ in event if kind == Kind.OPERATOR])
        if first == ABSENT:
            return ABSENT, state
        return first, self._with_rest(self.graph.apply(state, first), event)

    def _with_rest(self, state: State, event: Event) -> State:
        """Apply the changes that come after an event's first operator."""
        for kind, name, _ in event:
            if kind == Kind.FOLLOWER and (follower := self._named(state, [name])) != ABSENT:
                state = self.graph.apply(state, follower)
        rest = [change for change in event if change.kind > Kind.FOLLOWER]
        return self._with_changes(state, rest) if rest else state

    def _named(self, state: State, wanted: list[int]) -> int:
        names = self.applicable(state)
        return next((each for each, name in names.items() if name in wanted), ABSENT)

    def _with_changes(self, state: State, changes: list[Change]) -> State:
        """Apply unexplained changes, or none if they take more of a stock than there is.

        A change of a single-valued atom that began elsewhere replaces the value that holds here.
        """
        ids, numbers = self._atom_ids, np.frombuffer(state.numbers).copy()
        added = {ids[name] for kind, name, _ in changes if kind == Kind.ADD and name in ids}
        deleted = {ids[name] for kind, name, _ in changes if kind == Kind.DELETE and name in ids}
        for kind, name, amount in changes:
            if kind in (Kind.INCREASE, Kind.OVERDRAW) and name in self._variable_names:
                variable = self._variable_names.index(name)
                numbers[variable] += amount
                if kind == Kind.INCREASE and numbers[variable] < 0 and amount < 0:
                    return state
        if not deleted <= state.atoms:
            state = self.graph.without_other_values(state, added)
        return self.graph.completed(State(state.atoms - deleted | added, numbers.tobytes()))

    @functools.cached_property
    def _atom_ids(self) -> dict[int, int]:
        return {name: atom for atom, name in enumerate(self._atom_names)}

    @functools.cached_property
    def _flags(self) -> frozenset[int]:
        operators, single_valued = self.operators, self.names.single_valued
        added = np.flatnonzero(~operators.is_given[: operators.strips.positive_count]).tolist()
        flags = [atom for atom in added if operators.task.atoms[atom][0] not in single_valued]
        return frozenset(flags) - self.graph.derived_atoms
