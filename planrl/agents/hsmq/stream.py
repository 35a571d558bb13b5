"""HSMQ's greedy policy for one stream of observations."""

from typing import Any

import numpy as np

from planrl.agents.hsmq import calls
from planrl.agents.hsmq.hierarchy import HandMade
from planrl.agents.locks import FairLock, locked
from planrl.agents.streams import Stream
from planrl.agents.symbolic.observer import Observer
from planrl.domains.actions import Actions
from planrl.domains.mask_sources import MaskSource
from planrl.domains.masks import Mask, apply_mask
from planrl.domains.simulator import Simulator
from planrl.jit import Floats


class HierarchyStream(Stream):
    """The subtasks that are running in one environment. It shares the agent's table and lock."""

    def __init__(
        self,
        reader: Observer | HandMade,
        stack: calls.CallStack,
        actions: Actions,
        masks: MaskSource,
        lock: FairLock,
    ) -> None:
        self.fair_lock = lock
        self._reader, self._stack, self._actions = reader, stack, actions
        self._masks, self._mask = masks, Mask(len(actions))
        self._first_rng = stack.rng.copy()
        self._guesses_resets = True

    @locked
    def reset(self) -> None:
        self._stack.depth, self._guesses_resets = 0, False
        # Ties are broken at random, and should not depend on the episodes before.
        self._stack.rng[:] = self._first_rng

    @locked
    def act(self, observation: Any, mask: Any = None) -> Any:
        mask = self._masks.for_act(observation, mask)
        allowed = None if mask is None else self._mask.hold(mask, self._actions)
        self._reader.show(observation)
        action = calls.act(self._stack, self._guesses_resets)
        if allowed is not None:
            action = calls.best_allowed(self._stack, action, allowed)
        return self._actions[action]

    def values(self, observation: Any, mask: Any) -> Floats:
        """Start from the root, and return the actions' values to the subtask that it leads to."""
        stack = self._stack
        self._reader.show(observation)
        stack.depth = 0
        calls.act(stack, False)
        calls.write_values(stack, -np.inf)
        if (mask := self._masks.for_act(observation, mask)) is not None:
            apply_mask(stack.values, self._mask.hold(mask, self._actions))
        return stack.values.copy()

    def play(self, simulator: Simulator, steps: int) -> None:
        """Act in a simulator, which tells where its episodes begin."""
        self._reader.watch(simulator)
        calls.play(self._stack, simulator, steps)
