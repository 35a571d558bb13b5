"""Remembers each state's best actions, so that a step of a tabular learner need not search them.

States are unsigned here, because Numba tests a signed index for being negative at each use.
"""

import numpy as np

from planrl.jit import Floats, Int32s, Ints, Struct, isolated, kernel


class ArgmaxCache(Struct):
    """Derived from `values` alone. Raise `version` whenever they may have changed unannounced."""

    values: Floats  # at state * action_count + action
    action_count: int
    version: int

    versions: Ints  # by state, as are the next three: the version in which it was ranked
    top: Floats
    runner_up: Floats  # no value but that of a sole best action is above this
    argmax: Int32s  # the sole best action, or minus the number that tie
    best: Int32s  # from state * action_count on: the actions that tie for the top

    def __init__(self, values: Floats, action_count: int) -> None:
        states = len(values) // action_count
        super().__init__(
            values=values,
            action_count=action_count,
            versions=isolated(states, np.int64),
            top=isolated(states),
            runner_up=isolated(states),
            argmax=isolated(states, np.int32),
            best=isolated(len(values), np.int32),
        )


@kernel(forceinline=True)
def refresh(cache: ArgmaxCache, state: np.uint64) -> None:
    """Bring `state` into this version. The other kernels take that as done."""
    if cache.versions[state] != cache.version:
        cache.versions[state] = cache.version
        _rank(cache, state)


@kernel(forceinline=True)
def any_best(cache: ArgmaxCache, state: np.uint64, bits: int) -> int:
    """Return one of the best actions, as 32 random bits decide."""
    argmax = int(cache.argmax[state])
    if argmax >= 0:
        return argmax
    first = state * np.uint64(cache.action_count)
    return int(cache.best[first + np.uint64((bits * -argmax) >> 32)])


@kernel(forceinline=True)
def revise(cache: ArgmaxCache, state: np.uint64, action: int, before: float, value: float) -> None:
    """Take in that the value of `action` has gone from `before` to another `value`."""
    top = cache.top[state]
    if before == top and value > cache.runner_up[state]:
        cache.top[state], cache.argmax[state] = value, action
    elif max(before, value) < top:
        cache.runner_up[state] = max(cache.runner_up[state], value)
    else:
        _rank(cache, state)


@kernel
def _rank(cache: ArgmaxCache, state: np.uint64) -> None:
    values, best, count = cache.values, cache.best, np.uint64(cache.action_count)
    first, ties = state * count, np.uint64(0)
    top = runner_up = -np.inf
    for slot in range(first, first + count):
        runner_up = max(runner_up, min(top, values[slot]))
        top = max(top, values[slot])
    for action in range(count):
        best[first + ties] = action
        ties += np.uint64(values[first + action] >= top)
    cache.top[state], cache.runner_up[state] = top, runner_up
    cache.argmax[state] = best[first] if ties == 1 else -np.int64(ties)
