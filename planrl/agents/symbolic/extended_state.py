"""Completes a label with comparisons and derived atoms, and judges effects that depend on it.

A numeric effect has happened once its value has moved the stated way, by any amount, at some step
of the attempt under way. So a cap that cuts a gain short does no harm, and nor does a drift the
other way. An `assign` has happened once the value is the stated one, or has moved towards it. A
conditional effect is expected if its condition held before the step.
"""

import numpy as np

from planrl.agents.symbolic.labelling import IdList, Labeller, append, listed
from planrl.agents.symbolic.operators import Operators
from planrl.agents.symbolic.renumbering import Matching, Renumbering
from planrl.jit import Bools, Floats, Int32s, Ints, IntTable, Struct, kernel
from planrl.planning.search import states
from planrl.planning.search.transitions import START, Transitions, take_effect, transit, values_in

_NEVER = 2**62
# A label's 0.7, times a unit of 10, is to be 7.
_ROUNDING = 1e-9


class ExtendedState(Struct):
    """`state` and `previous` are laid out as a search's are. Times count the updates."""

    transitions: Transitions
    complement: Int32s
    state: Ints
    previous: Ints
    expected: Ints  # scratch
    atoms: IdList  # all that hold, bar complements

    since: int  # when the attempt under way began
    moved_in: IntTable  # by variable: when it last fell, and when it last rose

    # By operator.
    depends_on_state: Bools
    has_more_to_do: Bools  # whether it depends on the state, and would change this one
    done_in: Ints  # when its effects last came about
    dependants: Int32s  # the operators that depend on the state

    def __init__(self, operators: Operators) -> None:
        assert operators.task.extension
        transitions, count = Transitions(operators.task.extension), len(operators.schemas)
        words = transitions.rows.word_count + len(operators.variable_ids)
        super().__init__(
            transitions=transitions,
            complement=operators.strips.complement,
            state=np.zeros(words),
            previous=np.zeros(words),
            expected=np.zeros(words),
            atoms=IdList(operators.strips.atom_count),
            moved_in=np.zeros((len(operators.variable_ids), 2)),
            depends_on_state=operators.depends_on_state,
            has_more_to_do=operators.depends_on_state.copy(),
            done_in=np.zeros(count),
            dependants=np.flatnonzero(operators.depends_on_state),
        )
        self.values: Floats = self.state[transitions.rows.word_count :].view(np.float64)
        """By variable, times the task's unit."""

    def take_over(
        self, old: "ExtendedState | None", renumbering: Renumbering, holds: Bools
    ) -> None:
        """Go on from the state of another task."""
        states.pack(self.transitions.rows, np.flatnonzero(holds).astype(np.int32), self.state)
        if old:
            variables = Matching([*renumbering.old.variable_ids], [*renumbering.new.variable_ids])
            scale = self.transitions.numbers.unit / old.transitions.numbers.unit
            self.values[:] = variables.carry(old.values) * scale
            self.since, self.moved_in = old.since, variables.carry(old.moved_in)
            self.done_in = renumbering.carry(old.done_in)


@kernel
def complete(extended: ExtendedState, labeller: Labeller, now: int, continuing: bool) -> None:
    """Take in a label that has changed."""
    states.copy(extended.state, extended.previous)
    _fill_state(extended, labeller)
    transitions, state = extended.transitions, extended.state
    if not continuing:
        states.copy(state, extended.previous)
        extended.since = now
    before = values_in(transitions, extended.previous)
    for variable, value in enumerate(values_in(transitions, state)):
        if value != before[variable]:
            extended.moved_in[variable, int(value > before[variable])] = now
    for operator in extended.dependants:
        since = max(extended.since, extended.done_in[operator])
        if _have_happened(extended, int(operator), extended.previous, since):
            extended.done_in[operator] = now
        extended.has_more_to_do[operator] = not _have_happened(
            extended, int(operator), state, _NEVER
        )


@kernel
def _fill_state(extended: ExtendedState, labeller: Labeller) -> None:
    transitions, state, complement = extended.transitions, extended.state, extended.complement
    numbers = transitions.numbers
    states.pack(transitions.rows, listed(labeller.atoms), state)
    for atom in range(transitions.positive_count, len(complement)):
        if not states.holds(state, np.uint32(complement[atom])):
            states.include(state, np.uint32(atom))
    for variable, given in enumerate(labeller.values):
        value = given * numbers.unit
        numbers.initial[variable] = (
            np.rint(value) if abs(value - np.rint(value)) < _ROUNDING else value
        ) + 0.0
    transit(transitions, states.wide(START), state)
    extended.atoms.count = 0
    for index in range(transitions.rows.word_count):
        bits = state[index]
        while bits:
            atom = states.wide(states.lowest_atom(index, bits))
            bits &= bits - 1
            if atom < transitions.positive_count:
                append(extended.atoms, atom)


@kernel
def _have_happened(extended: ExtendedState, operator: int, origin: Ints, since: int) -> bool:
    """Whether the effects that an operator has in the state `origin` have come about `since`."""
    transitions, state, expected = extended.transitions, extended.state, extended.expected
    rows, numbers = transitions.rows, transitions.numbers
    for atom in states.added_by(rows, np.uint32(operator)):
        if atom < transitions.positive_count and not states.holds(state, atom):
            return False
    states.copy(origin, expected)
    count = take_effect(transitions, operator, expected)
    before, values = values_in(transitions, origin), values_in(transitions, state)
    for row in transitions.fired[:count]:
        for atoms in (states.added_by(rows, row), states.deleted_by(rows, row)):
            for atom in atoms:
                if states.holds(state, atom) != states.holds(expected, atom):
                    return False
        for change in range(numbers.change_starts[row], numbers.change_starts[row + 1]):
            variable = numbers.targets[change]
            target = values_in(transitions, expected)[variable]
            is_set = numbers.assigns[change] and values[variable] == target
            has_moved = extended.moved_in[variable, int(target > before[variable])] > since
            if not (is_set or has_moved or target == before[variable]):
                return False
    return count > 0
