"""What each step that changes the symbolic state is worth, for one operator in one such state."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from planrl.agents.planq.cost_scale import TOLERANCE
from planrl.agents.planq.skills.interface import CostToGo, Option
from planrl.agents.planq.skills.table.family import Family
from planrl.agents.planq.skills.table.values import TableValues
from planrl.agents.planq.symbols.events import Kind, is_success
from planrl.agents.planq.symbols.graph import State
from planrl.jit import Bools, Floats

# A capped edge with this worth, which is above any value, is worth as much as staying.
_UNLIMITED = 1e250
# An exact edge other than a success is charged so many steps. An operator which would take the same
# way and succeed is then chosen first, and no one operator comes to do the whole task.
_STRAYING_COST = 0.1


class Worths(NamedTuple):
    """By edge, or one for all the edges of a group. `values.py` says how they are used."""

    worths: Floats | float
    capped: Bools | bool = False
    exact: Bools | bool = False


_HARMLESS = Worths(math.inf)


@dataclass
class Exits:
    """The edges of a family, with their `counts`, for an operator that runs in `state`."""

    family: Family
    counts: Floats
    state: State
    operator: int
    cost_to_go: CostToGo
    is_learning: bool

    def worths(self) -> tuple[Floats, Bools, Bools]:
        """Return the fields of `Worths` for all the edges."""
        worths = np.full(len(self.counts), np.inf)
        capped, exact = np.zeros((2, len(self.counts)), np.bool_)
        for group, (_, _, edges) in enumerate(self.family.groups):
            if (found := self._of_group(group)) is not _HARMLESS:
                worths[edges], capped[edges], exact[edges] = found
        return worths, capped, exact

    def _of_group(self, group: int) -> Worths:
        event, is_exit, edges = self.family.groups[group]
        after = self.cost_to_go.symbols.replay(self.state, event, self.operator)
        if after is None:  # The event is a death.
            return Worths(0.0)
        if is_success(event) and is_exit:
            return Worths(self._value_after(group, after, self.cost_to_go.options(after)).worths)
        if after == self.state:
            return self._of_impossible_event(group)
        found = (self._of_exit if is_exit else self._of_side_effect)(group, after)
        if found.exact is False:
            return found
        # Where the view merges unlike states, what looks like chance may never come.
        exact = found.exact & ~self.family.is_ambiguous[edges]
        charged = found.worths * math.exp(-_STRAYING_COST / self.cost_to_go.horizon)
        return Worths(np.where(exact, charged, found.worths), found.capped, exact)

    def _of_impossible_event(self, group: int) -> Worths:
        """The event cannot happen in this state, so its edges may lead elsewhere than they did."""
        event, is_exit, _ = self.family.groups[group]
        own_names = self.cost_to_go.symbols.names.either(self.operator)
        if is_exit or (event[0].kind == Kind.OPERATOR and event[0].name not in own_names):
            # Only trying would show where they lead instead, so they count as staying.
            return Worths(_UNLIMITED, capped=True)
        return _HARMLESS

    def _of_exit(self, group: int, after: State) -> Worths:
        event, _, edges = self.family.groups[group]
        worths, _, exact = self._value_after(group, after, self.cost_to_go.options(after))
        if self.cost_to_go.distance(after) >= self.cost_to_go.distance(self.state):
            # By a mere average, or by a learner's optimism, undoing the plan could seem to pay.
            return Worths(worths, True, exact & (not self.is_learning))
        # An exit that amounts to another operator is for that one to aim at, unless it is chance.
        if event[0].kind == Kind.OPERATOR:
            is_aimed_at = self.family.could_be_aimed_at(edges, self.counts)
            return Worths(worths, is_aimed_at, exact & ~is_aimed_at)
        return Worths(worths, False, exact)

    def _of_side_effect(self, group: int, after: State) -> Worths:
        """The operator could go on, in a state where it has other values or another is better."""
        options = self.cost_to_go.options(after, running=self.operator)
        if not self.cost_to_go.covers(after):
            return self._of_side_effect_beyond_envelope(after)
        worths, _, exact = self._value_of_going_on(group, after, options)
        setback = self.cost_to_go.distance(after) - self.cost_to_go.distance(self.state)
        if setback > TOLERANCE:
            # The cap binds only in a block that a learner solves again, where no edge is exact.
            return Worths(worths, True, exact)
        if setback > -TOLERANCE:
            # A learner seeks no change that the PDDL calls useless. A missing precondition then
            # shows as failed attempts, and is repaired.
            return Worths(worths, False, exact & (not self.is_learning))
        # Another operator's progress is for that one to aim at: this view may not show where it is.
        event = self.family.groups[group][0]
        return Worths(worths, False, exact & (event[0].kind != Kind.OPERATOR))

    def _value_of_going_on(self, group: int, after: State, options: list[Option]) -> Worths:
        if not options:
            return Worths(self.cost_to_go.value(after), exact=True)
        own = next((each.values for each in options if each.operator == self.operator), None)
        if not (isinstance(own, TableValues) and own.block):
            return self._value_after(group, after, options)
        going_on = own.block.values[self.family.dynamics.targets[self.family.groups[group][2]]]
        if others := [each for each in options if each.operator != self.operator]:
            switching, _, exact = self._value_after(group, after, others)
            going_on = np.maximum(going_on, switching * exact)
        return Worths(going_on, exact=True)

    def _of_side_effect_beyond_envelope(self, after: State) -> Worths:
        """With only distances to go by, it matters only if it leaves a success worth less."""
        cost_to_go = self.cost_to_go
        apply, distance = cost_to_go.symbols.graph.apply, cost_to_go.distance
        done = apply(after, self.operator)
        if distance(done) <= distance(apply(self.state, self.operator)) + TOLERANCE:
            return _HARMLESS
        if distance(after) == math.inf:
            # No plan leads on from there, but this operator may finish under its invariant.
            return Worths(cost_to_go.value(done))
        return Worths(cost_to_go.value(after), capped=True)

    def _value_after(self, group: int, after: State, options: list[Option]) -> Worths:
        """Return the best option's value after each edge, or with no options the state's."""
        if not options:
            return Worths(self.cost_to_go.value(after))
        best, _, exact = self._option_value(group, after, options[0])
        for option in options[1:]:
            value, _, is_its_exact = self._option_value(group, after, option)
            best, exact = np.maximum(best, value), np.where(value > best, is_its_exact, exact)
        return Worths(best, exact=exact)

    def _option_value(self, group: int, after: State, option: Option) -> Worths:
        """Average an option's values over the states in which it has begun after each edge."""
        symbols, values = self.cost_to_go.symbols, option.values
        name = symbols.applicable(after).get(option.operator)
        if not isinstance(values, TableValues) or values.block is None or name is None:
            return Worths(option.factor * values.typical)
        first, known = values.block.dynamics.first, values.block.values
        origins, states, probabilities, variety, by_edge = self.family.handovers(
            group, symbols.names.either(self.operator), name, first, first + len(known)
        )
        expected = np.bincount(origins, probabilities * known[states], len(variety))
        value = option.factor * np.where(variety == 0, values.typical, expected)
        return Worths(value[by_edge], exact=(variety == 1)[by_edge])
