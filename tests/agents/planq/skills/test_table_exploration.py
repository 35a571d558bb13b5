"""The walk to untried actions, and the evidence that a view merges states."""

import numpy as np
import pytest

from planrl.agents.archive import Arrays
from planrl.agents.planq.skills.table.aliasing import Aliasing, compare
from planrl.agents.planq.skills.table.scout import NONE, Scout, note_try, scouting_action, slot_of
from planrl.errors import InputError
from planrl.jit import entry_point
from planrl.jit.rng import make_rng

LEFT, RIGHT = range(2)


def corridor(untried, probes=1):
    """Return a scout that has tried all in seven cells under `probes`, but the `untried` pairs."""
    scout = Scout(np.arange(100, 107), 2)
    for cell, action in np.ndindex(7, 2):
        if (cell, action) not in untried:
            entry_point(note_try)(
                scout, cell, probes, action, np.clip(cell + 2 * action - 1, 0, 6).item()
            )
    return scout


def actions_at(scout, cells, probes=1):
    rng = make_rng(np.random.SeedSequence(0))
    return [entry_point(scouting_action)(scout, cell, probes, rng) for cell in cells]


def test_the_scout_walks_to_the_nearest_untried_action():
    untried = [(0, RIGHT), (6, LEFT)]
    assert actions_at(corridor(untried), [2, 1, 0]) == [LEFT, LEFT, RIGHT]
    assert actions_at(corridor(untried), [4, 5, 6]) == [RIGHT, RIGHT, LEFT]


def test_a_scout_that_slips_off_its_route_lays_another():
    assert actions_at(corridor([(0, RIGHT), (6, LEFT)]), [2, 4, 5]) == [LEFT, RIGHT, RIGHT]


def test_there_is_nothing_to_scout_once_all_is_tried_but_under_a_new_probe():
    assert actions_at(corridor([]), [3, 0]) == [NONE, NONE]
    scout = corridor([(5, LEFT)], probes=0b11)
    entry_point(note_try)(scout, 5, 0b01, LEFT, 4)
    assert actions_at(scout, [4, 5], probes=0b11) == [RIGHT, LEFT]


def test_an_action_is_taken_to_lead_where_it_most_often_has():
    scout = Scout(np.arange(100, 103), 2)
    scout.note_tries(np.array([1, 1, 1, 4]), np.array([0, 2, 1, 1]), np.array([2.0, 9, 3, 1]), 1)
    assert scout.following[:3].tolist() == [[NONE, 2], [NONE, NONE], [1, NONE]]


@pytest.mark.parametrize("seed", range(3))
def test_the_scout_tries_every_action_of_a_random_world_that_outgrows_its_table(seed):
    world = np.random.default_rng(seed).integers(150, size=(150, 3))
    world[:, 0] = np.roll(np.arange(150), 1)  # Every state can so be reached.
    scout, rng = Scout(np.zeros(0, np.int64), 3), make_rng(np.random.SeedSequence(seed))
    state, slot, taken = 0, entry_point(slot_of)(scout, 1000), []
    while (
        len(taken) < 3000 and (action := entry_point(scouting_action)(scout, slot, 1, rng)) != NONE
    ):
        taken.append((state, action))
        state = int(world[state, action])
        before, slot = slot, entry_point(slot_of)(scout, 1000 + state)
        entry_point(note_try)(scout, before, 1, action, slot)
    assert len(set(taken)) == 450
    assert len(taken) < 2 * 450


def test_a_loaded_scout_goes_on_along_its_route_and_a_damaged_one_is_refused():
    scout = corridor([(0, RIGHT)])
    actions_at(scout, [2])
    saved = Arrays(scout.saved(), "file")
    assert actions_at(Scout.load(saved, 2), [1, 0]) == [LEFT, RIGHT]
    with pytest.raises(InputError, match="following"):
        Scout.load(saved.updated({"following": np.full((7, 2), 7)}), 2)


def test_a_step_is_an_example_if_its_pair_last_went_elsewhere_from_another_observation():
    aliasing = Aliasing(1)
    steps = [(5, 1, 8), (5, 1, 9), (5, 2, 9), (6, 3, 7), (5, 3, 8)]
    found = [entry_point(compare)(aliasing, 0, *step) for step in steps]
    assert found == [False, False, False, False, True]


@pytest.mark.parametrize("seed", range(3))
def test_outcomes_that_the_observation_decides_are_told_from_chance(seed):
    rng, aliasing = np.random.default_rng(seed), Aliasing(4)
    for observation, coin in rng.integers(2, size=(300, 2)).tolist():
        outcomes = observation, coin, 0, coin if rng.random() < 0.1 else observation
        for schema, outcome in enumerate(outcomes):
            entry_point(compare)(aliasing, schema, 10 + schema, observation, outcome)
    assert aliasing.merges_states().tolist() == [True, False, False, True]


@pytest.mark.parametrize(("observations", "verdict"), [(5, False), (6, True)])
def test_a_few_steps_give_no_verdict(observations, verdict):
    """With e differences expected by chance, none is fewer than e / 2 - sqrt(e) from e = 5 on."""
    aliasing = Aliasing(1)
    for observation in [0, *(n for n in range(1, observations) for _ in range(2))]:
        entry_point(compare)(aliasing, 0, 5, observation, observation)
    assert aliasing.merges_states().tolist() == [verdict]
