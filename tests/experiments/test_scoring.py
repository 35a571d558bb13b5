"""What `evaluate` scores is the task as its author wrote it."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import NormalizeObservation, TimeLimit

import planrl
from planrl.domains.normalization import statistics


class Walk(gymnasium.Env):
    """Three steps to the right reach the end. `flags(arrived, late)` ends what step returns."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(1)

    def __init__(self, flags):
        self.flags = flags

    def reset(self, *, seed=None, options=None):
        self.x = 0
        return 0, {}

    def step(self, action):
        self.x += 1
        return self.x, -1.0, *self.flags(self.x == 3, False)


@pytest.mark.parametrize(
    "form", [np.bool_, int, float, np.array, np.atleast_1d, lambda f: f or None]
)
def test_a_flag_is_read_in_any_plain_form(form):
    env = Walk(lambda arrived, late: (form(arrived), form(late), {}))
    played = planrl.evaluate(planrl.QLearning(env), episodes=1)
    assert (played.mean_return, played.terminated[0]) == (-3, True)


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        (lambda arrived, late: ((arrived,), late, {}), "terminated"),
        (lambda arrived, late: (str(arrived), late, {}), "terminated"),
        (lambda arrived, late: (-1.0, late, {}), "terminated"),
        (lambda arrived, late: (np.array([arrived, late]), late, {}), "terminated"),
        (lambda arrived, late: (arrived, {}, late), "truncated"),
        (lambda arrived, late: (arrived, lambda: late, {}), "truncated"),
    ],
)
def test_anything_else_in_a_flags_place_is_refused(flags, name):
    with pytest.raises(planrl.InputError, match=f"True or False for {name}"):
        planrl.QLearning(Walk(flags)).learn(1)


def reset_clock(state, parameters, rng):
    state[1] += 1
    state[2] = 0


def tick(state, action, parameters, rng):
    state[2] += 1
    return 0.5, state[2] == parameters[int(state[1]) - 1]


@pytest.mark.parametrize(
    ("ends", "max_steps", "lengths", "cut"),
    [
        ([25_000, 3, 90_000], None, [25_000, 3, 90_000], [False] * 3),
        ([90_000, 170_000, 300_000], None, [90_000, 170_000, 300_000], [False] * 3),
        ([-1, 3, -1], None, [10_000, 3, 10_000], [True, False, True]),
        ([30_000, -1, 50_000], None, [30_000, 60_000, 50_000], [False, True, False]),
        ([5, 4, 6], 5, [5, 4, 5], [False, False, True]),
    ],
)
def test_an_episode_is_cut_only_if_it_is_endless(ends, max_steps, lengths, cut):
    env = planrl.CompiledEnv(reset_clock, tick, spaces.Discrete(1), 1, parameters=ends, hidden=2)
    played = planrl.evaluate(planrl.QLearning(env), episodes=3, max_steps=max_steps)
    assert (played.lengths.tolist(), played.cut.tolist()) == (lengths, cut)
    assert played.returns.tolist() == [length / 2 for length in lengths]
    assert played.reward_per_step == 0.5
    assert ("reward_per_step=0.5" in repr(played)) == any(cut)


class Treadmill(gymnasium.Env):
    """Pays at random, and ends after `length` steps."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(1)

    def __init__(self, length=None):
        self.length, self.steps = length, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.began = self.steps
        return 0, {}

    def step(self, action):
        self.steps += 1
        return 0, self.np_random.random(), self.steps - self.began == self.length, False, {}


def test_the_search_for_an_end_is_short_and_is_spared_where_learning_has_made_it():
    agent, other = planrl.QLearning(Treadmill(), seed=0).learn(100_000), Treadmill()
    own, elsewhere = (planrl.evaluate(agent, env, episodes=2) for env in (None, other))
    assert (agent.env.steps - 100_000, other.steps) == (20_000, 110_000)
    assert own.returns.tolist() == elsewhere.returns.tolist()
    assert planrl.evaluate(agent, Treadmill(15_000), episodes=1).mean_length == 15_000


def test_an_episode_as_long_as_one_that_ended_in_learning_is_played_out():
    env = planrl.CompiledEnv(
        reset_clock, tick, spaces.Discrete(1), 1, parameters=[900_000] * 3, hidden=2
    )
    agent = planrl.QLearning(env).learn(900_000)
    assert planrl.evaluate(agent, episodes=2).lengths.tolist() == [900_000] * 2


def test_many_short_episodes_are_each_scored():
    ends = np.random.default_rng(0).integers(1, 400, 10_000)
    env = planrl.CompiledEnv(reset_clock, tick, spaces.Discrete(1), 1, parameters=ends, hidden=2)
    played = planrl.evaluate(planrl.QLearning(env), episodes=len(ends), max_steps=300)
    assert played.lengths.tolist() == np.minimum(ends, 300).tolist()
    assert played.cut.tolist() == (~played.terminated).tolist() == (ends > 300).tolist()


def test_a_time_limit_that_a_wrapper_overrules_cuts_nothing():
    class Overtime(gymnasium.Wrapper):
        def step(self, action):
            return *super().step(action)[:3], False, {}

    env = Overtime(TimeLimit(Walk(lambda *flags: (*flags, {})), 2))
    assert planrl.evaluate(planrl.QLearning(env), episodes=1).mean_length == 3


class Quiz(gymnasium.Env):
    """Pays for naming the question, and not the hint."""

    action_space = spaces.Discrete(3)

    def __init__(self, *keys):
        parts = spaces.Dict([(key, spaces.Discrete(3)) for key in keys])
        self.observation_space, self.keys = spaces.Tuple([parts]), sorted(keys)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = dict(zip(self.keys, self.np_random.integers(3, size=2), strict=True))
        return (self.shown,), {}

    def step(self, action):
        return (self.shown,), float(action == self.shown["question"]), True, False, {}


def test_keys_are_matched_by_name(tmp_path):
    agent = planrl.QLearning(Quiz("question", "hint"), seed=0).learn(1000)
    assert planrl.evaluate(agent, Quiz("hint", "question")).mean_return == 1
    with pytest.raises(
        planrl.InputError, match=r"keys 0\.question, 0\.hint, found 0\.question, 0\.x"
    ):
        planrl.evaluate(agent, Quiz("question", "x"))

    agent.save(path := tmp_path / "quiz.planrl")
    loaded = planrl.load(path, Quiz("hint", "question"))
    assert planrl.evaluate(loaded).mean_return == 1
    assert loaded.act(({"hint": 0, "question": 2},)) == 2
    with pytest.raises(planrl.InputError, match="another task: the agent observes the keys"):
        planrl.load(path, Quiz("question", "x"))


class Dial(gymnasium.Env):
    """Counts from 100 to 105. The action that pays changes half way, and the other ends it."""

    observation_space, action_space = spaces.Box(100, 106, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.x = 100
        return np.float32([self.x]), {}

    def step(self, action):
        right, self.x = action == (self.x >= 103), self.x + 1
        return np.float32([self.x]), float(right), not right or self.x == 106, False, {}


@pytest.fixture(scope="module")
def normalized():
    return planrl.Sarsa(NormalizeObservation(Dial()), seed=0).learn(5000)


def test_scoring_normalizes_as_training_did_and_changes_no_statistics(normalized):
    for env in normalized.env, NormalizeObservation(Dial()):
        before = statistics(env)
        assert planrl.evaluate(normalized, env, episodes=3).returns.tolist() == [6, 6, 6]
        np.testing.assert_equal(statistics(env), before)
        assert env.update_running_mean


def test_statistics_that_training_has_not_left_are_gathered_as_the_agent_plays():
    env, seen = NormalizeObservation(Dial()), []
    agent = planrl.Sarsa(env)
    planrl.evaluate(agent, episodes=3, watch=lambda simulator: seen.append(simulator.state[0]))
    assert max(seen) < 10  # and not the dial's 100


def test_statistics_are_saved_with_the_agent(normalized, tmp_path):
    normalized.save(tmp_path / "dial.planrl")
    loaded = planrl.load(tmp_path / "dial.planrl", NormalizeObservation(Dial()))
    np.testing.assert_equal(statistics(loaded.env), statistics(normalized.env))
    assert planrl.evaluate(loaded, episodes=3).returns.tolist() == [6, 6, 6]
