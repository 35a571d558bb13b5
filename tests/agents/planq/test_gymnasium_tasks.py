import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import planrl
from benchmarks.planq_quality import exact_taxi_return
from benchmarks.planq_worlds import expected_return
from tests.agents.planq.worlds import Roads, atoms, example, simple_model

taxi = example("taxi")


@pytest.mark.parametrize("seed", range(3))
def test_taxi_is_optimal_after_three_thousand_steps(seed):
    agent = planrl.PlanQ(gymnasium.make("Taxi-v4"), taxi.model, seed=seed).learn(3000)
    assert exact_taxi_return(agent) == pytest.approx(7.93)


def test_taxi_is_near_optimal_in_the_rain():
    agent = planrl.PlanQ(gymnasium.make("Taxi-v4", is_rainy=True), taxi.model, seed=0)
    assert exact_taxi_return(agent.learn(20_000)) >= 3.5


def test_acting_and_short_calls_do_not_change_what_is_learned():
    whole = planrl.PlanQ(gymnasium.make("Taxi-v4"), taxi.model, seed=1).learn(700)
    parts = planrl.PlanQ(gymnasium.make("Taxi-v4"), taxi.model, seed=1)
    for _ in range(100):
        planrl.evaluate(parts.learn(7), gymnasium.make("Taxi-v4"), episodes=1, max_steps=9)
    assert np.array_equal(whole.knowledge()[0].events, parts.knowledge()[0].events)


def test_evaluating_in_the_training_environment_spoils_nothing():
    agent = planrl.PlanQ(gymnasium.make("Taxi-v4"), taxi.model, seed=1)
    for _ in range(60):
        planrl.evaluate(agent.learn(50), episodes=1, max_steps=5)
    tallies = agent.knowledge()[0]
    # Taxi has no chance in it, so a second outcome would come from a step across an evaluation.
    assert len(np.unique(tallies.events[: len(tallies), :3], axis=0)) == len(tallies)
    assert exact_taxi_return(agent) == pytest.approx(7.93)


@pytest.mark.parametrize("transport", ["simulated", "threads"])
def test_a_group_learns_taxi_in_a_fraction_of_the_steps(transport):
    def make(rank):
        return planrl.PlanQ(gymnasium.make("Taxi-v4"), taxi.model, seed=0, rank=rank)

    group = planrl.train_group(
        make, 500, agents=4, transport=transport, method="visit-count", period=20
    )
    assert all(exact_taxi_return(agent) == pytest.approx(7.93) for agent in group.agents)
    assert exact_taxi_return(make(0).learn(500)) < 0


@pytest.mark.parametrize("seed", range(3))
def test_one_agent_is_optimal_on_all_of_office_world(seed):
    office = example("office")
    agent = planrl.PlanQ(office.OfficeWorld(), office.model, seed=seed).learn(8000)
    played = planrl.evaluate(agent, episodes=4)
    assert played.lengths.tolist() == [15, 29, 29, 30]
    assert played.mean_return == 1


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped")
def test_an_operator_becomes_an_environment():
    env = planrl.OperatorEnv(gymnasium.make("Taxi-v4").unwrapped, taxi.model, "deliver")
    check_env(env, skip_render_check=True)
    observation, info = env.reset(seed=0)
    assert taxi.label(observation["observation"]) == {("riding",)}
    assert info["args"] == (env.objects[observation["arguments"][0]],)


def test_an_outside_learner_can_learn_an_operator():
    env = planrl.OperatorEnv(gymnasium.make("Taxi-v4"), taxi.model, ("fetch", "red"))
    played = planrl.evaluate(planrl.QLearning(env, seed=0).learn(30_000))
    assert played.mean_return == 1
    # Red is at most 8 moves away, and then comes the pick-up.
    assert played.lengths.max() == 9


@pytest.mark.parametrize(
    ("operator", "message"),
    [("fech", "did you mean fetch"), (("fetch", "pink"), r"\(fetch pink\)")],
)
def test_an_unknown_operator_is_no_environment(operator, message):
    with pytest.raises(planrl.InputError, match=message):
        planrl.OperatorEnv(gymnasium.make("Taxi-v4"), taxi.model, operator)


def test_exploration_crosses_a_slippery_lake():
    env = planrl.compile_table(lake := gymnasium.make("FrozenLake8x8-v1"))
    model = simple_model("(:action finish :effect (done))", lambda cell: atoms(done=cell == 63))
    for seed in range(3):
        agent = planrl.PlanQ(env, model, seed=seed).learn(30_000)
        # The optimum is 0.91.
        assert expected_return(lake, 200, agent.act) > 0.8


def test_an_observation_means_the_same_in_any_container():
    env = Roads({"sa": 3, "sb": 9, "ag": 3, "bg": 1})
    agent = planrl.PlanQ(env, env.model(), seed=0).learn(1000)
    for container in (tuple, list, np.array, np.uint8):
        place, _ = env.reset()
        for _ in range(6):
            place, *_ = env.step(agent.act(container(place)))
        assert env.visited == "sag"
