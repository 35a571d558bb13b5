"""Action masks, and actions that have several parts."""

import itertools

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import planrl
from tests.agents.helpers import LEARNERS, weights


class Strict(gymnasium.Wrapper):
    """Fails on a forbidden action, and gives its mask by a method, or else leaves it in `info`."""

    def __init__(self, env, by_method=False):
        super().__init__(env)
        self.by_method = by_method
        if by_method:
            self.action_masks = lambda: self.mask.astype(bool).tolist()

    def reset(self, **arguments):
        return self._shown(*self.env.reset(**arguments))

    def step(self, action):
        assert self.mask[action]
        return self._shown(*self.env.step(action))

    def _shown(self, *outcome):
        self.mask = outcome[-1]["action_mask"]
        return *outcome[:-1], {} if self.by_method else outcome[-1]


def plain_loop(agent, env, episodes):
    """The mean return of a program that knows nothing of masks."""
    total = 0
    for episode in range(episodes):
        observation, over = env.reset(seed=episode)[0], False
        while not over:
            observation, reward, *ends, _ = env.step(agent.act(observation))
            total, over = total + reward, any(ends)
    return total / episodes


@pytest.mark.parametrize(
    ("learner", "by_method"), [(planrl.QLearning, False), (planrl.Sarsa, True)]
)
def test_a_forbidden_action_is_never_taken(learner, by_method):
    agent = learner(Strict(gymnasium.make("Taxi-v4"), by_method), seed=0).learn(3000)
    assert agent.env.mask.sum() < 6
    assert len(planrl.evaluate(agent, episodes=2).returns) == 2


def _start(state, parameters, rng):
    state[0] = planrl.integer(rng, 10)


def _stride(state, action, parameters, rng):
    """Walk to 20 by 1 or 3. A leap from 8 to 13 would be the quickest way, but sinks."""
    if action == 1 and 8 <= state[0] < 14:
        return -100.0, True
    state[0] = min(20, state[0] + 1 + 2 * action)
    return -1.0, state[0] == 20


def _no_leap_in_the_marsh(state, parameters, allowed):
    allowed[1] = not 8 <= state[0] < 14


def marsh(space):
    return planrl.CompiledEnv(_start, _stride, space, 2, mask=_no_leap_in_the_marsh)


# The fewest steps from 0 to 9: leap to 10, walk to 14 and leap twice, or walk from 8 or 9.
FEWEST = np.mean([10, 9, 10, 9, 8, 9, 8, 7, 8, 7])
MARSH_SPACES = [
    (planrl.QLearning, spaces.Discrete(21)),
    (planrl.QLearning, spaces.Discrete(2**40)),
    (planrl.Sarsa, spaces.Box(0, 20, (1,))),
]


@pytest.mark.parametrize(("learner", "space"), MARSH_SPACES)
def test_a_program_that_gives_no_mask_keeps_to_what_was_allowed(learner, space, tmp_path):
    env = marsh(space)
    agent = learner(env, seed=0).learn(10_001, total=20_000)
    agent.save(tmp_path / "agent")
    loaded = planrl.load(tmp_path / "agent", env).learn(9999, total=20_000)
    assert np.array_equal(weights(loaded), weights(agent.learn(9999, total=20_000)))
    assert loaded.history.returns.min() > -100
    assert planrl.evaluate(loaded, episodes=2000).mean_return == pytest.approx(-FEWEST, abs=0.1)
    assert plain_loop(loaded, env, 100) == pytest.approx(-FEWEST, abs=0.3)


class Lottery(gymnasium.Env):
    """The prize can be claimed on a share of the days, which only the mask shows."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, share):
        self.share = share

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {"action_mask": np.array([1, self.np_random.random() < self.share], np.int8)}

    def step(self, action):
        return 0, 1.0 + 4 * action, True, False, {}


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(("share", "unmasked"), [(0.1, 0), (0.95, 1)])
def test_act_obeys_a_mask_and_otherwise_shuns_what_is_often_forbidden(learner, share, unmasked):
    agent = learner(Lottery(share), seed=0).learn(3000)
    assert [agent.act(0, [1, 1]), agent.act(0, [True, False]), agent.act(0)] == [1, 0, unmasked]
    assert agent.act_batch([0, 0], np.array([[1, 0], [1, 1]])).tolist() == [0, 1]
    assert agent.values(0, [1, 0]).tolist() == [pytest.approx(1, abs=0.1), -np.inf]


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_forbidden_action_is_not_counted_on(learner):
    class Gate(gymnasium.Env):
        observation_space, action_space = spaces.Discrete(2), spaces.Discrete(2)

        def reset(self, *, seed=None, options=None):
            self.steps = 0
            return 0, {}

        def step(self, action):
            self.steps += 1
            return 1, -1.0, self.steps == 2, False, {"action_mask": (1, 0)}

    agent = learner(Gate(), 0, alpha=0.5, epsilon=0.5, gamma=1, initial_weight=9).learn(2000)
    assert agent.values(0) == pytest.approx([-2, -2])


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ([1, 1, 1], "each of the 2 actions"),
        (1, "each of the 2 actions"),
        ("ab", "each of the 2 actions"),
        ([0, -np.inf], "only 0 and 1"),
    ],
)
def test_a_mask_that_makes_no_sense_is_refused(mask, message):
    agent = planrl.QLearning(Lottery(1))
    with pytest.raises(planrl.InputError, match=message):
        agent.act(0, mask)
    with pytest.raises(planrl.InputError, match=message):
        agent.act_batch([0], np.array([mask]))


@pytest.mark.parametrize("order", [[1, 0], [1, 0, 0]])
def test_a_mask_from_inside_a_wrapper_of_the_actions_is_passed_over(order):
    space = spaces.Discrete(len(order))
    env = gymnasium.wrappers.TransformAction(Lottery(0), order.__getitem__, space)
    assert planrl.evaluate(planrl.QLearning(env, seed=0).learn(300)).mean_return == 5


class Lock(gymnasium.Env):
    """Pays 1 for the action that is like `secrets[observation]`."""

    observation_space = spaces.Discrete(2)

    def __init__(self, space, mask=None):
        self.action_space, self.mask, self.taken = space, mask, set()
        space.seed(0)
        self.secrets = [spaces.flatten(space, space.sample()) for _ in range(2)]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown = int(self.np_random.integers(2))
        return self.shown, {"action_mask": self.mask}

    def step(self, action):
        assert action in self.action_space
        self.taken.add(str(action))
        opens = np.array_equal(spaces.flatten(self.action_space, action), self.secrets[self.shown])
        return self.shown, float(opens), True, False, {}


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize(
    "space",
    [
        spaces.MultiDiscrete([3, 4], start=[-1, 5]),
        spaces.MultiDiscrete([[2, 2], [1, 3]], np.int8),
        spaces.MultiBinary(3),
        spaces.Tuple([spaces.Discrete(3, start=1), spaces.MultiBinary(2)]),
        spaces.Dict(arm=spaces.Discrete(3), grip=spaces.Tuple([spaces.Discrete(2)] * 2)),
    ],
)
def test_actions_may_have_parts(learner, space, tmp_path):
    learner(Lock(space), seed=0).learn(800).save(tmp_path / "agent")
    agent = planrl.load(tmp_path / "agent")
    assert planrl.evaluate(agent, Lock(space), episodes=20).mean_return == 1
    assert str(agent.actions[agent.values(1).argmax()]) == str(agent.act(1))
    batch_space = gymnasium.vector.utils.batch_space(space, 2)
    batch = agent.act_batch([0, 1])
    assert batch in batch_space
    for shown, action in enumerate(gymnasium.vector.utils.iterate(batch_space, batch)):
        assert np.array_equal(spaces.flatten(space, action), Lock(space).secrets[shown])


@pytest.mark.parametrize(
    "mask",
    [
        (np.array([0, 1], np.int8), np.array([1, 0, 1], np.int8)),
        [False, True, True, False, True],
        [0, 0, 0, 1, 0, 1],
        np.array([[0, 0, 0], [1, 0, 1]]),
    ],
)
def test_each_part_of_an_action_may_have_its_own_mask(mask):
    env = Lock(spaces.MultiDiscrete([2, 3]), mask)
    agent = planrl.QLearning(env, seed=0).learn(200)
    assert env.taken == {"[1 0]", "[1 2]"}
    assert [tuple(each) for each in agent.actions] == list(itertools.product(range(2), range(3)))


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (spaces.Box(-1, 1, (2,)), r"gymnasium.wrappers.DiscretizeAction\(env"),
        (spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1)]), "TransformAction"),
        (spaces.MultiBinary(100), "the limit is 100,000"),
    ],
)
def test_other_actions_are_refused_with_a_remedy(space, message):
    with pytest.raises(planrl.InputError, match=message):
        planrl.QLearning(Lock(space))
