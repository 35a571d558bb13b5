"""Sorts a schema's variables by what moves them, which says how likely each is to matter."""

import math
from dataclasses import dataclass, replace

import numpy as np

from planrl.agents.planq.skills.select.evidence import Conflicts, number
from planrl.agents.planq.skills.select.experience import Experience
from planrl.jit import Ints

# The odds that actions move a variable must be its number of changes over this, since one that
# seldom changes does little harm.
_CHANGES_PER_ODDS = 8
_MIN_ODDS = 3.0
# A variable with so few changes, in so few places, counts as controlled: a key is taken once, and
# there is no telling that from chance. A bit that drifts soon shows itself by changing anywhere.
_FEW_CHANGES, _FEW_PLACES = 8, 2
# What moves a variable shows within a sample of this many steps.
_MAX_SAMPLED_STEPS = 4096
# The odds that actions push a continuous variable up or down, before the user is told so.
_CONTINUOUS_ODDS = 1e6


@dataclass(frozen=True)
class Kinds:
    """Variables that have had only one value are of no kind."""

    arguments: list[int]
    controlled: list[int]  # their next values depend on the action, or on others of this kind
    steady: list[int]  # they never change while the operator runs
    restless: list[int]  # they change by themselves, as noise and clocks do
    value_counts: Ints  # by variable

    @staticmethod
    def of(experience: Experience, arity: int) -> "Kinds":
        values, moves = experience.values, experience.moves()
        everywhere, nothing = np.arange(len(values)), np.zeros(len(values), np.int64)
        value_counts = np.ones(values.shape[1], np.int64)
        varied = np.flatnonzero(np.any(values != values[:1], axis=0)).tolist()
        changes = {}
        for variable in varied:
            value_counts[variable] += number(
                nothing, values, everywhere, np.array([variable])
            ).max()
            changes[variable] = values[moves.sources, variable] != values[moves.results, variable]
        moving = {variable: changed for variable, changed in changes.items() if changed.any()}
        controlled = _controlled(moves, moving)
        return Kinds(
            [variable for variable in varied if variable < arity],
            controlled,
            [variable for variable in varied if variable >= arity and variable not in moving],
            [variable for variable in moving if variable not in controlled],
            value_counts,
        )

    def recurs(self, variable: int, steps: int) -> bool:
        return bool(2 * self.value_counts[variable] <= steps)


def _controlled(moves: Experience, changes: dict[int, Ints]) -> list[int]:
    """Test each variable's next value, given its own, against the action and those found so far."""
    action = moves.values.shape[1]
    # Each step is made a situation of its own, in which the action is one more variable.
    sample = moves.only(
        np.arange(0, len(moves.actions), 1 + len(moves.actions) // _MAX_SAMPLED_STEPS)
    )
    count = len(sample.actions)
    values = np.column_stack(
        [sample.values[np.append(sample.sources, sample.results)], np.tile(sample.actions, 2)]
    )
    steps, idle = np.arange(count), np.zeros(count, np.int64)
    sample = replace(sample, values=values, sources=steps, results=steps + count)
    conflicts = {
        each: sample.conflicts(each, number(idle, values, steps, np.array([each])))
        for each in changes
    }
    counts = {each: moves.leading[changed].sum() for each, changed in changes.items()}

    def depends_on(variable: int, causes: list[int]) -> bool:
        odds = max(counts[variable] / _CHANGES_PER_ODDS, _MIN_ODDS)
        return bool(conflicts[variable]) and conflicts[variable].evidence(causes) >= math.log(odds)

    def places(variable: int) -> int:
        """Count the values of the controlled variables at which it has changed."""
        results, columns = moves.results[changes[variable]], np.array(controlled, np.int64)
        numbers = number(0 * results, moves.values, results, columns)
        return int(numbers.max()) + 1 if controlled else len(results)

    controlled: list[int] = []
    while found := [
        each
        for each in changes
        if each not in controlled and depends_on(each, [action, *controlled])
    ]:
        controlled += found
    rare = [each for each in changes if each not in controlled and counts[each] <= _FEW_CHANGES]
    controlled += [each for each in rare if places(each) <= _FEW_PLACES]
    return sorted(controlled)


def continuous_movers(experience: Experience, kinds: Kinds) -> list[int]:
    """Return the variables that actions push up or down, but whose values hardly ever recur."""
    moves, found = experience.moves(), []
    steps, actions = np.arange(len(moves.actions)), moves.actions[:, None].copy()
    for variable in kinds.restless + kinds.controlled:
        if not kinds.recurs(variable, len(steps)):
            bits = experience.values[:, variable]
            whole, fractions = np.abs(bits) < 2**53, bits.view(np.float64)
            if not whole.all():
                amounts = np.where(whole, bits, fractions)
                rises = (amounts[moves.results] > amounts[moves.sources]).astype(np.int64)
                conflicts = Conflicts.among(actions, steps, 0 * steps, rises, moves.leading)
                if conflicts and conflicts.evidence([0]) > math.log(_CONTINUOUS_ODDS):
                    found.append(variable)
    return found
