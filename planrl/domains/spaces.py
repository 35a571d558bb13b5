"""Observations as rows of floats."""

from typing import Any

import numpy as np
from gymnasium import spaces

from planrl.jit import Floats


class Flattener:
    """Converts between a space's observations and rows of `size` floats."""

    def __init__(self, space: spaces.Space[Any]) -> None:
        self.space = space
        self.size = int(np.prod(space.shape or ()))

    def write(self, observation: Any, row: Floats) -> None:
        """Put `observation` at the start of `row`."""
        row[: self.size] = np.ravel(observation)

    def read(self, row: Floats) -> Any:
        """Return the observation at the start of `row`."""
        return row[: self.size].astype(self.space.dtype).reshape(self.space.shape or ())[()]
