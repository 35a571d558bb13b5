"""Values from counted transitions, by prioritised sweeping (Moore and Atkeson 1993).

With n(s, a, s') the counts, n(s, a) their sum, V(SUCCESS) = 1 and V(FAILURE) = 0:

    Q(s, a) = gamma * sum_s' n(s, a, s') V(s') / n(s, a)        V(s) = max over tried a of Q(s, a)

So V is the chance of success, discounted by the steps it takes, and 0 where no way is known. A
failure is worth 0 and not the thesis' -1, under which an operator with a better chance of failing
than of succeeding would learn to dawdle for ever.
"""

import math

from planrl.agents.choice import best_action
from planrl.agents.keys import find
from planrl.agents.planq.experience import (
    FAILURE,
    NEXT_ARRIVAL,
    NEXT_OUTCOME,
    NONE,
    SOURCE,
    SUCCESS,
    TARGET,
    Experience,
)
from planrl.jit import Bools, Floats, Ints, Struct, UInts, grown, kernel

# A change smaller than this many steps is not passed on.
_TOLERANCE_STEPS = 0.002


class Values(Struct):
    """V, and a max-heap of the states whose value may be out of date."""

    experience: Experience
    gamma: float
    values: Floats
    queued: Bools
    heap: Ints
    priorities: Floats  # by position in the heap
    heap_size: int
    scores: Floats  # scratch, by action

    def resize(self, capacity: int) -> None:
        self.values, self.queued = grown(self.values, capacity), grown(self.queued, capacity)
        self.heap, self.priorities = grown(self.heap, capacity), grown(self.priorities, capacity)
        self.values[SUCCESS] = 1.0

    def settled(self) -> "Values":
        """Return values with no change left to pass on, leaving these as they are."""
        if self.heap_size == 0:
            return self
        copy = Values(experience=self.experience, gamma=self.gamma, scores=self.scores)
        copy.values, copy.queued, copy.heap = self.values, self.queued, self.heap
        copy.priorities, copy.heap_size = self.priorities, self.heap_size
        # Resizing gives it arrays of its own.
        copy.resize(len(self.values))
        while copy.heap_size:
            sweep(copy, 1 << 20)
        return copy


@kernel
def action_value(values: Values, state: int, action: int) -> float:
    """Return Q(s, a) for a tried action, as if it were repeated for as long as s stays the same."""
    experience = values.experience
    onward = stays = 0.0
    edge = experience.first_outcome[state, action]
    while edge != NONE:
        target = experience.edges[edge, TARGET]
        if target == state:
            stays = experience.counts[edge]
        else:
            onward += experience.counts[edge] * values.values[target]
        edge = experience.edges[edge, NEXT_OUTCOME]
    return float(values.gamma * onward / (experience.tries[state, action] - values.gamma * stays))


@kernel
def best_value(values: Values, state: int) -> float:
    """Return the largest Q(s, a) of the tried actions."""
    value = 0.0
    for action, tries in enumerate(values.experience.tries[state]):
        if tries:
            value = max(value, action_value(values, state, action))
    return value


@kernel
def value_of(values: Values, key: int) -> float:
    """Return V of the abstract state with this key, which need not have been met."""
    state = find(values.experience.states, key)
    return 0.0 if state < 0 else float(values.values[state])


@kernel
def expected_steps(value: float, gamma: float) -> float:
    """Return the length of the sure way that has this value. A risk of failure adds to it."""
    return math.log(value) / math.log(gamma) if value > 0 else math.inf


@kernel
def greedy_action(values: Values, state: int, rng: UInts) -> int:
    """Return the best action. With no way known, any that is not known to be of no use."""
    experience = values.experience
    for action, edge in enumerate(experience.first_outcome[state]):
        score = 0.0 if edge == NONE else action_value(values, state, action)
        if score == 0.0 and edge != NONE:
            target = experience.edges[edge, TARGET]
            score = -2.0 if target == FAILURE else -1.0 if target == state else 0.0
        values.scores[action] = score
    return best_action(values.scores, rng)


@kernel
def any_good_action(values: Values, state: int, rng: UInts) -> int:
    """Return at random one of the actions that are at least half as good as the best."""
    for action, tries in enumerate(values.experience.tries[state]):
        good = tries > 0 and 2 * action_value(values, state, action) >= values.values[state]
        values.scores[action] = good
    return best_action(values.scores, rng)


@kernel
def enqueue(values: Values, state: int, priority: float) -> None:
    """Mark a state's value as out of date."""
    if values.queued[state]:
        return
    values.queued[state] = True
    heap, priorities, position = values.heap, values.priorities, values.heap_size
    values.heap_size += 1
    while position > 0:
        parent = (position - 1) // 2
        if priorities[parent] >= priority:
            break
        heap[position], priorities[position] = heap[parent], priorities[parent]
        position = parent
    heap[position], priorities[position] = state, priority


@kernel
def _dequeue(values: Values) -> int:
    heap, priorities = values.heap, values.priorities
    values.heap_size -= 1
    first, last, position = int(heap[0]), values.heap_size, 0
    while 2 * position + 1 < last:
        child = 2 * position + 1
        child += child + 1 < last and priorities[child + 1] > priorities[child]
        if priorities[child] <= priorities[last]:
            break
        heap[position], priorities[position] = heap[child], priorities[child]
        position = child
    heap[position], priorities[position] = heap[last], priorities[last]
    values.queued[first] = False
    return first


@kernel
def sweep(values: Values, budget: int) -> int:
    """Back up at most `budget` states, the most urgent first. Return what is left of the budget."""
    experience = values.experience
    tolerance = _TOLERANCE_STEPS * (1.0 - values.gamma)
    while values.heap_size and budget:
        budget -= 1
        state = _dequeue(values)
        value = best_value(values, state)
        change = abs(value - values.values[state])
        if change > tolerance * value:
            values.values[state] = value
            edge = experience.first_arrival[state]
            while edge != NONE:
                if experience.edges[edge, SOURCE] != state:
                    enqueue(values, experience.edges[edge, SOURCE], change)
                edge = experience.edges[edge, NEXT_ARRIVAL]
    return budget
