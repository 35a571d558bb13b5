import math

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

import planrl
from planrl.agents.default_tiles import complete, default_tiles
from planrl.agents.tiles import encode, place_layers
from planrl.domains.spaces import Flattener


def active(coder, *point):
    tilings = coder.place(np.random.SeedSequence(0))
    tiles = np.zeros(len(tilings.starts), np.int32)
    encode(tilings, np.array(point, float), tiles)
    return tiles[: tilings.count]


def test_tiles_are_numbered_by_tiling_and_then_by_row():
    # At whole numbers of tiles, no offset can matter.
    coder = planrl.TileCoder([0, -1], [4, 1], tiles=[5, 3], tilings=2)
    assert active(coder, 2, 1).tolist() == [2 * 3 + 2, 15 + 2 * 3 + 2]
    coder = planrl.TileCoder([0] * 3, [3] * 3, tiles=4, tilings=1, subsets=[[0, 2], [1]])
    assert active(coder, 1, 2, 3).tolist() == [1 * 4 + 3, 16 + 2]


def test_offsets_are_spread_evenly_but_differ_by_dimension():
    coder = planrl.TileCoder([0, 0], [1, 1], tilings=8)
    first, second = (coder.place(np.random.SeedSequence(0)).offsets * 8).astype(int).tolist()
    assert sorted(first) == sorted(second) == list(range(8))
    assert first != second


def test_points_share_tilings_in_proportion_to_their_nearness():
    coder = planrl.TileCoder([0], [10], tiles=11, tilings=1000)
    for gap in 0.1, 0.5, 1.0:
        shared = np.mean(active(coder, 3.3) == active(coder, 3.3 + gap))
        assert shared == pytest.approx(1 - gap, abs=0.05)


@given(
    st.floats(allow_nan=False), st.sampled_from([-2.5, -math.inf]), st.sampled_from([7, math.inf])
)
def test_any_point_falls_in_a_tile_of_each_tiling(value, low, high):
    coder = planrl.TileCoder([low, 1], [high, 1], tiles=[6, 1], tilings=11)
    tiling, tile = np.divmod(active(coder, value, value), 6)
    assert tiling.tolist() == list(range(11))
    if value <= low or value >= high:
        assert set(tile) == {0 if value <= low else 5}


def test_bounds_may_be_one_number_or_left_to_the_space():
    (coder,) = complete(planrl.TileCoder(high=0.5), Flattener(spaces.Box(-1, 1, (2,))))
    assert (coder.settings()["low"], coder.settings()["high"]) == ([-1, -1], [0.5, 0.5])


def test_the_largest_float32_stands_for_infinity_in_a_coders_own_bounds():
    largest = np.finfo(np.float32).max
    given, infinite = (planrl.TileCoder([-bound], [bound]) for bound in (largest, math.inf))
    assert active(given, 3).tolist() == active(infinite, 3).tolist() != active(given, 0).tolist()


def test_an_unbounded_dimension_tells_points_apart_at_many_scales():
    coder = planrl.TileCoder([-math.inf], [math.inf], tiles=12, tilings=32)
    codes = {tuple(active(coder, sign * 10.0**power)) for sign in (-1, 1) for power in range(-1, 3)}
    assert len(codes) == 8


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"low": [0], "high": [1, 1]}, "a low and a high for each"),
        ({"low": [0, 2]}, "a low and a high for each"),
        ({"low": [0, math.nan]}, "a low and a high for each"),
        ({"tiles": 0}, "tiles must be"),
        ({"tiles": [2, 2, 2]}, "tiles for 2 dimensions"),
        ({"tilings": 1.5}, "tilings must be"),
        ({"subsets": [[0, 2]]}, "a dimension in subsets must be at most 1"),
        ({"log_range": (0, 1)}, "two rising distances"),
        ({"logarithmic": [2]}, "a dimension in logarithmic must be at most 1"),
        ({"subsets": []}, "at least one subset"),
        ({"tiles": 2**30}, "too many tiles"),
    ],
)
def test_senseless_tilings_are_refused(settings, message):
    with pytest.raises(planrl.InputError, match=message):
        active(planrl.TileCoder(**{"low": [0, 0], "high": [1, 1], **settings}), 0, 0)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(-1, 1, (8,)),
        spaces.Box(-np.inf, np.inf, (100,)),
        spaces.Box(0, 255, (7, 7, 3), np.uint8),
        spaces.MultiDiscrete([1000] * 4),
        spaces.MultiBinary(40),
        spaces.Tuple([spaces.Discrete(500), spaces.Box(0, 1, (5,))]),
    ],
)
def test_default_tiles_see_every_dimension_and_stay_small(space):
    flattener = Flattener(space)
    layers = default_tiles(flattener)
    assert set().union(*(s for each in layers for s in each.subsets)) == set(range(flattener.size))
    assert place_layers(layers, np.random.SeedSequence(0)).size <= 2**22


def test_a_listed_dimension_is_logarithmic_within_its_bounds():
    # asinh(sinh(n)) = n, so these points lie at whole numbers of tiles.
    low, high = [-math.sinh(2)], [math.sinh(4)]
    coder = planrl.TileCoder(low, high, tiles=7, tilings=1, log_range=(1, 1e3), logarithmic=[0])
    found = [active(coder, math.sinh(n) + 1e-9).item() for n in range(-3, 6)]
    assert found == [0, 0, 1, 2, 3, 4, 5, 6, 6]


@given(st.lists(st.tuples(st.integers(1, 19), st.sampled_from([2, 3, 5])), min_size=2, max_size=3))
def test_layers_are_numbered_one_after_another(shapes):
    layers = [planrl.TileCoder([0], [4], tiles=tiles, tilings=count) for count, tiles in shapes]
    tilings, expected, first = place_layers(layers, np.random.SeedSequence(0)), [], 0
    for count, tiles in shapes:
        expected += [first + tiling * tiles + tiles - 1 for tiling in range(count)]
        first += count * tiles
    found = np.zeros(len(tilings.starts), np.int32)
    encode(tilings, np.array([4.0]), found)
    assert (found[: tilings.count].tolist(), tilings.size) == (expected, first)
