"""What holds for every compiled environment."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence

import planrl
import planrl.envs
from examples import compiled_env
from planrl.domains import simulator
from planrl.domains.acrobot import Acrobot
from planrl.domains.adapter import make_simulator
from planrl.domains.bandit import Bandits
from planrl.domains.grid_world import GridWorld
from planrl.domains.mountain_car import MountainCar
from planrl.domains.pole import Pole
from planrl.domains.region_grid.env import RegionGrid

MAKERS = {
    "mountain car": MountainCar,
    "pole": Pole,
    "acrobot": Acrobot,
    "grid world": GridWorld,
    "region grid": RegionGrid,
    "region trips": lambda: RegionGrid(trip_limit=50),
    "bandits": Bandits,
    "table": lambda: planrl.compile_table(gymnasium.make("FrozenLake-v1")),
    "example": lambda: copy.deepcopy(compiled_env.env),
}
REGISTERED = [name for name in gymnasium.registry if name.startswith("planrl/")]


@pytest.fixture(params=MAKERS)
def env(request):
    return MAKERS[request.param]()


def wander(env, steps):
    record = []
    for action in np.random.default_rng(0).integers(env.action_space.n, size=steps):
        record.append(env.step(action)[:4])
        if any(record[-1][2:]):
            env.reset()
    return record


def test_observations_stay_in_the_space(env):
    env.reset(seed=0)
    for observation, reward, terminated, truncated in wander(env, 700):
        assert observation in env.observation_space
        assert [type(reward), type(terminated), type(truncated)] == [float, bool, bool]


def test_one_seed_gives_one_history(env):
    env.reset(seed=3)
    first = wander(env, 200)
    env.reset(seed=3)
    assert data_equivalence(first, wander(env, 200), exact=True)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_alone_from_the_same_state(env, clone):
    env.reset(seed=1)
    wander(env, 5)
    twin = clone(env)
    assert data_equivalence(wander(twin, 50), wander(env, 50), exact=True)


def test_simulators_share_nothing(env):
    one, other = (make_simulator(env, np.random.SeedSequence(0)) for _ in range(2))
    parameters = env.parameters.copy()
    for running in one, other:
        for number in range(100):
            if not running.running:
                simulator.reset(running)
            simulator.step(running, number % running.action_count)
    assert one.steps == other.steps == 100
    assert one.state.tolist() == other.state.tolist()
    assert np.array_equal(env.parameters, parameters)


def test_actions_are_checked_before_a_kernel_sees_them(env):
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    env.reset(seed=0)
    for action in -1, env.action_space.n, 0.5, "0", [0, 1]:
        with pytest.raises(planrl.InputError, match="action"):
            env.step(action)


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("name", REGISTERED)
def test_a_registered_task_passes_gymnasiums_checks_and_renders(name):
    env = gymnasium.make(name, render_mode="rgb_array")
    check_env(env.unwrapped)
    env.reset(seed=0)
    before = env.render()
    for _ in range(6):
        env.step(env.action_space.n - 1)
    assert not np.array_equal(before, env.render())
    assert not make_simulator(env, np.random.SeedSequence(0)).in_python


def test_all_five_tasks_and_the_region_grid_are_registered():
    assert len(REGISTERED) == 6


@pytest.mark.parametrize("limit", [7, 700])
def test_max_episode_steps_reaches_the_kernel(limit):
    env = gymnasium.make("planrl/MountainCar-v0", max_episode_steps=limit)
    assert planrl.evaluate(planrl.Sarsa(env, seed=0), episodes=1).lengths == [limit]


def test_a_wrapper_or_subclass_that_changes_the_task_is_not_bypassed():
    class Generous(MountainCar):
        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, 2.0, *rest

    for env in Generous(), gymnasium.wrappers.TransformReward(MountainCar(), lambda reward: 2.0):
        assert planrl.Sarsa(env, seed=0).learn(10).simulator.episode_return == 20


def test_a_time_limit_round_an_environment_with_no_spec_reaches_the_kernel():
    core = planrl.compile_table(gymnasium.make("Taxi-v4"))
    env = gymnasium.wrappers.TimeLimit(gymnasium.wrappers.TimeLimit(core, 5), 8)
    agent = planrl.QLearning(env, seed=0).learn(15)
    assert not agent.simulator.in_python
    assert agent.history.lengths.tolist() == [5, 5, 5]
    assert env.spec is None
