import numpy as np

from planrl.agents.symbolic.starts import is_start, make_starts, note_start


def test_a_few_hundred_starts_are_all_remembered_and_many_more_do_no_harm():
    keys = np.random.default_rng(0).integers(-(2**63), 2**63, 6000).tolist()
    starts = make_starts()
    for key in keys[:5000]:
        note_start(starts, key)
    assert all(is_start(starts, key) for key in keys[:300])  # as many as Taxi has
    assert not any(is_start(starts, key) for key in keys[5000:])
