"""Explores what the table cannot tell apart, once the table has nothing left to try.

A variable is kept only after it has made a difference, and a lever makes none until the door is
tried with the lever pulled. So the scout tries every action in a finer graph, whose states add the
variables that actions control. Then it tries each again under every value of the other variables,
one variable at a time. It needs no values or chances, and remembers only where each try last led.
"""

from collections.abc import Callable

import numpy as np

from planrl.agents.keys import KeyIndex, find, insert
from planrl.agents.planq.skills.table.exploration import FRUITLESS_CHARGE
from planrl.agents.planq.skills.table.transition_model import NONE
from planrl.jit import Ints, IntTable, Struct, UInts, kernel, resized
from planrl.jit.rng import integer

MOST_STATES = 1 << 16


class Scout(Struct):
    states: KeyIndex
    tried: IntTable  # by state and action: the bits of the probes under which it was tried
    following: IntTable  # by state and action: the state to which it last led, or NONE
    route: Ints  # the tries still to make, as state * actions + action, the next one last
    route_length: int
    credit: int  # pairs of state and action that searches may still look at
    most_states: int
    grow: Callable[[], None]

    # Scratch.
    queue: Ints
    arrivals: Ints  # by state: the try by which a search came; NONE outside one

    def __init__(self, action_count: int) -> None:
        super().__init__(states=KeyIndex(), most_states=MOST_STATES, grow=self._grow)
        self.tried = self.following = np.zeros((0, action_count), np.int64)

    def resize(self, capacity: int) -> None:
        self.tried, self.following = (
            resized(self.tried, capacity),
            resized(self.following, capacity, NONE),
        )
        self.route, self.queue = resized(self.route, capacity), resized(self.queue, capacity)
        self.arrivals = resized(self.arrivals, capacity, NONE)
        self.states.resize(capacity)

    def start_over(self) -> None:
        """Try every action once more, since in a random world one try may have been unlucky."""
        self.tried[:] &= ~1

    def _grow(self) -> None:
        self.resize(max(256, 2 * len(self.tried)))


@kernel
def scouted_state(scout: Scout, key: int) -> int:
    """Return the slot of a state, adding it if it is new; or NONE if the scout is full."""
    state = find(scout.states, key)
    if state >= 0 or scout.states.count >= scout.most_states:
        return state
    if scout.states.count == len(scout.states.keys):
        scout.grow()
    return insert(scout.states, key)


@kernel
def note_try(scout: Scout, state: int, probes: int, action: int, target: int) -> None:
    if state != NONE:
        scout.tried[state, action] |= probes
        scout.following[state, action] = target


@kernel
def scouting_action(scout: Scout, state: int, probes: int, rng: UInts) -> int:
    """Return an action to try or one on the way to it, or NONE."""
    if state == NONE:
        return NONE
    actions = scout.tried.shape[1]
    if scout.route_length == 0 or scout.route[scout.route_length - 1] // actions != state:
        scout.route_length = 0
        if scout.credit >= 0:
            _lay_route(scout, state, probes, rng)
    if scout.route_length == 0:
        return NONE
    scout.route_length -= 1
    return int(scout.route[scout.route_length] % actions)


@kernel
def _lay_route(scout: Scout, start: int, probes: int, rng: UInts) -> None:
    """Head for the nearest action that is untried, or else untried under one of these probes."""
    queue, arrivals, actions = scout.queue, scout.arrivals, scout.tried.shape[1]
    queue[0], arrivals[start] = start, 0
    head, tail, goal, is_untried, offset = 0, 1, NONE, False, integer(rng, actions)
    while head < tail and not is_untried:
        state, head = queue[head], head + 1
        for turn in range(actions):
            action = (turn + offset) % actions
            tried, target = scout.tried[state, action], scout.following[state, action]
            if not is_untried and (not tried & 1 or (goal == NONE and probes & ~tried)):
                goal, is_untried = state * actions + action, not tried & 1
            if target != NONE and arrivals[target] == NONE:
                queue[tail], arrivals[target], tail = target, state * actions + action, tail + 1
    scout.credit -= head * actions * (FRUITLESS_CHARGE if goal == NONE else 1)
    while goal != NONE:
        scout.route[scout.route_length] = goal
        scout.route_length += 1
        goal = NONE if goal // actions == start else arrivals[goal // actions]
    for index in range(tail):
        arrivals[queue[index]] = NONE
