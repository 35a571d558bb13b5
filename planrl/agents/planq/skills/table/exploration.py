"""Exploration: head for the try that gains most, allowing for the way there and its risk.

An untried action gains 1, the most there is, and `information` values the others. Optimistic values
that were kept for every state would fall slowly, loop by loop, after each try. So the gains are
spread afresh when needed, and only over a ball of states around the present one.
"""

from planrl.agents.planq.constants import Constants
from planrl.agents.planq.skills.table.information import Information, weigh_actions
from planrl.agents.planq.skills.table.transition_model import (
    CUT_SHORT,
    NEXT_OUTCOME,
    NONE,
    TARGET,
    has_varied,
    penalty_of,
)
from planrl.agents.planq.skills.table.values import ValueFunction
from planrl.jit import Bools, Floats, Ints, Struct, UInts, grown, kernel
from planrl.jit.rng import integer


class Explorer(Struct):
    """Keeps what searches found for as long as `version` stays, so that few steps search."""

    function: ValueFunction
    information: Information
    constants: Constants
    version: int  # the learner raises it when a search may be out of date
    credit: int  # pairs of state and action that searches may still look at
    searched_in: Ints  # by state: a version
    actions: Ints  # by state: the action that leads to the largest gain, or NONE
    # By edge: whether the plan dropped the running operator after it. No journey can go on there.
    interrupts: Bools

    # Scratch.
    ball: Ints  # the states near the start of a search
    gains: Floats  # by state; 0 outside a search

    def resize(self, capacity: int) -> None:
        for name in ("searched_in", "actions", "ball", "gains"):
            setattr(self, name, grown(getattr(self, name), capacity))
        self.information.resize(capacity)


@kernel(forceinline=True)
def exploring_action(explorer: Explorer, state: int, rng: UInts) -> int:
    """Return an action to try or one on the way to it, or NONE if nothing is worth trying."""
    if explorer.searched_in[state] != explorer.version:
        action = _untried_action(explorer, state, rng)
        if action != NONE or explorer.credit < 0:
            return action
        _search(explorer, state, rng)
    return int(explorer.actions[state])


@kernel
def _untried_action(explorer: Explorer, state: int, rng: UInts) -> int:
    chosen, untried = NONE, 0
    for action, tries in enumerate(explorer.function.model.tries[state]):
        untried += tries == 0
        if tries == 0 and integer(rng, untried) == 0:
            chosen = action
    return chosen


@kernel
def _search(explorer: Explorer, start: int, rng: UInts) -> None:
    """Work out the exploring action of every state near `start`."""
    function, gains = explorer.function, explorer.gains
    ball = explorer.ball[: _gather_ball(explorer, start)]
    chance, mean_tries = _chance_in(explorer, ball)
    least_gain = explorer.constants.least_gain / mean_tries**1.5 / function.scale.horizon
    least_gain, any_gain = least_gain * function.values[start], False
    for state in ball:
        gain, action = _best_try(explorer, state, chance, rng)
        # With no way known from the start, any state may be the one that matters.
        if gain < 1.0 and function.values[start] > 0:
            gain *= explorer.information.visits[state]
        worthwhile = gain > least_gain
        gains[state], explorer.actions[state] = (gain, action) if worthwhile else (0.0, NONE)
        # Whether a way is known changes what is worth trying, so such states search for themselves.
        alike = (function.values[state] > 0) == (function.values[start] > 0)
        explorer.searched_in[state] = explorer.version if alike else 0
        any_gain |= worthwhile
    explorer.credit -= len(ball) * function.model.tries.shape[1]
    if any_gain:
        _spread_gains(explorer, ball)
    for state in ball:
        if not gains[state] > least_gain:
            explorer.actions[state] = NONE
        gains[state] = 0.0


@kernel
def _gather_ball(explorer: Explorer, start: int) -> int:
    """List states breadth first, twice as many as it takes to reach an untried action.

    Waiting for a fluke is no way to travel, so outcomes far rarer than the likeliest are left out.
    """
    model, ball, listed = explorer.function.model, explorer.ball, explorer.gains
    ball[0], listed[start] = start, 1.0
    head, tail, size = 0, 1, explorer.constants.most_work
    while head < min(tail, size):
        state = ball[head]
        head += 1
        for action, edge in enumerate(model.first_outcome[state]):
            if edge == NONE:
                size = min(size, 2 * head)
            while edge != NONE:
                target = model.edges[edge, TARGET]
                likely = model.counts[edge] ** 2 >= model.tries[state, action] / 4
                if (
                    likely
                    and not explorer.interrupts[edge]
                    and target > CUT_SHORT
                    and not listed[target]
                ):
                    ball[tail], listed[target] = target, 1.0
                    tail += 1
                edge = model.edges[edge, NEXT_OUTCOME]
    for state in ball[:tail]:
        listed[state] = 0.0
    return head


@kernel
def _chance_in(explorer: Explorer, ball: Ints) -> tuple[float, float]:
    """Return the share of retried actions whose outcome has varied, and the mean tries."""
    model = explorer.function.model
    retried = varied = total = 0.0
    for state in ball:
        for action, tries in enumerate(model.tries[state]):
            total += tries
            if tries > 1:
                retried += 1.0
                noisy = penalty_of(model, model.first_outcome[state, action], 0.0)[1] > 0
                varied += noisy or has_varied(model, state, action)
    return varied / max(retried, 1.0), max(total / (len(ball) * model.tries.shape[1]), 1.0)


@kernel
def _best_try(explorer: Explorer, state: int, chance: float, rng: UInts) -> tuple[float, int]:
    """Return the largest gain among a state's actions, and that action."""
    untried = _untried_action(explorer, state, rng)
    if untried != NONE:
        return 1.0, untried
    weigh_actions(explorer.information, state, chance)
    most, chosen = 0.0, NONE
    for action, gain in enumerate(explorer.information.gains):
        if gain > most:
            most, chosen = gain, action
    return most, chosen


@kernel
def _spread_gains(explorer: Explorer, ball: Ints) -> None:
    """Let each state head for a larger gain than its own, by value iteration over the ball.

    The discount suits the ball's size, so that no gain in it is too far to count.
    """
    model, gains = explorer.function.model, explorer.gains
    discount, changing = 1.0 - 1.0 / (len(ball) + 1), True
    while changing:
        before = gains[ball[0]]
        explorer.credit -= len(ball) * model.tries.shape[1]
        for index in range(len(ball) - 1, -1, -1):
            state = ball[index]
            for action, edge in enumerate(model.first_outcome[state]):
                onward, leaving = 0.0, model.tries[state, action]
                while edge != NONE:
                    target, weight = model.edges[edge, TARGET], discount * model.counts[edge]
                    if target == state:
                        leaving -= weight
                    elif not explorer.interrupts[edge]:
                        onward += weight * gains[target]
                    edge = model.edges[edge, NEXT_OUTCOME]
                if onward > gains[state] * leaving:
                    gains[state], explorer.actions[state] = onward / leaving, action
        changing = gains[ball[0]] * discount > before
