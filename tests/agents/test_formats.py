"""Knowledge apart from resume state, and files of format 2, which are never written again.

The sums of weights are those after an unbroken run of the release that wrote format 2.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import planrl
from planrl.agents.archive import Arrays, read_archive, write_archive
from planrl.agents.saving import restore, snapshot
from tests.agents.flat_and_hsmq_tasks import COMPILED, group_on_the_lake

FIXTURES = Path(__file__).with_name("fixtures")


def load_like(agent, path):
    given = {"model": agent.model} if isinstance(agent, planrl.HSMQ) else {}
    return planrl.load(path, agent.env, **given)


def weights(agent):
    (table,) = agent.knowledge()
    return table.weights[: len(table)]


@pytest.mark.parametrize(
    ("name", "steps", "total"),
    [
        ("q-learning", 2359, 1257.8193110642405),
        ("sarsa", 2363, 12.72915277684804),
        ("hsmq", 2345, -194.99979026045781),
    ],
)
def test_format_2_resumes_in_mid_episode_and_so_does_its_copy_in_format_3(
    name, steps, total, tmp_path
):
    file = FIXTURES / f"{name}-2.planrl"
    assert read_archive(file, "agent")[1].format == 2
    agent = load_like(COMPILED[name](), file)
    agent.save(tmp_path / "again")
    for each in agent, load_like(agent, tmp_path / "again"):
        assert (each.steps, each.simulator.running) == (steps, True)
        assert weights(each.learn(6000 - steps, total=6000)).sum() == pytest.approx(total, rel=1e-9)


def test_a_checkpoint_of_format_2_is_resumed(tmp_path):
    path, seen = shutil.copy(FIXTURES / "checkpoint-2.planrl", tmp_path), []
    agent = group_on_the_lake(path, callback=lambda agent: seen.append(agent.steps))
    assert seen == [3000, 4000]
    assert weights(agent).sum() == pytest.approx(10.0037452585675, rel=1e-9)


@pytest.mark.parametrize("name", COMPILED)
@pytest.mark.parametrize(
    "replacement", [{}, {"resume/version": np.array(99), "resume/frames": np.array(-1.0)}]
)
def test_without_its_resume_part_an_agent_acts_alike_in_a_new_episode(name, replacement, tmp_path):
    agent = COMPILED[name]().learn(2345, total=6000)
    header, arrays = snapshot(agent)
    kept = {key: array for key, array in arrays.items() if not key.startswith("resume/")}
    assert agent.simulator.running
    assert len(arrays) > len(kept) + 1
    write_archive(tmp_path / "agent", "agent", header, kept | replacement)
    loaded = load_like(agent, tmp_path / "agent")

    assert not loaded.simulator.running
    space = agent.env.observation_space
    space.seed(0)
    for observation in [space.sample() for _ in range(500)]:
        assert loaded.act(observation) == agent.act(observation)
        assert np.array_equal(loaded.values(observation), agent.values(observation))
    assert np.array_equal(weights(loaded), weights(agent))
    assert loaded.learn(1).simulator.episode_steps == 1


def test_a_class_that_raises_its_resume_version_discards_older_resume_state():
    class Later(planrl.QLearning):
        resume_version = 2

    for header, arrays in (
        read_archive(FIXTURES / "q-learning-2.planrl", "agent"),
        snapshot(COMPILED["q-learning"]().learn(2359)),
    ):
        agent = Later(COMPILED["q-learning"]().env, seed=0)
        restore(agent, header, arrays)
        assert (agent.steps, agent.simulator.running) == (2359, False)
    assert snapshot(agent)[1]["resume/version"] == 2


def test_arrays_keep_their_format():
    assert Arrays({}, "a snapshot").format == 3
    old = read_archive(FIXTURES / "sarsa-1.planrl", "agent")[1]
    assert old.within("memory").updated({"more": 1}).format == 1
