"""What one more try of an action is worth: the value of information (Dearden et al. 1999).

Take Q(s, a) to be off by a Laplace error of scale

    sigma^2 = Var[the outcome's value] / n + (p * (1 - Q))^2,        p = eta / (n + eta).

The first term is the chance that has been seen. The second is what has not: eta further tries that
succeed at once, where eta is the share of retried actions nearby that have shown chance, plus a
prior. With the gap to the best other action, knowing Q would gain sigma * exp(-gap / sigma) at each
visit to s. That tail is too thin for an action that only seems to do nothing, so the prior's chance
of a shortcut is added whatever the gap. Knowing takes about n more tries, so one try gains

    visits(s) * (sigma * exp(-gap / sigma) + prior / n * (1 - V(s))) / n.

The count n is rounded down to a power of two, so a choice holds until a count has doubled (as in
UCRL2; Jaksch, Ortner and Auer 2010). Under a coarse view, that keeps an action up for long enough
to get somewhere.
"""

import math

import numpy as np

from planrl.agents.planq.skills.table.transition_model import (
    CUT_SHORT,
    NEXT_OUTCOME,
    NONE,
    TARGET,
    penalty_of,
)
from planrl.agents.planq.skills.table.values import ValueFunction, one_step_value
from planrl.jit import Floats, Struct, kernel, resized


class Information(Struct):
    function: ValueFunction
    prior: float  # the part of eta that is there even where nothing has shown chance
    visits: Floats  # by state: how often an attempt is expected to pass; 1 until that is worked out
    flow: Floats  # scratch, by state
    # Scratch, by action.
    values: Floats
    odds: Floats  # exp(-gap / sigma): roughly, the chance that the order of the actions is wrong
    gains: Floats

    def __init__(self, function: ValueFunction, action_count: int, prior: float) -> None:
        super().__init__(function=function, prior=prior)
        self.values, self.odds, self.gains = np.zeros((3, action_count))

    def resize(self, capacity: int) -> None:
        self.visits, self.flow = resized(self.visits, capacity, 1.0), resized(self.flow, capacity)


@kernel
def weigh_actions(information: Information, state: int, chance: float) -> float:
    """Fill in the values, odds and gains of a state's tried actions. Return the best value."""
    function, values = information.function, information.values
    best = runner_up = 0.0
    for action in range(len(values)):
        values[action] = value = one_step_value(function, state, action)
        best, runner_up = max(best, value), max(runner_up, min(best, value))
    for action, tries in enumerate(function.model.tries[state]):
        held, value = 1.0, values[action]
        while 2 * held <= tries:
            held *= 2
        error = _standard_error(function, state, action, value, chance + information.prior, held)
        odds = math.exp((value - best if value < best else runner_up - best) / error)
        information.odds[action] = odds
        information.gains[action] = (error * odds + information.prior * (1.0 - best) / held) / held
    return best


@kernel
def _standard_error(
    function: ValueFunction, state: int, action: int, value: float, eta: float, held: float
) -> float:
    model, scale = function.model, function.scale
    seen, squares = 0.0, 0.0
    edge = model.first_outcome[state, action]
    while edge != NONE:
        target, count = model.edges[edge, TARGET], model.counts[edge]
        if target != CUT_SHORT:
            onward = function.discounts[edge] * function.values[target]
            noise = penalty_of(model, edge, 0.0)[1] * (onward / scale.unit / scale.horizon) ** 2
            seen, squares = seen + count, squares + count * ((onward - value) ** 2 + noise)
        edge = model.edges[edge, NEXT_OUTCOME]
    unseen = (eta / (held + eta) if seen else 1 / held) * (1.0 - value)
    return math.sqrt(squares / max(seen, 1.0) / held + unseen**2)


@kernel
def estimate_visits(information: Information, entries: Floats) -> None:
    """Follow the attempts from their entries, taking each action by its odds of being the best."""
    model, visits, flow = information.function.model, information.visits, information.flow
    states, total = range(CUT_SHORT + 1, model.states.count), 1.0
    for state in states:
        total += entries[state]
    for state in states:
        visits[state], flow[state] = 0.0, entries[state] / total
    # A sweep moves the flow one step or more, so this many reach the end of any sound attempt.
    for _ in range(int(information.function.scale.steps_horizon)):
        moved = 0.0
        for state in states:
            mass = flow[state]
            if mass > information.function.tolerance * visits[state]:
                visits[state], flow[state], moved = visits[state] + mass, 0.0, moved + mass
                _pass_on(information, state, mass)
        if moved == 0:
            break


@kernel
def _pass_on(information: Information, state: int, mass: float) -> None:
    model, odds = information.function.model, information.odds
    best, total = weigh_actions(information, state, 0.0), 0.0
    for action, value in enumerate(information.values):
        odds[action] = 1.0 if value == best else odds[action]
        total += odds[action]
    for action, edge in enumerate(model.first_outcome[state]):
        while edge != NONE:
            share = odds[action] / total * model.counts[edge] / model.tries[state, action]
            information.flow[model.edges[edge, TARGET]] += mass * share
            edge = model.edges[edge, NEXT_OUTCOME]
