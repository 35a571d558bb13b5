import collections

import gymnasium
import pytest

import planrl


@pytest.mark.parametrize(
    "original",
    [gymnasium.make("Taxi-v4", is_rainy=True), gymnasium.make("CliffWalkingSlippery-v1")],
)
def test_outcomes_come_as_often_as_the_table_says(original):
    env, state, action = planrl.compile_table(original), 26, 0
    expected, seen = collections.Counter(), collections.Counter()
    for chance, *outcome in original.unwrapped.P[state][action]:
        expected[tuple(outcome)] += chance
    env.reset(seed=0)
    for _ in range(2000):
        env.reset(options={"state": [state]})
        seen[env.step(action)[:3]] += 1 / 2000
    assert len(seen) > 1
    assert seen == pytest.approx(dict(+expected), abs=0.04)


def test_every_transition_of_taxi_is_gymnasiums():
    original = gymnasium.make("Taxi-v4")
    env = planrl.compile_table(original)
    assert env.episode_limit == 200
    for state, row in original.unwrapped.P.items():
        for action, [(_, *outcome)] in row.items():
            env.reset(options={"state": [state]})
            assert list(env.step(action)[:3]) == outcome


def test_starts_follow_an_uneven_distribution():
    original = gymnasium.make("FrozenLake-v1")
    chances = {0: 0.05, 2: 0.7, 3: 0.05, 9: 0.05, 14: 0.15}
    original.unwrapped.initial_state_distrib = [chances.get(state, 0) for state in range(16)]
    env = planrl.compile_table(original)
    seen = collections.Counter(env.reset(seed=seed)[0] for seed in range(2000))
    assert {state: n / 2000 for state, n in seen.items()} == pytest.approx(chances, abs=0.03)


class Shaped(gymnasium.envs.toy_text.FrozenLakeEnv):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward - 0.01, *rest


def lake_with(outcomes):
    env = gymnasium.make("FrozenLake-v1")
    env.unwrapped.P[3][1] = outcomes
    return env


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (gymnasium.make("Blackjack-v1"), "no transition table"),
        (gymnasium.make("Taxi-v4", fickle_passenger=True), "fickle passenger"),
        (gymnasium.wrappers.ClipReward(gymnasium.make("Taxi-v4"), -1, 1), "ClipReward"),
        (Shaped(), "what Shaped does"),
        (lake_with([(1.0, 16, 0, False)]), r"P\[3\]\[1\]: cannot go to state 16"),
        (lake_with([(0.5, 2, 0, False)]), "add up to 1, found 0.5"),
        (lake_with([(1.0, 2)]), r"P\[3\]\[1\]: expected a list"),
    ],
)
def test_a_table_that_does_not_tell_the_whole_truth_is_refused(env, message):
    with pytest.raises(planrl.InputError, match=message):
        planrl.compile_table(env)
