"""What the four benchmark tasks of Grounds (2007, section 4.3.1) have in common."""

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from planrl.errors import InputError
from planrl.jit import Floats, kernel

# By the thesis' number: the reward for an ordinary step, and for the one that ends the episode.
Rewards = dict[int, tuple[float, float]]
FOR_ARRIVING: Rewards = {1: (-1.0, 0.0), 2: (0.0, 1.0)}
FOR_LASTING: Rewards = {1: (1.0, 0.0), 2: (0.0, -1.0)}


def reward_parameters(rewards: Rewards, number: int) -> tuple[float, float]:
    """Return the first two parameters of a benchmark task, which `outcome` reads."""
    if number not in rewards:
        raise InputError(f"reward must be 1 or 2, found {number!r}")
    return rewards[number]


@kernel(forceinline=True)
def outcome(parameters: Floats, terminated: bool) -> tuple[float, bool]:
    """Return a step's reward and `terminated`."""
    return parameters[1] if terminated else parameters[0], terminated


@kernel(forceinline=True)
def clamp(value: float, low: float, high: float) -> float:
    """Return the number in [low, high] nearest to `value`."""
    return low if value < low else high if value > high else value


def box(low: ArrayLike, high: ArrayLike) -> spaces.Box:
    """Return a space of float64, so that an observation is the exact state."""
    return spaces.Box(np.array(low, np.float64), np.array(high, np.float64), dtype=np.float64)
