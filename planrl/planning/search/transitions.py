"""Applies an operator of an extended task: its effects, then its numbers, then the rules.

A state is a row of bits for the atoms, followed by one float for each variable. Inequalities and
derived atoms have bits like any other atom, so that searches and heuristics need not know of them.

An operator does not apply if two of its changes clash, or one reads a number that has no value. It
then leads to the empty state, which has no successor and meets no goal.
"""

import numpy as np

from planrl.jit import Floats, Int32s, Ints, Struct, kernel
from planrl.planning.numeric import EXACT_BELOW, Forms, Numbers
from planrl.planning.search.states import (
    Ids,
    IndexedOperators,
    added_by,
    deleted_by,
    empty,
    exclude,
    holds,
    include,
    is_applicable,
    needed_by,
)
from planrl.planning.task import NO_OWNER, Extension, row_starts

START = -1

# Once numbers have been rounded, a margin below this share of its terms counts as 0.
_TOLERANCE = 1e-12
_UNTOUCHED, _INCREASED, _ASSIGNED = range(3)


class Transitions(Struct):
    """`effects` lists each operator's rows, and `rules` each level's. `work` is that of one step.

    `surcharge` is what the last step cost beyond its operator's entry in the task's costs.
    The fields from `fired` on are scratch space.
    """

    rows: IndexedOperators
    work: int
    surcharge: float
    positive_count: int
    numbers: Numbers
    effect_starts: Int32s
    effects: Ids
    level_starts: Int32s
    rules: Ids
    levels: Int32s
    derived: Ints
    fired: Ids
    unmet: Int32s
    amounts: Floats
    touches: Int32s

    def __init__(self, extension: Extension, cost_unit: int = 1) -> None:
        rows, owners = IndexedOperators(extension.rows), extension.owners
        is_rule = owners == NO_OWNER
        effects, rules = np.flatnonzero(~is_rule), np.flatnonzero(is_rule)
        levels = extension.levels[rules]
        derived = np.zeros(64 * rows.word_count, np.bool_)
        derived[rows.add_effects[np.repeat(is_rule, np.diff(rows.add_starts))]] = True
        super().__init__(
            rows=rows,
            work=len(rules)
            + len(extension.inequalities)
            + len(effects) // max(owners.max(initial=0), 1),
            positive_count=extension.rows.positive_count,
            numbers=Numbers(extension, cost_unit),
            effect_starts=row_starts(owners[effects], len(owners)),
            effects=effects[np.argsort(owners[effects], kind="stable")],
            level_starts=np.unique(row_starts(levels, 1 + levels.max(initial=0))),
            rules=rules[np.argsort(levels, kind="stable")],
            levels=np.where(is_rule, extension.levels, -1),
            derived=np.packbits(derived, bitorder="little").view("<i8"),
            **{name: np.zeros(len(owners) + 1) for name in ("fired", "unmet")},
            amounts=np.zeros(len(extension.changes)),
            touches=np.zeros(len(extension.variables)),
        )


@kernel
def transit(transitions: Transitions, operator: int, state: Ints) -> None:
    """Change `state` in place. For START, complete one that has only its basic atoms.

    The operator's own preconditions are not checked.
    """
    numbers, values = transitions.numbers, values_in(transitions, state)
    if operator == START:
        numbers.rounded = numbers.starts_rounded
        for variable in range(len(values)):
            values[variable] = numbers.initial[variable]
    elif take_effect(transitions, operator, state) == 0:
        empty(state)
        return
    for index in range(len(numbers.atoms)):
        margin = evaluate(numbers, numbers.margins, index, values)
        if margin > 0 or (margin == 0 and not numbers.strict[index]):
            include(state, np.uint32(numbers.atoms[index]))
        else:
            exclude(state, np.uint32(numbers.atoms[index]))
    _derive(transitions, state)


@kernel
def take_effect(transitions: Transitions, operator: int, state: Ints) -> int:
    """Change the basic atoms and the values. Return how many rows `fired`, or 0 if they clash."""
    count, values = _fire(transitions, operator, state), values_in(transitions, state)
    return count if len(values) == 0 or _change_values(transitions, count, values) else 0


@kernel(inline="always")
def values_in(transitions: Transitions, state: Ints) -> Floats:
    first = transitions.rows.word_count
    return state[first : first + len(transitions.numbers.initial)].view(np.float64)


@kernel
def evaluate(numbers: Numbers, forms: Forms, index: int, values: Floats) -> float:
    """Return a form's value times its divisor."""
    total = forms.constants[index]
    size = abs(total)
    for at in range(forms.starts[index], forms.starts[index + 1]):
        term = forms.weights[at] * values[forms.variables[at]]
        total += term
        size += abs(term)
    if size >= EXACT_BELOW:
        numbers.rounded = True
    return 0.0 if numbers.rounded and abs(total) < _TOLERANCE * size else float(total)


@kernel
def _fire(transitions: Transitions, operator: int, state: Ints) -> int:
    """List the rows that take place in `fired`, change the atoms, and return how many there are."""
    rows, fired, count = transitions.rows, transitions.fired, 0
    for at in range(transitions.effect_starts[operator], transitions.effect_starts[operator + 1]):
        fired[count] = transitions.effects[at]
        count += fired[count] == operator or is_applicable(rows, fired[count], state)
    # An atom that is both added and deleted ends up true, and so its complement ends up false.
    for is_last in (False, True):
        for at in range(count):
            for atom in deleted_by(rows, fired[at]):
                if (atom >= transitions.positive_count) == is_last:
                    exclude(state, atom)
            for atom in added_by(rows, fired[at]):
                if (atom < transitions.positive_count) == is_last:
                    include(state, atom)
    return count


@kernel
def _change_values(transitions: Transitions, count: int, values: Floats) -> bool:
    """Make the changes of the `fired` rows all at once, and return whether that was possible."""
    numbers, amounts, touches = transitions.numbers, transitions.amounts, transitions.touches
    starts, fired = numbers.change_starts, transitions.fired[:count]
    transitions.surcharge = 0.0
    for row in fired:
        for change in range(starts[row], starts[row + 1]):
            total = evaluate(numbers, numbers.amounts, change, values)
            divisor = numbers.amounts.divisors[change]
            amounts[change], touches[numbers.targets[change]] = total / divisor, _UNTOUCHED
            if divisor != 1 and total % divisor > 0:
                numbers.rounded = True
    for row in fired:
        for change in range(starts[row], starts[row + 1]):
            variable, amount = numbers.targets[change], amounts[change]
            touch = _ASSIGNED if numbers.assigns[change] else _INCREASED
            value = amount if touch == _ASSIGNED else values[variable] + amount
            if touches[variable] != _UNTOUCHED and (
                touches[variable] != touch or (touch == _ASSIGNED and value != values[variable])
            ):
                return False
            if abs(value) >= EXACT_BELOW:
                numbers.rounded = True
            if not abs(value) < np.inf:
                return False
            if numbers.prices[change] != 0:
                rise = amount - values[variable] if touch == _ASSIGNED else amount
                transitions.surcharge += numbers.prices[change] * rise
            if variable != numbers.unstored:
                # Adding 0 turns -0.0 into 0.0, which must be the same state.
                values[variable], touches[variable] = value + 0.0, touch
    return True


@kernel
def _derive(transitions: Transitions, state: Ints) -> None:
    """Run each level's rules until none adds anything, in time that is linear in their size."""
    rows, unmet, ready = transitions.rows, transitions.unmet, transitions.fired
    starts, levels = transitions.level_starts, transitions.levels
    for index in range(rows.word_count):
        state[index] &= ~transitions.derived[index]
    for level in range(len(starts) - 1):
        count = 0
        for at in range(starts[level], starts[level + 1]):
            rule = ready[count] = transitions.rules[at]
            unmet[rule] = 0
            for atom in needed_by(rows, rule):
                unmet[rule] += not holds(state, atom)
            count += unmet[rule] == 0
        while count:
            count -= 1
            rule = ready[count]
            for atom in deleted_by(rows, rule):
                exclude(state, atom)
            for atom in added_by(rows, rule):
                if holds(state, atom):
                    continue
                include(state, atom)
                for at in range(rows.consumer_starts[atom], rows.consumer_starts[atom + 1]):
                    reader = ready[count] = rows.consumers[at]
                    if levels[reader] == levels[rule]:
                        unmet[reader] -= 1
                        count += unmet[reader] == 0
