"""Random actions of any space, for the steps at which no operator runs."""

import copy
from typing import Any

import gymnasium


class ActionSampler:
    """Draws from a copy of the space, so that the user's own stream of samples is left alone."""

    def __init__(self, space: gymnasium.Space[Any]) -> None:
        self._space = copy.deepcopy(space)

    def draw(self, seed: int) -> Any:
        space = self._space
        if isinstance(space, gymnasium.spaces.Discrete):  # Seeding a space takes 20 microseconds.
            return int(space.start) + seed % int(space.n)
        space.seed(seed)
        return space.sample()
