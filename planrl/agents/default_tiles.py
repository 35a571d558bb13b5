"""The tile coding that an observation space gets when the user names none."""

import dataclasses

import numpy as np

from planrl.agents.tiles import TileCoder
from planrl.domains.spaces import Flattener
from planrl.errors import InputError


def complete(features: TileCoder | None, space: Flattener) -> TileCoder:
    """Return `features` with the space's bounds where it has none, or a default."""
    features = features or TileCoder()
    low = space.low if features.low is None else features.low
    high = space.high if features.high is None else features.high
    if np.size(low) != space.size:
        raise InputError(f"expected bounds for {space.size} dimensions, found {np.size(low)}")
    return dataclasses.replace(features, low=low, high=high)
