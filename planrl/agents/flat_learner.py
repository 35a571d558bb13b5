"""The compiled side of `QLearning` and `Sarsa`: what both keep, and the loops that act greedily."""

from collections.abc import Callable
from typing import Annotated, Any, Self

import numpy as np

from planrl.agents.centring import Centring, baseline_value
from planrl.agents.choice import UNTRIED, ActionQuery
from planrl.agents.discount import Discount
from planrl.domains.masks import Mask, take_row
from planrl.domains.simulator import Simulator, continue_playing, step
from planrl.jit import COMPILED, Floats, FloatTable, Ints, Struct, UInts, isolated, kernel


class FlatLearner(Struct):
    """A subclass adds its weights, and sets `act` to a kernel of its own.

    act(learner, observation, mask) returns the greedy action, and leaves each action's value in
    `values`: minus infinity if it is forbidden, and `UNTRIED` if it has not been tried.
    """

    act: Annotated[Callable[[Self, Floats, Mask], int], COMPILED]
    values: Floats  # scratch, by action
    centring: Centring
    discount: Discount
    holds_actions: bool  # whether a random action is repeated for a random number of steps
    steps_to_hold: int
    learned_mask: Mask  # scratch: the actions that are seldom forbidden, where no mask is given
    tie_rng: UInts  # scratch

    def __init__(self, values: Floats, **fields: Any) -> None:
        scratch = {"learned_mask": Mask(len(values)), "tie_rng": isolated(1, np.uint64)}
        super().__init__(values=values, **scratch, **fields)


@kernel
def answer(learner: FlatLearner, query: ActionQuery) -> int:
    """Return the greedy action for one observation."""
    return learner.act(learner, query.row, query.mask)


@kernel
def answer_all(
    learner: FlatLearner, rows: FloatTable, masks: FloatTable, mask: Mask, actions: Ints
) -> None:
    """Write the greedy action for each row of observations, under the same row of `masks`."""
    for number in range(len(rows)):
        take_row(mask, masks, number)
        actions[number] = learner.act(learner, rows[number], mask)


@kernel
def true_values(learner: FlatLearner, gamma: float, initial_value: float, out: Floats) -> None:
    """Write the values that `act` has left, as `FlatAgent.values` gives them to the user."""
    baseline, any_is_tried = baseline_value(learner.centring, gamma), False
    for value in learner.values:
        any_is_tried |= value > UNTRIED
    for action, value in enumerate(learner.values):
        if value == UNTRIED:
            out[action] = -np.inf if any_is_tried else initial_value
        else:
            out[action] = value + baseline


@kernel
def play(learner: FlatLearner, simulator: Simulator, steps: int) -> None:
    """Act greedily for up to `steps` steps."""
    for _ in range(steps):
        if not continue_playing(simulator):
            return
        step(simulator, learner.act(learner, simulator.state, simulator.mask))
