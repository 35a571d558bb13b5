"""Callbacks, the history, values, batches, and agents with no environment."""

import copy
import json
import zipfile

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

import planrl
from planrl.agents import base
from tests.agents.helpers import COMPILED, LEARNERS, Conveyor, Quiz, lake, weights


@pytest.mark.parametrize("name", ["default q", "default sarsa"])
def test_a_callback_comes_on_time_and_changes_nothing(name):
    seen = []

    def watch(agent):
        seen.append(agent.steps)
        planrl.evaluate(agent, episodes=1, max_steps=10)

    watched = COMPILED[name](0).learn(50).learn(1000, callback=watch, every=300)
    assert seen == [350, 650, 950]
    assert np.array_equal(weights(watched), weights(COMPILED[name](0).learn(50).learn(1000)))


@pytest.mark.parametrize(
    ("answer", "steps"), [(False, 7), (np.False_, 7), (None, 30), (0, 30), (True, 30)]
)
def test_only_false_stops_learning(answer, steps):
    assert planrl.QLearning(lake()).learn(30, callback=lambda _: answer, every=7).steps == steps


def test_an_exception_in_a_callback_spoils_no_episode():
    agent = planrl.QLearning(Conveyor(), seed=0)
    with pytest.raises(ZeroDivisionError):
        agent.learn(100, callback=lambda _: 1 / 0, every=3)
    with pytest.raises(planrl.InputError, match="cannot begin to learn"):
        agent.learn(100, callback=lambda own: own.learn(1), every=3)
    assert agent.learn(3).history.lengths.tolist() == [9]


def test_a_callback_that_uses_the_environment_ends_the_episode():
    agent = planrl.QLearning(Conveyor(), seed=0)
    agent.learn(20, callback=lambda own: own.env.reset(), every=11)
    assert (agent.history.steps.tolist(), agent.history.lengths.tolist()) == ([9, 20], [9, 9])


@pytest.mark.parametrize("arguments", [{"callback": 3}, {"callback": print, "every": 0}])
def test_a_callback_that_cannot_work_is_refused_at_once(arguments):
    with pytest.raises(planrl.InputError, match="must be"):
        planrl.QLearning(lake()).learn(10, **arguments)
    with pytest.raises(planrl.InputError, match="must be"):
        planrl.train_group(None, 10, **arguments)


@pytest.mark.parametrize("transport", ["simulated", "threads", "processes"])
@pytest.mark.parametrize("method", ["async", "visit-count"])
def test_a_callback_stops_a_whole_group(transport, method):
    env, seen = lake(), []
    training = planrl.train_group(
        lambda rank: planrl.QLearning(env, 0, rank=rank),
        10**12,
        agents=2,
        method=method,
        transport=transport,
        callback=lambda agent: seen.append((agent.rank, agent.steps)) or agent.steps < 9,
        every=3,
    )
    assert seen == [(0, 3), (0, 6), (0, 9)]
    assert training.agent.steps == 9


def test_watching_a_group_changes_nothing(capsys):
    def train(**watching):
        return planrl.train_group(lambda k: COMPILED["q"](0, k), 5000, agents=3, **watching).agent

    seen = []
    watched = train(callback=lambda agent: seen.append(agent.steps), every=999, progress_bar=True)
    assert seen == [999, 1998, 2997, 3996, 4995]
    assert "100%" in capsys.readouterr().err
    assert np.array_equal(weights(watched), weights(train()))


def test_a_progress_bar_goes_to_standard_error_if_asked_for(capsys):
    agent = planrl.QLearning(lake()).learn(100)
    assert capsys.readouterr() == ("", "")
    agent.learn(100, progress_bar=True)
    printed = capsys.readouterr()
    assert (printed.out, "100%" in printed.err) == ("", True)


@pytest.mark.parametrize("learner", LEARNERS)
def test_the_history_is_what_a_statistics_wrapper_records(learner, tmp_path):
    cliff = gymnasium.make("CliffWalking-v1", max_episode_steps=60)
    env = gymnasium.wrappers.RecordEpisodeStatistics(cliff, buffer_length=10**4)
    agent = learner(env, seed=0).learn(4000)
    agent.save(tmp_path / "agent")
    for history in agent.history, planrl.load(tmp_path / "agent").history:
        assert history.returns.tolist() == list(env.return_queue)
        assert history.lengths.tolist() == list(env.length_queue)
        assert history.steps.tolist() == np.cumsum(env.length_queue).tolist()
        assert history.terminated[history.lengths < 60].all()
        assert not history.terminated.all()


def test_a_long_history_keeps_its_latest_episodes(monkeypatch):
    whole = planrl.QLearning(lake(), seed=0).learn(2_000_000)
    assert len(whole.history) == whole.simulator.episodes > 100_000
    assert whole.history.returns.sum() == whole.simulator.finished_return
    assert np.array_equal(copy.copy(whole).history.steps, whole.history.steps[-100_000:])
    ends = np.cumsum(whole.history.lengths)
    monkeypatch.setattr(base, "_KEPT_EPISODES", 5000)
    cut = planrl.QLearning(lake(), seed=0).learn(2_000_000).history
    assert np.array_equal(cut.steps, ends[-5000:])


class Wage(gymnasium.Env):
    """Pays 1 or 3."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

    def __init__(self, ends):
        self.ends = ends

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, 1.0 + 2 * action, self.ends, False, {}


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(("ends", "expected"), [(False, [1 + 0.8 * 15, 15]), (True, [1, 3])])
def test_values_are_discounted_returns_even_where_rewards_are_centred(learner, ends, expected):
    agent = learner(Wage(ends), seed=0, gamma=0.8).learn(5000)
    assert agent.values(0) == pytest.approx(expected, rel=0.05)
    assert agent.values(1).tolist() == [0, 0]


@pytest.mark.parametrize("learner", LEARNERS)
def test_an_untried_action_has_no_value(learner):
    agent = learner(Wage(True), seed=0, alpha=1, epsilon=0).learn(1)
    action = agent.act(0)
    assert agent.values(0)[[action, 1 - action]].tolist() == [1 + 2 * action, -np.inf]


SPACES = [
    spaces.Discrete(5, start=-2),
    spaces.Box(-np.inf, np.inf, (2, 2)),
    spaces.Box(np.array([0, -1]), np.array([9, 1]), dtype=np.int16),
    spaces.Tuple([spaces.Discrete(3), spaces.Discrete(4), spaces.MultiBinary(2)]),
    spaces.Dict([("z", spaces.Box(0, 0.1)), ("a", spaces.MultiDiscrete([2, 3], start=[1, 1]))]),
]


@pytest.mark.parametrize("space", SPACES)
def test_a_batch_gets_what_act_gives_with_or_without_an_environment(space, tmp_path):
    space.seed(0)
    observations = [space.sample() for _ in range(3)]
    agent = planrl.Sarsa(Quiz(space, observations, first_action=4), seed=0).learn(300)
    agent.save(tmp_path / "agent")
    alone = planrl.load(tmp_path / "agent")
    assert alone.env.observation_space == space
    expected = [agent.act(each) for each in observations]
    assert len(set(expected)) > 1
    stacked = concatenate(space, observations, create_empty_array(space, 3))
    for batch in observations, tuple(observations), stacked:
        assert alone.act_batch(batch).tolist() == expected
    assert alone.act_batch([]).tolist() == []


@pytest.mark.parametrize(
    ("observations", "masks", "message"),
    [
        ([0, 99], None, "observation is 99"),
        (3, None, "expected observations in"),
        ([[0, 1]], None, "expected observations in"),
        ([0, 1], [[1, 1, 1, 1]], "each of the 2 observations"),
    ],
)
def test_a_batch_that_does_not_fit_is_refused(observations, masks, message):
    with pytest.raises(planrl.InputError, match=message):
        planrl.QLearning(lake()).act_batch(observations, masks)


@pytest.mark.parametrize("learner", LEARNERS)
def test_the_pair_from_reset_is_not_taken_for_an_observation(learner):
    env = lake()
    with pytest.raises(planrl.InputError, match=r"reset returns \(observation, info\)"):
        learner(env).act(env.reset())


def test_an_agent_with_no_environment_only_acts_and_stays_whole(tmp_path):
    agent = planrl.QLearning(lake(), seed=0).learn(5000)
    agent.save(tmp_path / "agent")
    alone = planrl.load(tmp_path / "agent")
    for use in lambda: alone.learn(1), lambda: planrl.evaluate(alone):
        with pytest.raises(planrl.InputError, match="loaded with no environment"):
            use()
    assert planrl.evaluate(alone, lake()).mean_return == planrl.evaluate(agent).mean_return
    alone.save(tmp_path / "again")
    assert np.array_equal(weights(planrl.load(tmp_path / "again", lake())), weights(agent))


def test_an_agent_whose_observations_are_normalized_needs_its_environment(tmp_path):
    env = gymnasium.wrappers.NormalizeObservation(gymnasium.make("CartPole-v1"))
    planrl.Sarsa(env, features=planrl.TileCoder()).save(tmp_path / "agent")
    with pytest.raises(planrl.InputError, match=r"needs its environment.*NormalizeObservation"):
        planrl.load(tmp_path / "agent")


@pytest.mark.parametrize("name", ["Blackjack-v1", "FrozenLake-v1", "CartPole-v1"])
def test_a_file_with_only_format_1s_summaries_acts_with_no_environment(name, tmp_path):
    env = gymnasium.make(name)
    agent = (planrl.Sarsa if "Pole" in name else planrl.QLearning)(env, seed=0).learn(500)
    agent.save(tmp_path / "new")
    with zipfile.ZipFile(tmp_path / "new") as new, zipfile.ZipFile(tmp_path / "old", "w") as old:
        header = json.loads(new.read("planrl.json"))
        del header["spaces"]
        old.writestr("planrl.json", json.dumps(header))
        for member in new.namelist()[1:]:
            old.writestr(member, new.read(member))
    observations = [env.reset(seed=seed)[0] for seed in range(20)]
    alone = planrl.load(tmp_path / "old")
    assert [alone.act(each) for each in observations] == agent.act_batch(observations).tolist()
