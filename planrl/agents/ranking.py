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
    ties: Int32s
    best: Int32s  # from state * action_count on: the actions that tie for the top

    def __init__(self, values: Floats, action_count: int) -> None:
        states = len(values) // action_count
        super().__init__(
            values=values,
            action_count=action_count,
            editions=np.zeros(states, np.int64),
            top=np.zeros(states),
            runner_up=np.zeros(states),
            ties=np.zeros(states, np.int32),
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
    first, ties = state * np.uint64(ranking.action_count), int(ranking.ties[state])
    if ties == 1:  # A branch lets the processor run ahead of the multiplication.
        return int(ranking.best[first])
    return int(ranking.best[first + np.uint64((ticket * ties) >> 32)])


@kernel(forceinline=True)
def revise(ranking: Ranking, state: np.uint64, action: int, before: float) -> None:
    """Take in that the value of `action` is no longer `before`."""
    first = state * np.uint64(ranking.action_count)
    value, top = ranking.values[first + np.uint64(action)], ranking.top[state]
    if before == top and value > ranking.runner_up[state]:
        ranking.top[state], ranking.ties[state], ranking.best[first] = value, 1, action
    elif max(before, value) >= top:
        _rank(ranking, state)
    else:
        ranking.runner_up[state] = max(ranking.runner_up[state], value)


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
    ranking.top[state], ranking.runner_up[state], ranking.ties[state] = top, runner_up, ties
