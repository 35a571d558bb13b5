"""Choosing an action from its value."""

import zlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from planrl.domains.spaces import Flattener, ObservationError
from planrl.jit import Floats, UInts, kernel
from planrl.jit.rng import integer, uniform

Learner = TypeVar("Learner")


class Query:
    """Asks a kernel for the greedy action at an observation.

    The observation itself seeds the breaking of ties, so that asking twice gives one answer.
    """

    def __init__(self, flattener: Flattener) -> None:
        self._flattener = flattener
        self._row, self._rng = np.zeros(flattener.size), np.zeros(1, np.uint64)
        self._write = flattener.writer(self._row)

    def answer(
        self, act: Callable[[Learner, Floats, UInts], int], learner: Learner, observation: Any
    ) -> int:
        """Return act(learner, the flattened observation, rng)."""
        self._write(observation)
        self._rng[0] = zlib.crc32(self._row.data)
        try:
            return act(learner, self._row, self._rng)
        except ObservationError:
            self._flattener.check(self._row)
            raise


@kernel(forceinline=True)
def best_action(values: Floats, rng: UInts) -> int:
    """Return the position of the largest value. Ties break at random."""
    best, top, tied = 0, values[0], False
    for action in range(1, len(values)):
        tied |= values[action] == top
        best = action if values[action] > top else best
        top = max(top, values[action])
    return _any_best(values, top, rng) if tied else best


@kernel
def _any_best(values: Floats, top: float, rng: UInts) -> int:
    best = ties = 0
    for action, value in enumerate(values):
        if value == top:
            ties += 1
            if ties == 1 or integer(rng, ties) == 0:
                best = action
    return best


@kernel(forceinline=True)
def epsilon_greedy(values: Floats, epsilon: float, rng: UInts) -> int:
    """Return any action with probability `epsilon`, and otherwise the best."""
    if uniform(rng) < epsilon:
        return integer(rng, len(values))
    return best_action(values, rng)
