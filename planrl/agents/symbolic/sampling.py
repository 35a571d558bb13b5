"""Random actions of any space, for the steps at which no operator runs."""

import copy
import functools
from typing import Any

import gymnasium

from planrl.domains.actions import Actions, actions_of, number_of
from planrl.domains.mask_forms import for_sampling
from planrl.domains.masks import Mask


class ActionSampler:
    """Draws from a copy of the space, so that the user's own stream of samples is left alone."""

    def __init__(self, space: gymnasium.Space[Any]) -> None:
        self._space = copy.deepcopy(space)

    def draw_allowed(self, seed: int, mask: Any) -> Any:
        """Return one of the actions that a mask allows, which may be None."""
        if mask is None:
            return self.draw(seed)
        if not self._actions:
            self._space.seed(seed)
            return self._space.sample(mask=for_sampling(mask, self._space))
        allowed = self._allowed(mask)
        return self._actions[allowed[seed % len(allowed)]]

    def forbids(self, mask: Any, action: Any) -> bool:
        """Tell whether a mask, which may be None, rules out one of the numbered actions."""
        number = None if mask is None else number_of(self._actions, action)
        return number is not None and number not in self._allowed(mask)

    @functools.cached_property
    def _actions(self) -> Actions:
        return actions_of(self._space)

    def _allowed(self, mask: Any) -> list[int]:
        held = Mask(len(self._actions)).hold(mask, self._actions)
        return [number for number, entry in enumerate(held.entries) if entry or not held.is_given]

    def draw(self, seed: int) -> Any:
        """Return any action."""
        space = self._space
        if isinstance(space, gymnasium.spaces.Discrete):  # Seeding a space takes 20 microseconds.
            return int(space.start) + seed % int(space.n)
        space.seed(seed)
        return space.sample()
