"""The default skill's parts, each against an independent computation."""

import numpy as np
import pytest

import planrl
from benchmarks.planq_quality import episodes
from benchmarks.planq_worlds import Signposted, random_terrain, reach_model
from planrl.agents.planq.skills.table.experience import FAILED as FAILURE
from planrl.agents.planq.skills.table.experience import SUCCEEDED as SUCCESS
from planrl.agents.symbolic.value_keys import value_key
from tests.agents.planq.worlds import Corridor, Lottery


@pytest.mark.parametrize("seed", range(4))
def test_the_cost_of_the_start_equals_value_iteration_on_the_same_counts(seed):
    env = random_terrain(seed, 4, "..X4", slip=0.3)
    agent = planrl.PlanQ(env, env.model(), seed=seed, gamma=0.95).learn(5000)
    tallies = agent.knowledge()[0]
    events, amounts = tallies.events[: len(tallies)], tallies.own[: len(tallies)]
    keys = list(dict.fromkeys([FAILURE, SUCCESS, *events[:, 1], *events[:, 3]]))
    counts, penalties = np.zeros((2, len(keys), 4, len(keys)))
    rows = zip(events, amounts, strict=True)
    for (_, state, action, target, *_), (count, _, penalty, *_) in rows:
        edge = keys.index(state), action, keys.index(target)
        counts[edge], penalties[edge] = count, penalty / count
    assert counts.sum() == 5000
    horizon = penalties.max() / -np.log(0.95)
    weights = (
        counts / np.maximum(counts.sum(axis=2, keepdims=True), 1) * np.exp(-penalties / horizon)
    )
    values = np.zeros(len(keys))
    for _ in range(3000):
        values = (weights @ values).max(axis=1)
        values[SUCCESS] = 1
    # Costs are counted in ordinary steps, which here have a penalty of 1 or of 5.
    penalty = -horizon * np.log(values[2])
    assert min(abs(agent.costs()["(go)"] * unit / penalty - 1) for unit in (1, 5)) < 0.005


def test_a_long_corridor_is_explored_in_linear_time():
    model = reach_model(lambda cell: cell == 600)
    agent = planrl.PlanQ(Corridor(600), model, seed=0).learn(6000)
    assert planrl.evaluate(agent, episodes=1).lengths == [600]


@pytest.mark.parametrize("seed", range(3))
def test_a_view_of_four_states_is_enough_to_cross_lava(seed):
    env = Signposted("LavaCrossingS9N2")
    agent = planrl.PlanQ(env, env.model(), seed=seed).learn(5000)
    assert episodes(agent, env, 20)[0].min() > 0


@pytest.mark.parametrize("seed", range(5))
def test_an_action_that_did_nothing_at_first_is_tried_again(seed):
    env = Lottery(30)
    agent = planrl.PlanQ(env, reach_model(lambda cell: cell == 30), seed=seed).learn(5000)
    assert planrl.evaluate(agent, episodes=300).mean_length < 6.5


@pytest.mark.parametrize("wrap", [lambda n: n, lambda n: (n, 0), lambda n: np.array([n, 0])])
def test_large_integers_keep_their_keys_apart(wrap):
    numbers = [base + offset for base in (0, 2**53, 2**62, 2**64, 2**200) for offset in (0, 1)]
    assert len({value_key(wrap(number)) for number in numbers}) == len(numbers)


def test_a_bit_mask_of_any_length_is_a_view():
    model = reach_model(lambda cell: cell == 90, lambda cell, args: (1 << cell,))
    agent = planrl.PlanQ(Corridor(90), model, seed=0).learn(1500)
    assert planrl.evaluate(agent, episodes=1).lengths == [90]
