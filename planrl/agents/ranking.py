"""Remembers each state's best actions, so that a step of a tabular learner need not search them.

States are unsigned here, because Numba tests a signed index for being negative at each use.
"""

import numpy as np

from planrl.jit import Floats, Int32s, Ints, Struct, kernel


class Ranking(Struct):
    """Derived from `values` alone. Raise `edition` whenever they may have changed unannounced."""

    values: Floats  # at state * action_count + action
    action_count: int
    edition: int

    editions: Ints  # by state, as are the next three: the edition in which it was ranked
    top: Floats
    runner_up: Floats  # no value but that of a sole best action is above this
    leaders: Int32s  # the sole best action, or minus the number that tie
    best: Int32s  # from state * action_count on: the actions that tie for the top

    def __init__(self, values: Floats, action_count: int) -> None:
        states = len(values) // action_count
        super().__init__(
            values=values,
            action_count=action_count,
            editions=np.zeros(states, np.int64),
            top=np.zeros(states),
            runner_up=np.zeros(states),
            leaders=np.zeros(states, np.int32),
            best=np.zeros(len(values), np.int32),
        )


@kernel(forceinline=True)
def refresh(ranking: Ranking, state: np.uint64) -> None:
    """Bring `state` into this edition. The other kernels take that as done."""
    if ranking.editions[state] != ranking.edition:
        ranking.editions[state] = ranking.edition
        _rank(ranking, state)


@kernel(forceinline=True)
def any_best(ranking: Ranking, state: np.uint64, ticket: int) -> int:
    """Return one of the best actions, as 32 random bits decide."""
    leader = int(ranking.leaders[state])
    if leader >= 0:
        return leader
    first = state * np.uint64(ranking.action_count)
    return int(ranking.best[first + np.uint64((ticket * -leader) >> 32)])


@kernel(forceinline=True)
def revise(ranking: Ranking, state: np.uint64, action: int, before: float) -> None:
    """Take in that the value of `action` was `before`."""
    first = state * np.uint64(ranking.action_count)
    value, top = ranking.values[first + np.uint64(action)], ranking.top[state]
    if before == top and value > ranking.runner_up[state]:
        ranking.top[state], ranking.leaders[state] = value, action
    elif max(before, value) < top:
        ranking.runner_up[state] = max(ranking.runner_up[state], value)
    elif value != before:
        _rank(ranking, state)


@kernel
def _rank(ranking: Ranking, state: np.uint64) -> None:
    values, best, count = ranking.values, ranking.best, np.uint64(ranking.action_count)
    first, ties = state * count, np.uint64(0)
    top = runner_up = -np.inf
    for slot in range(first, first + count):
        runner_up = max(runner_up, min(top, values[slot]))
        top = max(top, values[slot])
    for action in range(count):
        best[first + ties] = action
        ties += np.uint64(values[first + action] >= top)
    ranking.top[state], ranking.runner_up[state] = top, runner_up
    ranking.leaders[state] = best[first] if ties == 1 else -np.int64(ties)
