"""A group that starts from an agent which has learned already."""

import gymnasium
import numpy as np
import pytest

import planrl
from planrl.experiments.regions import RegionSetup
from tests.experiments.test_checkpoints import contents, interrupting
from tests.parallel.helpers import car, invoke, printed, weights
from tests.parallel.test_groups import bandits


@pytest.mark.parametrize("transport", ["simulated", "processes"])
def test_every_member_starts_with_the_saved_weights_and_tilings(tmp_path, transport):
    saved = car(seed=5)(0).learn(3000)
    saved.save(tmp_path / "car.planrl")
    training = planrl.train_group(
        car(seed=9), 0, agents=3, start=tmp_path / "car.planrl", transport=transport
    )
    assert [(agent.rank, agent.seed, agent.steps) for agent in training.agents] == [
        (rank, 5, 3000) for rank in range(3)
    ]
    assert all(weights(agent) == weights(saved) for agent in training.agents)


def test_members_go_their_own_ways_and_leave_the_source_alone():
    source = car()(0).learn(3000)
    before = contents([source])
    training = planrl.train_group(car(), 1000, agents=2, method="best-of", start=source)
    first, second = training.agents
    assert (training.steps, first.steps) == (1000, 4000)
    assert weights(first) != weights(second)
    assert contents([source]) == before


def test_a_group_goes_on_training_and_counts_no_experience_twice():
    training = planrl.train_group(bandits, 100, agents=3, period=10)
    training = planrl.train_group(bandits, 50, agents=4, period=10, start=training.agent)
    for agent in training.agents:
        assert np.sum(agent.tallies.own + agent.tallies.others, axis=0)[0] == 3 * 100 + 4 * 50


def test_short_runs_have_the_rates_of_short_calls_of_learn():
    alone, agent = car()(0).learn(4000), car()(0).learn(4000)
    for _ in range(5):
        alone.learn(1000)
        agent = planrl.train_group(car(), 1000, agents=2, start=agent).agent
        assert agent.rule.decay == pytest.approx(alone.rule.decay)
    assert agent.rule.decay > 0.4
    assert planrl.train_group(car(), 9000, agents=2, start=agent).agent.rule.decay < 1e-3


def test_planq_keeps_its_skills():
    setup = RegionSetup(3)
    source = setup.make_agent(0, 0).learn(4000)
    training = planrl.train_group(
        lambda rank: setup.make_agent(1, rank), 20, agents=2, start=source
    )
    assert setup.score(training.agents[1], 0)["optimality"] > 0.9


@pytest.mark.parametrize("calls", [[1000], [6000, 100]], ids=["long", "short"])
def test_a_run_that_started_from_an_agent_resumes(tmp_path, calls):
    source = car()(0)
    for steps in calls:
        source.learn(steps)
    settings = {"agents": 2, "period": 500, "start": source}
    path = tmp_path / "group.planrl"
    with pytest.raises(KeyboardInterrupt):
        planrl.train_group(
            interrupting(car(), source.steps + 2000), 5000, checkpoint=path, **settings
        )
    with pytest.raises(planrl.InputError, match="began with start"):
        planrl.train_group(car(), 5000, checkpoint=path, agents=2, period=500)
    resumed = planrl.train_group(car(), 5000, checkpoint=path, **settings)
    assert weights(resumed.agent) == weights(planrl.train_group(car(), 5000, **settings).agent)


def table(name="FrozenLake-v1", **settings):
    return lambda rank: planrl.QLearning(gymnasium.make(name), 0, rank=rank, **settings)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (car(), "is a QLearning agent, not a Sarsa"),
        (table(gamma=0.5), "learned with gamma 0.9, so it cannot go on with 0.5"),
        (table("Taxi-v4", gamma=0.9), "saved for another task"),
    ],
)
def test_an_agent_that_does_not_suit_the_group_is_refused(make, message):
    with pytest.raises(planrl.InputError, match=message):
        planrl.train_group(make, 10, agents=2, start=table(gamma=0.9)(0))


@pytest.mark.usefixtures("users_folder")
def test_train_goes_on_from_a_file():
    task = "train Taxi-v4 --compile"
    first = printed(f"{task} --steps 300000 --gamma 0.95 --out first")
    line = f"{task} --steps 10 --agents 2 --seed 3 --start first --out second"
    assert printed(line)["mean_return"] == pytest.approx(first["mean_return"], abs=2)
    assert printed(f"{line} --resume")["steps"] == 10
    agent = planrl.load("second/agent.planrl", gymnasium.make("Taxi-v4"))
    assert (agent.steps, agent.settings()["gamma"]) == (300_010, 0.95)
    assert "nowhere.planrl" in invoke(f"{task} --start nowhere.planrl", status=2).stderr
