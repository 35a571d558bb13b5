"""Which method the options mean, and which agents may merge."""

import gymnasium
import pytest

import planrl
from planrl.agents.tasks import TASKS
from planrl.parallel.resolve import place
from planrl.parallel.settings import COMBINATIONS, SCHEDULES, UPDATES, GroupConfig, LearningBudget
from tests.parallel.helpers import change, invoke, printed


@pytest.mark.parametrize(
    ("option", "values", "method"),
    [
        ("combination", COMBINATIONS, "selective"),
        ("update", UPDATES, "async"),
        ("schedule", SCHEDULES, "async"),
    ],
)
def test_an_option_implies_its_method_whatever_its_value(option, values, method):
    groups = [GroupConfig(agents, **{option: value}) for value in values for agents in (2, 32)]
    assert {place(group, LearningBudget(1)).method for group in groups} == {method}


def test_options_of_two_methods_are_refused():
    with pytest.raises(planrl.InputError, match="update is an option of async, and combination"):
        GroupConfig(combination="capped-sum", update="filter-cancel")


def test_the_command_tells_a_given_default_from_none(tmp_path):
    line = f"parallel --agents 2 --steps 200 --out {tmp_path} --resume"
    assert printed(f"{line} --combination capped-sum")["method"] == "selective"
    assert "began with method selective" in invoke(line, status=2).stderr


def test_auto_means_the_same_given_or_not():
    results = printed("parallel --steps 200 --period auto --message-size auto")
    assert (results["period"], results["message_size"]) == (100, 128)


def lake(rank, arguments=None, **settings):
    env = gymnasium.make("FrozenLake-v1", **arguments or {})
    return planrl.QLearning(env, seed=0, rank=rank, **settings)


def tiled(rank):
    features = planrl.TileCoder([-1.2 - rank, -0.07], [0.6, 0.07])
    return planrl.Sarsa(gymnasium.make("MountainCar-v0"), seed=0, rank=rank, features=features)


def primed(rank):
    agent = lake(rank)
    change(agent.knowledge()[0], key=rank, weight=1.0)
    return agent


def keyed(rank):
    parts = [(key, gymnasium.spaces.Discrete(4)) for key in ("row", "column")]
    space = gymnasium.spaces.Dict(parts[::-1] if rank else parts)
    env = gymnasium.wrappers.TransformObservation(lake(0).env, None, space)
    return planrl.QLearning(env, seed=0, rank=rank)


@pytest.mark.parametrize(
    ("make", "aspect"),
    [
        (lambda rank: lake(rank, gamma=0.9 - rank / 2), "gamma"),
        (lambda rank: lake(rank, {"desc": ["SF", "GH" if rank else "HG"]}), "environment"),
        (lambda rank: TASKS["pole"].changed(reward=1 + rank).agent(0, rank), "environment"),
        (tiled, "features"),
        (primed, "starting weights"),
        (keyed, "observation keys|task"),
    ],
)
def test_agents_whose_weights_mean_different_things_are_refused(make, aspect):
    with pytest.raises(planrl.InputError, match=f"agent 0 has ({aspect})"):
        planrl.train_group(make, 10, agents=2)


def test_agents_may_explore_at_their_own_rates():
    training = planrl.train_group(lambda rank: lake(rank, epsilon=0.5**rank), 100, agents=2)
    assert [agent.steps for agent in training.agents] == [100, 100]
