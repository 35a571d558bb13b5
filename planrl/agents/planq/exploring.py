"""Optimistic exploration: go to the nearest action that has not been tried enough, and try it.

This is R-max (Brafman and Tennenholtz 2002) with an untried action worth more than any success. A
breadth-first search stands in for optimistic values, which would fall slowly, loop by loop, each
time an action became known.
"""

import math

from planrl.agents.planq.experience import (
    ACTION,
    NEXT_OUTCOME,
    NONE,
    SOURCE,
    SUCCESS,
    TARGET,
    Experience,
)
from planrl.jit import Ints, IntTable, Struct, UInts, grown, kernel
from planrl.jit.rng import integer

# Columns of `marks`, by state.
_REACHED_IN, _REACHED_BY, _ON_ROUTE_OF, ROUTE_EDGE, _ROUTE_STEPS, _BARREN_IN = range(6)

# A route takes no edge less likely than this: waiting for a fluke is no way to travel.
_LEAST_CHANCE = 0.2


class Explorer(Struct):
    """Remembers the latest route, and where a search found nothing, so that few steps search."""

    experience: Experience
    marks: IntTable
    queue: Ints
    searches: int
    destination: int
    credit: int  # states that searches may still visit

    def resize(self, capacity: int) -> None:
        self.marks, self.queue = grown(self.marks, capacity), grown(self.queue, capacity)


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
def exploring_action(explorer: Explorer, state: int, within: float, rng: UInts) -> int:
    """Return an action to try, or one on the way to it if that takes fewer steps than `within`,
    the try included. Otherwise return NONE.
    """
    experience, marks = explorer.experience, explorer.marks
    enough = enough_tries(experience, experience.schemas[state])
    if _wants_tries(experience, state, enough):
        return _least_tried(experience, state, rng) if within > 1 else NONE
    on_route = explorer.searches > 0 and marks[state, _ON_ROUTE_OF] == explorer.searches
    on_route = on_route and _is_likely(experience, marks[state, ROUTE_EDGE])
    if not (on_route and _wants_tries(experience, explorer.destination, enough)):
        # A search that found nothing is worth repeating after a new state, or with a higher bar.
        era = experience.states.count + (enough << 40)
        if marks[state, _BARREN_IN] == era or explorer.credit < 0:
            return NONE
        if not _find_route(explorer, state, enough, era):
            return NONE
    action = int(experience.edges[marks[state, ROUTE_EDGE], ACTION])
    return action if marks[state, _ROUTE_STEPS] + 1 < within else NONE


@kernel
def _is_likely(experience: Experience, edge: int) -> bool:
    tries = experience.tries[experience.edges[edge, SOURCE], experience.edges[edge, ACTION]]
    return bool(experience.counts[edge] >= _LEAST_CHANCE * tries)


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
def _find_route(explorer: Explorer, start: int, enough: int, era: int) -> bool:
    experience, marks, queue = explorer.experience, explorer.marks, explorer.queue
    explorer.searches += 1
    marks[start, _REACHED_IN] = explorer.searches
    queue[0], head, tail = start, 0, 1
    while head < tail:
        state = queue[head]
        head += 1
        explorer.credit -= 1
        if _wants_tries(experience, state, enough):
            _mark_route(explorer, start, state)
            return True
        for edge in experience.first_outcome[state]:
            while edge != NONE:
                target = experience.edges[edge, TARGET]
                fresh = target > SUCCESS and marks[target, _REACHED_IN] != explorer.searches
                if fresh and _is_likely(experience, edge):
                    marks[target, _REACHED_IN], marks[target, _REACHED_BY] = explorer.searches, edge
                    queue[tail] = target
                    tail += 1
                edge = experience.edges[edge, NEXT_OUTCOME]
    for state in queue[:tail]:
        marks[state, _BARREN_IN] = era
    return False


@kernel
def _mark_route(explorer: Explorer, start: int, destination: int) -> None:
    explorer.destination = state = destination
    steps = 0
    while state != start:
        steps += 1
        edge = explorer.marks[state, _REACHED_BY]
        state = explorer.experience.edges[edge, SOURCE]
        explorer.marks[state, _ON_ROUTE_OF] = explorer.searches
        explorer.marks[state, ROUTE_EDGE] = edge
        explorer.marks[state, _ROUTE_STEPS] = steps
