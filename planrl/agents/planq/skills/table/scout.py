"""Walks to the nearest action that is untried, by where each action usually leads.

Optimistic values would get there too, but would have to be solved again after every try.
"""

from collections.abc import Callable

import numpy as np

from planrl.agents.archive import Arrays, NamedArrays
from planrl.agents.keys import KeyIndex, find, insert
from planrl.agents.planq.declared import DeclaredStruct, Field
from planrl.agents.planq.skills.table.indices import index_of
from planrl.jit import Bools, Floats, Ints, IntTable, UInts, kernel
from planrl.jit.rng import integer

NONE = -1
# Each step lets the searches look at so many pairs, so that no table makes steps slow.
_PAIRS_PER_STEP, _MOST_CREDIT = 128, 1 << 19
# A search that finds nothing is charged this many times over, since the next will not either.
_FRUITLESS_CHARGE = 16
# Every action can soon be tried in every state if there are at most so many pairs for each step.
_MOST_PAIRS_PER_STEP = 4


def can_be_covered(states: int, actions: int, steps: float) -> bool:
    """Tell whether the states that so many steps have met are few enough to try everything in."""
    return states * actions <= _MOST_PAIRS_PER_STEP * steps


class Scout(DeclaredStruct):
    """A pair is state * actions + action."""

    states: KeyIndex
    tried: IntTable  # the probes under which each action was tried, as bits; any try sets bit 0
    following: IntTable  # the state to which it led, or NONE
    is_exhausted: Bools  # whether no untried action could be reached from a state, by a search
    route: Ints  # the pairs still to take, the next one last
    route_length: int
    credit: int
    grow: Callable[[], None]

    # Scratch.
    queue: Ints
    arrivals: Ints  # the pair by which a search came to a state; NONE outside one

    FIELDS = {  # noqa: RUF012
        "tried": Field("states", "actions"),
        "following": Field("states", "actions", NONE, least=NONE, below="states"),
        "is_exhausted": Field("states"),
        "route": Field("states", least=0, below="pairs"),
        "route_length": Field(least=0, below="places"),
        "credit": Field(),
        "queue": Field("states", is_saved=False),
        "arrivals": Field("states", fill=NONE, is_saved=False),
    }

    def __init__(self, keys: Ints, actions: int) -> None:
        super().__init__(states=index_of(keys, 64), grow=self._grow, credit=_MOST_CREDIT // 16)
        self.allocate({"states": len(self.states.keys), "actions": actions})

    def note_tries(self, pairs: Ints, targets: Ints, counts: Floats, probes: Ints | int) -> None:
        """Take in past steps. Each action is taken to lead where it most often has."""
        np.bitwise_or.at(self.tried.ravel(), pairs, probes)
        order = np.argsort(counts, kind="stable")
        self.following.ravel()[pairs[order]] = targets[order]

    def saved(self) -> NamedArrays:
        count = self.states.count
        return {"keys": self.states.keys[:count], **self.state_dict({"states": count})}

    @classmethod
    def load(cls, saved: Arrays, actions: int) -> "Scout":
        keys = saved.take("keys", np.int64, (None,)).copy()
        scout = cls(keys, actions)
        sizes = {"states": len(keys), "pairs": len(keys) * actions, "places": len(keys) + 1}
        scout.load_state_dict(saved, sizes)
        return scout

    def _grow(self) -> None:
        self.resize("states", 2 * len(self.tried))
        self.states.resize(len(self.tried))


@kernel
def slot_of(scout: Scout, key: int) -> int:
    """Return the slot of a state, adding it if it is new."""
    state = find(scout.states, key)
    if state >= 0:
        return state
    if scout.states.count == len(scout.states.keys):
        scout.grow()
    return insert(scout.states, key)


@kernel(forceinline=True)
def note_try(scout: Scout, state: int, probes: int, action: int, target: int) -> None:
    scout.tried[state, action] |= probes
    scout.following[state, action] = target


@kernel
def scouting_action(scout: Scout, state: int, probes: int, rng: UInts) -> int:
    """Return an action to try or one on the way to it, or NONE."""
    actions = scout.tried.shape[1]
    scout.credit = min(scout.credit + _PAIRS_PER_STEP, _MOST_CREDIT)
    if scout.route_length == 0 or scout.route[scout.route_length - 1] // actions != state:
        scout.route_length = 0
        if not scout.is_exhausted[state]:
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
    head, tail = 0, 1
    goal, is_untried = NONE, False
    offset = integer(rng, actions)
    while head < tail and not is_untried and (head == 0 or scout.credit >= 0):
        state = queue[head]
        head += 1
        for turn in range(actions):
            action = (turn + offset) % actions
            pair = state * actions + action
            tried, target = scout.tried[state, action], scout.following[state, action]
            if not is_untried and (not tried & 1 or (goal == NONE and probes & ~tried)):
                goal, is_untried = pair, not tried & 1
            if target != NONE and arrivals[target] == NONE:
                queue[tail], arrivals[target] = target, pair
                tail += 1
    if head > 1:
        scout.credit -= head * actions * (_FRUITLESS_CHARGE if goal == NONE and probes > 1 else 1)
    if goal == NONE and probes == 1 and head == tail:
        for index in range(tail):
            scout.is_exhausted[queue[index]] = True
    while goal != NONE:
        scout.route[scout.route_length] = goal
        scout.route_length += 1
        goal = NONE if goal // actions == start else arrivals[goal // actions]
    for index in range(tail):
        arrivals[queue[index]] = NONE
