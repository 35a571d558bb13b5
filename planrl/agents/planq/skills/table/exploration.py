"""Exploration: head for the try that gains most, allowing for the way there and its risk.

An untried action gains 1, the most there is, and `information` values the others. Optimistic values
that were kept for every state would fall slowly, loop by loop, after each try. So the gains are
spread afresh when needed, and only over a ball of states around the present one. With g a try's
gain, d a discount that suits the ball, and k the constant `gain_decay`, a state is worth

    W(s) = max_a max(d E[W(s')], g(s, a) + k d E[W(s')]).

The first term travels, and the second tries. It counts the tries that follow, so a safe try that
can be repeated is preferred to a slightly better one that is likely to end the episode.
"""

from planrl.agents.planq.constants import Constants
from planrl.agents.planq.skills.table.information import Information, weigh_actions
from planrl.agents.planq.skills.table.transition_model import (
    ACTION,
    CUT_SHORT,
    NEXT_OUTCOME,
    NONE,
    SOURCE,
    TARGET,
    has_varied,
    penalty_of,
)
from planrl.agents.planq.skills.table.values import ValueFunction
from planrl.jit import Bools, Floats, FloatTable, Ints, Struct, UInts, kernel, resized
from planrl.jit.rng import integer

# In a large table with no untried action, so many states are weighed first, and more only if they
# hold nothing worth trying.
_NEAR = 256
FRUITLESS_CHARGE = 16
"""A search that finds nothing is charged this many times over, since the next will not either."""


class Explorer(Struct):
    """Keeps what each search found until its schema's version changes, so that few steps search."""

    function: ValueFunction
    information: Information
    constants: Constants
    versions: Ints  # by schema: the learner raises it when a search may be out of date
    credits: Ints  # by schema: pairs of state and action that searches may still look at
    seeks_untried: bool  # whether the latest search, or choice, has found an untried action
    searched_in: Ints  # by state: a version
    actions: Ints  # by state: the action that leads to the largest gain, or NONE
    # By edge: whether the plan dropped the running operator after it. No journey can go on there.
    interrupts: Bools

    # Scratch.
    work: int  # the pairs that the present search has looked at
    ball: Ints  # the states near the start of a search
    gains: Floats  # by state; 0 outside a search
    arrivals: Ints  # by state: the edge by which it joined the ball
    try_gains: FloatTable  # by state and action

    def resize(self, capacity: int) -> None:
        for name in ("searched_in", "actions", "ball", "gains", "arrivals", "try_gains"):
            setattr(self, name, resized(getattr(self, name), capacity))
        self.information.resize(capacity)

    def clear(self) -> None:
        self.searched_in[:], self.interrupts[:], self.information.visits[:] = 0, False, 1.0


@kernel(forceinline=True)
def exploring_action(explorer: Explorer, state: int, rng: UInts) -> int:
    """Return an action to try or one on the way to it, or NONE if nothing is worth trying."""
    schema = explorer.function.model.schemas[state]
    if explorer.searched_in[state] != explorer.versions[schema]:
        action = _untried_action(explorer, state, rng)
        explorer.seeks_untried = action != NONE
        if action != NONE or explorer.credits[schema] < 0:
            return action
        explorer.work = 0
        size = _gather_ball(explorer, state, rng)
        near = size if explorer.seeks_untried else min(_NEAR, size)
        while near:
            _head_for_gains(explorer, explorer.ball[:near], near == size, rng)
            near = min(4 * near, size) if near < size and explorer.actions[state] == NONE else 0
        charge = FRUITLESS_CHARGE if explorer.actions[state] == NONE else 1
        explorer.credits[schema] -= charge * explorer.work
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
def outdate_searches(explorer: Explorer) -> None:
    for schema in range(len(explorer.versions)):
        explorer.versions[schema] += 1


@kernel
def _head_for_untried(explorer: Explorer, start: int, goal: int, rng: UInts) -> bool:
    """Take the ball's way to a state with an untried action, if it is more likely than not to work.

    No other try could gain as much then, so none need be weighed.
    """
    model, chance, state = explorer.function.model, 1.0, goal
    while state != start:
        edge = explorer.arrivals[state]
        state = model.edges[edge, SOURCE]
        chance *= model.counts[edge] / model.tries[state, model.edges[edge, ACTION]]
    if chance <= 0.5:
        return False
    state, action = goal, _untried_action(explorer, goal, rng)
    while True:
        explorer.actions[state] = action
        explorer.searched_in[state] = explorer.versions[model.schemas[start]]
        if state == start:
            return True
        edge = explorer.arrivals[state]
        state, action = model.edges[edge, SOURCE], model.edges[edge, ACTION]


@kernel
def _head_for_gains(explorer: Explorer, ball: Ints, is_whole: bool, rng: UInts) -> None:
    """Work out the exploring action of every state in the ball."""
    function, gains, start = explorer.function, explorer.gains, ball[0]
    version = explorer.versions[function.model.schemas[start]]
    chance, mean_tries = _randomness_of(explorer, ball)
    least_gain = explorer.constants.least_gain / mean_tries**1.5 / function.scale.horizon
    least_gain, any_gain = least_gain * function.values[start], False
    for state in ball:
        # With no way known from the start, any state may be the one that matters.
        visits = explorer.information.visits[state] if function.values[start] > 0 else 1.0
        _weigh_tries(explorer, state, chance, visits, least_gain, rng)
        # Whether a way is known changes what is worth trying, so such states search for themselves.
        alike = (function.values[state] > 0) == (function.values[start] > 0)
        explorer.searched_in[state] = version if alike else 0
        any_gain |= gains[state] > 0
    explorer.work += len(ball) * function.model.tries.shape[1]
    if any_gain:
        _spread_gains(explorer, ball)
    for state in ball:
        if not gains[state] > least_gain:
            explorer.actions[state] = NONE
            explorer.searched_in[state] *= is_whole
        gains[state] = 0.0


@kernel
def _gather_ball(explorer: Explorer, start: int, rng: UInts) -> int:
    """List states breadth first, twice as many as it takes to reach an untried action.

    Waiting for a fluke is no way to travel, so outcomes far rarer than the likeliest are left out.
    Return how many, or 0 if the way to that action has been taken.
    """
    model, ball, listed = explorer.function.model, explorer.ball, explorer.gains
    ball[0], listed[start] = start, 1.0
    head, tail, size = 0, 1, explorer.constants.most_work
    while head < min(tail, size):
        state = ball[head]
        head += 1
        for action, edge in enumerate(model.first_outcome[state]):
            if edge == NONE and not explorer.seeks_untried:
                is_settled = _head_for_untried(explorer, start, state, rng)
                size, explorer.seeks_untried = 0 if is_settled else min(size, 2 * head), True
            while edge != NONE:
                target = model.edges[edge, TARGET]
                likely = model.counts[edge] ** 2 >= model.tries[state, action] / 4
                if (
                    likely
                    and not explorer.interrupts[edge]
                    and target > CUT_SHORT
                    and not listed[target]
                ):
                    ball[tail], listed[target], explorer.arrivals[target] = target, 1.0, edge
                    tail += 1
                edge = model.edges[edge, NEXT_OUTCOME]
    for state in ball[:tail]:
        listed[state] = 0.0
    explorer.work += head * model.tries.shape[1]
    return head if size else 0


@kernel
def _randomness_of(explorer: Explorer, ball: Ints) -> tuple[float, float]:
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
def _weigh_tries(
    explorer: Explorer, state: int, chance: float, visits: float, least_gain: float, rng: UInts
) -> None:
    """Note what a try of each action gains, where that is worth having, and choose the largest."""
    chosen = _untried_action(explorer, state, rng)
    has_untried = chosen != NONE
    if not has_untried:
        weigh_actions(explorer.information, state, chance)
    most = 1.0 * has_untried
    for action, gain_per_visit in enumerate(explorer.information.gains):
        gain = 0.0 if has_untried else gain_per_visit * visits
        explorer.try_gains[state, action] = gain = gain if gain > least_gain else 0.0
        if gain > most:
            most, chosen = gain, action
    explorer.gains[state], explorer.actions[state] = most, chosen


@kernel
def _spread_gains(explorer: Explorer, ball: Ints) -> None:
    """Let each state head for a larger gain than its own, by value iteration over the ball.

    The discount suits the ball's size, so that no gain in it is too far to count.
    """
    model, gains = explorer.function.model, explorer.gains
    discount, changing = 1.0 - 1.0 / (len(ball) + 1), True
    while changing:
        before = gains[ball[0]]
        explorer.work += len(ball) * model.tries.shape[1]
        for index in range(len(ball) - 1, -1, -1):
            state = ball[index]
            for action, tries in enumerate(model.tries[state]):
                gain = _gain_by(explorer, state, action, discount) if tries else 0.0
                if gain > gains[state]:
                    gains[state], explorer.actions[state] = gain, action
        changing = gains[ball[0]] * discount > before


@kernel(forceinline=True)
def _gain_by(explorer: Explorer, state: int, action: int, discount: float) -> float:
    """Return W by one action, as if it were repeated for as long as the state stays the same."""
    model, decay = explorer.function.model, explorer.constants.gain_decay
    onward, staying, tries = 0.0, 0.0, model.tries[state, action]
    edge = model.first_outcome[state, action]
    while edge != NONE:
        target, weight = model.edges[edge, TARGET], discount * model.counts[edge]
        if target == state:
            staying += weight
        elif not explorer.interrupts[edge]:
            onward += weight * explorer.gains[target]
        edge = model.edges[edge, NEXT_OUTCOME]
    trying = explorer.try_gains[state, action] * tries + decay * onward
    return float(max(onward / (tries - staying), trying / (tries - decay * staying)))
