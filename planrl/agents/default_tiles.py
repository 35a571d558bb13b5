"""The tile coding that an observation space gets when the user names none.

It depends on the space alone, so that all members of a group mean the same by each weight. There
are two layers. The fine one trusts the declared bounds. The coarse one generalises, and since
bounds are often far wider than what occurs, it is logarithmic wherever values may crowd round zero.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from planrl.agents.hyperparameters import MOST_WEIGHTS
from planrl.agents.tiles import TileCoder
from planrl.domains.spaces import Flattener
from planrl.errors import InputError
from planrl.jit import Bools

_TILINGS = 32  # in all, or one for each subset if that is more; half as many in 1 or 2 dimensions
_SUBSET_SIZE = 3
_MOST_SUBSETS = 64  # or one for each dimension if that is more
_MOST_DIMENSIONS = 512
_MOST_CODES = 32  # an integer Box with no more values than this may hold categories
_MOST_TILES = 2**22

_COARSE_TILES = 8  # along a dimension
_FINE_TILES, _FINEST_TILES = 12, 48  # the more, the fewer dimensions share a tiling

# A logarithmic tile spans a factor of e^1.5. The layers are linear within these distances of zero,
# or a tenth of them where fewer than three dimensions are continuous.
_LOG_WIDTH, _COARSE_LINEAR, _FINE_LINEAR, _FARTHEST = 1.5, 0.1, 0.5, 1e5
_WIDE = 1000  # from here on, a range that only ends at zero may be a guess too
_BYTE_VALUES = 256  # such bounds are the type's, and the numbers in it are often small codes


def complete(features: Any, space: Flattener) -> list[TileCoder]:
    """Return the layers of `features` with the space's bounds where they have none, or a default.

    A saved agent gives the `settings` of its tile coders.
    """
    if features is None:
        return default_tiles(space)
    layers = features if isinstance(features, list | tuple) and features else [features]
    return [_with_bounds(layer, space) for layer in layers]


def _with_bounds(features: Any, space: Flattener) -> TileCoder:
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


def default_tiles(space: Flattener) -> list[TileCoder]:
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
    categories = np.flatnonzero(exact).tolist()
    for shared, size in [
        (categories, _SUBSET_SIZE),
        *(([], n) for n in range(_SUBSET_SIZE, 0, -1)),
    ]:
        others = [dimension for dimension in range(space.size) if dimension not in shared]
        subsets = [[*shared, *subset] for subset in _subsets(others, size)]
        layers = list(_layers(space, exact, subsets))
        if sum(map(_size, layers)) <= _MOST_TILES:
            break
    return layers


def _layers(space: Flattener, exact: Bools, subsets: list[list[int]]) -> Iterator[TileCoder]:
    low, high, values = space.low, space.high, space.high - space.low + 1
    coder = TileCoder(low.tolist(), high.tolist(), subsets=subsets, tilings=1)
    continuous = int(np.count_nonzero(~exact))
    if not continuous:
        yield dataclasses.replace(coder, tiles=values.astype(int).tolist())
        return
    room = _FINE_TILES**_SUBSET_SIZE * math.exp(-np.log(values[exact]).sum())
    fine = np.clip(round(room ** (1 / min(continuous, _SUBSET_SIZE))), _FINE_TILES, _FINEST_TILES)
    few = continuous < _SUBSET_SIZE
    is_guess = (values > _WIDE) | (space.discrete & (values == _BYTE_VALUES))
    signed, wide = (low < 0) & (high > 0), ((low == 0) | (high == 0)) & is_guess
    for layer, (count, linear, listed) in enumerate(
        [
            (np.where(wide, fine, _COARSE_TILES), _COARSE_LINEAR, (signed | wide) & ~exact),
            (fine, _FINE_LINEAR, np.zeros_like(exact)),
        ]
    ):
        linear /= 10 if few else 1
        reach = np.arcsinh(np.clip([low, high], -_FARTHEST, _FARTHEST) / linear)
        log_count = (1 + np.round((reach[1] - reach[0]) / _LOG_WIDTH)) * (listed | np.isinf(values))
        yield dataclasses.replace(
            coder,
            tiles=np.where(exact, values, np.maximum(count, log_count)).astype(int).tolist(),
            tilings=max(1, round(_TILINGS / (4 if few else 2) / len(subsets))),
            subsets=subsets[layer::2] if len(subsets) >= _TILINGS else subsets,
            log_range=(linear, _FARTHEST),
            logarithmic=np.flatnonzero(listed).tolist(),
        )


def _size(layer: TileCoder) -> int:
    tiles: Any = layer.tiles
    return layer.tilings * sum(math.prod(tiles[d] for d in each) for each in layer.subsets or ())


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
