"""What each exit and side effect of an operator is worth in one symbolic state."""

import math
from dataclasses import dataclass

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
# An operator that gives itself up on purpose is charged so many steps, so that one which would take
# the same way and succeed is chosen before it.
_GIVING_UP_COST = 0.5

# The worth of a group's edges and whether they are capped, for all alike or by edge.
_Worth = tuple[Floats | float, Bools | bool]
_HARMLESS: _Worth = (math.inf, False)
# The value after a group's edges, and whether it is that of the one state to which they lead.
_Value = tuple[Floats | float, Bools | bool]


@dataclass
class Exits:
    """The edges of a family, with their `counts`, for an operator that runs in `state`."""

    family: Family
    counts: Floats
    state: State
    operator: int
    cost_to_go: CostToGo
    is_optimistic: bool  # whether the values after the exits include a learner's optimism

    def worths(self) -> tuple[Floats, Bools]:
        """Return each edge's worth and whether it is capped, as `values.py` defines them."""
        worths = np.full(len(self.counts), np.inf)
        capped = np.zeros(len(self.counts), np.bool_)
        for group, (event, is_exit, edges) in enumerate(self.family.groups):
            after = self.cost_to_go.symbols.replay(self.state, event, self.operator)
            if after is None:  # The event is a death.
                worths[edges] = 0.0
            elif after == self.state and not is_success(event):
                worths[edges], capped[edges] = self._of_impossible_event(group)
            elif is_exit:
                worths[edges], capped[edges] = self._of_exit(group, after)
            else:
                worths[edges], capped[edges] = self._of_side_effect(group, after)
        return worths, capped

    def _of_impossible_event(self, group: int) -> _Worth:
        """The event cannot happen in this state, so its edges may lead elsewhere than they did."""
        event, is_exit, _ = self.family.groups[group]
        names = self.cost_to_go.symbols.names
        if is_exit or (event[0].kind == Kind.OPERATOR and event[0].name != names.of(self.operator)):
            # Only trying would show where they lead instead, so they count as staying.
            return _UNLIMITED, True
        return _HARMLESS

    def _of_exit(self, group: int, after: State) -> _Worth:
        event, _, edges = self.family.groups[group]
        worth, is_exact = self._value_after(group, after, self.cost_to_go.options(after))
        if is_success(event):
            return worth, False
        if self.cost_to_go.distance(after) >= self.cost_to_go.distance(self.state):
            # Undoing the plan may be the best way on. It could also merely seem to be, by an
            # average or by optimism that this attempt has since disproved.
            if self.is_optimistic:
                return worth, True
            charged = worth * math.exp(-_GIVING_UP_COST / self.cost_to_go.horizon)
            return np.where(is_exact, charged, worth), np.logical_not(is_exact)
        # An exit that amounts to another operator is for that one to aim at, unless it is chance.
        if event[0].kind == Kind.OPERATOR:
            return worth, self.family.could_be_aimed_at(edges, self.counts)
        return worth, False

    def _of_side_effect(self, group: int, after: State) -> _Worth:
        """The operator goes on, so the event matters only if it leaves a success worth less."""
        cost_to_go = self.cost_to_go
        apply, distance = cost_to_go.symbols.graph.apply, cost_to_go.distance
        done = apply(after, self.operator)
        if distance(done) <= distance(apply(self.state, self.operator)) + TOLERANCE:
            return _HARMLESS
        if distance(after) == math.inf:
            # No plan leads on from there, but this operator may finish under its invariant.
            return cost_to_go.value(done), False
        # With no options the worth is only an estimate, so it may not count for more than staying.
        options = cost_to_go.options(after)
        return self._value_after(group, after, options)[0], not options

    def _value_after(self, group: int, after: State, options: list[Option]) -> _Value:
        """Return the best option's value after each edge, or with no options the state's."""
        if not options:
            return self.cost_to_go.value(after), False
        best, is_exact = self._option_value(group, after, options[0])
        for option in options[1:]:
            value, is_its_exact = self._option_value(group, after, option)
            best, is_exact = np.maximum(best, value), np.where(value > best, is_its_exact, is_exact)
        return best, is_exact

    def _option_value(self, group: int, after: State, option: Option) -> _Value:
        """Average an option's values over the states in which it has begun after each edge."""
        symbols, values = self.cost_to_go.symbols, option.values
        name = symbols.applicable(after).get(option.operator)
        if not isinstance(values, TableValues) or values.block is None or name is None:
            return option.factor * values.typical, False
        first, known = values.block.dynamics.first, values.block.values
        origins, states, probabilities, variety, by_edge = self.family.handovers(
            group, symbols.names.of(self.operator), name, first, first + len(known)
        )
        expected = np.bincount(origins, probabilities * known[states], len(variety))
        value = option.factor * np.where(variety == 0, values.typical, expected)
        return value[by_edge], (variety == 1)[by_edge]
