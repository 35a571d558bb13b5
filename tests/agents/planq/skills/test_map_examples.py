"""The MiniGrid and Crafter examples, on layouts that they did not learn from."""

import numpy as np
import pytest

import planrl
from tests.agents.planq.worlds import example


def solved(agent, env, episodes=10):
    return np.mean(planrl.evaluate(agent, env, episodes=episodes, seed=1).returns > 0)


@pytest.fixture(scope="module")
def levels():
    return example("minigrid", "levels")


def test_the_remembered_map_is_the_true_one_where_it_is_seen(levels):
    env, rng = levels.make_env("MiniGrid-KeyCorridorS3R3-v0"), np.random.default_rng(0)
    env.reset(seed=0)
    for action in rng.integers(6, size=200):
        remembered = env.step(action)[0]["map"]
        seen = remembered[:, :, 0] != levels.UNSEEN
        assert np.array_equal(remembered[seen], env.unwrapped.grid.encode()[seen])
    assert 9 < seen.sum() < seen.size


def test_one_maze_teaches_all_that_other_levels_need(levels):
    maze = levels.make_env("MiniGrid-ObstructedMaze-Full-v1")
    agent = planrl.PlanQ(maze, levels.model, seed=0).learn(2_500)
    assert solved(agent, maze, episodes=4) == 1
    assert solved(agent, levels.make_env("MiniGrid-BlockedUnlockPickup-v0")) == 1
    # MiniGrid's sixth action toggles the cell in front.
    assert "open: action 5 succeeds if it ends with a target ahead" in agent.report().lessons


def test_babyai_puts_one_thing_next_to_another():
    babyai = example("minigrid", "babyai")
    agent = planrl.PlanQ(babyai.make_env(), babyai.model, seed=0).learn(1_000)
    assert solved(agent, babyai.make_env()) == 1


@pytest.mark.slow
def test_crafter_learns_to_gather_and_build():
    survival = example("crafter", "survival")
    lessons = planrl.PlanQ(survival.Crafter(), survival.model, seed=0).learn(1_500).report().lessons
    # The game's actions 5 and 8 are `do` and `place_table`.
    for start in ("collect: action 5 succeeds", "place-table: action 8 succeeds"):
        assert any(line.startswith(start) and line.endswith("target ahead") for line in lessons)


def test_crafters_score_is_a_geometric_mean_of_percentages():
    game = example("crafter", "game")
    none = dict.fromkeys(game.ACHIEVEMENTS, 0)
    score, rates = game.score([none | {"collect_wood": 3}, none])
    assert rates["collect_wood"] == 50
    assert score == pytest.approx(51 ** (1 / 22) - 1)
