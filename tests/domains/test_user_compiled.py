import importlib
import math
import sys
import types
from random import gauss

import gymnasium
import numba
import numpy as np
import pytest

import planrl
import planrl.envs
from examples import compiled_env


def reset(state, parameters, rng):
    state[0] = 0


def make(step):
    return planrl.CompiledEnv(reset, step, gymnasium.spaces.Discrete(3), actions=2)


def test_the_example_is_learned():
    agent = planrl.Sarsa(compiled_env.env, seed=0)
    assert planrl.evaluate(agent).mean_length > 50
    assert planrl.evaluate(agent.learn(200_000)).mean_length < 11


def calls_python(state, action, parameters, rng):
    return float(len(sys.argv)), False


def returns_too_little(state, action, parameters, rng):
    return 1.0


def takes_too_little(state, action):
    return 1.0, False


def ignores_the_seed(state, action, parameters, rng):
    return np.random.random(), False  # noqa: NPY002


@numba.njit
def noise():
    return gauss(0.0, 1.0)


def has_a_helper_that_ignores_the_seed(state, action, parameters, rng):
    return noise(), False


def draws_in_python(state, action, parameters, rng):
    with numba.objmode(reward="float64"):
        reward = np.random.random()  # noqa: NPY002
    return reward, False


@pytest.mark.parametrize(
    "step",
    [
        calls_python,
        returns_too_little,
        takes_too_little,
        ignores_the_seed,
        has_a_helper_that_ignores_the_seed,
        draws_in_python,
    ],
)
def test_code_that_cannot_work_is_refused_by_file_and_line(step):
    place = rf"test_user_compiled\.py:{step.__code__.co_firstlineno}: {step.__name__}"
    with pytest.raises(planrl.InputError, match=place):
        planrl.QLearning(make(step))


def test_an_observation_outside_a_discrete_space_is_named():
    def step(state, action, parameters, rng):
        state[0] += 1
        return 0, False

    env = make(step)
    message = r"the observation is 3, which is not in Discrete\(3\)"
    for learner in planrl.QLearning, planrl.Sarsa:
        with pytest.raises(planrl.InputError, match=message):
            learner(env).learn(10)
    env.reset()
    env.step(0), env.step(0)
    with pytest.raises(planrl.InputError, match=message):
        env.step(0)


def test_a_slip_in_indexing_raises_and_the_agent_goes_on():
    def step(state, action, parameters, rng):
        if planrl.uniform(rng) < 0.01:
            state[5] = math.pi
        return 1.0, False

    agent = planrl.QLearning(make(step), seed=0)
    with pytest.raises(IndexError):
        agent.learn(10_000)
    steps = agent.steps
    assert agent.learn(1).steps == steps + 1


MODULE = """
import gymnasium, numba, planrl

def reset(state, parameters, rng):
    pass

@numba.njit(cache=True)
def step(state, action, parameters, rng):
    return {}, True

env = planrl.CompiledEnv(reset, step, gymnasium.spaces.Discrete(1), actions=1)
"""


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")
def test_an_edit_takes_effect(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    for reward in 1.0, 22.0:
        (tmp_path / "edited_task.py").write_text(MODULE.format(reward))
        importlib.invalidate_caches()
        agent = planrl.QLearning(importlib.import_module("edited_task").env, alpha=1).learn(1)
        del sys.modules["edited_task"]
        assert agent.knowledge()[0].weights == [reward]


def test_a_flag_must_be_true_or_false():
    def whole_numbers(state, action, parameters, rng):
        state[0] += 1
        return -1, state[0] - 1

    def swapped(state, action, parameters, rng):
        return state[0] == 2, -1.0

    assert planrl.evaluate(planrl.QLearning(make(whole_numbers)), episodes=1).mean_return == -2
    with pytest.raises(planrl.InputError, match="swapped must return a number and then True"):
        planrl.QLearning(make(swapped)).learn(1)


PRIZE, TABLE, settings = 1.0, np.zeros(1), types.ModuleType("settings")


@numba.extending.register_jitable
def looked_up():
    return TABLE[0]


@numba.njit("float64(int64)")
def prize(times):
    return times * PRIZE + looked_up()


def test_functions_and_their_helpers_see_present_values(monkeypatch):
    settings.bonus, settings.prize, tip = 0.0, prize, 0.0

    def step(state, action, parameters, rng):
        return settings.prize(1.9) + settings.bonus + tip + parameters[0], True

    env = planrl.CompiledEnv(reset, step, gymnasium.spaces.Discrete(1), actions=1, parameters=[0])
    agent = planrl.QLearning(env, seed=0)

    def paid():
        before = agent.simulator.total_reward
        learned = agent.learn(1).simulator.total_reward - before
        env.reset()
        return {learned, planrl.evaluate(agent, episodes=1).mean_return, env.step(0)[1]}

    assert paid() == {1}
    monkeypatch.setitem(globals(), "PRIZE", 2.0)
    assert paid() == {2}
    TABLE[0] = 10
    assert paid() == {12}
    settings.bonus = 100.0
    assert paid() == {112}
    tip = 1000.0
    assert paid() == {1112}
    env.parameters = [10_000]
    assert paid() == {11_112}


def test_a_slip_in_a_helper_raises_too():
    @numba.njit
    def sixth(values):
        return values[5]

    with pytest.raises(IndexError):
        planrl.QLearning(make(lambda state, action, parameters, rng: (sixth(state), True))).learn(1)


def test_a_step_that_was_put_on_the_object_is_not_compiled_away():
    env = gymnasium.make("planrl/MountainCar-v0")
    step = env.unwrapped.step
    env.unwrapped.step = lambda action: (step(action)[0], 7.0, True, False, {})
    assert planrl.evaluate(planrl.Sarsa(env), episodes=1).mean_return == 7

    lake = gymnasium.make("FrozenLake-v1")
    lake.unwrapped.step = lambda action: (0, 7.0, True, False, {})
    with pytest.raises(planrl.InputError, match="leaves out the step"):
        planrl.compile_table(lake)
