import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from planrl.agents.argmax_cache import ArgmaxCache, any_best, refresh, revise


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(-2, 2))))
def test_a_revised_ranking_offers_exactly_the_best_actions(changes):
    values, state = np.zeros(8), np.uint64(1)
    cache, row = ArgmaxCache(values, 4), values[4:]
    cache.version = 1
    refresh(cache, state)
    for action, value in changes:
        before, row[action] = row[action], value
        revise(cache, state, action, before, float(value))
        offered = {any_best(cache, state, bits << 28) for bits in range(16)}
        assert offered == set(np.flatnonzero(row == row.max()))
        assert cache.top[state] == row.max()
