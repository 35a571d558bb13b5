"""Choosing an action from its value."""

import zlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from planrl.domains.actions import Actions
from planrl.domains.masks import Mask
from planrl.domains.spaces import Flattener, ObservationError
from planrl.jit import Bytes, Floats, Struct, UInts, entry_point, kernel
from planrl.jit.rng import integer, uniform

Learner = TypeVar("Learner")

# The value by which an untried action ranks last, save for forbidden ones, which have -inf.
UNTRIED = -1e308

_CRC_TABLE = np.array([zlib.crc32(bytes([byte]), 0xFFFFFFFF) ^ 0xFFFFFFFF for byte in range(256)])


class ActionQuery(Struct):
    """Holds an observation and a mask, at which Python asks a kernel about its learner."""

    row: Floats
    mask: Mask

    def __init__(self, flattener: Flattener, actions: Actions) -> None:
        super().__init__(row=np.zeros(flattener.size), mask=Mask(len(actions)))
        self._flattener, self._write, self._actions = flattener, flattener.writer(self.row), actions
        self._may_hold_mask = False

    def answer(
        self,
        ask: Callable[[Learner, "ActionQuery"], int],
        learner: Learner,
        observation: Any,
        mask: Any,
    ) -> int:
        """Return ask(learner, self), with `observation` flattened into `row`."""
        self._write(observation)
        if mask is not None:
            self._may_hold_mask = True
            self.mask.hold(mask, self._actions)
        elif self._may_hold_mask:
            self.mask.is_given = self._may_hold_mask = False
        try:
            answer: int = entry_point(ask)(learner, self)
        except ObservationError:
            self._flattener.check(self.row)
            raise
        return answer


@kernel(forceinline=True)
def best_action(values: Floats, rng: UInts) -> int:
    """Return the position of the largest value. Ties break at random."""
    best, tied = _scan(values)
    return _any_best(values, values[best], rng) if tied else best


@kernel(forceinline=True)
def steady_action(values: Floats, state: NDArray[Any], scratch: UInts) -> int:
    """As `best_action`, but `state` decides ties, so that one state always has one action."""
    best, tied = _scan(values)
    if not tied:
        return best
    scratch[0] = _crc32(state.view(np.uint8))
    return _any_best(values, values[best], scratch)


@kernel
def _crc32(data: Bytes) -> int:
    """As zlib's. The policies of saved agents depend on it."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc = int(_CRC_TABLE[(crc ^ int(byte)) & 0xFF]) ^ (crc >> 8)
    return crc ^ 0xFFFFFFFF


@kernel(forceinline=True)
def _scan(values: Floats) -> tuple[int, bool]:
    """Return the first position of the largest value, and whether another ties with it."""
    best, top, runner_up = 0, values[0], -np.inf
    for action in range(np.uint64(1), np.uint64(len(values))):
        value = values[action]
        best = int(np.int64(action)) if value > top else best
        runner_up, top = max(runner_up, min(top, value)), max(top, value)
    return best, runner_up >= top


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
    """Return any allowed action with probability `epsilon`, and otherwise the best."""
    if uniform(rng) < epsilon:
        return any_action(values, rng)
    return best_action(values, rng)


@kernel(forceinline=True)
def any_action(values: Floats, rng: UInts) -> int:
    """Return a random action, of those whose value is not minus infinity."""
    action = integer(rng, len(values))
    return action if values[np.uint64(action)] > -np.inf else _any_allowed(values, rng)


@kernel
def _any_allowed(values: Floats, rng: UInts) -> int:
    chosen = allowed = 0
    for action, value in enumerate(values):
        if value != -np.inf:
            allowed += 1
            chosen = action if integer(rng, allowed) == 0 else chosen
    return chosen


@kernel
def steps_to_hold(rng: UInts, longest: int) -> int:
    """Return how often to repeat a random action (Dabney, Ostrovski and Barreto 2021).

    It lasts n steps or more with probability 1 / n, up to `longest`.
    """
    return int(min(1.0 / (1.0 - uniform(rng)), longest)) - 1
