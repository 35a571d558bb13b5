"""The tile coding that an observation space gets when the user names none.

It depends on the space alone, so that all members of a group mean the same by each weight.
"""

import dataclasses
import itertools
import math
from typing import Any

import numpy as np

from planrl.agents.rates import MOST_WEIGHTS
from planrl.agents.tiles import TileCoder
from planrl.domains.spaces import Flattener
from planrl.errors import InputError

_TILES = 12  # along a continuous dimension
_TILINGS = 32  # in all, or one for each subset if that is more
_SUBSET_SIZE = 3
_MOST_SUBSETS = 64  # or one for each dimension if that is more
_MOST_DIMENSIONS = 512
_MOST_CODES = 32  # an integer Box with no more values than this may hold categories
_MOST_TILES = 2**22

# An unbounded dimension may have any scale. Fine tiles near zero suit more of them, but slow
# learning down in three dimensions or more, as measured on Pole and Acrobot.
_LOG_TILES, _LOG_RANGE = 18, (0.5, 1e5)
_FINE_LOG_TILES, _FINE_LOG_RANGE = 21, (0.05, 1e5)


def complete(features: TileCoder | dict[str, Any] | None, space: Flattener) -> TileCoder:
    """Return `features` with the space's bounds where it has none, or else a default.

    A saved agent gives the `settings` of its tile coder.
    """
    if features is None:
        return default_tiles(space)
    if isinstance(features, dict) and features.keys() <= vars(TileCoder()).keys():
        features = TileCoder(**features)
    if not isinstance(features, TileCoder):
        raise InputError(f"features must be a TileCoder, found {features!r}")
    low: Any = space.low if features.low is None else features.low
    high: Any = space.high if features.high is None else features.high
    low, high = ([bound] * space.size if np.isscalar(bound) else bound for bound in (low, high))
    if np.size(low) != space.size:
        raise InputError(
            f"the tiles span {np.size(low)} dimensions, but {space.space} has {space.size}"
        )
    return dataclasses.replace(features, low=low, high=high)


def default_tiles(space: Flattener) -> TileCoder:
    """Tile continuous dimensions three at a time, and give each category tiles of its own.

    Where that is too many tiles, categories take turns in the subsets too, and then subsets shrink.
    """
    if not 0 < space.size <= _MOST_DIMENSIONS:
        raise InputError(
            f"the default tiles take 1 to {_MOST_DIMENSIONS} dimensions, but {space.space} has "
            f"{space.size:,}; observe fewer, or pass features=TileCoder(...)"
        )
    values = space.high - space.low + 1
    exact = space.categorical | (space.discrete & (values <= _MOST_CODES))
    if (values[exact] > MOST_WEIGHTS).any():
        raise InputError(f"too many values for a tile each in {space.space}; try QLearning")
    fine = np.count_nonzero(~exact) < _SUBSET_SIZE
    log_tiles, log_range = (_FINE_LOG_TILES, _FINE_LOG_RANGE) if fine else (_LOG_TILES, _LOG_RANGE)
    tiles = np.select([exact, np.isinf(values)], [values, log_tiles], _TILES).astype(int).tolist()
    categories = np.flatnonzero(exact).tolist()
    for shared, size in [
        (categories, _SUBSET_SIZE),
        *(([], n) for n in range(_SUBSET_SIZE, 0, -1)),
    ]:
        others = [dimension for dimension in range(space.size) if dimension not in shared]
        subsets = [[*shared, *subset] for subset in _subsets(others, size)]
        tilings = 1 if exact.all() else max(1, round(_TILINGS / len(subsets)))
        if tilings * sum(math.prod(tiles[d] for d in subset) for subset in subsets) <= _MOST_TILES:
            break
    bounds = space.low.tolist(), space.high.tolist()
    return TileCoder(*bounds, tiles=tiles, tilings=tilings, subsets=subsets, log_range=log_range)


def _subsets(dimensions: list[int], size: int) -> list[list[int]]:
    """Return every subset of this size or, if they are too many, a fixed, even sample."""
    size = min(size, len(dimensions))
    count = max(_MOST_SUBSETS, len(dimensions))
    if math.comb(len(dimensions), size) <= count:
        return [list(subset) for subset in itertools.combinations(dimensions, size)]
    rng = np.random.default_rng(0)
    shuffles = [rng.permutation(dimensions) for _ in range(count * size // len(dimensions) + 1)]
    dealt = np.concatenate(shuffles)[: count * size].reshape(count, size)
    return [sorted(set(subset)) for subset in dealt.tolist()]
