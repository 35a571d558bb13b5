"""The control tasks against Gymnasium's own, which were written independently."""

import math

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import planrl
from planrl.domains.acrobot import Acrobot
from planrl.domains.mountain_car import MountainCar
from planrl.domains.pole import Pole
from planrl.jit.trigonometry import sin_cos, small_sin_cos


def step_from(env, state, action):
    env.reset(options={"state": state})
    return env.step(action)


def samples(low, high, actions):
    rng = np.random.default_rng(0)
    return zip(
        rng.uniform(low, high, (500, len(low))), rng.integers(actions, size=500), strict=True
    )


@given(st.floats(-4 * math.pi, 4 * math.pi))
def test_sin_cos_agrees_with_the_c_library(angle):
    assert sin_cos(angle) == pytest.approx((math.sin(angle), math.cos(angle)), abs=1e-15, rel=0)
    small = math.remainder(angle, 1)
    assert small_sin_cos(small) == pytest.approx(sin_cos(small), abs=1e-15, rel=0)


def test_mountain_car_is_gymnasiums_below_the_goal():
    ours, theirs = MountainCar(), gymnasium.make("MountainCar-v0").unwrapped
    for state, action in samples([-1.2, -0.07], [0.42, 0.07], 3):
        theirs.state = state.copy()
        theirs.step(action)
        assert step_from(ours, state, action)[0] == pytest.approx(theirs.state, abs=1e-14)


def test_pole_is_gymnasiums():
    ours, theirs = Pole(), gymnasium.make("CartPole-v1").unwrapped
    falls = 0
    for state, action in samples([-2.4, -3, -0.2, -3], [2.4, 3, 0.2, 3], 2):
        theirs.reset()
        theirs.state = state.copy()
        fell = theirs.step(action)[2]
        observation, _, terminated, _, _ = step_from(ours, state, action)
        assert observation == pytest.approx(theirs.state, abs=1e-14)
        assert terminated == fell
        falls += fell
    assert falls > 10


def test_acrobot_takes_four_euler_substeps_along_gymnasiums_derivatives():
    ours, theirs = Acrobot(), gymnasium.make("Acrobot-v1").unwrapped
    theirs.book_or_nips = "nips"
    high = ours.observation_space.high
    for state, action in samples(-high, high, 3):
        angles, spins = state[:2], state[2:]
        for _ in range(4):
            rates = np.array(theirs._dsdt([*angles, *spins, action - 1.0])[2:4])
            spins = np.clip(spins + 0.05 * rates, -high[2:], high[2:])
            angles = (angles + 0.05 * spins + math.pi) % (2 * math.pi) - math.pi
        observation, _, terminated, _, _ = step_from(ours, state, action)
        assert observation == pytest.approx([*angles, *spins], abs=1e-9)
        assert terminated == (-math.cos(angles[0]) - math.cos(angles.sum()) > 1.45)


@pytest.mark.parametrize(
    ("task", "last_state", "rewards"),
    [
        (MountainCar, [0.49, 0.07], {1: (-1, 0), 2: (0, 1)}),
        (Acrobot, [3.0, 0, 0, 0], {1: (-1, 0), 2: (0, 1)}),
        (Pole, [2.39, 2, 0, 0], {1: (1, 0), 2: (0, -1)}),
    ],
)
def test_both_rewards_are_those_of_the_thesis(task, last_state, rewards):
    for number, (ordinary, final) in rewards.items():
        env = task(reward=number)
        env.reset()
        assert env.step(1)[1:3] == (ordinary, False)
        assert step_from(env, last_state, 1)[1:3] == (final, True)
    with pytest.raises(planrl.InputError, match="reward must be 1 or 2"):
        task(reward=3)


def test_an_episode_cannot_begin_outside_the_space():
    with pytest.raises(planrl.InputError, match="expected a state in"):
        MountainCar().reset(options={"state": [9, 0]})
