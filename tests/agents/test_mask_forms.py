"""Each form of a mask allows what it does in Gymnasium or in sb3-contrib."""

import itertools

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import planrl
from planrl.domains.actions import actions_of
from planrl.domains.mask_forms import entries_of, for_sampling
from tests.agents.helpers import LEARNERS
from tests.agents.test_masks import Lock


def random_space(random, depth=2):
    kind = random.integers(5 if depth else 3)
    shape = [(1,), (2,), (1, 2), (2, 1)][random.integers(4)]
    if kind == 0:
        return spaces.Discrete(random.integers(1, 4), start=random.integers(-1, 2))
    if kind == 1:
        return spaces.MultiDiscrete(random.integers(1, 4, shape), start=np.ones(shape, int))
    if kind == 2:
        return spaces.MultiBinary(shape)
    first, second = random_space(random, depth - 1), random_space(random, 0)
    return spaces.Tuple([first, second]) if kind == 3 else spaces.Dict(z=first, a=second)


def random_mask(random, space):
    if isinstance(space, spaces.Discrete):
        return random.integers(2, size=space.n, dtype=np.int8)
    if isinstance(space, spaces.MultiBinary):
        return random.integers(3, size=space.shape, dtype=np.int8)
    if isinstance(space, spaces.MultiDiscrete):
        return tuple(random_mask(random, space[index]) for index in range(len(space.nvec)))
    parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
    masks = {
        key: random_mask(random, part) if random.random() < 0.8 else None for key, part in parts
    }
    return masks if isinstance(space, spaces.Dict) else tuple(masks.values())


def as_set(space, actions):
    return {spaces.flatten(space, action).tobytes() for action in actions}


def allowed_by(mask, space):
    actions = actions_of(space)
    return list(itertools.compress(actions, entries_of(mask, actions)))


@pytest.mark.parametrize("seed", range(40))
def test_a_mask_allows_what_gymnasium_samples(seed):
    random = np.random.default_rng(seed)
    space = spaces.Dict(rest=random_space(random), verb=spaces.Discrete(2))
    mask = {"rest": random_mask(random, space["rest"]), "verb": np.int8([0, 1])}
    allowed = as_set(space, allowed_by(mask, space))
    space.seed(seed)
    for given in mask, for_sampling(mask, space):
        assert as_set(space, [space.sample(given) for _ in range(12 * len(allowed))]) == allowed


@pytest.mark.parametrize("seed", range(20))
def test_parts_end_to_end_allow_what_sb3_contrib_does(seed):
    """It reshapes the mask, casts it to Booleans, and leaves a part that allows nothing free."""
    random = np.random.default_rng(seed)
    sizes = [[2, 2], [3, 3], [2, 2, 2], [4, 2]][seed % 4]
    space = spaces.MultiBinary(3) if len(sizes) == 3 else spaces.MultiDiscrete(sizes)
    parts = [random.choice([0, 0, 1, 5], size) for size in sizes]
    expected = list(itertools.product(*(np.flatnonzero(p + (not p.any())) for p in parts)))
    for shape in (-1,), (1, -1), (-1, 1), (2, -1):
        mask = np.concatenate(parts).reshape(shape)
        assert list(map(tuple, allowed_by(mask, space))) == expected


@pytest.mark.parametrize("mask", [([1, 0], [1]), {"a": [1, 0]}, ([-1, 0], [-1, 0, 0]), [1] * 4])
def test_a_mask_that_does_not_fit_the_parts_is_refused(mask):
    with pytest.raises(planrl.InputError, match="each part of MultiDiscrete"):
        planrl.QLearning(Lock(spaces.MultiDiscrete([2, 3]))).act(0, mask)


class Shelf(gymnasium.Env):
    """Fill three places. The first pays most, but a full one is forbidden."""

    def __init__(self, observed=False, in_parts=False):
        self.observed, self.in_parts = observed, in_parts
        places = spaces.Discrete(3)
        self.action_space = spaces.Dict(hand=spaces.Discrete(2), at=places) if in_parts else places
        keys = ["full", "action_mask"][: 1 + observed]
        self.observation_space = spaces.Dict({key: spaces.MultiBinary(3) for key in keys})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.full = np.eye(3, dtype=np.int8)[self.np_random.integers(3)]
        return self._shown()

    def step(self, action):
        place = action["at"] if self.in_parts else action
        assert not self.full[place]
        self.full[place] = 1
        observation, info = self._shown()
        return observation, -float(place), bool(self.full.all()), False, info

    def _shown(self):
        free = 1 - self.full
        mask = {"action_mask": {"hand": None, "at": free} if self.in_parts else free}
        observation = {"full": self.full.copy()}
        return (observation | mask, {}) if self.observed else (observation, mask)


def hierarchy(env, seed):
    return planrl.HSMQ(env, planrl.Subtask("root", list(actions_of(env.action_space))), seed=seed)


@pytest.mark.parametrize("autoreset", ["NextStep", "SameStep"])
@pytest.mark.parametrize("form", [{}, {"observed": True}, {"in_parts": True}])
@pytest.mark.parametrize("learner", [planrl.QLearning, hierarchy])
def test_a_vector_loop_takes_no_forbidden_action(learner, form, autoreset):
    agent = learner(Shelf(**form), seed=0)
    shelves = gymnasium.vector.SyncVectorEnv([lambda: Shelf(**form)] * 3, autoreset_mode=autoreset)
    (observations, infos), ended = shelves.reset(seed=0), 0
    for _ in range(6):
        actions, _ = agent.predict(observations, action_masks=infos.get("action_mask"))
        observations, _, terminated, _, infos = shelves.step(actions)
        ended += terminated.sum()
    assert ended >= 6


@pytest.mark.parametrize("learner", LEARNERS)
def test_a_mask_in_the_observation_is_obeyed(learner):
    agent = learner(Shelf(observed=True), seed=0).learn(200)
    observation = {"full": np.int8([0, 0, 0]), "action_mask": np.int8([0, 0, 1])}
    assert agent.act(observation) == agent.act_batch([observation])[0] == 2
    assert agent.values(observation)[:2].tolist() == [-np.inf] * 2
    assert agent.act(observation, [0, 1, 0]) == 1


def test_an_observed_mask_from_inside_a_wrapper_of_the_actions_is_passed_over():
    env = gymnasium.wrappers.TransformAction(Shelf(observed=True), lambda a: 2 - a, None)
    observation = {"full": np.int8([0, 0, 0]), "action_mask": np.int8([0, 0, 1])}
    assert np.isfinite(planrl.QLearning(env).values(observation)).all()


FIRST, SECOND = ([1, 0], [0, 0, 1]), ([0, 1], [0, 1, 0])
BY_PART = np.array([FIRST[0], SECOND[0]]), np.array([FIRST[1], SECOND[1]])


@pytest.mark.parametrize(
    "masks",
    [(FIRST, SECOND), BY_PART, np.hstack(BY_PART), np.hstack(BY_PART).ravel()],
    ids=["by observation", "by part", "end to end", "flat"],
)
def test_the_forms_of_a_batch_of_masks(masks):
    agent = planrl.QLearning(Lock(spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)])))
    assert np.transpose(agent.act_batch([0, 0], masks)).tolist() == [[0, 2], [1, 1]]


def test_a_mask_that_allows_nothing_counts_as_none():
    agent = planrl.QLearning(Lock(spaces.Discrete(3)), seed=0).learn(200)
    best = agent.act(0)
    assert agent.act(0, [0, 0, 0]) == best
    assert agent.act_batch([0, 0], [[0, 0, 0], None]).tolist() == [best, best]
    assert agent.predict([0], action_masks=np.arange(3) != best)[0] != best


@pytest.mark.parametrize("learner", [planrl.QLearning, hierarchy])
def test_a_batch_is_obeyed_where_there_are_as_many_combinations_as_values_of_parts(learner):
    agent, wanted = learner(Lock(spaces.MultiBinary(2)), seed=0), [[0, 0], [0, 1], [1, 0], [1, 1]]
    assert agent.predict([0] * 4, action_masks=np.int8(wanted))[0].tolist() == wanted


def test_observed_masks_of_as_many_environments_as_parts_are_not_transposed():
    env = Lock(spaces.MultiDiscrete([3, 3]))
    env.observation_space = spaces.Dict(action_mask=spaces.Tuple([spaces.MultiBinary(3)] * 2))
    wanted = np.array([[0, 1], [2, 0]])
    batch = {"action_mask": tuple(np.eye(3, dtype=np.int8)[column] for column in wanted.T)}
    assert planrl.QLearning(env).act_batch(batch).tolist() == wanted.tolist()
