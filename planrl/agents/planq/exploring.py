"""Optimistic exploration: go to the nearest action that has not been tried enough, and try it.

This is R-max (Brafman and Tennenholtz 2002). Its optimistic values would fall slowly, loop by loop,
each time an action became known. So they are made afresh when needed, and only nearby: a
breadth-first search finds a ball of states that holds such an action, and value iteration over the
ball gives U, the discounted chance of reaching one.
"""

import math

import numpy as np

from planrl.agents.planq.experience import (
    ACTION,
    NEXT_OUTCOME,
    NONE,
    SOURCE,
    SUCCESS,
    TARGET,
    Experience,
)
from planrl.agents.planq.sweeping import Values, best_value, expected_steps, greedy_action
from planrl.jit import Ints, IntTable, Struct, UInts, grown, kernel
from planrl.jit.rng import integer

# Columns of `marks`, by state.
_REACHED_IN, _BARREN_IN, _BARREN_BAR = range(3)

# A search takes no edge less likely than this: waiting for a fluke is no way to travel.
_LEAST_CHANCE = 0.2
# Value iteration stops when the start's value rises by less than this share, or at a limit.
_SETTLED, _MOST_SWEEPS = 0.005, 100


class Explorer(Struct):
    """Remembers the latest ball, and where a search found nothing, so that few steps search."""

    experience: Experience
    promise: Values  # U, which is 0 outside the ball
    ball: Ints
    ball_size: int
    destination: int  # the nearest state in it that wanted tries
    steps_allowed: float  # before the way there is worked out again
    marks: IntTable
    searches: int
    credit: int  # states that searches may still visit
    first_bar: int

    def __init__(self, values: Values) -> None:
        promise = Values(experience=values.experience, gamma=values.gamma, scores=values.scores)
        super().__init__(experience=values.experience, promise=promise, marks=np.zeros((0, 3)))

    def resize(self, capacity: int) -> None:
        self.marks, self.ball = grown(self.marks, capacity), grown(self.ball, capacity)
        self.promise.values = grown(self.promise.values, capacity)


@kernel
def enough_tries(experience: Experience, schema: int) -> int:
    """Return how often an action must be tried to count as known.

    It follows the mean number of tries, and so not the task's size. Where chance has shown itself,
    a third of the steps go to checking actions again, and later ever fewer. Elsewhere far fewer do.
    """
    mean = experience.total_tries / max(1, experience.tried_pairs)
    if experience.uncertain[schema]:
        return 1 + int(min(mean / 3.0, math.sqrt(2.0 * mean)))
    return 1 + int(math.sqrt(mean / 16.0))


@kernel
def _wants_tries(experience: Experience, state: int, enough: int) -> bool:
    for tries in experience.tries[state]:
        if tries < enough:
            return True
    return False


@kernel
def exploring_action(explorer: Explorer, state: int, to_beat: float, rng: UInts) -> int:
    """Return an action to try or one on the way to it, if that would be worth more than `to_beat`
    were the try to succeed at once. Otherwise return NONE.

    The bar rises by doubling, so that checks near home cannot crowd out a first try further on.
    """
    experience, marks, promise = explorer.experience, explorer.marks, explorer.promise
    enough = enough_tries(experience, experience.schemas[state])
    # Half a step's margin, so that rounding cannot make a tie look like a gain.
    least_promise = to_beat / promise.gamma**1.5
    # A search that found nothing is worth repeating after a new state, or much new experience.
    era = experience.states.count + (enough << 40)
    bar = marks[state, _BARREN_BAR] if marks[state, _BARREN_IN] == era else 0
    while bar < enough:
        bar = min(max(1, explorer.first_bar, 2 * bar), enough)
        if _wants_tries(experience, state, bar):
            return _least_tried(experience, state, rng) if least_promise < 1.0 else NONE
        if _on_the_way(explorer, state, bar) or _find_way(explorer, state, bar, era):
            explorer.steps_allowed -= 1.0
            return (
                greedy_action(promise, state, rng)
                if promise.values[state] > least_promise
                else NONE
            )
    return NONE


@kernel
def _least_tried(experience: Experience, state: int, rng: UInts) -> int:
    tries = experience.tries[state]
    least = first = integer(rng, len(tries))
    for offset in range(1, len(tries)):
        action = (first + offset) % len(tries)
        if tries[action] < tries[least]:
            least = action
    return least


@kernel
def _on_the_way(explorer: Explorer, state: int, bar: int) -> bool:
    if explorer.steps_allowed <= 0 or not 0 < explorer.promise.values[state] < 1:
        return False
    return _wants_tries(explorer.experience, explorer.destination, bar)


@kernel
def _find_way(explorer: Explorer, start: int, bar: int, era: int) -> bool:
    if explorer.credit < 0:
        return False
    found, ball = _grow_ball(explorer, start, bar), explorer.ball[: explorer.ball_size]
    if not found:
        for state in ball:
            marks = explorer.marks[state]
            known = marks[_BARREN_BAR] if marks[_BARREN_IN] == era else 0
            marks[_BARREN_IN], marks[_BARREN_BAR] = era, max(known, bar)
        return False
    promise = explorer.promise
    for _ in range(_MOST_SWEEPS):
        before = promise.values[start]
        explorer.credit -= len(ball)
        for state in ball[::-1]:
            if promise.values[state] < 1.0:
                promise.values[state] = best_value(promise, state)
        if promise.values[start] <= before * (1.0 + _SETTLED):
            break
    explorer.steps_allowed = 10.0 + min(
        2.0 * expected_steps(promise.values[start], promise.gamma), len(ball)
    )
    return True


@kernel
def _grow_ball(explorer: Explorer, start: int, bar: int) -> bool:
    """Gather states breadth first, and set U to 1 in those that want tries. Say if any does.

    Where moves can go astray, the ball is twice as large as it takes to reach the first.
    """
    experience, ball, promise = explorer.experience, explorer.ball, explorer.promise.values
    for state in ball[: explorer.ball_size]:
        promise[state] = 0.0
    explorer.searches += 1
    explorer.marks[start, _REACHED_IN] = explorer.searches
    ball[0], head, tail, last = start, 0, 1, len(ball)
    explorer.destination = 0
    while head < min(tail, last):
        state = ball[head]
        head += 1
        if _wants_tries(experience, state, bar):
            promise[state] = 1.0
            if explorer.destination == 0:
                explorer.destination = state
                last = 2 * head + 8 if experience.uncertain[experience.schemas[start]] else head
        for edge in experience.first_outcome[state]:
            while edge != NONE:
                target = experience.edges[edge, TARGET]
                fresh = (
                    target > SUCCESS and explorer.marks[target, _REACHED_IN] != explorer.searches
                )
                if fresh and _is_likely(experience, edge):
                    explorer.marks[target, _REACHED_IN] = explorer.searches
                    ball[tail] = target
                    tail += 1
                edge = experience.edges[edge, NEXT_OUTCOME]
    explorer.ball_size = head
    explorer.credit -= head
    return explorer.destination != 0


@kernel
def _is_likely(experience: Experience, edge: int) -> bool:
    tries = experience.tries[experience.edges[edge, SOURCE], experience.edges[edge, ACTION]]
    return bool(experience.counts[edge] >= _LEAST_CHANCE * tries)
