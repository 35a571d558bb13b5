"""Values of a transition model, kept up to date by sweeping backwards from each change.

With n the counts, c an edge's mean cost, H the cost scale's horizon, V(SUCCESS) = 1 and
V(FAILURE) = 0:

    Q(s, a) = sum_s' n(s, a, s') exp(-c / H) V(s') / n(s, a)        V(s) = max_a Q(s, a)

So -H log V is the cost of the best way, with a charge for its risk, and V is 0 where no way is
known. A failure is worth 0 and not the thesis' -1, under which an operator that is more likely to
fail than to succeed would learn to dawdle for ever. This is prioritised sweeping (Moore and Atkeson
1993) without the priorities: from V = 0, first in, first out is breadth-first, and so as quick.
"""

import math

import numpy as np

from planrl.agents.planq.cost_scale import CostScale, cost_of
from planrl.agents.planq.skills.table.transition_model import (
    CUT_SHORT,
    NEXT_ARRIVAL,
    NEXT_OUTCOME,
    NONE,
    SOURCE,
    SUCCESS,
    TARGET,
    TransitionModel,
    chance_of_new_atoms,
    penalty_of,
)
from planrl.jit import Bools, Floats, Ints, Struct, kernel, resized


class ValueFunction(Struct):
    """V, and a linked queue of the states whose value may be out of date."""

    model: TransitionModel
    scale: CostScale
    tolerance: float  # a change of cost below this is not passed on
    values: Floats  # by state
    discounts: Floats  # by edge: exp(-c / H)
    side_effect_costs: Floats  # by schema
    queued: Bools
    next_in_queue: Ints
    first_in_queue: int
    last_in_queue: int

    def __init__(
        self, model: TransitionModel, scale: CostScale, tolerance: float, schema_count: int
    ) -> None:
        super().__init__(model=model, scale=scale, tolerance=tolerance, first_in_queue=NONE)
        self.side_effect_costs = np.zeros(schema_count)

    def resize(self, states: int, edges: int) -> None:
        self.values, self.queued = resized(self.values, states), resized(self.queued, states)
        self.next_in_queue = resized(self.next_in_queue, states)
        self.discounts = resized(self.discounts, edges)
        self.values[SUCCESS] = 1.0

    def clear(self) -> None:
        self.values[CUT_SHORT:], self.queued[:], self.first_in_queue = 0.0, False, NONE

    def queue(self) -> list[int]:
        states, state = [], self.first_in_queue
        while state != NONE:
            states.append(state)
            state = int(self.next_in_queue[state])
        return states


@kernel(forceinline=True)
def action_value(function: ValueFunction, state: int, action: int) -> float:
    """Return Q(s, a), as if the action were repeated for as long as s stays the same.

    A transition that was cut short says nothing, and is left out.
    """
    model = function.model
    onward, leaving = 0.0, model.tries[state, action]
    edge = model.first_outcome[state, action]
    while edge != NONE:
        target, count = model.edges[edge, TARGET], model.counts[edge]
        if target == state:
            leaving -= count * function.discounts[edge]
        elif target == CUT_SHORT:
            leaving -= count
        else:
            onward += count * function.discounts[edge] * function.values[target]
        edge = model.edges[edge, NEXT_OUTCOME]
    return float(onward / leaving) if onward > 0 else 0.0


@kernel
def one_step_value(function: ValueFunction, state: int, action: int) -> float:
    """Return Q(s, a) for one try: an action that has changed nothing costs only its step."""
    model = function.model
    total = seen = 0.0
    edge = model.first_outcome[state, action]
    while edge != NONE:
        target, count = model.edges[edge, TARGET], model.counts[edge]
        seen += count * (target != CUT_SHORT)
        total += count * function.discounts[edge] * function.values[target]
        edge = model.edges[edge, NEXT_OUTCOME]
    return total / seen if seen else 0.0


@kernel
def cost_of_value(function: ValueFunction, value: float) -> float:
    return -function.scale.horizon * math.log(value) if value > 0 else math.inf


@kernel
def reprice(function: ValueFunction, edge: int) -> None:
    """Take in an edge's latest counts, at the next `sweep`."""
    model, scale = function.model, function.scale
    source, cost = model.edges[edge, SOURCE], cost_of(scale, penalty_of(model, edge, scale.unit)[0])
    if model.edges[edge, TARGET] > CUT_SHORT:
        cost += function.side_effect_costs[model.schemas[source]] * chance_of_new_atoms(model, edge)
    function.discounts[edge] = math.exp(-cost / scale.horizon)
    enqueue(function, source)


@kernel(forceinline=True)
def enqueue(function: ValueFunction, state: int) -> None:
    if function.queued[state]:
        return
    function.queued[state], function.next_in_queue[state] = True, NONE
    if function.first_in_queue == NONE:
        function.first_in_queue = state
    else:
        function.next_in_queue[function.last_in_queue] = state
    function.last_in_queue = state


@kernel
def sweep(function: ValueFunction, budget: int) -> int:
    """Back up at most `budget` states. Return what is left of the budget."""
    model, tolerance = function.model, function.tolerance / function.scale.horizon
    while function.first_in_queue != NONE and budget > 0:
        budget -= 1
        state, value = function.first_in_queue, 0.0
        function.first_in_queue, function.queued[state] = function.next_in_queue[state], False
        for action in range(model.tries.shape[1]):
            value = max(value, action_value(function, state, action))
        if abs(value - function.values[state]) > tolerance * value:
            function.values[state] = value
            edge = model.first_arrival[state]
            while edge != NONE:
                if model.edges[edge, SOURCE] != state:
                    enqueue(function, model.edges[edge, SOURCE])
                edge = model.edges[edge, NEXT_ARRIVAL]
    return budget


@kernel
def solve(function: ValueFunction) -> None:
    """Work every value out afresh from V = 0, since a value that must fall does so only slowly."""
    model = function.model
    for state in range(CUT_SHORT, model.states.count):
        function.values[state] = 0.0
    for edge in range(model.edge_count):
        reprice(function, edge)
    sweep(function, 1 << 62)
