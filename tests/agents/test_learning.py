"""What the learners learn, and the contract that they keep."""

import gymnasium
import numpy as np
import pytest

import planrl
from planrl.agents.tasks import TASKS
from tests.agents.helpers import COMPILED, LEARNERS, Conveyor, lake, weights


def greedy_lengths(name, runs):
    task = TASKS[name]
    env = task.env()
    agents = (task.agent(seed, env=env).learn(task.steps) for seed in range(runs))
    return [planrl.evaluate(agent, episodes=1).mean_length for agent in agents]


def test_mountain_car_reaches_the_thesis_result():
    assert np.mean(greedy_lengths("mountain-car", 100)) <= 128


@pytest.mark.parametrize(("name", "most"), [("acrobot", 140), ("grid-low", 200)])
def test_the_goal_is_reached_quickly(name, most):
    assert np.median(greedy_lengths(name, 15)) <= most


def test_the_pole_is_balanced():
    assert np.mean(greedy_lengths("pole", 10)) >= 5000


@pytest.mark.parametrize(
    ("name", "least"), [("MountainCar-v0", -130), ("CartPole-v1", 400), ("Acrobot-v1", -130)]
)
def test_sarsa_solves_classic_control_with_its_defaults(name, least):
    agent = planrl.Sarsa(gymnasium.make(name), seed=0).learn(100_000)
    assert planrl.evaluate(agent, episodes=20).mean_return >= least


def exact_return(env, policy=None):
    """Dynamic programming over the episode limit: of `policy`, or else the optimum."""
    core = env.unwrapped
    table = np.zeros((core.observation_space.n, core.action_space.n, 3, 4))
    for state, row in core.P.items():
        for action, outcomes in row.items():
            table[state, action, : len(outcomes)] = outcomes
    chance, onward, reward, ended = np.moveaxis(table, 3, 0)
    values = np.zeros(len(table))
    for _ in range(env.spec.max_episode_steps or 300):
        q = (chance * (reward + (1 - ended) * values[onward.astype(int)])).sum(axis=2)
        values = q.max(axis=1) if policy is None else q[np.arange(len(q)), policy]
    return values @ core.initial_state_distrib


@pytest.mark.parametrize(
    "name",
    ["Taxi-v4", "FrozenLake-v1", "FrozenLake8x8-v1", "CliffWalking-v1", "CliffWalkingSlippery-v1"],
)
def test_q_learning_nears_the_optimum_of_toy_text_with_its_defaults(name):
    env = gymnasium.make(name)
    compiled, returns = planrl.compile_table(env), []
    for seed in range(5):
        agent = planrl.QLearning(compiled, seed).learn(200_000)
        returns.append(exact_return(env, [agent.act(s) for s in range(env.observation_space.n)]))
    assert np.median(returns) == pytest.approx(exact_return(env), rel=0.05)


@pytest.mark.parametrize("name", COMPILED)
def test_a_run_depends_on_seed_and_rank_but_not_on_how_it_is_cut(name):
    whole, cut = COMPILED[name](1).learn(5000), COMPILED[name](1)
    for steps in 0, 1, 999, 4000:
        planrl.evaluate(cut.learn(steps, total=5000), episodes=1, max_steps=50)
        cut.act(cut.env.reset()[0])
    assert cut.steps == 5000
    assert np.array_equal(weights(whole), weights(cut))
    for other in COMPILED[name](2), COMPILED[name](1, rank=1):
        assert not np.array_equal(weights(whole), weights(other.learn(5000)))


def test_a_group_shares_its_tilings():
    first, second, stranger = (TASKS["pole"].agent(*who) for who in [(0, 0), (0, 1), (1, 0)])
    assert np.array_equal(first.rule.tilings.offsets, second.rule.tilings.offsets)
    assert not np.array_equal(first.rule.tilings.offsets, stranger.rule.tilings.offsets)


@pytest.mark.parametrize("learner", LEARNERS)
def test_act_gives_one_answer_without_favouring_an_action(learner):
    agent = learner(lake(), seed=0)
    actions = [agent.act(state) for state in range(16)]
    assert actions == [agent.act(state) for state in range(16)]
    assert len(set(actions)) > 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: planrl.Sarsa(lake(), alpha=1.5), "alpha must be a number from 0 to 1"),
        (lambda: planrl.Sarsa(lake(), lambda_=float("nan")), "lambda must be"),
        (lambda: planrl.Sarsa(lake(), features=planrl.TileCoder([0, 0], [1, 1])), "span 2"),
        (lambda: planrl.QLearning(lake(), seed=-1), "seed must be"),
        (lambda: planrl.QLearning(lake()).learn(-5), "steps must be"),
        (lambda: planrl.QLearning(lake()).learn(1e30), "steps must be at most"),
        (lambda: planrl.QLearning(lake()).learn(5, total=4), "total must be"),
        (lambda: planrl.evaluate(planrl.QLearning(lake()), episodes=0), "episodes must be"),
        (lambda: planrl.evaluate(planrl.QLearning(lake()), Conveyor()), "agent's actions"),
        (lambda: planrl.evaluate(planrl.Sarsa(lake()), TASKS["grid-low"].env()), "agent observes"),
        (lambda: TASKS["pole"].changed(map="rooms.png"), "only the grid worlds"),
    ],
)
def test_senseless_arguments_are_refused(call, message):
    with pytest.raises(planrl.InputError, match=message):
        call()


@pytest.mark.parametrize(
    ("env", "max_steps", "length", "terminated"),
    [
        (Conveyor(), None, 9, True),
        (Conveyor(), 9, 9, True),
        (Conveyor(), 4, 4, False),
        (Conveyor(terminates=False, truncates=True), 100, 9, False),
    ],
)
def test_evaluation_counts_each_episode(env, max_steps, length, terminated):
    agent = planrl.QLearning(env)
    played = planrl.evaluate(agent, episodes=2, max_steps=max_steps)
    assert played.lengths.tolist() == played.returns.tolist() == [length] * 2
    assert played.terminated.tolist() == [terminated] * 2
    assert agent.steps == 0


def test_evaluation_ends_where_the_environment_never_would():
    env = planrl.compile_table(gymnasium.make("CliffWalking-v1"))
    agent = planrl.QLearning(env)
    agent.knowledge()[0].weights[::4] = 1  # always up
    assert planrl.evaluate(agent, episodes=1).lengths == [10_000]
