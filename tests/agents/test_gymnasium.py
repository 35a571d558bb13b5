"""The flat learners on environments written in Python."""

import copy
import math
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Text, Tuple

import planrl
from tests.agents.helpers import LEARNERS, Conveyor, Quiz, weights

LARGEST = np.finfo(np.float32).max
DISCRETE = {
    "start": (Discrete(3, start=-1), [-1, 0, 1]),
    "tuple": (Tuple([Discrete(2), Discrete(2, start=7)]), [(0, 7), (0, 8), (1, 7), (True, 8)]),
    "multi": (MultiDiscrete([[2], [3]], start=[[5], [-3]]), np.array([[[5], [-1]], [[6], [-3]]])),
    "binary": (MultiBinary(2), np.array([[0, 1], [1, 0], [1, 1]])),
    "integer box": (Box(-2, 2, (1,), int), np.array([[-2], [1], [2]])),
    "nested dict": (
        Dict(b=Discrete(2), a=Tuple([Discrete(2), MultiBinary(1)])),
        [{"a": (0, [1]), "b": 1}, {"b": 0, "a": (1, [1])}, {"b": 0, "a": (0, [1])}],
    ),
}
HUGE = {
    "identifiers": (Discrete(2**62), [7, 10**15, 10**15 + 1]),
    "counts": (Box(-np.inf, np.inf, (2,), int), np.array([[-(2**40), 0], [0, 1], [1, 0]])),
    "image": (Box(0, 255, (20, 20), np.uint8), np.eye(3, 400, dtype=np.uint8).reshape(3, 20, 20)),
}
CONTINUOUS = {
    "unbounded and small": (Box(-np.inf, np.inf, (1,)), np.array([[0], [0.005], [0.01]])),
    "unbounded and large": (Box(0, np.inf, (3,)), np.outer([2e3, 6e3, 3e4], np.ones(3))),
    "on and past bounds": (Box(0, 1, (1,)), np.array([[-5.0], [0.5], [1.0]])),
    "infinite": (Box(-np.inf, np.inf, (1,)), np.array([[-np.inf], [-1], [1], [60]])),
    "largest float": (Box(-LARGEST, LARGEST, ()), [-1.0, 0.5, 30.0]),
    "half open": (Box(100, np.inf, (1,)), np.array([[100], [103], [400]])),
    "matrix": (Box(0, 1, (3, 2)), np.eye(6).reshape(6, 3, 2)),
    "mixed dict": (
        Dict(key=Discrete(50), x=Box(0, 1, (1,))),
        [{"key": key, "x": [x]} for key in (20, 21) for x in (0.1, 0.9)],
    ),
}


@pytest.mark.parametrize(
    ("learner", "kind"),
    [(planrl.QLearning, kind) for kind in DISCRETE | HUGE]
    + [(planrl.Sarsa, kind) for kind in DISCRETE | CONTINUOUS],
)
def test_every_kind_of_observation_is_told_apart(learner, kind):
    space, observations = (DISCRETE | HUGE | CONTINUOUS)[kind]
    agent = learner(Quiz(space, observations, first_action=-2), seed=0).learn(3000)
    assert [agent.act(each) + 2 for each in observations] == list(range(len(observations)))


@pytest.mark.parametrize(
    ("learner", "space", "observation", "message"),
    [
        (planrl.Sarsa, Box(0, 1, (2,)), [0, math.nan], "entry 1 of the observation is NaN"),
        (planrl.QLearning, Discrete(2), math.nan, "the observation is NaN"),
        (planrl.QLearning, Discrete(2, start=1), 0, r"is 0, which is not in Discrete\(2, start=1"),
        (planrl.QLearning, Discrete(2), 0.5, "is 0.5"),
        (planrl.QLearning, Discrete(2**62), 2**60 + 1, "too large to tell apart"),
        (planrl.Sarsa, Discrete(2), 2, "is 2"),
        (planrl.Sarsa, Box(0, 1, (2,)), 0.5, "expected an observation in Box"),
        (planrl.Sarsa, Box(0, 1, (2,)), [0.5], "expected an observation in Box"),
        (planrl.QLearning, Dict(a=Discrete(2)), {"b": 0}, "expected an observation in Dict"),
    ],
)
def test_a_bad_observation_is_refused_by_name(learner, space, observation, message):
    agent = learner(Quiz(space, [observation]), seed=0)
    with pytest.raises(planrl.InputError, match=message):
        agent.learn(1)
    with pytest.raises(planrl.InputError, match=message):
        agent.act(observation)


@pytest.mark.parametrize(
    ("learner", "env", "message"),
    [
        (planrl.Sarsa, gymnasium.make("Pendulum-v1"), "continuous"),
        (planrl.Sarsa, "CartPole-v1", "expected one environment"),
        (planrl.Sarsa, Quiz(Dict(mission=Text(5)), [0]), "observations in Text"),
        (planrl.Sarsa, Quiz(Box(0, 1, (84, 84)), [0]), "has 7,056"),
        (planrl.QLearning, gymnasium.make("CartPole-v1"), "Sarsa takes continuous"),
        (planrl.Sarsa, Quiz(Discrete(10**12), [0]), "try QLearning"),
    ],
)
def test_an_unsuitable_environment_is_refused_by_name(learner, env, message):
    with pytest.raises(planrl.InputError, match=message):
        learner(env)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("reward", [math.nan, -math.inf, 1e308, None, np.ones(2)])
def test_a_reward_that_is_no_number_is_refused_and_spoils_nothing(learner, reward):
    agent = learner(gymnasium.wrappers.TransformReward(Conveyor(), lambda _: reward))
    with pytest.raises(planrl.InputError, match="a reward that is"):
        agent.learn(1)
    assert not weights(agent).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda agent, path: planrl.evaluate(agent, 10), "^expected one environment"),
        (lambda agent, path: planrl.evaluate(agent.env, agent), "^expected an agent first"),
        (lambda agent, path: planrl.load(path, "Taxi-v4"), "^expected one environment"),
        (lambda agent, path: planrl.load(path, agent.env, alpha=0.1), "fixes alpha"),
    ],
)
def test_misplaced_arguments_are_named(call, message, tmp_path):
    agent = planrl.QLearning(Conveyor())
    agent.save(tmp_path / "agent")
    with pytest.raises(planrl.InputError, match=message):
        call(agent, tmp_path / "agent")


def sparse_cliff():
    cliff = gymnasium.make("CliffWalking-v1", max_episode_steps=100)
    return gymnasium.wrappers.TransformObservation(cliff, lambda cell: cell << 30, Discrete(2**40))


@pytest.mark.parametrize("agents", [1, 2])
def test_a_huge_space_costs_only_the_states_that_are_met(agents, tmp_path):
    def make(rank):
        return planrl.QLearning(sparse_cliff(), seed=0, rank=rank, initial_weight=-1)

    planrl.train_group(make, 15_000, agents=agents).agent.save(tmp_path / "cliff")
    agent = planrl.load(tmp_path / "cliff", sparse_cliff())
    assert planrl.evaluate(agent, episodes=1).mean_return == -13
    assert len(agent.knowledge()[0]) <= 37 * 4


@pytest.mark.parametrize("reward", [2, np.float32(2), np.array([2.0])])
def test_a_reward_may_be_any_kind_of_number(reward):
    env = gymnasium.wrappers.TransformReward(Conveyor(), lambda _: reward)
    assert weights(planrl.QLearning(env, alpha=1, initial_weight=0).learn(1))[0] == 2


@pytest.mark.parametrize("learner", LEARNERS)
def test_short_calls_equal_one_long_one_even_with_rendering_and_acting_between(learner):
    make = lambda: gymnasium.make("Taxi-v4", is_rainy=True, render_mode="ansi")  # noqa: E731
    whole, cut = learner(make(), seed=4).learn(600), learner(make(), seed=4)
    for _ in range(200):
        cut.learn(3, total=600).act(7)
        cut.env.render()
    assert np.array_equal(weights(whole), weights(cut))
    assert not np.array_equal(weights(whole), weights(learner(make(), seed=5).learn(600)))


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(
    "meddle",
    [
        lambda agent: agent.env.reset(seed=1),
        lambda agent: agent.env.unwrapped.step(0),
        lambda agent: planrl.evaluate(agent, episodes=1, max_steps=2),
        lambda agent: planrl.QLearning(agent.env).learn(2),
    ],
)
def test_an_episode_that_someone_else_has_moved_is_abandoned(learner, meddle):
    env = gymnasium.wrappers.TimeLimit(Conveyor(), 100)
    agent = learner(env, seed=0).learn(3)
    meddle(agent)
    visits = agent.learn(2).knowledge()[0].visits
    assert visits.tolist() == [2, 2, 1, 0, 0, 0, 0, 0, 0, 0]


def test_evaluating_with_a_fixed_seed_does_not_make_training_repeat():
    agent = planrl.QLearning(Conveyor(), seed=0)
    for _ in range(3):
        agent.learn(20).env.reset(seed=1)
    own = agent.env.seeds[::4]
    assert len(set(own) - {None, 1}) == 3
    assert agent.env.seeds == [seed for first in own for seed in (first, None, None, 1)]


class Slotted(gymnasium.Env):
    """Counts up in a slot, and counts its pictures too."""

    __slots__ = ("position",)
    observation_space, action_space = Discrete(10), Discrete(1)
    pictures = 0

    def reset(self, *, seed=None, options=None):
        self.position = self.pictures = 0
        return 0, {}

    def step(self, action):
        self.position += 1
        return self.position, 1.0, self.position == 9, False, {}

    def render(self):
        self.pictures += 1


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))]
)
def test_using_a_copy_of_the_environment_disturbs_nothing(clone):
    agent = planrl.QLearning(Slotted(), seed=0).learn(3)
    assert clone(agent.env).step(0)[0] == 4
    assert agent.learn(2).env.position == 5


def test_learning_leaves_nothing_of_ours_on_the_environment():
    env = planrl.QLearning(Slotted(), seed=0).learn(3).env
    assert vars(env) == {"pictures": 0}
    assert b"planrl" not in pickle.dumps(env)


def test_a_step_is_noticed_in_a_slot_and_rendering_is_not_taken_for_one():
    agent = planrl.QLearning(Slotted(), seed=0)
    for _ in range(23):
        agent.learn(1).env.render()
    assert agent.env.position == 5
    agent.env.step(0)
    assert agent.learn(1).env.position == 1


def test_evaluation_is_noticed_even_where_the_state_is_hidden():
    inner = Slotted()
    env = gymnasium.Env()
    env.observation_space, env.action_space = inner.observation_space, inner.action_space
    env.step, env.reset = inner.step, inner.reset
    agent = planrl.QLearning(env, seed=0).learn(3).learn(1)
    assert inner.position == 4
    planrl.evaluate(agent, episodes=1)
    agent.learn(1)
    assert inner.position == 1


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("step", lambda action: (0, 1.0, False, {}), "expected step to return"),
        ("reset", lambda seed: 0, "expected reset to return"),
        ("action_space", 2, "needs an action_space"),
    ],
)
def test_an_environment_that_breaks_the_interface_is_told_so(name, value, message):
    env = Conveyor()
    setattr(env, name, value)
    with pytest.raises(planrl.InputError, match=message):
        planrl.QLearning(env).learn(1)


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("fault", [ZeroDivisionError, KeyboardInterrupt])
def test_an_exception_in_the_environment_keeps_what_was_learned(learner, fault):
    agent = learner(Conveyor(), seed=0)
    agent.env.fault = fault
    with pytest.raises(fault):
        agent.learn(100)
    assert agent.steps == 4
    assert np.count_nonzero(weights(agent)) == 4
    agent.env.fault = None
    assert agent.learn(9).knowledge()[0].visits.tolist() == [2] * 4 + [1] * 5 + [0]
