import importlib
import math
import sys

import gymnasium
import numba
import numpy as np
import pytest

import planrl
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


@pytest.mark.parametrize(
    "step", [calls_python, returns_too_little, takes_too_little, ignores_the_seed]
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
