import numba
import numpy as np
import pytest

from planrl.jit import simd


def floor_of_triple(numbers, count, whole):
    lanes = simd.load(numbers, 1, count, 4)
    simd.store(whole, 1, simd.floor(simd.zeros(4) + lanes * 3.0))


@pytest.mark.parametrize("function", [floor_of_triple, numba.njit(floor_of_triple)])
@pytest.mark.parametrize(("count", "expected"), [(2, [1, -2, 0, 0]), (9, [1, -2, 6, 7])])
def test_lanes_past_the_count_are_zero_and_only_one_block_is_written(function, count, expected):
    whole = np.full(6, 99, np.int32)
    function(np.array([np.nan, 0.5, -0.5, 2.0, 2.5, np.nan]), count, whole)
    assert whole.tolist() == [99, *expected, 99]
