"""The symbolic states of one ground task, and the operators that lead from one to another."""

import functools
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from planrl.agents.planq.symbols.single_valued import single_valued_predicates
from planrl.agents.symbolic.operators import Operators
from planrl.agents.symbolic.symbolic_state import SymbolicState
from planrl.jit import Int32s, Ints, entry_point
from planrl.planning import replanning
from planrl.planning.pddl.model import Atom
from planrl.planning.search.transitions import START, Transitions, transit

# The size of each cache of results by state.
REMEMBERED_STATES = 1 << 14

Goal = frozenset[int]
"""The ids of atoms, of which some may be complements."""


class State(NamedTuple):
    """The ids of the atoms that hold, without complements, and the bytes of the numbers."""

    atoms: frozenset[int]
    numbers: bytes = b""


class Literals(NamedTuple):
    """Atoms that hold, and atoms that do not."""

    true: frozenset[int]
    false: frozenset[int]

    def hold_in(self, state: State) -> bool:
        return self.true <= state.atoms and self.false.isdisjoint(state.atoms)


class StateGraph:
    """Works out each part of the graph when it is first asked for."""

    def __init__(self, operators: Operators) -> None:
        self.operators, self._strips = operators, operators.strips
        self._positive_count = self._strips.positive_count
        self._complement = self._strips.complement
        self._single_valued = single_valued_predicates(operators.problem)
        extension = operators.task.extension
        self._transitions = Transitions(extension) if extension else None
        remembered = functools.lru_cache(REMEMBERED_STATES)
        self.successors = remembered(self._successors)
        """Returns, for each applicable operator that changes a state, the state after it."""
        self.apply = remembered(self._apply_anywhere)
        self.preconditions = remembered(self._preconditions)
        self.effects = remembered(self._effects)
        self.literals, self._triggered = remembered(self._literals), remembered(self._triggered_by)
        self._words, self._state = remembered(self._words_of), remembered(self._state_of)

    @staticmethod
    def present(symbolic: SymbolicState) -> State:
        """Return the state that the label gave last."""
        numbers = symbolic.extended.values.tobytes() if symbolic.is_extended else b""
        return State(frozenset(symbolic.atoms.get().tolist()), numbers)

    def meets(self, state: State, goal: Goal) -> bool:
        return self.literals(goal).hold_in(state)

    def _apply_anywhere(self, state: State, operator: int) -> State:
        """Return `state` with the operator's effects, whether or not its preconditions hold.

        If they do not, a single-valued atom that it adds replaces any other value that holds.
        """
        if not self.preconditions(operator).hold_in(state):
            state = self.without_other_values(state, self.effects(operator).true)
        return self._apply(state, operator)

    def without_other_values(self, state: State, added: Iterable[int]) -> State:
        """Drop the single-valued atoms that these would replace.

        A predicate with several values here, such as `clear` among blocks, is not single-valued.
        """
        values = Counter(map(self._variable, state.atoms))
        replaced = {each for each in map(self._variable, added) if each and values[each] == 1}
        kept = [atom for atom in state.atoms if self._variable(atom) not in replaced]
        return State(frozenset(kept), state.numbers)

    def _variable(self, atom: int) -> Atom | None:
        """Return a single-valued atom without its value."""
        parts = self.operators.task.atoms[atom]
        position = self._single_valued.get(parts[0])
        return None if position is None else parts[:position] + parts[position + 1 :]

    def _apply(self, state: State, operator: int) -> State:
        if self._transitions is None:
            added, deleted = self.effects(operator)
            return State(state.atoms - deleted | added)
        words = self._words(state).copy()
        entry_point(transit)(self._transitions, operator, words)
        # Effects that clash leave the empty state, and such an operator does not apply.
        return self._state(words.tobytes()) if words.any() else state

    def follow(self, state: State, steps: Iterable[int]) -> State | None:
        """Return the state after these operators, or None if one of them does not apply."""
        for operator in steps:
            if not self.preconditions(operator).hold_in(state):
                return None
            state = self._apply(state, operator)
        return state

    def completed(self, state: State) -> State:
        """Return a state whose derived atoms and comparisons agree with the rest of `state`."""
        if self._transitions is None:
            return state
        words = self._words(state).copy()
        self._transitions.numbers.initial[:] = np.frombuffer(state.numbers)
        entry_point(transit)(self._transitions, START, words)
        return self._state(words.tobytes())

    @functools.cached_property
    def derived_atoms(self) -> frozenset[int]:
        """The atoms that follow from others, or from the numbers."""
        extension = self.operators.task.extension
        if not (extension and self._transitions):
            return frozenset()
        bits = np.unpackbits(self._transitions.derived.view(np.uint8), bitorder="little")
        return frozenset([*np.flatnonzero(bits).tolist(), *extension.inequalities])

    def for_planner(self, state: State) -> replanning.State:
        atoms = self._with_complements(state).nonzero()[0].astype(np.int32)
        return replanning.State(atoms, np.frombuffer(state.numbers))

    def _successors(self, state: State) -> dict[int, State]:
        atoms, found = state.atoms, []
        for trigger in (*atoms, self._positive_count):
            for operator, (true, false) in self._triggered(trigger):
                if true <= atoms and false.isdisjoint(atoms):
                    after = self._apply(state, operator)
                    if after != state:
                        found.append((operator, after))
        return dict(sorted(found))

    def _triggered_by(self, atom: int) -> list[tuple[int, Literals]]:
        operators = _row(self.operators.trigger_starts, self.operators.triggered, atom)
        return [(operator, self.preconditions(operator)) for operator in operators]

    def _preconditions(self, operator: int) -> Literals:
        strips = self._strips
        return self._literals(_row(strips.precondition_starts, strips.preconditions, operator))

    def _effects(self, operator: int) -> Literals:
        strips = self._strips
        added = self._literals(_row(strips.add_starts, strips.add_effects, operator))
        deleted = self._literals(_row(strips.delete_starts, strips.delete_effects, operator))
        return Literals(added.true, deleted.true)

    def _literals(self, atoms: Iterable[int]) -> Literals:
        count = self._positive_count
        true = [atom for atom in atoms if atom < count]
        false = [int(self._complement[atom]) for atom in atoms if atom >= count]
        return Literals(frozenset(true), frozenset(false))

    def _with_complements(self, state: State) -> np.ndarray:
        holds, count = np.zeros(self._strips.atom_count, np.bool_), self._positive_count
        holds[list(state.atoms)] = True
        holds[count:] = ~holds[self._complement[count:]]
        return holds

    def _words_of(self, state: State) -> Ints:
        """Lay a state out as `transit` takes it. One bit after the atoms is always set."""
        assert self._transitions
        bits = np.packbits(np.append(self._with_complements(state), True), bitorder="little")
        size = 8 * self._transitions.rows.word_count
        return np.frombuffer(bits.tobytes().ljust(size, b"\0") + state.numbers, np.int64)

    def _state_of(self, words: bytes) -> State:
        assert self._transitions
        size = 8 * self._transitions.rows.word_count
        bits = np.unpackbits(np.frombuffer(words, np.uint8, size), bitorder="little")
        return State(frozenset(bits[: self._positive_count].nonzero()[0].tolist()), words[size:])


def _row(starts: Int32s, items: Int32s, row: int) -> list[int]:
    return items[starts[row] : starts[row + 1]].tolist()  # type: ignore[no-any-return]
